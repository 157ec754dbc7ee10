"""The size of a session's context over its turns, under one setting of the prune."""

from itertools import pairwise

from textual.content import Content
from textual.widget import Widget

from hermes_tui.context.replay import Request
from hermes_tui.ui.theme import Piece, content
from hermes_tui.units import format_tokens

_AXIS = 7
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class ContextChart(Widget):
    heading, tone = "", "other"
    requests: list[Request] = []
    trigger = top = 0

    def show(
        self, heading: str, tone: str, requests: list[Request], trigger: int, top: int
    ) -> None:
        """`top` is shared by the charts that are compared."""
        self.heading, self.tone, self.requests, self.trigger, self.top = (
            heading,
            tone,
            requests,
            trigger,
            top,
        )
        self.refresh()

    def render(self) -> Content:
        width, height, requests = self.size.width - _AXIS, self.size.height - 2, self.requests
        if not requests or not self.top or width < 12 or height < 1:
            return content((self.heading, "bold"))
        edges = [len(requests) * column // width for column in range(width + 1)]
        columns = [requests[start : max(end, start + 1)] for start, end in pairwise(edges)]
        has_prune = [
            end > start and any(r.pruned for r in requests[start:end])
            for start, end in pairwise(edges)
        ]
        trigger_line = (
            min(self.trigger * height // self.top, height - 1)
            if 0 < self.trigger <= self.top
            else -1
        )
        pieces: list[Piece] = [
            (self.heading, "bold"),
            ("   ▲ a prune   ┄ the trigger\n" if self.trigger else "\n", "muted"),
        ]
        for line in reversed(range(height)):
            label = (
                self.trigger if line == trigger_line else self.top if line == height - 1 else None
            )
            pieces.append(
                (
                    f"{format_tokens(label) if label else '':>{_AXIS - 2}} {'┤' if label else '│'}",
                    "muted",
                )
            )
            for column in columns:
                eighths = (
                    round(max(request.tokens for request in column) / self.top * height * 8)
                    - 8 * line
                )
                block = _EIGHTHS[min(max(eighths, 0), 8)]
                if line == trigger_line:
                    pieces.append(("┄", "warning" if eighths < 4 else f"reverse {self.tone}"))
                else:
                    pieces.append((block, self.tone))
            pieces.append(("\n", ""))
        return content(
            *pieces, (" " * _AXIS, ""), ("".join(" ▲"[pruned] for pruned in has_prune), "warning")
        )
