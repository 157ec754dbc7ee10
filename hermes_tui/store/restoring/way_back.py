"""Compare a saved session with the store, and find how what is missing can go back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from hermes_tui.errors import StoreError
from hermes_tui.store.changes.change import Change, Skip
from hermes_tui.store.changes.restoring import RestoreCounts, restore_records
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.deleting.undeletion import LooseLinks
from hermes_tui.store.hermes.columns import PLAIN_KEY
from hermes_tui.store.ours.saved_sessions import (
    SavedCopy,
    SavedRecord,
    SavedSession,
    read_saved_sessions,
)
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import copying, sessions, transcript
from hermes_tui.store.tables.messages import call_ids, flushed_form
from hermes_tui.units import usable_time

_NEW_ID_ENDING = "_restored"


@dataclass(frozen=True)
class WayBack:
    """What of a saved session can go back into the store, and how."""

    saved: SavedSession
    session_id: str  # in the store; a new one if its own cannot be used
    adds_session: bool = False
    rows_present: int = 0
    rows: int = 0  # that go back
    records: Sequence[SavedRecord] = ()  # if it has none, the rows are added under new ids
    stranded: int = 0  # messages that the store lacks, and that do not fit the rows it has now
    is_outdated: bool = False  # whether the store has rows that are newer than all saved ones

    @property
    def has_work(self) -> bool:
        return self.adds_session or self.rows > 0

    @property
    def bytes(self) -> int:
        if not self.has_work:
            return 0
        return sum(record.entry.bytes for record in self.records or self.saved.records)


def deleted_sessions(conn: Connection) -> set[str]:
    """Those that a delete of ours took, and that have not come back."""
    saved = read_saved_sessions(conn.path).values()
    deleted = [each.id for each in saved if any(copy.file.is_of_delete for copy in each.copies)]
    return {session_id for session_id in deleted if not copying.exists(conn, session_id)}


def id_in_store(conn: Connection, session_id: str) -> str:
    """A current Hermes refuses every turn of a session whose id it has retired."""
    while sessions.is_retired(conn, session_id):
        session_id += _NEW_ID_ENDING
    return session_id


def _free_or_own_id(conn: Connection, saved: SavedSession) -> str:
    session_id = id_in_store(conn, saved.id)
    row = saved.session_row()
    while row and undeletion.is_another_session(conn, session_id, row):
        session_id = id_in_store(conn, session_id + _NEW_ID_ENDING)
    return session_id


def find_ways_back(conn: Connection, saved: Iterable[SavedSession]) -> list[WayBack]:
    """Those that keep their row ids come first, so that no new id can take one of theirs."""
    ways = []
    taken: set[int] = set()
    for session in saved:
        ways.append(find_way_back(conn, session, taken))
    return sorted(ways, key=lambda way: not way.records)


def find_way_back(conn: Connection, saved: SavedSession, taken: set[int]) -> WayBack:
    """`taken` has the row ids that other sessions are about to use, and gains those of this one."""
    session_id = _free_or_own_id(conn, saved)
    keeps_its_id = session_id == saved.id
    if not copying.exists(conn, session_id):
        whole = WayBack(saved, session_id, adds_session=True, rows=saved.rows)
        if keeps_its_id and _reserve_ids(conn, saved.records, taken):
            return replace(whole, records=saved.records)
        return whole

    row_ids = _row_ids(conn, session_id)
    present = WayBack(saved, session_id, rows_present=len(row_ids))
    started_at = usable_time(conn.one("SELECT started_at FROM sessions WHERE id = ?", [session_id]))
    parts = saved.parts_missing_from(set(row_ids), started_at)
    if keeps_its_id and parts and _reserve_ids(conn, parts, taken):
        return replace(present, rows=sum(part.entry.rows for part in parts), records=parts)
    if len(row_ids) < saved.rows and _is_the_start_of(conn, row_ids, saved):
        return replace(present, rows=saved.rows - len(row_ids))

    in_store = {_what_it_says(row) for row in _fetch(conn, row_ids)}
    in_file = set()
    newest_saved_row = 0
    for row in saved.messages():
        newest_saved_row = max(newest_saved_row, row["id"])
        in_file.add(_what_it_says(row))
    is_outdated = max(row_ids, default=0) > newest_saved_row
    return replace(present, stranded=len(in_file - in_store), is_outdated=is_outdated)


def links_from_parents(conn: Connection, ways: Iterable[WayBack]) -> list[undeletion.Link]:
    """Of the sessions that come back, to parents that are in the store by then.

    Deleting a parent clears the link in its children, so only the parent's own copy has it.
    """
    new_ids = {way.saved.id: way.session_id for way in ways if way.adds_session}
    if not new_ids:
        return []
    links = []
    for saved in read_saved_sessions(conn.path).values():
        parent_id = new_ids.get(saved.id) or id_in_store(conn, saved.id)
        if saved.id not in new_ids and not copying.exists(conn, parent_id):
            continue
        for copy in saved.copies:
            if not (copy.has_session_row and copy.file.is_of_delete):
                continue
            with suppress(StoreError):  # the damage of another session must not stop this one
                children = copy.records[0].read().header["children"]
                links += [(new_ids[child], parent_id) for child in children if child in new_ids]
    return links


def is_missing(conn: Connection, saved: SavedSession) -> bool:
    """Whether the store lacks the session, a part that can go back, or what a delete took."""
    try:
        return _is_missing(conn, saved)
    except StoreError:  # a damaged record, which a restore names; it must not hide other sessions
        return True


def _is_missing(conn: Connection, saved: SavedSession) -> bool:
    session_id = _free_or_own_id(conn, saved)
    if not copying.exists(conn, session_id):
        return True
    if saved.main.file.is_last_copy:
        way = find_way_back(conn, saved, set())
        return way.has_work or way.stranded > 0
    if saved.main.has_session_row and sessions.row_count(conn, session_id) >= saved.rows:
        return False
    return find_way_back(conn, saved, set()).has_work


def is_lost_without(conn: Connection, saved: SavedSession, going: Sequence[SavedCopy]) -> bool:
    """Whether only these of its copies hold the session, or one of its messages."""
    staying = [copy for copy in saved.copies if copy not in going]
    session_id = _free_or_own_id(conn, saved)
    if not staying and not copying.exists(conn, session_id):
        return True
    elsewhere = {_what_it_says(row) for row in _fetch(conn, _row_ids(conn, session_id))}
    elsewhere.update(_what_copies_say(staying))
    return not elsewhere.issuperset(_what_copies_say(going))


def _what_copies_say(copies: Iterable[SavedCopy]) -> Iterator[int]:
    for copy in copies:
        for record in copy.records:
            yield from map(_what_it_says, record.messages())


def is_back(conn: Connection, way: WayBack) -> bool:
    """After `put_back`: whether the store has the session, and as many rows as it should."""
    if not copying.exists(conn, way.session_id):
        return False
    return sessions.row_count(conn, way.session_id) >= way.rows_present + way.rows


def is_saved_as_it_is(conn: Connection, saved: SavedSession) -> bool:
    """Whether saving the store's session again would add nothing."""
    saved_row = saved.session_row()
    in_store = conn.raw("SELECT * FROM sessions WHERE id = ?", (saved.id,))
    if saved_row is None or not in_store or not _has_same_values(in_store[0], saved_row):
        return False
    row_ids = set(_row_ids(conn, saved.id))
    is_whole = len(row_ids) == saved.rows
    if not is_whole and not saved.parts_missing_from(row_ids, saved.main.started_at()):
        return False
    for row in saved.messages():
        if row["id"] in row_ids and _has_same_values(rows.fetch(conn, row["id"]) or {}, row):
            row_ids.remove(row["id"])
    return not row_ids


