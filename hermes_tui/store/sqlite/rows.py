"""Rows exactly as stored: read, write and fingerprint them without decoding a byte."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hermes_tui.store.features import quoted
from hermes_tui.store.sqlite.connection import Connection

Raw = dict[str, Any]  # TEXT as bytearray; see Connection.raw

IN_LIST = "IN (SELECT value FROM json_each(?))"
_ROWS_PER_INSERT = 25  # FTS5 writes a segment for each statement, and then spends our write lock on merging them
_SMALL_BYTES = 500_000  # each shape of statement is cached with its values, so large rows go one by one


def listed(values: Iterable[object]) -> str:
    """The parameter for IN_LIST."""
    return json.dumps(list(values), ensure_ascii=False)


def fetch(conn: Connection, row_id: int) -> Raw | None:
    rows = conn.raw("SELECT * FROM messages WHERE id = ?", (row_id,))
    return rows[0] if rows else None


def existing(conn: Connection, ids: Iterable[int]) -> set[int]:
    return {row_id for (row_id,) in conn.all(f"SELECT id FROM messages WHERE id {IN_LIST}", (listed(ids),))}


def size_of(row: Raw) -> int:
    return sum(len(value) for value in row.values() if isinstance(value, bytes | bytearray))


def _slot(value: object) -> str:
    return "CAST(? AS TEXT)" if isinstance(value, bytearray) else "?"


def insert(conn: Connection, table: str, *rows: Mapping[str, object]) -> int:
    """Rows with the same columns, in one statement. Returns the id of the last."""
    columns = list(rows[0])
    slots = ", ".join(f"({', '.join(_slot(row[column]) for column in columns)})" for row in rows)
    statement = f"INSERT INTO {quoted(table)} ({', '.join(map(quoted, columns))}) VALUES {slots}"
    return conn.execute(statement, [row[column] for row in rows for column in columns]).lastrowid or 0


def update(conn: Connection, table: str, row_id: object, values: Mapping[str, object]) -> None:
    if values:
        changes = ", ".join(f"{quoted(column)} = {_slot(value)}" for column, value in values.items())
        conn.execute(f"UPDATE {quoted(table)} SET {changes} WHERE id = ?", [*values.values(), row_id])


def put_back(conn: Connection, messages: Sequence[Raw]) -> None:
    """Insert messages under their own ids. Hermes's triggers fill two columns when NULL; that is undone."""
    known = ({c: value for c, value in row.items() if c in conn.features.message_columns} for row in messages)
    ordered = sorted(known, key=lambda row: int(row["id"]))
    step = _ROWS_PER_INSERT if sum(map(size_of, ordered)) < _SMALL_BYTES else 1
    for start in range(0, len(ordered), step):
        insert(conn, "messages", *ordered[start : start + step])
    for row in ordered:
        filled = [column for column in ("display_order", "message_uid") if row.get(column, 0) is None]
        update(conn, "messages", row["id"], dict.fromkeys(filled))


def digest(row: Mapping[str, object], columns: Iterable[str]) -> str:
    """Equal only for equal bytes and types. NULLs add nothing, so a column that Hermes adds later changes no digest."""
    hasher = hashlib.sha256()
    for column in columns:
        if (value := row.get(column)) is None:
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
