"""A row of stacked bars that start at zero, with marks under them and a cursor."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from hermes_tui.text import printable
from hermes_tui.ui.theme import Piece
from hermes_tui.ui.widgets.line_view import LineView

Bar = Mapping[str, int]  # the amount of each layer, by the layer's name

_AXIS_WIDTH = 9
_WIDEST_BAR = 6
_PAGES = 10  # Page Down crosses the chart in this many steps
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_SOLID = "█"
_SERIES_TONES = ("#4c9be8", "#e8883a", "#45b58b", "#b57edc", "#d9b23d", "#d9667b")
_SERIES_GLYPHS = "█▓░#+:"


class _Cell(NamedTuple):
    text: str
    tone: str = ""
    behind: str = ""  # the tone of its background


_BLANK = _Cell(" ")


class Layer(NamedTuple):
    name: str
    tone: str
    glyph: str = _SOLID


def series_layers(names: Sequence[str], *, no_color: bool) -> list[Layer]:
    """Layers for up to six things that have no colour of their own, such as tools."""
    layers = []
    for name, tone, glyph in zip(names, _SERIES_TONES, _SERIES_GLYPHS, strict=False):
        layers.append(Layer(name, tone, glyph if no_color else _SOLID))
    return layers


@dataclass(frozen=True)
class Plot:
    bars: Sequence[Bar] = ()
    layers: Sequence[Layer] = ()  # from the bottom up
    format_amount: Callable[[int], str] = str
    marks: Mapping[int, Piece] = field(default_factory=dict)  # one character under a bar
    end_labels: tuple[str, str] | None = None  # under the first bar and the last
    top: int = 0  # the least that the axis reaches, so that two charts can share a scale


class StackedChart(LineView):
    """Where there are more bars than columns, a column shows the tallest of its bars.

    The cursor still moves one bar at a time. A chart that cannot take the focus has no cursor.
    """

    DEFAULT_CSS = "StackedChart { overflow: hidden; scrollbar-gutter: auto; }"
    BINDINGS = [
        Binding("left,h", "move(-1)", show=False),
        Binding("right,l", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", f"page(-{_PAGES})", show=False),
        Binding("end,G", f"page({_PAGES})", show=False),
        Binding("enter", "select", show=False),
    ]

    @dataclass
    class Highlighted(Message):
        index: int

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, StackedChart.Highlighted)

    @dataclass
    class Selected(Message):
        index: int

    def __init__(self, id: str | None = None, *, has_cursor: bool = True) -> None:
        super().__init__(id=id)
        self.can_focus = has_cursor
        self.plot = Plot()
        self.cursor = 0
        self._drawing: _Drawing | None = None

    def show(self, plot: Plot, cursor: int | None = None) -> None:
        self.plot = plot
        self._drawing = None
        self.move_to(self.cursor if cursor is None else cursor)
        self.refresh()

    def move_to(self, index: int) -> None:
        previous = self.cursor
        self.cursor = max(min(index, len(self.plot.bars) - 1), 0)
        if not (self.plot.bars and self.can_focus):
            return
        drawing = self._drawing
        if drawing is None or drawing.column_of(previous) != drawing.column_of(self.cursor):
            self.refresh()
        self.post_message(self.Highlighted(self.cursor))

    def action_move(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_page(self, by: int) -> None:
        bars_per_page = len(self.plot.bars) // _PAGES + 1
        self.move_to(self.cursor + by * bars_per_page)

    def action_select(self) -> None:
        if self.plot.bars:
            self.post_message(self.Selected(self.cursor))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or self._drawing is None or not self.can_focus:
            return
        self.move_to(self._drawing.bars_in(offset.x - _AXIS_WIDTH).start)
        if event.chain == 2:
            self.action_select()

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if not self.plot.bars or width <= _AXIS_WIDTH + 1:
            return Strip.blank(width, self.rich_style)
        if self._drawing is None or self._drawing.size != (width, height):
            self._drawing = _Drawing(self.plot, width, height)
        cursor = self.cursor if self.can_focus else None
        base = self.rich_style
        segments = []
        for text, tone, behind in _merged(self._drawing.line(y, cursor)):
            style = base + self._style_of(tone) if tone else base
            if behind and not self.app.no_color:
                style += Style(bgcolor=self._style_of(behind).color)
            segments.append(Segment(text, style))
        return Strip(segments).adjust_cell_length(width, base)


class _Drawing:
    """A plot, laid out in the cells of one size of widget."""

    def __init__(self, plot: Plot, width: int, height: int) -> None:
        self.plot = plot
        self.size = (width, height)
        self.columns = min(width - _AXIS_WIDTH - 1, len(plot.bars) * _WIDEST_BAR)
        lines_below = 2 if plot.end_labels else 1
        self.rows = max(height - lines_below, 1)
        totals = [sum(bar.values()) for bar in plot.bars]
        self.top = max(plot.top, *totals, 1)
        self.stacks = []
        for column in range(self.columns):
            tallest = max(self.bars_in(column), key=totals.__getitem__)
            self.stacks.append(self._stack(plot.bars[tallest]))

    def bars_in(self, column: int) -> range:
        count = len(self.plot.bars)
        first = column * count // self.columns
        return range(first, max((column + 1) * count // self.columns, first + 1))

    def column_of(self, index: int) -> int:
        """The middle one, where a bar takes several."""
        count = len(self.plot.bars)
        last = ((index + 1) * self.columns - 1) // count
        first = min(-(-index * self.columns // count), last)
        return (first + last) // 2

    def _stack(self, bar: Bar) -> list[_Cell]:
        """The cells of one column, from the bottom."""
        slices: list[Layer] = []  # the layer of each eighth of a cell
        total = 0
        for layer in self.plot.layers:
            amount = bar.get(layer.name, 0)
            if amount > 0:
                total += amount
                height = max(round(total / self.top * self.rows * 8), 1)
                slices += [layer] * (height - len(slices))
        return [_cell_of(slices[start : start + 8]) for start in range(0, len(slices), 8)]

    def line(self, y: int, cursor: int | None) -> list[_Cell]:
        if y < self.rows:
            return self._row_of_bars(self.rows - 1 - y, cursor)
        if y == self.rows:
            return self._row_of_marks(cursor)
        return self._row_of_labels()

    def _row_of_bars(self, row: int, cursor: int | None) -> list[_Cell]:
        axis = "│"
        if row == self.rows - 1:
            axis = f"{self.plot.format_amount(self.top)} ┤"
        elif row == 0:
            axis = "0 ┤"
        cells = [stack[row] if row < len(stack) else _BLANK for stack in self.stacks]
        if cursor is not None and cells[self.column_of(cursor)] == _BLANK:
            cells[self.column_of(cursor)] = _Cell("│", "bold")
        return [_Cell(axis[-_AXIS_WIDTH:].rjust(_AXIS_WIDTH), "muted"), *cells]

    def _row_of_marks(self, cursor: int | None) -> list[_Cell]:
        cells = [_BLANK] * self.columns
        for index, mark in self.plot.marks.items():
            cells[self.column_of(min(index, len(self.plot.bars) - 1))] = _Cell(*mark)
        if cursor is not None:
            cells[self.column_of(cursor)] = _Cell("┃", "bold")
            if cursor in self.plot.marks:
                glyph, _ = self.plot.marks[cursor]
                cells[self.column_of(cursor)] = _Cell(glyph, "match")
        return [_Cell(" " * _AXIS_WIDTH), *cells]

    def _row_of_labels(self) -> list[_Cell]:
        first, last = self.plot.end_labels or ("", "")
        if first == last:
            last = ""
        labels = f"{first}  ".ljust(self.columns - len(last)) + last
        return [_Cell(" " * _AXIS_WIDTH + printable(labels), "muted")]


def _cell_of(slices: list[Layer]) -> _Cell:
    """A cell has two colours at most, so of three layers the thinnest is left out."""
    thickest = slices[:1]
    if slices[0] is not slices[-1]:
        thickest = [layer for layer, _ in Counter(slices).most_common(2)]
    if len(slices) < 8:
        return _Cell(_EIGHTHS[len(slices)], thickest[0].tone)
    if any(layer.glyph != _SOLID for layer in thickest):
        return _Cell(thickest[0].glyph, thickest[0].tone)
    if len(thickest) == 1:  # the background hides the seams between lines
        return _Cell(_SOLID, thickest[0].tone, behind=thickest[0].tone)
    lower, upper = sorted(thickest, key=slices.index)
    return _Cell(_EIGHTHS[slices.index(upper)], lower.tone, behind=upper.tone)


def _merged(cells: list[_Cell]) -> list[_Cell]:
    """Neighbours of one colour as one run, which is much quicker to draw."""
    runs = []
    for (tone, behind), run in groupby(cells, key=lambda cell: (cell.tone, cell.behind)):
        runs.append(_Cell("".join(cell.text for cell in run), tone, behind))
    return runs
