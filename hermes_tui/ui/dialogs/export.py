"""Ask where to export to, and do it."""

import os
from pathlib import Path

from textual.app import ComposeResult
from textual.widgets import Input, Static

from hermes_tui.errors import HermesTuiError
from hermes_tui.export import Options, export, file_name, format_of, new_file
from hermes_tui.progress import Progress
from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.dialogs.base import Dialog, Tick, cancel_or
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
        subject = f"“{first.label}”"
        if len(self._sessions) > 1:
            subject = counted(len(self._sessions), "session")
        what = f"Write {subject} to a new file: each message once, and in full. "
        how = "A name that ends in .json or .jsonl gives that; any other, Markdown."
        yield Static(content(what, (how, "muted")), classes="text")
        yield Input(file_name(first, "md"), compact=True, max_length=1000)
        yield Tick("Leave out tool output (Tab, then Space)", compact=True)
        yield cancel_or("Export", "export")

    def on_mount(self) -> None:
        self.set_interval(0.2, self._show_progress)

    def _show_progress(self) -> None:
        if self._progress.phase:
            self.query_one("#question", Static).update(content(f"{self._progress}…"))

    def on_input_submitted(self) -> None:
        self.action_export()

    def on_checkbox_changed(self) -> None:
        self.query_one(Input).focus()  # where Enter exports

    def action_export(self) -> None:
        async def write() -> None:
            typed = self.query_one(Input).value.strip()
            path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (never raises)
            with_tool_output = not self.query_one(Tick).value
            options = Options(format_of(path), path, with_tool_output)
            with new_file(path) as file:
                store = self.app.catalog.store
                done = await export(store, self._sessions, options, file, self._progress)
            self.app.say(f"Wrote {done} to {path}. {done.warning}")
            self.call_later(self.action_close)

        def failed(error: HermesTuiError) -> None:
            self._progress.begin("")
            self.query_one("#question", Static).update(content((str(error), "error")))

        if not self._progress.phase:
            self._progress.begin("Reading")
            in_background(self, write, "export", failed)
