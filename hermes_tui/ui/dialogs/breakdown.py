"""What the store's bytes are, by state and by kind."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from hermes_tui.diagnosis.report import Diagnosis
from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import Piece, content
from hermes_tui.units import format_bytes


class BreakdownDialog(Dialog[None]):
    BINDINGS = [Binding("i", "details", show=False)]

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__(f"The store takes {format_bytes(diagnosis.store_bytes)}")
        self._diagnosis = diagnosis

    def compose_body(self) -> ComposeResult:
        pieces: list[str | Piece] = [str(self._diagnosis.growth)]
        for title, rows in self._diagnosis.sections().items():
            if rows:
                pieces.append((f"\n\n{title}", "bold"))
            pieces += [f"\n{format_bytes(size):>9}  {label}" for label, size in rows]
        with VerticalScroll(classes="text"):
            yield Static(content(*pieces))
        yield Horizontal(button("esc  Close", "close"), classes="buttons")

    def action_details(self) -> None:
        """The key that opened it closes it too."""
        self.action_close()
