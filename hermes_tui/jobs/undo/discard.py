"""Discard an undo file. A job, because that of a delete may be the last copy of its sessions."""

from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Options, Plan
from hermes_tui.jobs.undo.undo_files import find_undo_file
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import format_bytes
from hermes_tui.workspace import Workspace


class Discard(Job):
    name = "discard"
    title = "Discard an undo file"

    def __init__(self, workspace: Workspace, name: str, options: Options | None = None) -> None:
        super().__init__(workspace, options)
        self._name = name

    async def _plan(self) -> Plan:
        self._info = info = find_undo_file(self.workspace, self._name)
        return Plan(
            f"{info.name} takes {format_bytes(info.bytes)}. Without it, that job cannot be undone.",
            f"Discard {info.name}?",
            warnings=("It holds the only copy of messages that were deleted.",) if info.is_last_copy else (),
            details={"discarded": info.name},
        )

    def _check_allowed(self, conn: Connection) -> None:
        self.workspace.check_writable()  # and nothing else: the store is not written

    async def _run(self) -> None:
        path = self._info.path
        path.unlink(missing_ok=True)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)

    def _done(self) -> str:
        return f"Discarded {self._info.name}, which frees {format_bytes(self._info.bytes)}."
