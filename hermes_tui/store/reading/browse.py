"""Rows and bodies for display, a page at a time."""

import json
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.store.hermes.features import State, bytes_of
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import IN_LIST, fetch, listed
from hermes_tui.store.tables.sessions import opening_words
from hermes_tui.text import one_line, readable, without_images
from hermes_tui.units import format_bytes, usable_time

BODY_LIMIT = 16_000_000  # bytes shown of one column
_CALLED = re.compile(r'"name": ?"([^"]{1,60})"')


@dataclass(frozen=True, slots=True)
class Head:
    """What a list shows of a row."""

    id: int
    state: State
    role: str
    tool: str
    size: int
    timestamp: float | None
    preview: str


@dataclass(frozen=True)
class Cell:
    column: str
    size: int
    data: bytes  # at most BODY_LIMIT of it

    def text(self, *, raw: bool = False) -> str:
        """With placeholders for images, and not yet safe for a terminal."""
        stored = self.data.decode("utf-8", "replace")
        unread = self.size - len(self.data)
        text = without_images(stored, unread) if raw else readable(stored, unread)
        if unread:
            limit = format_bytes(BODY_LIMIT)
            text += f"\n[Only the first {limit} are shown; an export has it all.]"
        return text


@dataclass(frozen=True)
class Lines:
    """The lines of a session's table of rows. All but `ids` may be empty, if not yet known."""

    ids: Sequence[int] = ()  # the row that each line shows
    first_ids: Sequence[int] = ()  # of the first row that it stands for
    copies: Sequence[int] = ()  # how many rows it stands for
    redundant: Sequence[bool] = ()

    def nearest_to(self, first_id: int) -> int:
        first_ids = self.first_ids or self.ids
        if first_id in first_ids:
            return first_ids.index(first_id)
        return sum(other < first_id for other in first_ids)


async def row_ids(db: Database, session_id: str) -> Sequence[int]:
    # Sorting the ids from any session index is quick, and the oldest stores have none in id order.
    query = """
        SELECT json_group_array(id)
        FROM (SELECT id FROM messages WHERE session_id = ? ORDER BY id)"""
    return array("q", json.loads(await db.run(Connection.one, query, (session_id,))))


def lines(
    copy_map: CopyMap, state: State | None, *, folded: bool, largest_first: bool = False
) -> Lines:
    """When `folded`, the copies of a message share one line, which stands where the first did."""
    positions = [at for at, own in enumerate(copy_map.states) if state in (None, own)]
    first_ids = copy_map.first_copies if folded else copy_map.ids
    copies = Counter(first_ids[at] for at in positions)
    if folded:
        positions = list(copy_map.shown(positions).values())
    positions.sort(key=first_ids.__getitem__)
    if largest_first:
        positions.sort(key=copy_map.sizes.__getitem__, reverse=True)
    return Lines(
        ids=array("q", (copy_map.ids[at] for at in positions)),
        first_ids=array("q", (first_ids[at] for at in positions)),
        copies=array("I", (copies[first_ids[at]] for at in positions)),
        redundant=[not folded and copy_map.equals[at] > 0 for at in positions],
    )


async def heads(db: Database, ids: Sequence[int]) -> dict[int, Head]:
    by_id = {}
    async for page in db.in_chunks(partial(_heads, ids=ids), 0):
        by_id.update({head.id: head for head in page})
    return by_id


def _heads(
    conn: Connection, start: int, count: int, ids: Sequence[int]
) -> tuple[list[Head], int | None]:
    query = f"""
        SELECT m.id, {conn.features.state()}, CAST(m.role AS TEXT), CAST(m.tool_name AS TEXT),
               {conn.features.size()}, m.timestamp, substr(CAST(m.content AS BLOB), 1, 400),
               substr(CAST(m.tool_calls AS TEXT), 1, 2000)
        FROM messages m WHERE m.id {IN_LIST}"""
    end = start + count
    page = []
    for row in conn.all(query, (listed(ids[start:end]),)):
        row_id, state, role, tool, size, timestamp, opening, calls = row
        called = ", ".join(dict.fromkeys(_CALLED.findall(calls or "")))
        preview = opening_words(opening or b"")
        if called and not preview:
            preview = one_line(f"→ {called}")
        head = Head(
            id=row_id,
            state=State(state),
            role=one_line(role or "?"),
            tool=one_line((tool or called)[:200]),
            size=size,
            timestamp=usable_time(timestamp),
            preview=preview,
        )
        page.append(head)
    return page, end if end < len(ids) else None


def body(conn: Connection, row_id: int) -> list[Cell]:
    """The payload columns of a row that hold anything, with what a slim has moved out of them."""
    cells = {}
    for column in conn.features.present(PAYLOAD):
        query = f"""
            SELECT {bytes_of(column)}, substr(CAST({column} AS BLOB), 1, ?)
            FROM messages WHERE id = ?"""
        for size, data in conn.all(query, (BODY_LIMIT, row_id)):
            if size:
                cells[column] = Cell(column, size, data)
    if sum(cell.size for cell in cells.values()) < BODY_LIMIT:
        cells |= _slimmed_cells(conn, row_id)
    return list(cells.values())


def _slimmed_cells(conn: Connection, row_id: int) -> dict[str, Cell]:
    with closing(SlimmedValues(conn.path)) as cold:
        row = fetch(conn, row_id) if cold.is_in_use else None
        if row is None:
            return {}
        whole = cold.whole(conn, row)
    cells = {}
    for column in conn.features.present(PAYLOAD):
        value = whole[column]
        if value is not row[column]:
            cells[column] = Cell(column, len(value), bytes(value[:BODY_LIMIT]))
    if cold.problem:
        cells["cold storage"] = Cell("cold storage", len(cold.problem), cold.problem.encode())
    return cells


def session_of(conn: Connection, row_id: int) -> str | None:
    session_id: str | None = conn.one(
        "SELECT CAST(session_id AS TEXT) FROM messages WHERE id = ?", (row_id,)
    )
    return session_id
