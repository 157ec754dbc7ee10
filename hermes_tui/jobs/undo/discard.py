"""Discard an undo file. A job, because that of a delete may be the last copy of its sessions."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.undo.undo_files import find_undo_file, undo_files
from hermes_tui.store.ours.saved_sessions import read_saved_sessions
from hermes_tui.store.ours.undo_file import UndoInfo, remove_undo_file
from hermes_tui.store.restoring.way_back import is_lost_without
from hermes_tui.store.session_db import Store
from hermes_tui.units import format_bytes


@dataclass(frozen=True)
class RemoveUndoFile(Step):
    path: Path
    opens_store = False

    async def run(self, writer: Writer) -> None:
        remove_undo_file(self.path)


@dataclass(frozen=True)
class Discard(Job):
    name = "discard"
    title = "Discard an undo file"
    reads_store = False  # it makes room even beside a store that cannot be read

    file_name: str

    async def propose(self, inspection: Inspection) -> Proposal:
        info = find_undo_file(undo_files(inspection.workspace), self.file_name)
        size = format_bytes(info.bytes)
        warnings = []
        items: list[Item] = []
        if info.problem:
            warnings.append(f"{info.problem} It may hold the only copy of deleted messages.")
        elif info.is_of_delete:
            try:
                items = await _held_only_by(info, inspection.store)
            except StoreError as error:
                warnings.append(f"{error.message} It may hold the only copy of deleted messages.")
        if items:
            whose = name_or_count([item.label for item in items])
            warnings.append(f"It holds the only copy of messages of {whose}.")
        return Proposal(
            f"Discarding {info.name} frees {size}, and that job can no longer be undone.",
            f"Discard {info.name}?",
            steps=(RemoveUndoFile(info.path),),
            report=lambda _: f"Discarded {info.name}, which frees {size}.",
            items=largest_first(items),
            warnings=tuple(warnings),
            details={"discarded": info.name},
        )


async def _held_only_by(info: UndoInfo, store: Store) -> list[Item]:
    """Whether the file was undone proves nothing: Hermes may have deleted a session again."""
    items = []
    saved_sessions = await asyncio.to_thread(read_saved_sessions, store.path)
    async with store.connect() as db:
        for saved in saved_sessions.values():
            going = [copy for copy in saved.copies if copy.file.path == info.path]
            if not going:
                continue
            if await db.run(is_lost_without, saved, going):
                entries = [record.entry for record in going[0].records]
                rows = sum(entry.rows for entry in entries)
                size = sum(entry.bytes for entry in entries)
                items.append(Item(saved.id, saved.label, rows, size))
    return items
