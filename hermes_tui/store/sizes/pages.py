"""How many bytes each table and index takes: from dbstat where SQLite has it, else estimated."""

import math
import re
from typing import NamedTuple

from hermes_tui.store.hermes.features import bytes_of, columns_of, quoted
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import LONGEST_READ, Database, TooSlowError
from hermes_tui.store.sqlite.rows import LOWEST_ID

_CELL_OVERHEAD = 9  # a cell's pointer, length, rowid and record header, roughly
_PACKED_SLACK = 1.03
_TEXT_SLACK = 1.1  # an inline index's copy of the text packs as loosely as the messages do
_SAMPLE_EVERY = 7  # the cells of an index on messages are much of a size, so a sample does
_PARTIAL_INDEX = re.compile(r"\)\s*WHERE\s(.*)", re.DOTALL | re.IGNORECASE)


class Extent(NamedTuple):
    """The bytes of a table or an index."""

    table: str  # its own name, or the table that it indexes
    now: int
    packed: int  # after a VACUUM


class Totals(NamedTuple):
    page_size: int
    total: int  # bytes as SQLite sees them, so including what is still in the WAL
    free: int

    @classmethod
    def read(cls, conn: Connection) -> "Totals":
        page_size = conn.one("PRAGMA page_size")
        total = conn.one("PRAGMA page_count") * page_size
        return cls(page_size, total, conn.one("PRAGMA freelist_count") * page_size)

    @property
    def in_use(self) -> int:
        return self.total - self.free


class _Tree(NamedTuple):
    name: str
    table: str
    sql: str


def stored_size(column: str) -> str:
    """About what a value takes in a record. The length of a BLOB is known without reading it."""
    return f"""
        CASE typeof({column}) WHEN 'integer' THEN 2 WHEN 'real' THEN 8
                              WHEN 'blob' THEN length({column}) ELSE {bytes_of(column)} END"""


def has_dbstat(conn: Connection) -> bool:
    return conn.one("SELECT 1 FROM pragma_module_list WHERE name = 'dbstat'") is not None


async def measure_extents(db: Database, page_size: int) -> dict[str, Extent]:
    """Of everything but the messages table, which is the rest of the file."""
    query = """
        SELECT name, tbl_name, ifnull(sql, '') FROM sqlite_master
        WHERE rootpage AND name <> 'messages'"""
    trees = [_Tree(*row) for row in await db.run(Connection.all, query)]
    can_count = await db.run(has_dbstat)
    extents = {}
    for tree in trees:
        counted = None
        if can_count:
            counted = await _count_pages(db, tree.name)
        if counted:
            now, used = counted
            extents[tree.name] = Extent(tree.table, now, min(_packed(tree, used, page_size), now))
        else:
            packed = _packed(tree, await _sum_cells(db, tree), page_size)
            extents[tree.name] = Extent(tree.table, packed, packed)
    return extents


def _packed(tree: _Tree, used: int, page_size: int) -> int:
    packed = max(math.ceil(used * _PACKED_SLACK / page_size), 1) * page_size
    if tree.name.endswith("_content"):
        return int(packed * _TEXT_SLACK)
    return packed


async def _count_pages(db: Database, name: str) -> tuple[int, int] | None:
    """Its bytes, and those in use. None if that takes too long, as dbstat cannot be paused."""
    query = "SELECT pgsize, pgsize - unused FROM dbstat WHERE name = ? AND aggregate = TRUE"
    try:
        rows = await db.run_within(LONGEST_READ, lambda conn: conn.all(query, (name,)))
    except TooSlowError:
        return None
    if not rows or not rows[0][0]:  # Hermes has dropped it just now
        return None
    return rows[0][0], rows[0][1]


async def _sum_cells(db: Database, tree: _Tree) -> int:
    condition = "1"
    every = 1
    if tree.name == tree.table:
        columns = list(await db.run(columns_of, tree.table))
    else:
        query = "SELECT name FROM pragma_index_info(?) WHERE name IS NOT NULL"
        columns = await db.run(Connection.column, query, (tree.name,))
        partial_index = _PARTIAL_INDEX.search(tree.sql)
        if partial_index:
            condition = f"({partial_index[1]}\n)"  # it may end in a comment
        if tree.table == "messages":
            every = _SAMPLE_EVERY
    cell = " + ".join([str(_CELL_OVERHEAD), *(stored_size(quoted(name)) for name in columns)])
    table = quoted(tree.table)

    definitions = await db.run(lambda conn: conn.features.definitions([tree.table]))
    if "WITHOUT ROWID" in definitions[tree.table].upper():  # only small ones exist
        query = f"SELECT total({cell}) FROM {table} WHERE {condition}"
        return int(await db.run(Connection.one, query))

    def sum_chunk(conn: Connection, after: int, size: int) -> tuple[float, int | None]:
        query = f"""
            SELECT total(cell), max(number) FROM (
                SELECT rowid AS number,
                       CASE WHEN rowid % {every} = 0 AND {condition} THEN {cell} END AS cell
                FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?)"""
        total, last = conn.all(query, (after, size))[0]
        return total * every, last

    return int(sum([total async for total in db.in_chunks(sum_chunk, LOWEST_ID)]))
