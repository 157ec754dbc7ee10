"""A session as it was spoken: each message once, in order, with pruned results in full."""

import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.copies.rule import Kind
from hermes_tui.store.hermes.features import State, bytes_of
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.messages import Message, call_ids, decode

_PAGE_BYTES = 2_000_000


async def pages(
    db: Database, ids: Sequence[int], cold: ColdStorage | None = None
) -> AsyncIterator[list[Message]]:
    """Messages, a few MB at a time. A row that has been deleted meanwhile is left out.

    With `cold`, they are as they were before any slim.
    """
    position = 0
    while position < len(ids):
        page, position = await db.run(_page, ids, position, cold)
        yield page


def _page(
    conn: Connection, ids: Sequence[int], position: int, cold: ColdStorage | None
) -> tuple[list[Message], int]:
    page, size, deadline = [], 0, time.monotonic() + 0.05
    while position < len(ids) and size < _PAGE_BYTES and time.monotonic() < deadline:
        if raw := rows.fetch(conn, ids[position]):
            raw = cold.thaw(raw) if cold else raw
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
        return _Version(
            row_id, (role, call_id, call_ids(calls)), size, bool(bracketed), bool(model_only)
        )
    return None


def original_of(conn: Connection, row_id: int, copy_map: CopyMap | None) -> int | None:
    """The row with the full text that this stub replaced, in its session or an earlier part of its chain."""
    stub = _version(conn, row_id)
    if stub is None:
        return None
    session_id = conn.one("SELECT session_id FROM messages WHERE id = ?", (row_id,))
    first_id = copy_map.originals.get(row_id, row_id) if copy_map else row_id
    largest = f"""
        SELECT m.id FROM messages own CROSS JOIN messages m {conn.features.by_time}
        WHERE own.id = ? AND m.session_id = ? AND m.timestamp = own.timestamp
          AND m.role = own.role AND m.tool_call_id IS own.tool_call_id
        ORDER BY {bytes_of("m.content")} + {bytes_of("m.tool_calls")} DESC, {conn.features.model_only()} DESC, m.id
        LIMIT 1"""
    for part in (session_id, *sessions.ancestors(conn, session_id)):
        full = _version(conn, conn.one(largest, (first_id, part)))
        if full and stub.stands_for(full):
            return full.id
    return None


async def conversation_ids(db: Database, session_id: str) -> list[int]:
    """For each message that was not undone, the row that has it in full."""
    return [
        message.row_id
        for message in await db.run(messages_in_full, await map_copies(db, session_id))
    ]


class InFull(NamedTuple):
    row_id: int
    first_id: int
    is_pruned: bool


def messages_in_full(conn: Connection, copy_map: CopyMap) -> list[InFull]:
    pruned: set[int] = set()
    inherits = bool(sessions.ancestors(conn, copy_map.session_id))
    places: dict[int, int] = {}  # the row to show, and the lowest id of its message
    for moment in copy_map.moments():
        shown = copy_map.shown(at for at in moment if copy_map.states[at] != State.WITHDRAWN)
        fuller = (
            _fuller_versions(conn, [copy_map.ids[at] for at in shown.values()])
            if len(shown) > 1
            else {}
        )
        for leader, at in shown.items():
            row_id = fuller.get(copy_map.ids[at], copy_map.ids[at])
            if inherits and copy_map.kinds[at] == Kind.TOOL and len(shown) == 1:
                row_id = original_of(conn, row_id, copy_map) or row_id
            pruned.update([row_id] * (row_id != copy_map.ids[at]))
            places[row_id] = min(leader, places.get(row_id, leader))
    return [
        InFull(row_id, places[row_id], row_id in pruned)
        for row_id in sorted(places, key=places.__getitem__)
    ]


def _fuller_versions(conn: Connection, ids: list[int]) -> dict[int, int]:
    versions = [version for row_id in ids if (version := _version(conn, row_id))]
    fullest = {
        version.message: version for version in sorted(versions, key=lambda v: (v.size, -v.id))
    }
    return {
        version.id: full.id
        for version in versions
        if version.stands_for(full := fullest[version.message])
        or (
            version.size == full.size and version.model_only and not full.model_only
        )  # a twin beside an older copy
    }
