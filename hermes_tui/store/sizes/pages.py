"""How many bytes each table and index takes: from dbstat where SQLite has it, else from the data itself."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hermes_tui.store.hermes.features import bytes_of, columns_of, quoted
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError

_CELL_OVERHEAD = 9  # a cell's pointer, length, rowid and record header, roughly


class Extent(NamedTuple):
    table: str  # its own name, or the table that it indexes
    now: int
    packed: int  # after a VACUUM


@dataclass(frozen=True)
class Pages:
    page_size: int
    total: int  # as SQLite sees it, so including what is still in the WAL
    free: int
    exact: bool
    extents: dict[str, Extent]  # everything but the messages table, which is the rest


def stored_size(column: str) -> str:
    """About what a value takes in a record. The length of a BLOB is known without reading it."""
    by_type = f"WHEN 'integer' THEN 2 WHEN 'real' THEN 8 WHEN 'blob' THEN length({column})"
    return f"CASE typeof({column}) {by_type} ELSE {bytes_of(column)} END"


def has_dbstat(conn: Connection) -> bool:
    return conn.one("SELECT 1 FROM pragma_module_list WHERE name = 'dbstat'") is not None


async def measure(db: Database) -> Pages:
    page_size, count, free = [
        await db.run(Connection.one, f"PRAGMA {name}")
        for name in ("page_size", "page_count", "freelist_count")
    ]
    exact = await db.run(has_dbstat)
    extents = {}
    objects = "SELECT name, tbl_name, sql FROM sqlite_master WHERE rootpage AND name <> 'messages'"
    for name, table, sql in await db.run(Connection.all, objects):
        now = used = None
        if exact:
            query = "SELECT pgsize, pgsize - unused FROM dbstat WHERE name = ? AND aggregate = TRUE"
            with suppress(TooSlowError):  # dbstat cannot be paused, and Hermes may be waiting
                ((now, used),) = await db.run_within(
                    LONGEST_READ, partial(_all, sql=query, name=name)
                )
        if now is None or used is None:
            used = await _sum_cells(db, name, table, sql or "")
        packed = -(-int(used * 1.03) // page_size) * page_size or page_size
        if name.endswith(
            "_content"
        ):  # an inline index's copy of the text packs as loosely as the messages do
            packed = int(packed * 1.1)
        extents[name] = Extent(table, now or packed, min(packed, now or packed))
    return Pages(page_size, count * page_size, free * page_size, exact, extents)


def _all(conn: Connection, sql: str, name: str) -> list[tuple[int, int]]:
    return conn.all(sql, (name,))


async def _sum_cells(db: Database, name: str, table: str, sql: str) -> int:
    if name == table:
        columns, only = await db.run(columns_of, table), "1"
    else:
        keys = await db.run(
            Connection.all, "SELECT name FROM pragma_index_info(?) WHERE name IS NOT NULL", (name,)
        )
        columns = tuple(key for (key,) in keys)
        only = (
            match[1]
            if (match := re.search(r"\)\s*WHERE\s(.*)", sql, re.DOTALL | re.IGNORECASE))
            else "1"
        )
    cell = " + ".join([str(_CELL_OVERHEAD), *(stored_size(quoted(column)) for column in columns)])
    table_sql = await db.run(lambda conn: conn.features.schema[table])
    if "WITHOUT ROWID" in table_sql.upper():  # only small ones exist
        return int(
            await db.run(Connection.one, f"SELECT total({cell}) FROM {quoted(table)} WHERE {only}")
        )
    # An index of messages has cells of much the same size, so a sample of them does.
    every = 1 if name == table or table != "messages" else 7

    def chunk(conn: Connection, after: int, size: int) -> tuple[float, int | None]:
        sampled = f"CASE WHEN rowid % {every} = 0 AND ({only}\n) THEN {cell} END"
        page = f"SELECT rowid AS n, {sampled} AS cell FROM {quoted(table)} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        ((total, last),) = conn.all(f"SELECT total(cell), max(n) FROM ({page})", (after, size))
        return total * every, last

    return int(sum([total async for total in db.in_chunks(chunk, -(2**63))]))
