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
from hermes_tui.store.hermes.features import PAYLOAD, State, bytes_of
from hermes_tui.store.ours.cold_storage import ColdStorage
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
        stored, unread = self.data.decode("utf-8", "replace"), self.size - len(self.data)
        text = without_images(stored, unread) if raw else readable(stored, unread)
        return (
            f"{text}\n[Only the first {format_bytes(BODY_LIMIT)} are shown; an export has it all.]"
            if unread
            else text
        )


@dataclass(frozen=True)
class Lines:
    """The lines of a session's table: the row that each shows, and how many rows it stands for."""

    ids: Sequence[int] = ()
    copies: Sequence[int] = ()  # only when folded
    places: Sequence[
        int
    ] = ()  # only when folded: the id of each line's first copy, which the lines are ordered by
    redundant: Sequence[bool] = ()  # only when unfolded


async def row_ids(db: Database, session_id: str) -> Sequence[int]:
    # Sorting the ids from any session index is quick, and the oldest stores have no index in id order.
    query = "SELECT json_group_array(id) FROM (SELECT id FROM messages WHERE session_id = ? ORDER BY id)"
    return await db.run(lambda conn: array("q", json.loads(conn.one(query, (session_id,)))))


def lines(copy_map: CopyMap, state: State | None, *, folded: bool) -> Lines:
    wanted = [at for at, found in enumerate(copy_map.states) if state is None or found == state]
    if not folded:
        order = sorted(wanted, key=copy_map.ids.__getitem__)
        ids = array("q", (copy_map.ids[at] for at in order))
        return Lines(ids, redundant=[copy_map.equals[at] > 0 for at in order])
    shown = copy_map.shown(wanted)
    copies = Counter(copy_map.leaders[at] for at in wanted)
    places = array("q", sorted(shown))
    return Lines(
        array("q", (copy_map.ids[shown[i]] for i in places)),
        array("I", (copies[i] for i in places)),
        places,
    )


async def heads(db: Database, ids: Sequence[int]) -> dict[int, Head]:
    return {
        head.id: head async for page in db.in_chunks(partial(_heads, ids=ids), 0) for head in page
    }


def _heads(
    conn: Connection, start: int, size: int, ids: Sequence[int]
) -> tuple[list[Head], int | None]:
    found = conn.all(
        f"""SELECT m.id, {conn.features.state()}, CAST(m.role AS TEXT), CAST(m.tool_name AS TEXT),
                   {conn.features.size()}, m.timestamp,
                   substr(CAST(m.content AS BLOB), 1, 400), substr(CAST(m.tool_calls AS TEXT), 1, 2000)
            FROM messages m WHERE m.id {IN_LIST}""",
        (listed(ids[start : start + size]),),
    )
    page = []
    for row_id, state, role, tool, row_size, timestamp, opening, calls in found:
        called = ", ".join(dict.fromkeys(_CALLED.findall(calls or "")))
        preview = opening_words(opening or b"") or (one_line(f"→ {called}") if called else "")
        tool = one_line((tool or called)[:200])
        page.append(
            Head(
                row_id,
                State(state),
                one_line(role or "?"),
                tool,
                row_size,
                usable_time(timestamp),
                preview,
            )
        )
    return page, start + size if start + size < len(ids) else None


def body(conn: Connection, row_id: int) -> list[Cell]:
    """The payload columns of a row that hold anything."""
    cells = []
    for column in conn.features.present(PAYLOAD):
        query = f"SELECT {bytes_of(column)}, substr(CAST({column} AS BLOB), 1, ?) FROM messages WHERE id = ?"
        cells += [
            Cell(column, size, data) for size, data in conn.all(query, (BODY_LIMIT, row_id)) if size
        ]
    with closing(ColdStorage(conn.path)) as cold:
        if (
            cold.is_in_use
            and sum(cell.size for cell in cells) < BODY_LIMIT
            and (row := fetch(conn, row_id))
        ):
            whole = cold.thaw(row)
            values = {
                column: whole[column]
                for column in conn.features.present(PAYLOAD)
                if whole[column] is not row[column]
            }
            by_column = {cell.column: cell for cell in cells}
            by_column |= {
                column: Cell(column, len(value), bytes(value[:BODY_LIMIT]))
                for column, value in values.items()
            }
            cells = list(by_column.values())
            cells += [Cell("cold storage", len(cold.problem), cold.problem.encode())] * bool(
                cold.problem
            )
    return cells


def session_of(conn: Connection, row_id: int) -> str | None:
    session_id: str | None = conn.one(
        "SELECT CAST(session_id AS TEXT) FROM messages WHERE id = ?", (row_id,)
    )
    return session_id
