"""The one place where jobs write: the lock, pacing, transactions, rechecks and undo records."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from hermes_tui.errors import CheckFailedError, StoreBusyError
from hermes_tui.home.files import open_sessions
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import holders_now
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Change, Changes, Skip
from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.health import page_checks
from hermes_tui.store.ours.undo_file import UndoHolds, UndoWriter
from hermes_tui.store.slimming import upgrading
from hermes_tui.store.sqlite import vacuum, wal
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.holders import Holders, scan_for_holders
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.tables.signature import signature
from hermes_tui.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

# Seconds of work in one transaction, and of the pause after it. A waiting Hermes tries again up to
# 150 ms later, so the pause must be longer than that.
PACED_WORK = 0.05
PAUSE = 0.2
LONE_WORK = 0.5  # in one transaction with no holder, and so with no pause

LONG_WAL = 32_000_000  # bytes; we add nothing to it until it can start afresh
WAL_PATIENCE = 30.0  # seconds
_SHORT_WAL = 100_000  # bytes; not worth trimming
_TRIES_TO_TRIM = 5  # Hermes may write between our checkpoint and our write
_NO_PREVIEW = 2**63 - 1  # as the newest previewed row: none counts as written since


@dataclass(frozen=True)
class Edit:
    """Changes to the store, and what must hold in every transaction that they take."""

    changes: Changes
    guard: Guard = field(default_factory=Guard)
    whole: bool = False  # with no holder, it is never spread over transactions
    # What a skip says once a part of the edit is committed. "{}" stands for the guard's objection.
    if_cut_short: str = "{}"


@dataclass
class _Underway:
    edit: Edit
    changes: Iterator[Change] | None = None  # its running generator, once it has begun


class _Queue:
    """Takes up one edit at a time, since a job can have 100,000."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._later = map(_Underway, edits)
        self.first = next(self._later, None)

    def drop_first(self) -> None:
        self.first = next(self._later, None)


