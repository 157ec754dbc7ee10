"""The file as a whole: its size, the exclusive lock, and VACUUM."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.store.sqlite import failures, wal
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_store

INCREMENTAL = 2  # of PRAGMA auto_vacuum
_PAGES_AT_ONCE = 32


def file_bytes(path: Path, suffix: str = "") -> int:
    with suppress(FileNotFoundError):
        return failures.side_file(path, suffix).stat().st_size
    return 0


def stored_bytes(path: Path) -> int:
    return file_bytes(path) + file_bytes(path, "-wal")


def is_absent(path: Path) -> bool:
    """Whether there is no store, nor a WAL that a new one would destroy."""
    return not path.exists() and not file_bytes(path, "-wal")


def change_mark(path: Path) -> tuple[int, ...]:
    """Differs after any commit, and takes no lock. It starts with the inode, or 0 for no file."""
    mark: list[int] = []
    with suppress(OSError):
        store = path.stat()
        mark += [store.st_ino, store.st_size, store.st_mtime_ns]
        log = failures.side_file(path, "-wal").stat()
        if log.st_size:  # our own reads leave an empty one
            mark += [log.st_size, log.st_mtime_ns]
    return tuple(mark) or (0,)


def journal_mode(conn: Connection) -> str:
    return str(conn.one("PRAGMA journal_mode"))


async def take_exclusively(db: Database) -> None:
    """Only if the store has no holder. Keeps Hermes out until the connection is closed."""

    def lock(conn: Connection) -> None:
        conn.all("PRAGMA locking_mode = EXCLUSIVE")
        # Small, as a step may hold a huge row several times over.
        conn.execute("PRAGMA cache_size = -4000")
        conn.execute("BEGIN EXCLUSIVE")
        conn.execute("COMMIT")
        wal.resume_automatic_checkpoints(conn)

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
    """Some builds overwrite every freed page, which is wasted work just before a VACUUM."""
    conn.all("PRAGMA secure_delete = OFF")


def is_incremental(conn: Connection) -> bool:
    """Whether free pages can leave the file a few at a time, without a VACUUM."""
    return bool(conn.one("PRAGMA auto_vacuum") == INCREMENTAL)


def vacuum(
    conn: Connection, *, incremental: bool | None = None, scratch: Path | None = None
) -> None:
    """`incremental` switches that mode on or off. SQLite builds its copy in `scratch`, if given."""
    truncate_wal(conn)
    if incremental is not None:
        conn.execute(f"PRAGMA auto_vacuum = {INCREMENTAL if incremental else 0}")
    with _temp_folder(conn, scratch):
        conn.execute("VACUUM")
    truncate_wal(conn)


@contextmanager
def _temp_folder(conn: Connection, folder: Path | None) -> Iterator[None]:
    """SQLite reads SQLITE_TMPDIR only as it starts. This pragma holds for the whole process."""
    if folder is None:
        yield
        return
    conn.execute(f"PRAGMA temp_store_directory = {conn.one('SELECT quote(?)', (str(folder),))}")
    try:
        yield
    finally:
        conn.execute_once("PRAGMA temp_store_directory = ''")


def return_free_pages(conn: Connection) -> Iterator[int]:
    """In a transaction. Yields how many pages have left the file, wherever a commit may come."""
    while is_incremental(conn) and free_pages(conn):
        count = min(free_pages(conn), _PAGES_AT_ONCE)
        for _ in range(count):  # whatever its number, Python stops this pragma after one page
            conn.all("PRAGMA incremental_vacuum(1)")
        yield count


def truncate_wal(conn: Connection) -> None:
    """Only under the exclusive lock."""
    is_busy = conn.one("PRAGMA wal_checkpoint(TRUNCATE)")
    if is_busy:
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
