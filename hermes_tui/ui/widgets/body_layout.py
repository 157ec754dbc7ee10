"""Lay a row's body out for reading, and break it into lines."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from hermes_tui.store.reading.browse import Cell
from hermes_tui.text import parse_json, printable
from hermes_tui.units import format_bytes

_LAID_OUT_UP_TO = 8_000_000  # characters of JSON
_DEEPEST = 20


@dataclass(frozen=True)
class Page:
    text: str = ""
    headings: frozenset[int] = frozenset()  # offsets of the lines that name a column


def page_of(cells: Sequence[Cell], *, raw: bool) -> Page:
    parts = []
    headings = []
    length = 0
    for cell in cells:
        text = cell.text(raw=raw)
        if not raw:
            text = laid_out(text)
        text = printable(text.replace("\r\n", "\n").replace("\t", "    "))
        if len(cells) > 1 or cell.column != "content":
            headings.append(length)
            text = f"── {cell.column} · {format_bytes(cell.size)}\n{text}"
        parts.append(text)
        length += len(text) + 2
    return Page("\n\n".join(parts), frozenset(headings))


def laid_out(text: str) -> str:
    """JSON as an outline, and other text as it is."""
    value = _nested_json(text)
    if not isinstance(value, dict | list):
        return text
    return "\n".join(_outline(value, 0))


def _nested_json(value: object) -> object:
    """Tool calls carry their arguments as JSON inside JSON."""
    if isinstance(value, str) and value[:1] in ("{", "[") and len(value) <= _LAID_OUT_UP_TO:
        return parse_json(value) or value
    return value


def _outline(value: dict[str, object] | list[object], depth: int) -> Iterator[str]:
    margin = "  " * depth
    if depth > _DEEPEST:
        yield f"{margin}… (w shows the raw text)"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _entry(f"{margin}{key}:", item, depth, is_in_list=False)
    else:
        for item in value:
            yield from _entry(f"{margin}-", item, depth, is_in_list=True)


def _entry(label: str, item: object, depth: int, *, is_in_list: bool) -> Iterator[str]:
    item = _nested_json(item)
    if isinstance(item, dict | list) and item:
        lines = _outline(item, depth + 1)
        if is_in_list:  # its first line goes beside the dash
            label += f" {next(lines).lstrip()}"
        yield label
        yield from lines
    elif not isinstance(item, str):
        yield f"{label} {json.dumps(item)}"
    elif "\n" in item:
        new_line = "\n" + "  " * (depth + 1)
        yield label + new_line + item.replace("\n", new_line)
    else:
        yield f"{label} {item}"


def line_starts(text: str, width: int) -> Iterator[int]:
    """Wraps at a space where there is one in the second half of the line."""
    width = max(width, 2)
    fits_whole = rf"[^\n]{{0,{width}}}(?:\n|\Z)"
    up_to_a_space = rf"[^\n]{{{width // 2},{width}}}(?<= )"
    up_to_the_edge = rf"[^\n]{{{width}}}"
    line = re.compile(f"{fits_whole}|{up_to_a_space}|{up_to_the_edge}")
    start = 0
    while start < len(text):
        yield start
        match = line.match(text, start)
        assert match is not None  # a line that does not fit is long enough to be cut
        start += max(len(_cut_to_cells(match[0], width)), 1)


def _cut_to_cells(line: str, width: int) -> str:
    """Some characters take two cells."""
    while not line.isascii():
        excess = cell_len(line.rstrip("\n")) - width
        if excess <= 0:
            break
        line = line.rstrip("\n")[: -max(excess // 2, 1)]
    return line
