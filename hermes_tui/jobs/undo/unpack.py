"""Unpack the undo file of a delete into a new home, where nothing can be in the way of its rows."""

import asyncio
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Options, Plan
from hermes_tui.jobs.sessions.delete import FILE
from hermes_tui.jobs.undo.undo_files import find_undo_file, open_undo_file, restore_file
from hermes_tui.store.deleting import deletion, undeletion
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.undo_file import Entry
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace

_RECORDS_PER_COMMIT = 20


class Unpack(Job):
    name = "unpack"
    title = "Unpack an undo file"

    def __init__(self, workspace: Workspace, name: str, folder: Path, options: Options | None = None) -> None:
        super().__init__(workspace, options)
        self._name, self._target = name, Home.at(folder)

    async def _plan(self) -> Plan:
        info, folder = await asyncio.to_thread(find_undo_file, self.workspace, self._name), self._target.folder
        self._reader = await asyncio.to_thread(open_undo_file, info)
        if info.job != "delete":
            raise InputError(f"{info.name} is not from a delete.", "What it would restore is still in the store.")
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty.", "Name a new folder.")
        volume = next(path for path in (folder, *folder.parents) if path.exists())
        needs = disk_space.needs([(volume, 2 * sum(entry.bytes for entry in self._reader.index))], disk_space.MARGIN)
        return Plan(
            f"The {counted(info.rows, 'row')} of {info.name} go into a new home, {folder}.",
            f"Unpack {info.name}?",
            rows=info.rows,
            notes=("This store and the undo file stay as they are.",),
            needs=needs,
            blockers=disk_space.blockers(needs),
        )

    def _check_allowed(self, conn: Connection) -> None:
        self.workspace.check_writable()  # and nothing else: this store is not written

    async def _run(self) -> None:
        self._undeleter = undeletion.Undeleter(self._reader.prompt)
        entries = self._reader.index[::-1]
        self.progress.begin("Unpacking", len(entries))
        async with (await Store.create(self._target.store)).connect(write=True) as db:
            await db.run(undeletion.allow_dangling)
            for start in range(0, len(entries), _RECORDS_PER_COMMIT):
                self.rows += await db.run(self._unpack_some, entries[start : start + _RECORDS_PER_COMMIT])
        self.notes.append(f"To read or export them: hermes-tui --home {self._target.folder}")

    def _unpack_some(self, conn: Connection, entries: list[Entry]) -> int:
        restorers = {deletion.SESSION: self._undeleter.session, deletion.PART: self._undeleter.part_alone}
        restored = 0
        with conn.transaction():
            for entry in entries:
                if entry.kind == FILE:
                    restore_file(self._target, self._reader, entry)
                elif entry.kind in restorers:
                    restored += restorers[entry.kind](conn, self._reader.record(entry))
                self.progress.done += 1
        return restored

    def _done(self) -> str:
        return f"Unpacked {counted(self.rows, 'row')} into {self._target.folder}."
