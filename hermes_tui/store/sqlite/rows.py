"""Rows exactly as stored: read, write and fingerprint them without decoding a byte."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.sqlite.connection import Connection

Raw = dict[str, Any]  # TEXT as bytearray; see Connection.raw

IN_LIST = "IN (SELECT value FROM json_each(?))"
LOWEST_ID = -(2**63)  # that SQLite allows a row
_LARGE_VALUE = 1_000_000  # bytes


class Tally(NamedTuple):
    rows: int = 0
    bytes: int = 0

    def minus(self, other: "Tally") -> "Tally":
        # A scan beside a running Hermes takes its two counts a moment apart.
        return Tally(max(self.rows - other.rows, 0), max(self.bytes - other.bytes, 0))


def listed(values: Iterable[object]) -> str:
    """The parameter for IN_LIST."""
    return json.dumps(list(values), ensure_ascii=False)


def fetch(conn: Connection, row_id: int) -> Raw | None:
    rows = conn.raw("SELECT * FROM messages WHERE id = ?", (row_id,))
    return rows[0] if rows else None


def existing(conn: Connection, ids: Iterable[int]) -> set[int]:
    return set(conn.column(f"SELECT id FROM messages WHERE id {IN_LIST}", (listed(ids),)))


def size_of(row: Raw) -> int:
    return sum(len(value) for value in row.values() if isinstance(value, bytes | bytearray))


def _is_large(value: object) -> bool:
    return isinstance(value, (bytes, bytearray)) and len(value) > _LARGE_VALUE


def _slot(value: object) -> str:
    source = "lent(?)" if _is_large(value) else "?"
    return f"CAST({source} AS TEXT)" if isinstance(value, bytearray) else source


def _write(conn: Connection, statement: str, values: list[object]) -> sqlite3.Cursor:
    """A large value is lent, because a bound one stays in memory with the cached statement."""
    conn.lent[:] = values
    parameters = [place if _is_large(value) else value for place, value in enumerate(values)]
    try:
        return conn.execute(statement, parameters)
    finally:
        conn.lent.clear()


def insert(conn: Connection, table: str, *rows: Mapping[str, object]) -> int:
    """Rows with the same columns, in one statement. Returns the id of the last."""
    columns = list(rows[0])
    values: list[object] = []
    slots = []
    for row in rows:
        cells = [row[column] for column in columns]
        values += cells
        slots.append(f"({', '.join(map(_slot, cells))})")
    names = ", ".join(map(quoted, columns))
    statement = f"INSERT INTO {quoted(table)} ({names}) VALUES {', '.join(slots)}"
    return _write(conn, statement, values).lastrowid or 0


def update(conn: Connection, table: str, row_id: object, values: Mapping[str, object]) -> None:
    if values:
        changes = ", ".join(
            f"{quoted(column)} = {_slot(value)}" for column, value in values.items()
        )
        _write(
            conn, f"UPDATE {quoted(table)} SET {changes} WHERE id = ?", [*values.values(), row_id]
        )


def digest(row: Mapping[str, object], columns: Iterable[str]) -> str:
    """Equal only for equal bytes and types. NULLs add nothing, so nor does a new column."""
    import hashlib  # loads OpenSSL, which the first screen does not need

    hasher = hashlib.sha256()
    for column in columns:
        value = row.get(column)
        if value is None:
            continue
        if isinstance(value, (bytes, bytearray)):
            hasher.update(f"{column}:{type(value).__name__}:{len(value)}:".encode())
            hasher.update(value)
        else:
            hasher.update(f"{column}={value!r};".encode())
    return hasher.hexdigest()[:32]


def text_of(value: object) -> str | None:
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    return None if value is None else str(value)
