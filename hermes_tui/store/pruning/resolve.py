"""Tie the messages that a caller holds to their rows, and prove that those rows have not changed. Never guesses."""

from collections.abc import Mapping, Sequence
from typing import Any

from hermes_tui.errors import PruneRowStaleError, PruneRowUnresolvedError
from hermes_tui.store.hermes.features import UIDS
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.messages import (
    BOOKKEEPING,
    call_ids,
    decode_cell,
    encode_cell,
    live_ids,
)
from hermes_tui.text import parse_json

Held = Mapping[str, Any]

_FIXED = BOOKKEEPING | {"role", "tool_call_id", "timestamp", *UIDS}
_RELOAD = "Read the messages again, and prune those."


def resolve(
    conn: Connection, session_id: str, changes: Sequence[tuple[Held, Held]]
) -> dict[int, Raw]:
    """The columns to write, by row id. A stale row anywhere outranks an unresolved one."""
    edits: dict[int, Raw] = {}
    unresolved: PruneRowUnresolvedError | None = None
    for original, replacement in changes:
        try:
            row = _prove(conn, session_id, original)
            if original.get("role") not in ("assistant", "tool"):
                raise PruneRowUnresolvedError(
                    f"Row {row['id']} is a {original.get('role')} message."
                )
            if replacement.get("role", original["role"]) != original["role"]:
                raise PruneRowUnresolvedError(
                    f"The replacement for row {row['id']} changes its role."
                )
            if replacement.get("_absorbed_row_ids") or row["id"] in edits:
                raise PruneRowUnresolvedError(
                    f"Row {row['id']} does not map to exactly one replacement."
                )
        except PruneRowStaleError:
            raise
        except PruneRowUnresolvedError as error:
            unresolved = unresolved or error
            continue
        edits[row["id"]] = {
            column: value
            for column in conn.features.message_columns
            if column not in _FIXED and original.get(column) != replacement.get(column)
            if (value := encode_cell(column, replacement.get(column))) != row[column]
        }
    if unresolved:
        raise unresolved
    return {row_id: columns for row_id, columns in edits.items() if columns}


def _row_id(message: Held) -> int | None:
    row_id = message.get("_row_id")
    return row_id if type(row_id) is int and 0 < row_id < 2**63 else None


def _prove(conn: Connection, session_id: str, message: Held) -> Raw:
    if message.get("_absorbed_row_ids"):
        raise PruneRowUnresolvedError("The message was merged from several rows.")
    row_id = _row_id(message)
    if row_id is None:
        matches = _candidates(conn, session_id, message)
        if len(matches) != 1:
            raise PruneRowUnresolvedError(
                f"{len(matches)} live rows match the {message.get('role')} message."
            )
        (row_id,) = matches
    row = rows.fetch(conn, row_id)
    if row is None or rows.text_of(row["session_id"]) != session_id or row["active"] == 0:
        raise PruneRowStaleError(f"Row {row_id} is not in the live transcript any more.", _RELOAD)
    if not _holds(row, message):
        raise PruneRowStaleError(f"Row {row_id} has changed since it was read.", _RELOAD)
    return row


def _candidates(conn: Connection, session_id: str, message: Held) -> list[int]:
    role = message.get("role")
    live = f"FROM messages m WHERE m.session_id = ? AND {conn.features.live()} AND m.role = ?"
    if role == "tool" and message.get("tool_call_id"):
        found = conn.all(
            f"SELECT m.id {live} AND m.tool_call_id = ?",
            (session_id, role, message["tool_call_id"]),
        )
        return [row_id for (row_id,) in found]
    if role == "assistant" and any(wanted := call_ids(message.get("tool_calls"))):
        found = conn.all(
            f"SELECT m.id, m.tool_calls {live} AND m.tool_calls IS NOT NULL", (session_id, role)
        )
        return [row_id for row_id, calls in found if call_ids(calls) == wanted]
    return [
        row_id
        for (row_id,) in conn.all(f"SELECT m.id {live}", (session_id, role))
        if _same_body(rows.fetch(conn, row_id) or {}, message)
    ]


def _same_body(row: Raw, message: Held) -> bool:
    stored, held = decode_cell("content", row.get("content")), message.get("content")
    if isinstance(held, str):
        held = decode_cell("content", encode_cell("content", held))
        if isinstance(stored, str) and message.get("role") != "tool" and held == stored.strip():
            return True  # Hermes strips user and assistant text as it loads it
    return bool(("" if stored is None else stored) == ("" if held is None else held))


def _holds(row: Raw, message: Held) -> bool:
    calls = message.get("tool_calls")
    calls = (parse_json(calls) or calls) if isinstance(calls, str) else calls
    return (
        rows.text_of(row["role"]) == message.get("role")
        and (rows.text_of(row["tool_call_id"]) or None) == (message.get("tool_call_id") or None)
        and (decode_cell("tool_calls", row["tool_calls"]) or None) == (calls or None)
        and _same_body(row, message)
    )


def prove_prefix(conn: Connection, session_id: str, held: Sequence[Held]) -> int:
    """The id of the last row that `held` covers, if `held` is still how the live transcript starts."""
    live = iter(live_ids(conn, session_id))
    watermark = 0
    for position, message in enumerate(held):
        absorbed = set(message.get("_absorbed_row_ids") or ()) - {_row_id(message)}
        ids = [next(live, 0) for _ in range(1 + len(absorbed))]
        found = [row for row_id in ids if (row := rows.fetch(conn, row_id))]
        named = {*absorbed, _row_id(message) or next((i for i in ids if i not in absorbed), None)}
        if (
            len(found) != len(ids)
            or named != set(ids)
            or not (
                all(_is_part(row, message) for row in found)
                if absorbed
                else _holds(found[0], message)
            )
        ):
            raise PruneRowStaleError(
                f"Message {position} is not where it was in the live transcript.", _RELOAD
            )
        watermark = ids[-1]
    return watermark


def _is_part(row: Raw, merged: Held) -> bool:
    """A merged message has no one row to equal, but it must still hold what each of its rows says."""
    said = " ".join(_texts(merged.get("content")))
    own_calls = set(call_ids(row["tool_calls"])) <= set(call_ids(merged.get("tool_calls")))
    return own_calls and all(
        text.strip() in said for text in _texts(decode_cell("content", row["content"]))
    )


def _texts(content: object) -> list[str]:
    parts = content if isinstance(content, list) else [content or ""]
    return [str(part.get("text", part) if isinstance(part, dict) else part) for part in parts]
