"""The prune job's rows: write stubs with an undo record, and take them back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_tui.errors import PruneRowStaleError
from hermes_tui.store.changes.change import Change, Counts, Restored
from hermes_tui.store.hermes.features import PLAIN_KEY, alike
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.pruning.rewrite import rewrite_row
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits, sessions
from hermes_tui.store.tables.messages import decode_cell, display_identity, encode_cell
from hermes_tui.text import json_object

STUB, REARM = "stub", "rearm"
_SAID = ("session_id", *PLAIN_KEY, "api_content")
_CHANGED_SINCE = Restored(passed_over=1, why="Hermes has since compacted or changed them")


@dataclass
class PruneCounts(Counts):
    row_ids: list[int] = field(default_factory=list)
    tokens_after: int = 0


class Stub(NamedTuple):
    row_id: int
    mark: str  # of the content that it replaces
    values: Raw


def content_mark(content: object) -> str:
    """Lets a plan remember a body without holding it."""
    return rows.digest({"content": encode_cell("content", content)}, ["content"])


def write_stubs(
    conn: Connection,
    undo: UndoWriter,
    session_id: str,
    stubs: Sequence[Stub],
    patch: dict[str, Any],
    tokens_saved: int,
) -> Iterator[Change]:
    """Keys that `patch` removes from model_config go first, so that a stopped prune leaves no old token count."""
    _patch_config(
        conn, session_id, {key: None for key, value in patch.items() if value is None}, undo
    )
    for stub in stubs:
        _write_stub(conn, session_id, *stub, undo)
        if stub is stubs[-1]:
            _patch_config(conn, session_id, patch, undo)
        yield Change(1, PruneCounts([stub.row_id], -tokens_saved if stub is stubs[-1] else 0))


def _write_stub(
    conn: Connection, session_id: str, row_id: int, mark: str, values: Raw, undo: UndoWriter
) -> None:
    row = rows.fetch(conn, row_id)
    if (
        row is None
        or row["active"] == 0
        or content_mark(decode_cell("content", row["content"])) != mark
    ):
        raise PruneRowStaleError(
            f"Row {row_id} has changed since the preview.", "Run the prune again."
        )
    columns = {
        column: encode_cell(column, value) for column, value in values.items() if column in row
    }
    twin_id = rewrite_row(conn, row, columns)
    stub = rows.fetch(conn, row_id) or {}
    header = {
        "id": row_id,
        "twin": twin_id,
        "columns": list(columns),
        "full": rows.digest(row, _SAID),
        "stub": rows.digest(stub, _SAID),
    }
    metadata = [{"display_metadata": version.get("display_metadata")} for version in (row, stub)]
    undo.add(STUB, session_id, Tally(1), header, metadata)


def _patch_config(
    conn: Connection, session_id: str, patch: dict[str, Any], undo: UndoWriter
) -> None:
    before = conn.raw("SELECT model_config FROM sessions WHERE id = ?", (session_id,))
    known = json_object(before[0]["model_config"])
    if not (patch := {key: value for key, value in patch.items() if known.get(key) != value}):
        return
    sessions.patch_model_config(conn, session_id, patch)
    after = sessions.model_config(conn, session_id)
    undo.add(REARM, session_id, Tally(), {"after": after, "patch": patch}, before)


def restore_stub(conn: Connection, record: Record) -> Restored:
    """Only while the row is live and holds our stub."""
    header = record.header
    row, twin = rows.fetch(conn, header["id"]), rows.fetch(conn, header["twin"])
    if row and rows.digest(row, _SAID) == header["full"]:
        return Restored()
    if not (row and twin and row["active"] != 0):
        return _CHANGED_SINCE
    if (rows.digest(row, _SAID), rows.digest(twin, _SAID)) != (header["stub"], header["full"]):
        return _CHANGED_SINCE
    columns = {column: twin[column] for column in header["columns"]}
    before, after = (version["display_metadata"] for version in record.rows)
    if before != after:  # we flagged the stub; a reaction added since then stays
        now = row["display_metadata"]
        rest = {key: value for key, value in json_object(now).items() if key != "model_only"}
        columns["display_metadata"] = (
            before if now == after else encode_cell("display_metadata", rest or None)
        )
    identity = twin.get("display_identity") or display_identity(conn.features, twin)
    order = row.get("display_order")
    if order != twin.get("display_order"):
        order = _slot_when_whole(conn, row, twin["id"])
    row_edits.overwrite(
        conn, row["id"], columns, identity if row.get("display_identity") else None, order
    )
    trigrams.copy_form(conn, twin["id"], row["id"])
    row_edits.delete(conn, [twin["id"]])
    return Restored(rows=1)


def _slot_when_whole(conn: Connection, row: Raw, twin_id: int) -> int | None:
    """An upgrade gives the stub a slot of its own. With its full text back, it belongs with its earlier copies."""
    if row.get("display_order") is None:
        return None
    features = conn.features
    query = f"""
        SELECT m.display_order FROM messages twin CROSS JOIN messages m {features.by_time}
        WHERE twin.id = ? AND m.session_id = twin.session_id AND m.timestamp = twin.timestamp AND m.id <> twin.id
          AND {features.visible()} AND {alike(PLAIN_KEY, "m", "twin")}"""
    slots = [row["display_order"], *conn.column(query, (twin_id,))]
    return min(slots) if all(isinstance(slot, int) for slot in slots) else None


def restore_rearm(conn: Connection, record: Record) -> Restored:
    """Only where the mark is still ours; keys that Hermes has set since then stay."""
    header, (before,) = record.header, record.rows
    now = rows.text_of(conn.one("SELECT model_config FROM sessions WHERE id = ?", (record.key,)))
    if now == header["after"]:
        rows.update(conn, "sessions", record.key, before)
    elif now is not None and all(
        json_object(now).get(key) == value for key, value in header["patch"].items()
    ):
        earlier = json_object(rows.text_of(before["model_config"]))
        sessions.patch_model_config(
            conn, record.key, {key: earlier.get(key) for key in header["patch"]}
        )
    return Restored()
