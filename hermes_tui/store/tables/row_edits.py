"""Change, delete and put back message rows, without upsetting Hermes's display columns or the trigram index."""

from collections.abc import Mapping, Sequence

from hermes_tui.store.indexes import trigrams
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw

DISPLAY_DELETE_TRIGGER = "messages_display_identity_delete"
DISPLAY_UPDATE_TRIGGER = "messages_display_identity_update"
DISPLAY_TRIGGERS = (DISPLAY_DELETE_TRIGGER, DISPLAY_UPDATE_TRIGGER)
_ROWS_PER_INSERT = (
    25  # FTS5 writes a segment for each statement, and then spends our write lock on merging them
)
_SMALL_BYTES = (
    500_000  # each shape of statement is cached with its values, so larger rows go one by one
)


def overwrite(
    conn: Connection, row_id: int, columns: Raw, identity: bytes | None, order: int | None
) -> None:
    """Change a row under its own id, and keep the display slots of its peers."""
    display = (
        {"display_identity": identity, "display_order": order}
        if conn.features.has_display_index
        else {}
    )
    forms = trigrams.prepare_removal(conn, [row_id])
    if DISPLAY_UPDATE_TRIGGER in conn.features.schema:
        # The trigger clears the display columns of every row with the old identity. With none, it finds no peers.
        for values in ({"display_identity": None}, columns, display):
            rows.update(conn, "messages", row_id, values)
    else:
        rows.update(conn, "messages", row_id, columns | display)
    trigrams.restate(conn, forms)


def delete(conn: Connection, ids: Sequence[int]) -> None:
    """Without letting Hermes's trigger move the slots of their peers."""
    chosen = (rows.listed(ids),)
    trigrams.prepare_removal(conn, ids)
    if DISPLAY_DELETE_TRIGGER in conn.features.schema:
        conn.execute(f"UPDATE messages SET display_identity = NULL WHERE id {rows.IN_LIST}", chosen)
    conn.execute(f"DELETE FROM messages WHERE id {rows.IN_LIST}", chosen)


def put_back(conn: Connection, messages: Sequence[Raw], forms: Mapping[int, bool]) -> None:
    """Insert messages under their own ids, with the trigram entries in `forms` as they were."""
    known = (
        {c: value for c, value in row.items() if c in conn.features.message_columns}
        for row in messages
    )
    ordered = sorted(known, key=lambda row: int(row["id"]))
    step = _ROWS_PER_INSERT if sum(map(rows.size_of, ordered)) < _SMALL_BYTES else 1
    for start in range(0, len(ordered), step):
        rows.insert(conn, "messages", *ordered[start : start + step])
    for row in ordered:
        filled_by_trigger = [
            column for column in ("display_order", "message_uid") if row.get(column, 0) is None
        ]
        rows.update(conn, "messages", row["id"], dict.fromkeys(filled_by_trigger))
    trigrams.restate(conn, forms)
