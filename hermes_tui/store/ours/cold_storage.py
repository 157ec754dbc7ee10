"""Cold storage: the file that holds what a slim took out of the store. docs/formats.md describes it."""

import hashlib
import re
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hermes_tui import new_files
from hermes_tui.errors import ColdStorageError
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.text import SLIMMED_IMAGE

FORMAT = 1
SESSION_ROW = 0  # stands for the session's own row, where a cell has a row id
_APPLICATION_ID = 0x48545543  # "HTUC"
_DIGEST_BYTES = 16
_BASE64_RUN = re.compile(rb"(?<=[,\"])([A-Za-z0-9+/=]{1024,})")
_SCHEMA = f"""
    BEGIN; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
    CREATE TABLE pieces (digest BLOB PRIMARY KEY, data BLOB);
    CREATE TABLE cells (
        session_id TEXT, row_id INTEGER, name TEXT, is_text INTEGER, bytes INTEGER, digests BLOB,
        PRIMARY KEY (session_id, row_id, name)) WITHOUT ROWID;
    CREATE TABLE contents (slimmed BLOB PRIMARY KEY, digests BLOB) WITHOUT ROWID;
    CREATE TABLE sessions (id TEXT PRIMARY KEY, title TEXT, last_active REAL, stored REAL) WITHOUT ROWID;
    COMMIT"""


class ColdSession(NamedTuple):
    id: str
    title: str
    last_active: float | None
    stored: float


def cold_folder(store: Path) -> Path:
    return store.parent / "hermes-tui" / "cold"


def digest_of(data: bytes | bytearray) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _pieces(value: bytes | bytearray) -> list[bytes]:
    """Every second one is base64, so that an image is stored once whatever text surrounds it."""
    return _BASE64_RUN.split(bytes(value))