def _has_same_values(row: Raw, saved_row: Raw) -> bool:
    return rows.digest(row, sorted(row)) == rows.digest(saved_row, sorted(saved_row))


def _row_ids(conn: Connection, session_id: str) -> list[int]:
    return conn.column("SELECT id FROM messages WHERE session_id = ? ORDER BY +id", (session_id,))


def _fetch(conn: Connection, row_ids: Iterable[int]) -> Iterator[Raw]:
    return (rows.fetch(conn, row_id) or {} for row_id in row_ids)


def _reserve_ids(conn: Connection, records: Iterable[SavedRecord], taken: set[int]) -> bool:
    """Returns False if another row has one of them."""
    wanted = set()
    for record in records:
        ids = [row["id"] for row in record.messages()]
        if rows.existing(conn, ids) or not taken.isdisjoint(ids):
            return False
        wanted.update(ids)
    taken |= wanted
    return True


def _is_the_start_of(conn: Connection, row_ids: list[int], saved: SavedSession) -> bool:
    """Whether the store's rows are the first of the saved ones.

    They are after a restore under new ids that was stopped, or in a snapshot that was put back.
    """
    for row, saved_row in zip(_fetch(conn, row_ids), saved.messages_in_order(), strict=False):
        if any(row.get(column) != saved_row.get(column) for column in PLAIN_KEY):
            return False
        if (row.get("active") == 0) != (saved_row.get("active") == 0):
            return False
    return True


