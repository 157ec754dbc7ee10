"""Checkpoints beside another writer, which are safe on any SQLite.

Most releases before 3.51.3 have the WAL-reset bug: if another connection starts the WAL afresh just
as a checkpoint begins, the checkpoint marks frames as copied that never were. Only the holder of
the write lock can start the WAL afresh. So our connections never checkpoint by themselves, and
`checkpoint` does it while a second connection of ours holds that lock.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.failures import side_file

_SQLITE_DEFAULT_PAGES = 1000


def stop_automatic_checkpoints(conn: Connection) -> None:
    conn.all("PRAGMA wal_autocheckpoint = 0")
    conn.all("PRAGMA journal_size_limit = 0")  # a write that starts the WAL afresh shortens it


def resume_automatic_checkpoints(conn: Connection) -> None:
    """Only under the exclusive lock."""
    conn.all(f"PRAGMA wal_autocheckpoint = {_SQLITE_DEFAULT_PAGES}")


def checkpoint(conn: Connection) -> int:
    """After a commit. Returns 0 if the WAL can now start afresh, and otherwise its bytes.

    It does not wait for Hermes, and a failure is no error: the commit is safe in the WAL.
    """
    try:
        if conn.one("PRAGMA journal_mode") != "wal":
            return 0
        with _write_lock(conn):
            is_busy, frames, copied = conn.all("PRAGMA wal_checkpoint(PASSIVE)")[0]
        if not is_busy:
            return 0 if copied == frames else int(frames * conn.one("PRAGMA page_size"))
    except sqlite3.OperationalError:
        pass
    wal = side_file(conn.path, "-wal")
    return wal.stat().st_size if wal.exists() else 0


@contextmanager
def _write_lock(conn: Connection) -> Iterator[None]:
    """On a second connection, because one that is in a transaction cannot checkpoint."""
    with closing(Connection.to(conn.path, write=True)) as other:
        other.execute_once("BEGIN IMMEDIATE")
        yield


def write_nothing(conn: Connection) -> None:
    """A write that changes no data. After a whole checkpoint, it shortens the WAL."""
    conn.execute(f"PRAGMA user_version = {conn.one('PRAGMA user_version')}")
