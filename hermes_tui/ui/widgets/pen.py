"""The lines of a conversation, and how they are drawn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from hermes_tui.text import clip, printable
from hermes_tui.ui.theme import Piece
from hermes_tui.ui.widgets.body_layout import line_starts

WIDEST = 110  # columns of prose; longer lines are hard to read

Target = Literal["", "reasoning", "detail", "rest", "images", "session"]


class Excerpt(NamedTuple):
    """A part of a message that can be copied by itself."""

    name: str  # "the code"
    text: str


class Line(NamedTuple):
    strip: Strip
    target: Target = ""  # what Enter opens
    session_id: str = ""  # if that is a session
    excerpt: Excerpt | None = None  # what y copies, if not the whole message


@dataclass(frozen=True)
class Pen:
    width: int
    is_dark: bool
    style: Callable[[str], Style]  # of a tone
    code_background: Style

    def line(self, *pieces: Piece, target: Target = "") -> Line:
        segments = [Segment(printable(text), self.style(tone)) for text, tone in pieces]
        return Line(Strip(segments), target)

    def wrapped(
        self, text: str, indent: str, tone: str = "", target: Target = ""
    ) -> Iterator[Line]:
        text = printable(text.replace("\r\n", "\n").expandtabs(4))
        starts = line_starts(text, self.width - len(indent))
        for start, end in pairwise([*starts, len(text)]):
            yield self.line((indent, "muted"), (text[start:end].rstrip("\n"), tone), target=target)

    def fold(
        self, mark: str, name: str, subject: str, facts: list[Piece], target: Target = ""
    ) -> Line:
        """One line that stands for something longer. The subject is cut to fit."""
        pieces = [(f"  {mark} {name}", "muted")]
        if subject:
            taken = sum(cell_len(text) + 2 for text, _ in (*pieces, *facts))
            pieces.append((f"  {clip(subject, max(self.width - taken, 1))}", ""))
        pieces += [(f"  {text}", tone) for text, tone in facts]
        return self.line(*pieces, target=target)
