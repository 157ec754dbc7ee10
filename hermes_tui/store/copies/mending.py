"""Give re-stamped copies their message's first timestamp, which makes them exact copies."""

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Counts, Restored
from hermes_tui.store.copies.batches import in_batches
from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.copies.walk import KEY_WITHOUT_TIME
from hermes_tui.store.hermes.columns import DISPLAY
from hermes_tui.store.hermes.features import alike
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.messages import display_identity

KIND = "timestamps"
_MENDED = ("timestamp", *DISPLAY)


@dataclass
class MendCounts(Counts):
    mended: int = 0  # of the rows that stay


def mend(conn: Connection, undo: UndoWriter, copy_map: CopyMap) -> Iterator[Change]:
    """Newest first.

    A copy is recognised by the rows before it, so those that a stopped run leaves are found again.
    """
    if not copy_map.originals:
        return
    restamped = [at for at, row_id in enumerate(copy_map.ids) if row_id in copy_map.originals]
    restamped.sort(key=lambda position: copy_map.ids[position], reverse=True)
    for batch in in_batches(copy_map, restamped):
        before = []
        for position in batch:
            row_id = copy_map.ids[position]
            original = copy_map.originals[row_id]
            before.append(_mend_row(conn, row_id, original, copy_map.first_copies[position]))
        undo.add(KIND, copy_map.session_id, Tally(), {}, before)
        staying = sum(not copy_map.equals[position] for position in batch)
        yield Change(counts=MendCounts(staying), work=len(batch))


def _mend_row(conn: Connection, row_id: int, original_id: int, first_copy_id: int) -> Raw:
    """Returns what an undo needs."""
    row = rows.fetch(conn, row_id) or {}
    timestamp = _checked_timestamp(conn, row_id, original_id)
    # For a row without an identity, Hermes works out both display columns on its next read.
    identity = None
    order = None
    if row.get("display_identity") is not None:
        identity = display_identity(conn.features, row | {"timestamp": timestamp})
        order = _slot(conn, first_copy_id, identity)

    changes = conn.total_changes
    row_edits.overwrite(conn, row_id, {"timestamp": timestamp}, identity, order)
    if conn.total_changes - changes > 1:  # SQLite also counts what triggers change
        after = rows.fetch(conn, row_id) or {}
        for column, value in row.items():
            if column not in _MENDED and after.get(column) != value:
                raise CheckFailedError(f"more than the timestamp of row {row_id} had changed")

    old_values = {column: row[column] for column in conn.features.present(_MENDED)}
    return {"id": row_id, "_mended": timestamp, **old_values}


def _checked_timestamp(conn: Connection, row_id: int, original_id: int) -> float:
    """Asks the store itself, so as not to lean on the rule that chose the row."""
    features = conn.features
    query = f"""
        SELECT original.timestamp, {features.live()} AND EXISTS (
            SELECT 1 FROM messages other {features.by_time}
            WHERE other.session_id = m.session_id AND other.timestamp = original.timestamp
              AND {features.live("other")} AND {alike(KEY_WITHOUT_TIME, "other", "m")})
        FROM messages m CROSS JOIN messages original
        WHERE m.id = ? AND original.id = ? AND original.id < m.id
          AND NOT {features.live("original")}
          AND {alike(("session_id", "role", "tool_call_id"), "m", "original")}"""
    answer = conn.all(query, (row_id, original_id))
    if not answer:
        raise CheckFailedError(f"row {row_id} is no copy of row {original_id}")
    timestamp, joins_another = answer[0]
    if joins_another:
        raise CheckFailedError(f"row {row_id} and another live message would have become one")
    return float(timestamp)


def _slot(conn: Connection, first_copy_id: int, identity: bytes | None) -> int | None:
    """Where Hermes shows the message: with its first copy, which may not be mended yet."""
    query = """
        SELECT min(first.display_order, ifnull((
            SELECT min(display_order) FROM messages
            WHERE session_id = first.session_id AND display_identity = ?
              AND (active = 1 OR compacted = 1)), first.display_order))
        FROM messages first WHERE first.id = ?"""
    slot: int | None = conn.one(query, (identity, first_copy_id))
    return slot


def restore(conn: Connection, record: Record) -> Restored:
    """Only where the row still has the timestamp that we gave it."""
    query = f"""
        SELECT timestamp, {conn.features.column("display_identity")} FROM messages m
        WHERE id = ? AND session_id = ?"""
    for before in reversed(record.rows):
        for timestamp, identity in conn.all(query, (before["id"], record.key)):
            if timestamp != before["_mended"]:
                continue
            old_identity = before.get("display_identity")
            old_order = before.get("display_order")
            if not identity:  # Hermes has yet to work out the display columns, and is left to
                old_identity = None
                old_order = None
            old_timestamp = {"timestamp": before["timestamp"]}
            row_edits.overwrite(conn, before["id"], old_timestamp, old_identity, old_order)
    return Restored()
