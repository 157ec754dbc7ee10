"""Fill the gaps of a rescue from older copies, without reviving what was deleted since."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hermes_tui.errors import StoreError
from hermes_tui.store.hermes.features import columns_of
from hermes_tui.store.salvage import older_copies
from hermes_tui.store.salvage.btree import EVERY_ROWID
from hermes_tui.store.salvage.losses import Losses, LostRows, Spans
from hermes_tui.store.salvage.older_copies import OlderCopy, OurChanges, RowsOf
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of

_SAME_SESSION = "session_id = (SELECT session_id FROM messages WHERE id = ?1)"
_ARCHIVED = {"active": 0, "compacted": 1}
_ROWS_PROBED = 200


class GapFiller:
    def __init__(self, conn: Connection, remains: Remains, ours: Callable[[], OurChanges]) -> None:
        """`ours` is slow, so it is called only where it is needed."""
        self._conn = conn
        self._remains = remains
        self._ours = ours
        self.filled: dict[int, str] = {}  # by row id, the copy that each added message came from
        self.doubtful_sessions: set[str] = set()  # of an older copy, and lost or deleted since
        self.lost_messages = self._lost_rows("messages")
        self._lost_sessions = self._lost_rows("sessions")
        self._sessions_added = 0

    def _lost_rows(self, name: str) -> LostRows:
        remains = self._remains
        if name not in remains.tables:
            remains.losses[name] = Losses(Spans([EVERY_ROWID]))
            return LostRows({}, is_whole=False)
        return remains.lost_rows(remains.tables[name])

    def has_gaps(self) -> bool:
        lost = self.lost_messages
        lacks_messages = not lost.is_whole or len(self.filled) < len(lost.entries)
        return lacks_messages or self.lacks_sessions() or bool(self._lost_prompts())

    def lacks_sessions(self) -> bool:
        """Whether a session's own row is still lost, or may be."""
        lost = self._lost_sessions
        return not lost.is_whole or self._sessions_added < len(lost.entries)

    def fill_from(self, copy: OlderCopy, scratch: Path) -> None:
        if copy.saved_sessions:
            with suppress(StoreError):
                self._fill(copy.name, partial(older_copies.rows_of_our_file, copy))
            return
        with older_copies.open_copy(copy, self._remains.pages, scratch) as remains:
            rows_of = partial(older_copies.rows_of_store, remains)
            if self._is_same_store(rows_of):
                self._fill(copy.name, rows_of)

    def _is_same_store(self, rows_of: RowsOf) -> bool:
        """A store that Hermes has started afresh gives the same ids to other messages."""
        ids = self._conn.column("SELECT id FROM messages ORDER BY id LIMIT ?", (_ROWS_PROBED,))
        in_another_session = "SELECT 1 FROM messages WHERE id = ? AND session_id <> ?"
        for row in rows_of("messages", Spans.of(ids)):
            if self._conn.one(in_another_session, (row["id"], text_of(row["session_id"]))):
                return False
        return True

    def _fill(self, name: str, rows_of: RowsOf) -> None:
        sessions = self._named_sessions()
        if self._remains.losses["sessions"].spans:
            for row in rows_of("sessions", None):
                if self._is_lost_session(row, sessions):
                    sessions.add(text_of(row["id"]))
                    untitled = row | {"title": None}  # another session may have its title now
                    if self._add("sessions", row) or self._add("sessions", untitled):
                        self._sessions_added += 1

        added = []
        losses = self._remains.losses["messages"]
        for row in rows_of("messages", losses.spans):
            is_lost = losses.may_include(row["id"]) and self._is_lost_message(row, sessions)
            if is_lost and self._add("messages", row):
                self.filled[row["id"]] = name
                added.append(row["id"])
        if self._conn.features.has_states:
            for row_id in sorted(added, reverse=True):
                self._bring_up_to_date(row_id, rows_of)

        lost_prompts = self._lost_prompts()
        if lost_prompts:
            for row in rows_of("system_prompts", None):
                if text_of(row["hash"]) in lost_prompts:
                    self._add("system_prompts", row)

    def _named_sessions(self) -> set[str | None]:
        """Those that a saved row or an index shows to have been in the store."""
        query = "SELECT id FROM sessions UNION SELECT session_id FROM messages"
        lost = self.lost_messages
        listed = {lost.values_of(row_id).get("session_id") for row_id in lost.entries}
        return set(self._conn.column(query)) | listed

    def _is_lost_session(self, row: Raw, named: set[str | None]) -> bool:
        """Only if a message or an index still names it. Otherwise the user may have deleted it."""
        session_id = text_of(row["id"]) or ""
        lost = self._lost_sessions
        if session_id in named:
            return True
        if any(_has_values(row, lost.values_of(rowid)) for rowid in lost.entries):
            return True
        is_known_gone = lost.is_whole or self.lost_messages.is_whole
        if not is_known_gone and session_id not in self._ours().deleted_sessions:
            self.doubtful_sessions.add(session_id)
        return False

    def _is_lost_message(self, row: Raw, named: set[str | None]) -> bool:
        session_id = text_of(row["session_id"])
        listed = self.lost_messages.values_of(row["id"])
        if listed:
            return bool(listed.get("session_id", session_id) == session_id)
        if self.lost_messages.is_whole or session_id not in named:
            return False
        equal = self._ours().equal_rows.get(row["id"])
        was_reclaimed = equal is not None and bool(rows.existing(self._conn, [equal]))
        return not was_reclaimed

    def _bring_up_to_date(self, row_id: int, rows_of: RowsOf) -> None:
        """A row that is live in the copy may be archived now. Left live, it is sent twice."""
        listed = self.lost_messages.values_of(row_id)
        changes: dict[str, Any] = {}
        timestamp = listed.get("timestamp", self._ours().timestamps.get(row_id))
        if timestamp is not None:
            changes["timestamp"] = timestamp
        was_live = self._conn.one("SELECT active FROM messages WHERE id = ?", (row_id,)) != 0
        if was_live and listed.get("active", 0) == 0:
            changes |= self._state_now(row_id, rows_of, is_listed_as_inactive="active" in listed)
        rows.update(self._conn, "messages", row_id, changes)

    def _state_now(self, row_id: int, rows_of: RowsOf, *, is_listed_as_inactive: bool) -> Raw:
        """Empty if nothing shows that the row is no longer live."""
        next_row = f"""SELECT active, compacted FROM messages
                       WHERE {_SAME_SESSION} AND id > ?1 ORDER BY id LIMIT 1"""
        for flags in self._conn.raw(next_row, (row_id,)):
            if flags["active"] == 0:  # whatever retired the next row retired this one too
                return flags
        is_archived = (
            is_listed_as_inactive
            or self._is_stored_again(row_id)
            or self._follows_newly_archived_row(row_id, rows_of)
        )
        return _ARCHIVED if is_archived else {}

    def _is_stored_again(self, row_id: int) -> bool:
        """Whether a live request up to this row has a live copy after it, as a prune leaves."""
        query = f"""
            SELECT 1 FROM messages m CROSS JOIN messages later USING (session_id, timestamp, role)
            WHERE m.{_SAME_SESSION} AND m.id <= ?1 AND m.active = 1 AND m.role = 'user'
              AND later.id > ?1 AND later.active = 1 AND later.content IS m.content LIMIT 1"""
        return bool(self._conn.one(query, (row_id,)))

    def _follows_newly_archived_row(self, row_id: int, rows_of: RowsOf) -> bool:
        """Whether the last surviving row before it was live in the copy, and is archived now."""
        earlier = f"""SELECT id, active = 0 AND compacted = 1 FROM messages
                      WHERE {_SAME_SESSION} AND id < ?1 ORDER BY id DESC"""
        with closing(self._conn.execute(earlier, (row_id,))) as cursor:
            survivors = (row for row in cursor if row[0] not in self.filled)
            survivor, is_archived = next(survivors, (0, False))
        if not is_archived:
            return False
        in_copy = rows_of("messages", Spans.of([survivor]))
        return any(row["id"] == survivor and row.get("active") != 0 for row in in_copy)

    def _lost_prompts(self) -> set[str]:
        if not self._conn.features.shares_prompts:
            return set()
        query = "SELECT system_prompt_hash FROM sessions EXCEPT SELECT hash FROM system_prompts"
        return set(filter(None, self._conn.column(query)))

    def _add(self, table: str, row: Raw) -> bool:
        known = columns_of(self._conn, table)
        try:
            rows.insert(self._conn, table, {name: row[name] for name in known if name in row})
        except sqlite3.IntegrityError:  # it is there already, from a newer copy
            return False
        return True


def _has_values(row: Raw, values: dict[str, Any]) -> bool:
    """Text is a str from one kind of file, and a bytearray from the other."""
    return all(
        row.get(column) == value or text_of(row.get(column)) == text_of(value)
        for column, value in values.items()
    )
