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
        self.page = page
        self.match = match
        self._rewrap(match[0] if match else 0)

    def on_resize(self) -> None:
        if self._wrapped_to == self.scrollable_content_region.width:
            return
        top_line = self.scroll_offset.y
        if self.match:
            self._rewrap(self.match[0])
        elif top_line < len(self._starts):
            self._rewrap(self._starts[top_line])
        else:
            self._rewrap(0)

    def _rewrap(self, offset: int) -> None:
        """Wrap the text afresh, and then scroll to `offset`."""
        self._wrapped_to = self.scrollable_content_region.width
        starts = line_starts(self.page.text, self._wrapped_to or 80)
        self._starts = array("I")
        self._wanted = offset

        async def wrap_the_rest() -> None:
            while True:
                more = await asyncio.to_thread(_take, starts, 20_000)
                self._extend(more)
                if not more:
                    break

        self._extend(_take(starts, 200))
        in_background(self, wrap_the_rest, "wrap")

    def _extend(self, starts: list[int]) -> None:
        """No starts means that the text has ended."""
        self._starts.extend(starts)
        self.virtual_size = Size(1, len(self._starts))
        if self._wanted is not None and (not starts or starts[-1] > self._wanted):
            self.call_after_refresh(self._reveal, self._wanted)
            self._wanted = None
        self.refresh()

    def _reveal(self, offset: int) -> None:
        line = bisect_right(self._starts, offset) - 1
        if self.match:
            line -= self.size.height // 3
        self.scroll_to(y=max(line, 0), animate=False, force=True)

    def find(self, needle: str, *, backwards: bool = False) -> bool:
        """Go to the next place that has `needle`, in any case. Past one end, go on at the other."""
        text = self.page.text
        start, end = self.match or (0, 0)
        if backwards:
            last = re.compile(f"(?s:.*)({re.escape(needle)})", re.IGNORECASE)
            match = last.match(text, 0, start) or last.match(text)
        else:
            first = re.compile(f"({re.escape(needle)})", re.IGNORECASE)
            match = first.search(text, end) or first.search(text)
        self.match = match.span(1) if match else None
        if self.match and self._starts:
            is_wrapped_yet = self.match[0] <= self._starts[-1]
            self._wanted = None if is_wrapped_yet else self.match[0]
            self._reveal(self.match[0])
        self.refresh()
        return match is not None

    def render_line(self, y: int) -> Strip:
        base = self.rich_style
        segments = self.segments(self._pieces(self.scroll_offset.y + y), base)
        return Strip(segments).adjust_cell_length(self.size.width, base)

    def _pieces(self, number: int) -> list[Piece]:
        if number >= len(self._starts):
            return []
        start = self._starts[number]
        end = start + self.size.width
        if number + 1 < len(self._starts):
            end = self._starts[number + 1]
        line = self.page.text[start:end].partition("\n")[0]
        match_start, match_end = self.match or (0, 0)
        low = max(match_start - start, 0)
        high = max(match_end - start, 0)
        tone = "accent" if start in self.page.headings else ""
        return [(line[:low], tone), (line[low:high], "match"), (line[high:], tone)]


def _take(starts: Iterator[int], count: int) -> list[int]:
    return list(islice(starts, count))
