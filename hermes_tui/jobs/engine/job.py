"""The shape that all jobs share, and the guards that every one of them passes."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout

from hermes_tui.errors import HotJournalError, RefusedError, os_failure
from hermes_tui.home.files import open_sessions
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.reports import Options, Plan, Receipt, Skip
from hermes_tui.progress import Progress
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection, Database
from hermes_tui.store.sqlite.holders import Holders, check_shared_write, find_holders
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.undo_file import UndoWriter
from hermes_tui.workspace import Workspace

# Beside a running Hermes. Its retries come up to 150 ms apart, so the pause must be longer than that.
PACED_WORK, PAUSE = 0.05, 0.2
LONE_WORK = 0.5

SHRINKS_LATER = "The freed pages are reused, and the file shrinks at the next optimize, with Hermes stopped."


class Job(ABC):
    """`plan` only reads. `run` may be cancelled or killed anywhere. `receipt` measures what was done by then."""

    name: ClassVar[str]
    title: ClassVar[str]
    needs_solitude: ClassVar[bool] = False
    changes_messages: ClassVar[bool] = True

    def __init__(self, workspace: Workspace, options: Options | None = None) -> None:
        self.workspace, self.options = workspace, options or Options()
        self.home, self.store = workspace.home, workspace.store
        self.progress = Progress()
        self.holders = Holders()
        self.undo = UndoWriter(self.home.undo_folder if self.options.undo else None, self.name, self.home.store)
        # Counted on the connection's thread right after each commit, so that a cancel cannot lose any.
        self.rows = 0
        self.skipped: list[Skip] = []
        self.notes: list[str] = []
        self.details: dict[str, Any] = {}
        self._planned = Plan("")
        self._bytes_before = 0
        self._finished = False
        self._last_commit = 0.0

    @abstractmethod
    async def _plan(self) -> Plan: ...

    @abstractmethod
    async def _run(self) -> None: ...

    @abstractmethod
    def _done(self) -> str:
        """What has been done, as a sentence."""

    async def plan(self, *, recover: bool = False) -> Plan:
        """With `recover`, the half-written transaction of a killed process is rolled back first."""
        self.progress.begin("Looking at the store")
        try:
            await self.store.features()
        except HotJournalError:
            if not recover or self.workspace.read_only:
                raise
            await recover_journal(self.workspace)
        with _os_errors():
            self._bytes_before = vacuum.stored_bytes(self.store.path)
            await self._find_holders()
            plan = await self._plan()
            blockers = list(plan.blockers)
            if plan.question:
                try:
                    await self.store.read(self._check_allowed)
                except RefusedError as refusal:
                    blockers.insert(0, refusal)
        self.skipped, self.details = list(plan.skipped), dict(plan.details)
        self._planned = replace(plan, blockers=tuple(blockers), bytes_before=self._bytes_before, holders=self.holders)
        return self._planned

    async def run(self) -> None:
        plan = self._planned
        if plan.blockers:
            raise plan.blockers[0]
        if plan.question:
            with _os_errors(), self._job_lock():
                self._bytes_before = vacuum.stored_bytes(self.store.path)
                await self._find_holders()  # the user may have taken minutes to say yes
                await self.store.read(self._check_allowed)
                await self._run()
        self._finished = True

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[Database]:
        """The store, checked for damage; with no holder, locked so that none can turn up."""
        async with self.store.connect(write=True) as db:
            if self.alone:
                await vacuum.take_exclusively(db)
            self.progress.begin("Checking the store")
            await vacuum.check_sound(db)
            yield db

    def receipt(self) -> Receipt:
        undo = self.undo.path
        summary = self._done() if self._planned.question else self._planned.summary
        notes = self.notes if self._finished else ["The store is sound. Run the job again to finish it."]
        return Receipt(
            summary if self._finished else f"Stopped. {summary if self.rows else ''}".strip(),
            self._finished,
            self.rows,
            self._bytes_before,
            vacuum.stored_bytes(self.store.path),
            vacuum.file_bytes(undo) if undo else 0,
            undo.stem if undo else None,
            tuple(dict.fromkeys(self.skipped)),
            tuple(notes),
            self.details,
        )

    @property
    def alone(self) -> bool:
        return not self.holders

    async def _find_holders(self) -> None:
        found = await asyncio.to_thread(find_holders, self.store.path)
        self.holders = Holders(found.processes) if self.options.assume_stopped else found

    def _check_allowed(self, conn: Connection) -> None:
        self.workspace.check_writable()
        if self.needs_solitude and self.holders:
            raise self.holders.refusal("This job needs it to itself.")
        check_shared_write(self.holders, vacuum.journal_mode(conn))
        if self.changes_messages:
            fts.check_writable(conn)

    @contextmanager
    def _job_lock(self) -> Iterator[None]:
        store = self.store.path.resolve()
        lock = FileLock(store.with_name(f"{store.name}.hermes-tui.lock"), blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise RefusedError("Another hermes-tui job is running on this store.", "Wait for it to finish.") from None
        try:
            yield
        finally:
            lock.release()

    def in_use(self, conn: Connection) -> InUse:
        return InUse.read(conn, open_sessions(self.home), store_is_held=not self.alone)

    @contextmanager
    def chunk(self, conn: Connection) -> Iterator[float]:
        """One short transaction, with its undo records committed first. Yields the time by which to end it."""
        self.require_room([(self.store.path.resolve().parent, 0), (self.home.folder, 0)])
        try:
            with conn.transaction():
                yield time.monotonic() + (LONE_WORK if self.alone else PACED_WORK)
                self.undo.commit()
        finally:
            self.undo.abandon()
            self._last_commit = time.monotonic()

    async def repeat(self, db: Database, step: Callable[[Connection], bool]) -> None:
        """Run `step` until it returns False, leaving Hermes room in between."""
        more = True
        while more:
            await asyncio.sleep(0 if self.alone else self._last_commit + PAUSE - time.monotonic())
            more = await db.run(step)

    def require_room(self, wanted: list[tuple[Path, int]]) -> None:
        for refusal in disk_space.blockers(self.needs(wanted)):
            raise refusal

    def needs(self, wanted: list[tuple[Path, int]]) -> tuple[disk_space.Need, ...]:
        return disk_space.needs(wanted, disk_space.MARGIN if self.alone else disk_space.MARGIN_FOR_HERMES)


async def recover_journal(workspace: Workspace) -> bool:
    """SQLite rolls a hot journal back when the store is first read through a read-write connection."""
    try:
        await workspace.store.features()
    except HotJournalError:
        async with workspace.store.connect(write=True):
            return True
    return False


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise os_failure(error) from error
