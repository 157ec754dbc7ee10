"""Messages as Hermes-style dicts, and the rows that they are stored as."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.columns import BOOKKEEPING, JSON_COLUMNS, PLAIN_KEY, ZERO_WHEN_ABSENT
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.text import SLIMMED_IMAGE, STRUCTURED, json_object, parse_json

Message = dict[str, Any]

_PICTURE = "[screenshot]"  # Hermes's placeholder
_SUMMARY = re.compile(r"\[CONTEXT (COMPACTION|SUMMARY)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def decode_cell(column: str, value: object) -> Any:
    if not isinstance(value, bytearray):
        return value
    text = value.decode("utf-8", "replace")
    if column == "content" and text.startswith(STRUCTURED):
        parsed = parse_json(text.removeprefix(STRUCTURED))
        if parsed is not None:
            return parsed
    elif column in JSON_COLUMNS:
        parsed = parse_json(text)
        if isinstance(parsed, list | dict):
            return parsed
    return text


def decode(raw: Raw) -> Message:
    message: Message = {"role": None, "content": None}
    for column, value in raw.items():
        is_absent = value is None or (column in ZERO_WHEN_ABSENT and not value)
        if not is_absent and column not in BOOKKEEPING:
            message[column] = decode_cell(column, value)
    return message | {"_row_id": raw["id"]}


def encode_cell(column: str, value: object) -> object:
    if value is None or (column == "tool_calls" and value == []):
        return 0 if column in ZERO_WHEN_ABSENT else None
    if isinstance(value, bytes | int | float):
        return value
    return bytearray(_SURROGATE.sub("\ufffd", _as_text(column, value)).encode())


def _as_text(column: str, value: object) -> str:
    is_content = column == "content"
    # Text that only looks structured is stored as JSON too, or it would be read back as a list.
    if isinstance(value, str) and not (is_content and value.startswith(STRUCTURED)):
        return value
    try:
        text = json.dumps(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"The value of {column} cannot be stored: {error}.") from None
    return STRUCTURED + text if is_content else text


def encode(features: Features, message: Mapping[str, Any], source: Raw | None = None) -> Raw:
    """Keys that are no columns are dropped.

    A value that `source` already holds keeps its bytes, so that a copy matches its original.
    """
    row = {}
    for column, value in features.fit_message(message).items():
        if column in BOOKKEEPING:
            continue
        if source and decode_cell(column, source[column]) == value:
            row[column] = source[column]
        else:
            row[column] = encode_cell(column, value)
    return row


def call_ids(tool_calls: object) -> tuple[str, ...]:
    """One for each call; "" for a call without an id."""
    calls = tool_calls if isinstance(tool_calls, list) else parse_json(tool_calls)
    if not isinstance(calls, list):
        return ()
    return tuple(map(_call_id, calls))


def _call_id(call: object) -> str:
    if not isinstance(call, dict):
        return ""
    given = str(call.get("call_id") or call.get("id") or "")
    return given.partition("|")[0].strip()


def display_identity(features: Features, raw: Raw) -> bytes | None:
    """None where only Hermes can work out the key, which it then does on its next read."""
    key = {column: raw.get(column) for column in PLAIN_KEY}
    for column, value in key.items():
        if isinstance(value, bytearray):
            key[column] = value.decode("utf-8", "replace")
    if isinstance(key["timestamp"], int):
        key["timestamp"] = float(key["timestamp"])

    if key["role"] == "user" and isinstance(key["content"], str):
        if _SUMMARY.search(key["content"]):
            return None
    elif key["role"] == "assistant" and features.keys_calls_by_id:
        ids = call_ids(key["tool_calls"])
        if ids and all(ids):
            key |= {"content": None, "tool_calls": ids}
    return hashlib.sha256(repr(tuple(key.values())).encode("utf-8", "surrogatepass")).digest()


def flushed_form(content: bytes) -> bytes:
    """Content as Hermes stores it at the end of a turn: stripped, and without its pictures."""
    parts = None
    if content.startswith(STRUCTURED.encode()):
        parts = parse_json(content[len(STRUCTURED) :])
    if not isinstance(parts, list):
        return content.strip()
    return "\n".join(map(_flushed_part, parts)).encode("utf-8", "replace").strip()


def _flushed_part(part: object) -> str:
    if isinstance(part, dict):
        part = part.get("text", _PICTURE)
    text = str(part)
    return _PICTURE if SLIMMED_IMAGE in text else text


def is_model_only(raw: Raw) -> bool:
    return bool(json_object(raw.get("display_metadata")).get("model_only"))


def as_model_only(metadata: object) -> bytearray:
    return bytearray(json.dumps(json_object(text_of(metadata)) | {"model_only": True}).encode())


def live_ids(conn: Connection, session_id: str) -> list[int]:
    live = conn.features.live()
    query = f"SELECT m.id FROM messages m WHERE m.session_id = ? AND {live} ORDER BY +m.id"
    return conn.column(query, (session_id,))
