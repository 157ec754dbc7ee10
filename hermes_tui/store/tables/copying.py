"""The one way to copy a session into a store, from another store or from a file of ours."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from hermes_tui.store.hermes.features import columns_of, quoted
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.store.tables import row_edits, transcript
from hermes_tui.store.tables.session_flags import LONGEST_TITLE


@dataclass(frozen=True)
class SessionCopy:
    """All of a session but its messages."""

    row: Raw
    prompts: Sequence[Raw] = ()  # the rows of system_prompts that it refers to
    dependents: Sequence[tuple[str, Raw]] = ()  # rows of other tables, such as its usage by model


def read_session(conn: Connection, session_id: str) -> SessionCopy | None:
    sessions = conn.raw("SELECT * FROM sessions WHERE id = ?", (session_id,))
    if not sessions:
        return None
    prompts = []
    for digest in prompt_hashes(conn, sessions[0]):
        prompts += conn.raw("SELECT * FROM system_prompts WHERE hash = ?", (digest,))
    dependents = []
    for table, column, action in conn.session_references:
        if action == "CASCADE":
            query = f"SELECT * FROM {quoted(table)} WHERE {quoted(column)} = ?"
            dependents += [(table, row) for row in conn.raw(query, (session_id,))]
    return SessionCopy(sessions[0], prompts, dependents)


def prompt_hashes(conn: Connection, session: Raw) -> set[str]:
    digests = (text_of(session.get(column)) for column in conn.features.prompt_references)
    return {digest for digest in digests if digest}


def add_session(
    conn: Connection, copy: SessionCopy, *, label: str, session_id: str | None = None
) -> list[str]:
    """Insert the session, under `session_id` if one is given, and without its messages.

    A title that is taken gains `label` in brackets. A parent that the store lacks is left unset.
    Returns the tables in which another row had taken the place of one of its dependents.
    """
    row = dict(copy.row)
    if session_id is not None:
        row["id"] = session_id
    row["title"] = _free_title(conn, row.get("title"), label)
    if not exists(conn, text_of(row.get("parent_session_id"))):
        row["parent_session_id"] = None
    _add_prompts(conn, row, copy.prompts)
    _insert(conn, "sessions", row)

    session_column = {table: column for table, column, _ in conn.session_references}
    displaced = []
    for table, dependent in copy.dependents:
        if table in session_column:
            try:
                _insert(conn, table, dependent | {session_column[table]: row["id"]})
            except sqlite3.IntegrityError:  # such as a chat topic that has a new session now
                displaced.append(table)
    return displaced


def exists(conn: Connection, session_id: str | None) -> bool:
    return bool(conn.one("SELECT 1 FROM sessions WHERE id = ?", (session_id,)))


def is_title_taken(conn: Connection, title: object) -> bool:
    if not title or not conn.features.has_unique_titles:
        return False
    return bool(conn.one("SELECT 1 FROM sessions WHERE title = CAST(? AS TEXT)", (title,)))


def append_rows(
    conn: Connection, session_id: str, messages: Sequence[Raw], slots: dict[int, int]
) -> range:
    """Add messages to the end of a session, under new row ids, which it returns.

    Hermes keeps a message's place in history as a row id. `slots` maps each such place in the
    source to its place here, so pass the same dict for every part of one session.
    """
    first_id = next_row_id(conn)
    ids = range(first_id, first_id + len(messages))
    renumbered = []
    for row_id, message in zip(ids, messages, strict=True):
        slot = message.get("display_order")
        if slot is not None:
            slot = slots.setdefault(slot, row_id)
        renumbered.append(message | {"id": row_id, "session_id": session_id, "display_order": slot})
    for _, alike in groupby(renumbered, key=tuple):  # one statement takes one set of columns
        row_edits.put_back(conn, list(alike), {})
    transcript.shift_counters(conn, session_id, *transcript.counters_of(conn, ids))
    return ids


def in_parts(messages: Iterable[Raw], most_rows: int, most_bytes: int) -> Iterator[list[Raw]]:
    part: list[Raw] = []
    size = 0
    for message in messages:
        part.append(message)
        size += rows.size_of(message)
        if len(part) >= most_rows or size >= most_bytes:
            yield part
            part, size = [], 0
    if part:
        yield part


def next_row_id(conn: Connection) -> int:
    """Past every id that was ever given out, since undo files name deleted rows by id."""
    highest = conn.one("SELECT max(id) FROM messages") or 0
    highest_ever = conn.one("SELECT seq FROM sqlite_sequence WHERE name = 'messages'") or 0
    return int(max(highest, highest_ever)) + 1


def _add_prompts(conn: Connection, session: Raw, prompts: Sequence[Raw]) -> None:
    """Into their table, or into the session's own row where the store is too old to have one."""
    for prompt in prompts:
        digest = text_of(prompt["hash"])
        if not conn.features.has_prompt_table:
            if digest == text_of(session.get("system_prompt_hash")):
                session["system_prompt"] = prompt["prompt"]
        elif not conn.one("SELECT 1 FROM system_prompts WHERE hash = ?", (digest,)):
            _insert(conn, "system_prompts", prompt)


def _free_title(conn: Connection, title: object, label: str) -> object:
    free, number = title, 1
    while is_title_taken(conn, free):
        number += 1
        suffix = f" ({label} {number})"
        free = str(text_of(title))[: LONGEST_TITLE - len(suffix)] + suffix
    return free


def _insert(conn: Connection, table: str, row: Raw) -> None:
    """Insert the row, without the columns that this store lacks."""
    known = columns_of(conn, table)
    rows.insert(conn, table, {column: value for column, value in row.items() if column in known})
