"""The undo files, and what cold storage holds."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from hermes_tui.jobs.cold.discard import DiscardSessions
from hermes_tui.jobs.cold.listing import ColdEntry, list_cold_storage
from hermes_tui.jobs.cold.restore import Restore
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.undo.discard import Discard
from hermes_tui.jobs.undo.undo import Undo
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.store.ours.undo_file import UndoInfo
from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.ui.workers import in_background
from hermes_tui.units import format_bytes, format_time


class _Picker(Dialog[None]):
    """A list from which a job is started."""

    AUTO_FOCUS = "Table"
    BINDINGS = [Binding("d", "delete", show=False)]

    def __init__(self, heading: str, columns: list[Column]) -> None:
        super().__init__(heading)
        self.table = Table(columns)
        self.table.empty_text = "Reading…"

    def on_mount(self) -> None:
        in_background(self, self.load, "load", self.app.complain)

    async def load(self) -> None:
        raise NotImplementedError

    def start(self, job: Job) -> None:
        if self.is_active:
            self.action_close()
            self.app.start_job(job)


class UndoDialog(_Picker):
    def __init__(self) -> None:
        columns = [
            Column("Job", 10),
            Column("Date", 16),
            Column("Rows", 9, right=True),
            Column("Size", 7, right=True),
            Column("", 6, share=1),
        ]
        super().__init__("Undo", columns)
        self._files: list[UndoInfo] = []

    def compose_body(self) -> ComposeResult:
        text = "Take jobs back newest first. A preview comes before any change."
        yield Static(text, classes="text")
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("d  Discard its file", "delete")
            yield button("esc  Close", "close")
            yield button("⏎  Undo", "undo")

    async def load(self) -> None:
        self._files = await asyncio.to_thread(undo_files, self.app.workspace)
        self.table.empty_text = "No job has changed this store yet."
        self.table.show_rows([_undo_cells(file) for file in self._files])

    def on_table_selected(self) -> None:
        self.action_undo()

    def action_undo(self) -> None:
        if self._files:
            self.start(Undo(self._files[self.table.cursor].name))

    def action_delete(self) -> None:
        if self._files:
            self.start(Discard(self._files[self.table.cursor].name))


def _undo_cells(file: UndoInfo) -> list[Cell]:
    return [
        file.job or file.name,
        format_time(file.created),
        f"{file.rows:,}",
        format_bytes(file.bytes),
        [(file.status, "muted")],
    ]


class ColdStorageDialog(_Picker):
    def __init__(self) -> None:
        columns = [
            Column("Session", 20, share=1),
            Column("Date", 16),
            Column("State", 8),
            Column("Rows", 7, right=True),
        ]
        super().__init__("Cold storage", columns)
        self._entries: list[ColdEntry] = []

    def compose_body(self) -> ComposeResult:
        text = "What was slimmed, deleted or kept as a copy. Nothing here expires."
        yield Static(text, classes="text")
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("d  Discard for good", "delete")
            yield button("esc  Close", "close")
            yield button("⏎  Restore", "restore")

    async def load(self) -> None:
        entries = await list_cold_storage(self.app.workspace.store)
        self._entries = entries
        self.table.empty_text = "It holds nothing that the store lacks."
        self.table.show(len(entries), lambda index: _cold_cells(entries[index]))

    def on_table_selected(self) -> None:
        self.action_restore()

    def action_restore(self) -> None:
        if self._entries:
            self.start(Restore((self._entries[self.table.cursor].session_id,)))

    def action_delete(self) -> None:
        if self._entries:
            self.start(DiscardSessions((self._entries[self.table.cursor].session_id,)))


def _cold_cells(entry: ColdEntry) -> list[Cell]:
    return [entry.title, format_time(entry.date), entry.state, f"{entry.rows:,}"]
