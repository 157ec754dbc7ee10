"""A copy of a store in memory, without its messages, on which a write goes as it would in it."""

import sqlite3
from contextlib import suppress
from typing import NamedTuple

from hermes_tui.store.hermes import layouts, tables
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.indexes import structure
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection

_MOST_ROWS = 2000  # of one table
_SAMPLE_ROWS = 50  # of another program's table, which a trigger of its may read


class SchemaObject(NamedTuple):
    kind: str
    name: str
    table: str
    root_page: int
    sql: str


def empty() -> Connection:
    return Connection(":memory:", isolation_level=None)


def copy_of(miniature: Connection) -> Connection:
    copy = empty()
    miniature.backup(copy)
    return copy


def objects_of(conn: Connection) -> list[SchemaObject]:
    """The tables, indexes, views and triggers, without SQLite's own."""
    query = "SELECT * FROM sqlite_master WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*'"
    return list(map(SchemaObject._make, conn.all(query)))


def fill(miniature: Connection, store: Connection, *, with_cjk: bool) -> None:
    """Reads a few pages of the store, as of one moment."""
    objects = [each for each in objects_of(store) if _matters(each, with_cjk=with_cjk)]
    for each in objects:
        if each.root_page:  # a table or an index
            # What needs a function or a collation that we lack belongs to another program.
            with suppress(sqlite3.OperationalError):
                miniature.execute(each.sql)
    made = {each.name for each in objects_of(miniature) if each.kind == "table"}
    has_triggers = any(_is_foreign_trigger(each) for each in objects)
    newest_id = _copy_position(miniature, store)
    for table in made:
        condition = _rows_that_matter(store, table, newest_id, samples=has_triggers)
        if condition:
            _copy_rows(miniature, store, table, condition)
    for index in layouts.SEARCH_INDEXES:
        if f"{index}_config" in made:
            _forbid_merging(miniature, index)
    _define_unchecked(miniature, [each for each in objects if not each.root_page])


def _is_foreign_trigger(each: SchemaObject) -> bool:
    return each.kind == "trigger" and each.name not in tables.TRIGGERS


def _matters(each: SchemaObject, *, with_cjk: bool) -> bool:
    if each.name.startswith(layouts.CJK_INDEX):
        return with_cjk
    # Hermes writes its other triggers afresh whenever they differ from its own.
    return each.name not in tables.TRIGGERS or layouts.is_search_object(each.name)


def _copy_position(miniature: Connection, store: Connection) -> int:
    """So that new messages get the ids that they would in the store. Returns the newest id."""
    newest_id = int(store.one("SELECT ifnull(max(id), 0) FROM messages"))
    miniature.execute(
        "INSERT OR IGNORE INTO messages (id, session_id, role, timestamp) VALUES (?, '', '', 0)",
        (newest_id,),
    )
    if store.features.never_reuses_ids:
        highest_ever = store.one("SELECT seq FROM sqlite_sequence WHERE name = 'messages'")
        miniature.execute("DELETE FROM sqlite_sequence")
        miniature.execute("INSERT INTO sqlite_sequence VALUES ('messages', ?)", (highest_ever,))
    return newest_id


def _rows_that_matter(store: Connection, table: str, newest_id: int, *, samples: bool) -> str:
    """An SQL condition on the table's rows, or "" if none of them bears on a write."""
    index, _, part = table.rpartition("_")
    if index in (*layouts.SEARCH_INDEXES, layouts.CJK_INDEX):
        if part == "config":
            return "1"
        if part == "data":
            return f"id <= {structure.STRUCTURE_ROW}"
        if part == "idx":
            return f"segid IN ({', '.join(map(str, structure.unused_segment_ids(store, index)))})"
        return f"id > {newest_id}"  # rows that a new message would meet
    if table == "schema_version":
        return "1"
    if samples and table not in tables.TABLES and not layouts.is_search_object(table):
        return f"1 LIMIT {_SAMPLE_ROWS}"
    return ""


def _copy_rows(miniature: Connection, store: Connection, table: str, condition: str) -> None:
    wanted = f"SELECT * FROM {quoted(table)} WHERE {condition}"
    # Where a table is not what it should be, the trial itself will say so, if it matters.
    with suppress(sqlite3.OperationalError, sqlite3.IntegrityError):
        for row in store.raw(f"SELECT * FROM ({wanted}) LIMIT {_MOST_ROWS}"):
            rows.insert(miniature, table, row)


def _forbid_merging(miniature: Connection, index: str) -> None:
    """A merge would read the pages of the index, which are not copied."""
    with suppress(sqlite3.OperationalError):
        miniature.execute(
            f"REPLACE INTO {index}_config VALUES ('automerge', 0), ('crisismerge', ?)",
            (structure.MOST_SEGMENTS - 1,),
        )


def _define_unchecked(miniature: Connection, objects: list[SchemaObject]) -> None:
    """Views, triggers and virtual tables. Creating them would refuse, or mend, a broken one."""
    miniature.execute("PRAGMA writable_schema = ON")
    for each in objects:
        if each.kind != "trigger" or miniature.features.definitions([each.table]):
            miniature.execute("INSERT INTO sqlite_master VALUES (?, ?, ?, ?, ?)", each)
    miniature.execute("PRAGMA writable_schema = RESET")
    miniature.forget_features()
