"""Hold a store's schema against what we know, and keep a write from setting off the rest.

A trigger or a foreign key that we do not know can change rows that no undo file records.
"""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.errors import RefusedError
from hermes_tui.store.hermes import tables
from hermes_tui.store.hermes.features import quoted
from hermes_tui.text import one_line

_COMMENT_OR_STRING = re.compile(r"--[^\n]*|'[^']*'")
_TABLE_USED = re.compile(r"\b(?:INTO|UPDATE|FROM|JOIN)\s+[\"`\[]?(\w+)", re.IGNORECASE)


class ForeignKey(NamedTuple):
    table: str
    column: str
    parent: str  # in lower case, as is the next
    parent_column: str | None  # None for the parent's primary key

    def __str__(self) -> str:
        return one_line(f"the foreign key from {self.table}.{self.column} to {self.parent}")


@dataclass(frozen=True)
class Unknowns:
    """The triggers on Hermes's tables, and the foreign keys to them, that we do not know."""

    triggers: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]

    @classmethod
    def read(cls, conn: sqlite3.Connection) -> "Unknowns":
        return cls(_unknown_triggers(conn), _unknown_foreign_keys(conn))

    @property
    def names(self) -> list[str]:
        return [*map(_trigger_named, self.triggers), *map(str, self.foreign_keys)]


def _trigger_named(name: str) -> str:
    return one_line(f"the trigger {name}")


def _unknown_triggers(conn: sqlite3.Connection) -> tuple[str, ...]:
    query = "SELECT type, name, lower(tbl_name), ifnull(sql, '') FROM sqlite_master"
    objects = conn.execute(f"{query} WHERE type IN ('table', 'trigger')").fetchall()
    other_tables = {table for kind, _, table, _ in objects if kind == "table"} - tables.TABLES
    unknown = []
    for kind, name, table, sql in objects:
        if kind != "trigger" or table not in tables.TABLES:
            continue
        # A later Hermes may give a trigger that we know more to do.
        used = _TABLE_USED.findall(_COMMENT_OR_STRING.sub("", sql).lower())
        if name not in tables.TRIGGERS or other_tables.intersection(used):
            unknown.append(name)
    return tuple(unknown)


def _unknown_foreign_keys(conn: sqlite3.Connection) -> tuple[ForeignKey, ...]:
    rows = conn.execute(
        """SELECT t.name, key."from", lower(key."table"), lower(key."to")
           FROM sqlite_master t, pragma_foreign_key_list(t.name) key
           WHERE t.type = 'table' AND t.rootpage"""
    ).fetchall()
    unknown = []
    for key in map(ForeignKey._make, rows):
        reference = tables.Reference(key.table, key.column, key.parent)
        if key.parent in tables.TABLES and reference not in tables.REFERENCES:
            unknown.append(key)
    return tuple(unknown)


class Audit:
    """Refuses each statement that could fire a trigger or a foreign key that we do not know.

    SQLite compiles into a statement all that it could set off, and reports each part to an
    authorizer. So nothing has to declare what it writes, and harmless additions block nothing.
    """

    def __init__(self, conn: sqlite3.Connection) -> None:
        """Inside a write transaction, the audit holds until the commit."""
        self._unknowns = Unknowns.read(conn)
        self._objection = ""
        # Without an authorizer, a store that we know whole pays nothing for each statement.
        conn.set_authorizer(self._authorize if self._unknowns.names else None)

    def _authorize(
        self,
        action: int,
        table: str | None,
        column: str | None,
        _database: str | None,
        trigger: str | None,
    ) -> int:
        if trigger is not None and trigger in self._unknowns.triggers:
            return self._deny(_trigger_named(trigger))
        for key in self._unknowns.foreign_keys:
            if key.parent != (table or "").lower():
                continue
            changes_key = (column or "").lower() == (key.parent_column or "id")
            if action == sqlite3.SQLITE_DELETE or (action == sqlite3.SQLITE_UPDATE and changes_key):
                return self._deny(str(key))
        return sqlite3.SQLITE_OK

    def _deny(self, name: str) -> int:
        self._objection = name
        return sqlite3.SQLITE_DENY

    def explain(self, error: sqlite3.Error) -> None:
        """Raises the refusal if this audit is why the statement failed."""
        objection, self._objection = self._objection, ""
        if objection:
            raise RefusedError(
                f"This change could set off {objection}, which hermes-tui does not know.",
                "Update hermes-tui, or remove it if another program added it. Reading still works.",
            ) from error


def check_deletes(conn: sqlite3.Connection, from_tables: Iterable[str]) -> None:
    """For a preview: raises what deleting from these tables would. It compiles and runs nothing."""
    audit = Audit(conn)
    try:
        for table in from_tables:
            try:
                conn.execute(f"EXPLAIN DELETE FROM {quoted(table)}").close()
            except sqlite3.Error as error:  # any other fault is the run's to report
                audit.explain(error)
    finally:
        conn.set_authorizer(None)


def schema_version(conn: sqlite3.Connection) -> object:
    """It names the newest release that has ever opened the store."""
    with suppress(sqlite3.OperationalError):  # Hermes makes the table if it is missing
        for (version,) in conn.execute("SELECT version FROM schema_version LIMIT 1").fetchall():
            return version
    return None
