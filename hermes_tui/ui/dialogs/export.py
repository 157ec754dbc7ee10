"""Ask where to export to, and do it."""

import os
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

from hermes_tui.errors import HermesTuiError
from hermes_tui.export import export, file_name, new_file
from hermes_tui.progress import Progress
from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import content
from hermes_tui.ui.workers import in_background
from hermes_tui.units import counted


class ExportDialog(Dialog[None]):
    AUTO_FOCUS = "Input"

    def __init__(self, sessions: list[Session]) -> None:
        super().__init__("Export")
        self._sessions = sessions
        self._progress = Progress()

    def compose_body(self) -> ComposeResult:
        first = self._sessions[0]
        what = (
            f"“{first.label}”"
            if len(self._sessions) == 1
            else counted(len(self._sessions), "session")
        )
        how = "A name that ends in .jsonl gives JSONL; any other, Markdown."
        yield Static(
            content(
                f"Write {what} to a new file, without copies and with pruned results in full. ",
                (how, "muted"),
            ),
            classes="text",
        )
        yield Input(file_name(first, "md"), compact=True, max_length=1000)
        with Horizontal(classes="buttons"):
            yield Static(id="question")
            yield button("esc  Cancel", "close")
            yield button("⏎  Export", "export")

    def on_mount(self) -> None:
        self.set_interval(0.2, self._show_progress)

    def _show_progress(self) -> None:
        if self._progress.phase:
            self.query_one("#question", Static).update(content(f"{self._progress}…"))

    def on_input_submitted(self) -> None:
        self.action_export()

    def action_export(self) -> None:
        async def write() -> None:
            path = Path(os.path.expanduser(self.query_one(Input).value.strip())).absolute()  # noqa: PTH111 (never raises)
            with new_file(path) as file:
                kind = "jsonl" if path.suffix == ".jsonl" else "md"
                done = await export(
                    self.app.catalog.store, self._sessions, kind, file, self._progress, path
                )
            self.app.say(f"Wrote {done} to {path}. {done.warning}")
            self.call_later(self.action_close)

        def failed(error: HermesTuiError) -> None:
            self._progress.begin("")
            self.query_one("#question", Static).update(content((str(error), "error")))

        if not self._progress.phase:
            self._progress.begin("Reading")
            in_background(self, write, "export", failed)
