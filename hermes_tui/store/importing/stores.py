"""Another store as a source: a sound one, a damaged one, or the one in a backup's zip file."""

import asyncio
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import DamagedError, EmptyStoreError, InputError, StoreError
from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.hermes.columns import DISPLAY
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.importing.source import Source
from hermes_tui.store.salvage.older_copies import unzip
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.salvage.rebuilding import rebuild
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite import rows, vacuum
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import open_file
from hermes_tui.store.sqlite.holders import find_holders
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import copying
from hermes_tui.store.tables.copying import SessionCopy
from hermes_tui.units import counted, usable_time

STORE_NAME = "state.db"
_SAMPLED_ROWS = 200


class StoreSource(Source):
    has_whole_sessions = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.file = path  # what SQLite reads: `path`, or a sound copy of it
        self.compared_columns: tuple[str, ...] = ()  # of messages, once its copies are left out
        self._conn: Connection | None = None
        self._slimmed = SlimmedValues(path)
        self._without_copies: dict[str, list[int]] = {}  # row ids, of the sessions that have any
        self._second_rows: set[int] = set()  # of messages that Hermes needs in two rows
        self._originals: dict[int, int] = {}  # of the rows that Hermes stored under a new timestamp

    def use_scratch_file(self) -> Path:
        """From now on it reads a new, empty file, which goes when this object does."""
        folder = tempfile.mkdtemp(prefix="hermes-tui-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.file = Path(folder, STORE_NAME)
        new_files.create_file(self.file)
        return self.file

    @property
    def has_changed(self) -> bool:
        return self.file == self.path and super().has_changed

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            if self._conn is None:
                self._conn = Connection.to(self.file, write=False, frozen=True)
            yield self._conn
        except sqlite3.Error as error:
            raise StoreError(f"Cannot read {self.path}: {error}.") from error

    def close(self) -> None:
        self._slimmed.close()
        self._slimmed = SlimmedValues(self.path)
        if self._conn is not None:
            self._conn.close()
            self._conn = None

    @property
    def features(self) -> Features:
        with self.reading() as conn:
            return conn.features

    @property
    def has_history(self) -> bool:
        """Whether any row is archived or undone. Known once its copies are left out."""
        return bool(self._without_copies)

    async def leave_out_copies(self) -> None:
        if self.compared_columns:
            return
        async with open_file(self.file, write=False, frozen=True) as db:
            for session_id in await db.run(_sessions_with_history):
                copy_map = await map_copies(db, session_id)
                staying = set(copy_map.ids) - {copy_map.ids[at] for at in copy_map.redundant()}
                self._without_copies[session_id] = sorted(staying)
                for row_id, first in zip(copy_map.ids, copy_map.first_copies, strict=True):
                    if row_id != first and row_id in staying:
                        self._second_rows.add(row_id)
                for row_id in staying.intersection(copy_map.originals):
                    self._originals[row_id] = copy_map.originals[row_id]
            self.compared_columns = await db.run(lambda conn: conn.features.compared)

    def session_ids(self) -> list[str]:
        with self.reading() as conn:
            parent = conn.features.session_column("parent_session_id")
            query = f"SELECT s.id, {parent} FROM sessions s WHERE s.id NOTNULL ORDER BY started_at"
            parents = dict(conn.all(query))
            for session_id in conn.column("SELECT DISTINCT session_id FROM messages"):
                parents.setdefault(session_id, None)
        return _parents_first(parents)

    def session(self, session_id: str) -> SessionCopy:
        with self.reading() as conn:
            copy = copying.read_session(conn, session_id)
            if copy is not None:
                return copy
            # Only its messages are left.
            query = "SELECT min(timestamp) FROM messages WHERE session_id = ?"
            return SessionCopy({"started_at": conn.one(query, (session_id,))})

    def sizes(self, session_id: str) -> dict[int, int]:
        with self.reading() as conn:
            select = f"SELECT m.id, {conn.features.size()} FROM messages m"
            if session_id in self._without_copies:
                ids = rows.listed(self._without_copies[session_id])
                return dict(sorted(conn.all(f"{select} WHERE id {rows.IN_LIST}", (ids,))))
            return dict(sorted(conn.all(f"{select} WHERE session_id = ?", (session_id,))))

    def rows(self, session_id: str, row_ids: Sequence[int]) -> Iterator[Raw]:
        for row_id in row_ids:
            with self.reading() as conn:
                stored = rows.fetch(conn, row_id) or {}
                row = self._slimmed.whole(conn, stored) if self._slimmed.is_in_use else stored
                if row.get("content") is not stored.get("content"):  # it has its images again
                    row |= dict.fromkeys(DISPLAY)
                if row_id in self._originals:
                    # As a reclaim does, so that Hermes shows the message once.
                    query = "SELECT timestamp FROM messages WHERE id = ?"
                    row["timestamp"] = conn.one(query, (self._originals[row_id],))
                    row |= dict.fromkeys(DISPLAY)
            yield row

    def count_messages(self, row_ids: Sequence[int]) -> int:
        return sum(row_id not in self._second_rows for row_id in row_ids)

    def slimmed_prompt(self, session_id: str) -> Raw:
        """Empty unless the cold storage of its own home has it."""
        cold = self._slimmed.file
        if not cold.path.exists():
            return {}
        return {name: cold.value(cell) for name, cell in cold.prompt(session_id).items()}

    def is_earlier_state_of(self, store: Connection) -> bool:
        """If so, what the store lacks of it was deleted. If not, Hermes has started afresh since.

        A store never gives a row id out twice, but a new one counts from 1 again.
        """
        with self.reading() as conn:
            highest = conn.one("SELECT max(id) FROM messages") or 0
            if copying.next_row_id(store) <= highest:
                return False
            first_rows = "SELECT id, session_id FROM messages ORDER BY id LIMIT ?"
            in_another_session = "SELECT 1 FROM messages WHERE id = ? AND session_id <> ?"
            sample = store.all(first_rows, (_SAMPLED_ROWS,))
            return not any(conn.one(in_another_session, row) for row in sample)


def _sessions_with_history(conn: Connection) -> list[str]:
    return conn.column(
        f"SELECT DISTINCT session_id FROM messages m WHERE NOT {conn.features.live()}"
    )


def _parents_first(parents: dict[str, str | None]) -> list[str]:
    ordered: dict[str, None] = {}
    for session_id in parents:
        line: dict[str, None] = {}  # from this session up to the first that has its place
        member: str | None = session_id
        while member is not None and member in parents:
            if member in ordered or member in line:
                break
            line[member] = None
            member = parents[member]
        ordered.update(dict.fromkeys(reversed(line)))
    return list(ordered)


async def open_store_source(path: Path, progress: Progress) -> StoreSource:
    """Raises InputError if it holds nothing of a Hermes store."""
    source = StoreSource(path)
    if path.suffix == ".zip":
        await asyncio.to_thread(_unzip, source)
    elif path.exists() and (await asyncio.to_thread(find_holders, path)).processes:
        await vacuum.copy_store(path, source.use_scratch_file())  # as of one moment

    # SQLite would have to write beside the file to apply a WAL or a journal.
    has_unapplied_pages = any(vacuum.file_bytes(source.file, end) for end in ("-wal", "-journal"))
    if has_unapplied_pages or not await _is_sound(source.file):
        await _rebuild(source, progress)
    return source


async def opens_whole(path: Path) -> bool:
    """Whether a restore point, which may be a zip file, holds a sound store."""
    source = StoreSource(path)
    try:
        if path.suffix == ".zip":
            await asyncio.to_thread(_unzip, source)
        return not source.unread and await _is_sound(source.file)
    except (StoreError, OSError):
        return False


def oldest_row_time(conn: Connection) -> float:
    """When the row with the lowest id was written. An empty store counts as begun now."""
    timestamp = conn.one("SELECT timestamp FROM messages ORDER BY id LIMIT 1")
    return usable_time(timestamp) or time.time()


def _unzip(source: StoreSource) -> None:
    if not unzip(source.path, STORE_NAME, source.use_scratch_file()):
        source.unread = "Its packed data is damaged."  # what came out may still hold sessions


async def _is_sound(file: Path) -> bool:
    def check(conn: Connection) -> bool:
        # Not the whole file: SQLite releases disagree about a sound search index.
        tables = ("sessions", "messages")
        return conn.features.is_hermes and all(
            conn.one(f"PRAGMA quick_check({table})") == "ok" for table in tables
        )

    if not vacuum.file_bytes(file):
        return False
    try:
        async with open_file(file, write=False, frozen=True) as db:
            return await db.run(check)
    except DamagedError:
        return False


async def _rebuild(source: StoreSource, progress: Progress) -> None:
    damaged = source.file
    work = partial(rebuild, target=source.use_scratch_file(), progress=progress, searchable=False)
    try:
        rescued = await read_pages(damaged, work, is_foreign=True)
    except EmptyStoreError:
        raise InputError(f"No session can be read from {source.path}.") from None
    missing = [session.missing for session in rescued.sessions]
    if None in missing:
        source.unread = "It is damaged, and some of its rows may be lost."
    elif any(missing):
        lost = counted(sum(filter(None, missing)), "row")
        source.unread = f"It is damaged, and {lost} of it cannot be read."
