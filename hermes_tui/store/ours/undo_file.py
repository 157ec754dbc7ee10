"""The undo file: a small SQLite database of compressed records. docs/formats.md describes it."""

import io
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
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.text import parse_json

FORMAT = 2
SUFFIX = ".undo"
PROMPT = "prompt"  # the one kind of record that is looked up by its key
FILE = "file"  # the one kind that is not put back into the store
_APPLICATION_ID = 0x48545549  # "HTUI"

# A record is small enough to be restored beside a running Hermes in one short transaction.
RECORD_ROWS = 200
RECORD_BYTES = 200_000
_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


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


def _holds(about: dict[str, Any]) -> UndoHolds:
    if about.get("holds") in list(UndoHolds):
        return UndoHolds(about["holds"])
    return _HOLDS_BY_JOB.get(about["job"], UndoHolds.CHANGED_ROWS)


class Entry(NamedTuple):
    """What is known of a record without unpacking it."""

    id: int
    kind: str
    key: str
    rows: int
    bytes: int  # of the message rows that it adds to the store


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
        return self.problem or (
            "partly undone" if self.unrestored else "undone" if self.undone else ""
        )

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
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        # Read-write even to read, so that SQLite can roll back a batch that a killed job left half written.
        with (
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as conn,
            conn,
        ):
            yield conn
    except sqlite3.Error as error:
        raise _failure(error, path) from error


def _failure(error: sqlite3.Error, path: Path) -> StoreError:
    explained = failures.explain(error, path)
    return StoreError(explained.message, "" if explained.hint == failures.CHECK else explained.hint)


class UndoWriter:
    """Collects records and commits them, which must happen before the store's own commit. With no folder, a no-op."""

    def __init__(
        self, folder: Path | None, job: str, store: Path, holds: UndoHolds = UndoHolds.CHANGED_ROWS
    ) -> None:
        self.path: Path | None = None
        self.prompts: set[str] = set()  # the hashes of those that it holds
        self._folder, self._job, self._store = folder, job, store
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
            self._add_payload(
                kind, key, held, (frame for row in (header, *rows) for frame in _frames(row))
            )

    def _add_payload(
        self, kind: str, key: str, held: Tally, pieces: Iterable[bytes | bytearray]
    ) -> None:
        packer = zlib.compressobj(3)
        payload = b"".join([*map(packer.compress, pieces), packer.flush()])
        self._pending.append((kind, key, *held, payload))
        self._pending_bytes += len(payload)
        if self._pending_bytes > 8_000_000:
            self.commit()

    def add_file(self, key: str, path: Path) -> None:
        with path.open("rb") as file:
            self._add_payload(FILE, key, Tally(), iter(lambda: file.read(1 << 20), b""))

    def commit(self) -> None:
        if self._pending:
            with _open(self.path or self._create()) as conn:
                conn.executemany("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?)", self._pending)
        self.abandon()

    def abandon(self) -> None:
        self._pending, self._pending_bytes = [], 0

    def _create(self) -> Path:
        assert self._folder is not None
        new_files.make_folder(self._folder)
        stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{self._job}"
        names = (
            self._folder / f"{stem}{f'-{n}' if n > 1 else ''}{SUFFIX}" for n in range(1, 10_000)
        )
        self.path = next(path for path in names if not path.exists())
        new_files.create_file(self.path)
        about = {
            "job": self._job,
            "holds": self._holds.value,
            "store": self._store.name,
            "created": time.time(),
            "undone": 0,
        }
        with _open(self.path) as conn:
            conn.executescript(f"""
                PRAGMA page_size = 1024; BEGIN;
                PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
                CREATE TABLE about (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
                CREATE TABLE records (
                    id INTEGER PRIMARY KEY, kind TEXT, key TEXT, rows INTEGER, bytes INTEGER, payload BLOB);""")
            conn.executemany("INSERT INTO about VALUES (?, ?)", about.items())
        return self.path


def _frames(row: Raw) -> Iterator[bytes | bytearray]:
    plain, lengths, strings = {}, {}, []
    for column, value in row.items():
        if isinstance(value, (bytes, bytearray)):
            lengths[column] = [isinstance(value, bytearray), len(value)]
            strings.append(value)
        else:
            plain[column] = value
    yield _compact_json([plain, lengths]).encode() + b"\n"
    yield from strings


