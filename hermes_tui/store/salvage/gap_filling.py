"""Fill the gaps of a rescue from older copies of the store, and from our undo files."""

import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui.errors import StoreError
from hermes_tui.store.copies import mending, removal
from hermes_tui.store.hermes.features import FLAGS, columns_of
from hermes_tui.store.ours.undo_file import PART, PROMPT, SESSION, SUFFIX, UndoInfo, UndoReader
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.remains import Listed, Losses, Remains, Spans
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of

_SAME_SESSION = "session_id = (SELECT session_id FROM messages WHERE id = ?1)"
RowsOf = Callable[
    [str, Spans | None], Iterable[Raw]
]  # of a table, with at least the rowids that are asked for


class Source(NamedTuple):
    name: str
    path: Path  # a store, a zip file with one, or an undo file
    time: float


@contextmanager
def open_copy(source: Source, like: PageFile, scratch: Path) -> Iterator[Remains]:
    """It is read page by page too, since it may be damaged as well."""
    with ExitStack() as files:
        path = source.path
        if path.suffix == ".zip":
            path = scratch
            files.callback(scratch.unlink, missing_ok=True)
            with (
                suppress(
                    KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error
                ),  # what came out may do
                zipfile.ZipFile(source.path) as archive,
                archive.open(like.path.name) as packed,
                scratch.open("wb") as unpacked,
            ):
                shutil.copyfileobj(packed, unpacked)
        yield Remains(PageFile(path, files, like.stop))


@dataclass
class OurChanges:
    """What our jobs have done, and an older copy must not take back."""

    deleted_sessions: set[str] = field(default_factory=set)
    copies: dict[int, int] = field(
        default_factory=dict
    )  # each row that a reclaim removed, and its equal
    timestamps: dict[int, float] = field(default_factory=dict)

    @classmethod
    def read(cls, undo_files: Iterable[UndoInfo]) -> "OurChanges":
        changes = cls()
        for info in (info for info in undo_files if info.records and not info.undone):
            with suppress(StoreError):
                reader = UndoReader(info.path)
                changes.deleted_sessions |= {
                    entry.key for entry in reader.index if entry.kind == SESSION
                }
                for entry in reader.index:
                    if entry.kind == removal.KIND:
                        changes.copies |= {
                            row["id"]: row["_equal"] for row in reader.record(entry).rows
                        }
                    elif entry.kind == mending.KIND:
                        changes.timestamps |= {
                            row["id"]: row["_mended"] for row in reader.record(entry).rows
                        }
        return changes


