"""Clean: remove files of the home that Hermes no longer needs."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from hermes_tui.home.file_kinds import KINDS, REMOVABLE, RESTORE_POINTS, SAFE_FOR_ANYONE
from hermes_tui.home.inventory import Entry, take_inventory, unit_of
from hermes_tui.home.locate import Home
from hermes_tui.home.walking import File
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, choices, text
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.stray_history.proofs import proved_inventory
from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Counts, Skip
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.units import counted, format_bytes, format_time, parse_time

SICK_STORE = "the store is not sound, so every restore point stays"
_NO_UNDO = "Files do not come back: this has no undo."
_ONLY_COPY = (
    "The stray history holds messages that the store lacks. To keep those, "
    "run `hermes-tui import` first."
)
_OLDER_STATE = "An older restore point can be the last copy of what has been deleted since."


@dataclass
class FileCounts(Counts):
    files: int = 0
    freed_bytes: int = 0


async def spare_restore_points_if_sick(
    entries: list[Entry], home: Home, depth: Depth, progress: Progress, *, is_held: bool
) -> tuple[list[Entry], list[Skip]]:
    """The entries, with no restore point removable unless the store is sound."""
    at_stake = [entry for entry in entries if entry.kind in RESTORE_POINTS and entry.removable]
    if not at_stake:
        return entries, []
    problems = await examine(home.store, depth, progress, is_held=is_held)
    if all(problem.is_warning for problem in problems):
        return entries, []
    spared = [replace(entry, removable=[]) if entry in at_stake else entry for entry in entries]
    return spared, [Skip(entry.path, SICK_STORE, entry.removable_bytes) for entry in at_stake]


async def _entries_of(
    kinds: Collection[str], home: Home, progress: Progress, *, afresh: bool
) -> list[Entry]:
    """The inventory's entries of these kinds. With no kinds, those that go by default."""
    if set(kinds).issubset(SAFE_FOR_ANYONE):  # their names are their proof
        entries = await asyncio.to_thread(take_inventory, home)
    else:
        entries = await proved_inventory(home, progress, afresh=afresh)
    if not kinds:
        return [replace(entry, removable=entry.removed_by_default) for entry in entries]
    return [entry for entry in entries if entry.kind in kinds]


@dataclass(frozen=True)
class RemoveFiles(Step):
    kinds: tuple[str, ...]
    files: frozenset[File]
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home, progress = writer.home, writer.progress
        # Proved again, so that a file goes only if it still can, and is as the user saw it.
        entries = await _entries_of(self.kinds, home, progress, afresh=True)
        entries, skipped = await spare_restore_points_if_sick(
            entries, home, Depth.EVERYTHING, progress, is_held=not writer.alone
        )
        writer.outcome.skipped += skipped
        going = [file for entry in entries for file in entry.removable if file in self.files]

        progress.begin("Removing files", len(going))
        for file in going:
            (home.folder / file.path).unlink(missing_ok=True)
            writer.outcome.add_counts(FileCounts(files=1, freed_bytes=file.bytes))
            progress.done += 1
            await asyncio.sleep(0)
        _remove_emptied_folders(home, going)
        if len(going) < len(self.files) and not skipped:
            left = counted(len(self.files) - len(going), "file")
            writer.outcome.notes.append(f"Left out: {left} that changed after the preview.")


def _remove_emptied_folders(home: Home, removed: list[File]) -> None:
    """Remove the folders of snapshots and retired WALs, from the bottom up."""
    folders = set()
    for file in removed:
        folder = file.folder
        while folder.startswith(unit_of(file.path)):
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # something that we do not remove is still in it
            (home.folder / folder).rmdir()


@dataclass(frozen=True)
class CleanFiles(Job):
    """Remove rotated logs, request dumps, old job output and old cached media.

    The agent's own logs, session logs, restore points and stray history go only if --kind names
    them. `files list` shows every kind.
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
        home, progress = inspection.home, inspection.progress
        cutoff = None if self.older_than is None else parse_time(self.older_than)
        entries = await _entries_of(self.kind, home, progress, afresh=False)
        age = ""
        if cutoff is not None:
            entries = [_only_older(entry, cutoff) for entry in entries]
            age = f" from before {format_time(cutoff)}"
        entries, skipped = await spare_restore_points_if_sick(
            entries, home, Depth.PAGES, progress, is_held=not inspection.alone
        )
        entries = [entry for entry in entries if entry.removable]
        if not entries:
            return Proposal(
                f"No file{age} to remove.", skipped=tuple(skipped), details=asdict(FileCounts())
            )

        files = frozenset(file for entry in entries for file in entry.removable)
        size = sum(file.bytes for file in files)
        warnings = [_NO_UNDO]
        if any(entry.kind == "stray_history" for entry in entries):
            warnings.append(_ONLY_COPY)
        if any(entry.kind in RESTORE_POINTS for entry in entries):
            warnings.append(_OLDER_STATE)
        return Proposal(
            f"{counted(len(files), 'file')}{age} can go, which frees {format_bytes(size)}.",
            f"Remove {counted(len(files), 'file')}?",
            steps=(RemoveFiles(self.kind, files),),
            report=_report,
            gain=size,
            items=tuple(item for entry in entries for item in _items(entry)),
            item_unit="Files",
            skipped=tuple(skipped),
            warnings=tuple(warnings),
            details=asdict(FileCounts(len(files), size)),
            counts=(FileCounts(),),
        )


def _only_older(entry: Entry, cutoff: float) -> Entry:
    """A snapshot, or a copy of the store with its side files, goes whole or not at all."""
    young = {unit_of(file.path) for file in entry.removable if file.modified >= cutoff}
    old_files = [file for file in entry.removable if unit_of(file.path) not in young]
    return replace(entry, removable=old_files)


def _items(entry: Entry) -> list[Item]:
    what = KINDS[entry.kind].what
    if entry.kind == "stray_history":  # each is an only copy, so the user must see its name
        return [Item(file.path, f"{file.path}: {what}", 1, file.bytes) for file in entry.removable]
    return [Item(entry.path, f"{entry.path}: {what}", len(entry.removable), entry.removable_bytes)]


def _report(outcome: Outcome) -> str:
    counts = outcome.counts(FileCounts)
    freed = format_bytes(counts.freed_bytes)
    return f"Removed {counted(counts.files, 'file')}, which frees {freed}."
