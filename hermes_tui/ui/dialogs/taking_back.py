"""The undo files, and what cold storage holds."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from hermes_tui.jobs.cold.holdings import Holding, holdings
from hermes_tui.jobs.cold.restore import Restore
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.undo.discard import Discard
from hermes_tui.jobs.undo.undo import Undo
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.store.ours.undo_file import UndoInfo
from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.ui.workers import in_background
from hermes_tui.units import format_bytes, format_time


class _Picker(Dialog[None]):
    AUTO_FOCUS = "Table"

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
    BINDINGS = [Binding("d", "discard", show=False)]

    def __init__(self) -> None:
        figures = [Column("Rows", 9, right=True), Column("Size", 7, right=True)]
        super().__init__(
            "Undo", [Column("Job", 10), Column("Date", 16), *figures, Column("", 6, share=1)]
        )
        self._files: list[UndoInfo] = []

    def compose_body(self) -> ComposeResult:
        yield Static(
            "Take jobs back newest first. A preview comes before any change.", classes="text"
        )
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("d  Discard its file", "discard")
            yield button("esc  Close", "close")
            yield button("⏎  Undo", "undo")

    async def load(self) -> None:
        self._files = await asyncio.to_thread(undo_files, self.app.workspace)
        self.table.empty_text = "No job has changed this store yet."
        self.table.show_rows(
            [
                [
                    f.job or f.name,
                    format_time(f.created),
                    f"{f.rows:,}",
                    format_bytes(f.bytes),
                    [(f.status, "muted")],
                ]
                for f in self._files
            ]
        )

    def on_table_selected(self) -> None:
        self.action_undo()

    def action_undo(self) -> None:
        if self._files:
            self.start(Undo(self._files[self.table.cursor].name))

    def action_discard(self) -> None:
        if self._files:
            self.start(Discard(self._files[self.table.cursor].name))


class ColdStorageDialog(_Picker):
    def __init__(self) -> None:
        columns = [
            Column("Session", 20, share=1),
            Column("Date", 16),
            Column("", 7),
            Column("Rows", 7, right=True),
        ]
        super().__init__("Cold storage", columns)
        self._held: list[Holding] = []

    def compose_body(self) -> ComposeResult:
        yield Static(
            "Sessions that were slimmed, deleted or kept as a copy. Nothing here expires.",
            classes="text",
        )
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("esc  Close", "close")
            yield button("⏎  Restore", "restore")

    async def load(self) -> None:
        self._held = held = await holdings(self.app.workspace.home)
        self.table.empty_text = "It holds nothing that the store lacks."
        self.table.show(
            len(held),
            lambda at: [
                held[at].title,
                format_time(held[at].date),
                held[at].state,
                f"{held[at].rows:,}",
            ],
        )

    def on_table_selected(self) -> None:
        self.action_restore()

    def action_restore(self) -> None:
        if self._held:
            self.start(Restore((self._held[self.table.cursor].session_id,)))
