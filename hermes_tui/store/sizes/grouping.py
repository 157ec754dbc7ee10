"""Bytes, tokens and cost, grouped by day, session, tool, source, model, project or job."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.copies.facts import ASSISTANT
from hermes_tui.store.hermes.features import State
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.cells import NO_DAY, days_written
from hermes_tui.store.sizes.records import USAGE_SUMS, Records
from hermes_tui.store.sizes.spending import Spent, Total, read_totals, spread
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, LOWEST_ID, listed
from hermes_tui.store.tables.sessions import Session, opening_words


class By(StrEnum):
    DAY = "day"
    SESSION = "session"
    TOOL = "tool"
    SOURCE = "source"
    MODEL = "model"
    PROJECT = "project"
    JOB = "job"


Key = str | int | None  # a day is an ordinal; None stands for the rows that have no such thing

# The SQL for each key. Rows count under their session's model, and tokens under the model that
# they were spent on. Tokens belong to no tool, but to the answers of the assistant.
_OF_SESSION = {
    By.SESSION: "s.id",
    By.SOURCE: "s.source",
    By.PROJECT: "s.project",
    By.JOB: "s.job",
}
_OF_CELL = _OF_SESSION | {By.DAY: "x.day", By.TOOL: "x.author", By.MODEL: "s.model"}
_OF_SPENDING = _OF_SESSION | {By.DAY: "x.day", By.TOOL: f"'{ASSISTANT}'", By.MODEL: "x.model"}
_SPENT_SUMS = ", ".join(f"sum({name})" for name in Spent._fields)


@dataclass(frozen=True)
class Scope:
    """A part of the store."""

    days: range | None = None
    keys: Mapping[By, Key] = field(default_factory=dict)

    def narrowed(self, by: By, key: Key) -> "Scope":
        return replace(self, keys={**self.keys, by: key})

    def within(self, days: range) -> "Scope":
        if self.days is not None:
            days = range(max(days.start, self.days.start), min(days.stop, self.days.stop))
        return replace(self, days=days)


class Group(NamedTuple):
    key: Key
    usage: Usage = Usage()
    spent: Spent = Spent()
    is_estimate: bool = False  # some of what was spent has been spread over several days

    @classmethod
    def summed(cls, key: Key, groups: Iterable["Group"]) -> "Group":
        parts = list(groups)
        by_field = zip(Spent(), *(part.spent for part in parts), strict=True)
        return cls(
            key,
            Usage.summed(part.usage for part in parts),
            Spent._make(map(sum, by_field)),
            any(part.is_estimate for part in parts),
        )


class GroupedRow(NamedTuple):
    id: int
    state: State
    is_copy: bool
    bytes: int
    day: int


class Grouping:
    """It answers from the measurements, and reads the store again only for single rows."""

    def __init__(self, store: Store, records: Records) -> None:
        self._store = store
        self._records = records

    @classmethod
    async def of(cls, survey: Survey, sessions: list[Session]) -> "Grouping":
        grouping = cls(survey.store, await asyncio.to_thread(survey.records.copy))
        await asyncio.to_thread(grouping._add_sessions, sessions)
        async with survey.store.connect() as db:
            async for totals in db.in_chunks(read_totals, LOWEST_ID, most=2048):
                await asyncio.to_thread(grouping._add_spending, totals)
        return grouping

    def _add_sessions(self, sessions: list[Session]) -> None:
        for column in ("source", "model", "project", "job"):
            self._records.all(f"ALTER TABLE sessions ADD COLUMN {column}")
        spent = ", ".join(Spent._fields)
        self._records.all(
            f"CREATE TABLE spending (session INTEGER, day, model, is_spread, {spent})"
        )
        self._records.all("CREATE INDEX spending_by_session ON spending (session)")
        self._records.insert(
            """INSERT INTO sessions (id, source, model, project, job)
               VALUES (?1, nullif(?2, ''), nullif(?3, ''), nullif(?4, ''), ?5)
               ON CONFLICT (id) DO UPDATE SET source = excluded.source, model = excluded.model,
                                              project = excluded.project, job = excluded.job""",
            ((each.id, each.source, each.model, each.project, each.job) for each in sessions),
        )

    def _add_spending(self, totals: list[Total]) -> None:
        query = f"""
            SELECT id, day, sum(calls) FROM sessions CROSS JOIN cells ON session = number
            WHERE id {IN_LIST} AND calls AND day <> {NO_DAY} GROUP BY id, day"""
        session_ids = listed({total.session_id for total in totals})
        calls: dict[str, dict[int, int]] = defaultdict(dict)
        for session_id, day, count in self._records.all(query, (session_ids,)):
            calls[session_id][day] = count

        rows = []
        for total in totals:
            by_day = spread(total, calls[total.session_id])
            for day, spent in by_day.items():
                rows.append((day, total.model or None, len(by_day) > 1, *spent, total.session_id))
        self._records.insert(
            "INSERT INTO spending SELECT number, ?, ?, ?, ?, ?, ?, ? FROM sessions WHERE id = ?",
            rows,
        )

    def groups(self, by: By, scope: Scope, *, rows: bool = True, spent: bool = True) -> list[Group]:
        """In no order. They sum to the same for any `by`. What is not asked for is left at 0."""
        groups: dict[Key, Group] = {}
        if rows:
            for key, *amounts in self._sums("cells", USAGE_SUMS, _OF_CELL, by, scope):
                groups[key] = Group(key, Usage(*amounts))
        if spent:
            days_matter = by is By.DAY or scope.days is not None
            sums = f"max(is_spread), {_SPENT_SUMS}"
            for key, is_spread, *amounts in self._sums("spending", sums, _OF_SPENDING, by, scope):
                usage = groups.get(key, Group(key)).usage
                groups[key] = Group(key, usage, Spent(*amounts), days_matter and bool(is_spread))
        return list(groups.values())

    def _sums(
        self, table: str, sums: str, keys: Mapping[By, str], by: By, scope: Scope
    ) -> list[Any]:
        conditions = [f"{keys[name]} IS ?" for name in scope.keys]
        parameters: list[Key] = list(scope.keys.values())
        if scope.days is not None:
            conditions.append("x.day >= ? AND x.day < ?")
            parameters += [scope.days.start, scope.days.stop]
        query = f"""
            SELECT {keys[by]} AS key, {sums} FROM {table} x JOIN sessions s ON s.number = x.session
            WHERE {" AND ".join(conditions) or 1} GROUP BY key"""
        return self._records.all(query, parameters)

    async def rows(self, scope: Scope) -> list[GroupedRow]:
        """The rows of a scope that names a session and a tool. The largest come first."""
        async with self._store.connect() as db:
            copy_map = await map_copies(db, str(scope.keys[By.SESSION]))

        def choose() -> list[GroupedRow]:
            chosen = []
            for position, day in enumerate(days_written(copy_map)):
                is_of_tool = copy_map.authors[position] == scope.keys[By.TOOL]
                if is_of_tool and (scope.days is None or day in scope.days):
                    state = State(copy_map.states[position])
                    is_copy = bool(copy_map.equals[position])
                    size = copy_map.sizes[position]
                    chosen.append(GroupedRow(copy_map.ids[position], state, is_copy, size, day))
            return sorted(chosen, key=lambda row: (-row.bytes, row.id))

        return await asyncio.to_thread(choose)

    async def first_words(self, row_ids: list[int]) -> dict[int, str]:
        query = f"""
            SELECT id, substr(CAST(coalesce(nullif(content, ''), tool_calls) AS BLOB), 1, 240)
            FROM messages WHERE id {IN_LIST}"""
        heads = await self._store.read(Connection.all, query, (listed(row_ids),))
        return {row_id: opening_words(head or b"") for row_id, head in heads}
