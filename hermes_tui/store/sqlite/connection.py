"""One short-lived connection, whose work runs off the event loop and stops at once on cancel."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import aiosqlite

from hermes_tui.errors import StoreError
from hermes_tui.store.features import Features
from hermes_tui.store.sqlite import failures

P = ParamSpec("P")
T = TypeVar("T")
Cursor = TypeVar("Cursor")

PATIENCE = 5.0  # seconds to wait for a lock
LONGEST_READ = 0.4  # in DELETE mode, Hermes cannot commit while we read
_BUSY_SLICE = 0.05  # SQLite's own wait ignores an interrupt, so it is kept short and repeated


class TooSlowError(Exception):
    """A step ran past its deadline and was interrupted."""


class Connection(sqlite3.Connection):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stop = threading.Event()
        self.text_factory = lambda raw: raw.decode("utf-8", "replace")

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + PATIENCE
        while not self.stop.is_set():
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.002)
        raise sqlite3.OperationalError("interrupted")

    def all(self, sql: str, parameters: Any = ()) -> list[Any]:
        return self.execute(sql, parameters).fetchall()

    def one(self, sql: str, parameters: Any = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, parameters)
        return rows[0][0] if rows else None

    def raw(self, sql: str, parameters: Any = ()) -> list[dict[str, Any]]:
        """Rows exactly as stored: TEXT comes as bytearray, so that it differs from a BLOB and needs no decoding."""
        decode, self.text_factory = self.text_factory, bytearray
        try:
            cursor = self.execute(sql, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
        finally:
            self.text_factory = decode

    @cached_property
    def features(self) -> Features:
        return Features.read(self)

    def forget_features(self) -> None:
        self.__dict__.pop("features", None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the write lock first, so that what is read inside still holds at the commit. Nests."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            self.forget_features()  # Hermes may have migrated the store since our last step
            yield
            self.execute("COMMIT")
        finally:
            self.rollback()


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
                self._changed.wait(_BUSY_SLICE)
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


class ChunkSize:
    """A chunk size that follows the clock."""

    def __init__(self, first: int, most: int, seconds: float = 0.06) -> None:
        self.size, self._most, self._seconds = first, most, seconds

    def took(self, seconds: float) -> None:
        factor = min(self._seconds / max(seconds, 1e-6), 2)
        self.size = max(1, min(int(self.size * factor + 0.5), self._most))


class Database(aiosqlite.Connection):
    """Runs whole functions on aiosqlite's thread, so that no lock is ever held across a wait for the event loop."""

    def __init__(self, path: Path, mode: str) -> None:
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        opener = partial(sqlite3.connect, uri, timeout=_BUSY_SLICE, uri=True, isolation_level=None, factory=Connection)
        super().__init__(opener, iter_chunk_size=64)
        self._thread.daemon = True  # a loop that is shutting down can cancel our close; the process must still exit
        self.path = path
        self.exclusive = False  # once set, nobody can be waiting for us, and no step has a deadline
        self._reads_only = mode == "ro"

    async def run(self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.run_within(None, lambda conn: step(conn, *args, **kwargs))

    async def run_within(self, seconds: float | None, step: Callable[[Connection], T]) -> T:
        conn = self._conn
        assert isinstance(conn, Connection)

        def work() -> T:
            with _READERS.passage(conn.stop) if self._reads_only else nullcontext():
                return step(conn)

        running: asyncio.Future[T] = asyncio.ensure_future(self._execute(work))  # type: ignore[no-untyped-call]
        try:
            await asyncio.wait([running], timeout=None if self.exclusive else seconds)
        finally:
            late = running.cancelled() or not running.done()  # a closing event loop cancels every task
            if late:
                await _halt(conn, running)
        try:
            return running.result()
        except sqlite3.Error as error:
            if late:
                raise TooSlowError from None
            raise failures.explain(error, self.path) from error

    @asynccontextmanager
    async def long_transaction(self, on_commit: Callable[[], None] = lambda: None) -> AsyncIterator[None]:
        """A transaction of many steps, for an exclusive link. After an error the rollback is left to `close`."""

        def commit(conn: Connection) -> None:
            conn.execute("COMMIT")
            on_commit()  # here, where a cancel cannot come between the two

        await self.run(Connection.execute, "BEGIN IMMEDIATE")
        yield
        await self.run(commit)

    async def in_chunks(
        self, step: Callable[[Connection, Cursor, int], tuple[T, Cursor | None]], start: Cursor, most: int = 16_384
    ) -> AsyncIterator[T]:
        """Repeat a read-only `step(conn, cursor, size)` until it returns no cursor, in chunks too short to notice."""
        chunk_size = ChunkSize(min(1024, most), most)
        cursor: Cursor | None = start

        def chunk(conn: Connection) -> tuple[T, Cursor | None]:
            assert cursor is not None
            return step(conn, cursor, chunk_size.size)

        while cursor is not None:
            began = time.monotonic()
            try:
                result, cursor = await self.run_within(LONGEST_READ if chunk_size.size > 1 else None, chunk)
            except TooSlowError:
                chunk_size.size = max(1, chunk_size.size // 32)
            else:
                chunk_size.took(time.monotonic() - began)
                yield result


async def _halt(conn: Connection, running: asyncio.Future[Any]) -> None:
    """Stop a step and wait until it has let go. Cancelling its task alone would leave the statement running."""
    conn.stop.set()
    conn.interrupt()
    cancelled = None
    while not running.done():
        conn.interrupt()  # again and again: one that lands between two statements is lost
        try:
            await asyncio.wait([running], timeout=_BUSY_SLICE)
        except asyncio.CancelledError as error:
            cancelled = error
    if not running.cancelled():
        conn.stop.clear()
        running.exception()  # marks it as seen
    if cancelled:
        raise cancelled


@asynccontextmanager
async def open_file(path: Path, mode: str) -> AsyncIterator[Database]:
    db = Database(path, mode)
    opening = asyncio.ensure_future(db)
    try:
        try:
            await asyncio.shield(opening)
        except sqlite3.Error as error:
            raise failures.explain(error, path) from error
        yield db
    finally:
        closing = asyncio.ensure_future(_close(db, opening))
        try:
            await asyncio.shield(closing)
        finally:
            await asyncio.wait([closing])


async def _close(db: Database, opening: asyncio.Future[Any]) -> None:
    # Also after a cancel in mid-open: aiosqlite's thread would keep the file open.
    await asyncio.wait([opening])
    if not opening.cancelled() and opening.exception() is None:
        await db.close()


@asynccontextmanager
async def open_store(path: Path, *, write: bool) -> AsyncIterator[Database]:
    failures.check_access(path, write=write)
    async with open_file(path, "rw" if write else "ro") as db:
        if not await db.run(_prepare):
            what = "is empty" if path.stat().st_size == 0 else "is a SQLite database, but not a Hermes store"
            raise StoreError(f"{path} {what}: it lacks Hermes's sessions and messages tables.", "Check the path.")
        yield db


def _prepare(conn: Connection) -> bool:
    conn.execute("PRAGMA foreign_keys = ON")
    return conn.features.is_hermes
