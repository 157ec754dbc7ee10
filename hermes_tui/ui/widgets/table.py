"""A table that asks for a row only when it is on screen, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from hermes_tui.text import printable
from hermes_tui.ui.theme import Cell, Piece
from hermes_tui.ui.widgets.line_view import LineView

_GAP = 2
_SPACES = str.maketrans("\t\n", "  ")


class Column(NamedTuple):
    title: str
    width: int = 0
    share: int = 0  # of the width that is left over
    right: bool = False
    needs: int = 0  # hidden in a table narrower than this
    graphic: bool = False  # a last column of bars, which the cursor's background would discolour


@lru_cache(maxsize=16)
def _widths(columns: tuple[Column, ...], room: int) -> Sequence[int]:
    shown = [column for column in columns if column.needs <= room]
    spare = max(room - 1 - sum(column.width + _GAP for column in shown) + _GAP, 0)
    shares = sum(column.share for column in shown) or 1
    return [max(c.width + spare * c.share // shares, 1) if c.needs <= room else 0 for c in columns]


class Table(LineView):
    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end,G", "move(1000000000)", show=False),
        Binding("enter,right,l", "select", "Open", key_display="⏎"),
    ]

    @dataclass
    class _Event(Message):
        table: "Table"
        index: int

        @property
        def control(self) -> "Table":
            return self.table

    class Highlighted(_Event):
        def can_replace(self, message: Message) -> bool:
            return isinstance(message, Table.Highlighted) and message.table is self.table

    class Selected(_Event):
        pass

    class HeaderClicked(_Event):
        pass

    def __init__(self, columns: Sequence[Column], id: str | None = None) -> None:
        super().__init__(id=id)
        self.columns = list(columns)
        self.cursor = self.count = 0
        self.empty_text = ""
        self._cells: Callable[[int], Sequence[Cell]] = lambda _: ()

    def show(
        self, count: int, cells: Callable[[int], Sequence[Cell]], cursor: int | None = None
    ) -> None:
        """With `cursor`, the row under the cursor has moved there, and stays where it is on screen."""
        shift = 0 if cursor is None else cursor - self.cursor
        self.count, self._cells = count, cells
        self.virtual_size = Size(1, max(count, 1) + 1)  # an empty one has a line to say so
        if shift:
            self.scroll_to(y=self.scroll_y + shift, animate=False, force=True)
        self.move_to(self.cursor + shift, reveal=bool(shift))
        self.refresh()

    def show_rows(self, rows: Sequence[Sequence[Cell]]) -> None:
        self.show(len(rows), rows.__getitem__)

    def move_to(self, index: int, *, reveal: bool = True) -> None:
        previous, self.cursor = self.cursor, max(min(index, self.count - 1), 0)
        top = self.scroll_offset.y
        wanted = min(max(top, self.cursor - self._page + 1), self.cursor)
        if reveal and wanted != top:
            self.scroll_to(y=wanted, animate=False, force=True)
        self.refresh_line(previous + 1)
        self.refresh_line(self.cursor + 1)
        if self.count:
            self.post_message(self.Highlighted(self, self.cursor))

    @property
    def shows_cursor(self) -> bool:
        return True

    @property
    def _page(self) -> int:
        return max(self.scrollable_content_region.height - 1, 1)

    def widths(self) -> Sequence[int]:
        """0 for a hidden column."""
        return _widths(tuple(self.columns), self.scrollable_content_region.width)

    def on_resize(self) -> None:
        self.move_to(self.cursor)

    def action_move(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_page(self, by: int) -> None:
        self.move_to(self.cursor + by * self._page)

    def action_select(self) -> None:
        if self.count:
            self.post_message(self.Selected(self, self.cursor))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        index = offset.y - 1 + self.scroll_offset.y
        if offset.y == 0:
            edge = 1
            for number, width in enumerate(self.widths()):
                if offset.x < (edge := edge + width + (_GAP if width else 0)):
                    self.post_message(self.HeaderClicked(self, number))
                    break
        elif index < self.count:
            self.move_to(index)
            if event.chain == 2:
                self.action_select()

    def render_line(self, y: int) -> Strip:
        index, base = self.scroll_offset.y + y - 1, self.rich_style
        pieces: list[Piece] = []
        if y == 0:
            base += Style(bold=True)
            pieces = self._line(" ", [[(column.title, "muted")] for column in self.columns])
        elif index < self.count:
            pieces = self._line(
                "▌" if index == self.cursor and self.shows_cursor else " ", self._cells(index)
            )
            if index == self.cursor:
                base = self.get_component_rich_style("tone--cursor")
                if self.has_focus:  # grey is hard to read on the cursor's background
                    pieces = [(text, "" if tone == "muted" else tone) for text, tone in pieces]
        elif y == 1 and not self.count:
            pieces = [(f" {self.empty_text}", "muted")]
        strip = Strip(self.segments(pieces, base)).adjust_cell_length(self.size.width, base)
        if index == self.cursor and self.columns[-1].graphic:
            edge = self.scrollable_content_region.width - self.widths()[-1] - _GAP
            return strip.crop(0, edge) + Strip(self.segments(pieces, self.rich_style)).crop(
                edge, self.size.width
            )
        return strip

    def _line(self, gutter: str, cells: Sequence[Cell]) -> list[Piece]:
        line = [(gutter, "accent" if self.has_focus else "muted")]
        for column, width, cell in zip(self.columns, self.widths(), cells, strict=False):
            if width:
                line += _fit(
                    [(cell, "")] if isinstance(cell, str) else cell, width, right=column.right
                )
                line.append((" " * _GAP, ""))
        return line


def _fit(pieces: list[Piece], width: int, *, right: bool) -> list[Piece]:
    fitted, room = [], width
    for text, tone in pieces:
        text = printable(text[: 4 * width]).translate(_SPACES)
        if cell_len(text) > room:
            text = set_cell_size(text, room - 1) + "…" if room else ""
        fitted.append((text, tone))
        room -= cell_len(text)
    padding = (" " * room, "")
    return [padding, *fitted] if right else [*fitted, padding]