def _what_it_says(row: Raw) -> int:
    """Equal for the copies of a message, whatever their timestamps, and slimmed or not."""
    content = row.get("content")
    if isinstance(content, bytes | bytearray):
        content = flushed_form(bytes(content))
    role = rows.text_of(row.get("role"))
    answered_call = rows.text_of(row.get("tool_call_id"))
    return hash((role, answered_call, call_ids(row.get("tool_calls")), content))


def put_back(conn: Connection, undo: UndoWriter, way: WayBack) -> Iterator[Change]:
    if not way.records:
        yield from _put_back_under_new_ids(conn, way)
    elif way.adds_session and not way.saved.main.has_session_row:
        yield from restore_records(conn, undo, way.records, undeletion.UNPACKING_HANDLERS)
    else:
        yield from restore_records(conn, undo, way.records, undeletion.HANDLERS)


def _put_back_under_new_ids(conn: Connection, way: WayBack) -> Iterator[Change]:
    """Oldest first, so that a run which is stopped leaves a start that the next one continues."""
    if way.adds_session and not copying.exists(conn, way.session_id):
        yield _add_session(conn, way)
    expected_rows = way.rows_present
    # Hermes keeps a message's place in history as a row id. These rows have their places already.
    slots: dict[int, int] = {}
    messages = way.saved.messages_in_order()
    in_store = _fetch(conn, _row_ids(conn, way.session_id))
    for row, saved_row in zip(in_store, islice(messages, expected_rows), strict=False):
        if saved_row.get("display_order") and row.get("display_order"):
            slots.setdefault(saved_row["display_order"], row["display_order"])
    for part in copying.in_parts(messages, RECORD_ROWS, RECORD_BYTES):
        if sessions.row_count(conn, way.session_id) != expected_rows:
            skip = Skip(way.saved.id, "Hermes wrote to it meanwhile")
            yield Change(counts=RestoreCounts(obstructed=[way.saved.id]), skipped=[skip])
            return
        copying.append_rows(conn, way.session_id, part, slots)
        expected_rows += len(part)
        yield Change(len(part), work=1)
    yield Change(counts=RestoreCounts(settled=[way.saved.id]), is_last=True)


def _add_session(conn: Connection, way: WayBack) -> Change:
    if not way.saved.main.has_session_row:
        transcript.create_session(conn, way.session_id, "cli", {})
        return Change()
    record = way.saved.records[0].read()
    copy = undeletion.session_in(record)
    # The counters grow again as the rows are added.
    row = copy.row | {"message_count": 0, "tool_call_count": 0, "parent_session_id": None}
    skipped = undeletion.add_session(conn, replace(copy, row=row), way.session_id)

    def new_id(old_id: str) -> str:
        return way.session_id if old_id == way.saved.id else id_in_store(conn, old_id)

    links = [(new_id(child), new_id(parent)) for child, parent in undeletion.links_in(record)]
    return Change(counts=LooseLinks(undeletion.relink(conn, links)), skipped=skipped)