class ColdStorage:
    """It connects when first used, and until `close`."""

    def __init__(self, store: Path) -> None:
        self.path = cold_folder(store) / f"{store.name}.cold"
        self.problem = ""  # why `thaw` could not give something back
        self._conn: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._conn:
            self._conn.close()
        self._conn = None

    @cached_property
    def is_in_use(self) -> bool:
        """Whether a slim has run in this home, even if the file has gone since."""
        return self.path.exists() or any(self.path.parent.parent.glob("undo/*-slim*.undo"))

    @contextmanager
    def _open(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            self._conn = self._conn or self._connect(create=create)
            yield self._conn
        except (sqlite3.Error, zlib.error) as error:
            raise ColdStorageError(
                f"Cold storage, {self.path}, cannot be used ({error})."
            ) from error

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        if not self.path.exists():
            if not create:
                raise ColdStorageError(
                    f"Cold storage, {self.path}, is gone.", "Put it back from a backup."
                )
            new_files.make_folder(self.path.parent)
            new_files.create_file(self.path)
            new_files.sync_folder(self.path.parent)
        conn = self._conn = sqlite3.connect(self.path, check_same_thread=False)
        conn.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        if not conn.execute("PRAGMA page_count").fetchone()[0]:
            conn.executescript(_SCHEMA)
        kind, version = (
            conn.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        )
        if kind != _APPLICATION_ID or version > FORMAT:
            self.close()
            raise ColdStorageError(
                f"{self.path} is not cold storage, or is from a newer hermes-tui."
            )
        return conn

    def _all(self, query: str, *parameters: object) -> list[Any]:
        with self._open() as conn:
            return conn.execute(query, parameters).fetchall()

    # Writing. Nothing counts until `commit`.

    def put_cell(self, session_id: str, row_id: int, name: str, value: bytes | bytearray) -> None:
        with self._open(create=True) as conn:
            cell = (
                session_id,
                row_id,
                name,
                isinstance(value, bytearray),
                len(value),
                self._put(conn, value),
            )
            conn.execute("REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)", cell)

    def put_content(self, slimmed: bytearray, original: bytearray) -> None:
        """By what stands in its place, so that it is also found for the copies that Hermes makes later."""
        with self._open(create=True) as conn:
            conn.execute(
                "REPLACE INTO contents VALUES (?, ?)",
                (digest_of(slimmed), self._put(conn, original)),
            )

    def put_session(self, session_id: str, title: str, last_active: float | None) -> None:
        with self._open(create=True) as conn:
            conn.execute(
                "REPLACE INTO sessions VALUES (?, ?, ?, ?)",
                (session_id, title, last_active, time.time()),
            )

    def commit(self) -> None:
        with self._open(create=True) as conn:
            conn.commit()

    def _put(self, conn: sqlite3.Connection, value: bytes | bytearray) -> bytes:
        digests = []
        for number, piece in enumerate(_pieces(value)):
            digests.append(digest := digest_of(piece))
            if self._piece(conn, digest) is None:  # one that has rotted is written again
                # Base64 has no repeats to look for, and Huffman coding alone gets all that there is to gain.
                packer = zlib.compressobj(
                    strategy=zlib.Z_HUFFMAN_ONLY if number % 2 else zlib.Z_DEFAULT_STRATEGY
                )
                conn.execute(
                    "REPLACE INTO pieces VALUES (?, ?)",
                    (digest, packer.compress(piece) + packer.flush()),
                )
        return b"".join(digests)

    # Reading.

    def holds_cell(self, session_id: str, row_id: int, name: str, value: bytes | bytearray) -> bool:
        query = (
            "SELECT is_text, digests FROM cells WHERE session_id = ? AND row_id = ? AND name = ?"
        )
        expected = isinstance(value, bytearray), b"".join(map(digest_of, _pieces(value)))
        return self._all(query, session_id, row_id, name) == [expected]

    def holds_content(self, slimmed: bytearray, original: bytearray) -> bool:
        found = self._all("SELECT digests FROM contents WHERE slimmed = ?", digest_of(slimmed))
        return found == [(b"".join(map(digest_of, _pieces(original))),)]

    def cells(self, session_id: str, row_id: int) -> Raw:
        query = "SELECT name, is_text, digests FROM cells WHERE session_id = ? AND row_id = ?"
        found = self._all(query, session_id, row_id)
        return {
            name: (bytearray if is_text else bytes)(self._value(digests))
            for name, is_text, digests in found
        }

    def cell_names(self, session_id: str) -> list[tuple[int, str, int]]:
        """Row id, column and bytes."""
        return self._all("SELECT row_id, name, bytes FROM cells WHERE session_id = ?", session_id)

    def content(self, slimmed: bytearray) -> bytearray:
        for (digests,) in self._all(
            "SELECT digests FROM contents WHERE slimmed = ?", digest_of(slimmed)
        ):
            return bytearray(self._value(digests))
        raise ColdStorageError(f"Cold storage, {self.path}, lacks an image that was moved there.")

    def sessions(self) -> list[ColdSession]:
        return (
            [ColdSession(*row) for row in self._all("SELECT * FROM sessions")]
            if self.is_in_use
            else []
        )

    def _value(self, digests: bytes) -> bytes:
        with self._open() as conn:
            pieces = [
                self._piece(conn, digests[at : at + _DIGEST_BYTES])
                for at in range(0, len(digests), _DIGEST_BYTES)
            ]
        if None in pieces:
            raise ColdStorageError(
                f"Cold storage, {self.path}, is damaged: a value fails its checksum."
            )
        return b"".join(filter(None, pieces))

    @staticmethod
    def _piece(conn: sqlite3.Connection, digest: bytes) -> bytes | None:
        for (data,) in conn.execute(
            "SELECT data FROM pieces WHERE digest = ?", (digest,)
        ).fetchall():
            try:
                piece = zlib.decompress(data)
            except (zlib.error, TypeError):
                return None
            return piece if digest_of(piece) == digest else None
        return None

    def thaw(self, row: Raw) -> Raw:
        """A message as it was before any slim, as far as that can be read. `problem` says if it cannot."""
        try:
            if has_slimmed_image(row.get("content")):
                row = row | {"content": self.content(row["content"])}
            if row.get("role") == b"assistant" and self.is_in_use:
                stored = self.cells(row["session_id"].decode("utf-8", "replace"), row["id"])
                row = row | {name: value for name, value in stored.items() if row.get(name) is None}
        except ColdStorageError as error:
            self.problem = f"{error.message} What was moved there cannot be shown."
        return row


def has_slimmed_image(content: object) -> bool:
    return (
        isinstance(content, bytearray)
        and content.startswith(b"\x00")
        and SLIMMED_IMAGE.encode() in content
    )
