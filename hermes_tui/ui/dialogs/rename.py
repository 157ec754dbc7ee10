"""Ask for a session's new title."""

from textual.app import ComposeResult
from textual.widgets import Input

from hermes_tui.store.tables.session_flags import LONGEST_TITLE
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line
from hermes_tui.ui.dialogs.base import Dialog, cancel_or


class RenameDialog(Dialog[str]):
    AUTO_FOCUS = "Input"

    def __init__(self, session: Session) -> None:
        super().__init__("Rename")
        self._title = one_line(session.title or "")[:LONGEST_TITLE]

    def compose_body(self) -> ComposeResult:
        yield Input(
            self._title, "A title that no other session has", compact=True, max_length=LONGEST_TITLE
        )
        yield cancel_or("Rename", "rename")

    def on_input_submitted(self) -> None:
        self.action_rename()

    def action_rename(self) -> None:
        self.close_with(self.query_one(Input).value)
