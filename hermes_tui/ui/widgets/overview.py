"""The store's file as one bar, with the figure of each part."""

from textual.content import Content
from textual.widget import Widget

from hermes_tui.store.sizes.usage import FileShares
from hermes_tui.ui.theme import GLYPHS, Piece, bar, content
from hermes_tui.units import format_bytes

_WORTH_NAMING = 0.005  # of the file; so little that is undone would only crowd the line


class Overview(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._shares: FileShares | None = None

    def show(self, shares: FileShares | None) -> None:
        if shares != self._shares:
            self._shares = shares
            self.refresh()

    def render(self) -> Content:
        shares = self._shares
        width = self.size.width
        if shares is None:
            return content((GLYPHS["free"] * width, "free"))
        figures = content(*_figures(shares, is_short=False))
        if figures.cell_length > width:
            figures = content(*_figures(shares, is_short=True))
        return content(*bar(shares.parts(), shares.total, width), "\n") + figures


def _figures(shares: FileShares, *, is_short: bool) -> list[Piece]:
    gap = ("  " if is_short else "   ", "")
    pieces = [*_figure("live", shares.live), gap, *_figure("archived", shares.archived)]
    if shares.undone > _WORTH_NAMING * shares.total:
        pieces += [(" + " if is_short else " and ", "muted"), *_figure("undone", shares.undone)]
    if shares.copies and is_short:
        pieces += [(" (", "muted"), *_figure("copies", shares.copies), (")", "muted")]
    elif shares.copies:
        pieces += [(", of which ", "muted"), *_figure("copies", shares.copies)]
    return [*pieces, gap, *_figure("other", shares.other + shares.unused)]


def _figure(kind: str, size: int) -> list[Piece]:
    return [(GLYPHS[kind], kind), (f" {kind} ", "muted"), (format_bytes(size), "")]
