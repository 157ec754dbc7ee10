"""Tell a message's copies from true repeats, among the rows that a search finds."""

from typing import NamedTuple

from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables.in_use import is_from_gateway
from hermes_tui.store.tables.messages import flushed_form
from hermes_tui.units import usable_time

INDEXED = ("content", "tool_calls", "tool_name")


class Match(NamedTuple):
    """A row that has the words."""

    row_id: int
    session_id: str
    state: int
    role: str
    timestamp: object
    call_id: bytes | None
    cells: list[bytes]  # those of INDEXED, and after them any others that were read

    def text_hash(self) -> int:
        """It is equal for copies, and also for true repeats: the same thing said again."""
        content, calls, _ = self.cells[: len(INDEXED)]
        if self.role == "user":
            content = flushed_form(content)
        return hash((self.session_id, self.role, self.call_id, content, calls))


class Repeats:
    """Mapping a session's copies is slow, so that is done only where timestamps leave a doubt."""

    def __init__(self) -> None:
        self._first_with: dict[int, tuple[int, object]] = {}  # row id and timestamp, by text hash
        # The text hash and the moment of each message so far. All copies of one share a moment.
        self._messages: set[tuple[int, object]] = set()
        self._from_gateway: dict[str, bool] = {}
        # By session and row id. Empty where no copy is re-stamped, since timestamps then serve.
        self._moments: dict[str, dict[int, int]] = {}
        self._originals: dict[int, int] = {}  # the first row of each re-stamped one

    async def is_new(self, db: Database, row: Match) -> bool:
        """Whether the row is no copy of one that was asked about before."""
        text = row.text_hash()
        if text not in self._first_with:
            self._first_with[text] = row.row_id, row.timestamp
            return True
        first_id, first_timestamp = self._first_with[text]
        if first_timestamp == row.timestamp:
            return False
        await self._map(db, row.session_id)
        moments = self._moments[row.session_id]
        self._messages.add((text, moments.get(first_id, first_timestamp)))
        message = text, moments.get(row.row_id, row.timestamp)
        is_new = message not in self._messages
        self._messages.add(message)
        return is_new

    async def times_of(self, db: Database, rows: list[Match]) -> list[float | None]:
        """When each was said. Only a gateway's replies can have been stored under a later time."""
        answered = {row.session_id for row in rows if row.role != "user"}
        await db.run(self._note_sources, answered - self._from_gateway.keys())
        for session_id in answered:
            if self._from_gateway[session_id]:
                await self._map(db, session_id)
        return await db.run(self._first_times, rows)

    def _note_sources(self, conn: Connection, session_ids: set[str]) -> None:
        for session_id in session_ids:
            self._from_gateway[session_id] = is_from_gateway(conn, session_id)

    def _first_times(self, conn: Connection, rows: list[Match]) -> list[float | None]:
        times = []
        for row in rows:
            timestamp = row.timestamp
            if row.row_id in self._originals:
                query = "SELECT timestamp FROM messages WHERE id = ?"
                timestamp = conn.one(query, (self._originals[row.row_id],))
            times.append(usable_time(timestamp))
        return times

    async def _map(self, db: Database, session_id: str) -> None:
        if session_id in self._moments:
            return
        copy_map = await map_copies(db, session_id)
        moments = {}
        if copy_map.originals:
            for moment in copy_map.moments():
                for position in moment:
                    moments[copy_map.ids[position]] = moment.start
        self._moments[session_id] = moments
        self._originals |= copy_map.originals
