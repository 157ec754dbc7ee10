"""What a run has committed so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from hermes_tui.errors import UnfinishedError
from hermes_tui.store.changes.change import Change, Counts, Skip

C = TypeVar("C", bound=Counts)


@dataclass
class Outcome:
    rows: int = 0
    skipped: list[Skip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The job goes on past these two, and fails at its end.
    failed_checks: list[str] = field(default_factory=list)
    unfinished: list[UnfinishedError] = field(default_factory=list)
    # Where several jobs run as one, the outcome of each that has begun.
    parts: Sequence["Outcome"] = ()
    _counts: dict[type[Counts], Counts] = field(default_factory=dict)

    def counts(self, kind: type[C]) -> C:
        """The running total of this kind, which starts at zero. A step may add to it."""
        return cast(C, self._counts.setdefault(kind, kind()))

    def add_counts(self, more: Counts) -> None:
        self.counts(type(more)).add(more)

    def add(self, change: Change) -> None:
        self.rows += change.rows
        self.skipped += change.skipped
        if change.counts is not None:
            self.add_counts(change.counts)

    def leave_unfinished(self, what_is_left: str, how_to_finish: str) -> None:
        """The remaining steps still run. The job then exits 1 with these two sentences."""
        self.unfinished.append(UnfinishedError(what_is_left, how_to_finish))

    @classmethod
    def total(cls, outcomes: Sequence["Outcome"]) -> "Outcome":
        """The first of `outcomes` is from before any part began."""
        total = cls(parts=outcomes[1:])
        for outcome in outcomes:
            total.rows += outcome.rows
            total.skipped += outcome.skipped
            total.notes += outcome.notes
            total.failed_checks += outcome.failed_checks
            total.unfinished += outcome.unfinished
            for counts in outcome._counts.values():
                total.add_counts(counts)
        return total
