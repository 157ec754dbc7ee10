"""One colour and one glyph for each kind of bytes, everywhere."""

from collections.abc import Iterable, Mapping

from textual.content import Content

from hermes_tui.store.hermes.features import State
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.text import printable

Piece = tuple[str, str]  # text and tone
Cell = str | list[Piece]

TONES = {
    "live": "$text-success",
    "history": "$text-primary 80%",
    "withdrawn": "$text-error 70%",
    "redundant": "$text-warning",
    "other": "$foreground 45%",
    "free": "$foreground 60%",
    "muted": "$foreground 60%",
    "accent": "$text-primary",
    "bold accent": "bold $text-primary",
    "reverse accent": "reverse $text-primary",
    "reverse other": "reverse $foreground 45%",
    "warning": "$text-warning",
    "error": "$text-error",
    "good": "$text-success",
    "match": "bold reverse $text-primary",
}
PART_WORDS = {
    "live": "live",
    "history": "history",
    "withdrawn": "undone",
    "redundant": "copies",
    "other": "other",
}
GLYPHS = {
    "live": "█",
    "history": "▓",
    "withdrawn": "╳",
    "redundant": "░",
    "other": "▒",
    "free": "·",
}
_STATE_TONES = {State.LIVE: "live", State.ARCHIVED: "history", State.WITHDRAWN: "withdrawn"}


def content(*pieces: str | Piece) -> Content:
    """Text that is never read as markup and cannot steer the terminal."""
    toned = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Content.assemble(*((printable(text), TONES.get(tone, tone)) for text, tone in toned))


def state_word(state: State) -> str:
    return PART_WORDS[_STATE_TONES[state]]


def state_cell(state: State, *, redundant: bool = False) -> list[Piece]:
    tone = "redundant" if redundant else _STATE_TONES[state]
    return [(f"{GLYPHS[tone]} {'copy' if redundant else PART_WORDS[tone]}", tone)]


def usage_parts(usage: Usage) -> dict[str, int]:
    return {name: tally.bytes for name, tally in usage.parts().items()}


def apportion(parts: Mapping[str, int], full: float, cells: int) -> dict[str, int]:
    """Whole cells for each part, where `full` bytes take `cells`. Spare cells go to the largest remainders."""
    scale = cells / max(full, sum(parts.values()), 1)
    exact = {tone: size * scale for tone, size in parts.items()}
    whole = {tone: int(share) for tone, share in exact.items()}
    spare = round(sum(exact.values())) - sum(whole.values())
    for tone in sorted(exact, key=lambda tone: whole[tone] - exact[tone])[:spare]:
        whole[tone] += 1
    return whole


def bar(parts: Mapping[str, int], full: float, width: int) -> list[Piece]:
    """A stacked bar on which `full` bytes take `width` cells."""
    pieces = [
        (GLYPHS[tone] * cells, tone)
        for tone, cells in apportion(parts, full, width).items()
        if cells
    ]
    return pieces or ([("▏", max(parts, key=parts.__getitem__))] if any(parts.values()) else [])


def legend(tones: Iterable[str]) -> list[Piece]:
    return [
        piece
        for tone in tones
        for piece in ((GLYPHS[tone], tone), (f" {PART_WORDS[tone]}  ", "muted"))
    ]
