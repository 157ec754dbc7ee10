"""The outline of a conversation: the rows that hold what was said, through a whole chain."""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.copies.facts import Kind
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading import conversation
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import listed
from hermes_tui.store.tables import lineage
from hermes_tui.store.tables.messages import call_ids, flushed_form
from hermes_tui.text import around_summary

_OPENING_ROWS = 60
_LONGEST_HEAD = 20  # messages that a compaction keeps before its summary
_LONGEST_TAIL = 2000  # and after it


class Part(IntEnum):
    REQUEST = 0
    REPLY = 1
    RESULT = 2
    COMPACTION = 3


_PART_OF_ROLE = {"user": Part.REQUEST, "tool": Part.RESULT}
_PART_OF_KIND: dict[int, Part] = {
    Kind.USER: Part.REQUEST,
    Kind.TOOL: Part.RESULT,
    Kind.TODO: Part.RESULT,
}


class Entry(NamedTuple):
    part: Part
    row_id: int  # of the row that has it in full
    first_id: int  # of its first row, which has its true time
    is_pruned: bool = False


@dataclass
class Outline:
    entries: list[Entry] = field(default_factory=list)
    is_complete: bool = True  # if not, these are only the first few
    # Every row of the conversation, and beside each the first row of its message.
    _rows: "array[int]" = field(default_factory=lambda: array("q"))
    _first_rows: "array[int]" = field(default_factory=lambda: array("q"))

    def turn_starts(self) -> list[int]:
        return [at for at, entry in enumerate(self.entries) if entry.part is Part.REQUEST]

    def position_of(self, row_id: int) -> int:
        """Of the message that the row is a copy of, or else of the nearest one."""
        first_id = row_id
        if row_id in self._rows:
            first_id = self._first_rows[self._rows.index(row_id)]

        def distance(position: int) -> int:
            entry = self.entries[position]
            if entry.row_id == row_id:
                return 0
            return abs(entry.first_id - first_id)

        return min(range(len(self.entries)), key=distance, default=0)


def opening(conn: Connection, session_id: str) -> Outline:
    """The first few messages, without looking for copies. It stops where those could begin."""
    features = conn.features
    first_session = [session_id, *lineage.earlier_parts_of(conn, session_id)][-1]
    query = f"""
        SELECT m.id, m.role, m.timestamp, {features.is_summary()} OR {features.model_only()}
        FROM messages m
        WHERE m.session_id = ? AND {features.visible()} AND {_is_spoken(conn)}
        ORDER BY m.id LIMIT {_OPENING_ROWS}"""
    outline = Outline(is_complete=False)
    timestamps = set()
    for row_id, role, timestamp, is_summary_or_twin in conn.all(query, (first_session,)):
        is_copy = role == "user" and timestamp in timestamps
        if is_summary_or_twin or is_copy:
            break
        timestamps.add(timestamp)
        outline.entries.append(Entry(_PART_OF_ROLE.get(role, Part.REPLY), row_id, row_id))
    return outline


async def outline_of(db: Database, session_id: str) -> Outline:
    outline = Outline()
    for part in await db.run(lineage.conversation_of, session_id):
        copy_map = await map_copies(db, part)
        entries = await db.run(_entries, copy_map)
        if outline.entries:
            entries = await db.run(_without_carried, outline.entries, entries)
        outline.entries += entries
        outline._first_rows.extend(copy_map.first_rows())
        outline._rows.extend(copy_map.ids)
    return outline


def outline_of_rows(conn: Connection, ids: Sequence[int], stub_ids: Collection[int]) -> Outline:
    """Exactly these rows, in this order."""
    query = f"""
        SELECT m.id, m.role, {conn.features.is_summary()}
        FROM json_each(?) chosen CROSS JOIN messages m ON m.id = chosen.value"""
    outline = Outline()
    for row_id, role, is_summary in conn.all(query, (listed(ids),)):
        part = Part.COMPACTION if is_summary else _PART_OF_ROLE.get(role, Part.REPLY)
        outline.entries.append(Entry(part, row_id, row_id, is_pruned=row_id in stub_ids))
    return outline


def _is_spoken(conn: Connection) -> str:
    display_kind = conn.features.column("display_kind")
    return f"m.role IN ('user', 'assistant', 'tool') AND {display_kind} IS NOT 'hidden'"


