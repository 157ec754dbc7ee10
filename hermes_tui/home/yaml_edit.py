"""Change one value in a YAML text without touching another byte.

Each result is parsed again, to prove that nothing else has changed.
"""

import re
from typing import Any, NamedTuple

import yaml

from hermes_tui.errors import ConfigError
from hermes_tui.home.yaml_text import compose, load

_NEWLINE = re.compile(r"\r\n|\n|\r")


class _Pair(NamedTuple):
    key: yaml.Node
    value: yaml.Node


def with_top_key(text: str, key: str, literal: str | None) -> str:
    """`text` with the key set to `literal` on a new last line. None removes the key."""
    expected = load(text)
    expected.pop(key, None)
    root = compose(text)
    newline = _newline_of(text)
    margin = ""
    if isinstance(root, yaml.MappingNode) and root.value:
        margin = _margin_of(root)
        pair = _look_up(root, key)
        if pair:
            start = pair.key.start_mark.index - pair.key.start_mark.column
            end = _next_line(text, _end_of(pair.value) - 1)
            text = text[:start] + text[end:]
    if literal is not None:
        text = _insert_line(text, len(text), f"{margin}{key}: {literal}", newline)
        expected |= load(f"{key}: {literal}")
    if _load_if_valid(text) != expected:
        raise ConfigError(
            f"{key} cannot be changed without changing something else", "Edit the file by hand."
        )
    return text


def with_value(text: str, section: str, name: str, literal: str) -> str:
    """`text` with `section.name` set to `literal`."""
    expected = load(text)
    expected[section] = (expected.get(section) or {}) | load(f"{name}: {literal}")
    edited = _set_value(text, section, name, literal)
    result = _load_if_valid(edited)
    if result is None or _comparable(result, section) != _comparable(expected, section):
        raise ConfigError(f"{section}.{name} cannot be changed without changing something else")
    return edited


def _load_if_valid(text: str) -> dict[Any, Any] | None:
    try:
        return load(text)
    except ConfigError:
        return None


def _comparable(data: dict[Any, Any], section: str) -> list[str]:
    """The values as text, because NaN differs from itself, and 1 equals True."""
    entries = []
    for key, value in data.items():
        if key == section and isinstance(value, dict):
            entries += [f"{section}.{inner!r}" for inner in value.items()]
        else:
            entries.append(repr((key, value)))
    return sorted(entries)


def _set_value(text: str, section: str, name: str, literal: str) -> str:
    root = compose(text)
    entry = f"{name}: {literal}"
    if not isinstance(root, yaml.MappingNode):
        return _start_document(text, root, section, entry)
    pair = _look_up(root, section)
    if pair is None:
        return _add_section(text, root, section, entry)
    key, block = pair
    if not isinstance(block, yaml.MappingNode):
        return _fill_empty_section(text, root, pair, entry)
    if block.start_mark.index < key.start_mark.index:
        raise ConfigError(f"{section} is a YAML alias, shared with another key")
    existing = _look_up(block, name)
    if existing:
        return _replace_value(text, existing, literal)
    if block.flow_style:
        return _insert_in_braces(text, block, entry)
    below_key = _next_line(text, key.end_mark.index)
    return _insert_line(text, below_key, _margin_of(block) + entry, _newline_of(text))


def _start_document(text: str, null: yaml.Node | None, section: str, entry: str) -> str:
    newline = _newline_of(text)
    lines = f"{section}:{newline}  {entry}"
    if null is None:
        return _insert_line(text, len(text), lines, newline)
    return _insert_line(_without_null(text, null), null.end_mark.index, lines, newline)


def _add_section(text: str, root: yaml.MappingNode, section: str, entry: str) -> str:
    if root.flow_style:
        return _insert_in_braces(text, root, f"{section}: {{{entry}}}")
    newline = _newline_of(text)
    margin = _margin_of(root)
    lines = f"{margin}{section}:{newline}{margin}{_indent_step(root)}{entry}"
    return _insert_line(text, root.end_mark.index, lines, newline)


def _fill_empty_section(text: str, root: yaml.MappingNode, section: _Pair, entry: str) -> str:
    if root.flow_style:
        return _replace_value(text, section, f"{{{entry}}}")
    text = _without_null(text, section.value)
    line = _margin_of(root) + _indent_step(root) + entry
    below_key = _next_line(text, section.key.end_mark.index)
    return _insert_line(text, below_key, line, _newline_of(text))


def _replace_value(text: str, pair: _Pair, literal: str) -> str:
    start = pair.value.start_mark.index
    old = text[start : pair.value.end_mark.index].rstrip()
    is_alias = start < pair.key.end_mark.index  # its marks point back at the anchor
    if is_alias or old.startswith("&"):
        raise ConfigError(
            f"{pair.key.value} uses a YAML anchor or alias, so other keys may share its value"
        )
    if not old:
        literal = f" {literal}"  # an empty value starts right after the colon
    return text[:start] + literal + text[start + len(old) :]


def _without_null(text: str, null: yaml.Node) -> str:
    """Remove a null that is spelled out, as `~` or `null`, since keys are about to replace it."""
    start, end = null.start_mark.index, null.end_mark.index
    if start == end:
        return text
    return text[:start].rstrip(" ") + text[end:]


def _insert_line(text: str, index: int, line: str, newline: str) -> str:
    before = text[:index]
    if before.lstrip("\ufeff") and not before.endswith(("\n", "\r")):
        before += newline
    return before + line + newline + text[index:]


def _insert_in_braces(text: str, mapping: yaml.MappingNode, entry: str) -> str:
    index = text.index("{", mapping.start_mark.index) + 1
    if mapping.value:
        entry += ", "
    return text[:index] + entry + text[index:]


def _look_up(mapping: yaml.MappingNode, name: str) -> _Pair | None:
    for key, value in mapping.value:
        if key.value == name:
            return _Pair(key, value)
    return None


def _end_of(node: yaml.Node) -> int:
    """Where its own text ends. The end mark of a block lies past the comments that follow it."""
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        _, last_value = node.value[-1]
        return _end_of(last_value)
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return _end_of(node.value[-1])
    return int(node.end_mark.index)


def _margin_of(mapping: yaml.MappingNode) -> str:
    first_key, _ = mapping.value[0]
    return " " * int(first_key.start_mark.column)


def _indent_step(root: yaml.MappingNode) -> str:
    """The indentation that the file already uses for its sections."""
    for _, value in root.value:
        if isinstance(value, yaml.MappingNode) and not value.flow_style:
            return _margin_of(value).removeprefix(_margin_of(root)) or " "
    return "  "


def _newline_of(text: str) -> str:
    first = _NEWLINE.search(text)
    return first[0] if first else "\n"


def _next_line(text: str, index: int) -> int:
    line_end = _NEWLINE.search(text, index)
    return line_end.end() if line_end else len(text)
