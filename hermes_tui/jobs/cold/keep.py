"""Keep: copy sessions to cold storage before Hermes's auto-delete takes them for good."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from hermes_tui.home.files import transcripts_by_session
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.sessions.retention import WARNING_DAYS, Retention
from hermes_tui.store.changes.change import Counts
from hermes_tui.store.deleting import deletion
from hermes_tui.store.ours.folders import cold_folder
from hermes_tui.store.ours.saved_sessions import read_saved_sessions
from hermes_tui.store.ours.undo_file import UndoHolds, UndoWriter
from hermes_tui.store.restoring.way_back import is_saved_as_it_is
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables import sessions
from hermes_tui.units import counted, format_bytes


@dataclass
class KeepCounts(Counts):
    cold_bytes: int = 0


@dataclass(frozen=True)
class CopySessions(Step):
    items: tuple[Item, ...]
    opens_store = False

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.our_folder, sum(item.bytes for item in self.items))]

    async def run(self, writer: Writer) -> None:
        store = writer.home.store
        file = UndoWriter(cold_folder(store), Keep.name, store, UndoHolds.KEPT_SESSIONS)
        writer.progress.begin("Copying to cold storage", sum(item.rows for item in self.items))
        # With all ids, since the name of one session's file can begin with the id of another.
        all_ids = await Store(store).read(sessions.all_ids)
        transcripts = await asyncio.to_thread(transcripts_by_session, writer.home, all_ids)
        await writer.edit_our_files(
            partial(
                deletion.copy_session,
                file=file,
                session_id=item.id,
                transcripts=transcripts.get(item.id, []),
            )
            for item in self.items
        )
        await asyncio.to_thread(file.commit)
        writer.outcome.rows = writer.progress.done
        if file.path:
            writer.outcome.counts(KeepCounts).cold_bytes = vacuum.file_bytes(file.path)


@dataclass(frozen=True)
class Keep(Job):
    """Copy sessions to cold storage, and leave them in the store.

    Without ids, it copies those that Hermes's auto-delete will take within a week.
    `hermes-tui restore` brings them back.
    """

    name = "keep"
    title = "Keep in cold storage"
    for_all_profiles = True

    names: tuple[str, ...] = session_ids()

    async def propose(self, inspection: Inspection) -> Proposal:
        items = largest_first(await _without_those_kept(await self._wanted(inspection), inspection))
        details = asdict(KeepCounts())
        if not items:
            return Proposal("No session needs a copy.", details=details)
        size = format_bytes(sum(item.bytes for item in items))
        what = f"{counted(len(items), 'session')} ({size})"
        if self.names:
            summary = f"{what} will be copied to cold storage."
        else:
            summary = f"Within {WARNING_DAYS} days, Hermes will delete {what} for good."
        return Proposal(
            summary,
            f"Copy {name_or_count([item.label for item in items])} to cold storage?",
            steps=(CopySessions(items),),
            report=partial(_report, what=what),
            rows=sum(item.rows for item in items),
            items=items,
            notes=("The store does not change. A restore brings a session back once it is gone.",),
            details=details,
            counts=(KeepCounts(),),
        )

    async def _wanted(self, inspection: Inspection) -> Sequence[Item]:
        space = await inspection.space()
        if self.names:
            return [
                Item(session.id, session.label, *space.survey.usage(session.id).total)
                for session in await inspection.store.find(self.names)
            ]
        retention = Retention.of(await inspection.workspace.config(), space, ahead=WARNING_DAYS)
        return retention.due if retention.enabled else ()


async def _without_those_kept(items: Sequence[Item], inspection: Inspection) -> list[Item]:
    if not items:
        return []
    saved = await asyncio.to_thread(read_saved_sessions, inspection.home.store)
    needed = []
    async with inspection.store.connect() as db:
        for item in items:
            copy = saved.get(item.id)
            # The undo file of a delete is no safe place once it is undone: upkeep may discard it.
            is_kept = copy is not None and not copy.main.file.is_of_delete
            if not (copy and is_kept and await db.run(is_saved_as_it_is, copy)):
                needed.append(item)
    return needed


def _report(outcome: Outcome, what: str) -> str:
    growth = format_bytes(outcome.counts(KeepCounts).cold_bytes)
    return f"Copied {what}. Cold storage grew by {growth}."
