"""Rescue: write a sound home from a damaged one, whose files are never changed."""

import asyncio
import time
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hermes_tui import new_files
from hermes_tui.errors import InputError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import restore_points
from hermes_tui.home.shell import command_line
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, flag, new_folder
from hermes_tui.jobs.engine.proposal import Offer, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.health import installing, rescue_report
from hermes_tui.jobs.health.rescue_report import Report
from hermes_tui.store.changes.change import Counts
from hermes_tui.store.ours.undo_file import list_undo_files
from hermes_tui.store.salvage.older_copies import OlderCopy, our_copies
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.salvage.rebuilding import rebuild
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted, format_time

_DRAFT = "rescuing.db"
_COPIES_NAMED = 3


@dataclass
class RescueCounts(Counts):
    sessions: list[dict[str, Any]] = field(default_factory=list)


def _older_copies(home: Home) -> list[OlderCopy]:
    """Newest first."""
    copies = [OlderCopy(point.name, point.path, point.time) for point in restore_points(home)]
    return sorted([*copies, *our_copies(home.store)], key=lambda copy: -copy.time)


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.localtime(moment))


def _finished_report(target: Home) -> Report:
    report = Report.read(target)
    if report is None:
        raise RefusedError(f"The rescue in {target.folder} is gone.", "Run it again.")
    return report


@dataclass(frozen=True)
class WriteNewHome(Step):
    target: Home
    size: int
    opens_store = False

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(self.target.folder, self.size)]

    async def run(self, writer: Writer) -> None:
        home, target = writer.home, self.target
        new_files.make_folder(target.folder)
        draft = target.folder / _DRAFT
        mark = vacuum.change_mark(home.store)
        work = partial(
            rebuild,
            target=draft,
            progress=writer.progress,
            copies=await asyncio.to_thread(_older_copies, home),
            undo_files=list_undo_files(home.undo_folder, home.store),
        )
        try:
            rescued = await read_pages(home.store, work)
            if vacuum.change_mark(home.store) != mark:
                raise RefusedError(
                    "The store was written to while it was read.", "Stop Hermes, then try again."
                )
            Report(time.time(), mark, rescued).write(target)
            if home.config.is_file():
                new_files.write_atomically(target.config, [home.config.read_bytes()])
            draft.replace(target.store)  # last: with its store in place, a rescue is finished
        finally:
            draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class TellWhatWasSaved(Step):
    target: Home
    installs: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        rescued = _finished_report(self.target).rescued
        outcome = writer.outcome
        outcome.rows = rescued.rows
        outcome.counts(RescueCounts).sessions = [asdict(session) for session in rescued.sessions]
        outcome.notes += rescue_report.session_lines(rescued, writer.home.store.name)
        outcome.notes += rescued.notes
        outcome.notes.append(f"{rescue_report.path_in(self.target)} lists every session.")
        if not self.installs:
            browse = command_line("hermes-tui", "--home", self.target.folder)
            outcome.notes += [
                f"To look at the result: {browse}",
                "To put it in place, stop Hermes and run this again with --install.",
            ]


@dataclass(frozen=True)
class Install(Step):
    target: Home
    size: int
    opens_store = False
    needs_store_alone = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        needed = self.size  # for the copy that is put in place
        if not self.target.store.exists():
            needed += self.size  # the rescued store itself is still to be written
        return [(home.folder, needed)]

    async def run(self, writer: Writer) -> None:
        home = writer.home
        report = _finished_report(self.target)
        aside = home.our_folder / "damaged" / _stamp(report.created)
        writer.progress.begin("Installing")
        staged = await installing.stage(self.target.store, home.store)
        await writer.require_store_alone()
        if not installing.is_unchanged(home.store, report.mark, aside):
            staged.unlink()
            raise RefusedError(
                "The store has changed since the rescue.", "Rescue it again, into a new folder."
            )
        report.installed = staged.stat().st_ino
        report.write(self.target)
        await asyncio.to_thread(installing.swap, staged, home.store, aside)
        writer.outcome.notes.append(
            f"The rescued store is in place, and Hermes can start. The old files are in {aside}."
        )


@dataclass(frozen=True)
class Rescue(Job):
    """Write a sound home into DIR from all that is left of a damaged store.

    The damaged files are never changed. Gaps are filled from the home's snapshots and backups,
    and from cold storage.
    """

    name = "rescue"
    title = "Rescue"
    brief = "Copy all that is left of a damaged store"
    reads_store = False
    may_need_store_alone = True

    folder: Path | None = new_folder()
    install: bool = flag("Then put the result in place, and move the damaged files aside.")

    async def propose(self, inspection: Inspection) -> Proposal:
        home = inspection.home
        copies = await asyncio.to_thread(_older_copies, home)
        if not home.folder.is_dir() or not (vacuum.stored_bytes(home.store) or copies):
            raise InputError(
                f"{home.store} holds nothing, and the home has no older copy of it.",
                "Check the path.",
            )
        target = self._target(home)
        earlier = Report.read(target)
        mark = vacuum.change_mark(home.store)
        inode = mark[0]
        if earlier is not None and earlier.installed == inode:
            sessions = [asdict(session) for session in earlier.rescued.sessions]
            return Proposal("That rescue is already in place.", details={"sessions": sessions})

        sizes_of_copies = [copy.path.stat().st_size for copy in copies]
        size = max([vacuum.stored_bytes(home.store), *sizes_of_copies])
        steps: list[Step] = []
        if earlier and installing.without_wal(earlier.mark) == installing.without_wal(mark):
            rows = counted(earlier.rescued.rows, "row")
            summary = f"{target.folder} holds a finished rescue of this store, with {rows}"
        elif _holds_other_files(target):
            raise InputError(f"{target.folder} is not empty.", "Name a new folder.")
        else:
            summary = f"All that can be read of {home.store.name} goes into {target.folder}"
            steps.append(WriteNewHome(target, size))
        steps.append(TellWhatWasSaved(target, self.install))

        if self.install:
            steps.append(Install(target, size))
            summary += ", and then takes the place of the damaged store"
            question = "Rescue the store, and put the result in place?"
            offer = None
        else:
            question = "Rescue the store?"
            offer = Offer("Install too", {"install": True})
        notes = [
            f"Gaps are filled from {copy.name}, of {format_time(copy.time)}."
            for copy in copies[:_COPIES_NAMED]
        ]
        return Proposal(
            f"{summary}.",
            question,
            steps=tuple(steps),
            report=lambda _: _receipt(target),
            notes=(*notes, "The damaged files are kept, and not changed."),
            offer=offer,
            details={"sessions": [], "home": str(target.folder)},
            counts=(RescueCounts(),),
        )

    def _target(self, home: Home) -> Home:
        """The new home. Its default name has the store's date, so that a second run finds it."""
        if self.folder is not None:
            return Home.at(self.folder)
        changed = home.store.stat().st_mtime if home.store.exists() else 0
        return Home.at(home.our_folder / f"rescued-{_stamp(changed)}")


def _holds_other_files(target: Home) -> bool:
    """Whether the folder has any file besides those that a killed rescue leaves."""
    if not target.folder.exists():
        return False
    names = {path.name for path in target.folder.iterdir()}
    ours = [_DRAFT, rescue_report.FILE_NAME]
    if rescue_report.FILE_NAME in names:
        ours.append(target.config.name)
    return not all(name.removeprefix(".").startswith(tuple(ours)) for name in names)


def _receipt(target: Home) -> str:
    report = Report.read(target)
    return rescue_report.summary(report.rescued) if report else "Nothing was saved."
