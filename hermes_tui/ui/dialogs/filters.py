"""Choose sessions by filter, for a job or for the list."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Checkbox, Input, Label, Static

from hermes_tui.errors import InputError
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.ui.dialogs.base import Dialog, Form, Tick, cancel_or
from hermes_tui.ui.theme import content


class FilterDialog(Dialog[None]):
    AUTO_FOCUS = "Input"

    def __init__(
        self,
        job: type[Job] | None,
        filled: Mapping[str, str] | None = None,
        apply: Callable[[Selection | None], None] = lambda _: None,
        ticked: Collection[str] = (),
    ) -> None:
        """With no job, the result goes to `apply`."""
        super().__init__(job.title if job else "Filter")
        self._job = job
        self._filled = filled or {}
        self._apply = apply
        self._ticked = ticked

    def compose_body(self) -> ComposeResult:
        rule = "Sessions must match every field that is filled in."
        if self._job:
            rule += " A preview follows."
        yield Static(rule, classes="text")
        with Form(classes="form"):
            for name, known_filter in FILTERS.items():
                with Horizontal(classes="field"):
                    yield Label(name.replace("-", " ").capitalize())
                    typed = self._filled.get(name, "")
                    yield Input(typed, known_filter.help, name=name, compact=True, max_length=200)
            for name in self._include_options():
                label = f"Include {name.removeprefix('include_')} sessions"
                yield Tick(label, name in self._ticked, name=name, compact=True)
        yield cancel_or("Preview" if self._job else "Filter", "submit")

    def _include_options(self) -> list[str]:
        if self._job is None:
            return []
        return [name for name in self._job.options() if name.startswith("include_")]

    def _selection(self) -> Selection | None:
        typed = {}
        for field in self.query(Input):
            if field.name and field.value.strip():
                typed[field.name] = field.value.strip()
        if typed:
            return Selection(filters=typed)
        if self._job:
            raise InputError("Fill in at least one field.")
        return None

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        try:
            selection = self._selection()
        except InputError as error:
            problem = str(error).lstrip("-")  # it begins with the filter's flag
            self.query_one("#question", Static).update(content((problem, "error")))
            return
        if not self.is_active:
            return
        options: dict[str, Any] = {box.name or "": box.value for box in self.query(Checkbox)}
        options["selection"] = selection
        self.action_close()
        if self._job:
            self.app.start_job(self._job(**options))
        else:
            self._apply(selection)
