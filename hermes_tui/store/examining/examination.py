"""Look a store over for every kind of ill health. Nothing here writes."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from enum import IntEnum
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
from hermes_tui.store.health import orphans, page_checks, search_checks
from hermes_tui.store.health.problems import REPAIR, REPLICATED, RESCUE, Problem
from hermes_tui.store.hermes.features import is_search_object
from hermes_tui.store.indexes import fts
from hermes_tui.store.salvage.page_file import PageFile, read_pages
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import failures, processes, vacuum
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError, open_store
from hermes_tui.units import counted, format_bytes


class Depth(IntEnum):
    GLANCE = 0  # the schema, the markers and a few rows
    PAGES = 1  # also SQLite's quick check
    EVERYTHING = 2


class _SuspectPagesError(Exception):
    """SQLite has found damage, and the pages themselves must show whose it is."""


async def examine(path: Path, depth: Depth, progress: Progress, *, is_held: bool) -> list[Problem]:
    """The gravest first."""
    problems = await asyncio.to_thread(lambda: [*_foreign_owners(path), *_orphaned_wal(path)])
    try:
        async with open_store(path, write=False) as db:
            async for problem in _examine_open(db, depth, progress, is_held):
                problems.append(problem)
    except (DamagedError, _SuspectPagesError) as error:
        progress.begin("Finding what is damaged")
        detail = error.detail if isinstance(error, DamagedError) else str(error)
        problems.insert(0, await read_pages(path, lambda pages: _locate_damage(pages, detail)))
    except EmptyStoreError as error:
        problems.insert(
            0,
            Problem(
                "empty_file", error.message.replace(str(path), "The store"), RESCUE, at_risk=True
            ),
        )
    except StoreError as error:
        names = {
            HotJournalError: "hot_journal",
            StoreBusyError: "locked",
            NotAStoreError: "not_a_store",
        }
        if not any(problem.name == "foreign_owner" for problem in problems):
            what = error.message.replace(str(path), "The store")
            problems.insert(0, Problem(names.get(type(error), "unreadable"), what, error.hint))
    return sorted(problems, key=lambda problem: (not problem.at_risk, problem.is_warning))


async def _examine_open(
    db: Database, depth: Depth, progress: Progress, is_held: bool
) -> AsyncIterator[Problem]:
    seconds = LONGEST_READ if is_held and await db.run(vacuum.journal_mode) != "wal" else None
    progress.begin("Checking the pages")
    pragma = "integrity_check" if depth is Depth.EVERYTHING else "quick_check"
    found = await page_checks.complaints(db, pragma, seconds) if depth else []
    if about_pages := [line for line in found if "fts5" not in line.lower()]:
        raise _SuspectPagesError(about_pages[0])
    if depth is Depth.EVERYTHING and await page_checks.has_torn_message(db):
        raise _SuspectPagesError("")

    orphaned, total = await db.run(orphans.count)
    if rows := sum(orphaned.values()):
        share = f"{rows / total:.0%} of all" if rows * 100 >= total else "under 1% of all"
        what = f"{counted(rows, 'message')}, {share}, belong to {counted(len(orphaned), 'session')} whose own row is "
        yield Problem("orphan_messages", f"{what}gone, so Hermes does not show them.", REPAIR)

    progress.begin("Checking the search indexes")
    if await db.run(fts.is_migrating):
        yield await _migration(db, seconds, is_held)
    elif found or await _search_is_damaged(db, depth, seconds):
        yield Problem(
            "damaged_index",
            "The search index is damaged, so a search can fail or miss messages.",
            REPAIR,
        )
    elif why := await _why_stale(db, depth, seconds):
        yield Problem(
            "stale_index",
            f"The search index {why}. Hermes's search misses what is not in it.",
            REPAIR,
        )
    if await db.run(lambda conn: conn.features.is_replicated):
        yield Problem(
            "replicated", REPLICATED, "Give jobs --no-vacuum, or stop Litestream while they run."
        )


async def _migration(db: Database, seconds: float | None, is_held: bool) -> Problem:
    what = "Hermes began to move the search index to a new layout, and has not finished."
    with suppress(TooSlowError):
        if size := await db.run_within(seconds, search_checks.trash_bytes):
            what += f" The old index still takes {format_bytes(size)}."
    still_running = (
        "If `hermes sessions optimize-storage` is still running, let it finish. Otherwise: "
    )
    return Problem("unfinished_migration", what, still_running * is_held + REPAIR)


async def _search_is_damaged(db: Database, depth: Depth, seconds: float | None) -> bool:
    try:
        if await db.run(search_checks.has_lost_its_structure) or (
            depth and await search_checks.has_bad_leaf(db)
        ):
            return True
        return depth is Depth.EVERYTHING and await db.run_within(
            seconds, search_checks.miscounts_tokens
        )
    except TooSlowError:
        return False
    except StoreBusyError:
        raise
    except StoreError:  # FTS5 cannot even open it
        return True


async def _why_stale(db: Database, depth: Depth, seconds: float | None) -> str:
    with suppress(TooSlowError):
        every_row = depth is Depth.EVERYTHING
        return await db.run_within(
            seconds, lambda conn: search_checks.why_stale(conn, every_row=every_row)
        )
    return await db.run(search_checks.why_stale)


def _locate_damage(pages: PageFile, detail: str) -> Problem:
    """`detail` is SQLite's complaint."""
    if pages.read(1) and not any(pages.read(number).strip(b"\x00") for number in pages.numbers()):
        return Problem("empty_file", "The store holds nothing but zeros.", RESCUE, at_risk=True)
    remains = Remains(pages)
    tables = [table for name, table in remains.tables.items() if not is_search_object(name)]
    for table in tables:
        for _ in remains.rows(table):
            pass
    damaged = [table.name for table in tables if remains.losses[table.name].spans]
    essential = {"messages", "sessions"}
    if damaged or not essential <= remains.tables.keys():
        at_risk = not damaged or not essential.isdisjoint(damaged)
        what = (
            f"Pages of the table {', '.join(damaged)} cannot be read."
            if damaged
            else "Its tables cannot be read."
        )
        return Problem("damaged_pages", what, RESCUE, at_risk)
    is_cut = bool(pages.header and pages.page_count < pages.header.page_count)
    if (
        is_cut
        or not (pages.header and remains.has_whole_schema and pages.free.is_whole)
        or "schema" in detail
    ):
        what = (
            "The file's header, schema or list of free pages is damaged. Every row is still there."
        )
        return Problem("damaged_pages", what, RESCUE)
    if not detail or " value in " in detail:
        return Problem(
            "damaged_pages",
            "A row holds something that Hermes cannot have written.",
            RESCUE,
            at_risk=True,
        )
    return Problem(
        "damaged_index", "An index is damaged. The rows that it is built from are whole.", REPAIR
    )


