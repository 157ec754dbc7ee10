"""The check for damage that comes before every job's first write."""

from functools import partial

from hermes_tui.store.features import TRIGRAM_INDEX, quoted
from hermes_tui.store.indexes import structure, trigrams
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError


async def check_sound(db: Database) -> None:
    """SQLite's quick check. Where that would keep Hermes waiting, a walk over every table in short reads."""
    try:
        for complaint in await db.run_within(LONGEST_READ, _quick_check):
            raise failures.damaged(db.path, complaint.splitlines()[-1])
    except TooSlowError:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND sql NOT LIKE '%WITHOUT ROWID%'"
        for (table,) in await db.run(Connection.all, tables):
            async for _ in db.in_chunks(partial(_touch, table=table), -(2**63)):
                pass
    for index in await db.run(lambda conn: conn.features.search_indexes):
        async for is_bad in db.in_chunks(partial(structure.find_bad_leaf, index=index), 0):
            if is_bad:
                raise failures.damaged(db.path, f"the search index {index} has lost pages")


def _quick_check(conn: Connection) -> list[str]:
    complaints = [str(line) for (line,) in conn.all("PRAGMA quick_check(2)") if line != "ok"]
    others = [line for line in complaints if not line.endswith(f".{TRIGRAM_INDEX}")]
    if others != complaints and trigrams.was_written_otherwise(conn):
        return others  # the index is sound for the SQLite that wrote it
    return complaints


def _touch(conn: Connection, after: int, size: int, table: str) -> tuple[None, int | None]:
    page = f"SELECT rowid AS n FROM {quoted(table)} NOT INDEXED WHERE rowid > ? ORDER BY rowid LIMIT ?"
    return None, conn.one(f"SELECT max(n) FROM ({page})", (after, size))
