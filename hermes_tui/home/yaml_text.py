"""Parse YAML as Hermes does, within limits, and with errors that name the line."""

import re
from typing import Any

import yaml

from hermes_tui.errors import ConfigError

MAX_DEPTH = 64
MAX_NODES = 200_000  # counted with aliases expanded

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class _Loader(yaml.SafeLoader):
    """YAML 1.1, with the two spellings that Hermes's parser adds to PyYAML's: `y`/`n` and `1e4`."""

    bool_values = {**yaml.SafeLoader.bool_values, "y": True, "n": False}

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._sizes: dict[int, int] = {}  # of each list and mapping, by the id of its node

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ConfigError(_TOO_DEEP)
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.CollectionNode) and id(node) not in self._sizes:
            self._check_collection(node)
        return node

    def _check_collection(self, node: yaml.CollectionNode) -> None:
        children = node.value
        if isinstance(node, yaml.MappingNode):
            keys = [key for key, _ in node.value]
            _refuse_duplicates(keys)
            children = keys + [value for _, value in node.value]
        size = 1 + sum(self._sizes.get(id(child), 1) for child in children)
        if size > MAX_NODES:
            raise ConfigError(f"it expands to more than {MAX_NODES:,} values")
        self._sizes[id(node)] = size

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # The scanner looks ahead over every open bracket, so the limit must hold here too.
        if self.flow_level >= MAX_DEPTH:
            raise ConfigError(_TOO_DEEP)
        super().fetch_flow_collection_start(token_class)


def _teach_loader(tag: str, pattern: str, first_characters: str) -> None:
    full_tag = f"tag:yaml.org,2002:{tag}"
    _Loader.add_implicit_resolver(full_tag, re.compile(pattern), list(first_characters))


_teach_loader("bool", r"^[yYnN]$", "yYnN")
_teach_loader("float", r"^[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$", "-+0123456789")


def _refuse_duplicates(keys: list[yaml.Node]) -> None:
    first_lines: dict[tuple[str, str], int] = {}
    for key in keys:
        if not isinstance(key, yaml.ScalarNode):
            continue
        line = key.start_mark.line + 1
        first_line = first_lines.get((key.tag, key.value))
        if first_line is not None:
            raise ConfigError(f"duplicate key {key.value!r} on lines {first_line} and {line}")
        first_lines[key.tag, key.value] = line


def load(text: str) -> dict[Any, Any]:
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_describe(error, text)) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise ConfigError(f"broken YAML: {str(error).splitlines()[0]}") from None
    if data is None:
        return {}
    if not isinstance(data, dict):
        raise ConfigError("its top level is not a set of keys")
    return data


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return f"broken YAML: {error.problem}"
    if text.startswith("\t", mark.index):
        return f"YAML does not allow the tab on line {mark.line + 1}"
    description = f"broken YAML on line {mark.line + 1}: {error.problem}"
    if error.context_mark:
        description += f" ({error.context} from line {error.context_mark.line + 1})"
    return description


def compose(text: str) -> yaml.Node | None:
    """The nodes, which know where they stand in the text."""
    load(text)  # for its errors
    root: yaml.Node | None = yaml.compose(text, _Loader)
    return root


def as_switch(node: yaml.Node) -> bool | None:
    """None if it says neither yes nor no. Quotes make no difference."""
    if not isinstance(node, yaml.ScalarNode):
        return None
    return _Loader.bool_values.get(node.value.lower())
