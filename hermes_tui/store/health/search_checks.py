"""Read-only checks of the search indexes. FTS5's own check needs a write lock, and depends on the SQLite release."""

from functools import partial

from hermes_tui.errors import DamagedError
from hermes_tui.store.hermes.features import (
    TRASH_PREFIX,
    TRIGRAM_INDEX,
    Layout,
    bytes_of,
    columns_of,
    quoted,
)
from hermes_tui.store.indexes import fts, structure
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.varint import varints

_TOTALS_ROW = 1
_ROWS_PROBED = 20


def trash_bytes(conn: Connection) -> int:
    tables = conn.column(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?", (f"{TRASH_PREFIX}*",)
    )
    sizes = {
        table: " + ".join(bytes_of(quoted(column)) for column in columns_of(conn, table))
        for table in tables
    }
    return int(
        sum(conn.one(f"SELECT total({size}) FROM {quoted(table)}") for table, size in sizes.items())
    )


def why_stale(conn: Connection, *, every_row: bool = False) -> str:
    """Without `every_row`, only the oldest and the newest rows are looked up, which is quick."""
    features = conn.features
    if fts.is_detached(conn):
        return "is detached, so new messages do not get into it"
    ends = [
        f"SELECT * FROM (SELECT id FROM messages ORDER BY id {way} LIMIT {_ROWS_PROBED})"
        for way in ("ASC", "DESC")
    ]
    probed = "1" if every_row else f"id IN ({' UNION '.join(ends)})"
    for index in (
        index for index in features.search_indexes if f"{index}_docsize" in features.schema
    ):
        has_view = (
            index == TRIGRAM_INDEX
            and features.layout is not Layout.INLINE
            and f"{index}_src" in features.schema
        )
        source = f"{index}_src" if has_view else "messages"
        if conn.one(
            f"SELECT 1 FROM {source} WHERE {probed} AND id NOT IN (SELECT id FROM {index}_docsize) LIMIT 1"
        ):
            return (
                "lacks some messages"
                if conn.one(f"SELECT 1 FROM {index}_docsize LIMIT 1")
                else "is empty"
            )
    return ""


def has_lost_its_structure(conn: Connection) -> bool:
    return any(
        structure.read_structure(conn, index) is None for index in conn.features.search_indexes
    )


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
            conn.execute(
                f"CREATE VIRTUAL TABLE temp.{index}_terms USING fts5vocab(main, {index}, row)"
            )
            totals = conn.one(
                f"SELECT CAST(block AS BLOB) FROM {index}_data WHERE id = ?", (_TOTALS_ROW,)
            )
            _rows, *tokens_by_column = [*varints(totals or b""), 0, 0]
            if conn.one(f"SELECT ifnull(sum(cnt), 0) FROM temp.{index}_terms") != sum(
                tokens_by_column
            ):
                return True
    return False
