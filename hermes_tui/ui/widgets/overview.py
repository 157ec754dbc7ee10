"""The store's file as one bar, with the figure of each part."""

from textual.content import Content
from textual.widget import Widget

from hermes_tui.store.sizes.usage import FileShares
from hermes_tui.ui.theme import GLYPHS, Piece, bar, content
from hermes_tui.units import format_bytes

_CAPTION = " indexes included"  # which is why these figures are larger than the sums of the list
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
        figures = content(*self._figures(shares, wordy=True))
        if figures.cell_length > width:
            figures = content(*self._figures(shares, wordy=False))
        file_bar = bar(shares.parts(), shares.total, max(width - len(_CAPTION), 1))
        return content(*file_bar, (_CAPTION, "muted"), "\n") + figures

    def _figures(self, shares: FileShares, *, wordy: bool) -> list[Piece]:
        gap = ("    " if wordy else "  ", "")
        pieces = self._figure("live", shares.live)
        pieces += [gap, *self._figure("archived", shares.archived)]
        if shares.undone > _WORTH_NAMING * shares.total:
            pieces += [
                (" and " if wordy else ", ", "muted"),
                *self._figure("undone", shares.undone),
            ]
        if shares.copies and wordy:
            pieces += [(", of which ", "muted"), *self._figure("copies", shares.copies)]
        elif shares.copies:
            pieces += [(" (", "muted"), *self._figure("copies", shares.copies), (")", "muted")]
        return [*pieces, gap, *self._figure("other", shares.other + shares.unused)]

    def _figure(self, kind: str, size: int) -> list[Piece]:
        """The word has the colour of its part of the bar, or without colours its glyph."""
        word = f"{GLYPHS[kind]} {kind}" if self.app.no_color else kind
        return [(f"{word} ", kind), (format_bytes(size), "")]
