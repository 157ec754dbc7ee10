"""The prompts of a conversation, and the sessions that it is related to, to jump to."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal

from hermes_tui.store.reading.browse import Head
from hermes_tui.store.reading.relatives import Relative
from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_time


class OutlineDialog(Dialog[int | Relative]):
    """Its result is the index of a prompt, or a relative."""

    AUTO_FOCUS = "Table"

    def __init__(
        self, prompts: Sequence[Head | None], relatives: Sequence[Relative], turn: int
    ) -> None:
        """A prompt is None if its row has gone. The cursor starts on `turn`, counted from 0."""
        super().__init__("Outline")
        first_width = max([4, *(len(relative.relation.value) for relative in relatives)])
        first = Column("Turn", first_width, right=True)
        self.table = Table([first, Column("Prompt", 10, share=1), Column("Date", 16, needs=80)])
        self.table.empty_text = "Nothing was asked in this session."
        self._prompts = prompts
        self._relatives = relatives
        self._turn = turn

    def compose_body(self) -> ComposeResult:
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("esc  Close", "close")
            yield button("⏎  Go there", "go")

    def on_mount(self) -> None:
        self.table.show(len(self._relatives) + len(self._prompts), self._cells)
        self.table.move_to(len(self._relatives) + self._turn)

    def _cells(self, index: int) -> list[Cell]:
        if index < len(self._relatives):
            relation, session, _ = self._relatives[index]
            date = format_time(session.started_at)
            return [[(relation.value, "accent")], session.label, [(date, "muted")]]
        turn = index - len(self._relatives)
        prompt = self._prompts[turn]
        number = [(f"{turn + 1:,}", "muted")]
        if prompt is None:
            return [number]
        return [number, prompt.preview, [(format_time(prompt.timestamp), "muted")]]

    def on_table_selected(self) -> None:
        self.action_go()

    def action_go(self) -> None:
        index = self.table.cursor
        if index < len(self._relatives):
            self.close_with(self._relatives[index])
        elif self._prompts:
            self.close_with(index - len(self._relatives))
