"""The plan of a job, and the receipt of its run."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Permits
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.sqlite.holders import Holders
from hermes_tui.units import counted, format_bytes


@dataclass(frozen=True)
class Plan:
    """A job's proposal, and what the engine found out about running it."""

    job: Job
    proposal: Proposal  # with the engine's notes, warnings and blockers added
    permits: Permits
    holders: Holders
    stop_gateway_at: int | None  # the first step for which the gateway is stopped
    # The store as planning began.
    bytes_before: int
    newest_row: int
    store_mark: tuple[int, ...]  # from `vacuum.change_mark`; it differs after any commit

    needs: tuple[disk_space.Need, ...] = ()
    shrinks: bool = False  # whether the gain leaves the file, or stays in it as free pages

    @property
    def bytes_after(self) -> int:
        gain = self.proposal.gain
        if gain > 0 and not self.shrinks:
            return self.bytes_before
        return self.bytes_before - gain

    def facts(self) -> list[tuple[str, str]]:
        """The figures of the preview, each with its label."""
        proposal = self.proposal
        if not proposal.question:
            return []
        disk_needed = [("Disk needed", str(need)) for need in self.needs]
        if not any(step.opens_store for step in proposal.steps):
            return disk_needed
        before, after = format_bytes(self.bytes_before), format_bytes(self.bytes_after)
        if self.bytes_after == self.bytes_before:
            facts = [("File", f"stays at {before}")]
        else:
            facts = [("File", f"{before} now, about {after} after")]
        if proposal.undo_bytes:
            facts.append(("Undo file", f"about {format_bytes(proposal.undo_bytes)}"))
        return [*facts, *disk_needed, ("In use", str(self.holders))]

    def as_json(self) -> dict[str, Any]:
        proposal = self.proposal
        return {
            "dry_run": True,
            "rows": proposal.rows,
            "bytes_before": self.bytes_before,
            "bytes_after": self.bytes_after,
            "undo_bytes": proposal.undo_bytes,
            "skipped": [skip._asdict() for skip in proposal.skipped],
            "summary": proposal.summary,
            "notes": proposal.notes,
            **proposal.details,
            "items": [item._asdict() for item in proposal.items],
            "gain": proposal.gain,
            "warnings": proposal.warnings,
            "blockers": [str(blocker) for blocker in proposal.blockers],
        }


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
        """The figures of the receipt, each with its label."""
        facts = []
        freed = self.bytes_before - self.bytes_after
        sizes = f"{format_bytes(self.bytes_before)} before, {format_bytes(self.bytes_after)} now"
        if freed > 0:
            facts.append(("File", f"{sizes}: {format_bytes(freed)} freed"))
        elif freed < 0 or self.rows:
            facts.append(("File", sizes))
        if self.undo_name:
            facts.append(("Undo file", f"{self.undo_name}, {format_bytes(self.undo_bytes)}"))
        return facts

    def as_json(self) -> dict[str, Any]:
        return {
            "dry_run": False,
            "rows": self.rows,
            "bytes_before": self.bytes_before,
            "bytes_after": self.bytes_after,
            "undo_bytes": self.undo_bytes,
            "skipped": [skip._asdict() for skip in self.skipped],
            "summary": self.summary,
            "notes": self.notes,
            "finished": self.finished,
            "undo_name": self.undo_name,
            **self.details,
        }


class RecordsRuns(Job):
    """A job that is told how each of its runs ended."""

    @abstractmethod
    def record(self, home: Home, plan: Plan | None, result: Receipt | HermesTuiError) -> None:
        """Called by the command line after every attempt that was not a dry run."""


def skips_by_reason(skipped: tuple[Skip, ...]) -> list[str]:
    """One line for each reason."""
    groups: dict[str, list[Skip]] = {}
    for skip in skipped:
        # A reason may end a command with the session's id, which must not split the group.
        general_reason = skip.reason.replace(f" {skip.session_id}`", " ID`")
        groups.setdefault(general_reason, []).append(skip)
    lines = []
    for general_reason, skips in groups.items():
        if len(skips) == 1:
            who, reason = skips[0].session_id, skips[0].reason
        else:
            who, reason = counted(len(skips), "session"), general_reason
        size = sum(skip.bytes for skip in skips)
        if size:
            who += f" ({format_bytes(size)})"
        lines.append(f"{who}: {reason}")
    return lines
