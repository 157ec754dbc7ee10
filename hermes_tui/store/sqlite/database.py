"""One short-lived connection, whose work runs off the event loop and stops at once on cancel."""

import asyncio
import sqlite3
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

import aiosqlite

from hermes_tui.errors import NotAStoreError, out_of_memory
from hermes_tui.store.sqlite import failures, processes, wal
from hermes_tui.store.sqlite.connection import BUSY_SLICE, Connection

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
    """A statement holds a value several times over, so connections take turns with huge ones."""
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
    """A read of one statement goes through aiosqlite's calls.

    A step of several statements runs whole in a thread, so that no lock is held across an await.
    """

    _conn: Connection
    _aiosqlite: aiosqlite.Connection

    def __init__(self, path: Path, *, write: bool, frozen: bool = False) -> None:
        self.path = path
        self.exclusive = False  # once set, nobody can be waiting for us, and no step has a deadline
        self.is_known_to_be_held = False  # by a program that a scan may not see
        self._writes = write
        self._frozen = frozen

    async def all(self, sql: str, parameters: Any = ()) -> list[Any]:
        """The rows of one short statement."""
        reading = asyncio.ensure_future(self._aiosqlite.execute_fetchall(sql, parameters))
        return list(await self._result_of(reading, None))

    async def one(self, sql: str, parameters: Any = ()) -> Any:
        """The first column of the first row, or None."""
        rows = await self.all(sql, parameters)
        return rows[0][0] if rows else None

    async def run(
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.run_within(None, lambda conn: step(conn, *args, **kwargs))

    async def run_within(self, seconds: float | None, step: Callable[[Connection], T]) -> T:
        """Raises TooSlowError if the step takes longer."""

        def work() -> T:
            if self._writes:
                return step(self._conn)
            with _READERS.passage(self._conn.stop):
                return step(self._conn)

        running = asyncio.get_running_loop().run_in_executor(None, work)
        return await self._result_of(running, None if self.exclusive else seconds)

    async def _result_of(self, running: asyncio.Future[T], seconds: float | None) -> T:
        try:
            await asyncio.wait([running], timeout=seconds)
        finally:
            is_late = not running.done()
            if is_late:
                await self._halt(running)
        try:
            return running.result()
        except UnicodeDecodeError as error:  # SQLite's complaint quotes the noise that it found
            raise failures.damaged(self.path, "malformed database schema") from error
        except MemoryError:
            raise out_of_memory() from None
        except sqlite3.Error as error:
            if is_late:
                raise TooSlowError from None
            raise failures.explain(error, self.path) from error

    async def in_chunks(
        self,
        step: Callable[[Connection, Position, int], tuple[T, Position | None]],
        start: Position,
        most: int = 16_384,
    ) -> AsyncIterator[T]:
        """Repeat a read-only `step(conn, position, size)` until it returns no position.

        The size is adjusted so that each step is short.
        """
        size = min(1024, most)
        position: Position | None = start

        def chunk(conn: Connection) -> tuple[T, Position | None]:
            assert position is not None
            return _alone_if_huge(conn, partial(step, conn, position, size))

        while position is not None:
            began = time.monotonic()
            seconds = LONGEST_READ if size > 1 else None  # one row cannot be split
            try:
                result, position = await self.run_within(seconds, chunk)
            except TooSlowError:
                size = max(1, size // 32)
            else:
                factor = min(_CHUNK_SECONDS / max(time.monotonic() - began, 1e-6), 2)
                size = max(1, min(round(size * factor), most))
                yield result

    async def _halt(self, running: asyncio.Future[Any]) -> None:
        """Stop a step, and wait until it has let go. A cancel would leave its statement running."""

        async def interrupt() -> None:
            # Again and again, because an interrupt that lands between two statements is lost.
            while not running.done():
                self._conn.interrupt()
                await asyncio.wait([running], timeout=BUSY_SLICE)
            self._conn.stop.clear()
            if not running.cancelled():
                running.exception()  # marks it as seen

        self._conn.stop.set()
        await to_the_end(interrupt)

    async def open(self) -> None:
        try:
            self._conn = Connection.to(self.path, write=self._writes, frozen=self._frozen)
        except sqlite3.Error as error:
            raise failures.explain(error, self.path) from error
        worker: SimpleQueue[threading.Thread] = SimpleQueue()

        def hand_over() -> Connection:
            worker.put(threading.current_thread())
            return self._conn

        try:
            self._aiosqlite = await aiosqlite.Connection(hand_over, iter_chunk_size=64)
        except BaseException as error:  # aiosqlite would leave it open
            if isinstance(error, asyncio.CancelledError):
                worker.get().join()  # or it could report to a loop that has closed
            self._conn.close()
            raise

    async def close(self) -> None:
        """Beside a holder, this neither checkpoints nor deletes the WAL.

        SQLite does both when it takes a connection for the last one, as it does if the holder has
        lost its locks. So a read-only connection, which can do neither, is closed last.
        """
        with ExitStack() as closed_last:
            try:
                if self._shares_a_wal():
                    self._conn.rollback()
                    reader = Connection.to(self.path, write=False)
                    closed_last.callback(reader.close)
                    with suppress(sqlite3.DatabaseError):  # it has its lock before it meets damage
                        reader.all("PRAGMA schema_version")
            finally:
                closed = self._aiosqlite.stop()  # unlike a task, it outlives a cancel of all tasks
                if closed is not None:
                    await to_the_end(lambda: asyncio.shield(closed))

    def _shares_a_wal(self) -> bool:
        if not self._writes or self.exclusive or sys.platform == "win32":  # no lock is lost there
            return False
        if not failures.side_file(self.path, "-wal").exists():
            return False
        return self.is_known_to_be_held or bool(processes.scan(self.path).pids)


async def to_the_end(work: Callable[[], Awaitable[None]]) -> None:
    """Finish `work` before passing on a cancel. It must be safe to start again."""
    try:
        await work()
    except asyncio.CancelledError:
        await to_the_end(work)
        raise


@asynccontextmanager
async def open_file(path: Path, *, write: bool, frozen: bool = False) -> AsyncIterator[Database]:
    db = Database(path, write=write, frozen=frozen)
    _OPEN.add(db)
    try:
        await db.open()
        try:
            yield db
        finally:
            await db.close()
    finally:
        _OPEN.remove(db)


async def no_connection_open() -> None:
    while _OPEN:
        await asyncio.sleep(0.01)


@asynccontextmanager
async def open_store(path: Path, *, write: bool) -> AsyncIterator[Database]:
    failures.check_access(path, write=write)
    async with open_file(path, write=write) as db:
        if not await db.run(_prepare):
            if await db.run(lambda conn: conn.features.search_objects):
                raise failures.damaged(path, "its schema lacks Hermes's sessions or messages table")
            raise NotAStoreError(
                f"{path} is a SQLite database, but not a Hermes store: "
                "it lacks Hermes's sessions and messages tables.",
                "Check the path.",
            )
        yield db


def _prepare(conn: Connection) -> bool:
    conn.execute("PRAGMA foreign_keys = ON")
    # As Hermes does: on macOS, a plain fsync does not reach the disk.
    conn.execute("PRAGMA synchronous = FULL")
    conn.execute("PRAGMA checkpoint_fullfsync = ON")
    wal.stop_automatic_checkpoints(conn)
    return conn.features.is_hermes
