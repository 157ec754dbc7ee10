"""Read-only checks of the search indexes.

FTS5's own check needs a write lock, and its verdict depends on the SQLite release.
"""

from functools import partial

from hermes_tui.errors import DamagedError
from hermes_tui.store.hermes.features import bytes_of, columns_of, quoted
from hermes_tui.store.hermes.layouts import TRASH_PREFIX
from hermes_tui.store.indexes import fts, structure
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.varint import varints

_TOTALS_ROW = 1  # of an index's table of pages: its rows, and then its tokens by column
_AT_EITHER_END = """id IN (
    SELECT * FROM (SELECT id FROM messages ORDER BY id LIMIT 20)
    UNION SELECT * FROM (SELECT id FROM messages ORDER BY id DESC LIMIT 20))"""


def trash_bytes(conn: Connection) -> int:
    """Of the old indexes, which an unfinished migration has not yet dropped."""
    total = 0
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?"
    for table in conn.column(query, (f"{TRASH_PREFIX}*",)):
        size = " + ".join(bytes_of(quoted(column)) for column in columns_of(conn, table))
        total += int(conn.one(f"SELECT total({size}) FROM {quoted(table)}"))
    return total


def why_stale(conn: Connection, *, every_row: bool = False) -> str:
    """Without `every_row`, only the oldest and the newest rows are looked up, which is quick."""
    if fts.is_detached(conn):
        return "is detached, so new messages do not get into it"
    features = conn.features
    probed = "1" if every_row else _AT_EITHER_END
    for index in filter(features.counts_tokens, features.search_indexes):
        indexed = f"SELECT id FROM {index}_docsize"
        lacking = (
            f"SELECT 1 FROM {features.source_of(index)} WHERE {probed} AND id NOT IN ({indexed})"
        )
        if not conn.all(f"{lacking} LIMIT 1"):
            continue
        if conn.all(f"{indexed} LIMIT 1"):
            return "lacks some messages"
        return "is empty"
    return ""


def has_lost_its_structure(conn: Connection) -> bool:
    indexes = conn.features.search_indexes
    return any(structure.read_structure(conn, index) is None for index in indexes)


async def has_bad_leaf(db: Database) -> bool:
    try:
        for index in await db.run(lambda conn: conn.features.search_indexes):
            async for is_bad in db.in_chunks(partial(structure.find_bad_leaf, index=index), 0):
                if is_bad:
                    return True
    except DamagedError:
        return True
    return False


def miscounts_tokens(conn: Connection) -> bool:
    """Reads every entry. Their number must be the total that the index keeps for itself."""
    with conn.snapshot():
        for index in conn.features.search_indexes:
            terms = f"temp.{index}_terms"
            conn.execute(f"CREATE VIRTUAL TABLE {terms} USING fts5vocab(main, {index}, row)")
            counted = conn.one(f"SELECT ifnull(sum(cnt), 0) FROM {terms}")
            record = conn.one(
                f"SELECT CAST(block AS BLOB) FROM {index}_data WHERE id = {_TOTALS_ROW}"
            )
            tokens_by_column = list(varints(record or b""))[1:]
            if counted != sum(tokens_by_column):
                return True
    return False
