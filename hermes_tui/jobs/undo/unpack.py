"""Unpack deleted or kept sessions into a new home, where nothing can be in their way."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.home.shell import command_line
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.undo.putting_back import restore_files
from hermes_tui.jobs.undo.undo_files import find_undo_file, open_undo_file, undo_files
from hermes_tui.store.ours.saved_sessions import (
    SavedSession,
    files_with_sessions,
    sessions_in,
)
from hermes_tui.store.ours.undo_file import UndoInfo
from hermes_tui.store.restoring.growth import growth_by
from hermes_tui.store.restoring.unpacking import unpack
from hermes_tui.store.session_db import Store
from hermes_tui.units import counted


@dataclass(frozen=True)
class FillNewHome(Step):
    sessions: tuple[SavedSession, ...]
    target: Home
    opens_store = False

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        rows = sum(saved.rows for saved in self.sessions)
        size = sum(saved.bytes for saved in self.sessions)
        return [(self.target.folder, growth_by(rows, size).disk_needed)]

    async def run(self, writer: Writer) -> None:
        await Store.create(self.target.store)
        elsewhere = writer.for_home(self.target)
        async with elsewhere.store_open():
            await elsewhere.allow_dangling_references()
            writer.progress.begin("Unpacking", sum(len(saved.records) for saved in self.sessions))
            await elsewhere.apply(
                Edit(partial(unpack, saved=saved, source=writer.home.store))
                for saved in self.sessions
            )
        for saved in self.sessions:
            await asyncio.to_thread(restore_files, self.target, saved.transcript_files())
        outcome = writer.outcome
        command = command_line("hermes-tui", "--home", self.target.folder)
        outcome.notes.append(f"To read or export them: {command}")
        if outcome.skipped or outcome.rows != sum(saved.rows for saved in self.sessions):
            outcome.leave_unfinished(
                "The new home lacks something.",
                "Put back the files of hermes-tui from a backup, and unpack into another folder.",
            )


@dataclass(frozen=True)
class Unpack(Job):
    name = "unpack"
    title = "Unpack an undo file"
    reads_store = False

    file_name: str
    folder: Path

    async def propose(self, inspection: Inspection) -> Proposal:
        info = await asyncio.to_thread(self._find_file, inspection)
        await asyncio.to_thread(open_undo_file, info)  # it refuses a damaged file
        in_file = await asyncio.to_thread(sessions_in, info.path, inspection.home.store)
        if not in_file:
            message = f"{info.name} is not from a delete."
            raise InputError(message, "What it would restore is still in the store.")
        target = Home.at(self.folder)
        if target.folder.exists() and any(target.folder.iterdir()):
            raise InputError(f"{target.folder} is not empty.", "Name a new folder.")

        rows = sum(session.rows for session in in_file)
        return Proposal(
            f"The {counted(rows, 'row')} of {info.name} go into a new home, {target.folder}.",
            f"Unpack {info.name}?",
            steps=(FillNewHome(tuple(in_file), target),),
            report=lambda outcome: f"Unpacked {counted(outcome.rows, 'row')} into {target.folder}.",
            rows=rows,
            notes=("This store and the undo file stay as they are.",),
        )

    def _find_file(self, inspection: Inspection) -> UndoInfo:
        """A file that `keep` wrote can be named as well."""
        files = {*undo_files(inspection.workspace), *files_with_sessions(inspection.home.store)}
        return find_undo_file(list(files), self.file_name)
