"""A scan that also notes what the bytes are: by column, tool, row and date, and how much of them is indexed."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.copies.rule import Kind
from hermes_tui.store.hermes.features import PAYLOAD, bytes_of, holds_image
from hermes_tui.store.hermes.layouts import TOOL_TEXT_INDEXED
from hermes_tui.store.sizes.amounts import Amounts
from hermes_tui.store.sizes.indexed_text import TextBySession
from hermes_tui.store.sizes.scan import LOWEST_ID, Scan, id_range, json_rows
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database, open_store
from hermes_tui.units import DAY

_CONTENT, _CALLS = PAYLOAD.index("content"), PAYLOAD.index("tool_calls")
_PERIODS = 500
_LARGEST_ROWS = 200
_OFFSET_BITS = 20  # lets one max() carry both a size and the row that has it


@dataclass(slots=True)
class Period:
    """A run of ids, which is a stretch of the time in which rows were written."""

    newest: float = 0
    usage: Usage = field(default_factory=Usage)


class LargeRow(NamedTuple):
    size: int
    id: int
    session_id: str


class Survey(Scan):
    sums_every_row = True

    def __init__(
        self, path: Path, progress: Progress | None = None, *, exact: bool = False
    ) -> None:
        super().__init__(path, progress, exact=exact)
        self.text = TextBySession()
        self.copied_text = TextBySession()
        self.by_column: dict[str, Amounts] = {column: Amounts() for column in PAYLOAD}
        self.by_tool: dict[str, Amounts] = defaultdict(Amounts)
        self.periods: dict[int, Period] = defaultdict(Period)
        self.largest: list[LargeRow] = []  # a heap
        self._width = 1

    async def run(self, *, copies: bool = True) -> None:
        async with open_store(self.path, write=False) as db:
            span = "SELECT (SELECT max(id) FROM messages) - (SELECT min(id) FROM messages)"
            self._width = (await db.run(Connection.one, span) or 0) // _PERIODS + 1
        await super().run(copies=copies)

    async def _sum_sizes(self, db: Database) -> None:
        async for groups in db.in_chunks(
            partial(id_range, read=self._details), LOWEST_ID, most=8192
        ):
            self._add_details(groups)

    def _details(self, conn: Connection, first: int, last: int) -> list[Any]:
        features = conn.features
        names = [f"c{number}" for number in range(len(PAYLOAD))]
        sizes = ", ".join(
            f"{bytes_of(features.column(column))} AS c{n}" for n, column in enumerate(PAYLOAD)
        )
        totals = ", ".join(f"sum({name}) AS {name}" for name in names)
        query = f"""
            SELECT session, state, tool, image, period, count(*) AS n, sum(min(c0, {TOOL_TEXT_INDEXED})) AS heads,
                   max(timestamp) AS newest, max((({" + ".join(names)}) << {_OFFSET_BITS}) + id - ?1) AS top, {totals}
            FROM (SELECT m.id, CAST(m.session_id AS TEXT) AS session, {features.state()} AS state, m.id / ?3 AS period,
                         CASE m.role WHEN 'tool' THEN ifnull(CAST(m.tool_name AS TEXT), '?') END AS tool,
                         CASE WHEN m.timestamp BETWEEN 0 AND ?4 THEN m.timestamp ELSE 0 END AS timestamp,
                         {holds_image("m.content")} AS image, {sizes}
                  FROM messages m WHERE m.id BETWEEN ?1 AND ?2 LIMIT -1)
            GROUP BY session, state, tool, image, period"""
        columns = f"session, state, tool, image, period, n, heads, newest, top >> {_OFFSET_BITS}, "
        columns += f"top % {1 << _OFFSET_BITS} + ?1, {', '.join(names)}"
        return json_rows(conn, columns, query, (first, last, self._width, time.time() + DAY))

    def _add_details(self, groups: Iterable[Any]) -> None:
        columns = list(self.by_column.values())
        for (
            session,
            state,
            tool,
            image,
            number,
            count,
            heads,
            newest,
            top_size,
            top_id,
            *sizes,
        ) in groups:
            session, size = intern(session), sum(sizes)
            usage = Usage.of(state, count, size)
            self._add(session, usage)
            self.progress.done += count
            self.text.add(
                session, sizes[_CONTENT] + sizes[_CALLS], heads, tool=tool is not None, image=image
            )
            for column, part in zip(columns, sizes, strict=True):
                if part:
                    column.add(session, part)
            if tool is not None:
                self.by_tool[tool].add(session, size)
            period = self.periods[number]
            period.usage = period.usage.plus(usage)
            if newest > period.newest:
                period.newest = newest
            if len(self.largest) < _LARGEST_ROWS:
                heapq.heappush(self.largest, LargeRow(top_size, top_id, session))
            elif top_size > self.largest[0].size:
                heapq.heapreplace(self.largest, LargeRow(top_size, top_id, session))

    def _add_copies(self, copy_map: CopyMap) -> None:
        super()._add_copies(copy_map)
        redundant = list(copy_map.redundant())
        by_period = Counter[tuple[int, int]]()
        for at in redundant:
            by_period[copy_map.ids[at] // self._width, copy_map.states[at]] += copy_map.sizes[at]
        for (number, state), size in by_period.items():
            self.periods[number].usage = self.periods[number].usage.plus(
                Usage.of_copies(state, 0, size)
            )
        alike: dict[tuple[int, int], list[int]] = defaultdict(list)
        for at in redundant:
            alike[copy_map.kinds[at], copy_map.images[at]].append(copy_map.text_sizes[at])
        for (kind, image), sizes in alike.items():
            heads = sum(min(size, TOOL_TEXT_INDEXED) for size in sizes)
            is_tool = kind in (Kind.TOOL, Kind.TODO)
            self.copied_text.add(
                copy_map.session_id, sum(sizes), heads, tool=is_tool, image=bool(image)
            )
