"""The base of the widgets that draw only their visible lines."""

from functools import cache, partial

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.scroll_view import ScrollView
from textual.widget import Widget

from hermes_tui.ui.theme import TONES, Piece


class LineView(ScrollView, can_focus=True):
    COMPONENT_CLASSES = {"tone--cursor"}
    DEFAULT_CSS = """
    LineView {
        overflow-x: hidden;
        scrollbar-size-vertical: 1;
        scrollbar-gutter: stable;
        scrollbar-background: $background;
        background: $background;
    }
    LineView > .tone--cursor { background: $foreground 7%; }
    LineView:focus > .tone--cursor { background: $primary 30%; text-style: bold; }
    """
    BINDINGS = [Binding("j", "scroll_down", show=False), Binding("k", "scroll_up", show=False)]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._style_of = cache(partial(style_of, self))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._style_of.cache_clear()

    def segments(self, pieces: list[Piece], base: Style) -> list[Segment]:
        segments = []
        for text, tone in pieces:
            if tone:
                segments.append(Segment(text, base + self._style_of(tone)))
            else:
                segments.append(Segment(text, base))
        return segments


def style_of(widget: Widget, tone: str) -> Style:
    """Without a background, so that the cursor's shows through."""
    own_style = widget.app.stylesheet.parse_style(TONES.get(tone, tone))
    style = (widget.visual_style + own_style).rich_style
    return Style(color=style.color, bold=style.bold, reverse=style.reverse)
