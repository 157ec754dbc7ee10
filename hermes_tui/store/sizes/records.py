"""The measurements of all sessions, in a temporary database of our own.

It holds ids, the names of tools and columns, and numbers. It holds no message text.
"""

import json
import sqlite3
import threading
import time
import weakref
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.store.copies.copy_map import Restamps
from hermes_tui.store.sizes.cells import Cell, Measured
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.sqlite.temporary import temporary_database

_ROWS_PER_INSERT = 64
_ROWS_PER_READ = 2000
_USAGE_COLUMNS = ", ".join(Usage._fields)
_SCHEMA = f"""
    CREATE TABLE about (key);
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY, id UNIQUE, mark, measured_at, restamps,
        {_USAGE_COLUMNS});
    CREATE TABLE cells (session INTEGER, {", ".join(Cell._fields)});
    CREATE INDEX cells_by_session ON cells (session);
    CREATE TABLE columns (session INTEGER, name, bytes, PRIMARY KEY (session, name)) WITHOUT ROWID;
"""

# The cells that each pair of fields of a `Usage` counts.
_USAGE_FILTERS = (
    "state = 0",
    "state = 1",
    "state = 2",
    "state = 1 AND is_copy",
    "state = 2 AND is_copy",
)
USAGE_SUMS = ", ".join(
    f"ifnull(sum({amount}) FILTER (WHERE {cells}), 0)"
    for cells in _USAGE_FILTERS
    for amount in ("rows", "bytes")
)
# What each field of a `Text` adds up, and over which cells.
_TEXT_SUMS = (
    ("text_bytes", "NOT is_tool AND NOT is_image"),
    ("text_bytes", "NOT is_tool AND is_image"),
    ("text_bytes", "is_tool AND NOT is_image"),
    ("head_bytes", "is_tool AND NOT is_image"),
    ("text_bytes", "is_tool AND is_image"),
)
_NUMBERS = f"(SELECT number FROM sessions WHERE id {IN_LIST})"


class Text(NamedTuple):
    """Bytes of content and tool calls, split as the search indexes treat them."""

    spoken: int = 0
    spoken_images: int = 0
    tool: int = 0
    tool_heads: int = 0  # the part of `tool` that the compact layout indexes
    tool_images: int = 0

    @property
    def images(self) -> int:
        return self.spoken_images + self.tool_images


class LargeRow(NamedTuple):
    bytes: int
    id: int
    session_id: str


