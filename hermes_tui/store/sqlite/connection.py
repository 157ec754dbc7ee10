"""A SQLite connection that can be stopped, waits for locks, and knows the store's features."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from hermes_tui.store.hermes.audit import Audit
from hermes_tui.store.hermes.features import Features

T = TypeVar("T")

PATIENCE = 5.0  # seconds to wait for a lock
BUSY_SLICE = 0.05  # SQLite's own wait ignores an interrupt, so it is kept short and repeated


class _OpenConnections:
    """The connections of this process. None can be opened while `lock` is held."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.connections: WeakSet[Connection] = WeakSet()

    def any_to(self, path: Path) -> bool:
        with self.lock:
            return any(conn.path.resolve() == path.resolve() for conn in self.connections)


OPEN_CONNECTIONS = _OpenConnections()


class Connection(sqlite3.Connection):
    path: Path

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stop = threading.Event()
        self._audit: Audit | None = None
        self.text_factory = lambda raw: raw.decode("utf-8", "replace")
        lent: list[Any] = []
        self.lent = lent  # values that a statement fetches with lent(position)
        self.create_function("lent", 1, lambda position: lent[position])

    @classmethod
    def to(cls, path: Path, *, write: bool, frozen: bool = False) -> "Connection":
        """`frozen` is for a copy that nobody writes: SQLite then makes no files beside it."""
        uri = f"{path.absolute().as_uri()}?mode={'rw' if write else 'ro'}&immutable={int(frozen)}"
        with OPEN_CONNECTIONS.lock:
            conn = cls(
                uri, timeout=BUSY_SLICE, uri=True, isolation_level=None, check_same_thread=False
            )
            conn.path = path
            OPEN_CONNECTIONS.connections.add(conn)
        return conn

    def close(self) -> None:
        super().close()
        with OPEN_CONNECTIONS.lock:
            OPEN_CONNECTIONS.connections.discard(self)

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + PATIENCE
        while not self.stop.is_set():
            try:
                return super().execute(sql, parameters)
            except sqlite3.DatabaseError as error:
                if self._audit is not None:
                    self._audit.explain(error)
                is_busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.002)
        raise sqlite3.OperationalError("interrupted")

    def execute_once(self, sql: str) -> None:
        """Even when told to stop, and with only one slice of waiting for a lock."""
        super().execute(sql)

    def all(self, sql: str, parameters: Any = ()) -> list[Any]:
        return self.execute(sql, parameters).fetchall()

    def column(self, sql: str, parameters: Any = ()) -> list[Any]:
        return [value for (value,) in self.all(sql, parameters)]

    def one(self, sql: str, parameters: Any = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, parameters)
        return rows[0][0] if rows else None

    def raw(self, sql: str, parameters: Any = ()) -> list[dict[str, Any]]:
        """Rows exactly as stored. TEXT comes undecoded, as a bytearray; a BLOB comes as bytes."""
        return self.map_raw(lambda row: row, sql, parameters)

    def map_raw(
        self, convert: Callable[[dict[str, Any]], T], sql: str, parameters: Any = ()
    ) -> list[T]:
        """Like `raw`, but keeps only the results of `convert`, which must not run SQL."""
        decode, self.text_factory = self.text_factory, bytearray
        try:
            with closing(self.execute(sql, parameters)) as cursor:
                names = [column[0] for column in cursor.description]
                # A loop's variable would keep one huge row alive while the next is read.
                named_rows = map(dict, map(partial(zip, names, strict=True), cursor))
                return list(map(convert, named_rows))
        finally:
            self.text_factory = decode

    @cached_property
    def features(self) -> Features:
        return Features.read(self)

    @cached_property
    def session_references(self) -> list[tuple[str, str, str]]:
        """Table, column and ON DELETE action of other tables' foreign keys to sessions."""
        return self.all("""
            SELECT t.name, key."from", key.on_delete
            FROM sqlite_master t, pragma_foreign_key_list(t.name) key
            WHERE t.type = 'table' AND t.rootpage AND key."table" = 'sessions'
              AND t.name NOT IN ('sessions', 'messages')""")

    def forget_features(self) -> None:
        for cached in ("features", "session_references"):
            self.__dict__.pop(cached, None)

    def begin_write(self) -> None:
        """Every write transaction on the store begins here."""
        self.execute("BEGIN IMMEDIATE")
        self.forget_features()  # Hermes may have migrated the store since our last one
        self._audit = Audit(self)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock first, so that what is read inside still holds. It can be nested."""
        if self.in_transaction:
            yield
            return
        try:
            self.begin_write()
            yield
            self.execute("COMMIT")
        finally:
            self.rollback()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads as of one moment."""
        self.execute("BEGIN")
        try:
            yield
        finally:
            self.rollback()
