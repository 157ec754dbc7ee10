"""Put deleted sessions back under their own ids, from the records that `deletion` wrote."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Counts, InTheWayError, Restored, Skip
from hermes_tui.store.hermes.columns import PROMPT_HASHES
from hermes_tui.store.ours.undo_file import PART, SESSION, Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed
from hermes_tui.store.tables import copying, row_edits, transcript
from hermes_tui.store.tables.copying import SessionCopy
from hermes_tui.store.tables.signature import Signature, signature

Link = tuple[str, str]  # a child and its parent
_REWRITTEN = "the session has been cleared or rewritten since"


@dataclass
class LooseLinks(Counts):
    """Children and parents that an undo could not join."""

    loose: list[Link] = field(default_factory=list)


def relink(conn: Connection, links: Iterable[Link]) -> list[Link]:
    """Give children their parents again. Returns the pairs of which one is not in the store."""
    join = "UPDATE sessions SET parent_session_id = ? WHERE parent_session_id IS NULL AND id = ?"
    loose = []
    for child, parent in links:
        if copying.exists(conn, child) and copying.exists(conn, parent):
            conn.execute(join, (parent, child))
        else:
            loose.append((child, parent))
    return loose


def join_again(conn: Connection, _undo: UndoWriter, links: Iterable[Link]) -> Iterator[Change]:
    relink(conn, links)
    yield Change()


def links_in(record: Record) -> list[Link]:
    """The links to the children and the parent of the session in a SESSION record."""
    links = [(child, record.key) for child in record.header["children"]]
    parent = rows.text_of(record.rows[0].get("parent_session_id"))
    if parent is not None:
        links.append((record.key, parent))
    return links


def session_in(record: Record) -> SessionCopy:
    session, *others = record.rows
    prompts = []
    for digest in {rows.text_of(session.get(column)) for column in PROMPT_HASHES}:
        if digest:
            prompts += record.prompt(digest)
    # The session's last messages follow its dependent rows.
    dependents = list(zip(record.header["tables"], others, strict=False))
    return SessionCopy(session, prompts, dependents)


def add_session(conn: Connection, copy: SessionCopy, session_id: str) -> list[Skip]:
    displaced = copying.add_session(conn, copy, label="restored", session_id=session_id)
    return [
        Skip(session_id, f"restored without its row in {table}, whose place another has taken")
        for table in displaced
    ]


def is_another_session(conn: Connection, session_id: str, saved_row: Raw) -> bool:
    """Whether the store has a session with this id that is not the saved one."""
    started = conn.column("SELECT started_at FROM sessions WHERE id = ?", (session_id,))
    return bool(started) and str(started[0]) != rows.text_of(saved_row["started_at"])


def restore_session(conn: Connection, record: Record) -> Restored:
    if is_another_session(conn, record.key, record.rows[0]):
        raise InTheWayError("another session has its id now")
    messages = record.rows[1 + len(record.header["tables"]) :]
    are_back = _are_back(conn, record.key, messages)
    restored = 0
    skipped = []
    if not copying.exists(conn, record.key):
        skipped = add_session(conn, session_in(record), record.key)
        if not are_back:
            _put_back(conn, record, messages)
            restored = record.count
    elif messages and not are_back:
        raise InTheWayError(_REWRITTEN)
    loose = relink(conn, links_in(record))  # another undo file may hold the other half
    return Restored(restored, change=Change(counts=LooseLinks(loose), skipped=skipped))


def restore_part(conn: Connection, record: Record) -> Restored:
    """Put rows back, but only beside those that the delete left: not into a rewritten session."""
    if not copying.exists(conn, record.key):
        raise InTheWayError("the rest of the session was deleted later, so undo that first")
    if _are_back(conn, record.key, record.rows):
        return Restored()
    left = Signature(*record.header["left"])
    now = signature(conn, record.key, up_to=record.header["top"])
    live_rows, _ = record.header["counters"]
    if not live_rows:  # archived rows can come back whatever has become of the live ones
        now = now._replace(live_sum=left.live_sum)
    if now != left:
        raise InTheWayError(_REWRITTEN)
    return _add_part(conn, record)


def unpack_part(conn: Connection, record: Record) -> Restored:
    """Like `restore_part`, but it makes an empty session if the store has none for the rows."""
    if _are_back(conn, record.key, record.rows):
        return Restored()
    if not copying.exists(conn, record.key):
        transcript.create_session(conn, record.key, "cli", {})
    return _add_part(conn, record)


HANDLERS = {SESSION: restore_session, PART: restore_part}
UNPACKING_HANDLERS = {SESSION: restore_session, PART: unpack_part}


def _are_back(conn: Connection, session_id: str, messages: list[Raw]) -> bool:
    """Row ids are used again once Hermes starts a new store, or a snapshot is put back."""
    query = f"SELECT DISTINCT session_id FROM messages WHERE id {IN_LIST}"
    owners = set(conn.column(query, (listed(row["id"] for row in messages),)))
    if owners - {session_id}:
        raise InTheWayError("other messages have their ids now")
    return bool(owners)


def _add_part(conn: Connection, record: Record) -> Restored:
    _put_back(conn, record, record.rows)
    transcript.shift_counters(conn, record.key, *record.header["counters"])
    return Restored(record.count)


def _put_back(conn: Connection, record: Record, messages: list[Raw]) -> None:
    forms = {int(row_id): form for row_id, form in record.header.get("trigrams", {}).items()}
    row_edits.put_back(conn, messages, forms)
    ids = {row["id"] for row in messages}
    if rows.existing(conn, ids) != ids:
        raise CheckFailedError("a row that had been put back was not there")