def _foreign_owners(path: Path) -> Iterator[Problem]:
    """Running Hermes once as root leaves files that its usual user cannot write."""
    if not hasattr(os, "geteuid"):
        return
    with suppress(OSError):
        folder = path.resolve().parent.stat()
        owner = (
            folder.st_uid or path.stat().st_uid
        )  # a folder of root's says nothing about who runs Hermes
        files = [
            file
            for suffix in ("", "-wal", "-shm", "-journal")
            if (file := failures.side_file(path, suffix)).exists()
        ]
        group_may_write = {
            file
            for file in files
            if file.stat().st_mode & 0o020 and file.stat().st_gid == folder.st_gid
        }
        if owner and (
            foreign := [
                f.name for f in files if f.stat().st_uid != owner and f not in group_may_write
            ]
        ):
            what = f"Another user than the home's owner owns {' and '.join(foreign)}, so Hermes cannot write."
            yield Problem(
                "foreign_owner", what, f"In the home, run `sudo chown {owner} {' '.join(foreign)}`."
            )


def _orphaned_wal(path: Path) -> Iterator[Problem]:
    if writers := processes.with_deleted_wal(path):
        what = f"The WAL was deleted while {writers[0]} had it open. What that process has written since is in no file."
        yield Problem(
            "orphaned_wal",
            what,
            "Stop Hermes normally, not with kill -9, and then check again.",
            at_risk=True,
        )
    elif (size := vacuum.file_bytes(path, "-wal")) and not vacuum.file_bytes(path):
        what = f"A WAL of {format_bytes(size)} has lost its store. Starting Hermes would delete it."
        yield Problem("orphaned_wal", what, RESCUE, at_risk=True)
