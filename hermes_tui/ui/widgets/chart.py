"""Growth over time as stacked columns, from zero."""

from textual.content import Content
from textual.widget import Widget

from hermes_tui.diagnosis.growth import Growth, Point
from hermes_tui.ui.theme import GLYPHS, Piece, apportion, content
from hermes_tui.units import DAY, format_bytes, format_time

_AXIS = 8


class Chart(Widget):
    growth = Growth([])

    def show(self, growth: Growth) -> None:
        self.growth = growth
        self.refresh()

    def render(self) -> Content:
        points, width, height = (
            self.growth.points,
            self.size.width - _AXIS - 1,
            self.size.height - 1,
        )
        if not points or not points[-1].total or width < 4 or height < 2:
            return content(("Nothing to chart.", "muted"))
        last, top = points[-1].time, points[-1].total
        first = min(points[0].time, last - DAY)
        times = (last - (last - first) * left / width for left in reversed(range(width)))
        columns = [_column(self.growth.at(time), top, height) for time in times]
        pieces: list[Piece] = []
        for line in reversed(range(height)):
            label = format_bytes(top) if line == height - 1 else "0" if line == 0 else ""
            pieces.append((f"{label:>{_AXIS - 1}} {'┤' if label else '│'}", "muted"))
            pieces += [column[line] for column in columns]
            pieces.append(("\n", ""))
        start, end = format_time(first)[:10], format_time(last)[:10]
        return content(
            *pieces,
            (" " * (_AXIS + 1) + (start if width > 21 else "").ljust(width - 10) + end, "muted"),
        )


def _column(point: Point, top: int, height: int) -> list[Piece]:
    """Its cells, from the bottom."""
    shares = apportion({tone: getattr(point, tone) for tone in Point._fields[1:]}, top, height)
    filled = [(GLYPHS[tone], tone) for tone, cells in shares.items() for _ in range(cells)]
    return filled + [(" ", "")] * (height - len(filled))
