"""One colour and one glyph for each kind of bytes, and the text and bars that are drawn in them."""

from collections.abc import Mapping

from textual.content import Content

from hermes_tui.store.hermes.features import State
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.text import printable

Piece = tuple[str, str]  # a text and its tone: a key of TONES, a Textual style, or ""
Cell = str | list[Piece]

TONES = {
    "live": "$text-success",
    "archived": "$text-primary 80%",
    "undone": "$text-error 70%",
    "copies": "$text-warning",
    "other": "$foreground 45%",
    "free": "$foreground 60%",
    "muted": "$foreground 60%",
    "accent": "$text-primary",
    "bold accent": "bold $text-primary",
    "reverse accent": "reverse $text-primary",
    "reverse other": "reverse $foreground 45%",
    "warning": "$text-warning",
    "bold warning": "bold $text-warning",
    "error": "$text-error",
    "good": "$text-success",
    "match": "bold reverse $text-primary",
}
# The glyphs tell the kinds apart where there is no colour.
GLYPHS = {
    "live": "█",
    "archived": "▓",
    "undone": "╳",
    "copies": "░",
    "other": "▒",
    "free": "·",
}


def content(*pieces: str | Piece) -> Content:
    """Text that is never read as markup and cannot steer the terminal."""
    styled = []
    for piece in pieces:
        if isinstance(piece, str):
            piece = (piece, "")
        text, tone = piece
        styled.append((printable(text), TONES.get(tone, tone)))
    return Content.assemble(*styled)


def state_cell(state: State, *, redundant: bool = False) -> list[Piece]:
    if redundant:
        return [(f"{GLYPHS['copies']} copy", "copies")]
    return [(f"{GLYPHS[state.word]} {state.word}", state.word)]


def usage_parts(usage: Usage) -> dict[str, int]:
    return {name: tally.bytes for name, tally in usage.parts().items()}


def apportion(parts: Mapping[str, int], full: float, cells: int) -> dict[str, int]:
    """Whole cells for each part, where `full` bytes take `cells`."""
    scale = cells / max(full, sum(parts.values()), 1)
    exact = {tone: size * scale for tone, size in parts.items()}
    whole = {tone: int(share) for tone, share in exact.items()}
    # The cells that rounding down has left over go to the parts that it cost most.
    spare = round(sum(exact.values())) - sum(whole.values())
    by_remainder = sorted(exact, key=lambda tone: exact[tone] - whole[tone], reverse=True)
    for tone in by_remainder[:spare]:
        whole[tone] += 1
    return whole


def bar(parts: Mapping[str, int], full: float, width: int) -> list[Piece]:
    """A stacked bar on which `full` bytes take `width` cells. Less than a cell is a thin line."""
    pieces = []
    for tone, cells in apportion(parts, full, width).items():
        if cells:
            pieces.append((GLYPHS[tone] * cells, tone))
    if not pieces and any(parts.values()):
        largest = max(parts, key=lambda tone: parts[tone])
        pieces.append(("▏", largest))
    return pieces
