"""Rescue: write a sound home from a damaged one, whose files are never changed."""

import asyncio
import json
import time
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hermes_tui import new_files
from hermes_tui.errors import InputError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import restore_points
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, flag, new_folder
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Offer, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.health import installing
from hermes_tui.store.changes.change import Counts
from hermes_tui.store.ours.undo_file import list_undo_files
from hermes_tui.store.salvage.gap_filling import Source
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.salvage.rebuilding import rebuild
from hermes_tui.store.sqlite import vacuum
from hermes_tui.text import clip, json_object, one_line
from hermes_tui.units import counted, format_time

REPORT = "rescue.json"
_DRAFT = "rescuing.db"
_SESSIONS_NAMED = 12


@dataclass
class RescueCounts(Counts):
    sessions: list[dict[str, Any]] = field(default_factory=list)


def _sources(home: Home) -> list[Source]:
    undone = [
        f for f in list_undo_files(home.undo_folder, home.store) if f.is_of_delete and f.undone
    ]
    found = [
        *(Source(*point) for point in restore_points(home)),
        *(Source(f.path.name, f.path, f.created) for f in undone),
    ]
    return sorted(found, key=lambda source: -source.time)


def _read_report(target: Home) -> dict[str, Any]:
    path = target.folder / REPORT
    return json_object(path.read_bytes()) if path.is_file() and target.store.exists() else {}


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
        draft, mark = target.folder / _DRAFT, vacuum.change_mark(home.store)
        undo_files = list_undo_files(home.undo_folder, home.store)
        work = partial(
            rebuild,
            target=draft,
            progress=writer.progress,
            sources=_sources(home),
            undo_files=undo_files,
        )
        try:
            rescued = await read_pages(home.store, work)
            if vacuum.change_mark(home.store) != mark:
                raise RefusedError(
                    "The store was written to while it was read.", "Stop Hermes, then try again."
                )
            report = {"created": time.time(), "mark": mark, "rows": rescued.rows, **asdict(rescued)}
            new_files.write_atomically(
                target.folder / REPORT, [json.dumps(report, indent=1).encode()]
            )
            if home.config.is_file():
                new_files.write_atomically(target.config, [home.config.read_bytes()])
            draft.replace(target.store)
        finally:
            draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class TellWhatWasSaved(Step):
    target: Home
    installs: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        report, outcome = _read_report(self.target), writer.outcome
        outcome.rows, outcome.counts(RescueCounts).sessions = report["rows"], report["sessions"]
        patched = [
            s
            for s in report["sessions"]
            if s["missing"] or s["sources"].keys() - {writer.home.store.name}
        ]
        outcome.notes += [*map(_session_line, patched[:_SESSIONS_NAMED]), *report["notes"]]
        outcome.notes.append(f"{self.target.folder / REPORT} lists every session.")
        if not self.installs:
            outcome.notes.append(f"To look at the result: hermes-tui --home {self.target.folder}")
            outcome.notes.append(
                "To put it in place, stop Hermes and run this again with --install."
            )


@dataclass(frozen=True)
class Install(Step):
    target: Home
    size: int
    opens_store = False
    needs_solitude = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.folder, self.size * (1 if self.target.store.exists() else 2))]

    async def run(self, writer: Writer) -> None:
        report = _read_report(self.target)
        stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(report["created"]))
        aside = writer.home.our_folder / "damaged" / stamp
        writer.progress.begin("Installing")
        staged = await installing.stage(self.target.store, writer.home.store)
        await writer.require_solitude()
        if not installing.is_unchanged(writer.home.store, report["mark"], aside):
            staged.unlink()
            raise RefusedError(
                "The store has changed since the rescue.", "Rescue it again, into a new folder."
            )
        report["installed"] = staged.stat().st_ino
        new_files.write_atomically(
            self.target.folder / REPORT, [json.dumps(report, indent=1).encode()]
        )
        await asyncio.to_thread(installing.swap, staged, writer.home.store, aside)
        writer.outcome.notes.append(
            f"The rescued store is in place, and Hermes can start. The damaged files are in {aside}."
        )


