"""Look for damaged pages with SQLite's own checks, without keeping a running Hermes waiting."""

from functools import partial

from hermes_tui.errors import DamagedError
from hermes_tui.store.health import search_checks
from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError
from hermes_tui.store.sqlite.rows import LOWEST_ID

_TABLES_WITH_ROW_IDS = """SELECT name FROM sqlite_master
    WHERE type = 'table' AND rootpage AND sql NOT LIKE '%WITHOUT ROWID%'"""


async def check_sound(db: Database) -> None:
    """What comes before every job's first write."""
    for complaint in await complaints(db, "quick_check", LONGEST_READ):
        raise failures.damaged(db.path, complaint)
    if await search_checks.has_bad_leaf(db):
        raise failures.damaged(db.path, "a search index has lost pages")


async def complaints(db: Database, pragma: str, seconds: float | None) -> list[str]:
    """Where the pragma takes longer than `seconds`, a walk over every table stands in for it."""
    try:
        try:
            return await db.run_within(seconds, partial(_ask_sqlite, pragma=pragma))
        except TooSlowError:
            await _walk_every_table(db)
            return []
    except DamagedError as error:
        return [error.detail]


def _ask_sqlite(conn: Connection, pragma: str) -> list[str]:
    report = "\n".join(map(str, conn.column(f"PRAGMA {pragma}(20)")))
    lines = [line for line in report.splitlines() if line != "ok" and not line.startswith("***")]
    not_about_trigrams = [line for line in lines if not line.endswith(f".{TRIGRAM_INDEX}")]
    if not_about_trigrams != lines and trigrams.was_written_otherwise(conn):
        return not_about_trigrams  # that index is sound for the SQLite that wrote it
    return lines


async def _walk_every_table(db: Database) -> None:
    for table in await db.run(Connection.column, _TABLES_WITH_ROW_IDS):
        async for _ in db.in_chunks(partial(_read_ids, table=table), LOWEST_ID):
            pass


def _read_ids(conn: Connection, after: int, size: int, table: str) -> tuple[None, int | None]:
    chunk = f"""SELECT rowid AS n FROM {quoted(table)} NOT INDEXED
        WHERE rowid > ? ORDER BY rowid LIMIT ?"""
    return None, conn.one(f"SELECT max(n) FROM ({chunk})", (after, size))


async def has_torn_message(db: Database) -> bool:
    """SQLite does not notice a last page of zeros in a long row, whose text then ends in them."""
    try:
        return any([is_torn async for is_torn in db.in_chunks(_find_torn, LOWEST_ID)])
    except DamagedError:
        return True


def _find_torn(conn: Connection, after: int, size: int) -> tuple[bool, int | None]:
    ends_in_zeros = " OR ".join(
        f"substr(CAST({column} AS BLOB), -64) = zeroblob(64)"
        for column in conn.features.present(PAYLOAD)
    )
    chunk = f"""SELECT id, {ends_in_zeros} AS torn FROM messages NOT INDEXED
        WHERE id > ? ORDER BY id LIMIT ?"""
    ((is_torn, last_id),) = conn.all(f"SELECT max(torn), max(id) FROM ({chunk})", (after, size))
    return bool(is_torn), last_id
