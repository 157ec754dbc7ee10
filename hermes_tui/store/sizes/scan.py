"""Measure every session: one pass that sums sizes and one that finds copies, on two connections."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from sys import intern
from typing import Any

from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import CopyMap, Restamps, map_copies
from hermes_tui.store.sizes.prompts import prompt_bytes
from hermes_tui.store.sizes.usage import Sizes, Usage
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_store
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.tables.signature import Signature, signature_columns
from hermes_tui.tasks import together

LOWEST_ID = -(2**63)
_CACHE_KB = 4000  # the copies of a message lie far apart, and are read one after another


class Scan(Sizes):
    """Its results can be read while it runs, and fill in as it goes."""

    sums_every_row = (
        False  # if not, a session that may hold copies gets its sizes from its copy map
    )

    def __init__(
        self, path: Path, progress: Progress | None = None, *, exact: bool = False
    ) -> None:
        """With `exact`, re-stamped copies count as messages of their own."""
        super().__init__()
        self.path, self.exact = path, exact
        self.progress = progress or Progress()
        self.restamps: dict[str, Restamps] = {}  # of the sessions that have any
        self._census: dict[
            str, int
        ] = {}  # the hash of each session's signature, which takes a fifth of the memory
        self._mapped: list[str] = []

    def sizes_only(self) -> "Scan":
        """A copy that can be refreshed by itself."""
        copy = Scan(self.path, self.progress)
        copy.usages, copy.prompts, copy._census = dict(self.usages), self.prompts, self._census
        return copy

    async def run(self, *, copies: bool = True) -> None:
        self.progress.begin("Measuring")
        waiting: list[str] = []
        is_listed = asyncio.Event()

        async def list_sessions(db: Database) -> None:
            with_history: dict[str, int] = {}  # their rows
            all_rows = 0
            async for session_id, found in take_census(db):
                self._census[session_id] = hash(found)
                all_rows += found.rows
                if copies and found.live_sum != found.id_sum:
                    with_history[session_id] = found.rows
            self._mapped = list(with_history)
            waiting.extend(sorted(with_history, key=with_history.__getitem__))
            self.progress.total = all_rows + (
                sum(with_history.values()) if self.sums_every_row else 0
            )
            is_listed.set()
            self.prompts = await prompt_bytes(db)

        async def sum_sizes(db: Database) -> None:
            if not self.sums_every_row:
                await is_listed.wait()
            await self._sum_sizes(db)

        async def work(first: Callable[[Database], Awaitable[None]]) -> None:
            async with open_store(self.path, write=False) as db:
                await db.run(Connection.execute, f"PRAGMA cache_size = -{_CACHE_KB}")
                await first(db)
                await is_listed.wait()
                while waiting:
                    copy_map = await map_copies(db, waiting.pop(), exact=self.exact)
                    self._add_copies(copy_map)
                    self.progress.done += len(copy_map.ids)

        await together(work(sum_sizes), work(list_sessions))

    async def refresh(self) -> None:
        """Measure again only the sessions whose rows have changed."""
        async with open_store(self.path, write=False) as db:
            census = {session_id: hash(found) async for session_id, found in take_census(db)}
            for session_id in self._census.keys() - census.keys():
                self.usages.pop(session_id, None)
            for session_id in [s for s, found in census.items() if found != self._census.get(s)]:
                copy_map = await map_copies(db, session_id)
                self.usages[session_id] = await asyncio.to_thread(usage_of, copy_map)
            if census.keys() != self._census.keys():
                self.prompts = await prompt_bytes(db)
            self._census = census

    async def _sum_sizes(self, db: Database) -> None:
        async for groups in db.in_chunks(
            partial(id_range, read=partial(_sizes, but=listed(self._mapped))), LOWEST_ID
        ):
            for session_id, state, rows, size in groups:
                self._add(intern(session_id), Usage.of(state, rows, size))
                self.progress.done += rows

    def _add(self, session_id: str, usage: Usage) -> None:
        earlier = self.usages.get(session_id)
        self.usages[session_id] = earlier.plus(usage) if earlier else usage

    def _add_copies(self, copy_map: CopyMap) -> None:
        self._add(
            copy_map.session_id, _copies_of(copy_map) if self.sums_every_row else usage_of(copy_map)
        )
        if any(copy_map.restamps):
            self.restamps[copy_map.session_id] = copy_map.restamps


def usage_of(copy_map: CopyMap) -> Usage:
    by_state = _by_state(copy_map.states, copy_map.sizes)
    return Usage.summed([_copies_of(copy_map), *(Usage.of(*group) for group in by_state)])


def _copies_of(copy_map: CopyMap) -> Usage:
    states, sizes = (
        bytearray(compress(copy_map.states, copy_map.equals)),
        list(compress(copy_map.sizes, copy_map.equals)),
    )
    return Usage.summed(Usage.of_copies(*group) for group in _by_state(states, sizes))


def _by_state(states: bytearray, sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each state that occurs, with the number and the bytes of its rows."""
    for state in set(states):
        yield state, states.count(state), sum(compress(sizes, map(state.__eq__, states)))


def id_range(
    conn: Connection, start: int, size: int, read: Callable[[Connection, int, int], list[Any]]
) -> tuple[list[Any], int | None]:
    """For `Database.in_chunks`: `read(conn, first id, last id)` over the next `size` ids, skipping gaps."""
    first = conn.one("SELECT min(id) FROM messages WHERE id >= ?", (start,))
    return ([], None) if first is None else (read(conn, first, first + size - 1), first + size)


def json_rows(conn: Connection, columns: str, query: str, parameters: Any) -> list[Any]:
    """Many small rows as one value, so that SQLite works through them without the GIL."""
    rows: list[Any] = json.loads(
        conn.one(f"SELECT json_group_array(json_array({columns})) FROM ({query})", parameters)
    )
    return rows


def _sizes(conn: Connection, first: int, last: int, but: str) -> list[Any]:
    # The LIMIT keeps SQLite from flattening the inner query, which would drag whole bodies through the sorter.
    query = f"""
        SELECT session, state, count(*) AS n, sum(size) AS size FROM (
            SELECT CAST(m.session_id AS TEXT) AS session,
                   {conn.features.state()} AS state, {conn.features.size()} AS size
            FROM messages m WHERE m.id BETWEEN ? AND ? AND NOT +m.session_id {IN_LIST} LIMIT -1)
        GROUP BY session, state"""
    return json_rows(conn, "session, state, n, size", query, (first, last, but))


async def take_census(db: Database) -> AsyncIterator[tuple[str, Signature]]:
    async for rows in db.in_chunks(_census_page, b"", most=4096):
        for session_id, *sums in rows:
            yield intern(session_id), Signature(*sums)


def _census_page(conn: Connection, start: bytes, size: int) -> tuple[list[Any], bytes | None]:
    query = f"""
        WITH page(session_id, n, id_sum, live_sum) AS (
            SELECT m.session_id, {signature_columns(conn)} FROM messages m
            WHERE m.session_id >= CAST(? AS TEXT) AND m.session_id < x'' GROUP BY 1 ORDER BY 1 LIMIT ?)
        SELECT json_group_array(json_array(session_id, n, id_sum, live_sum)), CAST(max(session_id) AS BLOB) FROM page"""
    ((page, last),) = conn.all(query, (start, size))
    rows = json.loads(page)
    return rows, (last or b"") + b"\x00" if len(rows) == size else None
