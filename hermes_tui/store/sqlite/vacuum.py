"""The file as a whole: its size, the exclusive lock, and VACUUM."""

from contextlib import closing, suppress
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_store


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
        if (wal := failures.side_file(path, "-wal").stat()).st_size:  # our own reads leave an empty one
            mark += [wal.st_size, wal.st_mtime_ns]
    return tuple(mark) or (0,)


def journal_mode(conn: Connection) -> str:
    return str(conn.one("PRAGMA journal_mode"))


async def take_exclusively(db: Database) -> None:
    """Only after a clean scan for holders. Keeps Hermes out between steps, until the connection is closed."""

    def lock(conn: Connection) -> None:
        conn.all("PRAGMA locking_mode = EXCLUSIVE")
        conn.all("PRAGMA journal_size_limit = 0")  # in this mode SQLite would keep each journal at its full size
        conn.execute("PRAGMA cache_size = -32000")
        conn.execute("BEGIN EXCLUSIVE")
        conn.execute("COMMIT")

    await db.run(lock)
    db.exclusive = True


def used_bytes(conn: Connection) -> int:
    return int((conn.one("PRAGMA page_count") - conn.one("PRAGMA freelist_count")) * conn.one("PRAGMA page_size"))


def skip_zeroing(conn: Connection) -> None:
    """Some builds overwrite every freed page, which is wasted on pages that a VACUUM is about to drop."""
    conn.all("PRAGMA secure_delete = OFF")


def vacuum(conn: Connection) -> None:
    truncate_wal(conn)
    conn.execute("VACUUM")
    truncate_wal(conn)


def truncate_wal(conn: Connection) -> None:
    if conn.one("PRAGMA wal_checkpoint(TRUNCATE)"):  # reports a busy reader in its result, without raising
        raise StoreError("The WAL could not be emptied, because a reader is using it.", "Stop Hermes and try again.")


async def copy_store(source: Path, target: Path) -> None:
    """Over the empty file `target`, with whatever a WAL of `source` holds."""

    def copy(conn: Connection) -> None:
        with closing(Connection.to(target, write=True)) as other:
            conn.backup(other)

    async with open_store(source, write=False) as db:
        await db.run(copy)
