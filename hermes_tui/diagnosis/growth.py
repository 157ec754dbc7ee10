"""Growth over time. A copy keeps its original's timestamp, so a row is dated by the newest timestamp before it."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.units import DAY, format_bytes, iso_time

RECENT_DAYS = 14


class Point(NamedTuple):
    """The bytes written up to a moment, by the state that they are in today."""

    time: float
    live: int
    history: int
    withdrawn: int
    redundant: int

    @property
    def total(self) -> int:
        return self.live + self.history + self.withdrawn + self.redundant


@dataclass(frozen=True)
class Growth:
    points: list[Point]

    @classmethod
    def of(cls, survey: Survey) -> "Growth":
        points: dict[float, Point] = {}
        clock, so_far = 0.0, Usage()
        for _, period in sorted(survey.periods.items()):
            clock, so_far = max(clock, period.newest), so_far.plus(period.usage)
            if clock:
                points[clock] = Point(
                    clock, **{name: tally.bytes for name, tally in so_far.parts().items()}
                )
        return cls(list(points.values()))

    def at(self, moment: float) -> Point:
        return next(
            (point for point in reversed(self.points) if point.time <= moment),
            Point(moment, 0, 0, 0, 0),
        )

    def by_day(self) -> list[dict[str, object]]:
        last_of_day = {str(iso_time(point.time))[:10]: point for point in self.points}
        return [point._asdict() | {"time": day} for day, point in last_of_day.items()]

    @property
    def bytes_per_day(self) -> int:
        if not self.points:
            return 0
        now = time.time()
        days = min(max((now - self.points[0].time) / DAY, 1), RECENT_DAYS)
        earlier = self.at(now - RECENT_DAYS * DAY).total
        return int((self.points[-1].total - earlier) / days)

    def __str__(self) -> str:
        days = (
            min(int((time.time() - self.points[0].time) / DAY), RECENT_DAYS)
            if self.points
            else RECENT_DAYS
        )
        if days < 2:
            return "The store is too new to say how fast it grows."
        if rate := self.bytes_per_day:
            return f"Rows grew by {format_bytes(rate)} a day over the last {days} days."
        return f"No rows were written in the last {RECENT_DAYS} days."
