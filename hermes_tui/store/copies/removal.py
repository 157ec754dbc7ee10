"""Delete copies, check that nothing changed for it, and put them back.

The checks read the store again and compare in ways of their own, so that they do not lean on the
rule that chose the rows.
"""

import json
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Restored
from hermes_tui.store.copies import mending
from hermes_tui.store.copies.batches import in_batches
from hermes_tui.store.copies.copy_map import CopyMap, todo_anchors
from hermes_tui.store.hermes.columns import DISPLAY, FLAGS, PLAIN_KEY, UIDS
from hermes_tui.store.hermes.features import Features, State, alike, quoted
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.markers import has_text_marker
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits

KIND = "copies"
_OWN = (*FLAGS, *DISPLAY, *UIDS)  # the columns in which a copy may differ freely from its equal
_MESSAGE_KEY = ("session_id", *PLAIN_KEY)
# Plain numbers compare faster than members of an enum.
_LIVE = int(State.LIVE)
_UNDONE = int(State.WITHDRAWN)


class _Batch(NamedTuple):
    equals: dict[int, int]  # each row to delete, and the kept row that covers it
    kept: list[int]  # all kept copies of the same messages
    bytes: int


class _Message(NamedTuple):
    """What Hermes's history shows as one."""

    key: str  # a digest
    model_only: int
    display_kind: str


class _CheckedRow(NamedTuple):
    id: int
    state: int
    message: _Message
    appearance: str  # equal for rows that look the same when shown
    own: Raw  # the values of _OWN


class _Compared(NamedTuple):
    """A row that is about to be deleted, beside its equal."""

    id: int
    state: int
    model_only: int
    active: object
    compacted: object
    has_same_key: bool
    # The numbers of the compared columns in which only the equal has a value. None if the row
    # holds something that its equal does not.
    gaps: str | None
    differs_only_in_flags: bool  # of its _OWN columns, and those flags are no text


def remove_copies(conn: Connection, undo: UndoWriter, copy_map: CopyMap) -> Iterator[Change]:
    """Mend the re-stamped copies of a session, and then delete its copies."""
    yield from mending.mend(conn, undo, copy_map)
    anchors = set(todo_anchors(conn, copy_map.session_id, copy_map.todos))
    # The copies of a message come in id order. So the one that Hermes shows goes last, and its
    # history is the same after every batch.
    for positions in in_batches(copy_map, copy_map.redundant()):
        batch = _batch_of(copy_map, positions)
        if not anchors.isdisjoint(batch.equals):
            raise CheckFailedError("the todo list would have changed")
        _remove(conn, copy_map.session_id, batch, undo)
        yield Change(rows=len(batch.equals), removed_ids=list(batch.equals))


def _batch_of(copy_map: CopyMap, positions: list[int]) -> _Batch:
    messages = {copy_map.first_copies[position] for position in positions}
    kept = []
    for position in copy_map.moment_around(positions[0], positions[-1]):
        if not copy_map.equals[position] and copy_map.first_copies[position] in messages:
            kept.append(copy_map.ids[position])
    equals = {copy_map.ids[position]: copy_map.equals[position] for position in positions}
    return _Batch(equals, kept, sum(copy_map.sizes[position] for position in positions))


def _remove(conn: Connection, session_id: str, batch: _Batch, undo: UndoWriter) -> None:
    kept = _read_kept(conn, batch.kept)
    compared = _compare_with_equals(conn, batch)
    copies = [_checked_copy(conn.features, row, kept.get(batch.equals[row.id])) for row in compared]
    if undo.enabled:
        marks = {}
        for row_id in set(batch.equals.values()):
            marks[str(row_id)] = _marks(kept[row_id].appearance, kept[row_id].own)
        header = {"compared": conn.features.compared, "equals": marks}
        differences = [_difference(conn, row, kept[batch.equals[row.id]]) for row in compared]
        undo.add(KIND, session_id, Tally(len(copies), batch.bytes), header, differences)

    changes = conn.total_changes
    row_edits.delete(conn, list(batch.equals))

    # SQLite also counts what triggers change. If it counts only our rows, no other has changed.
    has_exact_count = conn.total_changes - changes == len(batch.equals)
    only_copies_changed = has_exact_count and kept.keys().isdisjoint(batch.equals)
    if not only_copies_changed and _read_kept(conn, batch.kept) != kept:
        raise CheckFailedError("a row that was to stay had changed")
    before = [*kept.values(), *copies]
    if _history(conn.features, before) != _history(conn.features, kept.values()):
        raise CheckFailedError("the history would have changed")


def _read_kept(conn: Connection, ids: list[int]) -> dict[int, _CheckedRow]:
    features = conn.features
    own_columns = features.present(_OWN)

    def checked(raw: Raw) -> _CheckedRow:
        key = rows.digest(raw, _MESSAGE_KEY)
        message = _Message(key, raw["_model_only"], repr(raw.get("display_kind")))
        appearance = key + rows.digest(raw, features.compared)
        own = {column: raw[column] for column in own_columns}
        return _CheckedRow(raw["id"], raw["_state"], message, appearance, own)

    query = f"""
        SELECT m.*, {features.state()} AS _state, {features.model_only()} AS _model_only
        FROM messages m WHERE m.id {rows.IN_LIST}"""
    return {row.id: row for row in conn.map_raw(checked, query, (rows.listed(ids),))}


