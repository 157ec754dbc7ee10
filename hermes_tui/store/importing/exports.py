"""An export as a source. Hermes's has a session in each entry, and ours a message.

It is loaded into a scratch store, so that its copies are found by the one rule for them.
"""

import base64
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from hermes_tui.errors import InputError
from hermes_tui.store.hermes import definitions
from hermes_tui.store.hermes.columns import BY_TABLE
from hermes_tui.store.importing.fingerprints import TICK
from hermes_tui.store.importing.json_rows import json_records, message_row, session_row
from hermes_tui.store.importing.stores import StoreSource
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import copying
from hermes_tui.units import usable_time

# As text, which SQLite turns into a number.
_NUMBER = re.compile(rb"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMBER_COLUMNS = {
    table: [column.name for column in columns if column.is_number]
    for table, columns in BY_TABLE.items()
}


def is_exported_session(record: object) -> bool:
    return isinstance(record, dict) and "id" in record and isinstance(record.get("messages"), list)


def is_exported_message(record: object) -> bool:
    return isinstance(record, dict) and {"session_id", "row_id", "role"} <= record.keys()


def load_export(path: Path) -> StoreSource:
    source = StoreSource(path)
    with closing(Connection.to(source.use_scratch_file(), write=True)) as conn:
        conn.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        for statement in definitions.new_store():
            conn.execute(statement)
        conn.execute("DROP INDEX idx_sessions_title_unique")  # exports of two homes may be joined
        for number, record in json_records(path):
            try:
                if is_exported_session(record):
                    # The export of a whole conversation has each of its sessions as a segment.
                    for session in record.get("segments") or [record]:
                        _add_session(conn, session)
                elif is_exported_message(record):
                    source.has_whole_sessions = False
                    _add_our_message(conn, record)
                else:
                    raise ValueError("it is neither a session nor a message")
            except (
                ValueError,
                TypeError,
                KeyError,
                AttributeError,
                sqlite3.IntegrityError,
            ) as error:
                raise InputError(
                    f"Entry {number} of {path} cannot be imported: {error}.",
                    "Export it again, or take that entry out of a copy.",
                ) from None
        conn.execute("COMMIT")
    return source


def _add_session(conn: Connection, session: dict[str, Any]) -> None:
    session_id = _session_id(session["id"])
    if copying.exists(conn, session_id):
        raise ValueError("an earlier entry has the same session")
    times = (usable_time(message.get("timestamp")) for message in session["messages"])
    started = usable_time(session.get("started_at")) or next(filter(None, times), 0)
    required = {"id": session_id, "source": session.get("source") or "", "started_at": started}
    _insert(conn, "sessions", session_row(session | required))
    for position, message in enumerate(session["messages"]):
        _add_message(conn, session_id, message, started + position * TICK)


def _session_id(value: object) -> str:
    if not isinstance(value, str | int) or value == "":
        raise ValueError("its session has no id")
    return str(value)


def _add_our_message(conn: Connection, message: dict[str, Any]) -> None:
    session_id = _session_id(message["session_id"])
    time = usable_time(message.get("timestamp")) or 0
    if not copying.exists(conn, session_id):
        rows.insert(conn, "sessions", {"id": session_id, "source": "", "started_at": time})
    content = message.get("content")
    if isinstance(content, dict) and content.keys() == {"base64"}:  # how we export a BLOB
        message["content"] = base64.b64decode(content["base64"])
    _add_message(conn, session_id, message, time)


def _add_message(conn: Connection, session_id: str, message: dict[str, Any], time: float) -> None:
    role = message.get("role")
    if not role or not isinstance(role, str):
        raise ValueError("a message has no role")
    placed = {
        "session_id": session_id,
        "timestamp": usable_time(message.get("timestamp")) or time,
        "active": message.get("active") not in (0, "0"),
        "compacted": message.get("compacted") in (1, "1"),
    }
    _insert(conn, "messages", message_row(message) | placed)


def _insert(conn: Connection, table: str, row: rows.Raw) -> None:
    """SQLite would take a text for a number, and Hermes would fail when it next adds to it."""
    for column in _NUMBER_COLUMNS[table]:
        value = row.get(column)
        if isinstance(value, bytearray) and not _NUMBER.fullmatch(value):
            raise ValueError(f"{column} must be a number")
    rows.insert(conn, table, row)
