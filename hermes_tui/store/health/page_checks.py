"""Look for damaged pages with SQLite's own checks, without keeping a running Hermes waiting."""

from functools import partial

from hermes_tui.errors import DamagedError
from hermes_tui.store.health import search_checks
from hermes_tui.store.hermes.features import PAYLOAD, TRIGRAM_INDEX, quoted
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError


async def check_sound(db: Database) -> None:
    """What comes before every job's first write."""
    for complaint in await complaints(db, "quick_check", LONGEST_READ):
        raise failures.damaged(db.path, complaint)
    if await search_checks.has_bad_leaf(db):
        raise failures.damaged(db.path, "a search index has lost pages")


async def complaints(db: Database, pragma: str, seconds: float | None) -> list[str]:
    """Where the pragma would take longer than `seconds`, a walk over every table in short reads stands in for it."""
    try:
        try:
            return await db.run_within(seconds, partial(_ask_sqlite, pragma=pragma))
        except TooSlowError:
            tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND sql NOT LIKE '%WITHOUT ROWID%'"
            for table in await db.run(Connection.column, tables):
                async for _ in db.in_chunks(partial(_touch, table=table), -(2**63)):
                    pass
            return []
    except DamagedError as error:
        return [error.detail]


def _ask_sqlite(conn: Connection, pragma: str) -> list[str]:
    lines = [
        line for text in conn.column(f"PRAGMA {pragma}(20)") for line in str(text).splitlines()
    ]
    found = [line for line in lines if line != "ok" and not line.startswith("***")]
    others = [line for line in found if not line.endswith(f".{TRIGRAM_INDEX}")]
    if others != found and trigrams.was_written_otherwise(conn):
        return others  # the index is sound for the SQLite that wrote it
    return found


def _touch(conn: Connection, after: int, size: int, table: str) -> tuple[None, int | None]:
    page = (
        f"SELECT rowid AS n FROM {quoted(table)} NOT INDEXED WHERE rowid > ? ORDER BY rowid LIMIT ?"
    )
    return None, conn.one(f"SELECT max(n) FROM ({page})", (after, size))


async def has_torn_message(db: Database) -> bool:
    """SQLite does not notice a last page of zeros in a long row. The row's text then ends in them."""
    try:
        return any([is_torn async for is_torn in db.in_chunks(_find_torn, -(2**63))])
    except DamagedError:
        return True


def _find_torn(conn: Connection, after: int, size: int) -> tuple[bool, int | None]:
    ends = [
        f"substr(CAST({column} AS BLOB), -64) = zeroblob(64)"
        for column in conn.features.present(PAYLOAD)
    ]
    page = f"SELECT id, {' OR '.join(ends)} AS torn FROM messages NOT INDEXED WHERE id > ? ORDER BY id LIMIT ?"
    ((is_torn, last),) = conn.all(f"SELECT max(torn), max(id) FROM ({page})", (after, size))
    return bool(is_torn), last
