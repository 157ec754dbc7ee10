"""Lay a row's body out for reading, and break it into lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len

from hermes_tui.store.reading.browse import Cell
from hermes_tui.text import parse_json, printable
from hermes_tui.units import format_bytes

_LAID_OUT_UP_TO = 8_000_000  # characters of JSON
_DEEPEST = 20


@dataclass(frozen=True)
class Page:
    text: str = ""
    headings: frozenset[int] = field(
        default_factory=frozenset
    )  # offsets of the lines that name a column


def page_of(cells: Sequence[Cell], *, raw: bool) -> Page:
    parts, headings, length = [], [], 0
    for cell in cells:
        text = cell.text(raw=raw)
        text = printable(
            (text if raw else laid_out(text)).replace("\r\n", "\n").replace("\t", "    ")
        )
        if len(cells) > 1 or cell.column != "content":
            headings.append(length)
            text = f"── {cell.column} · {format_bytes(cell.size)}\n{text}"
        parts.append(text)
        length += len(text) + 2
    return Page("\n\n".join(parts), frozenset(headings))


def laid_out(text: str) -> str:
    """JSON as an outline, and other text as it is."""
    value = _nested_json(text)
    return "\n".join(_outline(value, 0)) if isinstance(value, dict | list) else text


def _nested_json(value: object) -> object:
    """Tool calls carry their arguments as JSON inside JSON."""
    if isinstance(value, str) and value[:1] in ("{", "[") and len(value) <= _LAID_OUT_UP_TO:
        return parse_json(value) or value
    return value


def _outline(value: dict[str, object] | list[object], depth: int) -> Iterator[str]:
    margin = "  " * depth
    for key, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        label = f"{margin}-" if key is None else f"{margin}{key}:"
        item = _nested_json(item)
        if isinstance(item, dict | list) and item:
            lines = (
                _outline(item, depth + 1)
                if depth < _DEEPEST
                else iter([f"{margin}  … (w shows the raw text)"])
            )
            yield f"{label} {next(lines).lstrip()}" if key is None else label
            yield from lines
        elif isinstance(item, str) and "\n" in item:
            yield f"{label}\n{margin}  " + item.replace("\n", f"\n{margin}  ")
        else:
            yield f"{label} {item if isinstance(item, str) else json.dumps(item)}"


def line_starts(text: str, width: int) -> Iterator[int]:
    """Wraps at a space where there is one in the second half of the line."""
    width = max(width, 2)
    line = re.compile(
        rf"[^\n]{{0,{width}}}(?:\n|\Z)|[^\n]{{{width // 2},{width}}}(?<= )|[^\n]{{{width}}}"
    )
    start = 0
    while start < len(text) and (match := line.match(text, start)):
        yield start
        piece = match[0]
        while not piece.isascii() and (excess := cell_len(piece.rstrip("\n")) - width) > 0:
            piece = piece.rstrip("\n")[: -max(excess // 2, 1)]
        start += len(piece) or 1