def _entries(conn: Connection, copy_map: CopyMap) -> list[Entry]:
    messages = conversation.messages_in_full(conn, copy_map)
    query = f"""
        SELECT m.id FROM json_each(?) chosen CROSS JOIN messages m ON m.id = chosen.value
        WHERE NOT ({_is_spoken(conn)})"""
    unspoken = set(conn.column(query, (listed(message.row_id for message in messages),)))
    position_of = {first_id: at for at, first_id in enumerate(copy_map.first_copies)}
    with_summary = set()  # moments, by their first position
    for at in copy_map.of_kind(Kind.SUMMARY):
        if copy_map.states[at] != State.WITHDRAWN:
            with_summary.add(copy_map.moment_around(at, at).start)

    entries = []
    listed_moments: set[int] = set()
    for message in messages:
        at = position_of[message.first_id]
        moment = copy_map.moment_around(at, at)
        if moment.start in with_summary:
            entries += _summary_entries(conn, copy_map, message, moment, listed_moments)
        elif message.row_id not in unspoken:
            part = _PART_OF_KIND.get(copy_map.kinds[at], Part.REPLY)
            entries.append(Entry(part, message.row_id, message.first_id, message.is_pruned))
        listed_moments.add(moment.start)
    return entries


def _summary_entries(
    conn: Connection,
    copy_map: CopyMap,
    message: conversation.InFull,
    moment: range,
    listed_moments: set[int],
) -> list[Entry]:
    """Hermes may put its summary into a copy of a message. Both are then listed, each once."""
    compaction = Entry(Part.COMPACTION, message.row_id, message.first_id)
    without_summary = [at for at in moment if copy_map.kinds[at] != Kind.SUMMARY]
    if not without_summary:
        return [compaction, *_carried_in_summary(conn, copy_map, message.row_id, listed_moments)]
    if moment.start in listed_moments:
        return []
    at = without_summary[0]
    part = _PART_OF_KIND.get(copy_map.kinds[at], Part.REPLY)
    return [compaction, Entry(part, copy_map.ids[at], copy_map.ids[at])]


def _carried_in_summary(
    conn: Connection, copy_map: CopyMap, row_id: int, listed_moments: set[int]
) -> list[Entry]:
    """The message that shares a row with a summary, unless an earlier row already shows it."""
    own = "SELECT role, CAST(content AS TEXT), tool_calls FROM messages WHERE id = ?"
    latest_equal = """
        SELECT max(id) FROM messages
        WHERE session_id = ? AND id < ? AND role = ?
          AND trim(content, char(9, 10, 13, 32)) = ? AND tool_calls IS ?"""
    for role, content, calls in conn.all(own, (row_id,)):
        words = around_summary(content or "")
        if not (words or calls):
            break
        earlier = conn.one(latest_equal, (copy_map.session_id, row_id, role, words, calls))
        if earlier is not None and earlier in copy_map.ids:
            at = copy_map.ids.index(earlier)
            if copy_map.moment_around(at, at).start in listed_moments:
                break
        return [Entry(Part.REQUEST if role == "user" else Part.REPLY, row_id, row_id)]
    return []


def _without_carried(conn: Connection, earlier: list[Entry], entries: list[Entry]) -> list[Entry]:
    """A session that continues another opens with copies of its head, a summary, and its tail."""
    if not entries:
        return []
    head: list[Entry] = []
    tail = entries
    summary = entries[0]
    for at, entry in enumerate(entries[:_LONGEST_HEAD]):
        if entry.part is Part.COMPACTION:
            head, summary, tail = entries[:at], entry, entries[at + 1 :]
            break
    spoken = [entry for entry in earlier if entry.part is not Part.COMPACTION]
    if _keys(conn, head[:1]) == _keys(conn, spoken[:1]):
        head = []
    carried = _overlap(_keys(conn, spoken[-_LONGEST_TAIL:]), _keys(conn, tail[:_LONGEST_TAIL]))
    return [*head, Entry(Part.COMPACTION, summary.row_id, summary.first_id), *tail[carried:]]


def _overlap(old: list[object], new: list[object]) -> int:
    """The length of the longest end of `old` that is also the start of `new`."""
    for length in range(min(len(old), len(new)), 0, -1):
        if old[-length] == new[0] and old[-length:] == new[:length]:
            return length
    return 0


def _keys(conn: Connection, entries: Sequence[Entry]) -> list[object]:
    """Equal for copies. Only a request keeps its timestamp, and a result may have been pruned."""
    query = """
        SELECT role, iif(role = 'user', timestamp, NULL), tool_call_id, tool_calls,
               iif(role = 'tool', x'', CAST(content AS BLOB))
        FROM messages WHERE id = ?"""
    keys: list[object] = []
    for entry in entries:
        for role, timestamp, call_id, calls, content in conn.all(query, (entry.row_id,)):
            text = around_summary(flushed_form(content or b"").decode("utf-8", "replace"))
            keys.append((role, timestamp, call_id, call_ids(calls), hash(text)))
    return keys


def nearest_turn(turn_starts: Sequence[int], position: int) -> int:
    """Counted from 1; 0 before the first request."""
    return bisect_left(turn_starts, position + 1)
