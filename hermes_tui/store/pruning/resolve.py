"""Tie the messages that a caller holds to their rows, and prove that those rows are unchanged.

Nothing here guesses: a message that fits no row, or several, raises an error.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from hermes_tui.errors import PruneRowStaleError, PruneRowUnresolvedError
from hermes_tui.store.hermes.columns import BOOKKEEPING, UIDS
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.messages import call_ids, decode_cell, encode_cell, live_ids
from hermes_tui.text import parse_json

HeldMessage = Mapping[str, Any]  # a message as the caller has it in memory

_NEVER_WRITTEN = BOOKKEEPING | {"role", "tool_call_id", "timestamp", *UIDS}
_RELOAD = "Read the messages again, and prune those."


def resolve(
    conn: Connection, session_id: str, changes: Sequence[tuple[HeldMessage, HeldMessage]]
) -> dict[int, Raw]:
    """The columns to write, by row id. A stale row anywhere outranks an unresolved one."""
    edits: dict[int, Raw] = {}
    unresolved = []
    for original, replacement in changes:
        try:
            row = _row_of(conn, session_id, original)
            _check_replacement(row["id"], original, replacement, edits)
        except PruneRowStaleError:
            raise
        except PruneRowUnresolvedError as error:
            unresolved.append(error)
        else:
            edits[row["id"]] = _changed_columns(row, original, replacement)
    if unresolved:
        raise unresolved[0]
    return {row_id: columns for row_id, columns in edits.items() if columns}


def _check_replacement(
    row_id: int, original: HeldMessage, replacement: HeldMessage, edits: dict[int, Raw]
) -> None:
    role = original.get("role")
    if role not in ("assistant", "tool"):
        raise PruneRowUnresolvedError(f"Row {row_id} is a {role} message.")
    if replacement.get("role", role) != role:
        raise PruneRowUnresolvedError(f"The replacement for row {row_id} changes its role.")
    if replacement.get("_absorbed_row_ids") or row_id in edits:
        raise PruneRowUnresolvedError(f"Row {row_id} does not map to exactly one replacement.")


def _changed_columns(row: Raw, original: HeldMessage, replacement: HeldMessage) -> Raw:
    changed = {}
    for column, stored in row.items():
        if column in _NEVER_WRITTEN or original.get(column) == replacement.get(column):
            continue
        value = encode_cell(column, replacement.get(column))
        if value != stored:
            changed[column] = value
    return changed


def _named_row_id(message: HeldMessage) -> int | None:
    row_id = message.get("_row_id")
    if type(row_id) is int and 0 < row_id < 2**63:
        return row_id
    return None


def _row_of(conn: Connection, session_id: str, message: HeldMessage) -> Raw:
    if message.get("_absorbed_row_ids"):
        raise PruneRowUnresolvedError("The message was merged from several rows.")
    row_id = _named_row_id(message)
    if row_id is None:
        matches = _matching_row_ids(conn, session_id, message)
        if len(matches) != 1:
            raise PruneRowUnresolvedError(
                f"{len(matches)} live rows match the {message.get('role')} message."
            )
        row_id = matches[0]
    row = rows.fetch(conn, row_id)
    if row is None or rows.text_of(row["session_id"]) != session_id or row["active"] == 0:
        raise PruneRowStaleError(f"Row {row_id} is not in the live transcript any more.", _RELOAD)
    if not _holds(row, message):
        raise PruneRowStaleError(f"Row {row_id} has changed since it was read.", _RELOAD)
    return row


def _matching_row_ids(conn: Connection, session_id: str, message: HeldMessage) -> list[int]:
    """A result is known by its call's id, a call by its own ids, and anything else by its text."""
    role = message.get("role")
    live = f"FROM messages m WHERE m.session_id = ? AND {conn.features.live()} AND m.role = ?"
    if role == "tool" and message.get("tool_call_id"):
        query = f"SELECT m.id {live} AND m.tool_call_id = ?"
        return conn.column(query, (session_id, role, message["tool_call_id"]))
    wanted = call_ids(message.get("tool_calls"))
    if role == "assistant" and any(wanted):
        query = f"SELECT m.id, m.tool_calls {live} AND m.tool_calls IS NOT NULL"
        callers = conn.all(query, (session_id, role))
        return [row_id for row_id, calls in callers if call_ids(calls) == wanted]
    of_role = conn.column(f"SELECT m.id {live}", (session_id, role))
    return [row_id for row_id in of_role if _same_content(rows.fetch(conn, row_id) or {}, message)]


def _same_content(row: Raw, message: HeldMessage) -> bool:
    stored = decode_cell("content", row.get("content"))
    held = message.get("content")
    if isinstance(held, str):
        held = decode_cell("content", encode_cell("content", held))  # as it would be stored
        if isinstance(stored, str) and message.get("role") != "tool" and held == stored.strip():
            return True  # Hermes strips user and assistant text as it loads it
    if stored is None:
        stored = ""
    if held is None:
        held = ""
    return bool(stored == held)


def _holds(row: Raw, message: HeldMessage) -> bool:
    calls = message.get("tool_calls")
    if isinstance(calls, str):
        calls = parse_json(calls) or calls
    return (
        rows.text_of(row["role"]) == message.get("role")
        and (rows.text_of(row["tool_call_id"]) or None) == (message.get("tool_call_id") or None)
        and (decode_cell("tool_calls", row["tool_calls"]) or None) == (calls or None)
        and _same_content(row, message)
    )


def prove_prefix(conn: Connection, session_id: str, held: Sequence[HeldMessage]) -> int:
    """The id of the last row that `held` covers, if the live transcript still starts that way."""
    live = iter(live_ids(conn, session_id))
    watermark = 0
    for position, message in enumerate(held):
        last_id = _take_rows(conn, live, message)
        if last_id is None:
            raise PruneRowStaleError(
                f"Message {position} is not where it was in the live transcript.", _RELOAD
            )
        watermark = last_id
    return watermark


def _take_rows(conn: Connection, live: Iterator[int], message: HeldMessage) -> int | None:
    """If the next live rows are this message's, the id of the last of them."""
    own_id = _named_row_id(message)
    absorbed = set(message.get("_absorbed_row_ids") or ()) - {own_id}
    ids = list(islice(live, 1 + len(absorbed)))
    if len(ids) != 1 + len(absorbed) or not absorbed <= set(ids):
        return None
    if own_id is not None and own_id not in ids:
        return None
    is_unchanged = _is_part_of if absorbed else _holds
    for row_id in ids:
        row = rows.fetch(conn, row_id)
        if row is None or not is_unchanged(row, message):
            return None
    return ids[-1]


def _is_part_of(row: Raw, merged: HeldMessage) -> bool:
    """A merged message equals no one row, but it must still hold what each of its rows says."""
    if not set(call_ids(row["tool_calls"])) <= set(call_ids(merged.get("tool_calls"))):
        return False
    merged_text = " ".join(_texts(merged.get("content")))
    row_texts = _texts(decode_cell("content", row["content"]))
    return all(text.strip() in merged_text for text in row_texts)


def _texts(content: object) -> list[str]:
    if not isinstance(content, list):
        content = [content or ""]
    texts = []
    for part in content:
        if isinstance(part, dict):
            part = part.get("text", part)
        texts.append(str(part))
    return texts
