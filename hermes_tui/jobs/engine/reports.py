"""What goes into a job and what comes out of it: options, the plan and the receipt."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.units import counted, format_bytes


@dataclass(frozen=True)
class Options:
    undo: bool = True
    vacuum: bool = True
    assume_stopped: bool = False
    previewed: bool = True  # whether anyone will look at the plan


class Item(NamedTuple):
    """One line of a preview: a session, or for a prune a row."""

    id: str
    label: str
    rows: int
    bytes: int


class Skip(NamedTuple):
    session_id: str
    reason: str
    bytes: int = 0


@dataclass(frozen=True)
class Plan:
    summary: str
    question: str = ""  # empty when there is nothing to do
    rows: int = 0
    frees: int = 0
    undo_bytes: int = 0
    items: tuple[Item, ...] = ()
    skipped: tuple[Skip, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    needs: tuple[disk_space.Need, ...] = ()
    blockers: tuple[HermesTuiError, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # further JSON keys
    bytes_before: int = 0
    holders: Holders = field(default_factory=Holders)

    @property
    def bytes_after(self) -> int:
        return self.bytes_before - self.frees

    def facts(self) -> list[tuple[str, str]]:
        if not self.question:
            return []
        change = f"{format_bytes(self.bytes_before)} now, about {format_bytes(self.bytes_after)} after"
        facts = [("File", change if self.frees else f"stays at {format_bytes(self.bytes_before)}")]
        if self.undo_bytes:
            facts.append(("Undo file", f"about {format_bytes(self.undo_bytes)}"))
        return [*facts, *(("Disk needed", str(need)) for need in self.needs), ("Holders", str(self.holders))]

    def as_json(self) -> dict[str, Any]:
        return _shared_json(self) | self.details | {
            "items": [item._asdict() for item in self.items],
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
        facts = [("File", f"{before} before, {after} now" + (f": {format_bytes(freed)} freed" if freed > 0 else ""))]
        if self.undo_name:
            facts.append(("Undo file", f"{self.undo_name}, {format_bytes(self.undo_bytes)}"))
        return facts

    def as_json(self) -> dict[str, Any]:
        return _shared_json(self) | {"finished": self.finished, "undo_name": self.undo_name} | self.details


def skips_by_reason(skipped: tuple[Skip, ...]) -> list[str]:
    groups: dict[str, list[Skip]] = {}
    for skip in skipped:
        groups.setdefault(skip.reason, []).append(skip)
    lines = []
    for reason, skips in groups.items():
        size = sum(skip.bytes for skip in skips)
        who = skips[0].session_id if len(skips) == 1 else counted(len(skips), "session")
        lines.append(f"{who}{f' ({format_bytes(size)})' if size else ''}: {reason}")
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
