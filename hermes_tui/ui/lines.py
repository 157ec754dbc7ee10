"""The base of the widgets that draw only their visible lines."""

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.scroll_view import ScrollView

from hermes_tui.ui.look import TONES, Piece


class LineView(ScrollView, can_focus=True):
    COMPONENT_CLASSES = {f"tone--{tone}" for tone in (*TONES, "bold", "match", "cursor")}
    DEFAULT_CSS = """
    LineView {
        overflow-x: hidden;
        scrollbar-size-vertical: 1;
        scrollbar-gutter: stable;
        scrollbar-background: $background;
        background: $background;
    }
    LineView > .tone--bold { text-style: bold; }
    LineView > .tone--match { color: $text-accent; text-style: bold reverse; }
    LineView > .tone--cursor { background: $foreground 7%; }
    LineView:focus > .tone--cursor { background: $primary 30%; text-style: bold; }
    """ + "".join(f"LineView > .tone--{tone} {{ color: {colour}; }}\n" for tone, colour in TONES.items())
    BINDINGS = [Binding("j", "scroll_down", show=False), Binding("k", "scroll_up", show=False)]

    def segments(self, pieces: list[Piece], base: Style) -> list[Segment]:
        return [Segment(text, base + self._tone(tone) if tone else base) for text, tone in pieces]

    def _tone(self, tone: str) -> Style:
        style = self.get_component_rich_style(f"tone--{tone}")
        return Style(color=style.color, bold=style.bold, reverse=style.reverse)
