"""A SQLite connection that can be stopped, waits for locks in slices, and knows the store's features."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from hermes_tui.store.hermes.features import Features

T = TypeVar("T")

PATIENCE = 5.0  # seconds to wait for a lock
BUSY_SLICE = 0.05  # SQLite's own wait ignores an interrupt, so it is kept short and repeated


class Connection(sqlite3.Connection):
    path: Path

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stop = threading.Event()
        self.text_factory = lambda raw: raw.decode("utf-8", "replace")
        lent: list[Any] = []
        self.lent = lent  # values that a statement fetches with lent(position)
        self.create_function("lent", 1, lambda position: lent[position])

    @classmethod
    def to(cls, path: Path, *, write: bool, frozen: bool = False) -> "Connection":
        """`frozen` is for a copy that nobody writes: SQLite then makes no files beside it."""
        uri = f"{path.absolute().as_uri()}?mode={'rw' if write else 'ro'}&immutable={int(frozen)}"
        conn = cls(uri, timeout=BUSY_SLICE, uri=True, isolation_level=None, check_same_thread=False)
        conn.path = path
        return conn

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + PATIENCE
        while not self.stop.is_set():
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if (
                    error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(0.002)
        raise sqlite3.OperationalError("interrupted")

    def all(self, sql: str, parameters: Any = ()) -> list[Any]:
        return self.execute(sql, parameters).fetchall()

    def column(self, sql: str, parameters: Any = ()) -> list[Any]:
        return [value for (value,) in self.all(sql, parameters)]

    def one(self, sql: str, parameters: Any = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, parameters)
        return rows[0][0] if rows else None

    def raw(self, sql: str, parameters: Any = ()) -> list[dict[str, Any]]:
        """Rows exactly as stored: TEXT comes as bytearray, so that it differs from a BLOB and needs no decoding."""
        return self.map_raw(lambda row: row, sql, parameters)

    def map_raw(
        self, convert: Callable[[dict[str, Any]], T], sql: str, parameters: Any = ()
    ) -> list[T]:
        """Like `raw`, but only what `convert` makes of each row is kept. It must not use the connection."""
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
        """Table, column and ON DELETE action of each other foreign key to sessions, such as session_model_usage's."""
        return self.all("""
            SELECT t.name, key."from", key.on_delete FROM sqlite_master t, pragma_foreign_key_list(t.name) key
            WHERE t.type = 'table' AND t.rootpage AND key."table" = 'sessions'
              AND t.name NOT IN ('sessions', 'messages')""")

    def forget_features(self) -> None:
        for cached in ("features", "session_references"):
            self.__dict__.pop(cached, None)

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

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads as of one moment."""
        self.execute("BEGIN")
        try:
            yield
        finally:
            self.rollback()
