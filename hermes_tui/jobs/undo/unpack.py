"""Unpack the undo file of a delete into a new home, where nothing can be in the way of its rows."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.undo.undo_files import (
    find_undo_file,
    open_undo_file,
    restore_files,
    undo_files,
    undo_handlers,
)
from hermes_tui.store.changes.restoring import restore_records
from hermes_tui.store.deleting import deletion, undeletion
from hermes_tui.store.ours.undo_file import UndoReader
from hermes_tui.store.session_db import Store
from hermes_tui.units import counted


@dataclass(frozen=True)
class FillNewHome(Step):
    reader: UndoReader
    target: Home
    opens_store = False

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(self.target.folder, 2 * sum(entry.bytes for entry in self.reader.index))]

    async def run(self, writer: Writer) -> None:
        handlers = undo_handlers() | {deletion.PART: undeletion.unpack_part}
        restore = partial(restore_records, reader=self.reader, handlers=handlers)
        await Store.create(self.target.store)
        elsewhere = writer.for_home(self.target)
        async with elsewhere.store_open():
            await elsewhere.allow_dangling_references()
            writer.progress.begin("Unpacking", len(self.reader.index))
            by_session = reversed(self.reader.by_session.values())
            await elsewhere.apply(Edit(partial(restore, entries=entries)) for entries in by_session)
        await asyncio.to_thread(restore_files, self.target, self.reader, self.reader.by_session)
        writer.outcome.notes.append(
            f"To read or export them: hermes-tui --home {self.target.folder}"
        )


@dataclass(frozen=True)
class Unpack(Job):
    name = "unpack"
    title = "Unpack an undo file"
    reads_store = False

    file_name: str
    folder: Path

    async def propose(self, inspection: Inspection) -> Proposal:
        info, target = (
            find_undo_file(undo_files(inspection.workspace), self.file_name),
            Home.at(self.folder),
        )
        reader = await asyncio.to_thread(open_undo_file, info)
        if not info.is_of_delete:
            raise InputError(
                f"{info.name} is not from a delete.", "What it would restore is still in the store."
            )
        if target.folder.exists() and any(target.folder.iterdir()):
            raise InputError(f"{target.folder} is not empty.", "Name a new folder.")
        return Proposal(
            f"The {counted(info.rows, 'row')} of {info.name} go into a new home, {target.folder}.",
            f"Unpack {info.name}?",
            steps=(FillNewHome(reader, target),),
            report=lambda outcome: f"Unpacked {counted(outcome.rows, 'row')} into {target.folder}.",
            rows=info.rows,
            notes=("This store and the undo file stay as they are.",),
        )
