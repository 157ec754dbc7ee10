"""The file as a whole: its size, the exclusive lock, and VACUUM."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_store

_INCREMENTAL = 2  # of PRAGMA auto_vacuum
_PAGES_AT_ONCE = 32
_TRIES_TO_TRIM = 5  # Hermes may write between our checkpoint and our write
_SMALL_WAL = 100_000


def file_bytes(path: Path, suffix: str = "") -> int:
    with suppress(FileNotFoundError):
        return failures.side_file(path, suffix).stat().st_size
    return 0


def stored_bytes(path: Path) -> int:
    return file_bytes(path) + file_bytes(path, "-wal")


def change_mark(path: Path) -> tuple[int, ...]:
    """Differs after any commit, and takes no lock. Its first number is the inode, or 0 once the file is gone."""
    mark: list[int] = []
    with suppress(OSError):
        info = path.stat()
        mark += [info.st_ino, info.st_size, info.st_mtime_ns]
        if (
            wal := failures.side_file(path, "-wal").stat()
        ).st_size:  # our own reads leave an empty one
            mark += [wal.st_size, wal.st_mtime_ns]
    return tuple(mark) or (0,)


def journal_mode(conn: Connection) -> str:
    return str(conn.one("PRAGMA journal_mode"))


async def take_exclusively(db: Database) -> None:
    """Only after a clean scan for holders. Keeps Hermes out between steps, until the connection is closed."""

    def lock(conn: Connection) -> None:
        conn.all("PRAGMA locking_mode = EXCLUSIVE")
        conn.all(
            "PRAGMA journal_size_limit = 0"
        )  # in this mode SQLite would keep each journal at its full size
        conn.execute(
            "PRAGMA cache_size = -4000"
        )  # small, as a step may hold a huge row several times over
        conn.execute("BEGIN EXCLUSIVE")
        conn.execute("COMMIT")

    await db.run(lock)
    db.exclusive = True


def enlarge_cache(conn: Connection) -> None:
    """For a job that holds no rows in memory."""
    conn.execute("PRAGMA cache_size = -32000")


def free_pages(conn: Connection) -> int:
    return int(conn.one("PRAGMA freelist_count"))


def used_bytes(conn: Connection) -> int:
    return int((conn.one("PRAGMA page_count") - free_pages(conn)) * conn.one("PRAGMA page_size"))


def skip_zeroing(conn: Connection) -> None:
    """Some builds overwrite every freed page, which is wasted on pages that a VACUUM is about to drop."""
    conn.all("PRAGMA secure_delete = OFF")


def is_incremental(conn: Connection) -> bool:
    """Whether free pages can leave the file a few at a time, without a VACUUM."""
    return bool(conn.one("PRAGMA auto_vacuum") == _INCREMENTAL)


def vacuum(
    conn: Connection, *, incremental: bool | None = None, scratch: Path | None = None
) -> None:
    """`incremental` switches that mode on or off. SQLite builds its copy in `scratch`, or else in its temp folder."""
    truncate_wal(conn)
    if incremental is not None:
        conn.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL if incremental else 0}")
    with _temp_folder(conn, scratch) if scratch else nullcontext():
        conn.execute("VACUUM")
    truncate_wal(conn)


@contextmanager
def _temp_folder(conn: Connection, folder: Path) -> Iterator[None]:
    """SQLite reads SQLITE_TMPDIR only as it starts. The pragma holds for the whole process, so it is reset."""
    conn.execute(f"PRAGMA temp_store_directory = {conn.one('SELECT quote(?)', (str(folder),))}")
    try:
        yield
    finally:
        sqlite3.Connection.execute(
            conn, "PRAGMA temp_store_directory = ''"
        )  # even once told to stop


def return_free_pages(conn: Connection) -> Iterator[int]:
    """In a transaction. Yields the number of pages that have left the file, wherever a commit may come."""
    while is_incremental(conn) and (count := min(free_pages(conn), _PAGES_AT_ONCE)):
        for _ in range(count):
            conn.all(
                "PRAGMA incremental_vacuum(1)"
            )  # whatever the number, Python stops this pragma after one page
        yield count


def trim_wal(conn: Connection) -> None:
    """Without making anyone wait. A checkpoint shortens the file, and the write that follows one shortens the WAL."""
    if journal_mode(conn) == "wal":
        conn.all("PRAGMA journal_size_limit = 0")
        for _ in range(_TRIES_TO_TRIM):
            conn.all("PRAGMA wal_checkpoint(PASSIVE)")
            if file_bytes(conn.path, "-wal") < _SMALL_WAL:
                return
            with conn.transaction():
                conn.execute(
                    f"PRAGMA user_version = {conn.one('PRAGMA user_version')}"
                )  # a write that changes nothing


def truncate_wal(conn: Connection) -> None:
    if conn.one(
        "PRAGMA wal_checkpoint(TRUNCATE)"
    ):  # reports a busy reader in its result, without raising
        raise StoreError(
            "The WAL could not be emptied, because a reader is using it.",
            "Stop Hermes and try again.",
        )


async def copy_store(source: Path, target: Path) -> None:
    """Over the empty file `target`, with whatever a WAL of `source` holds."""

    def copy(conn: Connection) -> None:
        with closing(Connection.to(target, write=True)) as other:
            conn.backup(other)

    async with open_store(source, write=False) as db:
        await db.run(copy)
