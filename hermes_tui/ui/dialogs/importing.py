"""Ask what to import."""

from pathlib import Path

from textual.app import ComposeResult
from textual.widgets import Input, Static

from hermes_tui.diagnosis.health import Health
from hermes_tui.jobs.importing.job import Import
from hermes_tui.ui.dialogs.base import Dialog, cancel_or


class ImportDialog(Dialog[Import]):
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = "ImportDialog #about { margin-bottom: 1; }"

    def __init__(self, health: Health | None) -> None:
        super().__init__("Import")
        problems = health.problems if health else ()
        self._stray = [problem for problem in problems if problem.name == "stray_history"]

    def compose_body(self) -> ComposeResult:
        about = "Add the sessions of another home, a snapshot, a backup, a store or an export."
        placeholder = "Its path"
        if self._stray:
            about = self._stray[0].what
            placeholder = "Enter takes those. Or type the path of another home or file"
        yield Static(about, id="about", markup=False)
        yield Input(placeholder=placeholder, compact=True)
        yield cancel_or("Preview", "preview")

    def on_input_submitted(self) -> None:
        self.action_preview()

    def action_preview(self) -> None:
        typed = self.query_one(Input).value.strip().strip("'\"")  # as a dropped file has them
        self.close_with(Import((Path(typed),) if typed else ()))
