"""Undo: put back what a job took away, but never over what Hermes has done since."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.undo.undo_files import (
    find_undo_file,
    open_undo_file,
    restore_files,
    title_in,
    undo_files,
    undo_handlers,
)
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.changes.restoring import RestoreCounts, restore_records
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.hermes.features import Layout
from hermes_tui.store.indexes import merging
from hermes_tui.store.ours.undo_file import UndoInfo, UndoReader
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.units import counted, format_time

# Bytes of the file for each byte of a row, with its index entries.
_GROWTH, _GROWTH_WITH_INLINE_INDEX = 2, 5


@dataclass(frozen=True)
class RestoreRecords(Step):
    info: UndoInfo
    reader: UndoReader
    edits: tuple[Edit, ...]
    loose: tuple[tuple[str, str], ...]  # children and parents that earlier undos could not join
    growth: int

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, self.growth)]

    async def run(self, writer: Writer) -> None:
        index = self.reader.index
        writer.progress.begin("Checking the undo file", len(index))
        for entry in index:  # damage must show before the first row is written
            await asyncio.to_thread(self.reader.verify, entry)
            writer.progress.done += 1
        if self.info.is_of_delete:
            unfinished.forget(writer.home)
        await writer.allow_dangling_references()
        writer.progress.begin("Restoring", len(index))
        if any(
            entry.bytes for entry in index
        ):  # the job that deleted the rows may have been stopped before its merge
            await writer.apply([Edit(merging.seal_deletions)])
        await writer.apply([*self.edits, Edit(partial(undeletion.join_again, wanted=self.loose))])

        counts, notes = writer.outcome.counts(RestoreCounts), writer.outcome.notes
        settled, obstructed = set(counts.settled), set(counts.obstructed)
        back = await writer.read(sessions.by_id, list(settled - obstructed))
        await asyncio.to_thread(restore_files, writer.home, self.reader, back.keys())
        if obstructed:
            way_out = f"`hermes-tui undo {self.info.name} --into NEW_FOLDER` unpacks all of it into a home of its own."
            notes.append(f"The undo file keeps what was not restored. {way_out}")
        if settled == self.reader.by_session.keys():
            was_whole = self.info.undone and not self.info.unrestored
            self.reader.mark_undone(
                0 if was_whole else counts.unrestored,
                writer.outcome.counts(undeletion.LooseLinks).loose,
            )
        else:
            notes.append(
                "The undo file is kept. Run undo again once the skipped sessions are free."
            )


@dataclass(frozen=True)
class Undo(Job):
    name = "undo"
    title = "Undo"

    file_name: str | None = None  # or else the newest that has not been undone

    async def propose(self, inspection: Inspection) -> Proposal:
        files = await asyncio.to_thread(undo_files, inspection.workspace)
        if self.file_name is None:
            info = next(
                (info for info in files if (info.records or info.problem) and not info.undone), None
            )
        else:
            info = find_undo_file(files, self.file_name)
        if info is None or not (info.records or info.problem):
            return Proposal(
                "Nothing to undo.",
                notes=tuple(_try_again(f) for f in files if f.is_last_copy and f.undone),
            )

        reader = await asyncio.to_thread(open_undo_file, info)
        later = {} if info.is_of_delete else await asyncio.to_thread(_later_jobs, info, files)
        while_open = {job.name: job.undo_while_open for job in registry.all_jobs()}.get(
            info.job, WhileOpen.NEVER
        )
        present, in_use = (
            await inspection.store.read(sessions.by_id, list(reader.by_session)),
            await inspection.in_use(),
        )
        restore = partial(restore_records, reader=reader, handlers=undo_handlers())
        items, skipped, edits = [], [], []
        for session_id, entries in reversed(reader.by_session.items()):
            session, undo_first = present.get(session_id), later.get(session_id)
            if undo_first and undo_first.is_of_delete and not session:
                skipped.append(
                    Skip(
                        session_id,
                        f"it was deleted later; undo the delete first ({undo_first.name})",
                    )
                )
            elif (
                reason := in_use.reason(session, while_open)
                if session
                else in_use.busy.get(session_id)
            ):
                skipped.append(Skip(session_id, reason))
            else:
                rows, size = (
                    sum(entry.rows for entry in entries),
                    sum(entry.bytes for entry in entries),
                )
                items.append(
                    Item(
                        session_id,
                        session.label if session else title_in(reader, session_id),
                        rows,
                        size,
                    )
                )
                changes = partial(
                    restore, entries=entries, undo_first=undo_first.name if undo_first else ""
                )
                edits.append(Edit(changes, Guard((session_id,), while_open)))
        total = sum(item.rows for item in items)
        is_inline = (await inspection.store.features()).layout is Layout.INLINE
        growth = sum(item.bytes for item in items) * (
            _GROWTH_WITH_INLINE_INDEX if is_inline else _GROWTH
        )
        loose = tuple(pair for file in files for pair in file.loose)
        return Proposal(
            f"The {info.job} of {format_time(info.created)} changed {counted(total, 'row')} in "
            f"{counted(len(items), 'session')}. They come back under their own ids.",
            f"Undo {info.name}?",
            steps=(RestoreRecords(info, reader, tuple(edits), loose, growth),),
            report=lambda outcome: f"Restored {counted(outcome.rows, 'row')}.",
            rows=total,
            gain=-growth,
            items=tuple(sorted(items, key=lambda item: -item.rows)),
            skipped=tuple(skipped),
            notes=("A row that Hermes has changed since then is left as it is, and reported.",),
            warnings=("This file has been undone before; rows that are back are passed over.",)
            if info.undone
            else (),
            details={"undo_name": info.name},
        )


def _later_jobs(info: UndoInfo, files: list[UndoInfo]) -> dict[str, UndoInfo]:
    """By session, the newest job on it that came after `info` and has not been undone."""
    later = [
        file
        for file in reversed(files)
        if file.created > info.created and file.records and not file.undone
    ]
    return {session_id: file for file in later for session_id in UndoReader(file.path).by_session}


def _try_again(info: UndoInfo) -> str:
    return f"{info.name} still holds {counted(info.unrestored, 'row')}: `hermes-tui undo {info.name}` tries again."
