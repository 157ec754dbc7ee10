"""A pane for text of any size: it wraps in the background and draws only what is on screen."""

import asyncio
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from textual.geometry import Size
from textual.strip import Strip

from hermes_tui.ui.theme import Piece
from hermes_tui.ui.widgets.body_layout import Page, line_starts
from hermes_tui.ui.widgets.line_view import LineView
from hermes_tui.ui.workers import in_background


class Body(LineView):
    def __init__(self) -> None:
        super().__init__()
        self.page = Page()
        self.match: tuple[int, int] | None = None
        self._starts = array("I")
        self._wrapped_to = 0
        self._wanted: int | None = None  # an offset to scroll to, once the wrapping has got there

    def show(self, page: Page, match: tuple[int, int] | None = None) -> None:
        self.page, self.match = page, match
        self._rewrap(match[0] if match else 0)

    def on_resize(self) -> None:
        if self._wrapped_to != self.scrollable_content_region.width:
            top = self.scroll_offset.y
            self._rewrap(
                self.match[0] if self.match else self._starts[top] if top < len(self._starts) else 0
            )

    def _rewrap(self, offset: int) -> None:
        self._wrapped_to = self.scrollable_content_region.width
        starts = line_starts(self.page.text, self._wrapped_to or 80)
        self._starts, self._wanted = array("I"), offset

        async def the_rest() -> None:
            while self._extend(await asyncio.to_thread(_some, starts, 20_000)):
                pass

        self._extend(_some(starts, 200))
        in_background(self, the_rest, "wrap")

    def _extend(self, starts: list[int]) -> bool:
        self._starts.extend(starts)
        self.virtual_size = Size(1, len(self._starts))
        if self._wanted is not None and (not starts or starts[-1] > self._wanted):
            self.call_after_refresh(self._reveal, self._wanted)
            self._wanted = None
        self.refresh()
        return bool(starts)

    def _reveal(self, offset: int) -> None:
        line = bisect_right(self._starts, offset) - 1
        self.scroll_to(
            y=max(line - (self.size.height // 3 if self.match else 0), 0), animate=False, force=True
        )

    def find(self, needle: str, *, backwards: bool = False) -> bool:
        """Go to the next place that has `needle`, in any case, and round to the start."""
        pattern, text = re.compile(re.escape(needle), re.IGNORECASE), self.page.text
        if backwards:
            last = re.compile(f"(?s:.*)({pattern.pattern})", re.IGNORECASE)
            found = last.match(text, 0, self.match[0] if self.match else 0) or last.match(text)
        else:
            found = pattern.search(text, self.match[1] if self.match else 0) or pattern.search(text)
        self.match = found.span(int(backwards)) if found else None
        if self.match and self._starts:
            self._wanted = self.match[0] if self.match[0] > self._starts[-1] else None
            self._reveal(self.match[0])
        self.refresh()
        return found is not None

    def render_line(self, y: int) -> Strip:
        number, base = self.scroll_offset.y + y, self.rich_style
        pieces: list[Piece] = []
        if number < len(self._starts):
            start = self._starts[number]
            end = (
                self._starts[number + 1]
                if number + 1 < len(self._starts)
                else start + self.size.width
            )
            line = self.page.text[start:end].partition("\n")[0]
            low, high = (min(max(edge - start, 0), len(line)) for edge in self.match or (0, 0))
            tone = "accent" if start in self.page.headings else ""
            pieces = [(line[:low], tone), (line[low:high], "match"), (line[high:], tone)]
        return Strip(self.segments(pieces, base)).adjust_cell_length(self.size.width, base)


def _some(starts: Iterator[int], count: int) -> list[int]:
    return list(islice(starts, count))
