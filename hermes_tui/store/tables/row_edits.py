"""Change, delete and put back messages, and leave the display columns and trigram index right."""

from collections.abc import Mapping, Sequence

from hermes_tui.store.indexes import trigrams
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw

# FTS5 writes a segment for each statement, and then spends our write lock on merging them.
_ROWS_PER_INSERT = 25
# Each shape of statement is cached with its values, so rows larger than this go one by one.
_SMALL_BYTES = 500_000
_FILLED_BY_TRIGGERS = ("display_order", "message_uid")  # where an insert leaves them NULL


def overwrite(
    conn: Connection, row_id: int, columns: Raw, identity: bytes | None, order: int | None
) -> None:
    """Change a row under its own id, and keep its peers' places in the history."""
    display = conn.features.fit_message({"display_identity": identity, "display_order": order})
    forms = trigrams.prepare_removal(conn, [row_id])
    if conn.features.update_clears_peers:
        # The trigger finds the peers by the row's old identity, so that goes first.
        rows.update(conn, "messages", row_id, {"display_identity": None})
        rows.update(conn, "messages", row_id, columns)
        rows.update(conn, "messages", row_id, display)
    else:
        rows.update(conn, "messages", row_id, columns | display)
    trigrams.restate(conn, forms)


def delete(conn: Connection, ids: Sequence[int]) -> None:
    """Delete rows, without letting Hermes's trigger move the other copies of their messages."""
    chosen = (rows.listed(ids),)
    trigrams.prepare_removal(conn, ids)
    if conn.features.delete_moves_peers:
        conn.execute(f"UPDATE messages SET display_identity = NULL WHERE id {rows.IN_LIST}", chosen)
    conn.execute(f"DELETE FROM messages WHERE id {rows.IN_LIST}", chosen)


def put_back(conn: Connection, messages: Sequence[Raw], forms: Mapping[int, bool]) -> None:
    """Insert messages under their own ids, with the trigram entries in `forms` as they were."""
    ordered = sorted(map(conn.features.fit_message, messages), key=lambda row: int(row["id"]))
    step = 1
    if sum(map(rows.size_of, ordered)) < _SMALL_BYTES:
        step = _ROWS_PER_INSERT
    for start in range(0, len(ordered), step):
        rows.insert(conn, "messages", *ordered[start : start + step])
    for row in ordered:
        were_null = [name for name in _FILLED_BY_TRIGGERS if name in row and row[name] is None]
        rows.update(conn, "messages", row["id"], dict.fromkeys(were_null))
    trigrams.restate(conn, forms)
