"""Parse YAML as Hermes does, and change one value in it without touching another byte."""

import re
from contextlib import suppress
from typing import Any

import yaml

from hermes_tui.errors import ConfigError

MAX_DEPTH = 64
MAX_NODES = 200_000  # counted with aliases expanded


class _Loader(yaml.SafeLoader):
    """YAML 1.1 with the two spellings that Hermes's parser adds to PyYAML's: `y`/`n` and `1e4`."""

    bool_values = {**yaml.SafeLoader.bool_values, "y": True, "n": False}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ConfigError(f"it is nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.CollectionNode) and id(node) not in self._sizes:
            is_mapping = isinstance(node, yaml.MappingNode)
            children = [part for pair in node.value for part in pair] if is_mapping else node.value
            self._sizes[id(node)] = 1 + sum(self._sizes.get(id(child), 1) for child in children)
            if self._sizes[id(node)] > MAX_NODES:
                raise ConfigError(f"it expands to more than {MAX_NODES:,} values")
            if is_mapping:
                _refuse_duplicates(children[::2])
        return node

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner looks ahead over every open bracket, so the limit must hold here too.
        if self.flow_level >= MAX_DEPTH:
            raise ConfigError(f"it is nested more than {MAX_DEPTH} levels deep")
        super().fetch_flow_collection_start(token_class)


for _tag, _pattern, _first in (
    ("bool", r"^[yYnN]$", "yYnN"),
    ("float", r"^[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$", "-+0123456789"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list(_first))


def _refuse_duplicates(keys: list[yaml.Node]) -> None:
    lines: dict[tuple[str, str], int] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarNode):
            line = key.start_mark.line + 1
            if (key.tag, key.value) in lines:
                raise ConfigError(
                    f"duplicate key {key.value!r} on lines {lines[key.tag, key.value]} and {line}"
                )
            lines[key.tag, key.value] = line


def load(text: str) -> dict[Any, Any]:
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f" on line {mark.line + 1}" if mark else ""
        if mark and text[mark.index : mark.index + 1] == "\t":
            raise ConfigError(f"YAML does not allow the tab{where}") from None
        began = (
            f" ({error.context} from line {error.context_mark.line + 1})"
            if error.context_mark
            else ""
        )
        raise ConfigError(f"broken YAML{where}: {error.problem}{began}") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise ConfigError(f"broken YAML: {str(error).splitlines()[0]}") from None
    if data is not None and not isinstance(data, dict):
        raise ConfigError("its top level is not a set of keys")
    return data or {}


def compose(text: str) -> yaml.Node | None:
    """The nodes, which know their lines."""
    load(text)  # for its errors
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def as_switch(node: yaml.Node) -> bool | None:
    """None if it says neither yes nor no. Quotes make no difference."""
    return (
        _Loader.bool_values.get(node.value.lower()) if isinstance(node, yaml.ScalarNode) else None
    )


def with_top_key(text: str, key: str, literal: str | None) -> str:
    """`text` with the key set to `literal`, on a last line, or without the key."""
    before, root = load(text), compose(text)
    newline = _newline_of(text)
    margin = ""
    if isinstance(root, yaml.MappingNode) and root.value:
        margin = " " * root.value[0][0].start_mark.column
        if found := _lookup(root, key):
            start = found[0].start_mark.index - found[0].start_mark.column
            text = text[:start] + text[_next_line(text, _last_index(found[1]) - 1) :]
    wanted = {name: value for name, value in before.items() if name != key}
    if literal is not None:
        text = _add_line(text, len(text), f"{margin}{key}: {literal}", newline)
        wanted |= load(f"{key}: {literal}")
    with suppress(ConfigError):
        if load(text) == wanted:
            return text
    raise ConfigError(
        f"{key} cannot be changed without changing something else", "Edit the file by hand."
    )


def _last_index(node: yaml.Node) -> int:
    """Where its own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _last_index(
            node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        )
    return int(node.end_mark.index)


def with_value(text: str, section: str, name: str, literal: str) -> str:
    """`text` with `section.name` set to `literal`. The result is parsed again to prove that nothing else moved."""
    before = load(text)
    edited = _splice(text, section, name, literal)
    wanted = {**before, section: {**(before.get(section) or {}), **load(f"{name}: {literal}")}}
    try:
        # repr, because NaN differs from itself and 1 equals True.
        same = _canonical(load(edited), section) == _canonical(wanted, section)
    except ConfigError:
        same = False
    if not same:
        raise ConfigError(f"{section}.{name} cannot be changed without changing something else")
    return edited


def _canonical(data: dict[Any, Any], section: str) -> list[str]:
    inner = data.get(section)
    pairs = [(section, pair) for pair in inner.items()] if isinstance(inner, dict) else []
    return sorted(
        map(repr, [*pairs, *((key, value) for key, value in data.items() if key != section)])
    )


def _splice(text: str, section: str, name: str, literal: str) -> str:
    newline = _newline_of(text)
    root = yaml.compose(text, _Loader)
    entry = f"{name}: {literal}"
    if not isinstance(root, yaml.MappingNode):
        at = root.end_mark.index if root else len(text)
        return _add_line(_cut(text, root), at, f"{section}:{newline}  {entry}", newline)
    step = _indent_step(root)
    if (found := _lookup(root, section)) is None:
        if root.flow_style:
            return _add_in_braces(text, root, f"{section}: {{{entry}}}")
        margin = " " * root.value[0][0].start_mark.column
        return _add_line(
            text, root.end_mark.index, f"{margin}{section}:{newline}{margin}{step}{entry}", newline
        )
    key, block = found
    if not isinstance(block, yaml.MappingNode):
        if root.flow_style:
            return _replace(text, key, block, f"{{{entry}}}")
        text = _cut(text, block)
        line = " " * key.start_mark.column + step + entry
        return _add_line(text, _next_line(text, key.end_mark.index), line, newline)
    if block.start_mark.index < key.start_mark.index:
        raise ConfigError(f"{section} is a YAML alias, shared with another key")
    if pair := _lookup(block, name):
        return _replace(text, *pair, literal)
    if block.flow_style:
        return _add_in_braces(text, block, entry)
    line = " " * block.value[0][0].start_mark.column + entry
    return _add_line(text, _next_line(text, key.end_mark.index), line, newline)


def _lookup(mapping: yaml.MappingNode, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    return next((pair for pair in mapping.value if pair[0].value == name), None)


def _indent_step(root: yaml.MappingNode) -> str:
    for key, value in root.value:
        if isinstance(value, yaml.MappingNode) and not value.flow_style:
            return " " * max(int(value.value[0][0].start_mark.column - key.start_mark.column), 1)
    return "  "


def _replace(text: str, key: yaml.Node, value: yaml.Node, literal: str) -> str:
    start = value.start_mark.index
    old = text[start : value.end_mark.index].rstrip()
    if start < key.end_mark.index or old.startswith("&"):
        raise ConfigError(
            f"{key.value} uses a YAML anchor or alias, so other keys may share its value"
        )
    return text[:start] + (literal if old else f" {literal}") + text[start + len(old) :]


def _cut(text: str, null: yaml.Node | None) -> str:
    """Remove a spelled-out null (`~`, `null`) that is about to get keys."""
    if null is None or null.start_mark.index == null.end_mark.index:
        return text
    return text[: null.start_mark.index].rstrip(" ") + text[null.end_mark.index :]


def _newline_of(text: str) -> str:
    return match[0] if (match := re.search(r"\r\n|\n|\r", text)) else "\n"


def _next_line(text: str, index: int) -> int:
    match = re.compile(r"\r\n|\n|\r").search(text, index)
    return match.end() if match else len(text)


def _add_line(text: str, index: int, line: str, newline: str) -> str:
    head = text[:index]
    if head.lstrip("\ufeff") and not head.endswith(("\n", "\r")):
        head += newline
    return head + line + newline + text[index:]


def _add_in_braces(text: str, mapping: yaml.MappingNode, entry: str) -> str:
    index = text.index("{", mapping.start_mark.index) + 1
    return text[:index] + entry + (", " if mapping.value else "") + text[index:]
