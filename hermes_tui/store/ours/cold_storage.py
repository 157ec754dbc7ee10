"""The cold file, which holds what a slim took out of the store. docs/formats.md describes it."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui import new_files
from hermes_tui.errors import ColdStorageError
from hermes_tui.store.ours import pieces
from hermes_tui.store.ours.folders import cold_folder, undo_folder
from hermes_tui.store.ours.pieces import digest_of
from hermes_tui.store.ours.undo_file import SYNC_FULLY

FORMAT = 2
_APPLICATION_ID = 0x48545543  # "HTUC"
_SESSION_ROW = 0  # in `cells`, the row id that stands for the session's own row

_FORMAT_1 = f"""
    BEGIN; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = 1;
    CREATE TABLE pieces (digest BLOB PRIMARY KEY, data BLOB);
    CREATE TABLE cells (
        session_id TEXT, row_id INTEGER, name TEXT, is_text INTEGER, bytes INTEGER, digests BLOB,
        PRIMARY KEY (session_id, row_id, name)) WITHOUT ROWID;
    CREATE TABLE contents (slimmed BLOB PRIMARY KEY, digests BLOB) WITHOUT ROWID;
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, title TEXT, last_active REAL, stored REAL) WITHOUT ROWID;
    COMMIT"""
_REPLIES = """
    CREATE TABLE {schema}.{table} (
        session_id TEXT, row_id INTEGER, said BLOB, timestamp REAL, uid BLOB,
        request_time REAL, request_uid BLOB, from_start INTEGER, from_end INTEGER,
        newest_row INTEGER, reasoning TEXT);
    CREATE INDEX {schema}.{table}_by_row ON {table} (session_id, row_id);
    CREATE INDEX {schema}.{table}_by_time ON {table} (timestamp);
    CREATE INDEX {schema}.{table}_by_uid ON {table} (uid) WHERE uid IS NOT NULL;
    CREATE INDEX {schema}.{table}_by_request ON {table} (request_time, from_end);"""
_FORMAT_1_TO_2 = f"""
    BEGIN; PRAGMA user_version = 2;
    {_REPLIES.format(schema="main", table="replies")}
    CREATE TABLE content_uses (
        session_id TEXT, slimmed BLOB, PRIMARY KEY (session_id, slimmed)) WITHOUT ROWID;
    ALTER TABLE sessions ADD COLUMN stored_in_format_1 REAL;
    UPDATE sessions SET stored_in_format_1 = stored;"""

Value = bytes | bytearray  # a bytearray is TEXT, as everywhere in the store


class ColdSession(NamedTuple):
    id: str
    title: str
    last_active: float | None
    stored: float


class Cell(NamedTuple):
    """The stored value of one column."""

    is_text: bool
    size: int
    digests: bytes

    @classmethod
    def of(cls, value: Value) -> "Cell":
        return cls(isinstance(value, bytearray), len(value), pieces.digests_of(value))


class Reply(NamedTuple):
    """What tells one assistant message from all others. See `slimming.replies`."""

    session_id: str
    row_id: int
    text_digest: bytes  # or that of its call ids; the file's column is `said`
    timestamp: float | None
    uid: bytes | None


class Place(NamedTuple):
    """Where a reply stands in its turn. A copy keeps this even if it gets a new timestamp."""

    request_time: float | None = None
    request_uid: bytes | None = None
    from_start: int | None = None  # replies before it
    from_end: int | None = None  # replies after it


class ColdReply(NamedTuple):
    reply: Reply
    place: Place
    newest_row: int  # of the store, when the reply was slimmed
    reasoning: dict[str, Cell]  # by column


class ColdStorage:
    """It connects when first used, and until `close`. No write counts until `commit`."""

    def __init__(self, store: Path) -> None:
        self.path = cold_folder(store) / f"{store.name}.cold"
        self._undo_folder = undo_folder(store)
        self._conn: sqlite3.Connection | None = None
        self._format = FORMAT

    def close(self) -> None:
        if self._conn:
            self._conn.close()
        self._conn = None

    @cached_property
    def is_in_use(self) -> bool:
        """Whether a slim has run in this home, even if the file has gone since."""
        return self.path.exists() or any(self._undo_folder.glob("*-slim*.undo"))

    @contextmanager
    def connection(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """To write, it creates the file or gives it the tables of the newest format."""
        try:
            conn = self._conn or self._connect(create=write)
            if write and self._format < FORMAT:
                conn.executescript(_FORMAT_1_TO_2)  # and leaves its transaction open
                self._format = FORMAT
            yield conn
        except (sqlite3.Error, zlib.error) as error:
            message = f"Cold storage, {self.path}, cannot be used ({error})."
            raise ColdStorageError(message) from error

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        if not self.path.exists():
            if not create:
                message = f"Cold storage, {self.path}, is gone."
                raise ColdStorageError(message, "Put it back from a backup.")
            new_files.make_folder(self.path.parent)
            new_files.create_file(self.path)
            new_files.sync_folder(self.path.parent)
        conn = sqlite3.connect(self.path, check_same_thread=False)
        try:
            self._prepare(conn)
        except BaseException:
            conn.close()
            raise
        self._conn = conn
        return conn

    def _prepare(self, conn: sqlite3.Connection) -> None:
        conn.executescript(f"{SYNC_FULLY}; PRAGMA secure_delete = ON")
        if not conn.execute("PRAGMA page_count").fetchone()[0]:
            conn.executescript(_FORMAT_1)
        (application,) = conn.execute("PRAGMA application_id").fetchone()
        (self._format,) = conn.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID or self._format > FORMAT:
            message = f"{self.path} is not cold storage, or is from a newer hermes-tui."
            raise ColdStorageError(message)
        # Reading never changes the file, so what it learns about format 1 is kept here.
        conn.executescript(_REPLIES.format(schema="temp", table="identified"))

    def _all(self, query: str, *parameters: object) -> list[Any]:
        with self.connection() as conn:
            return conn.execute(query, parameters).fetchall()

    def _write(self, statement: str, *parameters: object) -> None:
        with self.connection(write=True) as conn:
            conn.execute(statement, parameters)

    def commit(self) -> None:
        with self.connection(write=True) as conn:
            conn.commit()

    # Values.

    def put_value(self, value: Value) -> Cell:
        with self.connection(write=True) as conn:
            return Cell(isinstance(value, bytearray), len(value), pieces.put(conn, value))

    def value(self, cell: Cell) -> Value:
        data = self._join(cell.digests)
        return bytearray(data) if cell.is_text else data

    def _join(self, digests: bytes) -> bytes:
        with self.connection() as conn:
            data = pieces.join(conn, digests)
        if data is None:
            message = f"Cold storage, {self.path}, is damaged: a value fails its checksum."
            raise ColdStorageError(message)
        return data

    # Sessions.

    def put_session(self, session_id: str, title: str, last_active: float | None) -> None:
        self._write(
            """INSERT INTO sessions (id, title, last_active, stored) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (id) DO UPDATE SET title = ?2, last_active = ?3, stored = ?4""",
            *(session_id, title, last_active, time.time()),
        )

    def sessions(self) -> list[ColdSession]:
        if not self.is_in_use:
            return []
        rows = self._all("SELECT id, title, last_active, stored FROM sessions")
        return [ColdSession(*row) for row in rows]

    def has_session(self, session_id: str) -> bool:
        return bool(self._all("SELECT 1 FROM sessions WHERE id = ?", session_id))

    # System prompts.

    def put_prompt(self, session_id: str, values: Mapping[str, Value]) -> None:
        """Store a session's prompt, in place of any that an earlier slim took."""
        self._write(
            "DELETE FROM cells WHERE session_id = ? AND row_id = ?", session_id, _SESSION_ROW
        )
        for name, value in values.items():
            row = (session_id, _SESSION_ROW, name, *self.put_value(value))
            self._write("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?)", *row)

    def prompt(self, session_id: str) -> dict[str, Cell]:
        query = """
            SELECT name, is_text, bytes, digests FROM cells WHERE session_id = ? AND row_id = ?"""
        rows = self._all(query, session_id, _SESSION_ROW)
        return {name: Cell(bool(is_text), size, digests) for name, is_text, size, digests in rows}

    # Contents with images. Each is filed under the content that replaced it, which copies share.

    def put_content(self, session_id: str, slimmed: bytearray, original: bytearray) -> None:
        key = digest_of(slimmed)
        self._write("REPLACE INTO contents VALUES (?, ?)", key, self.put_value(original).digests)
        self.put_use_of_content(session_id, slimmed)

    def put_use_of_content(self, session_id: str, slimmed: bytearray) -> None:
        self._write("REPLACE INTO content_uses VALUES (?, ?)", session_id, digest_of(slimmed))

    def file_again_under(self, slimmed: bytearray, changed: bytearray) -> None:
        """So that the images are still found once the content that replaced them has changed."""
        keys = (digest_of(changed), digest_of(slimmed))
        self._write(
            "REPLACE INTO contents SELECT ?, digests FROM contents WHERE slimmed = ?", *keys
        )
        uses = "REPLACE INTO content_uses SELECT session_id, ? FROM content_uses WHERE slimmed = ?"
        self._write(uses, *keys)

    def holds_content(self, slimmed: bytearray, original: bytearray) -> bool:
        return self._content_digests(slimmed) == pieces.digests_of(original)

    def has_content(self, slimmed: bytearray) -> bool:
        return self._content_digests(slimmed) is not None

    def content(self, slimmed: bytearray) -> bytearray | None:
        digests = self._content_digests(slimmed)
        if digests is None:
            return None
        return bytearray(self._join(digests))

    def _content_digests(self, slimmed: bytearray) -> bytes | None:
        rows = self._all("SELECT digests FROM contents WHERE slimmed = ?", digest_of(slimmed))
        return rows[0][0] if rows else None

    # Reasoning.

    def put_reply(self, cold: ColdReply) -> None:
        # Left to itself, SQLite searches by timestamp, which many replies can share.
        self._write(
            """DELETE FROM replies INDEXED BY replies_by_row
               WHERE session_id = ? AND row_id = ? AND said = ? AND timestamp IS ?""",
            *cold.reply[:4],
        )
        self._write(_insert_into("replies"), *_reply_row(cold))

    def replies(self, text_digest: bytes | None, **wanted: object) -> list[ColdReply]:
        """The replies that have these values in these columns. With no `text_digest`, any text."""
        if text_digest is not None:
            wanted["said"] = text_digest
        condition = " AND ".join(f"{column} = :{column}" for column in wanted)
        with self.connection() as conn:
            query = f"SELECT * FROM identified WHERE {condition}"
            if self._format > 1:
                query += f" UNION ALL SELECT * FROM replies WHERE {condition}"
            return [_cold_reply(row) for row in conn.execute(query, wanted).fetchall()]

    # Format 1 filed reasoning by row id alone. `slimming.upgrading` finds out whose it is.

    @property
    def has_format_1(self) -> bool:
        with self.connection():
            return self._format == 1

    def reasoning_by_row_id(self, session_id: str) -> dict[int, dict[str, Cell]]:
        query = """
            SELECT row_id, name, is_text, bytes, digests FROM cells
            WHERE session_id = ? AND row_id <> ?"""
        by_row_id: dict[int, dict[str, Cell]] = {}
        for row_id, name, is_text, size, digests in self._all(query, session_id, _SESSION_ROW):
            by_row_id.setdefault(row_id, {})[name] = Cell(bool(is_text), size, digests)
        return by_row_id

    def stored_in_format_1(self, session_id: str) -> float | None:
        column = "stored" if self.has_format_1 else "stored_in_format_1"
        rows = self._all(f"SELECT {column} FROM sessions WHERE id = ?", session_id)
        return rows[0][0] if rows else None

    def remember_replies(self, replies: list[ColdReply]) -> None:
        """Keep these in memory, where `replies` finds them until `close`."""
        with self.connection() as conn:
            was_writing = conn.in_transaction
            conn.executemany(_insert_into("identified"), map(_reply_row, replies))
            if not was_writing:
                conn.commit()  # or the next read would keep its lock on the file

    def replace_row_id(self, cold: ColdReply) -> None:
        self.put_reply(cold)
        self._write("DELETE FROM cells WHERE session_id = ? AND row_id = ?", *cold.reply[:2])


def _insert_into(table: str) -> str:
    return f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


def _reply_row(cold: ColdReply) -> tuple[object, ...]:
    return (*cold.reply, *cold.place, cold.newest_row, encode_cells(cold.reasoning))


def _cold_reply(row: tuple[Any, ...]) -> ColdReply:
    return ColdReply(Reply(*row[:5]), Place(*row[5:9]), row[9], decode_cells(row[10]))


def encode_cells(cells: Mapping[str, Cell]) -> str:
    plain = {
        name: [int(cell.is_text), cell.size, cell.digests.hex()] for name, cell in cells.items()
    }
    return json.dumps(plain, separators=(",", ":"))


def decode_cells(text: str) -> dict[str, Cell]:
    try:
        return {
            name: Cell(bool(is_text), size, bytes.fromhex(digests))
            for name, (is_text, size, digests) in json.loads(text).items()
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise sqlite3.DatabaseError("an entry is damaged") from error
