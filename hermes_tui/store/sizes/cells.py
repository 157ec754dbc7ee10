"""Measure sessions. Each becomes a few cells, which every figure is a sum of.

A list needs only each session's totals. Those are quicker to take, so the cells can be left out.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from hermes_tui.store.copies import facts
from hermes_tui.store.copies.copy_map import CopyMap, Restamps
from hermes_tui.store.copies.facts import Kind
from hermes_tui.store.hermes.features import State, bytes_of, holds_image
from hermes_tui.store.hermes.layouts import TOOL_TEXT_INDEXED
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import IN_LIST, Tally, listed
from hermes_tui.units import LATEST_TIME

NO_DAY = 0
_QUARTER_HOUR = 900  # in every time zone, a day begins on one
_JULIAN_DAY_ZERO = 1721424.5  # of `date.toordinal`


class Cell(NamedTuple):
    """The rows of one session that agree in the first six fields."""

    day: int  # the local date on which they were written, as an ordinal
    author: str
    state: int
    is_copy: bool
    is_tool: bool
    is_image: bool
    rows: int
    bytes: int
    text_bytes: int
    head_bytes: int  # the part of the text that is indexed even in a tool result
    calls: int  # to the model, that these rows are the answers of
    largest_bytes: int
    largest_id: int


@dataclass(slots=True)
class Measured:
    """One session."""

    usage: Usage = field(default_factory=Usage)
    restamps: Restamps | None = None
    cells: list[Cell] = field(default_factory=list)
    column_bytes: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def add_live(self, rows: int, size: int) -> None:
        self.usage = Usage(self.usage.live_rows + rows, self.usage.live_bytes + size)


def day_of(seconds: float) -> int:
    return _day_of_quarter(int(seconds // _QUARTER_HOUR))


@lru_cache(maxsize=4096)
def _day_of_quarter(quarter: int) -> int:
    if quarter <= 0:
        return NO_DAY
    return date.fromtimestamp(quarter * _QUARTER_HOUR).toordinal()


def days_written(copy_map: CopyMap) -> list[int]:
    """The day of each row.

    A copy or a stub keeps the timestamp of its message. So it is given the day of the last new
    message before it. No row passes its day on to a new message, so one wrong date stays one.
    """
    if not any(copy_map.states):
        return list(map(day_of, copy_map.times))
    new_messages = sorted(compress(zip(copy_map.ids, copy_map.times, strict=True), copy_map.opens))
    first_ids: list[int] = []  # of each stretch of rows that have one day
    days = [NO_DAY]
    for row_id, seconds in new_messages:
        day = _day_of_quarter(seconds // _QUARTER_HOUR)
        if day != days[-1]:
            first_ids.append(row_id)
            days.append(day)
    if len(first_ids) == 1:
        return days[-1:] * len(copy_map.ids)
    return [days[bisect_right(first_ids, row_id)] for row_id in copy_map.ids]


def usage_of(copy_map: CopyMap) -> Usage:
    copy_states = bytes(compress(copy_map.states, copy_map.equals))
    copy_sizes = list(compress(copy_map.sizes, copy_map.equals))
    return Usage(
        *_tally(State.LIVE, copy_map.states, copy_map.sizes),
        *_tally(State.ARCHIVED, copy_map.states, copy_map.sizes),
        *_tally(State.WITHDRAWN, copy_map.states, copy_map.sizes),
        *_tally(State.ARCHIVED, copy_states, copy_sizes),
        *_tally(State.WITHDRAWN, copy_states, copy_sizes),
    )


def _tally(state: State, states: bytes | bytearray, sizes: Sequence[int]) -> Tally:
    if state not in states:
        return Tally()
    is_in_state = states.translate(bytes.maketrans(bytes(State), bytes(s is state for s in State)))
    return Tally(states.count(state), sum(compress(sizes, is_in_state)))


def measure_map(copy_map: CopyMap, *, totals_only: bool) -> Measured:
    measured = Measured(usage_of(copy_map), copy_map.restamps)
    if not totals_only:
        measured.cells = _cells_of(copy_map)
        measured.column_bytes = copy_map.column_bytes
    return measured


def _cells_of(copy_map: CopyMap) -> list[Cell]:
    is_copy = map(bool, copy_map.equals)
    is_tool = map({Kind.TOOL, Kind.TODO}.__contains__, copy_map.kinds)
    days = days_written(copy_map)
    keys = zip(
        days, copy_map.authors, copy_map.states, is_copy, is_tool, copy_map.images, strict=True
    )
    positions_by_key: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        positions_by_key[key].append(position)

    cells = []
    for key, positions in positions_by_key.items():
        sizes = list(map(copy_map.sizes.__getitem__, positions))
        text_sizes = list(map(copy_map.text_sizes.__getitem__, positions))
        past_the_head = [
            size - TOOL_TEXT_INDEXED for size in text_sizes if size > TOOL_TEXT_INDEXED
        ]
        calls = 0
        if key[1] == facts.ASSISTANT:
            calls = sum(map(copy_map.opens.__getitem__, positions))
        largest = max(sizes)
        largest_id = copy_map.ids[positions[sizes.index(largest)]]
        text = sum(text_sizes)
        sums = (len(sizes), sum(sizes), text, text - sum(past_the_head), calls, largest, largest_id)
        cells.append(Cell._make(key + sums))
    return cells


async def measure_live(
    db: Database, session_ids: list[str], *, totals_only: bool
) -> dict[str, Measured]:
    """Sessions whose rows are all live hold no copies, so SQLite can add them up by itself."""
    query = f"SELECT json_group_array(id) FROM messages WHERE session_id {IN_LIST}"
    ids = sorted(json.loads(await db.run(Connection.one, query, (listed(session_ids),))))
    measured = {session_id: Measured() for session_id in session_ids}
    add = _add_totals if totals_only else _add_cells

    def add_next(conn: Connection, start: int, size: int) -> tuple[None, int | None]:
        end = start + size
        add(conn, ids[start:end], measured)
        return None, end if end < len(ids) else None

    async for _ in db.in_chunks(add_next, 0):
        pass
    return measured


def _still_live(conn: Connection) -> str:
    """The LIMIT keeps SQLite from merging two queries, which would drag bodies through its sorter.

    A row that Hermes has archived just now is left to the next survey.
    """
    return f"""json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value
        WHERE {conn.features.live()} LIMIT -1"""


def _add_totals(conn: Connection, ids: list[int], measured: dict[str, Measured]) -> None:
    size = conn.features.size()
    sized_rows = f"SELECT m.session_id AS session, {size} AS size FROM {_still_live(conn)}"
    for session, totals in _by_session(conn, "count(*), sum(size)", sized_rows, ids, measured):
        session.add_live(*totals)


def _add_cells(conn: Connection, ids: list[int], measured: dict[str, Measured]) -> None:
    features = conn.features
    columns = facts.sized_columns(features)
    names = [f"bytes{number}" for number in range(len(columns))]
    sizes = [
        f"{bytes_of(features.column(column))} AS {name}"
        for column, name in zip(columns, names, strict=True)
    ]
    row_size = " + ".join(names[: len(facts.payload_columns(features))])
    text_size = "bytes0 + bytes1"
    day = f"""
        CASE WHEN m.timestamp BETWEEN {_QUARTER_HOUR} AND {LATEST_TIME} THEN CAST(
            julianday(CAST(m.timestamp AS INTEGER), 'unixepoch', 'localtime') - {_JULIAN_DAY_ZERO}
            AS INTEGER) ELSE {NO_DAY} END"""
    # `id` is that of the row which has the max().
    cells = f"""
        SELECT session, day, author, is_tool, is_image, count(*) AS rows, sum({row_size}) AS size,
               sum({text_size}) AS text, sum(min({text_size}, {TOOL_TEXT_INDEXED})) AS heads,
               max({row_size}) AS largest, id,
               {", ".join(f"sum({name}) AS {name}" for name in names)}
        FROM (SELECT m.id, m.session_id AS session, {facts.AUTHOR} AS author, {day} AS day,
                     m.role IS 'tool' AS is_tool, {holds_image("m.content")} AS is_image,
                     {", ".join(sizes)}
              FROM {_still_live(conn)})
        GROUP BY session, day, author, is_tool, is_image"""
    cell = f"""json_array(day, author, {State.LIVE}, 0, is_tool, is_image, rows, size, text, heads,
                          iif(author = '{facts.ASSISTANT}', rows, 0), largest, id)"""
    column_sums = ", ".join(f"sum({name})" for name in names)
    sums = f"sum(rows), sum(size), json_group_array({cell}), {column_sums}"
    for session, values in _by_session(conn, sums, cells, ids, measured):
        rows, size, new_cells, *column_sizes = values
        session.add_live(rows, size)
        session.cells += map(Cell._make, new_cells)
        for column, column_size in compress(zip(columns, column_sizes, strict=True), column_sizes):
            session.column_bytes[column] += column_size


def _by_session(
    conn: Connection, sums: str, source: str, ids: list[int], measured: dict[str, Measured]
) -> Iterator[tuple[Measured, list[Any]]]:
    """`source` is a query of the rows `ids`. All comes as one value, so without Python's lock."""
    query = f"""
        SELECT '[' || ifnull(group_concat(entry), '') || ']'
        FROM (SELECT json_array(session, {sums}) AS entry FROM ({source}) GROUP BY session)"""
    for session_id, *values in json.loads(conn.one(query, (listed(ids),))):
        if session_id in measured:  # unless Hermes has moved the row to another session just now
            yield measured[session_id], values
