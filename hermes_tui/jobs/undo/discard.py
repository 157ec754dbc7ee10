"""Discard an undo file. A job, because that of a delete may be the last copy of its sessions."""

from dataclasses import dataclass
from pathlib import Path

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.undo.undo_files import find_undo_file, undo_files
from hermes_tui.store.ours.undo_file import remove_undo_file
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
    reads_store = False

    file_name: str

    async def propose(self, inspection: Inspection) -> Proposal:
        info = find_undo_file(undo_files(inspection.workspace), self.file_name)
        size = format_bytes(info.bytes)
        warnings = []
        if info.is_last_copy:
            warnings.append("It holds the only copy of messages that were deleted.")
        return Proposal(
            f"Discarding {info.name} frees {size}, and that job can no longer be undone.",
            f"Discard {info.name}?",
            steps=(RemoveUndoFile(info.path),),
            report=lambda _: f"Discarded {info.name}, which frees {size}.",
            warnings=tuple(warnings),
            details={"discarded": info.name},
        )
