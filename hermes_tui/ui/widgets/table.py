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

_GUTTER = 1  # for the mark of the cursor
_GAP = 2  # between columns
_SPACES = str.maketrans("\t\n", "  ")


class Column(NamedTuple):
    title: str
    width: int = 0  # at least
    share: int = 0  # of the width that is left over
    right: bool = False  # aligned to the right, as figures are
    needs: int = 0  # hidden in a table narrower than this
    graphic: bool = False  # a last column of bars, which the cursor's background would discolour


@lru_cache(maxsize=16)
def _widths(columns: tuple[Column, ...], room: int) -> Sequence[int]:
    shown = [column for column in columns if column.needs <= room]
    taken = _GUTTER + sum(column.width for column in shown) + _GAP * (len(shown) - 1)
    spare = max(room - taken, 0)
    all_shares = max(sum(column.share for column in shown), 1)
    widths = []
    for column in columns:
        if column in shown:
            widths.append(max(column.width + spare * column.share // all_shares, 1))
        else:
            widths.append(0)
    return widths


class Table(LineView):
    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home", "first", show=False),
        Binding("end,G", "last", show=False),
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
        self.cursor = 0
        self.count = 0
        self.empty_text = ""
        self._cells: Callable[[int], Sequence[Cell]] = lambda _: ()

    def show(
        self, count: int, cells: Callable[[int], Sequence[Cell]], cursor: int | None = None
    ) -> None:
        """`cells` gives the cells of a row by its index.

        With `cursor`, the selected row now has that index, and stays where it is on screen.
        """
        shift = 0
        if cursor is not None:
            shift = cursor - self.cursor
        self.count = count
        self._cells = cells
        # One more line for the headings. An empty table has a line to say that it is.
        self.virtual_size = Size(1, max(count, 1) + 1)
        if shift:
            self.scroll_to(y=self.scroll_y + shift, animate=False, force=True)
        self.move_to(self.cursor + shift, reveal=bool(shift))
        self.refresh()

    def show_rows(self, rows: Sequence[Sequence[Cell]]) -> None:
        self.show(len(rows), rows.__getitem__)

    def move_to(self, index: int, *, reveal: bool = True) -> None:
        previous = self.cursor
        self.cursor = max(min(index, self.count - 1), 0)
        top = self.scroll_offset.y
        wanted_top = min(max(top, self.cursor - self._page_height + 1), self.cursor)
        if reveal and wanted_top != top:
            self.scroll_to(y=wanted_top, animate=False, force=True)
        self.refresh_line(previous + 1)
        self.refresh_line(self.cursor + 1)
        if self.count:
            self.post_message(self.Highlighted(self, self.cursor))

    @property
    def shows_cursor(self) -> bool:
        return True

    @property
    def _page_height(self) -> int:
        return max(self.scrollable_content_region.height - 1, 1)

    def widths(self) -> Sequence[int]:
        """0 for a hidden column."""
        return _widths(tuple(self.columns), self.scrollable_content_region.width)

    def on_resize(self) -> None:
        self.move_to(self.cursor)

    def action_move(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_page(self, by: int) -> None:
        self.move_to(self.cursor + by * self._page_height)

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(self.count - 1)

    def action_select(self) -> None:
        if self.count:
            self.post_message(self.Selected(self, self.cursor))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        index = self.scroll_offset.y + offset.y - 1
        if offset.y == 0:
            self._click_heading(offset.x)
        elif index < self.count:
            self.move_to(index)
            if event.chain == 2:
                self.action_select()

    def _click_heading(self, x: int) -> None:
        edge = _GUTTER
        for number, width in enumerate(self.widths()):
            if width:
                edge += width + _GAP
            if x < edge:
                self.post_message(self.HeaderClicked(self, number))
                return

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y - 1
        if y == 0:
            headings: list[Cell] = [[(column.title, "muted")] for column in self.columns]
            return self._strip(self._pieces(headings), self.rich_style + Style(bold=True))
        if y == 1 and not self.count:
            return self._strip([(f" {self.empty_text}", "muted")], self.rich_style)
        if index >= self.count:
            return self._strip([], self.rich_style)
        if index == self.cursor and self.shows_cursor:
            return self._cursor_strip()
        return self._strip(self._pieces(self._cells(index)), self.rich_style)

    def _cursor_strip(self) -> Strip:
        pieces = self._pieces(self._cells(self.cursor), gutter="▌")
        if self.has_focus:  # grey is hard to read on the cursor's background
            pieces = [(text, "" if tone == "muted" else tone) for text, tone in pieces]
        strip = self._strip(pieces, self.get_component_rich_style("tone--cursor"))
        if not self.columns[-1].graphic:
            return strip
        edge = self.scrollable_content_region.width - self.widths()[-1] - _GAP
        plain = self._strip(pieces, self.rich_style)
        return strip.crop(0, edge) + plain.crop(edge, self.size.width)

    def _strip(self, pieces: list[Piece], base: Style) -> Strip:
        return Strip(self.segments(pieces, base)).adjust_cell_length(self.size.width, base)

    def _pieces(self, cells: Sequence[Cell], gutter: str = " ") -> list[Piece]:
        pieces = [(gutter, "accent" if self.has_focus else "muted")]
        for column, width, cell in zip(self.columns, self.widths(), cells, strict=False):
            if width:
                pieces += _fit(cell, width, right=column.right)
                pieces.append((" " * _GAP, ""))
        return pieces


def _fit(cell: Cell, width: int, *, right: bool) -> list[Piece]:
    """Cut or pad a cell to exactly `width`."""
    if isinstance(cell, str):
        cell = [(cell, "")]
    fitted = []
    room = width
    for text, tone in cell:
        if not room:
            break
        # A cell can hold megabytes, so most of it goes before it is measured.
        text = printable(text[: 4 * width]).translate(_SPACES)
        if cell_len(text) > room:
            text = set_cell_size(text, room - 1) + "…"
        fitted.append((text, tone))
        room -= cell_len(text)
    padding = (" " * room, "")
    if right:
        return [padding, *fitted]
    return [*fitted, padding]
