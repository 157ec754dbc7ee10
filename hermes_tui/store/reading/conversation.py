"""A session as it was spoken: each message once, in order, with pruned results in full."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.copies.rule import Kind
from hermes_tui.store.features import State, bytes_of
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection, Database
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.messages import Message, call_ids, decode
from hermes_tui.units import format_bytes, format_time, usable_time

GENERATION_HEADINGS = ("After", "Commit", "Changed", "Rows stored", "Bytes stored")
_PAGE_BYTES = 2_000_000


async def pages(db: Database, ids: Sequence[int]) -> AsyncIterator[list[Message]]:
    """Messages, a few MB at a time. A row that has been deleted meanwhile is left out."""
    position = 0
    while position < len(ids):
        page, position = await db.run(_page, ids, position)
        yield page


def _page(conn: Connection, ids: Sequence[int], position: int) -> tuple[list[Message], int]:
    page, size, deadline = [], 0, time.monotonic() + 0.05
    while position < len(ids) and size < _PAGE_BYTES and time.monotonic() < deadline:
        if raw := rows.fetch(conn, ids[position]):
            size += rows.size_of(raw)
            page.append(decode(raw))
        position += 1
    return page, position


class _Version(NamedTuple):
    id: int
    message: tuple[object, ...]  # role and call ids
    size: int
    bracketed: bool
    model_only: bool

    def stands_for(self, full: "_Version") -> bool:
        """Whether this is what a prune made of `full`, given that the two share a timestamp."""
        role, call_id, calls = self.message
        if self.message != full.message or self.size >= full.size or role == "user":
            return False
        if full.model_only or calls:
            return True
        return call_id is not None and (self.bracketed or self.size < min(400, full.size / 2))


def _version(conn: Connection, row_id: int) -> _Version | None:
    features = conn.features
    found = conn.all(
        f"""SELECT m.role, m.tool_call_id, m.tool_calls, {bytes_of("m.content")} + {bytes_of("m.tool_calls")},
                   substr(CAST(m.content AS BLOB), 1, 1) IN (x'5b', x'00'), {features.model_only()}
            FROM messages m WHERE m.id = ?""",
        (row_id,),
    )
    for role, call_id, calls, size, bracketed, model_only in found:
        return _Version(row_id, (role, call_id, call_ids(calls)), size, bool(bracketed), bool(model_only))
    return None


def original_of(conn: Connection, row_id: int) -> int | None:
    """The row with the full text that this stub replaced, in its session or an earlier part of its chain."""
    stub = _version(conn, row_id)
    if stub is None:
        return None
    session_id = conn.one("SELECT session_id FROM messages WHERE id = ?", (row_id,))
    largest = f"""
        SELECT m.id FROM messages own CROSS JOIN messages m {conn.features.by_time}
        WHERE own.id = ? AND m.session_id = ? AND m.timestamp = own.timestamp
          AND m.role = own.role AND m.tool_call_id IS own.tool_call_id
        ORDER BY {bytes_of("m.content")} + {bytes_of("m.tool_calls")} DESC, {conn.features.model_only()} DESC, m.id
        LIMIT 1"""
    for part in (session_id, *sessions.ancestors(conn, session_id)):
        full = _version(conn, conn.one(largest, (row_id, part)))
        if full and stub.stands_for(full):
            return full.id
    return None


async def conversation_ids(db: Database, session_id: str) -> list[int]:
    """For each message that was not undone, the row that has it in full."""
    return await db.run(_conversation, await map_copies(db, session_id))


def _conversation(conn: Connection, copy_map: CopyMap) -> list[int]:
    inherits = bool(sessions.ancestors(conn, copy_map.session_id))
    places: dict[int, int] = {}  # the row to show, and the lowest id of its message
    for moment in _moments(copy_map):
        shown: dict[int, int] = {}
        for at in moment:
            if copy_map.states[at] != State.WITHDRAWN:
                rival = shown.get(copy_map.leaders[at])
                if rival is None or copy_map.states[at] <= copy_map.states[rival]:
                    shown[copy_map.leaders[at]] = at
        fuller = _fuller_versions(conn, [copy_map.ids[at] for at in shown.values()]) if len(shown) > 1 else {}
        for leader, at in shown.items():
            row_id = fuller.get(copy_map.ids[at], copy_map.ids[at])
            if inherits and copy_map.kinds[at] == Kind.TOOL and len(shown) == 1:
                row_id = original_of(conn, row_id) or row_id
            places[row_id] = min(leader, places.get(row_id, leader))
    return sorted(places, key=places.__getitem__)


def _fuller_versions(conn: Connection, ids: list[int]) -> dict[int, int]:
    versions = [version for row_id in ids if (version := _version(conn, row_id))]
    fullest = {version.message: version for version in sorted(versions, key=lambda v: (v.size, -v.id))}
    return {
        version.id: full.id
        for version in versions
        if version.stands_for(full := fullest[version.message])
        or (version.size == full.size and version.model_only and not full.model_only)  # a twin beside an older copy
    }


def _moments(copy_map: CopyMap) -> Iterator[range]:
    at = 0
    while at < len(copy_map.ids):
        moment = copy_map.moment_around(at, at)
        yield moment
        at = moment.stop


@dataclass
class Generation:
    """One commit that stored messages again."""

    first_id: int
    written_at: float | None  # the timestamp of the last new message before it
    changed: int = 0
    rows: int = 0
    bytes: int = 0
    in_place: bool = True

    def cells(self) -> tuple[str, ...]:
        """A row under GENERATION_HEADINGS."""
        path = "in place" if self.in_place else "whole transcript"
        return format_time(self.written_at), path, f"{self.changed:,}", f"{self.rows:,}", format_bytes(self.bytes)


def generations(conn: Connection, copy_map: CopyMap) -> list[Generation]:
    """A commit shows as an unbroken run of rows whose timestamps were there before."""
    found: list[Generation] = []
    current, previous, newest = None, -1, 0
    for at in sorted(range(len(copy_map.ids)), key=copy_map.ids.__getitem__):
        row_id = copy_map.ids[at]
        copy = copy_map.leaders[at] != row_id
        if copy_map.opens[at] or not (copy or copy_map.kinds[at] == Kind.TOOL):
            current, newest = None, row_id
            continue
        if current is None or at < previous:  # time runs back where the next commit starts
            current = Generation(
                row_id, usable_time(conn.one("SELECT timestamp FROM messages WHERE id = ?", (newest,)))
            )
            found.append(current)
        previous = at
        current.changed += not copy
        current.rows += 1
        current.bytes += copy_map.sizes[at]
        current.in_place &= not copy and copy_map.states[at] == State.ARCHIVED and copy_map.sizes[at] > 400
    return [commit for commit in found if commit.in_place or commit.changed < commit.rows]
