"""The one reader of the sessions that our files hold: those that were deleted, and those kept.

A session can be in several files. Some hold an older version of it. Others hold the rest of the
same version, because a delete took two runs, or because only a part had been restored when it was
saved again. Each record says which rows were left when it was written, which tells the two apart.

The rows come as they were in the store, so a slimmed row is still slim.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import StoreError
from hermes_tui.store.ours.folders import cold_folder, undo_folder
from hermes_tui.store.ours.undo_file import (
    PART,
    SESSION,
    Entry,
    Record,
    UndoHolds,
    UndoInfo,
    UndoReader,
    list_undo_files,
)
from hermes_tui.store.sqlite.rows import Raw, size_of, text_of
from hermes_tui.text import one_line
from hermes_tui.units import usable_time

_BYTES_AT_ONCE = 10_000_000


class SavedRecord(NamedTuple):
    reader: UndoReader
    entry: Entry

    def read(self) -> Record:
        return self.reader.record(self.entry)

    def messages(self) -> list[Raw]:
        record = self.read()
        if self.entry.kind == SESSION:
            return record.rows[1 + len(record.header["tables"]) :]
        return record.rows


def records_of(reader: UndoReader, session_id: str) -> list[SavedRecord]:
    """Last first, which is the order in which they go back into a store."""
    return [SavedRecord(reader, entry) for entry in reversed(reader.by_session[session_id])]


def files_of(reader: UndoReader, session_id: str) -> list[SavedRecord]:
    """Its transcript files. The key of each is the session's id, a slash, and the file's name."""
    return [SavedRecord(reader, entry) for entry in reader.files_by_session.get(session_id, ())]


@dataclass(frozen=True)
class SavedCopy:
    """What one file holds of one session."""

    file: UndoInfo
    reader: UndoReader
    session_id: str

    @property
    def records(self) -> list[SavedRecord]:
        return records_of(self.reader, self.session_id)

    @property
    def has_session_row(self) -> bool:
        """That row is saved last, so a job that was stopped may not have reached it."""
        return self.reader.by_session[self.session_id][-1].kind == SESSION

    def session_row(self) -> Raw | None:
        if not self.has_session_row:
            return None
        return self.records[0].read().rows[0]

    def started_at(self) -> float | None:
        row = self.session_row() or {}
        return usable_time(row.get("started_at"))


class SavedSession:
    """All that our files hold of one session. A damaged record raises StoreError when read."""

    def __init__(self, copies: list[SavedCopy], main: SavedCopy | None = None) -> None:
        self.id = copies[0].session_id
        self.copies = copies  # newest first
        whole_copies = (copy for copy in copies if copy.has_session_row)
        self.main = main or next(whole_copies, copies[0])  # it decides which version is read

    def version_of(self, copy: SavedCopy) -> "SavedSession":
        """The version of which this copy is all or a part."""
        if any(record.reader is copy.reader for record in self.records):
            return self
        return SavedSession(self.copies[self.copies.index(copy) :], copy)

    @cached_property
    def records(self) -> list[SavedRecord]:
        """Those of its newest version, from every file that has a part of that."""
        records = self.main.records
        older = self.copies[self.copies.index(self.main) + 1 :]
        if not older:
            return records
        row_ids = {row["id"] for record in records for row in record.messages()}
        return records + _parts_that_fit(older, row_ids, self.main.started_at())

    def parts_missing_from(self, row_ids: set[int], started_at: float | None) -> list[SavedRecord]:
        """What completes a session of which a stopped delete or restore left only these rows."""
        return _parts_that_fit(self.copies, row_ids, started_at)

    @property
    def rows(self) -> int:
        return sum(record.entry.rows for record in self.records)

    @property
    def bytes(self) -> int:
        return sum(record.entry.bytes for record in self.records)

    @property
    def label(self) -> str:
        with suppress(StoreError):  # a restore names the damaged record
            row = self.session_row() or {}
            return one_line(text_of(row.get("title")) or self.id)
        return one_line(self.id)

    def session_row(self) -> Raw | None:
        """None if all that we hold is a part which a stopped delete took."""
        return self.main.session_row()

    def messages(self) -> Iterator[Raw]:
        """Those of its newest version. They do not come in the order of their ids."""
        for record in self.records:
            yield from record.messages()

    def messages_in_order(self) -> Iterator[Raw]:
        """By id. The records overlap, so it reads them once for every few megabytes."""
        places = []  # of each row: its id, its record's number, and its bytes
        for number, record in enumerate(self.records):
            places += [(row["id"], number, size_of(row)) for row in record.messages()]
        wanted: dict[int, int] = {}
        size = 0
        for row_id, number, row_bytes in sorted(places):
            wanted[row_id] = number
            size += row_bytes
            if size >= _BYTES_AT_ONCE:
                yield from self._sorted_rows(wanted)
                wanted = {}
                size = 0
        yield from self._sorted_rows(wanted)

    def _sorted_rows(self, record_numbers: dict[int, int]) -> list[Raw]:
        rows = {}
        for number in set(record_numbers.values()):
            for row in self.records[number].messages():
                if row["id"] in record_numbers:
                    rows[row["id"]] = row
        return [rows[row_id] for row_id in sorted(rows)]

    def messages_of_every_version(self) -> Iterator[Raw]:
        """Newest file first, so the first row with an id is its latest form."""
        for copy in self.copies:
            for record in copy.records:
                yield from record.messages()

    def prompt(self, digest: str) -> Raw | None:
        """The row of system_prompts with this hash."""
        for copy in self.copies:
            for row in copy.reader.prompt(digest):
                return row
        return None

    def transcript_files(self) -> list[SavedRecord]:
        """Newest first."""
        return [file for copy in self.copies for file in files_of(copy.reader, self.id)]


def files_with_sessions(store: Path) -> list[UndoInfo]:
    """The undo files of deletes, and the files that `keep` wrote. Newest first."""
    files = list_undo_files(undo_folder(store), store) + list_undo_files(cold_folder(store), store)
    wanted = (UndoHolds.DELETED_SESSIONS, UndoHolds.KEPT_SESSIONS)
    with_sessions = [file for file in files if file.holds in wanted and file.records]
    return sorted(with_sessions, key=lambda file: file.created, reverse=True)


def read_saved_sessions(store: Path) -> dict[str, SavedSession]:
    """By id, whether or not the store has them too."""
    copies: dict[str, list[SavedCopy]] = {}
    for file in files_with_sessions(store):
        try:
            reader = UndoReader(file.path)
        except StoreError:  # `undo --list` names a damaged file
            continue
        for session_id in reader.by_session:
            copy = SavedCopy(file, reader, session_id)
            # A keep that was stopped took nothing from the store, and its part is of no use.
            if copy.has_session_row or file.is_of_delete:
                copies.setdefault(session_id, []).append(copy)
    return {session_id: SavedSession(copies[session_id]) for session_id in copies}


def sessions_in(path: Path, store: Path) -> list[SavedSession]:
    """Each in the version that this file holds all or a part of. The last one saved comes first."""
    sessions = []
    for saved in read_saved_sessions(store).values():
        for copy in saved.copies:
            if copy.file.path == path:
                sessions.append((copy.records[0].entry.id, saved.version_of(copy)))
    sessions.sort(key=itemgetter(0), reverse=True)
    return [saved for _, saved in sessions]


def _parts_that_fit(
    copies: Iterable[SavedCopy], row_ids: set[int], started_at: float | None
) -> list[SavedRecord]:
    """The parts that were taken from exactly these rows, in the order in which they go back."""
    present = set(row_ids)
    parts = []
    for copy in copies:
        if copy.has_session_row and copy.started_at() != started_at:
            continue  # another session had the same id
        for saved in copy.records:
            ids = {row["id"] for row in saved.messages()}
            if not ids or not ids.isdisjoint(present):
                continue
            if saved.entry.kind != PART or not _was_taken_from(saved.read(), present):
                break
            parts.append(saved)
            present |= ids
    return parts


def _was_taken_from(part: Record, row_ids: set[int]) -> bool:
    rows_left, id_sum_left, _ = part.header["left"]
    if not rows_left:
        # Any session that has been rewritten under new ids would pass the comparison below.
        return not row_ids
    # Rows with higher ids have been added since.
    of_that_time = [row_id for row_id in row_ids if row_id <= part.header["top"]]
    return (len(of_that_time), sum(of_that_time)) == (rows_left, id_sum_left)
