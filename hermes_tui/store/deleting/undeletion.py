"""Put deleted sessions back from the records that `deletion` wrote."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from hermes_tui.store.changes.change import Change, Counts, InTheWayError, Restored, Skip
from hermes_tui.store.deleting.deletion import prompt_hashes
from hermes_tui.store.hermes.features import columns_of
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed
from hermes_tui.store.tables import row_edits, transcript
from hermes_tui.store.tables.signature import Signature, signature

Parentage = tuple[str, str]  # child and parent


@dataclass
class LooseLinks(Counts):
    """Children and parents that an undo could not join."""

    loose: list[tuple[str, str]] = field(default_factory=list)


def relink(conn: Connection, wanted: Iterable[Parentage]) -> set[Parentage]:
    """Give children their parents again. Returns the pairs of which one is not in the store."""
    loose = set()
    for child, parent in wanted:
        if _exists(conn, child) and _exists(conn, parent):
            conn.execute(
                "UPDATE sessions SET parent_session_id = ? WHERE parent_session_id IS NULL AND id = ?",
                (parent, child),
            )
        else:
            loose.add((child, parent))
    return loose


def join_again(
    conn: Connection, _undo: UndoWriter, wanted: Iterable[Parentage]
) -> Iterator[Change]:
    relink(conn, wanted)
    yield Change()


def restore_session(conn: Connection, record: Record) -> Restored:
    session, *rest = record.rows
    tables = record.header["tables"]
    messages = rest[len(tables) :]
    family = [(child, record.key) for child in record.header["children"]]
    if (parent := rows.text_of(session.get("parent_session_id"))) is not None:
        family.append((record.key, parent))
    here = conn.column("SELECT started_at FROM sessions WHERE id = ?", (record.key,))
    if here and str(here[0]) != rows.text_of(session["started_at"]):
        raise InTheWayError("another session has its id now")
    displaced = []
    if not _are_back(conn, record.key, messages):
        if here and messages:
            raise InTheWayError("the session has been cleared or rewritten since")
        if not here:
            displaced = _insert_session(conn, record, session, zip(tables, rest, strict=False))
            row_edits.put_back(conn, messages, _trigram_forms(record))
    loose = list(relink(conn, family))  # another undo file may hold the other half
    return Restored(
        0 if here else record.count, change=Change(counts=LooseLinks(loose), skipped=displaced)
    )


def restore_part(conn: Connection, record: Record) -> Restored:
    """Only onto the rows that the delete left, so that a conversation cleared or rewritten since stays as it is."""
    if not _exists(conn, record.key):
        raise InTheWayError("the rest of the session was deleted later, so undo that first")
    if _are_back(conn, record.key, record.rows):
        return Restored()
    left, now = Signature(*record.header["left"]), signature(conn, record.key, record.header["top"])
    live_rows, _ = record.header["counters"]
    if not live_rows:  # history can come back whatever has become of the live rows
        now = now._replace(live_sum=left.live_sum)
    if now != left:
        raise InTheWayError("the session has been cleared or rewritten since")
    return _add_part(conn, record)


def unpack_part(conn: Connection, record: Record) -> Restored:
    """Into a store of its own, where the rest of its session may be missing."""
    if not _exists(conn, record.key):
        transcript.create_session(conn, record.key, "cli", {})
    return Restored() if _are_back(conn, record.key, record.rows) else _add_part(conn, record)


def _insert_session(
    conn: Connection, record: Record, session: Raw, rest: Iterable[tuple[str, Raw]]
) -> list[Skip]:
    for digest in prompt_hashes(conn, session):
        if not conn.one("SELECT 1 FROM system_prompts WHERE hash = ?", (digest,)):
            for row in record.prompt(digest):
                _insert(conn, "system_prompts", row)
    _insert(
        conn, "sessions", session | {"parent_session_id": None, "title": _free_title(conn, session)}
    )
    displaced = []
    for table, row in rest:
        try:
            _insert(conn, table, row)
        except (
            sqlite3.IntegrityError
        ):  # such as a chat topic that Hermes has bound to another session
            displaced.append(
                Skip(
                    record.key,
                    f"restored without its row in {table}, whose place another has taken",
                )
            )
    return displaced


def _trigram_forms(record: Record) -> dict[int, bool]:
    return {int(row_id): form for row_id, form in record.header.get("trigrams", {}).items()}


def _exists(conn: Connection, session_id: str) -> bool:
    return bool(conn.one("SELECT 1 FROM sessions WHERE id = ?", (session_id,)))


def _are_back(conn: Connection, session_id: str, messages: list[Raw]) -> bool:
    """A store never reuses an id, but one that Hermes has started afresh counts from 1 again."""
    query = f"SELECT DISTINCT session_id FROM messages WHERE id {IN_LIST}"
    owners = {owner for (owner,) in conn.all(query, (listed(row["id"] for row in messages),))}
    if owners - {session_id}:
        raise InTheWayError("other messages have their ids now")
    return bool(owners)


def _free_title(conn: Connection, session: Raw) -> object:
    title = session.get("title")
    if not title or "idx_sessions_title_unique" not in conn.features.schema:
        return title
    names = (title + (b"" if n == 1 else f" (restored {n})".encode()) for n in count(1))
    return next(
        name
        for name in names
        if not conn.one("SELECT 1 FROM sessions WHERE title = CAST(? AS TEXT)", (name,))
    )


def _insert(conn: Connection, table: str, row: Raw) -> None:
    if known := columns_of(conn, table):
        rows.insert(
            conn, table, {column: value for column, value in row.items() if column in known}
        )


def _add_part(conn: Connection, record: Record) -> Restored:
    row_edits.put_back(conn, record.rows, _trigram_forms(record))
    transcript.shift_counters(conn, record.key, *record.header["counters"])
    return Restored(record.count)
