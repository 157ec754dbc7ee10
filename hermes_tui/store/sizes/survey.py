"""Bring the measurements of all sessions up to date, by measuring those that have changed."""

import asyncio
import time
from collections.abc import Iterator

from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes import cache
from hermes_tui.store.sizes.cells import Measured, measure_live, measure_map
from hermes_tui.store.sizes.marks import Marked, read_marks
from hermes_tui.store.sizes.prompts import prompt_bytes
from hermes_tui.store.sizes.records import Records
from hermes_tui.store.sizes.usage import Sizes
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together

_CACHE_KB = 4000  # the copies of a message lie far apart, and are read one after another
_LIVE_ROWS_PER_BATCH = 5000
_SECONDS_BETWEEN_SAVES = 60


class Survey(Sizes):
    """Its sizes can be read while it runs, and fill in as it goes."""

    def __init__(
        self,
        store: Store,
        progress: Progress | None = None,
        *,
        earlier: "Survey | None" = None,
        afresh: bool = False,
        exact: bool = False,
        totals_only: bool = False,
    ) -> None:
        """It takes over the records of an `earlier` survey, or else those of the cache.

        With `afresh` it uses neither. With `exact`, re-stamped copies count as messages of their
        own, which is not what the cache holds. With `totals_only`, the `records` may lack cells.
        """
        super().__init__()
        self.store = store
        self.progress = progress or Progress()
        self.afresh = afresh or exact
        self.records = Records("")
        self.starts_from_nothing = False
        self.measured_again: list[str] = []
        self._exact = exact
        self._totals_only = totals_only
        self._earlier = earlier
        self._saved_at = 0.0

    async def run(self) -> None:
        self.progress.begin("Measuring")
        async with self.store.connect() as db:
            key = await db.run(cache.key_of)
            await asyncio.to_thread(self._take_over, key)
            self.starts_from_nothing = not self.usages
            changed = await self._find_changed(db)
            self.measured_again = [session.session_id for session in changed]
            self.progress.total = sum(session.rows for session in changed)
            batches = _in_batches(changed)

            async def prompts_then_batches() -> None:
                async with self.store.connect() as second:
                    self.prompts = await prompt_bytes(second)
                    await self._measure(second, batches)

            await together(self._measure(db, batches), prompts_then_batches())
        if changed:
            await asyncio.to_thread(self._save)

    async def run_and_list(self, *, previews: bool = True) -> list[Session]:
        """Run, and read the sessions meanwhile."""
        sessions = []

        async def list_sessions() -> None:
            sessions.extend(await self.store.sessions(previews=previews))

        await together(self.run(), list_sessions())
        return sessions

    def _take_over(self, key: str) -> None:
        earlier = self._earlier
        self._earlier = None  # or each survey would keep all those before it alive
        if self.afresh:
            self.records = Records(key)
        elif earlier and earlier.records.key == key:
            self.records = earlier.records
            self.usages = earlier.usages  # which, like the records, is brought up to date in place
            self.prompts = earlier.prompts
            self._saved_at = earlier._saved_at
        else:
            cached = Records.from_file(cache.path_of(self.store.path, cache.SESSIONS), key)
            self.records = cached or Records(key)
            self.usages = self.records.usages()

    async def _find_changed(self, db: Database) -> list[Marked]:
        """The sessions to measure again. It also forgets those that are gone."""
        oldest = time.time() - cache.LONGEST_AGE
        known = await asyncio.to_thread(
            self.records.marks, oldest, with_cells=not self._totals_only
        )
        changed = []
        async for session in read_marks(db):
            known_mark = known.pop(session.session_id, None)
            if known_mark is None or known_mark != session.mark:
                changed.append(session)
        await asyncio.to_thread(self.records.forget, known)
        for session_id in known:
            self.usages.pop(session_id, None)
        return changed

    async def _measure(self, db: Database, batches: Iterator[list[Marked]]) -> None:
        """Two of these share the batches, each with a connection of its own."""
        await db.run(Connection.execute, f"PRAGMA cache_size = -{_CACHE_KB}")
        for batch in batches:
            marks = {session.session_id: session.mark for session in batch}
            if batch[0].is_all_live:
                measured = await measure_live(db, list(marks), totals_only=self._totals_only)
                await asyncio.to_thread(self._record, measured, marks)
            else:
                copy_map = await map_copies(db, batch[0].session_id, exact=self._exact)
                await asyncio.to_thread(self._record_map, copy_map, marks)
            self.progress.done += sum(session.rows for session in batch)

    def _record_map(self, copy_map: CopyMap, marks: dict[str, int | None]) -> None:
        measured = measure_map(copy_map, totals_only=self._totals_only)
        self._record({copy_map.session_id: measured}, marks)

    def _record(self, measured: dict[str, Measured], marks: dict[str, int | None]) -> None:
        self.records.replace(measured, marks)
        self.usages.update({name: session.usage for name, session in measured.items()})

    def _save(self) -> None:
        is_due = time.time() - self._saved_at >= _SECONDS_BETWEEN_SAVES
        if is_due and not self._exact and not self.store.read_only:
            cache.save(self.store.path, cache.SESSIONS, self.records.write_to)
            self._saved_at = time.time()


def _in_batches(sessions: list[Marked]) -> Iterator[list[Marked]]:
    """First each session that may hold copies by itself, the largest first. Then the others."""
    with_history = [session for session in sessions if not session.is_all_live]
    for session in sorted(with_history, key=lambda session: session.rows, reverse=True):
        yield [session]

    batch: list[Marked] = []
    rows = 0
    for session in sessions:
        if session.is_all_live:
            batch.append(session)
            rows += session.rows
        if rows >= _LIVE_ROWS_PER_BATCH:
            yield batch
            batch = []
            rows = 0
    if batch:
        yield batch
