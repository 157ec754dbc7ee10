"""Give re-stamped copies their message's first timestamp, which makes them exact copies, and take that back."""

from collections.abc import Iterator
from dataclasses import dataclass

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Counts, Restored
from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.hermes.features import DISPLAY, PLAIN_KEY, alike
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.messages import display_identity

KIND = "timestamps"
_MENDED = ("timestamp", *DISPLAY)


@dataclass
class MendCounts(Counts):
    mended: int = 0


def mend(conn: Connection, undo: UndoWriter, copy_map: CopyMap) -> Iterator[Change]:
    """Newest first. A copy is recognised by the rows before it, so a run that is stopped leaves the rest findable."""
    restamped = [at for at, row_id in enumerate(copy_map.ids) if row_id in copy_map.originals]
    before: list[Raw] = []
    size = staying = 0
    for number, at in enumerate(sorted(restamped, key=copy_map.ids.__getitem__, reverse=True), 1):
        row_id = copy_map.ids[at]
        before.append(_mend_row(conn, row_id, copy_map.originals[row_id], copy_map.leaders[at]))
        size += copy_map.sizes[at]
        staying += not copy_map.equals[at]
        if len(before) >= RECORD_ROWS or size >= RECORD_BYTES or number == len(restamped):
            undo.add(KIND, copy_map.session_id, Tally(), {}, before)
            yield Change(counts=MendCounts(staying), work=len(before))
            before, size, staying = [], 0, 0


def _mend_row(conn: Connection, row_id: int, original_id: int, leader_id: int) -> Raw:
    """Returns what undo needs."""
    row = rows.fetch(conn, row_id) or {}
    timestamp = _checked_timestamp(conn, row_id, original_id)
    identity = order = None
    if (
        row.get("display_identity") is not None
    ):  # without one, Hermes works out both on its next read
        identity = display_identity(conn.features, row | {"timestamp": timestamp})
        order = _slot(conn, leader_id, identity)
    changes = conn.total_changes
    row_edits.overwrite(conn, row_id, {"timestamp": timestamp}, identity, order)
    if conn.total_changes - changes > 1:  # SQLite counts what triggers change too
        after = rows.fetch(conn, row_id) or {}
        if any(
            after.get(column) != value for column, value in row.items() if column not in _MENDED
        ):
            raise CheckFailedError(f"more than the timestamp of row {row_id} had changed")
    return {"id": row_id, "_mended": timestamp} | {
        column: row[column] for column in conn.features.present(_MENDED)
    }


def _checked_timestamp(conn: Connection, row_id: int, original_id: int) -> float:
    """Asks the store itself, so as not to lean on the rule that chose the row."""
    features = conn.features
    same_text = alike(tuple(column for column in PLAIN_KEY if column != "timestamp"), "other", "m")
    found = conn.all(
        f"""SELECT original.timestamp, {features.live()} AND EXISTS (
                SELECT 1 FROM messages other {features.by_time}
                WHERE other.session_id = m.session_id AND other.timestamp = original.timestamp
                  AND {features.live("other")} AND {same_text})
            FROM messages m CROSS JOIN messages original
            WHERE m.id = ? AND original.id = ? AND original.id < m.id AND NOT {features.live("original")}
              AND {alike(("session_id", "role", "tool_call_id"), "m", "original")}""",
        (row_id, original_id),
    )
    if not found:
        raise CheckFailedError(f"row {row_id} is no copy of row {original_id}")
    timestamp, joins_another = found[0]
    if joins_another:
        raise CheckFailedError(f"row {row_id} and another live message would have become one")
    return float(timestamp)


def _slot(conn: Connection, leader_id: int, identity: bytes | None) -> int | None:
    """Where history shows the message: with its first copy, which may itself be waiting to be mended."""
    slot: int | None = conn.one(
        """SELECT min(leader.display_order, ifnull((
                      SELECT min(display_order) FROM messages
                      WHERE session_id = leader.session_id AND display_identity = ? AND (active = 1 OR compacted = 1)
                  ), leader.display_order))
           FROM messages leader WHERE leader.id = ?""",
        (identity, leader_id),
    )
    return slot


def restore(conn: Connection, record: Record) -> Restored:
    """Only where the row still has the timestamp that we gave it."""
    query = f"SELECT timestamp, {conn.features.column('display_identity')} FROM messages m WHERE id = ? AND session_id = ?"
    for before in reversed(record.rows):
        for timestamp, identity in conn.all(query, (before["id"], record.key)):
            if timestamp == before["_mended"]:
                # Where Hermes has yet to work the display columns out, or had not then, they are left to it.
                display = [before.get(column) if identity else None for column in DISPLAY]
                row_edits.overwrite(
                    conn, before["id"], {"timestamp": before["timestamp"]}, *display
                )
    return Restored()
