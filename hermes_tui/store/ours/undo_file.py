"""The undo file: a small SQLite database of compressed records. docs/formats.md describes it."""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui import new_files
from hermes_tui.errors import StoreError
from hermes_tui.store.ours import frames
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.text import parse_json

FORMAT = 2
SUFFIX = ".undo"
_APPLICATION_ID = 0x48545549  # "HTUI"

# The kinds of record that together hold a whole session. Each other kind belongs to one job.
SESSION = "session"  # its own row, and its last messages
PART = "part"  # more of its messages
PROMPT = "prompt"  # the one kind that is looked up by its key
FILE = "file"  # the one kind that is not put back into the store

# A record is small enough to be restored beside a running Hermes in one short transaction.
RECORD_ROWS = 200
RECORD_BYTES = 200_000
_MOST_PENDING_BYTES = 8_000_000

# A file of ours must be on the disk before the store loses what it holds. EXTRA also syncs the
# removal of the journal, and on macOS only fullfsync empties the drive's own cache.
SYNC_FULLY = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON"

_SCHEMA = f"""
    PRAGMA page_size = 1024; BEGIN;
    PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
    CREATE TABLE about (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE records (
        id INTEGER PRIMARY KEY, kind TEXT, key TEXT, rows INTEGER, bytes INTEGER, payload BLOB);"""


class UndoHolds(StrEnum):
    """What an undo file means. Its job declares this, and the file records it."""

    SPARE_ROWS = "spare rows"  # its job lost nothing, so no word goes with the file
    CHANGED_ROWS = "changed rows"  # rows as they were before the job
    DELETED_SESSIONS = "deleted sessions"
    KEPT_SESSIONS = "kept sessions"  # a copy, in case Hermes deletes them


# The first releases recorded only the job's name.
_HOLDS_BY_JOB = {
    "reclaim": UndoHolds.SPARE_ROWS,
    "clean-up": UndoHolds.SPARE_ROWS,
    "slim": UndoHolds.SPARE_ROWS,
    "delete": UndoHolds.DELETED_SESSIONS,
    "keep": UndoHolds.KEPT_SESSIONS,
}


class Entry(NamedTuple):
    """What is known of a record without unpacking it."""

    id: int
    kind: str
    key: str
    rows: int
    bytes: int  # of the message rows that it adds to the store

    @property
    def session_id(self) -> str | None:
        if self.kind == PROMPT:
            return None
        if self.kind == FILE:
            return self.key.rpartition("/")[0]
        return self.key


@dataclass(frozen=True)
class Record:
    key: str  # a session id, or the hash of a prompt
    count: int  # the message rows that it can restore
    header: dict[str, Any]
    rows: list[Raw]
    prompt: Callable[[str], list[Raw]]  # looks up a system prompt in the same file


