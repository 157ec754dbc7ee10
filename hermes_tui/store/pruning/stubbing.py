"""The prune job's rows: write stubs with an undo record, and take them back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_tui.errors import PruneRowStaleError
from hermes_tui.store.changes.change import Change, Counts, Restored
from hermes_tui.store.hermes.columns import PLAIN_KEY
from hermes_tui.store.hermes.features import alike
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.markers import has_text_marker
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.pruning.rewrite import rewrite_row
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits, sessions
from hermes_tui.store.tables.messages import decode_cell, display_identity, encode_cell
from hermes_tui.text import json_object

# The kinds of record in the undo file.
STUB = "stub"
REARM = "rearm"

_COMPARED = ("session_id", *PLAIN_KEY, "api_content")
_IDENTIFYING = ("session_id", "role", "timestamp", "tool_call_id")
_CHANGED_SINCE = Restored(passed_over=1, why="Hermes has since compacted or changed them")


@dataclass
class PruneCounts(Counts):
    row_ids: list[int] = field(default_factory=list)
    tokens_after: int = 0


class Stub(NamedTuple):
    row_id: int
    digest: str  # of the content that it replaces
    values: Raw


def content_digest(content: object) -> str:
    """Lets a plan remember a result without holding its text."""
    return rows.digest({"content": encode_cell("content", content)}, ["content"])


def _digest(row: Raw) -> str:
    return rows.digest(row, _COMPARED)


def write_stubs(
    conn: Connection,
    undo: UndoWriter,
    session_id: str,
    stubs: Sequence[Stub],
    patch: dict[str, Any],
    tokens_saved: int,
) -> Iterator[Change]:
    # The keys that the patch removes go first, so that a stopped prune leaves no old token count.
    removals = {key: None for key, value in patch.items() if value is None}
    _patch_config(conn, session_id, removals, undo)
    for stub in stubs:
        _write_stub(conn, session_id, stub, undo)
        counts = PruneCounts([stub.row_id])
        if stub is stubs[-1]:
            _patch_config(conn, session_id, patch, undo)
            counts.tokens_after = -tokens_saved
        yield Change(1, counts)


def _write_stub(conn: Connection, session_id: str, stub: Stub, undo: UndoWriter) -> None:
    row = rows.fetch(conn, stub.row_id)
    if (
        row is None
        or row["active"] == 0
        or content_digest(decode_cell("content", row["content"])) != stub.digest
    ):
        raise PruneRowStaleError(
            f"Row {stub.row_id} has changed since the preview.", "Run the prune again."
        )
    values = conn.features.fit_message(stub.values)
    columns = {column: encode_cell(column, value) for column, value in values.items()}
    twin_id = rewrite_row(conn, row, columns)
    stubbed = rows.fetch(conn, stub.row_id) or {}
    header = {
        "id": stub.row_id,
        "twin": twin_id,
        "columns": list(columns),
        "full": _digest(row),
        "stub": _digest(stubbed),
    }
    metadata = [{"display_metadata": each.get("display_metadata")} for each in (row, stubbed)]
    undo.add(STUB, session_id, Tally(1), header, metadata)


def _patch_config(
    conn: Connection, session_id: str, patch: dict[str, Any], undo: UndoWriter
) -> None:
    before = conn.raw("SELECT model_config FROM sessions WHERE id = ?", (session_id,))
    stored = json_object(before[0]["model_config"])
    changes = {key: value for key, value in patch.items() if stored.get(key) != value}
    if not changes:
        return
    sessions.patch_model_config(conn, session_id, changes)
    after = sessions.model_config(conn, session_id)
    undo.add(REARM, session_id, Tally(), {"after": after, "patch": changes}, before)


def restore_stub(conn: Connection, record: Record) -> Restored:
    """Give a row its full text back, but only while it is live and holds our stub."""
    header = record.header
    row = rows.fetch(conn, header["id"])
    twin = rows.fetch(conn, header["twin"])
    if row and _digest(row) == header["full"]:
        return Restored()
    if row is None or twin is None or row["active"] == 0:
        return _CHANGED_SINCE
    is_same_message = rows.digest(row, _IDENTIFYING) == rows.digest(twin, _IDENTIFYING)
    if not (is_same_message and _is_still(row, header["stub"]) and _is_still(twin, header["full"])):
        return _CHANGED_SINCE

    columns = {column: twin[column] for column in header["columns"]}
    columns |= _metadata_to_restore(row, record)
    identity = None
    if row.get("display_identity"):
        identity = twin.get("display_identity") or display_identity(conn.features, twin)
    order = row.get("display_order")
    if order != twin.get("display_order"):
        order = _order_when_whole(conn, row, twin["id"])
    row_edits.overwrite(conn, row["id"], columns, identity, order)
    trigrams.copy_form(conn, twin["id"], row["id"])
    row_edits.delete(conn, [twin["id"]])
    return Restored(rows=1)


def _is_still(row: Raw, digest: str) -> bool:
    return _digest(row) == digest or has_text_marker(row)


def _metadata_to_restore(row: Raw, record: Record) -> Raw:
    """Takes back our model_only flag, if we set one. A reaction that was added since stays."""
    before, after = (version["display_metadata"] for version in record.rows)
    if before == after:
        return {}
    if row["display_metadata"] == after:
        return {"display_metadata": before}
    metadata = json_object(row["display_metadata"])
    metadata.pop("model_only", None)
    return {"display_metadata": encode_cell("display_metadata", metadata or None)}


def _order_when_whole(conn: Connection, row: Raw, twin_id: int) -> int | None:
    """An upgrade gives the stub a place of its own in the history.

    With its full text back, the row belongs with its earlier copies.
    """
    if row.get("display_order") is None:
        return None
    features = conn.features
    query = f"""
        SELECT m.display_order FROM messages twin CROSS JOIN messages m {features.by_time}
        WHERE twin.id = ? AND m.session_id = twin.session_id AND m.timestamp = twin.timestamp
          AND m.id <> twin.id AND {features.visible()} AND {alike(PLAIN_KEY, "m", "twin")}"""
    orders: list[int] = [row["display_order"], *conn.column(query, (twin_id,))]
    if not all(isinstance(order, int) for order in orders):
        return None
    return min(orders)


def restore_rearm(conn: Connection, record: Record) -> Restored:
    """Take back our patch of model_config, if it is still there. Hermes's later keys stay."""
    (before,) = record.rows
    patch = record.header["patch"]
    stored = conn.one("SELECT model_config FROM sessions WHERE id = ?", (record.key,))
    current = rows.text_of(stored)
    if current == record.header["after"]:
        rows.update(conn, "sessions", record.key, before)
    elif current is not None and _holds_patch(json_object(current), patch):
        earlier = json_object(rows.text_of(before["model_config"]))
        sessions.patch_model_config(conn, record.key, {key: earlier.get(key) for key in patch})
    return Restored()


def _holds_patch(config: dict[str, Any], patch: dict[str, Any]) -> bool:
    return all(config.get(key) == value for key, value in patch.items())
