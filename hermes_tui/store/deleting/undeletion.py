"""Put deleted sessions back from the records that `deletion` wrote."""

import sqlite3
from collections.abc import Callable, Iterable
from itertools import count

from hermes_tui.store.copies.copy_map import signature
from hermes_tui.store.deleting.deletion import prompt_hashes
from hermes_tui.store.features import columns_of
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed
from hermes_tui.store.tables import transcript
from hermes_tui.store.undo_file import Record

Parentage = tuple[str, str]  # child and parent


class InTheWayError(Exception):
    """Why a record cannot come back. Raised before any of it is written."""


def allow_dangling(conn: Connection) -> None:
    """A session whose prompt was already missing when it was deleted must still come back."""
    conn.execute("PRAGMA foreign_keys = OFF")


def relink(conn: Connection, wanted: Iterable[Parentage]) -> set[Parentage]:
    """Give children their parents again. Returns the pairs of which one is not in the store."""
    loose = set()
    for child, parent in wanted:
        if _exists(conn, child) and _exists(conn, parent):
            conn.execute(
                "UPDATE sessions SET parent_session_id = ? WHERE parent_session_id IS NULL AND id = ?", (parent, child)
            )
        else:
            loose.add((child, parent))
    return loose


class Undeleter:
    """Each method runs inside a transaction, and returns the message rows that it restored."""

    def __init__(self, prompt: Callable[[str], list[Raw]]) -> None:
        self._prompt = prompt
        self.loose: set[Parentage] = set()  # another undo file may hold the other half
        self.displaced: list[tuple[str, str]] = []  # session and table of each dependent row whose key is taken

    def session(self, conn: Connection, record: Record) -> int:
        session, *rest = record.rows
        tables = record.header["tables"]
        messages = rest[len(tables) :]
        family = [(child, record.key) for child in record.header["children"]]
        if (parent := rows.text_of(session.get("parent_session_id"))) is not None:
            family.append((record.key, parent))
        here = conn.all("SELECT started_at FROM sessions WHERE id = ?", (record.key,))
        if here and str(here[0][0]) != rows.text_of(session["started_at"]):
            raise InTheWayError("another session has its id now")
        if not _are_back(conn, record.key, messages):
            if here and messages:
                raise InTheWayError("the session has been cleared or rewritten since")
            if not here:
                self._insert_session(conn, record.key, session, zip(tables, rest, strict=False))
                rows.put_back(conn, messages)
        self.loose |= relink(conn, family)
        return 0 if here else record.count

    def part(self, conn: Connection, record: Record) -> int:
        """Only onto the rows that the delete left, so that a conversation cleared or rewritten since stays as it is."""
        if not _exists(conn, record.key):
            raise InTheWayError("the rest of the session was deleted later, so undo that first")
        if _are_back(conn, record.key, record.rows):
            return 0
        header = record.header
        compared = 3 if header["counters"][0] else 2  # history can come back whatever has become of the live rows
        if list(signature(conn, record.key, header["top"])[:compared]) != header["left"][:compared]:
            raise InTheWayError("the session has been cleared or rewritten since")
        return _add_part(conn, record)

    def part_alone(self, conn: Connection, record: Record) -> int:
        """Into a store of its own, where the rest of its session may be missing."""
        if not _exists(conn, record.key):
            transcript.create_session(conn, record.key, "cli", {})
        return 0 if _are_back(conn, record.key, record.rows) else _add_part(conn, record)

    def _insert_session(self, conn: Connection, session_id: str, session: Raw, rest: Iterable[tuple[str, Raw]]) -> None:
        for digest in prompt_hashes(conn, session):
            if not conn.one("SELECT 1 FROM system_prompts WHERE hash = ?", (digest,)):
                for row in self._prompt(digest):
                    _insert(conn, "system_prompts", row)
        _insert(conn, "sessions", session | {"parent_session_id": None, "title": _free_title(conn, session)})
        for table, row in rest:
            try:
                _insert(conn, table, row)
            except sqlite3.IntegrityError:  # such as a chat topic that Hermes has bound to another session
                self.displaced.append((session_id, table))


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
    return next(name for name in names if not conn.one("SELECT 1 FROM sessions WHERE title = CAST(? AS TEXT)", (name,)))


def _insert(conn: Connection, table: str, row: Raw) -> None:
    if known := columns_of(conn, table):
        rows.insert(conn, table, {column: value for column, value in row.items() if column in known})


def _add_part(conn: Connection, record: Record) -> int:
    rows.put_back(conn, record.rows)
    transcript.shift_counters(conn, record.key, *record.header["counters"])
    return record.count
