"""Choose sessions by filter, for a job or for the list."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Checkbox, Input, Label, Static

from hermes_tui.errors import InputError
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.ui.dialogs.base import Dialog, Form, Tick, button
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
        self._job, self._filled, self._apply, self._ticked = job, filled or {}, apply, ticked

    def compose_body(self) -> ComposeResult:
        yield Static(
            "Sessions must match every field that is filled in."
            + " A preview follows." * bool(self._job),
            classes="text",
        )
        with Form(classes="form"):
            for name, known in FILTERS.items():
                with Horizontal(classes="field"):
                    yield Label(name.replace("-", " ").capitalize())
                    yield Input(
                        self._filled.get(name, ""),
                        known.help,
                        name=name,
                        compact=True,
                        max_length=200,
                    )
            for name in (
                name
                for name in (self._job.options() if self._job else ())
                if name.startswith("include_")
            ):
                yield Tick(
                    f"Include {name.removeprefix('include_')} sessions",
                    name in self._ticked,
                    name=name,
                    compact=True,
                )
        with Horizontal(classes="buttons"):
            yield Static(id="question")
            yield button("esc  Cancel", "close")
            yield button("⏎  Preview" if self._job else "⏎  Filter", "preview")

    def on_input_submitted(self) -> None:
        self.action_preview()

    def action_preview(self) -> None:
        typed = {
            field.name or "": field.value.strip()
            for field in self.query(Input)
            if field.value.strip()
        }
        try:
            if not typed and self._job:
                raise InputError("Fill in at least one field.")
            selection = Selection(filters=typed) if typed else None
        except InputError as error:
            self.query_one("#question", Static).update(content((str(error).lstrip("-"), "error")))
            return
        if self.is_active:
            self.action_close()
            options: dict[str, Any] = {box.name or "": box.value for box in self.query(Checkbox)}
            self.app.start_job(
                self._job(**options | {"selection": selection})
            ) if self._job else self._apply(selection)
