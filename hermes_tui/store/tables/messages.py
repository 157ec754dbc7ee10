"""Messages as Hermes-style dicts, and the rows that they are stored as."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.columns import BOOKKEEPING as BOOKKEEPING
from hermes_tui.store.hermes.columns import JSON_COLUMNS, PLAIN_KEY
from hermes_tui.store.hermes.columns import ZERO_WHEN_ABSENT as ZERO_WHEN_ABSENT
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.text import SLIMMED_IMAGE, STRUCTURED, json_object, parse_json

Message = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def decode_cell(column: str, value: object) -> Any:
    if not isinstance(value, bytearray):
        return value
    text = value.decode("utf-8", "replace")
    if column == "content" and text.startswith(STRUCTURED):
        parsed = parse_json(text.removeprefix(STRUCTURED))
        return text if parsed is None else parsed
    if column in JSON_COLUMNS and isinstance(parsed := parse_json(text), list | dict):
        return parsed
    return text


def decode(raw: Raw) -> Message:
    message: Message = {"role": None, "content": None}
    for column, value in raw.items():
        if (
            value is not None
            and column not in BOOKKEEPING
            and (value or column not in ZERO_WHEN_ABSENT)
        ):
            message[column] = decode_cell(column, value)
    return message | {"_row_id": raw["id"]}


def encode_cell(column: str, value: object) -> object:
    if value is None or (column == "tool_calls" and value == []):
        return 0 if column in ZERO_WHEN_ABSENT else None
    if isinstance(value, bytes | int | float):
        return value
    if not isinstance(value, str) or (column == "content" and value.startswith(STRUCTURED)):
        try:
            value = (STRUCTURED if column == "content" else "") + json.dumps(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"The value of {column} cannot be stored: {error}.") from None
    return bytearray(_SURROGATE.sub("\ufffd", value).encode())


def encode(features: Features, message: Mapping[str, Any], source: Raw | None = None) -> Raw:
    """Keys that are no columns are dropped. A value that `source` already holds keeps its bytes, so copies match."""
    return {
        column: source[column]
        if source and decode_cell(column, source[column]) == value
        else encode_cell(column, value)
        for column, value in message.items()
        if column in features.message_columns and column not in BOOKKEEPING
    }


def call_ids(tool_calls: object) -> tuple[str, ...]:
    calls = tool_calls if isinstance(tool_calls, list) else parse_json(tool_calls)
    return tuple(
        str(call.get("call_id") or call.get("id") or "").partition("|")[0].strip()
        if isinstance(call, dict)
        else ""
        for call in (calls if isinstance(calls, list) else ())
    )


def display_identity(features: Features, raw: Raw) -> bytes | None:
    """None where only Hermes can work out the key, which it then does on its next read."""
    role, content, timestamp, call_id, calls, tool = (
        value.decode("utf-8", "replace")
        if isinstance(value := raw.get(column), bytearray)
        else value
        for column in PLAIN_KEY
    )
    if (
        role == "user"
        and isinstance(content, str)
        and re.search(r"\[CONTEXT (COMPACTION|SUMMARY)", content)
    ):
        return None
    if role == "assistant" and features.keys_calls_by_id and (ids := call_ids(calls)) and all(ids):
        content, calls = None, ids
    key = (
        role,
        content,
        float(timestamp) if isinstance(timestamp, int) else timestamp,
        call_id,
        calls,
        tool,
    )
    return hashlib.sha256(repr(key).encode("utf-8", "surrogatepass")).digest()


def flushed_form(content: bytes) -> bytes:
    """Content as Hermes stores it outside a commit and loads it: stripped, with a placeholder for each picture."""
    parts = (
        parse_json(content[len(STRUCTURED) :]) if content.startswith(STRUCTURED.encode()) else None
    )
    if not isinstance(parts, list):
        return content.strip()
    texts = (part.get("text", "[screenshot]") if isinstance(part, dict) else part for part in parts)
    return (
        "\n".join("[screenshot]" if SLIMMED_IMAGE in text else text for text in map(str, texts))
        .encode("utf-8", "replace")
        .strip()
    )


def is_model_only(raw: Raw) -> bool:
    return bool(json_object(raw.get("display_metadata")).get("model_only"))


def as_model_only(metadata: object) -> bytearray:
    return bytearray(json.dumps(json_object(text_of(metadata)) | {"model_only": True}).encode())


def live_ids(conn: Connection, session_id: str) -> list[int]:
    query = f"SELECT m.id FROM messages m WHERE m.session_id = ? AND {conn.features.live()} ORDER BY +m.id"
    return conn.column(query, (session_id,))
