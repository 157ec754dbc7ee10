"""Undo: put back what a job took away, but never over what Hermes has done since."""

import asyncio
from dataclasses import dataclass
from functools import partial

from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.undo.putting_back import CheckedSessions, Restoration, stranded_skip
from hermes_tui.jobs.undo.undo_files import (
    find_undo_file,
    open_undo_file,
    undo_files,
    undo_handlers,
)
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.changes.restoring import RestoreCounts, restore_records
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.ours.saved_sessions import records_of, sessions_in
from hermes_tui.store.ours.undo_file import UndoInfo, UndoReader
from hermes_tui.store.restoring.way_back import find_ways_back
from hermes_tui.store.slimming import moving, putting_back
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_time


@dataclass(frozen=True)
class MarkUndone(Step):
    """Mark the file as undone, once nothing is left to try. Until then, `undo` takes it again."""

    info: UndoInfo
    reader: UndoReader
    loose: tuple[undeletion.Link, ...]  # children and parents that earlier undos could not join
    idle_sessions: frozenset[str]  # those for which the plan found nothing that can go back
    stranded: int  # messages
    later_jobs: dict[str, UndoInfo]  # by session

    async def run(self, writer: Writer) -> None:
        await writer.apply([Edit(partial(undeletion.join_again, links=self.loose))])
        counts = writer.outcome.counts(RestoreCounts)
        waiting = self.reader.by_session.keys() - self.idle_sessions - set(counts.settled)
        if waiting:
            what = f"The undo left out {counted(len(waiting), 'session')}."
            writer.outcome.leave_unfinished(what, self._how_to_finish(waiting, alone=writer.alone))
            return
        unrestored = counts.unrestored + self.stranded
        if self.info.undone and not self.info.unrestored:
            unrestored = 0  # all was back once; what has gone since is not this job's doing
        self.reader.mark_undone(unrestored, writer.outcome.counts(undeletion.LooseLinks).loose)

    def _how_to_finish(self, waiting: set[str], *, alone: bool) -> str:
        later = {self.later_jobs[id] for id in waiting if id in self.later_jobs}
        again = f"run `hermes-tui undo {self.info.name}` again"
        if later:
            newest_first = sorted(later, key=lambda file: file.created, reverse=True)
            first = f"undo {', '.join(file.name for file in newest_first)}"
            if not alone:
                return f"Stop Hermes, {first}, and then {again}."
            return f"First {first}, and then {again}."
        if not alone:
            return f"Stop Hermes, and then {again}."
        return f"Once Hermes has let go of them, {again}."


class ForgetUnfinishedDelete(Step):
    opens_store = False

    async def run(self, writer: Writer) -> None:
        unfinished.forget(writer.home)


@dataclass(frozen=True)
class Undo(Job):
    name = "undo"
    title = "Undo"

    file_name: str | None = None  # or else the newest that has not been undone

    async def propose(self, inspection: Inspection) -> Proposal:
        files = await asyncio.to_thread(undo_files, inspection.workspace)
        info = self._choose(files)
        if info is None:
            partly_undone = [file for file in files if file.is_last_copy and file.undone]
            return Proposal("Nothing to undo.", notes=tuple(map(_try_again, partly_undone)))

        reader = await asyncio.to_thread(open_undo_file, info)
        restoration = await Restoration.begin(inspection, list(reader.by_session))
        later_jobs = {}
        if info.is_of_delete:
            skipped = await _add_sessions(restoration, inspection, reader)
        else:
            later_jobs = await asyncio.to_thread(_later_jobs, info, files)
            skipped = _add_records(restoration, info, reader, later_jobs)

        growth = await restoration.growth(inspection)
        ways = restoration.ways
        finish = MarkUndone(
            info,
            reader,
            loose=tuple(link for file in files for link in file.loose),
            idle_sessions=frozenset(way.saved.id for way in ways if not way.has_work),
            stranded=sum(way.stranded for way in ways),
            later_jobs=later_jobs,
        )
        steps = (*restoration.steps(growth), finish)
        if info.is_of_delete:
            steps = (ForgetUnfinishedDelete(), *steps)
        warnings = []
        if info.undone:
            warnings.append("This file has been undone before; rows that are back are passed over.")
        items = restoration.items
        verbs = {job.name: job.undo_verb for job in registry.all_jobs()}
        return Proposal(
            f"This takes back the {info.job} of {format_time(info.created)}: "
            f"{counted(restoration.rows, 'row')} in {counted(len(items), 'session')}.",
            f"Undo {info.name}?",
            steps=steps,
            report=partial(_report, verbs.get(info.job, Job.undo_verb)),
            rows=restoration.rows,
            gain=-growth.expected,
            items=tuple(sorted(items, key=lambda item: item.rows, reverse=True)),
            skipped=(*skipped, *restoration.busy),
            notes=("A row that Hermes has changed since then is left as it is, and reported.",),
            warnings=tuple(warnings),
            details={"undo_name": info.name},
        )

    def _choose(self, files: list[UndoInfo]) -> UndoInfo | None:
        if self.file_name is None:
            candidates = [info for info in files if not info.undone]
        else:
            candidates = [find_undo_file(files, self.file_name)]
        return next((info for info in candidates if info.records or info.problem), None)


