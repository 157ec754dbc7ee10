"""What the definitions in a salvaged schema say about each table."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import Release, possible_orders
from hermes_tui.store.hermes.definitions import create_table

_NAMING = {"id", "session_id", "started_at"}  # an index with one of these says whose a row is


class Definition(NamedTuple):
    """A row of sqlite_master."""

    kind: str
    name: str
    table: str
    root: int
    sql: str | None


class Column(NamedTuple):
    name: str
    declared: str
    is_required: bool = False

    def accepts(self, value: object) -> bool:
        if value is None:
            return not self.is_required
        if "INT" in self.declared or "REAL" in self.declared:
            return isinstance(value, int) or ("REAL" in self.declared and isinstance(value, float))
        return "TEXT" not in self.declared or isinstance(value, str | bytes | bytearray)


class Index(NamedTuple):
    root: int
    columns: list[str]


@dataclass(frozen=True)
class Table:
    name: str
    root: int  # 0 if it is not known
    sql: str
    columns: Sequence[Column]  # as a record has them
    rowid_column: str = "rowid"  # "" for a table WITHOUT ROWID
    indexes: list[Index] = field(default_factory=list)  # those that list every row

    def fits(self, values: Sequence[Any]) -> bool:
        """Whether a record that no tree leads to can be a row of this table. One from before an upgrade is short."""
        if len(values) > len(self.columns) or len(values) < min(len(self.columns), 8):
            return False
        if self.name == "system_prompts":
            return (
                isinstance(values[1], str) and values[0] == sha256(values[1].encode()).hexdigest()
            )
        pairs = zip(self.columns, values, strict=False)
        return all(
            value is None if c.name == self.rowid_column else c.accepts(value) for c, value in pairs
        )


SCHEMA_TABLE = Table(
    "sqlite_master",
    1,
    "",
    [
        *(Column(name, "TEXT", True) for name in Definition._fields[:3]),
        Column("root", "INT"),
        Column("sql", "TEXT"),
    ],
)


def tables_of(definitions: Sequence[Definition]) -> dict[str, Table]:
    """SQLite itself parses the definitions, in a store of their own. One that it rejects is left out."""
    roots = {definition.name: definition.root for definition in definitions}
    with closing(sqlite3.connect(":memory:")) as trial:
        for prefix in ("CREATE TABLE", "CREATE INDEX", "CREATE UNIQUE INDEX"):
            for sql in (d.sql for d in definitions if d.sql and d.sql.startswith(prefix)):
                with suppress(sqlite3.Error, ValueError):
                    trial.execute(sql)
        made = trial.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: _table(trial, name, sql, roots) for name, sql in made}


def _table(trial: sqlite3.Connection, name: str, sql: str, roots: dict[str, int]) -> Table:
    found = trial.execute(
        'SELECT name, upper(type), "notnull", pk FROM pragma_table_info(?)', (name,)
    ).fetchall()
    keys = [row for row in found if row[3]]
    if "WITHOUT ROWID" in sql.upper():
        found.sort(key=lambda row: row[3] or len(keys) + 1)
        return Table(name, roots.get(name, 0), sql, [Column(*row[:3]) for row in found], "")
    indexes = [
        Index(
            roots[index],
            [
                column
                for (column,) in trial.execute("SELECT name FROM pragma_index_info(?)", (index,))
            ],
        )
        for (index,) in trial.execute(
            "SELECT name FROM pragma_index_list(?) WHERE NOT partial", (name,)
        ).fetchall()
        if index in roots
    ]
    indexes = [index for index in indexes if not _NAMING.isdisjoint(index.columns)] or indexes
    indexes.sort(key=lambda index: -len(index.columns))  # the one that tells most comes first
    rowid_column = keys[0][0] if len(keys) == 1 and keys[0][1] == "INTEGER" else "rowid"
    return Table(
        name, roots.get(name, 0), sql, [Column(*row[:3]) for row in found], rowid_column, indexes
    )


def stand_ins(name: str) -> Iterator[Table]:
    """The forms that a table may have had, whose definition is lost."""
    ours = _as_we_create_it(name, create_table(name))
    newest = _as_we_create_it(name, create_table(name, max(Release)))
    by_name = {column.name: column for column in newest.columns}
    for order in possible_orders(name):
        columns = [by_name[column] for column in order]
        sql = ours.sql if set(columns) <= set(ours.columns) else newest.sql
        yield Table(name, 0, sql, columns, ours.rowid_column)
    yield ours  # as SessionDB.create writes it


def _as_we_create_it(name: str, sql: str) -> Table:
    return tables_of([Definition("table", name, name, 0, sql)])[name]
