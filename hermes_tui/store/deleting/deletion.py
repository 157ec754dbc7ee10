"""Delete a session with what depends on it, a part at a time.

History goes first and the session's own row last, so undo, which runs backwards, starts with a usable session.
"""

from collections.abc import Sequence

from hermes_tui.errors import RefusedError
from hermes_tui.store.copies.copy_map import signature
from hermes_tui.store.features import columns_of, quoted
from hermes_tui.store.pruning.rewrite import delete_quietly
from hermes_tui.store.sizes.usage import Tally
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, listed
from hermes_tui.store.tables import transcript
from hermes_tui.store.undo_file import PROMPT, RECORD_BYTES, RECORD_ROWS, UndoWriter

PART, SESSION = "part", "session"
_GUARD = "sessions_runtime_ledger_delete_guard"
_LEDGERS = ("session_admissions", "worker_executions")
_PROMPT_REFERENCES = ("system_prompt_hash", "tool_names")


def check_deletable(conn: Connection, ids: Sequence[str]) -> None:
    """Refuse what a trigger or a foreign key would abort, before the first message has gone."""
    holds = [(table, column) for table, column, action in _references(conn) if action != "CASCADE"]
    if _GUARD in conn.features.schema:
        ledgers = [(t, column) for t in _LEDGERS for column in columns_of(conn, t) if column.endswith("session_id")]
        if not ledgers:
            raise _guarded("its sessions")
        holds += ledgers
    for table, column in holds:
        query = f"SELECT {quoted(column)} FROM {quoted(table)} WHERE {quoted(column)} {IN_LIST} LIMIT 1"
        if (held := conn.one(query, (listed(ids),))) is not None:
            raise _guarded(f"session {held!r}, which has rows in {table}")


def _guarded(what: str) -> RefusedError:
    return RefusedError(
        f"This store has a delete guard that protects {what}.", "Only Hermes can lift it: use `hermes sessions delete`."
    )


def _references(conn: Connection) -> list[tuple[str, str, str]]:
    """Other tables with a foreign key to sessions, such as session_model_usage."""
    return conn.all("""
        SELECT t.name, link."from", link.on_delete FROM sqlite_master t, pragma_foreign_key_list(t.name) link
        WHERE t.type = 'table' AND t.rootpage AND link."table" = 'sessions'
          AND t.name NOT IN ('sessions', 'messages')""")


class Deleter:
    def __init__(self, conn: Connection, undo: UndoWriter) -> None:
        self._undo = undo
        self._dependents = [(table, column) for table, column, action in _references(conn) if action == "CASCADE"]
        self._saved_prompts: set[str] = set()

    def delete_part(self, conn: Connection, session_id: str) -> tuple[int, bool]:
        """Inside a transaction. Returns the rows deleted, and whether the session itself is gone."""
        part, last = self._next_part(conn, session_id)
        ids = [row["id"] for row in part]
        if last:
            self._save_session(conn, session_id, part)
            delete_quietly(conn, ids)
            self._delete_session(conn, session_id)
            return len(ids), True
        counters = transcript.counters_of(conn, ids)
        top = conn.one("SELECT max(id) FROM messages WHERE session_id = ?", (session_id,))
        left = signature(conn, session_id).without(ids)
        left = left._replace(live_sum=left.live_sum - sum(row["id"] for row in part if row.get("active") != 0))
        self._undo.add(PART, session_id, _tally(part), {"top": top, "left": left, "counters": counters}, part)
        del part  # a row of 50 MB need not be here while SQLite has it too
        delete_quietly(conn, ids)
        transcript.shift_counters(conn, session_id, -counters[0], -counters[1])
        return len(ids), False

    def _next_part(self, conn: Connection, session_id: str) -> tuple[list[Raw], bool]:
        ids: list[int] = []
        for wanted in (f"{conn.features.column('active')} = 0", conn.features.live()):
            query = f"SELECT m.id FROM messages m WHERE m.session_id = ? AND {wanted} LIMIT ?"
            ids += [row_id for (row_id,) in conn.all(query, (session_id, RECORD_ROWS + 1 - len(ids)))]
        part: list[Raw] = []
        size = 0
        for row_id in ids[:RECORD_ROWS]:
            part.append(rows.fetch(conn, row_id) or {})
            if (size := size + rows.size_of(part[-1])) >= RECORD_BYTES:
                break
        return part, len(part) == len(ids)

    def _save_session(self, conn: Connection, session_id: str, messages: list[Raw]) -> None:
        if not self._undo.enabled:
            return
        (session,) = conn.raw("SELECT * FROM sessions WHERE id = ?", (session_id,))
        for digest in prompt_hashes(conn, session) - self._saved_prompts:
            # Even one that others still use: Hermes may collect it before the undo.
            self._undo.add(
                PROMPT, digest, Tally(), {}, conn.raw("SELECT * FROM system_prompts WHERE hash = ?", (digest,))
            )
            self._saved_prompts.add(digest)
        dependents = [
            (table, row)
            for table, column in self._dependents
            for row in conn.raw(f"SELECT * FROM {quoted(table)} WHERE {quoted(column)} = ?", (session_id,))
        ]
        children = [
            child for (child,) in conn.all("SELECT id FROM sessions WHERE parent_session_id = ?", (session_id,))
        ]
        header = {"children": children, "tables": [table for table, _ in dependents]}
        self._undo.add(
            SESSION, session_id, _tally(messages), header, [session, *(row for _, row in dependents), *messages]
        )

    def _delete_session(self, conn: Connection, session_id: str) -> None:
        (session,) = conn.raw("SELECT * FROM sessions WHERE id = ?", (session_id,))
        conn.execute("UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?", (session_id,))
        conn.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
        references = [column for column in _PROMPT_REFERENCES if column in session]
        unused = " AND ".join(f"NOT EXISTS (SELECT 1 FROM sessions WHERE {column} = ?1)" for column in references)
        for digest in prompt_hashes(conn, session):
            conn.execute(f"DELETE FROM system_prompts WHERE hash = ?1 AND {unused}", (digest,))


def _tally(messages: list[Raw]) -> Tally:
    return Tally(len(messages), sum(map(rows.size_of, messages)))


def prompt_hashes(conn: Connection, session: Raw) -> set[str]:
    named = (rows.text_of(session.get(column)) for column in _PROMPT_REFERENCES)
    return {digest for digest in named if digest and "system_prompts" in conn.features.schema}
