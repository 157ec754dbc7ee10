"""The words for the groups of growth, which the browser and the command line share."""

from datetime import date
from enum import StrEnum

from hermes_tui.store.sizes.cells import NO_DAY
from hermes_tui.store.sizes.grouping import By, Group, Key
from hermes_tui.store.sizes.spending import MILLIONTHS, Spent
from hermes_tui.store.tables.lineage import job_name
from hermes_tui.store.tables.projects import project_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line
from hermes_tui.units import format_bytes, format_cost, format_tokens

ESTIMATE = "~ is an estimate: a session's usage is spread over the days of its calls."
_WITHOUT = {
    By.SOURCE: "No source",
    By.MODEL: "No model recorded",
    By.PROJECT: "No project",
    By.JOB: "Not scheduled",
}


class Measure(StrEnum):
    BYTES = "bytes"
    TOKENS = "tokens"
    COST = "cost"

    def of(self, group: Group) -> int:
        if self is Measure.BYTES:
            return group.usage.bytes
        if self is Measure.TOKENS:
            return group.spent.tokens
        return group.spent.cost

    def rank(self, group: Group) -> tuple[int, int]:
        """Groups whose cost is unknown are ranked by their tokens."""
        return self.of(group), group.spent.tokens

    def show(self, amount: int) -> str:
        if self is Measure.BYTES:
            return format_bytes(amount)
        if self is Measure.TOKENS:
            return format_tokens(amount)
        return format_cost(amount / MILLIONTHS) if amount else "$0"

    def figure(self, group: Group) -> str:
        """A cost that is unknown is `?`, and one that is known in part ends in `+?`."""
        text = self.show(self.of(group))
        if self is Measure.BYTES:
            return text
        if self is Measure.COST and group.spent.unpriced_tokens:
            if not group.spent.cost:
                return "?"
            text += "+?"
        return f"~{text}" if group.is_estimate else text


def cached_share(spent: Spent) -> str:
    if not spent.tokens:
        return ""
    return f"{spent.cached_tokens / spent.tokens:.0%}"


def day_label(day: int) -> str:
    if day == NO_DAY:
        return "No date"
    when = date.fromordinal(day)
    label = f"{when:%a} {when.day} {when:%b}"
    if when.year != date.today().year:
        label += f" {when.year}"
    return label


class Labels:
    def __init__(self, sessions: list[Session]) -> None:
        """`sessions` come newest first."""
        self._sessions = {session.id: session for session in sessions}
        self._newest_runs = {session.job: session for session in reversed(sessions)}

    def of(self, by: By, key: Key) -> str:
        if key is None:
            return _WITHOUT[by]
        if isinstance(key, int):
            return day_label(key)
        if by is By.SESSION and key in self._sessions:
            return self._sessions[key].label
        if by is By.JOB:
            return job_name(self._newest_runs[key])
        if by is By.PROJECT:
            return project_name(key)
        return one_line(key[:200])
