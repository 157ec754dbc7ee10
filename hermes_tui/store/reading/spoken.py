"""Messages as a person reads them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hermes_tui.store.hermes.columns import PAYLOAD, REASONING
from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.reading.outline import Entry, Part
from hermes_tui.store.reading.tool_calls import Call, calls_in, diff_of, failure_in
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.messages import decode_cell
from hermes_tui.text import (
    STRUCTURED,
    Image,
    around_summary,
    images_in,
    one_line,
    parse_json,
    readable,
)
from hermes_tui.units import format_bytes, usable_time

_PAGE_CHARACTERS = 4_000_000
_PAGE_SECONDS = 0.1
_READ_WHOLE_UP_TO = 1_000_000  # bytes of a column, where the caller wants only its start
_CALLS_LOOKED_BACK = 40  # messages, from a result to its call


@dataclass(frozen=True)
class Spoken:
    entry: Entry
    role: str
    time: float | None
    text: str  # with placeholders for images, and not yet safe for a terminal
    bytes: int  # of the stored content
    is_cut: bool = False
    is_gone: bool = False  # its row has been deleted since the outline was made
    reasoning: str = ""
    calls: tuple[Call, ...] = ()  # of a result, the one that it answers
    images: int = 0
    failure: str = ""  # of a result
    diff: str = ""  # of the result of a patch

    def facts(self) -> str:
        """What the heading of a tool result says about it."""
        size = format_bytes(self.bytes)
        return f"{size}, pruned" if self.entry.is_pruned else size

    def all_words(self) -> str:
        """What a search of the conversation looks in. A call counts with its result."""
        texts = [self.text, self.reasoning]
        if self.entry.part is Part.RESULT:
            texts += [f"{call.name} {call.arguments}" for call in self.calls]
        return "\n".join(texts)


def read_spoken(
    conn: Connection,
    cold: SlimmedValues,
    entries: Sequence[Entry],
    wanted: range,
    limit: int | None = None,
) -> list[Spoken]:
    """As many of `wanted` as can be read in a moment, and at least one. `limit` cuts each text."""
    page = []
    size = 0
    deadline = time.monotonic() + _PAGE_SECONDS
    for position in wanted:
        message = _read(conn, cold, entries, position, limit)
        page.append(message)
        size += len(message.text)
        if size > _PAGE_CHARACTERS or time.monotonic() > deadline:
            break
    return page


def _read(
    conn: Connection,
    cold: SlimmedValues,
    entries: Sequence[Entry],
    position: int,
    limit: int | None,
) -> Spoken:
    entry = entries[position]
    row = _fetch(conn, entry, whole=limit is None)
    if row is None:
        return Spoken(entry, role="assistant", time=None, text="", bytes=0, is_gone=True)
    row = cold.whole(conn, row)

    text = rows.text_of(row["content"]) or ""
    images = 0
    if text.startswith(STRUCTURED):
        text = readable(text)
        images = len(images_in(decode_cell("content", row["content"])))
    if entry.part is not Part.COMPACTION:
        text = around_summary(text)
    if not text:  # Codex may store a reply only there
        text = _words_in(parse_json(row.get("codex_message_items")))

    calls = calls_in(row["tool_calls"])
    failure = diff = ""
    if entry.part is Part.RESULT:
        call = _call_answered(conn, entries, position, row)
        calls, failure, diff = (call,), failure_in(text), diff_of(call, text)
    return Spoken(
        entry,
        role=rows.text_of(row["role"]) or "",
        time=usable_time(row["first_timestamp"]),
        text=text[:limit],
        bytes=row["size"],
        is_cut=limit is not None and len(text) > limit,
        reasoning=reasoning_in(row)[:limit],
        calls=calls,
        images=images,
        failure=failure,
        diff=diff[:limit],
    )


def _fetch(conn: Connection, entry: Entry, *, whole: bool) -> rows.Raw | None:
    columns = []
    for column in conn.features.present(PAYLOAD):
        value = f"m.{column}"
        if not whole and column != "tool_calls":
            start = f"CAST(substr(CAST({value} AS BLOB), 1, {_READ_WHOLE_UP_TO + 1}) AS TEXT)"
            is_structured = f"{value} < char(1)"  # which cannot be parsed once it is cut
            value = f"iif({is_structured}, {value}, {start})"
        columns.append(f"{value} AS {column}")
    query = f"""
        SELECT m.id, m.session_id, m.role, m.timestamp, m.tool_call_id, m.tool_name,
               {", ".join(columns)}, {bytes_of("m.content")} AS size,
               ifnull((SELECT timestamp FROM messages WHERE id = ?), m.timestamp) AS first_timestamp
        FROM messages m WHERE m.id = ?"""
    return next(iter(conn.raw(query, (entry.first_id, entry.row_id))), None)


def reasoning_in(row: rows.Raw) -> str:
    """The first words that a reasoning column has. Providers repeat them in several."""
    for column in ("reasoning_content", *REASONING):
        words = _words_in(decode_cell(column, row.get(column)))
        if words:
            return words
    return ""


def images_of(conn: Connection, cold: SlimmedValues, row_id: int) -> list[Image]:
    row = rows.fetch(conn, row_id)
    if row is None:
        return []
    return images_in(decode_cell("content", cold.whole(conn, row)["content"]))


def _words_in(value: Any, depth: int = 4) -> str:
    """The text in a provider's own structure."""
    if isinstance(value, dict):
        value = (
            value.get("text")
            or value.get("thinking")
            or value.get("summary")
            or value.get("content")
        )
    if isinstance(value, list) and depth:
        parts = [_words_in(item, depth - 1) for item in value]
        return "\n".join(part for part in parts if part)
    return value if isinstance(value, str) else ""


def _call_answered(
    conn: Connection, entries: Sequence[Entry], position: int, result: rows.Raw
) -> Call:
    call_id = rows.text_of(result["tool_call_id"]) or ""
    for entry in reversed(entries[max(position - _CALLS_LOOKED_BACK, 0) : position]):
        if entry.part is Part.REPLY:
            stored = conn.one("SELECT tool_calls FROM messages WHERE id = ?", (entry.row_id,))
            for call in calls_in(stored):
                if call.id == call_id:
                    return call
            break
    name = rows.text_of(result["tool_name"]) or "tool"
    return Call(call_id, one_line(name[:80]), arguments="")