def _unframe(pieces: Iterable[bytes]) -> Iterator[Raw]:
    stream = io.BytesIO()
    stream.writelines(pieces)
    stream.seek(0)
    while line := stream.readline():
        row, lengths = json.loads(line)
        for column, (is_text, length) in lengths.items():
            stream.readinto(value := bytearray(length))
            row[column] = value if is_text else bytes(value)
        yield row


class UndoReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _open(path) as conn:
            self.index = [
                Entry(*row)
                for row in conn.execute("SELECT id, kind, key, rows, bytes FROM records")
            ]
        self.by_session: dict[str, list[Entry]] = {}
        for entry in self.index:
            if entry.kind not in (PROMPT, FILE):
                self.by_session.setdefault(entry.key, []).append(entry)
        self._prompts = {entry.key: entry for entry in self.index if entry.kind == PROMPT}

    def verify(self, entry: Entry) -> None:
        for _ in self.pieces(entry):
            pass

    def pieces(self, entry: Entry) -> Iterator[bytes]:
        unpacker = zlib.decompressobj()
        with (
            _open(self.path) as conn,
            conn.blobopen("records", "payload", entry.id, readonly=True) as blob,
            suppress(zlib.error),  # reported below, like a record that is cut short
        ):
            while packed := unpacker.unconsumed_tail or blob.read(1 << 16):
                yield unpacker.decompress(packed, 1 << 20)
            yield unpacker.flush()
        if not unpacker.eof:
            raise StoreError(f"{self.path} is damaged: record {entry.id} fails its checksum.")

    def record(self, entry: Entry) -> Record:
        header, *rows = _unframe(self.pieces(entry))
        return Record(entry.key, entry.rows, header, rows, self.prompt)

    def prompt(self, digest: str) -> list[Raw]:
        return self.record(self._prompts[digest]).rows if digest in self._prompts else []

    def mark_undone(self, unrestored: int, loose: Iterable[tuple[str, str]]) -> None:
        outcome = {"undone": 1, "unrestored": unrestored, "loose": json.dumps(sorted(loose))}
        with _open(self.path) as conn:
            conn.executemany("REPLACE INTO about VALUES (?, ?)", outcome.items())


def describe(path: Path) -> UndoInfo:
    stat = path.stat()
    try:
        with _open(path) as conn:
            marks = [
                conn.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            ]
            if not conn.execute("PRAGMA page_count").fetchone()[0]:
                return UndoInfo(
                    path, 0, stat.st_mtime
                )  # its job was killed before the first record
            if marks[0] != _APPLICATION_ID:
                raise StoreError(f"{path} is not an undo file.")
            if marks[1] > FORMAT:
                raise StoreError(
                    f"{path} has format {marks[1]}, from a newer hermes-tui.", "Upgrade to use it."
                )
            about = dict(conn.execute("SELECT name, value FROM about").fetchall())
            records, rows = conn.execute(
                "SELECT count(*), ifnull(sum(rows), 0) FROM records"
            ).fetchone()
    except StoreError as error:
        return UndoInfo(path, stat.st_size, stat.st_mtime, problem=str(error))
    match about:
        case {
            "created": float(created),
            "job": str(job),
            "store": str(store),
            "undone": int(undone),
        }:
            outcome = (
                bool(undone),
                about.get("unrestored", 0),
                tuple(map(tuple, parse_json(about.get("loose")) or ())),
            )
            return UndoInfo(
                path, stat.st_size, created, job, store, rows, records, *outcome, _holds(about)
            )
    return UndoInfo(
        path,
        stat.st_size,
        stat.st_mtime,
        problem=f"{path} is damaged: it does not say which job wrote it.",
    )


def list_undo_files(folder: Path, store: Path) -> list[UndoInfo]:
    """Newest first, leaving out those of another store in the same home."""
    found = (describe(path) for path in folder.glob(f"*{SUFFIX}") if path.is_file())
    return sorted(
        (info for info in found if info.store in ("", store.name)), key=lambda info: -info.created
    )
