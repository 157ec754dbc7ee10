"""Delete redundant rows, check that nothing changed for it, and put them back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Restored
from hermes_tui.store.copies import mending
from hermes_tui.store.copies.copy_map import CopyMap, todo_anchors
from hermes_tui.store.hermes.features import (
    DISPLAY,
    FLAGS,
    PLAIN_KEY,
    UIDS,
    Features,
    State,
    alike,
    quoted,
)
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import row_edits

KIND = "copies"
_OWN = (*FLAGS, *DISPLAY, *UIDS)  # the columns in which a copy may differ freely from its equal


@dataclass(frozen=True)
class Batch:
    equals: dict[int, int]  # each row to delete, and the kept row that covers it
    kept: list[int]  # all kept copies of the same messages
    bytes: int


def _batches(copy_map: CopyMap) -> Iterator[Batch]:
    """In id order within a message, so that a representative goes last and history holds after every batch."""
    chosen: list[int] = []
    size = 0
    for at in copy_map.redundant():
        chosen.append(at)
        size += copy_map.sizes[at]
        if len(chosen) >= RECORD_ROWS or size >= RECORD_BYTES:
            yield _batch(copy_map, chosen)
            chosen, size = [], 0
    if chosen:
        yield _batch(copy_map, chosen)


def _batch(copy_map: CopyMap, chosen: list[int]) -> Batch:
    leaders = {copy_map.leaders[at] for at in chosen}
    around = copy_map.moment_around(chosen[0], chosen[-1])
    kept = [
        copy_map.ids[at]
        for at in around
        if not copy_map.equals[at] and copy_map.leaders[at] in leaders
    ]
    return Batch(
        {copy_map.ids[at]: copy_map.equals[at] for at in chosen},
        kept,
        sum(copy_map.sizes[at] for at in chosen),
    )


class _Message(NamedTuple):
    """What history shows as one."""

    plain_key: str
    model_only: int
    display_kind: str


class _Seen(NamedTuple):
    """A row as the check sees it."""

    id: int
    state: int
    message: _Message
    shows: object  # equal for rows that look the same when shown
    small: Raw


def _observe(conn: Connection, ids: list[int]) -> dict[int, _Seen]:
    """By digest, so that the check does not lean on the comparisons that chose the rows."""
    features = conn.features
    own = features.present(_OWN)

    def see(raw: Raw) -> _Seen:
        key = rows.digest(raw, ("session_id", *PLAIN_KEY))
        message = _Message(key, raw["_hidden"], repr(raw.get("display_kind")))
        small = {column: raw[column] for column in own}
        return _Seen(
            raw["id"], raw["_state"], message, key + rows.digest(raw, features.compared), small
        )

    query = f"""
        SELECT m.*, {features.state()} AS _state, {features.model_only()} AS _hidden
        FROM messages m WHERE m.id {rows.IN_LIST}"""
    return {seen.id: seen for seen in conn.map_raw(see, query, (rows.listed(ids),))}


def _history(seen: list[_Seen], by_representative: bool) -> list[object]:
    """What Hermes shows: one row per message, placed by its first copy (or, before 0.21.5, by the one shown)."""
    first: dict[object, int] = {}
    shown: dict[object, _Seen] = {}
    for row in sorted(seen, key=lambda row: row.id):
        if row.state != State.WITHDRAWN:
            first.setdefault(row.message, row.id)
            if row.state <= shown.get(row.message, row).state:
                shown[row.message] = row
    return [
        (first[key], row.id if by_representative else 0, row.state, row.shows)
        for key, row in shown.items()
    ]


def _claims(conn: Connection, batch: Batch) -> list[Raw]:
    """For each doomed row: whether its equal covers it, where it is NULL instead, and its own small columns."""
    features = conn.features
    compared = [quoted(column) for column in features.compared]
    covered = " AND ".join(
        f"(m.{column} IS NULL OR m.{column} IS kept.{column})" for column in compared
    )
    gaps = " || ".join(
        f"iif(m.{column} IS NULL AND kept.{column} IS NOT NULL, '{number} ', '')"
        for number, column in enumerate(compared)
    )
    query = f"""
        SELECT m.id, {", ".join(f"m.{column}" for column in features.present(_OWN))},
               {features.state()} AS _state, {features.model_only()} AS _hidden, '' || {gaps or "''"} AS _gaps,
               {alike(("session_id", *PLAIN_KEY), "m", "kept")} AND {covered or 1} AS _covered
        FROM json_each(?) pair
        CROSS JOIN messages m ON m.id = CAST(pair.key AS INTEGER) CROSS JOIN messages kept ON kept.id = pair.value"""
    return conn.raw(
        query, ("{" + ",".join(f'"{copy}":{equal}' for copy, equal in batch.equals.items()) + "}",)
    )


def remove_copies(conn: Connection, undo: UndoWriter, copy_map: CopyMap) -> Iterator[Change]:
    """Mend the re-stamped copies of a session, and then delete its redundant rows."""
    yield from mending.mend(conn, undo, copy_map)
    anchors = set(todo_anchors(conn, copy_map.session_id, copy_map.todos))
    for batch in _batches(copy_map):
        if not anchors.isdisjoint(batch.equals):
            raise CheckFailedError("the todo list would have changed")
        _remove(conn, copy_map.session_id, batch, undo)
        yield Change(rows=len(batch.equals), removed_ids=list(batch.equals))


def _remove(conn: Connection, session_id: str, batch: Batch, undo: UndoWriter) -> None:
    features = conn.features
    kept = _observe(conn, batch.kept)
    claims = _claims(conn, batch)
    if len(claims) != len(batch.equals):
        raise CheckFailedError("a row had gone")
    doomed, differences = [], []
    for claim in claims:
        equal = kept.get(batch.equals[claim["id"]])
        if (
            not equal
            or not claim["_covered"]
            or claim["_state"] == State.LIVE
            or equal.state == State.WITHDRAWN
        ):
            raise CheckFailedError(f"row {claim['id']} had no equal left")
        gaps = [features.compared[int(number)] for number in claim["_gaps"].split()]
        if claim["_state"] == State.ARCHIVED and (
            "display_kind" in gaps or claim["_hidden"] != equal.message.model_only
        ):
            raise CheckFailedError(f"row {claim['id']} is shown differently from its equal")
        doomed.append(
            _Seen(claim["id"], claim["_state"], equal.message, gaps or equal.shows, equal.small)
        )
        own = {
            column: claim[column] for column, value in equal.small.items() if claim[column] != value
        }
        flags = {flag: claim[flag] for flag in FLAGS}
        differences.append(
            {"id": claim["id"], "_equal": equal.id} | flags | own | dict.fromkeys(gaps)
        )
    if undo.enabled:
        marks = {
            str(i): _marks(str(kept[i].shows), kept[i].small) for i in set(batch.equals.values())
        }
        header = {"compared": features.compared, "equals": marks}
        undo.add(KIND, session_id, Tally(len(claims), batch.bytes), header, differences)

    changes = conn.total_changes
    row_edits.delete(conn, list(batch.equals))

    # SQLite counts what triggers change too, so with an exact count there is no need to read the kept rows again.
    nothing_else = conn.total_changes - changes == len(batch.equals) and kept.keys().isdisjoint(
        batch.equals
    )
    after = kept if nothing_else else _observe(conn, batch.kept)
    if after != kept:
        raise CheckFailedError("a row that was to stay had changed")
    by_representative = not features.has_display_index
    if _history([*kept.values(), *doomed], by_representative) != _history(
        [*after.values()], by_representative
    ):
        raise CheckFailedError("the history would have changed")


def _marks(shows: str, small: Raw) -> list[str]:
    """Short digests of an equal: of what it says, and of its display columns."""
    return [rows.digest({"shows": shows}, ["shows"])[:16], rows.digest(small, DISPLAY)[:6]]


def restore(conn: Connection, record: Record) -> Restored:
    present = rows.existing(conn, [row["id"] for row in record.rows])
    absent = [difference for difference in record.rows if difference["id"] not in present]
    rebuilt = (
        _rebuilt(conn.features, record, row, rows.fetch(conn, row["_equal"])) for row in absent
    )
    restored = [row for row in rebuilt if row is not None]
    forms = trigrams.forms(conn, [row["_equal"] for row in restored])
    row_edits.put_back(
        conn,
        restored,
        {row["id"]: forms[row["_equal"]] for row in restored if row["_equal"] in forms},
    )
    return Restored(
        len(restored),
        len(absent) - len(restored),
        "the row that they copied has changed or is gone",
    )


def _rebuilt(features: Features, record: Record, difference: Raw, equal: Raw | None) -> Raw | None:
    if equal is None:
        return None
    shows = rows.digest(equal, ("session_id", *PLAIN_KEY)) + rows.digest(
        equal, record.header["compared"]
    )
    said, placed = _marks(shows, equal)
    said_then, placed_then = record.header["equals"][str(equal["id"])]
    undone_since = equal["active"] == 0 and equal["compacted"] != 1 and difference["compacted"] == 1
    if said != said_then or undone_since:
        return None
    current = (
        {column: equal[column] for column in features.present(DISPLAY)}
        if placed != placed_then
        else {}
    )
    return equal | difference | current
