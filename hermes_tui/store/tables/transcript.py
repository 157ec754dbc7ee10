"""Add sessions and messages, and replace a live transcript the way Hermes 0.22.2 does."""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.store.hermes.columns import BOOKKEEPING, FLAGS
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.messages import (
    call_ids,
    display_identity,
    encode,
    encode_cell,
    live_ids,
)


def require_states(conn: Connection) -> None:
    if not conn.features.has_states:
        raise RefusedError(
            "This store has no row states (it is from Hermes 0.13), "
            "so a replaced message could not be kept.",
            "Run `hermes update` and start Hermes once.",
        )


def _check_columns(given: Mapping[str, object], known: Sequence[str], table: str) -> None:
    unknown = given.keys() - set(known)
    if unknown:
        raise InputError(
            f"This store's {table} table has no column {', '.join(sorted(unknown))} to set."
        )


def create_session(
    conn: Connection, session_id: str, source: str, columns: Mapping[str, Any]
) -> None:
    with conn.transaction():
        _check_columns(columns, conn.features.session_columns, "sessions")
        if conn.one("SELECT 1 FROM sessions WHERE id = ?", (session_id,)):
            raise InputError(f"There already is a session {session_id!r}.")
        given = {"started_at": time.time(), **columns, "id": session_id, "source": source}
        row = {column: encode_cell(column, value) for column, value in given.items()}
        rows.insert(conn, "sessions", row)


def append(conn: Connection, session_id: str, messages: Sequence[Mapping[str, Any]]) -> list[int]:
    with conn.transaction():
        sessions.model_config(conn, session_id)  # raises if there is no such session
        ids = []
        settable = [
            column
            for column in conn.features.message_columns
            if column not in BOOKKEEPING or column in FLAGS
        ]
        for message in messages:
            _check_columns(message, settable, "messages")
            flags = {flag: message[flag] for flag in FLAGS if flag in message}
            ids.append(_insert(conn, session_id, encode(conn.features, message) | flags))
        shift_counters(conn, session_id, *counters_of(conn, ids))
        return ids


def _insert(conn: Connection, session_id: str, row: Raw) -> int:
    features = conn.features
    if not row.get("role"):
        raise InputError("A message needs a role.")
    row = {**row, "session_id": session_id}
    if row.get("timestamp") is None:
        row["timestamp"] = time.time()
    if features.has_uids and row.get("message_uid") is None:
        row["message_uid"] = uuid.uuid4().hex
    if features.has_display_index:
        row["display_identity"] = display_identity(features, row)
        row["display_order"] = conn.one(
            """SELECT min(display_order) FROM messages
               WHERE session_id = ? AND display_identity = ? AND (active = 1 OR compacted = 1)""",
            (session_id, row["display_identity"]),
        )
    row_id = rows.insert(conn, "messages", row)
    if features.has_display_index and row["display_order"] is None:
        conn.execute(
            "UPDATE messages SET display_order = id WHERE id = ? AND display_order IS NULL",
            (row_id,),
        )
    return row_id


def counters_of(conn: Connection, ids: Sequence[int]) -> tuple[int, int]:
    """What these rows add to message_count and tool_call_count."""
    calls = conn.all(
        f"SELECT m.tool_calls FROM messages m WHERE m.id {IN_LIST} AND {conn.features.live()}",
        [listed(ids)],
    )
    return len(calls), sum(len(call_ids(text)) for (text,) in calls)


def shift_counters(conn: Connection, session_id: str, messages: int, calls: int) -> None:
    """A counter that is no whole number, as in a damaged store, is left as it is."""
    for counter, change in (("message_count", messages), ("tool_call_count", calls)):
        conn.execute(
            f"""UPDATE sessions SET {counter} = {counter} + ?
                WHERE id = ? AND typeof({counter}) = 'integer'""",
            (change, session_id),
        )


def _recount(conn: Connection, session_id: str) -> int:
    count, calls = counters_of(conn, live_ids(conn, session_id))
    rows.update(conn, "sessions", session_id, {"message_count": count, "tool_call_count": calls})
    return count


def rewind(conn: Connection, session_id: str, first_id: int) -> None:
    """Undo the live rows from `first_id` on."""
    with conn.transaction():
        require_states(conn)
        undone = [row_id for row_id in live_ids(conn, session_id) if row_id >= first_id]
        _retire(conn, undone, archived=False)
        _recount(conn, session_id)


def _retire(conn: Connection, ids: Sequence[int], *, archived: bool) -> None:
    """Make live rows archived, or else undone."""
    conn.execute(
        f"UPDATE messages SET active = 0, compacted = ? WHERE id {IN_LIST}", (archived, listed(ids))
    )


def archive_and_compact(
    conn: Connection,
    session_id: str,
    messages: Sequence[Mapping[str, Any]],
    watermark: int | None,
    patch: dict[str, Any] | None,
) -> int:
    """Archive the live rows, and store `messages` in their place. Returns the new live count."""
    with conn.transaction():
        require_states(conn)
        sessions.patch_model_config(conn, session_id, patch)
        live = live_ids(conn, session_id)
        # Rows that Hermes added after the caller read. They follow the new transcript.
        unseen = [row_id for row_id in live if watermark is not None and row_id > watermark]
        _retire(conn, live[: len(live) - len(unseen)], archived=True)
        # As in Hermes, their originals are archived before 0.21.5, and undone from then on.
        _retire(conn, unseen, archived=not conn.features.has_display_index)
        for message in messages:
            source = None
            if isinstance(message.get("_row_id"), int):
                source = rows.fetch(conn, message["_row_id"])
            _insert(conn, session_id, encode(conn.features, message, source))
        for row_id in unseen:
            original = rows.fetch(conn, row_id) or {}
            copy = {name: value for name, value in original.items() if name not in BOOKKEEPING}
            _insert(conn, session_id, copy)
        return _recount(conn, session_id)