class GapFiller:
    def __init__(self, conn: Connection, remains: Remains, ours: Callable[[], OurChanges]) -> None:
        self._conn, self._remains, self._ours = conn, remains, ours
        self.filled: dict[int, str] = {}  # the source of each message that was added
        self.doubtful_sessions: set[str] = (
            set()
        )  # in an older copy, and either lost or deleted since
        self.lost_messages = self._listed("messages")
        self._lost_sessions = self._listed("sessions")

    def _listed(self, name: str) -> Listed:
        if name not in self._remains.tables:
            self._remains.losses[name] = Losses(Spans([range(-(2**63), 2**63)]))
            return Listed({}, False)
        return self._remains.listed(self._remains.tables[name])

    @property
    def has_gaps(self) -> bool:
        messages = self.lost_messages
        sessions = self._lost_sessions.rows or not self._lost_sessions.is_whole
        return bool(
            len(self.filled) < len(messages.rows)
            or not messages.is_whole
            or sessions
            or self._lost_prompts()
        )

    def fill_from(self, source: Source, scratch: Path) -> None:
        if source.path.suffix == SUFFIX:
            with suppress(StoreError):
                self._fill(source.name, _rows_of_undo_file(UndoReader(source.path)))
            return
        with open_copy(source, self._remains.pages, scratch) as copy:
            rows_of = _rows_of_copy(copy)
            if self._is_same_store(rows_of):
                self._fill(source.name, rows_of)

    def _is_same_store(self, rows_of: RowsOf) -> bool:
        """A store that Hermes has started afresh gives the same ids to other messages."""
        probes = self._conn.column("SELECT id FROM messages ORDER BY id LIMIT 200")
        query = "SELECT 1 FROM messages WHERE id = ? AND session_id <> ?"
        theirs = rows_of("messages", Spans([range(row_id, row_id + 1) for row_id in probes]))
        return not any(
            self._conn.one(query, (row["id"], text_of(row["session_id"]))) for row in theirs
        )

    def _fill(self, name: str, rows_of: RowsOf) -> None:
        known = set(
            self._conn.column("SELECT id FROM sessions UNION SELECT session_id FROM messages")
        )
        known |= {
            self.lost_messages.get(row_id).get("session_id") for row_id in self.lost_messages.rows
        }
        for row in rows_of("sessions", None) if self._remains.losses["sessions"].spans else ():
            if self._is_lost_session(row, known):
                known.add(text_of(row["id"]))
                if not self._add("sessions", row):
                    self._add(
                        "sessions", row | {"title": None}
                    )  # in case another session has its title now
        losses, added = self._remains.losses["messages"], []
        for row in rows_of("messages", losses.spans):
            if (
                losses.may_include(row["id"])
                and self._is_lost_message(row, known)
                and self._add("messages", row)
            ):
                self.filled[row["id"]] = name
                added.append(row["id"])
        self._bring_up_to_date(added, rows_of)
        if wanted := self._lost_prompts():
            for row in (
                row for row in rows_of("system_prompts", None) if text_of(row["hash"]) in wanted
            ):
                self._add("system_prompts", row)

    def _is_lost_session(self, row: Raw, known: set[str | None]) -> bool:
        """Only if a message or an index still names it. Otherwise the user may have deleted it."""
        session_id, listed = text_of(row["id"]) or "", self._lost_sessions
        entries = (listed.get(rowid) for rowid in listed.rows)
        if session_id in known or any(
            all(_same(row.get(c), v) for c, v in entry.items()) for entry in entries
        ):
            return True
        if not (
            listed.is_whole
            or self.lost_messages.is_whole
            or session_id in self._ours().deleted_sessions
        ):
            self.doubtful_sessions.add(session_id)
        return False

    def _is_lost_message(self, row: Raw, known: set[str | None]) -> bool:
        session_id = text_of(row["session_id"])
        if listed := self.lost_messages.get(row["id"]):
            return bool(listed.get("session_id", session_id) == session_id)
        equal = self._ours().copies.get(row["id"])
        is_reclaimed = equal is not None and bool(rows.existing(self._conn, [equal]))
        return not self.lost_messages.is_whole and session_id in known and not is_reclaimed

    def _bring_up_to_date(self, added: list[int], rows_of: RowsOf) -> None:
        """A row that was live in the copy may have been archived since. Left live, it would be sent twice."""
        conn = self._conn
        if not added or not conn.features.has_states:
            return
        nearest = f"SELECT id, active, compacted FROM messages WHERE {_SAME_SESSION} AND id > ?1 ORDER BY id LIMIT 1"
        for row_id in sorted(added, reverse=True):
            listed, changes = self.lost_messages.get(row_id), dict[str, Any]()
            if (
                timestamp := listed.get("timestamp", self._ours().timestamps.get(row_id))
            ) is not None:
                changes["timestamp"] = timestamp
            if (
                conn.one("SELECT active FROM messages WHERE id = ?", (row_id,)) != 0
                and listed.get("active", 0) == 0
            ):
                following = conn.all(nearest, (row_id,))
                if (
                    following and following[0][1] == 0
                ):  # whatever retired the next row retired this one too
                    changes |= dict(zip(FLAGS, following[0][1:], strict=True))
                elif (
                    "active" in listed
                    or self._is_stored_again(row_id)
                    or self._follows_retired_rows(row_id, rows_of)
                ):
                    changes |= {"active": 0, "compacted": 1}
            rows.update(conn, "messages", row_id, changes)

    def _is_stored_again(self, row_id: int) -> bool:
        """Whether a live request up to this row has a live copy after it, which only a commit can have written."""
        query = f"""SELECT 1 FROM messages m CROSS JOIN messages later USING (session_id, timestamp, role)
                    WHERE m.{_SAME_SESSION} AND m.id <= ?1 AND m.active = 1 AND later.id > ?1 AND later.active = 1
                      AND later.content IS m.content AND m.role = 'user' LIMIT 1"""
        return bool(self._conn.one(query, (row_id,)))

    def _follows_retired_rows(self, row_id: int, rows_of: RowsOf) -> bool:
        """Whether the last surviving row before it was live in the copy, and is archived now."""
        archived = "active = 0 AND compacted = 1"
        earlier = f"SELECT id, {archived} FROM messages WHERE {_SAME_SESSION} AND id < ?1 ORDER BY id DESC"
        cursor = self._conn.execute(earlier, (row_id,))
        survivor, is_archived = next(
            ((i, archived) for i, archived in cursor if i not in self.filled), (0, False)
        )
        cursor.close()
        then = rows_of("messages", Spans([range(survivor, survivor + 1)])) if is_archived else ()
        return any(row["id"] == survivor and row.get("active") != 0 for row in then)

    def _lost_prompts(self) -> set[str]:
        if "system_prompt_hash" not in self._conn.features.session_columns:
            return set()
        query = "SELECT system_prompt_hash FROM sessions EXCEPT SELECT hash FROM system_prompts"
        return set(filter(None, self._conn.column(query)))

    def _add(self, table: str, row: Raw) -> bool:
        known = columns_of(self._conn, table)
        try:
            rows.insert(
                self._conn,
                table,
                {column: value for column, value in row.items() if column in known},
            )
        except sqlite3.IntegrityError:  # it is there already, from a newer source
            return False
        return True


def _same(one: object, other: object) -> bool:
    return one == other or text_of(one) == text_of(other)


def _rows_of_copy(copy: Remains) -> RowsOf:
    def rows_of(name: str, wanted: Spans | None) -> Iterator[Raw]:
        if table := copy.tables.get(name):
            names = [column.name for column in table.columns]
            for rowid, values in copy.rows(table, wanted):
                yield dict(zip(names, values, strict=False)) | {table.rowid_column: rowid}

    return rows_of


def _rows_of_undo_file(reader: UndoReader) -> RowsOf:
    """That of a delete which has been undone still holds the rows that it put back."""

    def rows_of(name: str, _wanted: Spans | None) -> Iterator[Raw]:
        for entry in reader.index:
            if entry.kind == SESSION and name in ("sessions", "messages"):
                record = reader.record(entry)
                yield from (
                    record.rows[:1]
                    if name == "sessions"
                    else record.rows[1 + len(record.header["tables"]) :]
                )
            elif (entry.kind, name) in ((PART, "messages"), (PROMPT, "system_prompts")):
                yield from reader.record(entry).rows

    return rows_of
