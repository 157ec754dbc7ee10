"""The Maintain tab: each job with what it would free now, and the undo files."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from hermes_tui.errors import ConfigError
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.sessions.retention import Retention
from hermes_tui.jobs.undo.discard import Discard
from hermes_tui.jobs.undo.undo import Undo
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.store.undo_file import UndoInfo
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.job_menu import MENU
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_bytes, format_time


class MaintainScreen(Tab):
    AUTO_FOCUS = "#jobs"
    BINDINGS = [
        Binding("tab", "app.focus_next", "Jobs/undo files", key_display="tab"),
        Binding("u", "app.undo", "Undo the last"),
        Binding("d", "discard", "Discard the undo file"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.jobs = Table([Column("Job", 19), Column("Frees", 7, right=True), Column("", 10, share=1)], id="jobs")
        self.undos = Table(
            [
                Column("Undo file", 26),
                Column("Date", 16),
                Column("Rows", 9, right=True),
                Column("Size", 7, right=True),
                Column("", 6, share=1),
            ],
            id="undos",
        )
        self.files: list[UndoInfo] = []

    def compose_body(self) -> ComposeResult:
        yield self.jobs
        yield Static(id="holders", classes="note")
        yield Static(id="retention", classes="note")
        yield self.undos

    def catalog_changed(self) -> None:
        super().catalog_changed()
        holders = self.catalog.holders
        effect = " Reclaim and delete run paced; optimize has to wait." if holders else ""
        self.write("#holders", (f"{holders}{effect}", "warning" if holders else "muted"))

    def _show_jobs(self, gains: dict[Job, int] | None) -> None:
        def cell(job: Job | None) -> Cell:
            if job is None or gains is None:
                return "…" if job else ""
            return [(format_bytes(gains[job]), "good") if gains[job] else ("-", "muted")]

        self.jobs.show_rows([[entry.title, cell(entry.job), [(entry.brief, "muted")]] for entry in MENU])

    async def load(self) -> None:
        workspace = self.app.workspace
        self._show_jobs(None)
        self.files = await asyncio.to_thread(undo_files, workspace)
        self.undos.empty_text = "None. Reclaim, delete and prune each leave one."
        self.undos.show_rows(
            [
                [f.name, format_time(f.created), f"{f.rows:,}", format_bytes(f.bytes), [(f.status, "muted")]]
                for f in self.files
            ]
        )
        if self.catalog.health and self.catalog.health.needs_rescue:
            self._show_jobs({entry.job: 0 for entry in MENU if entry.job})
            return
        with self.showing_progress("#retention") as progress:
            found = await self.catalog.inspect(progress)
            self._show_jobs({entry.job: (await entry.job.plan(found)).gain for entry in MENU if entry.job})
        try:
            retention = await asyncio.to_thread(Retention.of, await workspace.config(), await found.space())
        except ConfigError as error:
            self.write("#retention", (str(error), "error"))
        else:
            self.write("#retention", (str(retention), "warning" if retention.enabled and retention.due else "muted"))

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self.jobs:
            MENU[event.index].start(self.app)
        else:
            self.app.start_job(Undo(self.files[event.index].name))

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "discard" or (self.undos.has_focus and bool(self.files))

    def action_discard(self) -> None:
        self.app.start_job(Discard(self.files[self.undos.cursor].name))
