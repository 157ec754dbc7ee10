"""The prune job's rows: write stubs with an undo record, and take them back."""

from typing import Any

from hermes_tui.errors import PruneRowStaleError
from hermes_tui.store.features import PLAIN_KEY
from hermes_tui.store.pruning.rewrite import delete_quietly, overwrite, rewrite_row
from hermes_tui.store.sizes.usage import Tally
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.messages import decode_cell, display_identity, encode_cell
from hermes_tui.store.undo_file import Record, UndoWriter
from hermes_tui.text import json_object

STUB, REARM = "stub", "rearm"
_SAID = ("session_id", *PLAIN_KEY, "api_content")


def content_mark(content: object) -> str:
    """Lets a plan remember a body without holding it."""
    return rows.digest({"content": encode_cell("content", content)}, ["content"])


def write_stub(conn: Connection, session_id: str, row_id: int, mark: str, values: Raw, undo: UndoWriter) -> None:
    row = rows.fetch(conn, row_id)
    if row is None or row["active"] == 0 or content_mark(decode_cell("content", row["content"])) != mark:
        raise PruneRowStaleError(f"Row {row_id} has changed since the preview.", "Run the prune again.")
    columns = {column: encode_cell(column, value) for column, value in values.items() if column in row}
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


def write_rearm(conn: Connection, session_id: str, patch: dict[str, Any], undo: UndoWriter) -> None:
    before = conn.raw("SELECT model_config FROM sessions WHERE id = ?", (session_id,))
    sessions.patch_model_config(conn, session_id, patch)
    after = sessions.model_config(conn, session_id)
    undo.add(REARM, session_id, Tally(), {"after": after, "patch": patch}, before)


def restore_stub(conn: Connection, record: Record) -> tuple[int, int]:
    """Only while the row is live and holds our stub. Returns rows restored and rows passed over."""
    header = record.header
    row, twin = rows.fetch(conn, header["id"]), rows.fetch(conn, header["twin"])
    if row and rows.digest(row, _SAID) == header["full"]:
        return 0, 0
    if not (row and twin and row["active"] != 0):
        return 0, 1
    if (rows.digest(row, _SAID), rows.digest(twin, _SAID)) != (header["stub"], header["full"]):
        return 0, 1
    columns = {column: twin[column] for column in header["columns"]}
    before, after = (version["display_metadata"] for version in record.rows)
    if before != after:  # we flagged the stub; a reaction added since then stays
        now = row["display_metadata"]
        rest = {key: value for key, value in json_object(now).items() if key != "model_only"}
        columns["display_metadata"] = before if now == after else encode_cell("display_metadata", rest or None)
    identity = twin.get("display_identity") or display_identity(conn.features, twin)
    overwrite(conn, row, columns, identity if row.get("display_identity") else None)
    delete_quietly(conn, [twin["id"]])
    return 1, 0


def restore_rearm(conn: Connection, record: Record) -> tuple[int, int]:
    """Only where the mark is still ours; keys that Hermes has set since then stay."""
    header, (before,) = record.header, record.rows
    now = rows.text_of(conn.one("SELECT model_config FROM sessions WHERE id = ?", (record.key,)))
    if now == header["after"]:
        rows.update(conn, "sessions", record.key, before)
    elif header["patch"].items() <= json_object(now).items():
        earlier = json_object(rows.text_of(before["model_config"]))
        sessions.patch_model_config(conn, record.key, {key: earlier.get(key) for key in header["patch"]})
    return 0, 0
