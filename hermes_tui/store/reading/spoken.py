"""Messages as a person reads them."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.reading.outline import Entry, Part
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.messages import decode_cell
from hermes_tui.text import (
    STRUCTURED,
    Image,
    around_summary,
    clip,
    images_in,
    json_object,
    one_line,
    parse_json,
    readable,
)
from hermes_tui.units import usable_time

_CALLS_LOOKED_BACK = 40  # messages, from a result to its call
_MAIN_ARGUMENTS = ("command", "path", "file_path", "query", "pattern", "url", "name", "goal")
_TEXT_COLUMNS = (
    "content",
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "codex_message_items",
)


class Call(NamedTuple):
    id: str
    name: str
    arguments: str

    @property
    def subject(self) -> str:
        """The argument that says most about what was done."""
        given = json_object(self.arguments)
        main = next(
            (given[key] for key in _MAIN_ARGUMENTS if key in given), next(iter(given.values()), "")
        )
        return clip(one_line(str(main)[:400]), 200)


@dataclass(frozen=True)
class Spoken:
    entry: Entry
    role: str
    time: float | None
    text: str  # with placeholders for images, and not yet safe for a terminal
    bytes: int  # of the stored content
    is_cut: bool = False
    reasoning: str = ""
    calls: tuple[Call, ...] = ()  # of a result, the one that it answers
    images: int = 0


def read_spoken(
    conn: Connection,
    cold: ColdStorage,
    entries: Sequence[Entry],
    wanted: range,
    limit: int | None = None,
) -> list[Spoken]:
    """As many of `wanted` as can be read in a moment, and at least one. `limit` cuts each text to that many bytes."""
    found, deadline, size = [], time.monotonic() + 0.1, 0
    for position in wanted:
        found.append(_read(conn, cold, entries, position, limit))
        if (size := size + len(found[-1].text)) > 4_000_000 or time.monotonic() > deadline:
            break
    return found


def _read(
    conn: Connection, cold: ColdStorage, entries: Sequence[Entry], position: int, limit: int | None
) -> Spoken:
    entry, features = entries[position], conn.features
    cut = (
        "m.{0}"
        if limit is None
        else f"iif(m.{{0}} < char(1), m.{{0}}, CAST(substr(CAST(m.{{0}} AS BLOB), 1, {limit}) AS TEXT))"
    )
    columns = ", ".join(
        f"{cut.format(column)} AS {column}" for column in features.present(_TEXT_COLUMNS)
    )
    found = conn.raw(
        f"""SELECT m.id, m.session_id, m.role, m.tool_calls, m.tool_call_id, m.tool_name, {columns},
                   {bytes_of("m.content")} AS size,
                   ifnull((SELECT timestamp FROM messages WHERE id = ?), m.timestamp) AS time
            FROM messages m WHERE m.id = ?""",
        (entry.first_id, entry.row_id),
    )
    if not found:
        return Spoken(entry, "assistant", None, "", 0)
    row = cold.thaw(found[0])
    stored, is_structured = (
        rows.text_of(row["content"]) or "",
        (rows.text_of(row["content"]) or "").startswith(STRUCTURED),
    )
    text = readable(stored) if is_structured else stored
    text = text if entry.part is Part.COMPACTION else around_summary(text)
    text = text or _words_in(parse_json(row.get("codex_message_items")))
    reasoning = rows.text_of(row.get("reasoning_content") or row.get("reasoning"))
    calls = (
        _calls(row["tool_calls"])
        if entry.part is not Part.RESULT
        else (_call_answered(conn, entries, position, row),)
    )
    return Spoken(
        entry,
        role=rows.text_of(row["role"]) or "",
        time=usable_time(row["time"]),
        text=text[:limit],
        bytes=row["size"],
        is_cut=limit is not None and (len(text) if is_structured else row["size"]) > limit,
        reasoning=(reasoning or _words_in(parse_json(row.get("reasoning_details"))))[:limit],
        calls=calls,
        images=len(images_in(decode_cell("content", row["content"]))) if is_structured else 0,
    )


def images_of(conn: Connection, cold: ColdStorage, row_id: int) -> list[Image]:
    return images_in(
        decode_cell("content", cold.thaw(rows.fetch(conn, row_id) or {}).get("content"))
    )


def _words_in(value: Any, depth: int = 4) -> str:
    """The text in a provider's own structure."""
    if isinstance(value, dict):
        value = next(
            (value[key] for key in ("text", "thinking", "summary", "content") if value.get(key)), ""
        )
    if isinstance(value, list) and depth:
        return "\n".join(filter(None, (_words_in(item, depth - 1) for item in value)))
    return value if isinstance(value, str) else ""


def _calls(stored: object) -> tuple[Call, ...]:
    listed = parse_json(stored)
    calls = []
    for call in (
        (call for call in listed if isinstance(call, dict)) if isinstance(listed, list) else ()
    ):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = function.get("arguments", "")
        name = one_line(str(function.get("name", "tool"))[:80])
        calls.append(
            Call(
                str(call.get("id")),
                name,
                arguments if isinstance(arguments, str) else json.dumps(arguments),
            )
        )
    return tuple(calls)


def _call_answered(
    conn: Connection, entries: Sequence[Entry], position: int, result: rows.Raw
) -> Call:
    call_id = rows.text_of(result["tool_call_id"]) or ""
    before = reversed(entries[max(position - _CALLS_LOOKED_BACK, 0) : position])
    caller = next((entry.row_id for entry in before if entry.part is Part.REPLY), None)
    calls = _calls(conn.one("SELECT tool_calls FROM messages WHERE id = ?", (caller,)))
    unknown = Call(call_id, one_line((rows.text_of(result["tool_name"]) or "tool")[:80]), "")
    return next((call for call in calls if call.id == call_id), unknown)
