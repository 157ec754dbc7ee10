"""Clean: remove files of the home that Hermes no longer needs."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from hermes_tui.home.file_kinds import KINDS, REMOVABLE, RESTORE_POINTS, SAFE_FOR_ANYONE
from hermes_tui.home.inventory import Entry, File, take_inventory
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, choices, text
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Counts, Skip
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.units import counted, format_bytes, parse_time

SICK_STORE = "the store is not sound, so every restore point stays"


@dataclass
class FileCounts(Counts):
    files: int = 0
    freed_bytes: int = 0


async def is_sick(home: Home, depth: Depth, progress: Progress, *, is_held: bool) -> bool:
    return not all(
        problem.is_warning
        for problem in await examine(home.store, depth, progress, is_held=is_held)
    )


@dataclass(frozen=True)
class RemoveFiles(Step):
    files: frozenset[File]
    has_restore_points: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home, outcome = writer.home, writer.outcome
        spared: Sequence[str] = ()
        if self.has_restore_points and await is_sick(
            home, Depth.EVERYTHING, writer.progress, is_held=not writer.alone
        ):
            spared = RESTORE_POINTS
            outcome.skipped.append(Skip("restore points", SICK_STORE))
        # Looked at again, so that only what is still removable, and is as the user saw it, goes.
        entries = [
            entry
            for entry in await asyncio.to_thread(take_inventory, home)
            if entry.kind not in spared
        ]
        doomed = [file for entry in entries for file in entry.removable if file in self.files]
        writer.progress.begin("Removing files", len(doomed))
        for file in doomed:
            (home.folder / file.path).unlink(missing_ok=True)
            outcome.counts(FileCounts).files += 1
            outcome.counts(FileCounts).freed_bytes += file.bytes
            writer.progress.done += 1
            await asyncio.sleep(0)
        for folder in sorted(
            {file.folder for file in doomed if file.folder.startswith("state-snapshots/")},
            reverse=True,
        ):
            with suppress(OSError):  # something that we do not remove is still in it
                (home.folder / folder).rmdir()


@dataclass(frozen=True)
class CleanFiles(Job):
    """Remove rotated logs, request dumps, old job output and old cached media.

    Restore points and session logs go only if --kind names them. `files list` shows every kind.
    """

    name = "clean"
    title = "Clean files"
    brief = "Remove old logs, request dumps and job output"
    reads_store = False
    for_all_profiles = True

    kind: tuple[str, ...] = choices(
        "Remove this kind, in place of the usual ones. Can be repeated.", *REMOVABLE
    )
    older_than: str | None = text("AGE", "Only files last changed before this: 30d, 2026-01-31.")

    @classmethod
    def chore(cls) -> Chore:
        return Chore("Remove old logs and job output", cls(), loses="those files, for good")

    async def propose(self, inspection: Inspection) -> Proposal:
        cutoff = float("inf") if self.older_than is None else parse_time(self.older_than)
        entries = [
            _older(entry, cutoff)
            for entry in await inspection.inventory()
            if entry.kind in (self.kind or SAFE_FOR_ANYONE)
        ]
        restore_points, skipped = (
            [entry for entry in entries if entry.kind in RESTORE_POINTS and entry.removable],
            [],
        )
        if restore_points and await is_sick(
            inspection.home, Depth.PAGES, inspection.progress, is_held=not inspection.alone
        ):
            skipped = [
                Skip(entry.path, SICK_STORE, entry.removable_bytes) for entry in restore_points
            ]
            entries = [entry for entry in entries if entry not in restore_points]
        entries = [entry for entry in entries if entry.removable]
        files = frozenset(file for entry in entries for file in entry.removable)
        size = sum(file.bytes for file in files)
        if not files:
            return Proposal(
                "No file to remove.", skipped=tuple(skipped), details=asdict(FileCounts())
            )
        return Proposal(
            f"{counted(len(files), 'file')} can go, which frees {format_bytes(size)} on the disk.",
            f"Remove {counted(len(files), 'file')}?",
            steps=(RemoveFiles(files, bool(restore_points) and not skipped),),
            report=_report,
            gain=size,
            items=tuple(
                Item(e.path, f"{e.path}: {KINDS[e.kind].what}", len(e.removable), e.removable_bytes)
                for e in entries
            ),
            item_unit="Files",
            skipped=tuple(skipped),
            warnings=("Files do not come back: this has no undo.",),
            details={"files": len(files), "freed_bytes": size},
            counts=(FileCounts(),),
        )


def _older(entry: Entry, cutoff: float) -> Entry:
    """A snapshot, or a copy of the store with its side files, goes whole or not at all."""

    def unit(file: File) -> str:
        return (
            "/".join(file.folder.split("/")[:2])
            if entry.kind in ("snapshots", "store_copies")
            else file.path
        )

    young = {unit(file) for file in entry.removable if file.modified >= cutoff}
    return (
        replace(entry, removable=[file for file in entry.removable if unit(file) not in young])
        if young
        else entry
    )


def _report(outcome: Outcome) -> str:
    files, size = outcome.counts(FileCounts).files, outcome.counts(FileCounts).freed_bytes
    return f"Removed {counted(files, 'file')}, which frees {format_bytes(size)}."
