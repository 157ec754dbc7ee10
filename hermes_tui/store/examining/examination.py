"""Look a store over for every kind of ill health. Nothing here writes to it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path

from hermes_tui.errors import (
    DamagedError,
    EmptyStoreError,
    HotJournalError,
    NotAStoreError,
    StoreBusyError,
    StoreError,
)
from hermes_tui.progress import Progress
from hermes_tui.store.examining import damage, file_problems
from hermes_tui.store.health import orphans, page_checks, search_checks, trial, unknown_schema
from hermes_tui.store.health.problems import REPAIR, REPLICATED, RESCUE, Problem
from hermes_tui.store.indexes import fts
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError, open_store
from hermes_tui.units import counted, format_bytes

_PROBLEM_NAMES = {
    HotJournalError: "hot_journal",
    StoreBusyError: "locked",
    NotAStoreError: "not_a_store",
}


class Depth(IntEnum):
    GLANCE = 0  # the schema, the markers, a few rows and a trial save
    PAGES = 1  # also SQLite's quick check
    EVERYTHING = 2


class _SuspectPagesError(Exception):
    """SQLite has found damage, and the pages themselves must show whose it is."""


async def examine(
    path: Path,
    depth: Depth,
    progress: Progress,
    *,
    is_held: bool,
    hermes_loads_cjk: Callable[[], bool] = lambda: True,
) -> list[Problem]:
    """The gravest first."""
    problems = await asyncio.to_thread(file_problems.find, path)
    try:
        async with open_store(path, write=False) as db:
            # Without a WAL, Hermes cannot commit while we read.
            blocks_hermes = is_held and await db.run(vacuum.journal_mode) != "wal"
            seconds = LONGEST_READ if blocks_hermes else None
            examination = _Examination(db, depth, seconds, is_held, hermes_loads_cjk)
            async for problem in examination.problems(progress):
                problems.append(problem)
    except (DamagedError, _SuspectPagesError) as error:
        progress.begin("Finding what is damaged")
        complaint = error.detail if isinstance(error, DamagedError) else str(error)
        problems.insert(0, await read_pages(path, partial(damage.locate, complaint=complaint)))
    except StoreError as error:
        what = error.message.replace(str(path), "The store")
        if isinstance(error, EmptyStoreError):
            problems.insert(0, Problem("empty_file", what, RESCUE, at_risk=True))
        elif not any(problem.name == "foreign_owner" for problem in problems):
            name = _PROBLEM_NAMES.get(type(error), "unreadable")
            problems.insert(0, Problem(name, what, error.hint))
    return sorted(problems, key=lambda problem: (not problem.at_risk, problem.is_warning))


@dataclass(frozen=True)
class _Examination:
    db: Database
    depth: Depth
    seconds: float | None  # after which a read gives way to a lighter one
    is_held: bool
    hermes_loads_cjk: Callable[[], bool]

    async def problems(self, progress: Progress) -> AsyncIterator[Problem]:
        progress.begin("Checking the pages")
        complaints_about_search = await self._check_pages()
        orphaned = await self.db.run(orphans.count)
        if orphaned.rows:
            yield _orphan_messages(orphaned)

        progress.begin("Checking the search indexes")
        # A fault of the search index that has a name of its own may well stop Hermes too.
        if await self.db.run(fts.is_migrating):
            yield await self._unfinished_migration()
        elif complaints_about_search or await self._search_is_damaged():
            what = "The search index is damaged, so a search can fail or miss messages."
            yield Problem("damaged_index", what, REPAIR)
        else:
            fault = await self.db.run(trial.find_fault, self.hermes_loads_cjk)
            if fault:
                yield fault.problem
            else:
                stale = await self._why_stale()
                if stale:
                    what = f"The search index {stale}. Hermes's search misses what is not in it."
                    yield Problem("stale_index", what, REPAIR)

        unknown = await self.db.run(unknown_schema.warning)
        if unknown:
            yield unknown
        if await self.db.run(lambda conn: conn.features.is_replicated):
            remedy = "Give jobs --no-vacuum, or stop Litestream while they run."
            yield Problem("replicated", REPLICATED, remedy)

    async def _check_pages(self) -> list[str]:
        """Raises on damage, except to a search index: SQLite's complaints of that are returned."""
        if self.depth is Depth.GLANCE:
            return []
        is_thorough = self.depth is Depth.EVERYTHING
        pragma = "integrity_check" if is_thorough else "quick_check"
        complaints = await page_checks.complaints(self.db, pragma, self.seconds)
        for complaint in complaints:
            if "fts5" not in complaint.lower():
                raise _SuspectPagesError(complaint)
        if is_thorough and await page_checks.has_torn_message(self.db):
            raise _SuspectPagesError("")
        return complaints

    async def _unfinished_migration(self) -> Problem:
        what = "Hermes began to move the search index to a new layout, and has not finished."
        with suppress(TooSlowError):
            size = await self.db.run_within(self.seconds, search_checks.trash_bytes)
            if size:
                what += f" The old index still takes {format_bytes(size)}."
        remedy = REPAIR
        if self.is_held:
            wait = "If `hermes sessions optimize-storage` is still running, let it finish."
            remedy = f"{wait} Otherwise: {REPAIR}"
        return Problem("unfinished_migration", what, remedy)

    async def _search_is_damaged(self) -> bool:
        try:
            if await self.db.run(search_checks.has_lost_its_structure):
                return True
            if self.depth >= Depth.PAGES and await search_checks.has_bad_leaf(self.db):
                return True
            if self.depth is Depth.EVERYTHING:
                return await self.db.run_within(self.seconds, search_checks.miscounts_tokens)
        except TooSlowError:
            pass
        except StoreBusyError:
            raise
        except StoreError:  # FTS5 cannot even open it
            return True
        return False

    async def _why_stale(self) -> str:
        if self.depth is Depth.EVERYTHING:
            with suppress(TooSlowError):
                every_row = partial(search_checks.why_stale, every_row=True)
                return await self.db.run_within(self.seconds, every_row)
        return await self.db.run(search_checks.why_stale)


def _orphan_messages(orphaned: orphans.Orphans) -> Problem:
    share = orphaned.rows / orphaned.all_rows
    in_percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
    what = (
        f"{counted(orphaned.rows, 'message')}, {in_percent} of all, belong to "
        f"{counted(orphaned.sessions, 'session')} whose own row is gone, "
        "so Hermes does not show them."
    )
    return Problem("orphan_messages", what, REPAIR)
