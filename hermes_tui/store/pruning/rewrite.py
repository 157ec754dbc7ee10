"""Prune in place. A changed row keeps its id and its place; an archived twin gets the text."""

import logging
from collections.abc import Sequence
from typing import Any

from hermes_tui.errors import PruneRowStaleError, PruneRowUnresolvedError
from hermes_tui.store.hermes.columns import PLAIN_KEY
from hermes_tui.store.hermes.features import State, alike
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.pruning.commit import PruneCommit
from hermes_tui.store.pruning.resolve import HeldMessage, prove_prefix, resolve
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import row_edits, sessions, transcript
from hermes_tui.store.tables.messages import as_model_only, display_identity, is_model_only

log = logging.getLogger("hermes_tui")


def rewrite_pruned_rows(
    conn: Connection,
    session_id: str,
    changes: Sequence[tuple[HeldMessage, HeldMessage]],
    patch: dict[str, Any] | None,
) -> int:
    with conn.transaction():
        transcript.require_states(conn)
        sessions.model_config(conn, session_id)  # raises if there is no such session
        edits = resolve(conn, session_id, changes)
        for row_id, columns in edits.items():
            rewrite_row(conn, rows.fetch(conn, row_id) or {}, columns)
        sessions.patch_model_config(conn, session_id, patch)
        return len(edits)


def commit_prune(
    conn: Connection,
    session_id: str,
    held: Sequence[HeldMessage],
    pruned: Sequence[HeldMessage],
    patch: dict[str, Any] | None,
) -> PruneCommit:
    try:
        with conn.transaction():
            return _commit(conn, session_id, held, pruned, patch)
    except PruneRowStaleError as error:
        log.warning(
            "Session %r: the prune is stale, so nothing was written. %s", session_id, error.message
        )
        raise


def _commit(
    conn: Connection,
    session_id: str,
    held: Sequence[HeldMessage],
    pruned: Sequence[HeldMessage],
    patch: dict[str, Any] | None,
) -> PruneCommit:
    """In place where every changed message maps to one row, and else as a whole new transcript."""
    transcript.require_states(conn)
    try:
        if len(held) != len(pruned):
            raise PruneRowUnresolvedError("The prune changed the number of messages.")
        changes = [(old, new) for old, new in zip(held, pruned, strict=True) if old != new]
        return PruneCommit("in_place", rewrite_pruned_rows(conn, session_id, changes, patch))
    except PruneRowStaleError:
        raise  # a fallback would put old text over a newer write
    except PruneRowUnresolvedError as error:
        log.info("Session %r: falling back to archive_and_compact. %s", session_id, error.message)
    watermark = prove_prefix(conn, session_id, held)
    live = transcript.archive_and_compact(conn, session_id, pruned, watermark, patch)
    return PruneCommit("archive_and_compact", live)


def rewrite_row(conn: Connection, row: Raw, columns: Raw) -> int:
    """Returns the id of the twin."""
    features = conn.features
    twin = {**row, "id": None, "active": 0, "compacted": 1}
    if features.has_display_metadata:
        # Without the flag, the twin would turn up as the last message of the history.
        twin["display_metadata"] = as_model_only(row["display_metadata"])
        changes_key = any(column in PLAIN_KEY for column in columns)
        if changes_key and (is_model_only(row) or _has_shown_copy(conn, row["id"])):
            # That copy keeps the message's place, so the stub would turn up at the end instead.
            metadata = columns.get("display_metadata", row["display_metadata"])
            columns = columns | {"display_metadata": as_model_only(metadata)}
    twin_id = rows.insert(conn, "messages", twin)
    identity = None
    if row.get("display_identity") is not None:
        identity = display_identity(features, row | columns)
    trigrams.copy_form(conn, row["id"], twin_id)
    row_edits.overwrite(conn, row["id"], columns, identity, row.get("display_order"))
    return twin_id


def _has_shown_copy(conn: Connection, row_id: int) -> bool:
    features = conn.features
    query = f"""
        SELECT 1 FROM messages own CROSS JOIN messages m {features.by_time}
        WHERE own.id = ? AND m.session_id = own.session_id AND m.timestamp = own.timestamp
          AND m.id <> own.id AND {features.state()} = {State.ARCHIVED:d}
          AND {alike(PLAIN_KEY, "m", "own")} AND NOT {features.model_only()}
        LIMIT 1"""
    return conn.one(query, (row_id,)) is not None
