"""The plan of a job, and the receipt of its run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Permits
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Outcome
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.units import counted, format_bytes


class Item(NamedTuple):
    """One line of a preview: a session, or for a prune a row."""

    id: str
    label: str
    rows: int
    bytes: int


class Offer(NamedTuple):
    """Another way to run the job, which its dialog puts on a button."""

    key: str
    label: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    summary: str
    question: str = ""  # empty, like `steps`, when there is nothing to do
    steps: tuple[Step, ...] = ()
    report: Callable[[Outcome], str] = str  # what has been done, as a sentence
    rows: int = 0
    gain: int = 0  # the job's one estimate of the bytes that it frees; negative if the store grows
    undo_bytes: int = 0  # 0 for no undo file
    items: tuple[Item, ...] = ()
    item_unit: str = "Rows"
    skipped: tuple[Skip, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    blockers: tuple[HermesTuiError, ...] = ()
    offer: Offer | None = None
    details: Mapping[str, Any] = field(default_factory=dict)  # further JSON keys
    counts: Mapping[str, Any] = field(
        default_factory=dict
    )  # those of the receipt that the run adds to, from here

    # Filled in by `planning.make_plan`.
    job_name: str = ""
    needs: tuple[disk_space.Need, ...] = ()
    bytes_before: int = 0
    shrinks: bool = False  # whether the gain leaves the file, or stays in it as free pages
    holders: Holders = field(default_factory=Holders)
    permits: Permits = Permits()
    stop_gateway_at: int | None = None  # the first step for which the gateway is stopped
    newest_row: int = 0
    store_mark: tuple[int, ...] = ()  # as planning began

    @property
    def bytes_after(self) -> int:
        return self.bytes_before - (self.gain if self.shrinks else min(self.gain, 0))

    def facts(self) -> list[tuple[str, str]]:
        if not self.question:
            return []
        if not any(step.opens_store for step in self.steps):
            return [("Disk needed", str(need)) for need in self.needs]
        change = (
            f"{format_bytes(self.bytes_before)} now, about {format_bytes(self.bytes_after)} after"
        )
        stays = f"stays at {format_bytes(self.bytes_before)}"
        facts = [("File", change if self.bytes_after != self.bytes_before else stays)]
        if self.undo_bytes:
            facts.append(("Undo file", f"about {format_bytes(self.undo_bytes)}"))
        return [
            *facts,
            *(("Disk needed", str(need)) for need in self.needs),
            ("In use", str(self.holders)),
        ]

    def as_json(self) -> dict[str, Any]:
        return _shared_json(self) | dict(self.details) | {
            "items": [item._asdict() for item in self.items],
            "gain": self.gain,
            "warnings": self.warnings,
            "blockers": [str(blocker) for blocker in self.blockers],
        }  # fmt: skip


@dataclass(frozen=True)
class Receipt:
    summary: str
    finished: bool
    rows: int
    bytes_before: int
    bytes_after: int
    undo_bytes: int
    undo_name: str | None
    skipped: tuple[Skip, ...]
    notes: tuple[str, ...]
    details: dict[str, Any]

    def facts(self) -> list[tuple[str, str]]:
        before, after = format_bytes(self.bytes_before), format_bytes(self.bytes_after)
        freed = self.bytes_before - self.bytes_after
        facts = [
            (
                "File",
                f"{before} before, {after} now"
                + (f": {format_bytes(freed)} freed" if freed > 0 else ""),
            )
        ]
        facts *= bool(freed or self.rows)
        if self.undo_name:
            facts.append(("Undo file", f"{self.undo_name}, {format_bytes(self.undo_bytes)}"))
        return facts

    def as_json(self) -> dict[str, Any]:
        return (
            _shared_json(self)
            | {"finished": self.finished, "undo_name": self.undo_name}
            | self.details
        )


def largest_first(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=lambda item: -item.bytes))


def name_or_count(labels: Sequence[str]) -> str:
    return f"“{labels[0]}”" if len(labels) == 1 else counted(len(labels), "session")


def skips_by_reason(skipped: tuple[Skip, ...]) -> list[str]:
    groups: dict[str, list[Skip]] = {}
    for skip in skipped:
        groups.setdefault(skip.reason.replace(f" {skip.session_id}`", " ID`"), []).append(skip)
    lines = []
    for reason, skips in groups.items():
        size = sum(skip.bytes for skip in skips)
        who = skips[0].session_id if len(skips) == 1 else counted(len(skips), "session")
        lines.append(
            f"{who}{f' ({format_bytes(size)})' if size else ''}: {skips[0].reason if len(skips) == 1 else reason}"
        )
    return lines


def _shared_json(report: Plan | Receipt) -> dict[str, Any]:
    return {
        "dry_run": isinstance(report, Plan),
        "rows": report.rows,
        "bytes_before": report.bytes_before,
        "bytes_after": report.bytes_after,
        "undo_bytes": report.undo_bytes,
        "skipped": [skip._asdict() for skip in report.skipped],
        "summary": report.summary,
        "notes": report.notes,
    }