@dataclass(frozen=True)
class UndoInfo:
    path: Path
    bytes: int
    created: float
    job: str = ""
    store: str = ""
    rows: int = 0
    records: int = 0
    undone: bool = False
    unrestored: int = 0  # rows that its undo had to pass over
    loose: tuple[tuple[str, str], ...] = ()  # children and parents that its undo could not join
    holds: UndoHolds = UndoHolds.CHANGED_ROWS
    problem: str = ""

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def status(self) -> str:
        if self.problem:
            return self.problem
        if self.unrestored:
            return "partly undone"
        if self.undone:
            return "undone"
        return ""

    @property
    def is_spare(self) -> bool:
        """Whether its job lost nothing, so that no word goes with the file."""
        return self.holds is UndoHolds.SPARE_ROWS

    @property
    def is_of_delete(self) -> bool:
        return self.holds is UndoHolds.DELETED_SESSIONS

    @property
    def is_last_copy(self) -> bool:
        return self.is_of_delete and (not self.undone or self.unrestored > 0)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    # Read-write even to read, so that SQLite can roll back what a killed job left half written.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as conn, conn:
            yield conn
    except sqlite3.Error as error:
        explained = failures.explain(error, path)
        hint = explained.hint
        if hint == failures.CHECK:  # that command looks only at the store
            hint = ""
        raise StoreError(explained.message, hint) from error


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, which is on the disk when this ends. What it deletes is zeroed."""
    with _connect(path) as conn:
        conn.executescript(f"{SYNC_FULLY}; PRAGMA secure_delete = ON")
        yield conn


def remove_undo_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def compress(pieces: Iterable[bytes | bytearray]) -> bytes:
    """The payload of a record."""
    packer = zlib.compressobj(3)
    packed = [packer.compress(piece) for piece in pieces]
    return b"".join([*packed, packer.flush()])


class UndoWriter:
    """Collects records and commits them, which must happen before the store's own commit.

    Without a folder it writes nothing.
    """

    def __init__(
        self, folder: Path | None, job: str, store: Path, holds: UndoHolds = UndoHolds.CHANGED_ROWS
    ) -> None:
        self.path: Path | None = None
        self.prompts: set[str] = set()  # the hashes of those that it holds
        self._folder = folder
        self._job = job
        self._store = store
        self._holds = holds
        self._pending: list[tuple[str, str, int, int, bytes]] = []
        self._pending_bytes = 0

    @property
    def enabled(self) -> bool:
        return self._folder is not None

    def add(
        self, kind: str, key: str, held: Tally, header: dict[str, Any], rows: Iterable[Raw]
    ) -> None:
        if kind == PROMPT:
            self.prompts.add(key)
        if self.enabled:
            self._add_payload(kind, key, held, compress(frames.encode([header, *rows])))

    def add_file(self, key: str, path: Path) -> None:
        with path.open("rb") as file:
            megabytes = iter(lambda: file.read(1 << 20), b"")
            self._add_payload(FILE, key, Tally(), compress(megabytes))

    def _add_payload(self, kind: str, key: str, held: Tally, payload: bytes) -> None:
        self._pending.append((kind, key, held.rows, held.bytes, payload))
        self._pending_bytes += len(payload)
        if self._pending_bytes > _MOST_PENDING_BYTES:
            self.commit()

    def commit(self) -> None:
        if self._pending:
            with writing(self.path or self._create()) as conn:
                conn.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)", self._pending)
        self.forget_pending()

    def forget_pending(self) -> None:
        self._pending = []
        self._pending_bytes = 0

    def _create(self) -> Path:
        assert self._folder is not None
        new_files.make_folder(self._folder)
        self.path = _free_path(self._folder, f"{time.strftime('%Y%m%d-%H%M%S')}-{self._job}")
        new_files.create_file(self.path)
        new_files.sync_folder(self._folder)
        about = {
            "job": self._job,
            "holds": self._holds.value,
            "store": self._store.name,
            "created": time.time(),
            "undone": 0,
        }
        with writing(self.path) as conn:
            conn.executescript(_SCHEMA)
            conn.executemany("INSERT INTO about VALUES (?, ?)", about.items())
        return self.path


def _free_path(folder: Path, stem: str) -> Path:
    path = folder / f"{stem}{SUFFIX}"
    number = 1
    while path.exists():
        number += 1
        path = folder / f"{stem}-{number}{SUFFIX}"
    return path


class UndoReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _connect(path) as conn:
            rows = conn.execute("SELECT id, kind, key, rows, bytes FROM records")
            self.index = [Entry(*row) for row in rows]
        self.by_session: dict[str, list[Entry]] = {}  # the records that change the store
        self.files_by_session: dict[str, list[Entry]] = {}
        self._prompts: dict[str, Entry] = {}
        for entry in self.index:
            if entry.session_id is None:
                self._prompts[entry.key] = entry
            elif entry.kind == FILE:
                self.files_by_session.setdefault(entry.session_id, []).append(entry)
            else:
                self.by_session.setdefault(entry.session_id, []).append(entry)

    def verify(self, entry: Entry) -> None:
        for _ in self.pieces(entry):
            pass

    def pieces(self, entry: Entry) -> Iterator[bytes]:
        """Its payload, unpacked, a megabyte at a time."""
        unpacker = zlib.decompressobj()
        with (
            _connect(self.path) as conn,
            conn.blobopen("records", "payload", entry.id, readonly=True) as blob,
            suppress(zlib.error),  # reported below, like a record that is cut short
        ):
            while packed := unpacker.unconsumed_tail or blob.read(1 << 16):
                yield unpacker.decompress(packed, 1 << 20)
            yield unpacker.flush()
        if not unpacker.eof:
            raise StoreError(f"{self.path} is damaged: record {entry.id} fails its checksum.")

    def record(self, entry: Entry) -> Record:
        header, *rows = frames.decode(self.pieces(entry))
        return Record(entry.key, entry.rows, header, rows, self.prompt)

    def prompt(self, digest: str) -> list[Raw]:
        if digest not in self._prompts:
            return []
        return self.record(self._prompts[digest]).rows

    def mark_undone(self, unrestored: int, loose: Iterable[tuple[str, str]]) -> None:
        outcome = {"undone": 1, "unrestored": unrestored, "loose": json.dumps(sorted(loose))}
        with writing(self.path) as conn:
            conn.executemany("REPLACE INTO about VALUES (?, ?)", outcome.items())


def list_undo_files(folder: Path, store: Path) -> list[UndoInfo]:
    """Newest first, leaving out those of another store in the same home."""
    files = [describe(path) for path in folder.glob(f"*{SUFFIX}") if path.is_file()]
    of_this_store = [info for info in files if info.store in ("", store.name)]
    return sorted(of_this_store, key=lambda info: info.created, reverse=True)


def describe(path: Path) -> UndoInfo:
    stat = path.stat()
    try:
        with _connect(path) as conn:
            if not conn.execute("PRAGMA page_count").fetchone()[0]:
                return UndoInfo(path, 0, stat.st_mtime)  # its job was killed before it wrote
            _check_format(conn, path)
            return _read_info(conn, path, stat.st_size)
    except StoreError as error:
        return UndoInfo(path, stat.st_size, stat.st_mtime, problem=str(error))


def _check_format(conn: sqlite3.Connection, path: Path) -> None:
    (application,) = conn.execute("PRAGMA application_id").fetchone()
    (version,) = conn.execute("PRAGMA user_version").fetchone()
    if application != _APPLICATION_ID:
        raise StoreError(f"{path} is not an undo file.")
    if version > FORMAT:
        message = f"{path} has format {version}, from a newer hermes-tui."
        raise StoreError(message, "Upgrade to use it.")


def _read_info(conn: sqlite3.Connection, path: Path, size: int) -> UndoInfo:
    about = dict(conn.execute("SELECT name, value FROM about").fetchall())
    required = {"created": float, "job": str, "store": str, "undone": int}
    if not all(isinstance(about.get(name), kind) for name, kind in required.items()):
        raise StoreError(f"{path} is damaged: it does not say which job wrote it.")
    records, rows = conn.execute("SELECT count(*), ifnull(sum(rows), 0) FROM records").fetchone()
    loose = parse_json(about.get("loose")) or ()
    return UndoInfo(
        path,
        bytes=size,
        created=about["created"],
        job=about["job"],
        store=about["store"],
        rows=rows,
        records=records,
        undone=bool(about["undone"]),
        unrestored=about.get("unrestored", 0),
        loose=tuple((child, parent) for child, parent in loose),
        holds=_holds(about),
    )


def _holds(about: dict[str, Any]) -> UndoHolds:
    if about.get("holds") in list(UndoHolds):
        return UndoHolds(about["holds"])
    return _HOLDS_BY_JOB.get(about["job"], UndoHolds.CHANGED_ROWS)