class Records:
    """Any thread may call it."""

    def __init__(self, key: str) -> None:
        """`key` stands for all that must stay the same for the measurements to hold."""
        self.key = key
        self._lock = threading.Lock()
        self._db = temporary_database()
        weakref.finalize(self, self._db.close).atexit = False
        self._db.executescript(_SCHEMA)
        self._db.execute("INSERT INTO about VALUES (?)", (key,))

    @classmethod
    def from_file(cls, path: Path, key: str) -> "Records | None":
        """None if the file is missing or spoilt, or was written for another key."""
        records = cls(key)
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as file:
                if file.execute("SELECT key FROM about").fetchall() != [(key,)]:
                    return None
                file.backup(records._db)
            if records.all("PRAGMA quick_check") != [("ok",)]:
                return None
        except (sqlite3.Error, UnicodeDecodeError):
            return None
        return records

    def write_to(self, path: Path) -> None:
        with self._lock, closing(sqlite3.connect(path)) as file:
            file.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            self._db.backup(file)

    def copy(self) -> "Records":
        copy = Records(self.key)
        with self._lock:
            self._db.backup(copy._db)
        return copy

    def all(self, sql: str, parameters: Any = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

    def insert(self, sql: str, rows: Iterable[Any]) -> None:
        with self._lock, self._db:
            self._db.execute("BEGIN")
            self._db.executemany(sql, rows)

    def replace(self, measured: Mapping[str, Measured], marks: Mapping[str, int | None]) -> None:
        """Put new measurements in place of any older ones of the same sessions."""
        now = int(time.time())
        with self._lock, self._db:
            self._db.execute("BEGIN")
            self._delete(measured)
            (last,) = self._db.execute("SELECT ifnull(max(number), 0) FROM sessions").fetchone()
            sessions, cells, columns = [], [], []
            for number, (session_id, session) in enumerate(measured.items(), last + 1):
                restamps = json.dumps(session.restamps) if any(session.restamps or ()) else None
                mark = marks[session_id]
                sessions.append((number, session_id, mark, now, restamps, *session.usage))
                cells += [(number, *cell) for cell in session.cells]
                columns += [(number, *item) for item in session.column_bytes.items() if item[1]]
            self._insert_at_once("cells", cells)
            self._insert_at_once("columns", columns)
            self._insert_at_once("sessions", sessions)

    def _insert_at_once(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        """`executemany` would wait for Python's lock after each row."""
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            batch = rows[start : start + _ROWS_PER_INSERT]
            one_row = f"({', '.join('?' * len(batch[0]))})"
            statement = f"INSERT INTO {table} VALUES {', '.join([one_row] * len(batch))}"
            self._db.execute(statement, list(chain.from_iterable(batch)))

    def forget(self, session_ids: Collection[str]) -> None:
        with self._lock:
            self._delete(session_ids)

    def _delete(self, session_ids: Collection[str]) -> None:
        chosen = (listed(session_ids),)
        self._db.execute(f"DELETE FROM cells WHERE session IN {_NUMBERS}", chosen)
        self._db.execute(f"DELETE FROM columns WHERE session IN {_NUMBERS}", chosen)
        self._db.execute(f"DELETE FROM sessions WHERE id {IN_LIST}", chosen)

    def marks(self, measured_since: float, *, with_cells: bool) -> dict[str, int | None]:
        """Each session's mark. None if it was measured before that time, or in the future.

        With `with_cells`, it is also None if only the session's totals were measured.
        """
        is_usable = "measured_at BETWEEN ? AND ?"
        if with_cells:
            is_usable += " AND EXISTS (SELECT 1 FROM cells WHERE session = number)"
        rows = self._of_sessions(f"id, iif({is_usable}, mark, NULL)", measured_since, time.time())
        return {intern(session_id): mark for session_id, mark in rows}

    def usages(self) -> dict[str, Usage]:
        rows = self._of_sessions(f"id, {_USAGE_COLUMNS}")
        return {intern(row[0]): Usage._make(row[1:]) for row in rows}

    def _of_sessions(self, columns: str, *parameters: object) -> Iterator[list[Any]]:
        """Many rows come as one value, since a cursor would wait for Python's lock after each."""
        query = f"""
            SELECT json_group_array(json_array({columns})) FROM sessions
            GROUP BY number / {_ROWS_PER_READ}"""
        for (page,) in self.all(query, parameters):
            yield from json.loads(page)

    def restamps(self) -> dict[str, Restamps]:
        """The figures of each session that has re-stamped copies."""
        rows = self.all("SELECT id, restamps FROM sessions WHERE restamps IS NOT NULL")
        return {session_id: Restamps(*json.loads(figures)) for session_id, figures in rows}

    def session_ids(self) -> set[str]:
        return {session_id for (session_id,) in self.all("SELECT id FROM sessions")}

    def text(self, session_ids: Collection[str] | None = None) -> tuple[Text, Text]:
        """The amounts of text in all rows of these sessions, and in their copies alone."""
        sums = [
            f"total({amount}) FILTER (WHERE {rows} AND {kind})"
            for rows in ("1", "is_copy")
            for amount, kind in _TEXT_SUMS
        ]
        query = f"SELECT {', '.join(sums)} FROM cells"
        parameters = []
        if session_ids is not None:
            query += f" WHERE session IN {_NUMBERS}"
            parameters.append(listed(session_ids))
        amounts = [int(amount) for amount in self.all(query, parameters)[0]]
        return Text(*amounts[: len(_TEXT_SUMS)]), Text(*amounts[len(_TEXT_SUMS) :])

    def _by_session(self, table: str, amount: str, where: str, *parameters: object) -> Counter[str]:
        query = f"""
            SELECT id, sum({amount}) FROM {table} CROSS JOIN sessions ON number = session
            WHERE {where} GROUP BY session"""
        return Counter(dict(self.all(query, parameters)))

    def image_bytes(self) -> Counter[str]:
        """By session, without copies."""
        return self._by_session("cells", "text_bytes", "is_image AND NOT is_copy")

    def bytes_in_columns(self, names: Collection[str]) -> Counter[str]:
        """By session."""
        return self._by_session("columns", "bytes", f"name {IN_LIST}", listed(names))

    def copied_bytes_besides_text(self) -> Counter[str]:
        """By session."""
        return self._by_session("cells", "bytes - text_bytes", "is_copy")

    def bytes_by_column(self) -> Counter[str]:
        return Counter(dict(self.all("SELECT name, sum(bytes) FROM columns GROUP BY name")))

    def bytes_by_tool(self) -> Counter[str]:
        query = "SELECT author, sum(bytes) FROM cells WHERE is_tool GROUP BY author"
        return Counter(dict(self.all(query)))

    def usage_by_day(self) -> dict[int, Usage]:
        rows = self.all(f"SELECT day, {USAGE_SUMS} FROM cells GROUP BY day ORDER BY day")
        return {row[0]: Usage._make(row[1:]) for row in rows}

    def largest_rows(self, count: int) -> list[LargeRow]:
        """Rows of one size in one session are taken for copies, and listed once."""
        query = """
            SELECT largest_bytes, min(largest_id), id
            FROM (SELECT * FROM cells WHERE largest_bytes ORDER BY largest_bytes DESC LIMIT 20 * ?1)
            JOIN sessions ON number = session
            GROUP BY largest_bytes, id ORDER BY 1 DESC, 2 LIMIT ?1"""
        return [LargeRow._make(row) for row in self.all(query, (count,))]
