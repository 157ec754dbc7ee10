"""Where the user is in the explorer of growth, and what there is to see from there."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from hermes_tui.diagnosis.exploring import Measure, day_label
from hermes_tui.store.sizes.cells import NO_DAY
from hermes_tui.store.sizes.grouping import By, Group, GroupedRow, Grouping, Key, Scope

PERIODS = {"": 0, "last 7 days": 7, "last 30 days": 30}
_STARTS = (By.DAY, By.SESSION, By.TOOL, By.MODEL, By.SOURCE, By.PROJECT, By.JOB)
_WEEK = 7
_MOST_DAYS_IN_A_CHART = 120


class Step(NamedTuple):
    """One level down."""

    by: By
    key: Key
    label: str
    days: range | None = None  # of a day or a week


class Span(NamedTuple):
    """A day or a week, which is one bar of the chart."""

    days: range
    group: Group

    @property
    def label(self) -> str:
        if len(self.days) > 1:
            return f"Week of {day_label(self.days.start)}"
        return day_label(self.days.start)

    def as_step(self) -> Step:
        return Step(By.DAY, self.days.start, self.label, self.days)


@dataclass(frozen=True)
class Place:
    measure: Measure = Measure.BYTES
    start: By = By.DAY
    period: str = ""
    steps: tuple[Step, ...] = ()

    @property
    def by(self) -> By | None:
        """What is listed here. None stands for rows, and for the end of the way."""
        if not self.steps:
            return self.start
        last = self.steps[-1]
        if last.days and len(last.days) > 1:
            return By.DAY
        # Tokens are spent on models, as bytes are on tools.
        within_a_session = By.TOOL if self.measure is Measure.BYTES else By.MODEL
        taken = {step.by for step in self.steps}
        for by in (By.SESSION, within_a_session):
            if by not in taken:
                return by
        return None

    @property
    def scope(self) -> Scope:
        scope = Scope()
        if self.period:
            tomorrow = date.today().toordinal() + 1
            scope = scope.within(range(tomorrow - PERIODS[self.period], tomorrow))
        for step in self.steps:
            if step.days:
                scope = scope.within(step.days)
            else:
                scope = scope.narrowed(step.by, step.key)
        return scope

    @property
    def day(self) -> int | None:
        """The one day that the user has gone down into."""
        for step in self.steps:
            if step.days and len(step.days) == 1:
                return step.days.start
        return None

    @property
    def charted(self) -> "Place":
        """The place whose days the chart shows. Below a day, it stays as it was."""
        for number, step in enumerate(self.steps):
            if step.days and len(step.days) == 1:
                return replace(self, steps=self.steps[:number])
        return self

    def down(self, step: Step) -> "Place":
        return replace(self, steps=(*self.steps, step))

    def up(self) -> "Place":
        return replace(self, steps=self.steps[:-1])

    def with_next_measure(self) -> "Place":
        """It keeps the day and the session. Tools and models mean other things for tokens."""
        measures = list(Measure)
        measure = measures[(measures.index(self.measure) + 1) % len(measures)]
        if Measure.BYTES not in (measure, self.measure):
            return replace(self, measure=measure)
        steps = []
        for step in self.steps:
            if step.by in (By.TOOL, By.MODEL):
                break
            steps.append(step)
        start = By.MODEL if self.start is By.TOOL else self.start
        return Place(measure, start, self.period, tuple(steps))

    def with_next_start(self) -> "Place":
        starts = [by for by in _STARTS if by is not By.TOOL or self.measure is Measure.BYTES]
        start = starts[(starts.index(self.start) + 1) % len(starts)]
        return replace(self, start=start, steps=())

    def with_next_period(self) -> "Place":
        periods = list(PERIODS)
        period = periods[(periods.index(self.period) + 1) % len(periods)]
        return replace(self, period=period, steps=())


class Views:
    """Works out what each place shows, and remembers that of the places visited last."""

    _REMEMBERED = 12

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._groups: dict[tuple[Place, By], list[Group]] = {}

    async def groups(self, place: Place, by: By) -> list[Group]:
        """The largest first."""
        groups = self._groups.pop((place, by), None)
        if groups is None:
            groups = await asyncio.to_thread(self._ranked_groups, place, by)
        self._groups[place, by] = groups
        if len(self._groups) > self._REMEMBERED:
            del self._groups[next(iter(self._groups))]
        return groups

    def _ranked_groups(self, place: Place, by: By) -> list[Group]:
        of_rows = place.measure is Measure.BYTES
        groups = self._grouping.groups(by, place.scope, rows=of_rows, spent=not of_rows)
        return sorted(groups, key=place.measure.rank, reverse=True)

    async def spans(self, place: Place) -> list[Span]:
        """Every day from the first to the last, or every week if those are too many."""
        by_day = {int(group.key or 0): group for group in await self.groups(place, By.DAY)}
        spans = []
        if NO_DAY in by_day:
            spans.append(Span(range(NO_DAY, NO_DAY + 1), by_day.pop(NO_DAY)))
        if not by_day:
            return spans

        days = place.scope.days or range(min(by_day), max(by_day) + 1)
        if len(days) <= _MOST_DAYS_IN_A_CHART:
            return spans + [Span(range(day, day + 1), by_day.get(day, Group(day))) for day in days]
        by_monday: dict[int, list[Group]] = defaultdict(list)
        for day, group in by_day.items():
            by_monday[_monday_of(day)].append(group)
        for monday in range(_monday_of(days.start), days.stop, _WEEK):
            spans.append(
                Span(range(monday, monday + _WEEK), Group.summed(monday, by_monday[monday]))
            )
        return spans

    async def rows(self, place: Place) -> list[GroupedRow]:
        return await self._grouping.rows(place.scope)

    async def first_words(self, row_ids: list[int]) -> dict[int, str]:
        return await self._grouping.first_words(row_ids)


def _monday_of(day: int) -> int:
    return day - date.fromordinal(day).weekday()
