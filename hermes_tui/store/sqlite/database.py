"""One short-lived connection, whose work runs off the event loop and stops at once on cancel."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import aiosqlite

from hermes_tui.errors import NotAStoreError
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import BUSY_SLICE, Connection
from hermes_tui.store.sqlite.holders import find_holders

P = ParamSpec("P")
T = TypeVar("T")
Position = TypeVar("Position")

LONGEST_READ = 0.4  # seconds; in DELETE mode, Hermes cannot commit while we read
_CHUNK_SECONDS = 0.06
HUGE_VALUE = 12_000_000  # bytes
_HUGE_READ = threading.Lock()


class TooSlowError(Exception):
    """A step ran past its deadline and was interrupted."""


class _Turnstile:
    """Makes this process's readers all let go now and then.

    SQLite shares one file lock among the connections of a process, so readers that overlap
    would hold it without a gap, and a waiting Hermes would never get to commit.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._since = 0.0

    @contextmanager
    def passage(self, stop: threading.Event) -> Iterator[None]:
        with self._changed:
            while self._inside and time.monotonic() - self._since > 0.2 and not stop.is_set():
                self._changed.wait(BUSY_SLICE)
            if not self._inside:
                self._since = time.monotonic()
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()


_READERS = _Turnstile()
_OPEN: set["Database"] = set()


def _alone_if_huge(conn: Connection, read: Callable[[], T]) -> T:
    """A statement holds a value several times over, so the connections of a scan take turns with huge ones."""
    usual = conn.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, HUGE_VALUE)
    try:
        return read()
    except sqlite3.DataError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_TOOBIG:
            raise
    finally:
        conn.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)
    with _HUGE_READ:
        return read()


class Database:
    """aiosqlite opens and closes the connection. A step runs whole in a thread, so no lock is held across an await."""

    _conn: Connection

    def __init__(self, path: Path, *, write: bool, frozen: bool = False) -> None:
        self.path = path
        self.exclusive = False  # once set, nobody can be waiting for us, and no step has a deadline
        self._writes = write
        self._frozen = frozen

    async def run(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.run_within(None, lambda conn: step(conn, *args, **kwargs))

    async def run_within(self, seconds: float | None, step: Callable[[Connection], T]) -> T:
        def work() -> T:
            with nullcontext() if self._writes else _READERS.passage(self._conn.stop):
                return step(self._conn)

        running = asyncio.get_running_loop().run_in_executor(None, work)
        try:
            await asyncio.wait([running], timeout=None if self.exclusive else seconds)
        finally:
            if late := not running.done():
                await self._halt(running)
        try:
            return running.result()
        except UnicodeDecodeError as error:  # SQLite's complaint quotes the noise that it found
            raise failures.damaged(self.path, "malformed database schema") from error
        except sqlite3.Error as error:
            if late:
                raise TooSlowError from None
            raise failures.explain(error, self.path) from error

    async def in_chunks(
        self,
        step: Callable[[Connection, Position, int], tuple[T, Position | None]],
        start: Position,
        most: int = 16_384,
    ) -> AsyncIterator[T]:
        """Repeat a read-only `step(conn, position, size)` until it returns no position. The size follows the clock."""
        size = min(1024, most)
        position: Position | None = start

        def chunk(conn: Connection) -> tuple[T, Position | None]:
            assert position is not None
            return _alone_if_huge(conn, partial(step, conn, position, size))

        while position is not None:
            began = time.monotonic()
            try:
                result, position = await self.run_within(LONGEST_READ if size > 1 else None, chunk)
            except TooSlowError:
                size = max(1, size // 32)
            else:
                factor = min(_CHUNK_SECONDS / max(time.monotonic() - began, 1e-6), 2)
                size = max(1, min(round(size * factor), most))
                yield result

    async def _halt(self, running: asyncio.Future[Any]) -> None:
        """Stop a step and wait until it has let go. Cancelling alone would leave the statement running."""

        async def interrupt() -> None:
            while not running.done():
                self._conn.interrupt()  # again and again: one that lands between two statements is lost
                await asyncio.wait([running], timeout=BUSY_SLICE)
            self._conn.stop.clear()
            running.exception()  # marks it as seen

        self._conn.stop.set()
        await to_the_end(interrupt)

    def _connect(self) -> sqlite3.Connection:
        self._conn = Connection.to(self.path, write=self._writes, frozen=self._frozen)
        return self._conn

    def _protect_wal(self, until_closed: ExitStack) -> None:
        """Keep our close from unlinking a WAL that a holder is using.

        SQLite unlinks it when it takes itself for the last connection, which it does beside a holder that has lost
        its locks. So a read-only connection, which can neither checkpoint nor unlink, is the last one instead.
        """
        if self._writes and not self.exclusive and failures.side_file(self.path, "-wal").exists():
            self._conn.rollback()
            if find_holders(self.path):
                reader = until_closed.enter_context(closing(Connection.to(self.path, write=False)))
                with suppress(sqlite3.DatabaseError):  # on a damaged store it has its lock by then
                    reader.all("PRAGMA schema_version")


async def to_the_end(work: Callable[[], Awaitable[None]]) -> None:
    """Finish `work`, which must be safe to start again, and only then pass on a cancel that came meanwhile."""
    try:
        await work()
    except asyncio.CancelledError:
        await to_the_end(work)
        raise


@asynccontextmanager
async def open_file(path: Path, *, write: bool, frozen: bool = False) -> AsyncIterator[Database]:
    db = Database(path, write=write, frozen=frozen)
    with ExitStack() as until_closed:
        _OPEN.add(db)
        until_closed.callback(_OPEN.remove, db)
        try:
            owner = await aiosqlite.Connection(db._connect, iter_chunk_size=64)
        except sqlite3.Error as error:
            raise failures.explain(error, path) from error
        try:
            yield db
        finally:
            try:
                db._protect_wal(until_closed)
            finally:
                if (
                    closed := owner.stop()
                ):  # unlike a task, this future outlives a cancel of all tasks
                    await to_the_end(lambda: asyncio.shield(closed))


async def no_connection_open() -> None:
    while _OPEN:
        await asyncio.sleep(0.01)


@asynccontextmanager
async def open_store(path: Path, *, write: bool) -> AsyncIterator[Database]:
    failures.check_access(path, write=write)
    async with open_file(path, write=write) as db:
        if not await db.run(_prepare):
            if await db.run(
                lambda conn: any(name.startswith("messages_fts") for name in conn.features.schema)
            ):
                raise failures.damaged(path, "its schema lacks Hermes's sessions or messages table")
            what = "is a SQLite database, but not a Hermes store: it lacks Hermes's sessions and messages tables"
            raise NotAStoreError(f"{path} {what}.", "Check the path.")
        yield db


def _prepare(conn: Connection) -> bool:
    conn.execute("PRAGMA foreign_keys = ON")
    # Hermes sets these two after real corruption on macOS, where a plain fsync does not reach the disk.
    conn.execute("PRAGMA synchronous = FULL")
    conn.execute("PRAGMA checkpoint_fullfsync = ON")
    return conn.features.is_hermes