async def _add_sessions(
    restoration: Restoration, inspection: Inspection, reader: UndoReader
) -> list[Skip]:
    """Each comes back whole, also if the delete took two runs and left two files."""
    in_file = await asyncio.to_thread(sessions_in, reader.path, inspection.home.store)
    free = [saved for saved in in_file if restoration.is_free(saved.id, WhileOpen.ALWAYS)]
    inspection.progress.begin("Comparing the undo file with the store")
    ways = await inspection.store.read(find_ways_back, free)
    for way in ways:
        restoration.add_session(way)
    await restoration.add_links(inspection)
    return [stranded_skip(way) for way in ways if way.stranded]


def _add_records(
    restoration: Restoration, info: UndoInfo, reader: UndoReader, later_jobs: dict[str, UndoInfo]
) -> list[Skip]:
    rules = {job.name: job.undo_while_open for job in registry.all_jobs()}
    while_open = rules.get(info.job, WhileOpen.NEVER)
    restore = partial(restore_records, handlers=undo_handlers())
    skipped = []
    for session_id in reversed(reader.by_session):
        session = restoration.present.get(session_id)
        later = later_jobs.get(session_id)
        if later and later.is_of_delete and not session:
            reason = f"it was deleted later; undo the delete first ({later.name})"
            skipped.append(Skip(session_id, reason))
            continue
        if not restoration.is_free(session_id, while_open):
            continue
        records = records_of(reader, session_id)
        rows = sum(record.entry.rows for record in records)
        size = sum(record.entry.bytes for record in records)
        label = session.label if session else one_line(session_id)
        restoration.items.append(Item(session_id, label, rows, size))
        restoration.records += records
        changes = partial(restore, records=records, later_job=later.name if later else "")
        restoration.add_edit(session_id, changes, while_open)
        slims = [record for record in records if record.entry.kind == moving.KIND]
        if slims:
            on_copies = partial(putting_back.restore_copies, records=slims)
            restoration.add_edit(session_id, on_copies, while_open)
    return skipped


def _later_jobs(info: UndoInfo, files: list[UndoInfo]) -> dict[str, UndoInfo]:
    """By session, the newest job on it that came after `info` and has not been undone."""
    by_session: dict[str, UndoInfo] = {}
    for file in reversed(files):
        if file.created > info.created and file.records and not file.undone:
            by_session |= dict.fromkeys(UndoReader(file.path).by_session, file)
    return by_session


def _try_again(info: UndoInfo) -> str:
    held = counted(info.unrestored, "row")
    return f"{info.name} still holds {held}: `hermes-tui undo {info.name}` tries again."


def _report(verb: str, outcome: Outcome) -> str:
    rows = counted(outcome.rows, "row")
    sessions = len(outcome.counts(CheckedSessions).whole)
    if outcome.unfinished and verb == Job.undo_verb:  # "Restored" would sound as if all were back
        return f"Put {rows} back."
    if sessions and outcome.rows:
        return f"Restored {counted(sessions, 'session')}, with {rows}."
    if sessions:
        return f"Restored {counted(sessions, 'session')}."
    if outcome.rows or outcome.skipped:
        return f"{verb} {rows}."
    return "Took the job back."
