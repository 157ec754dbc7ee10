"""Delete a session with what depends on it, a part at a time.

Archived rows go first and the session's own row last. So undo, which runs backwards, starts with a
session that can be used.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.store.changes.change import Change, Counts, Skip
from hermes_tui.store.deleting import guarded
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.undo_file import (
    PART,
    PROMPT,
    RECORD_BYTES,
    RECORD_ROWS,
    SESSION,
    UndoWriter,
)
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import copying, row_edits, transcript
from hermes_tui.store.tables.signature import Signature, signature

ONLY_HERMES = "only Hermes can delete it"


@dataclass
class DeleteCounts(Counts):
    sessions: int = 0
    deleted: list[str] = field(default_factory=list)


def delete_sessions(conn: Connection, undo: UndoWriter, ids: Sequence[str]) -> Iterator[Change]:
    """In the order of `ids`. Nothing goes if one of them has come under Hermes's protection."""
    if guarded.protected(conn, ids):
        yield Change(skipped=[Skip(ids[-1], ONLY_HERMES)], is_last=True)
        return
    for session_id in ids:
        while copying.exists(conn, session_id):
            part, is_last = _next_part(conn, session_id)
            row_count = len(part)
            if is_last:
                _save_session(conn, undo, session_id, part)
                _delete_rows(conn, part)
                _delete_session(conn, session_id)
                yield Change(row_count, DeleteCounts(1, [session_id]), work=row_count + 1)
            else:
                delete_part(conn, undo, session_id, part)
                yield Change(row_count)


def delete_part(conn: Connection, undo: UndoWriter, session_id: str, part: list[Raw]) -> None:
    """Delete some rows of a session that stays, at least for now. Empties `part`."""
    ids = [row["id"] for row in part]
    live_rows, calls = transcript.counters_of(conn, ids)
    if undo.enabled:
        left = signature(conn, session_id).without(ids)
        live_ids = [row["id"] for row in part if row.get("active") != 0]
        left = left._replace(live_sum=left.live_sum - sum(live_ids))
        _save_part(conn, undo, session_id, part, left, (live_rows, calls))
    _delete_rows(conn, part)
    transcript.shift_counters(conn, session_id, -live_rows, -calls)


def _delete_rows(conn: Connection, part: list[Raw]) -> None:
    ids = [row["id"] for row in part]
    part.clear()  # a row of 50 MB need not be here while SQLite has it too
    row_edits.delete(conn, ids)


def copy_session(
    conn: Connection, file: UndoWriter, session_id: str, transcripts: Sequence[Path] = ()
) -> Iterator[int]:
    """Write the records that a delete would, and change nothing. Yields the rows of each."""
    for path in transcripts:
        with suppress(FileNotFoundError):
            file.add_file(f"{session_id}/{path.name}", path)
        yield 0
    before = signature(conn, session_id)
    ids = conn.column("SELECT id FROM messages WHERE session_id = ? ORDER BY id", (session_id,))
    left = Signature(len(ids), sum(ids))
    messages = filter(None, (rows.fetch(conn, row_id) for row_id in ids))
    for part in copying.in_parts(messages, RECORD_ROWS, RECORD_BYTES):
        left = left.without([row["id"] for row in part])
        _save_part(conn, file, session_id, part, left, (0, 0))
        yield len(part)
    # Without the session's own record, the parts are never taken for a whole copy.
    if signature(conn, session_id) != before:
        raise RefusedError(f"Session {session_id!r} changed while it was copied.", "Try again.")
    _save_session(conn, file, session_id, [])


def _next_part(conn: Connection, session_id: str) -> tuple[list[Raw], bool]:
    """The rows, and whether they are the session's last."""
    ids: list[int] = []
    for wanted in (f"{conn.features.column('active')} = 0", conn.features.live()):
        query = f"SELECT m.id FROM messages m WHERE m.session_id = ? AND {wanted} LIMIT ?"
        ids += conn.column(query, (session_id, RECORD_ROWS + 1 - len(ids)))
    messages = (rows.fetch(conn, row_id) or {} for row_id in ids)
    part = next(copying.in_parts(messages, RECORD_ROWS, RECORD_BYTES), [])
    return part, len(part) == len(ids)


def _save_part(
    conn: Connection,
    undo: UndoWriter,
    session_id: str,
    part: list[Raw],
    left: Signature,
    counters: tuple[int, int],
) -> None:
    header = {
        "top": conn.one("SELECT max(id) FROM messages WHERE session_id = ?", (session_id,)),
        "left": left,
        "counters": counters,
        "trigrams": trigrams.forms(conn, [row["id"] for row in part]),
    }
    undo.add(PART, session_id, _tally(part), header, part)


def _save_session(conn: Connection, undo: UndoWriter, session_id: str, messages: list[Raw]) -> None:
    if not undo.enabled:
        return
    session = copying.read_session(conn, session_id)
    if session is None:
        return
    for prompt in session.prompts:  # even one that others use: Hermes may delete it before the undo
        digest = rows.text_of(prompt["hash"]) or ""
        if digest not in undo.prompts:
            undo.add(PROMPT, digest, Tally(), {}, [prompt])
    children = conn.column("SELECT id FROM sessions WHERE parent_session_id = ?", (session_id,))
    header = {
        "children": children,
        "tables": [table for table, _ in session.dependents],
        "trigrams": trigrams.forms(conn, [row["id"] for row in messages]),
    }
    dependents = [row for _, row in session.dependents]
    undo.add(SESSION, session_id, _tally(messages), header, [session.row, *dependents, *messages])


def _delete_session(conn: Connection, session_id: str) -> None:
    (session,) = conn.raw("SELECT * FROM sessions WHERE id = ?", (session_id,))
    conn.execute(
        "UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?", (session_id,)
    )
    conn.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
    is_unused = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM sessions WHERE {column} = ?1)"
        for column in conn.features.prompt_references
    )
    for digest in copying.prompt_hashes(conn, session):
        conn.execute(f"DELETE FROM system_prompts WHERE hash = ?1 AND {is_unused}", (digest,))


def _tally(messages: list[Raw]) -> Tally:
    return Tally(len(messages), sum(map(rows.size_of, messages)))
