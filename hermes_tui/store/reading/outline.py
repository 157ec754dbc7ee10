"""The outline of a conversation: which rows hold what was said, each message once, through a whole chain."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.copies.rule import Kind
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading import conversation
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import listed
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.messages import call_ids, flushed_form
from hermes_tui.text import around_summary

_OPENING_ROWS = 60
_MOST_CARRIED = 2000  # messages that a compaction carries into the next session of a chain


class Part(IntEnum):
    REQUEST = 0
    REPLY = 1
    RESULT = 2
    COMPACTION = 3


class Entry(NamedTuple):
    part: Part
    row_id: int  # of the row that has it in full
    first_id: int  # of its first row, which has its true time
    is_pruned: bool = False


@dataclass
class Outline:
    entries: list[Entry] = field(default_factory=list)
    is_complete: bool = True  # if not, these are only the first few
    _rows: "array[int]" = field(default_factory=lambda: array("q"))
    _first_rows: "array[int]" = field(
        default_factory=lambda: array("q")
    )  # of the message of each of `_rows`

    def turn_starts(self) -> list[int]:
        return [at for at, entry in enumerate(self.entries) if entry.part is Part.REQUEST]

    def position_of(self, row_id: int) -> int:
        """Of the message that any row is a copy of, or else of the nearest one."""
        first = self._first_rows[self._rows.index(row_id)] if row_id in self._rows else row_id
        places = [
            (entry.row_id != row_id and entry.first_id != first, abs(entry.first_id - first))
            for entry in self.entries
        ]
        return places.index(min(places)) if places else 0


def opening(conn: Connection, session_id: str) -> Outline:
    """The first messages, which no commit can have written, without looking at the rest."""
    features, first = conn.features, [session_id, *sessions.ancestors(conn, session_id)][-1]
    rows = conn.all(
        f"""SELECT m.id, m.role, m.timestamp, {features.is_summary()} OR {features.model_only()} FROM messages m
            WHERE m.session_id = ? AND {features.visible()} AND {_is_spoken(conn)}
            ORDER BY m.id LIMIT {_OPENING_ROWS}""",
        (first,),
    )
    outline, times = Outline(is_complete=False), set()
    for row_id, role, timestamp, is_from_a_commit in rows:
        if is_from_a_commit or (role == "user" and timestamp in times):
            break
        times.add(timestamp)
        outline.entries.append(
            Entry({"user": Part.REQUEST, "tool": Part.RESULT}.get(role, Part.REPLY), row_id, row_id)
        )
    return outline


async def outline_of(db: Database, session_id: str) -> Outline:
    outline = Outline()
    for part in await db.run(sessions.chain_of, session_id):
        copy_map = await map_copies(db, part)
        entries = await db.run(_entries, copy_map)
        outline.entries += (
            await db.run(_without_carried, outline.entries, entries) if outline.entries else entries
        )
        outline._first_rows.extend(copy_map.first_rows())
        outline._rows.extend(copy_map.ids)
    return outline


def _is_spoken(conn: Connection) -> str:
    return f"m.role IN ('user', 'assistant', 'tool') AND {conn.features.column('display_kind')} IS NOT 'hidden'"


def _entries(conn: Connection, copy_map: CopyMap) -> list[Entry]:
    position = dict(zip(copy_map.leaders, range(len(copy_map.ids)), strict=True))
    messages = conversation.messages_in_full(conn, copy_map)
    query = f"""SELECT m.id FROM json_each(?) chosen CROSS JOIN messages m ON m.id = chosen.value
                WHERE NOT ({_is_spoken(conn)})"""
    unspoken = set(conn.column(query, (listed(message.row_id for message in messages),)))
    entries: list[Entry] = []
    summaries = {
        copy_map.leaders[at]
        for at in copy_map.of_kind(Kind.SUMMARY)
        if copy_map.states[at] != State.WITHDRAWN
    }
    merged = {copy_map.moment_around(at, at).start for at in map(position.__getitem__, summaries)}
    shown: set[int] = set()  # the moments that have an entry
    for row_id, first_id, is_pruned in messages:
        at = position[first_id]
        moment = copy_map.moment_around(at, at)
        plain = (
            [i for i in moment if copy_map.kinds[i] != Kind.SUMMARY]
            if moment.start in merged
            else []
        )
        if plain:  # a summary was put into a copy of this message
            if moment.start not in shown:
                original = copy_map.ids[plain[0]]
                entries += [
                    Entry(Part.COMPACTION, row_id, first_id),
                    Entry(_part(copy_map.kinds[plain[0]]), original, original),
                ]
        elif moment.start in merged:
            entries += [
                Entry(Part.COMPACTION, row_id, first_id),
                *_carried_in_summary(conn, copy_map, row_id, shown),
            ]
        elif row_id not in unspoken:
            entries.append(Entry(_part(copy_map.kinds[at]), row_id, first_id, is_pruned))
        shown.add(moment.start)
    return entries


def _part(kind: int) -> Part:
    return (
        Part.REQUEST
        if kind == Kind.USER
        else Part.RESULT
        if kind in (Kind.TOOL, Kind.TODO)
        else Part.REPLY
    )


def _carried_in_summary(
    conn: Connection, copy_map: CopyMap, row_id: int, shown: set[int]
) -> list[Entry]:
    """The message that shares a row with a summary, unless an earlier row already shows it."""
    for role, content, calls in conn.all(
        "SELECT role, CAST(content AS TEXT), tool_calls FROM messages WHERE id = ?", [row_id]
    ):
        words = around_summary(content or "")
        latest = """SELECT max(id) FROM messages WHERE session_id = ? AND id < ? AND role = ?
                    AND trim(content, char(9, 10, 13, 32)) = ? AND tool_calls IS ?"""
        earlier = (
            conn.one(latest, (copy_map.session_id, row_id, role, words, calls))
            if words or calls
            else None
        )
        at = (
            copy_map.ids.index(earlier) if earlier is not None and earlier in copy_map.ids else None
        )
        if (words or calls) and (at is None or copy_map.moment_around(at, at).start not in shown):
            return [Entry(Part.REQUEST if role == "user" else Part.REPLY, row_id, row_id)]
    return []


def _without_carried(conn: Connection, earlier: list[Entry], entries: list[Entry]) -> list[Entry]:
    """A session that continues another opens with a summary, and copies of that one's first and last messages."""
    split = next(
        (at for at, entry in enumerate(entries[:20]) if entry.part is Part.COMPACTION), None
    )
    head, tail = ([], entries) if split is None else (entries[:split], entries[split + 1 :])
    spoken = [entry for entry in earlier if entry.part is not Part.COMPACTION]
    is_head_copied = _keys(conn, head)[:1] == _keys(conn, spoken[:1])
    old, new = _keys(conn, spoken[-_MOST_CARRIED:]), _keys(conn, tail[:_MOST_CARRIED])
    overlap = next(
        (
            n
            for n in reversed(range(1, min(len(old), len(new)) + 1))
            if old[-n] == new[0] and old[-n:] == new[:n]
        ),
        0,
    )
    mark = [
        Entry(Part.COMPACTION, entry.row_id, entry.first_id) for entry in entries[split or 0 :][:1]
    ]
    return [*([] if is_head_copied else head), *mark, *tail[overlap:]]


def _keys(conn: Connection, entries: Sequence[Entry]) -> list[tuple[Any, ...]]:
    """Equal for copies. Only a request keeps its timestamp, and a prune may have shortened a result."""
    keys = []
    query = """SELECT role, timestamp, tool_call_id, tool_calls, iif(role = 'tool', x'', CAST(content AS BLOB))
               FROM messages WHERE id = ?"""
    for entry in entries:
        for role, timestamp, call_id, calls, content in conn.all(query, (entry.row_id,)):
            text = around_summary(flushed_form(content or b"").decode("utf-8", "replace"))
            keys.append(
                (role, timestamp if role == "user" else None, call_id, call_ids(calls), hash(text))
            )
    return keys


def nearest_turn(turn_starts: Sequence[int], position: int) -> int:
    """Counted from 1; 0 before the first request."""
    return bisect_left(turn_starts, position + 1)