@dataclass(frozen=True)
class Rescue(Job):
    """Write a sound home into DIR from all that is left of a damaged store.

    The damaged files are never changed. Gaps are filled from the home's snapshots, backups and undo files.
    """

    name = "rescue"
    title = "Rescue"
    may_need_store_alone = True
    brief = "Copy all that is left of a damaged store"
    reads_store = False

    folder: Path | None = new_folder()
    install: bool = flag("Then put the result in place, and move the damaged files aside.")

    async def propose(self, inspection: Inspection) -> Proposal:
        home, sources = inspection.home, _sources(inspection.home)
        if not home.folder.is_dir() or not (vacuum.stored_bytes(home.store) or sources):
            raise InputError(
                f"{home.store} holds nothing, and the home has no older copy of it.",
                "Check the path.",
            )
        changed = time.localtime(home.store.stat().st_mtime if home.store.exists() else 0)
        target = Home.at(
            self.folder or home.our_folder / f"rescued-{time.strftime('%Y%m%d-%H%M%S', changed)}"
        )
        report = _read_report(target)
        if report and report.get("installed") == vacuum.change_mark(home.store)[0]:
            return Proposal(
                "That rescue is already in place.", details={"sessions": report["sessions"]}
            )
        is_done = bool(report) and report["mark"][:3] == list(vacuum.change_mark(home.store)[:3])
        if not is_done and _holds_other_files(target):
            raise InputError(f"{target.folder} is not empty.", "Name a new folder.")

        size = max(
            [vacuum.stored_bytes(home.store), *(source.path.stat().st_size for source in sources)]
        )
        steps: list[Step] = [] if is_done else [WriteNewHome(target, size)]
        steps += [TellWhatWasSaved(target, self.install), *[Install(target, size)] * self.install]
        summary = (
            f"All that can be read of {home.store.name} goes into a new home, {target.folder}."
        )
        if is_done:
            summary = f"{target.folder} holds a finished rescue of this store, with {counted(report['rows'], 'row')}."
        notes = [
            f"Gaps are filled from {source.name}, of {format_time(source.time)}."
            for source in sources[:3]
        ]
        return Proposal(
            summary + " It then takes the place of the damaged store." * self.install,
            "Rescue the store, and put the result in place?"
            if self.install
            else "Rescue the store?",
            steps=tuple(steps),
            report=_report,
            notes=(*notes, "The damaged files are kept, and not changed."),
            offer=None if self.install else Offer("Install too", {"install": True}),
            details={"sessions": [], "home": str(target.folder)},
            counts=(RescueCounts(),),
        )


def _holds_other_files(target: Home) -> bool:
    """Besides those that a rescue leaves when it is killed."""
    names = {path.name for path in target.folder.iterdir()} if target.folder.exists() else set()
    ours = (
        _DRAFT,
        REPORT,
        f".{REPORT}",
        *((target.config.name, f".{target.config.name}") if REPORT in names else ()),
    )
    return not all(name.startswith(ours) for name in names)


def _session_line(session: dict[str, Any]) -> str:
    sources = ", ".join(f"{rows:,} from {name}" for name, rows in session["sources"].items())
    missing = f"; {session['missing']:,} missing" if session["missing"] else ""
    return f"{clip(one_line(session['title'] or session['id']), 50)}: {sources or 'no row saved'}{missing}."


def _report(outcome: Outcome) -> str:
    sessions = outcome.counts(RescueCounts).sessions
    missing = sum(session["missing"] or 0 for session in sessions)
    lost = f"Lost: {counted(missing, 'row')}." if missing else "No row is missing."
    if any(session["missing"] is None for session in sessions):
        lost = (
            f"Lost: at least {counted(missing, 'row')}."
            if missing
            else "Nothing shows how many rows are missing."
        )
    return f"Saved {counted(outcome.rows, 'row')} in {counted(len(sessions), 'session')}. {lost}"
