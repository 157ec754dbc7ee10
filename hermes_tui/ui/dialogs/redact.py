"""Ask what to redact: a text, which is typed unseen, or the message under the cursor."""

from textual import events
from textual.app import ComposeResult
from textual.widgets import Input, Static

from hermes_tui.errors import InputError
from hermes_tui.jobs.redacting.redact import Redact
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.ui.dialogs.base import Dialog, cancel_or
from hermes_tui.ui.theme import content

_ABOUT_A_TEXT = "To take a key or a password out of the whole home, paste it here."
_ABOUT_THE_MESSAGE = "Leave this empty to replace only the message under the cursor, with undo."


class _SecretInput(Input):
    def on_paste(self, event: events.Paste) -> None:
        """An Input keeps only the first line: of a key file, its heading."""
        self.replace(event.text, *self.selection)
        event.prevent_default()
        event.stop()


class RedactDialog(Dialog[None]):
    AUTO_FOCUS = "Input"

    def __init__(self, row_id: int | None = None) -> None:
        super().__init__("Redact")
        self._row_id = row_id

    def compose_body(self) -> ComposeResult:
        text = _ABOUT_A_TEXT
        if self._row_id is not None:
            text += f"\n{_ABOUT_THE_MESSAGE}"
        yield Static(text, classes="text")
        yield _SecretInput(placeholder="The text; it is not shown", password=True, compact=True)
        yield cancel_or("Preview", "preview")

    def on_input_submitted(self) -> None:
        self.action_preview()

    def action_preview(self) -> None:
        typed = self.query_one(Input).value.strip()
        try:
            job = self._job_for(typed)
        except InputError as error:
            self.query_one("#question", Static).update(content((error.message, "warning")))
            return
        if self.is_active:
            self.action_close()
            self.app.start_job(job)

    def _job_for(self, typed: str) -> Redact:
        if self._row_id is not None and not typed:
            return Redact(self._row_id)
        return Redact(Secret.as_entered(typed))
