"""How fast the rows have grown."""

from dataclasses import dataclass, field
from datetime import date

from hermes_tui.store.sizes.cells import NO_DAY
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.units import format_bytes

_RECENT_DAYS = 14


@dataclass(frozen=True)
class Growth:
    # What was written on each day, by the state that it is in today. The days are in order.
    by_day: dict[int, Usage] = field(default_factory=dict)

    def running_totals(self) -> list[dict[str, object]]:
        """For the JSON: the bytes that had been written by the end of each day."""
        totals: list[dict[str, object]] = []
        so_far = Usage()
        for day, usage in self.by_day.items():
            so_far = so_far.plus(usage)
            if day == NO_DAY:
                continue
            parts = so_far.parts()
            totals.append(
                {
                    "time": date.fromordinal(day).isoformat(),
                    "live": parts["live"].bytes,
                    "history": parts["archived"].bytes,
                    "withdrawn": parts["undone"].bytes,
                    "redundant": parts["copies"].bytes,
                }
            )
        return totals

    @property
    def _days_counted(self) -> int:
        """The last two weeks, or the age of the store if that is less."""
        today = date.today().toordinal()
        first = min(self.by_day.keys() - {NO_DAY}, default=today)
        return min(max(today - first + 1, 1), _RECENT_DAYS)

    @property
    def bytes_per_day(self) -> int:
        today = date.today().toordinal()
        recent = range(today - self._days_counted + 1, today + 1)
        return sum(self.by_day.get(day, Usage()).bytes for day in recent) // len(recent)

    def __str__(self) -> str:
        days = self._days_counted
        if days <= 2:
            return "The store is too new to say how fast it grows."
        if not self.bytes_per_day:
            return f"No rows were written in the last {days} days."
        return f"Rows grew by {format_bytes(self.bytes_per_day)} a day over the last {days} days."
