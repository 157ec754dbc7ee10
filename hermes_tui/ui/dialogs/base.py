"""Dialogs: the frame that they share, a yes-or-no question, and a table to look at."""

from collections.abc import Sequence
from typing import TypeVar

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Checkbox, Static

from hermes_tui.jobs.engine.proposal import Item
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.theme import Cell, content
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_bytes

T = TypeVar("T")

ITEM_COLUMNS = (
    Column("", 10, share=1),
    Column("Rows", 9, right=True),
    Column("Bytes", 7, right=True),
)


def item_cells(item: Item) -> list[Cell]:
    return [item.label, f"{item.rows:,}", format_bytes(item.bytes)]


class Dialog(ModalScreen[T]):
    CSS_PATH = "dialogs.tcss"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (30, "-tall")]
    BINDINGS = [
        Binding("escape,q", "close", show=False),
        Binding("left,h", "app.focus_previous", show=False),
        Binding("right,l", "app.focus_next", show=False),
    ]

    app = getters.app(BaseApp)

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as frame:
            frame.border_title = content(self.heading)
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        yield from ()

    def close_with(self, result: T | None) -> None:
        if self.is_active:  # a second key press may arrive while it closes
            self.dismiss(result)

    def action_close(self) -> None:
        self.close_with(None)


class Form(VerticalScroll, can_focus=False):
    """The arrows move between its fields, even where it is tall enough to scroll."""

    BINDINGS = [
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]


class Tick(Checkbox):
    """Textual's checkbox has a dim mark when it is off, so without colour it looks ticked."""

    @property
    def _button(self) -> Content:
        return Content("[x]" if self.value else "[ ]")


def button(label: str, action: str, id: str | None = None) -> Button:
    return Button(Content(label), action=f"screen.{action}", id=id, compact=True)


def cancel_or(label: str, action: str) -> Horizontal:
    """The last line of a dialog that asks for text: room for a remark, Cancel, and Enter."""
    return Horizontal(
        Static(id="question"),
        button("esc  Cancel", "close"),
        button(f"⏎  {label}", action),
        classes="buttons",
    )


class Confirm(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS = [Binding("y", "yes", show=False), Binding("n", "close", show=False)]

    def __init__(self, heading: str, text: Content, question: str) -> None:
        super().__init__(heading)
        self._text = text
        self._question = question

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(classes="text"):
            yield Static(self._text)
        with Horizontal(classes="buttons"):
            yield Static(content((self._question, "bold")), id="question")
            yield button("n  No", "close", "no")
            yield button("y  Yes", "yes")

    def action_yes(self) -> None:
        self.close_with(True)


class TableDialog(Dialog[None]):
    AUTO_FOCUS = "Table"

    def __init__(
        self,
        heading: str,
        summary: str,
        columns: Sequence[Column],
        rows: Sequence[Sequence[Cell]] = (),
    ) -> None:
        super().__init__(heading)
        self._summary = summary
        self._rows = rows
        self.table = Table(columns)

    def compose_body(self) -> ComposeResult:
        yield Static(content(self._summary), classes="text")
        yield self.table
        with Horizontal(classes="buttons"):
            yield button("esc  Close", "close")

    def on_mount(self) -> None:
        self.table.show_rows(self._rows)
