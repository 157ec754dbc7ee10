"""Measure sessions. Each becomes a few cells, which every figure is a sum of."""

import json
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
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
from hermes_tui.store.sqlite.rows import IN_LIST, listed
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

    cells: list[Cell] = field(default_factory=list)
    column_bytes: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    restamps: Restamps | None = None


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
    return [days[bisect_right(first_ids, row_id)] for row_id in copy_map.ids]


def measure_map(copy_map: CopyMap) -> Measured:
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
    return Measured(cells, copy_map.column_bytes, copy_map.restamps)


async def measure_live(db: Database, session_ids: list[str]) -> dict[str, Measured]:
    """Sessions whose rows are all live hold no copies, so SQLite can add them up by itself."""
    query = f"SELECT json_group_array(id) FROM messages WHERE session_id {IN_LIST}"
    ids = sorted(json.loads(await db.run(Connection.one, query, (listed(session_ids),))))
    measured = {session_id: Measured() for session_id in session_ids}
    async for _ in db.in_chunks(partial(_add_up, ids=ids, measured=measured), 0):
        pass
    return measured


def _add_up(
    conn: Connection, start: int, size: int, ids: list[int], measured: dict[str, Measured]
) -> tuple[None, int | None]:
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
    # The LIMIT keeps SQLite from merging the queries, which would drag bodies through its sorter.
    # `id` is that of the row which has the max().
    query = f"""
        SELECT '[' || ifnull(group_concat(cell), '') || ']' FROM (
            SELECT json_array(
                session, day, author, state, 0, is_tool, is_image, count(*), sum({row_size}),
                sum({text_size}), sum(min({text_size}, {TOOL_TEXT_INDEXED})),
                sum(author = '{facts.ASSISTANT}'), max({row_size}), id,
                {", ".join(f"sum({name})" for name in names)}) AS cell
            FROM (
                SELECT m.id, m.session_id AS session, {facts.AUTHOR} AS author,
                       {day} AS day,
                       {features.state()} AS state, m.role IS 'tool' AS is_tool,
                       {holds_image("m.content")} AS is_image, {", ".join(sizes)}
                FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value LIMIT -1)
            GROUP BY session, day, author, state, is_tool, is_image)"""
    end = start + size
    cell_length = len(Cell._fields)
    for values in json.loads(conn.one(query, (listed(ids[start:end]),))):
        session = measured.get(values[0])
        if session is None:  # Hermes has moved the row to another session just now
            continue
        session.cells.append(Cell._make(values[1 : cell_length + 1]))
        column_sizes = values[cell_length + 1 :]
        for column, column_size in compress(zip(columns, column_sizes, strict=True), column_sizes):
            session.column_bytes[column] += column_size
    if end >= len(ids):
        return None, None
    return None, end


def usage_of(copy_map: CopyMap) -> Usage:
    by_state = [(state, False) for state in State]
    copies = [(State.ARCHIVED, True), (State.WITHDRAWN, True)]
    cells = measure_map(copy_map).cells
    amounts = []
    for state, only_copies in by_state + copies:
        counted = [cell for cell in cells if cell.state == state and cell.is_copy >= only_copies]
        amounts += [sum(cell.rows for cell in counted), sum(cell.bytes for cell in counted)]
    return Usage(*amounts)