class Writer:
    """What the steps of one run work through. Most of its methods need `store_open`."""

    _db: Database  # there is none outside `store_open`

    def __init__(
        self,
        workspace: Workspace,
        progress: Progress,
        newest_previewed_row: int,
        scratch: Path | None,
    ) -> None:
        self.home = workspace.home
        self.progress = progress
        self.scratch = scratch
        self.holders = Holders()
        self.outcomes = [Outcome()]  # and one more for each job of a combined run
        self.undo_files = [UndoWriter(None, "", self.home.store)]  # only the last is written to
        self._store = workspace.store
        self._newest_seen_row = newest_previewed_row
        self._written_to: set[str] = set()  # the sessions that have had new rows since the preview
        self._uncommitted: list[Change] = []
        self._last_commit = 0.0
        self._wal_in_use = 0  # bytes that the last checkpoint could not free

    @property
    def alone(self) -> bool:
        return not self.holders

    @property
    def outcome(self) -> Outcome:
        return self.outcomes[-1]

    @property
    def _undo(self) -> UndoWriter:
        return self.undo_files[-1]

    def begin_undo_file(self, job_name: str, holds: UndoHolds) -> None:
        self.undo_files.append(UndoWriter(self.home.undo_folder, job_name, self.home.store, holds))

    def begin_part(self) -> None:
        """The next job of a combined run. It has an outcome of its own, and no undo file yet."""
        self.outcomes.append(Outcome())
        self.undo_files.append(UndoWriter(None, "", self.home.store))

    def for_home(self, home: Home) -> "Writer":
        """A writer for a new store that this job has made. Its work counts in the same receipt."""
        other = Writer(Workspace(home), self.progress, _NO_PREVIEW, self.scratch)
        other.outcomes = self.outcomes
        return other

    @asynccontextmanager
    async def store_open(self, *, checked: bool = True) -> AsyncIterator[None]:
        """The store, checked for damage. With no holder it is locked, so that none can turn up."""
        async with self._store.connect(write=True) as self._db:
            self._db.is_known_to_be_held = not self.alone
            if self.alone:
                await self._lock_store()
            if checked:
                self.progress.begin("Checking the store")
                await page_checks.check_sound(self._db)
                await self._db.run(upgrading.upgrade_cold_file)
            yield
        del self._db

    async def _lock_store(self) -> None:
        await vacuum.take_exclusively(self._db)
        latecomers = await asyncio.to_thread(scan_for_holders, self.home.store)
        if latecomers.processes and sys.platform != "win32":  # there, the scan only supplies names
            self._db.exclusive = False  # so that closing spares their WAL
            raise latecomers.refusal("It was opened just as the job began.")

    async def require_store_alone(self) -> None:
        """Refuse if the store has a holder now. For a step that cannot lock the store."""
        latecomers = await holders_now(self.home, assume_stopped=True)
        if latecomers:
            raise latecomers.refusal("This job needs it to itself.")

    async def read(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._db.run(step, *args, **kwargs)

    async def scan(self, read: Callable[[Database], Awaitable[T]]) -> T:
        """For a long read, which takes its own short steps."""
        return await read(self._db)

    async def copy_map(self, session_id: str, *, exact: bool) -> CopyMap:
        return await map_copies(self._db, session_id, exact=exact)

    async def run_alone(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Work on the whole file, which would keep a holder waiting for too long."""
        if self.holders:
            raise self.holders.refusal("This job needs it to itself.")
        return await self._db.run(step, *args, **kwargs)

    async def trim_wal(self) -> None:
        """A checkpoint shortens the file, and the write that follows one shortens the WAL."""

        def write_nothing(conn: Connection, _undo: UndoWriter) -> Iterator[Change]:
            wal.write_nothing(conn)
            yield Change()

        for _ in range(_TRIES_TO_TRIM):
            if vacuum.file_bytes(self.home.store, "-wal") < _SHORT_WAL:
                return
            await self.apply([Edit(write_nothing)])

    async def allow_dangling_references(self) -> None:
        """A session whose prompt was already missing when it was deleted must still come back."""
        await self._db.run(Connection.execute, "PRAGMA foreign_keys = OFF")

    async def save_file(self, key: str, path: Path) -> None:
        """Pack a file into the undo file. That is slow, so no transaction is open meanwhile."""

        def pack(_conn: Connection) -> None:
            self._undo.add_file(key, path)

        if self._undo.enabled:
            self.require_disk([(self.home.folder, path.stat().st_size)])
            await self._db.run(pack)

    async def edit_our_files(self, tasks: Iterable[Callable[[Connection], Iterator[int]]]) -> None:
        """Slow work on files of ours, such as copying to cold storage. It only reads the store.

        Each task yields its progress wherever it holds no lock.
        """

        def in_turn(conn: Connection) -> Iterator[int]:
            for task in tasks:
                yield from task(conn)

        def for_a_moment(_conn: Connection, work: Iterator[int]) -> bool:
            """Returns whether work may be left."""
            deadline = time.monotonic() + PAUSE  # then the free disk is checked again
            for done in work:
                self.progress.done += done
                if time.monotonic() > deadline:
                    return True
            return False

        is_store_open = hasattr(self, "_db")
        async with nullcontext(self._db) if is_store_open else self._store.connect() as db:
            work = await db.run(in_turn)
            while await db.run(for_a_moment, work):
                self.require_disk([(self.home.folder, 0)])

    def require_disk(self, wanted: list[tuple[Path, int]]) -> None:
        """Refuse unless each folder has room for its bytes, beyond the margin that we keep."""
        refusals = disk_space.blockers(disk_space.needs(wanted, alone=self.alone))
        if refusals:
            raise refusals[0]

    @asynccontextmanager
    async def one_transaction(self) -> AsyncIterator[None]:
        """All that is done inside commits together, or not at all. Only with no holder."""
        await self.run_alone(Connection.begin_write)
        try:
            yield
            self.progress.begin("Committing")
            await self._db.run(self._commit)
        except CheckFailedError:  # after any other error the job ends, and closing rolls back
            await self._db.run(self._roll_back)
            raise

    async def apply(self, edits: Iterable[Edit]) -> None:
        """Make the edits in short transactions, with room for Hermes in between.

        An edit whose guard objects is skipped.
        """
        waiting = _Queue(edits)
        await self._db.run(self._commit_undo_records)  # whatever was packed beforehand
        while waiting.first:
            pause = 0.0
            if not self.alone:
                pause = self._last_commit + PAUSE - time.monotonic()
            await asyncio.sleep(pause)
            await self._wait_for_short_wal()
            await self._db.run(self._transaction, waiting)

    async def _wait_for_short_wal(self) -> None:
        """A long read by another program keeps the WAL from starting afresh."""
        deadline = time.monotonic() + WAL_PATIENCE
        while self._wal_in_use > LONG_WAL:
            if time.monotonic() > deadline:
                raise StoreBusyError(
                    "Another program is in a long read of the store, so its WAL keeps growing.",
                    "Wait for it, or close it, and then run this again.",
                )
            self._wal_in_use = await self._db.run(wal.checkpoint)
            await asyncio.sleep(PAUSE)

    def _commit_undo_records(self, conn: Connection) -> None:
        if not conn.in_transaction:
            self._undo.commit()

    def _transaction(self, conn: Connection, waiting: _Queue) -> None:
        self.require_disk([(self.home.store.resolve().parent, 0), (self.home.folder, 0)])
        if conn.in_transaction:  # a part of `one_transaction`
            self._work(conn, waiting)
            return
        try:
            conn.begin_write()
            self._work(conn, waiting)
            self._commit(conn)
            if not self.alone:
                self._wal_in_use = wal.checkpoint(conn)
        finally:
            self._roll_back(conn)  # after a commit, this only resets our own state

    def _commit(self, conn: Connection) -> None:
        self._undo.commit()  # first, so that whatever the store loses is safe by then
        conn.execute("COMMIT")
        # Counted here on the connection's thread, where a cancel cannot come between the two.
        for change in self._uncommitted:
            self.outcome.add(change)
        self._uncommitted = []

    def _roll_back(self, conn: Connection) -> None:
        conn.rollback()
        conn.forget_features()
        self._undo.forget_pending()
        self._uncommitted = []
        self._last_commit = time.monotonic()

    def _work(self, conn: Connection, waiting: _Queue) -> None:
        """Advance the edits for as long as one transaction may take."""
        deadline = time.monotonic() + (LONE_WORK if self.alone else PACED_WORK)
        in_use = InUse.read(conn, open_sessions(self.home), store_is_held=not self.alone)
        self._written_to |= sessions.written_after(conn, self._newest_seen_row)
        self._newest_seen_row = max(self._newest_seen_row, sessions.newest_row_id(conn))
        while underway := waiting.first:
            edit = underway.edit
            stop_at = None if edit.whole and self.alone else deadline
            reason = edit.guard.objection(conn, in_use, self._written_to)
            if reason:
                if underway.changes is not None:
                    reason = edit.if_cut_short.format(reason)
                self._uncommitted.append(Change(skipped=[Skip(edit.guard.session_ids[0], reason)]))
                waiting.drop_first()
            elif self._advance(conn, underway, stop_at):
                waiting.drop_first()
            if time.monotonic() >= deadline:
                return

    def _advance(self, conn: Connection, underway: _Underway, deadline: float | None) -> bool:
        """Returns whether the edit is finished."""
        edit = underway.edit
        removed: list[int] = []
        finished = True
        if underway.changes is None:
            underway.changes = edit.changes(conn, self._undo)
        for change in underway.changes:
            self._uncommitted.append(change)
            self.progress.done += change.rows if change.work is None else change.work
            removed += change.removed_ids
            if deadline is not None and time.monotonic() >= deadline and not change.is_last:
                finished = False
                break
        if edit.guard.rows is not None:  # then only the rows that the edit names may have gone
            expected = edit.guard.rows.without(removed)
            if signature(conn, edit.guard.session_ids[0]) != expected:
                raise CheckFailedError("other rows of the session had changed")
            underway.edit = replace(edit, guard=replace(edit.guard, rows=expected))
        return finished