def _compare_with_equals(conn: Connection, batch: _Batch) -> list[_Compared]:
    features = conn.features
    covered = ["1"]
    gaps = ["''"]
    for number, column in enumerate(map(quoted, features.compared)):
        covered.append(f"(m.{column} IS NULL OR m.{column} IS kept.{column})")
        gaps.append(f"iif(m.{column} IS NULL AND kept.{column} IS NOT NULL, '{number} ', '')")
    same_own = alike(features.present((*DISPLAY, *UIDS)), "m", "kept") or "1"
    # Nearly every copy is the same in all columns, which takes one look at each to see.
    query = f"""
        SELECT m.id, {features.state()}, {features.model_only()}, m.active, m.compacted,
               {alike(_MESSAGE_KEY, "m", "kept")},
               CASE WHEN {alike(features.compared, "m", "kept") or "1"} THEN ''
                    WHEN {" AND ".join(covered)} THEN {" || ".join(gaps)} END,
               {same_own} AND typeof(m.active) <> 'text' AND typeof(m.compacted) <> 'text'
        FROM json_each(?) pair
        CROSS JOIN messages m ON m.id = CAST(pair.key AS INTEGER)
        CROSS JOIN messages kept ON kept.id = pair.value"""
    compared = list(map(_Compared._make, conn.all(query, (json.dumps(batch.equals),))))
    if len(compared) != len(batch.equals):
        raise CheckFailedError("a row had gone")
    return compared


def _gap_columns(features: Features, row: _Compared) -> list[str]:
    if not row.gaps:
        return []
    return [features.compared[int(number)] for number in row.gaps.split()]


def _checked_copy(features: Features, row: _Compared, equal: _CheckedRow | None) -> _CheckedRow:
    """Raises unless its equal still covers the row."""
    is_covered = row.has_same_key and row.gaps is not None and row.state != _LIVE
    if not is_covered or equal is None or equal.state == _UNDONE:
        raise CheckFailedError(f"row {row.id} had no equal left")
    gaps = _gap_columns(features, row)
    is_shown_alike = "display_kind" not in gaps and row.model_only == equal.message.model_only
    if row.state != _UNDONE and not is_shown_alike:
        raise CheckFailedError(f"row {row.id} is shown differently from its equal")
    appearance = equal.appearance
    if gaps:
        appearance += f" without {gaps}"
    return _CheckedRow(row.id, row.state, equal.message, appearance, equal.own)


def _difference(conn: Connection, row: _Compared, equal: _CheckedRow) -> Raw:
    """How a copy differs from its equal. That is all that the undo file keeps of it."""
    difference = {
        "id": row.id,
        "_equal": equal.id,
        "active": row.active,
        "compacted": row.compacted,
    }
    if not row.differs_only_in_flags:
        query = f"SELECT {', '.join(equal.own)} FROM messages WHERE id = ?"
        for column, value in conn.raw(query, (row.id,))[0].items():
            if column in FLAGS or value != equal.own[column]:
                difference[column] = value
    for column in _gap_columns(conn.features, row):
        difference[column] = None
    return difference


def _history(features: Features, checked: Iterable[_CheckedRow]) -> list[object]:
    """What Hermes shows of these rows: of each message the live row, or else the newest."""
    first_ids: dict[_Message, int] = {}
    shown: dict[_Message, _CheckedRow] = {}
    for row in sorted(checked, key=attrgetter("id")):
        if row.state == _UNDONE:
            continue
        first_ids.setdefault(row.message, row.id)
        if row.state <= shown.get(row.message, row).state:
            shown[row.message] = row

    history: list[object] = []
    for message, row in shown.items():
        place = [first_ids[message]]
        if not features.has_display_index:  # such a Hermes also orders by the row that it shows
            place.append(row.id)
        history.append((place, row.state, row.appearance))
    return history


def _marks(appearance: str, own: Raw) -> list[str]:
    """Short digests of an equal, for the undo file: of what it says, and of its place."""
    return [rows.digest({"shows": appearance}, ["shows"])[:16], rows.digest(own, DISPLAY)[:6]]


def restore(conn: Connection, record: Record) -> Restored:
    present = rows.existing(conn, [row["id"] for row in record.rows])
    absent = [difference for difference in record.rows if difference["id"] not in present]
    restored = []
    for difference in absent:
        row = _rebuild(conn, record, difference)
        if row is not None:
            restored.append(row)

    # A copy goes into the substring index in the same form as its equal.
    forms_of_equals = trigrams.forms(conn, [row["_equal"] for row in restored])
    forms = {}
    for row in restored:
        if row["_equal"] in forms_of_equals:
            forms[row["id"]] = forms_of_equals[row["_equal"]]
    row_edits.put_back(conn, restored, forms)
    reason = "the row that they copied has changed or is gone"
    return Restored(len(restored), len(absent) - len(restored), reason)


def _rebuild(conn: Connection, record: Record, difference: Raw) -> Raw | None:
    """The deleted row, from its equal. None if that is no longer what it was."""
    equal = rows.fetch(conn, difference["_equal"])
    if equal is None:
        return None
    appearance = rows.digest(equal, _MESSAGE_KEY) + rows.digest(equal, record.header["compared"])
    text_now, place_now = _marks(appearance, equal)
    text_then, place_then = record.header["equals"][str(equal["id"])]
    is_undone = equal["active"] == 0 and equal["compacted"] != 1
    is_redacted = has_text_marker(equal) and rows.text_of(equal["session_id"]) == record.key
    has_changed = text_now != text_then and not is_redacted
    if has_changed or (is_undone and difference["compacted"] == 1):
        return None

    row = equal | difference
    if place_now != place_then:  # Hermes has moved the message, and its copies go with it
        for column in conn.features.present(DISPLAY):
            row[column] = equal[column]
    return row
