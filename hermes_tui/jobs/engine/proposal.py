"""What a job proposes to do. The engine completes a proposal into a plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.store.changes.change import Counts, Skip
from hermes_tui.units import counted


class Item(NamedTuple):
    """One line of a preview: a session, or for a prune a row."""

    id: str
    label: str
    rows: int
    bytes: int


class Offer(NamedTuple):
    """Another way to run the job, which its dialog puts on a button."""

    label: str
    options: Mapping[str, Any]


def _done(_outcome: Outcome) -> str:
    return "Done."


@dataclass(frozen=True)
class Proposal:
    """With nothing to do, it has a summary but no question and no steps."""

    summary: str
    question: str = ""
    steps: tuple[Step, ...] = ()

    # The estimates.
    rows: int = 0
    gain: int = 0  # bytes freed; negative if the store grows
    undo_bytes: int = 0  # with 0, no undo file is written

    # The rest of the preview.
    items: tuple[Item, ...] = ()
    item_unit: str = "Rows"
    skipped: tuple[Skip, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    blockers: tuple[HermesTuiError, ...] = ()
    offer: Offer | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # further JSON keys

    # The receipt: its sentence, and the counts that replace the `details` of the same names.
    report: Callable[[Outcome], str] = _done
    counts: tuple[Counts, ...] = ()  # as they stand before the first step


def largest_first(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=lambda item: -item.bytes))


def name_or_count(labels: Sequence[str]) -> str:
    if len(labels) == 1:
        return f"“{labels[0]}”"
    return counted(len(labels), "session")
