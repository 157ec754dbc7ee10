"""The checks and steps that undo and restore share."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.proposal import Item
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.store.changes.change import Changes, Counts, Skip
from hermes_tui.store.changes.restoring import RestoreCounts
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.indexes import merging
from hermes_tui.store.ours.saved_sessions import SavedRecord
from hermes_tui.store.restoring import way_back
from hermes_tui.store.restoring.growth import Growth, growth_by
from hermes_tui.store.restoring.way_back import WayBack
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted


@dataclass
class CheckedSessions(Counts):
    """What the store was found to have after the run."""

    whole: list[str] = field(default_factory=list)


class Restoration:
    """Collects what an undo or a restore will put back, and what it must leave for now."""

    def __init__(self, present: dict[str, Session], in_use: InUse) -> None:
        self.present = present
        self._in_use = in_use
        self.items: list[Item] = []
        self.busy: list[Skip] = []
        self.ways: list[WayBack] = []
        self.edits: list[Edit] = []
        self.records: list[SavedRecord] = []

    @classmethod
    async def begin(cls, inspection: Inspection, session_ids: Sequence[str]) -> "Restoration":
        present = await inspection.store.read(sessions.by_id, session_ids)
        return cls(present, await inspection.in_use())

    def is_free(self, session_id: str, while_open: WhileOpen) -> bool:
        """If Hermes is using it, that is noted as a skip."""
        session = self.present.get(session_id)
        reason = self._in_use.busy.get(session_id)
        if session:
            reason = self._in_use.reason(session, while_open)
        if reason:
            self.busy.append(Skip(session_id, reason))
        return not reason

    def add_edit(self, session_id: str, changes: Changes, while_open: WhileOpen) -> None:
        self.edits.append(Edit(changes, Guard((session_id,), while_open)))

    def add_session(self, way: WayBack) -> None:
        """A session that comes back may well be open, but Hermes does not have it in memory."""
        self.ways.append(way)
        self.records += way.saved.transcript_files()
        if way.has_work:
            self.records += way.records or way.saved.records
            self.items.append(Item(way.saved.id, way.saved.label, way.rows, way.bytes))
            self.add_edit(way.session_id, partial(way_back.put_back, way=way), WhileOpen.ALWAYS)

    async def add_links(self, inspection: Inspection) -> None:
        """After the sessions, and before what a slim took: a child shares its parent's."""
        links = await inspection.store.read(way_back.links_from_parents, self.ways)
        if links:
            self.edits.append(Edit(partial(undeletion.join_again, links=links)))

    @property
    def rows(self) -> int:
        return sum(item.rows for item in self.items)

    async def growth(self, inspection: Inspection) -> Growth:
        size = sum(item.bytes for item in self.items)
        added = sum(item.rows for item in self.items if item.bytes)  # an import's undo adds none
        return growth_by(added, size, await inspection.store.features())

    def steps(self, growth: Growth) -> tuple[Step, ...]:
        return PutBack(tuple(self.records), tuple(self.edits), growth), Compare(tuple(self.ways))


@dataclass(frozen=True)
class PutBack(Step):
    records: tuple[SavedRecord, ...]
    edits: tuple[Edit, ...]
    growth: Growth

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, self.growth.disk_needed)]

    async def run(self, writer: Writer) -> None:
        writer.progress.begin("Checking the saved rows", len(self.records))
        for record in self.records:  # damage must show before the first row is written
            await asyncio.to_thread(record.reader.verify, record.entry)
            writer.progress.done += 1
        await writer.allow_dangling_references()
        writer.progress.begin("Restoring", len(self.records))
        if any(record.entry.bytes for record in self.records):
            # The job that deleted the rows may have been stopped before it merged the indexes.
            await writer.apply([Edit(merging.seal_deletions)])
        await writer.apply(self.edits)


@dataclass(frozen=True)
class Compare(Step):
    """A session counts as restored only if the store is seen to have all its rows."""

    ways: tuple[WayBack, ...]

    async def run(self, writer: Writer) -> None:
        outcome = writer.outcome
        obstructed = set(outcome.counts(RestoreCounts).obstructed)
        for way in self.ways:
            if way.stranded or way.saved.id in obstructed:
                outcome.leave_unfinished(f"{way.saved.id} is not whole.", how_to_unpack(way))
            elif not await writer.read(way_back.is_back, way):
                outcome.leave_unfinished(f"{way.saved.id} is not whole.", "Run the job again.")
            else:
                outcome.counts(CheckedSessions).whole.append(way.saved.id)
                await asyncio.to_thread(restore_files, writer.home, way.saved.transcript_files())
            if way.has_work and way.session_id != way.saved.id:
                outcome.notes.append(new_id_note(way))


def new_id_note(way: WayBack) -> str:
    return f"{way.saved.id} has the new id {way.session_id}, since Hermes cannot use its own again."


def stranded_skip(way: WayBack) -> Skip:
    reason = "the session has been cleared or rewritten since"
    return Skip(way.saved.id, f"{counted(way.stranded, 'message')} not restored: {reason}")


def how_to_unpack(way: WayBack) -> str:
    command = f"hermes-tui undo {way.saved.main.file.name} --into NEW_FOLDER"
    return f"Nothing is lost: `{command}` unpacks it into a home of its own."


def missing_files(home: Home, files: Iterable[SavedRecord]) -> dict[Path, SavedRecord]:
    """The first of `files` for each transcript that is not there."""
    missing: dict[Path, SavedRecord] = {}
    for file in files:
        name = file.entry.key.rpartition("/")[2]
        path = home.transcripts / name
        if path.name == name and not path.exists():
            missing.setdefault(path, file)
    return missing


def restore_files(home: Home, files: Iterable[SavedRecord]) -> None:
    for path, file in missing_files(home, files).items():
        new_files.write_atomically(path, file.reader.pieces(file.entry))
