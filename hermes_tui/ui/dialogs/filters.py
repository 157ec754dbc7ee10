"""Choose the sessions for a job by filter."""

from collections.abc import Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Checkbox, Input, Label, Static

from hermes_tui.errors import InputError
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.ui.dialogs.base import Dialog, Form, button
from hermes_tui.ui.theme import content


class FilterDialog(Dialog[None]):
    AUTO_FOCUS = "Input"

    def __init__(self, job: type[Job], filled: Mapping[str, str] | None = None) -> None:
        super().__init__(job.title)
        self._job, self._filled = job, filled or {}

    def compose_body(self) -> ComposeResult:
        yield Static("Sessions must match every field that is filled in. A preview follows.", classes="text")
        with Form(classes="form"):
            for name, known in FILTERS.items():
                with Horizontal(classes="field"):
                    yield Label(name.replace("-", " ").capitalize())
                    yield Input(self._filled.get(name, ""), known.help, name=name, compact=True, max_length=200)
            for name in (name for name in self._job.options() if name.startswith("include_")):
                yield Checkbox(f"Include {name.removeprefix('include_')} sessions", name=name, compact=True)
        with Horizontal(classes="buttons"):
            yield Static(id="question")
            yield button("esc  Cancel", "close")
            yield button("⏎  Preview", "preview")

    def on_input_submitted(self) -> None:
        self.action_preview()

    def action_preview(self) -> None:
        typed = {field.name or "": field.value.strip() for field in self.query(Input) if field.value.strip()}
        try:
            if not typed:
                raise InputError("Fill in at least one field.")
            selection = Selection(filters=typed)
        except InputError as error:
            self.query_one("#question", Static).update(content((str(error).lstrip("-"), "error")))
            return
        if self.is_active:
            self.action_close()
            options: dict[str, Any] = {box.name or "": box.value for box in self.query(Checkbox)}
            self.app.start_job(self._job(**options | {"selection": selection}))
