"""What the definitions in a salvaged schema say about each table."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import Release, possible_orders
from hermes_tui.store.hermes.definitions import create_table, created_orders

_NAMING = {"id", "session_id", "started_at"}  # an index with one of these says whose a row is
_FEWEST_VALUES = 8  # a row from before an upgrade is short, but no release had fewer columns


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
        if "REAL" in self.declared:
            return isinstance(value, int | float)
        if "INT" in self.declared:
            return isinstance(value, int)
        if "TEXT" in self.declared:
            return isinstance(value, str | bytes | bytearray)
        return True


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

    def named(self, rowid: int, values: Sequence[Any]) -> dict[str, Any]:
        names = (column.name for column in self.columns)
        return dict(zip(names, values, strict=False)) | {self.rowid_column: rowid}

    def fits(self, values: Sequence[Any]) -> bool:
        """Whether a record that no tree leads to can be a row of this table."""
        if not min(len(self.columns), _FEWEST_VALUES) <= len(values) <= len(self.columns):
            return False
        if self.name == "system_prompts":
            digest, prompt = values[:2]
            return isinstance(prompt, str) and digest == sha256(prompt.encode()).hexdigest()
        for column, value in zip(self.columns, values, strict=False):
            if column.name == self.rowid_column:
                if value is not None:  # a record has a NULL in the rowid's place
                    return False
            elif not column.accepts(value):
                return False
        return True


SCHEMA_TABLE = Table(
    name="sqlite_master",
    root=1,
    sql="",
    columns=[
        Column("kind", "TEXT", is_required=True),
        Column("name", "TEXT", is_required=True),
        Column("table", "TEXT", is_required=True),
        Column("root", "INT"),
        Column("sql", "TEXT"),
    ],
)


def tables_of(definitions: Sequence[Definition]) -> dict[str, Table]:
    """SQLite parses the definitions, in a store of their own. One that it rejects is left out."""
    roots = {definition.name: definition.root for definition in definitions}
    with closing(sqlite3.connect(":memory:")) as trial:
        for opening in ("CREATE TABLE", "CREATE INDEX", "CREATE UNIQUE INDEX"):
            for definition in definitions:
                if definition.sql and definition.sql.startswith(opening):
                    with suppress(sqlite3.Error, ValueError):
                        trial.execute(definition.sql)
        made = trial.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: _table(trial, name, sql, roots) for name, sql in made}


def _table(trial: sqlite3.Connection, name: str, sql: str, roots: dict[str, int]) -> Table:
    select = 'SELECT name, upper(type), "notnull" FROM pragma_table_info(?)'
    columns = [Column(*row) for row in trial.execute(select, (name,))]
    keys = [Column(*row) for row in trial.execute(f"{select} WHERE pk ORDER BY pk", (name,))]
    root = roots.get(name, 0)
    if "WITHOUT ROWID" in sql.upper():  # its records start with the key
        others = [column for column in columns if column not in keys]
        return Table(name, root, sql, keys + others, rowid_column="")
    has_integer_key = len(keys) == 1 and keys[0].declared == "INTEGER"
    rowid_column = keys[0].name if has_integer_key else "rowid"
    return Table(name, root, sql, columns, rowid_column, _full_indexes(trial, name, roots))


def _full_indexes(trial: sqlite3.Connection, table: str, roots: dict[str, int]) -> list[Index]:
    """The one that tells most about a row comes first."""
    indexes = []
    names = trial.execute("SELECT name FROM pragma_index_list(?) WHERE NOT partial", (table,))
    for (name,) in names.fetchall():
        if name in roots:
            columns = trial.execute("SELECT name FROM pragma_index_info(?)", (name,))
            indexes.append(Index(roots[name], [column for (column,) in columns]))
    naming = [index for index in indexes if not _NAMING.isdisjoint(index.columns)]
    return sorted(naming or indexes, key=lambda index: -len(index.columns))


def stand_ins(name: str) -> Iterator[Table]:
    """The forms that a table may have had, for use when its definition is lost."""
    ours = _as_we_create_it(name, create_table(name))
    newest = _as_we_create_it(name, create_table(name, max(Release)))
    by_name = {column.name: column for column in newest.columns}
    for order in [*possible_orders(name), *created_orders(name)]:
        columns = [by_name[column] for column in order]
        sql = ours.sql if set(columns) <= set(ours.columns) else newest.sql
        yield Table(name, 0, sql, columns, ours.rowid_column)


def _as_we_create_it(name: str, sql: str) -> Table:
    return tables_of([Definition("table", name, name, 0, sql)])[name]
