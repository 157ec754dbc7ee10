"""The user's upkeep policy, <home>/hermes-tui/upkeep.yaml. docs/formats.md describes it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hermes_tui import new_files
from hermes_tui.errors import ConfigError, InputError
from hermes_tui.home import yaml_edit, yaml_text
from hermes_tui.home.config import read_text
from hermes_tui.home.locate import Home
from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.job import Job, Option
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.units import parse_time

FORMAT = 1
UNDO_AGE = "undo_older_than"
_COMMANDS = {
    "reclaim": "sessions reclaim",
    "slim": "sessions slim",
    "delete": "sessions delete",
    "files": "files clean",
}
_NOT_FOR_A_POLICY = ("names", "selection", "no_vacuum")
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Policy:
    jobs: Mapping[str, tuple[Job, ...]]  # by key, in the order in which they run
    undo_older_than: str | None = None

    def has(self, key: str) -> bool:
        return bool(self.undo_older_than if key == UNDO_AGE else self.jobs[key])


def policy_path(home: Home) -> Path:
    return home.our_folder / "upkeep.yaml"


def read_policy(home: Home) -> Policy:
    with _naming_the_file(home):
        return _parse(read_text(policy_path(home)))


@contextmanager
def _naming_the_file(home: Home) -> Iterator[None]:
    path = policy_path(home)
    try:
        yield
    except ConfigError as error:
        if str(path) in error.message:
            raise
        raise ConfigError(
            f"{path} cannot be used: {error.message.rstrip('.')}.", error.hint
        ) from None


def _parse(text: str) -> Policy:
    root = yaml_text.compose(text)
    entries = (
        _entries(root, ("version", *_COMMANDS, UNDO_AGE)) if root and root.tag != _NULL else {}
    )
    if "version" in entries and _scalar(entries["version"]) != str(FORMAT):
        raise _problem(entries["version"], f"this hermes-tui reads only version {FORMAT}")
    jobs = {key: tuple(_jobs(key, entries.get(key))) for key in _COMMANDS}
    age = entries.get(UNDO_AGE)
    return Policy(jobs, None if age is None or yaml_text.as_switch(age) is False else _age(age))


def _problem(node: yaml.Node, cause: str) -> ConfigError:
    return ConfigError(f"line {node.start_mark.line + 1}: {cause}")


def _entries(node: yaml.Node, known: tuple[str, ...]) -> dict[str, yaml.Node]:
    """A key may be spelled with dashes, as on the command line."""
    if not isinstance(node, yaml.MappingNode):
        raise _problem(node, f"expected keys, such as {known[0]}")
    entries = {}
    for key, value in node.value:
        name = _scalar(key).replace("-", "_")
        if name not in known:
            raise _problem(key, f"{key.value!r} is not one of {', '.join(known)}")
        if name in entries:
            raise _problem(key, f"{name} is given twice")
        if value.tag == _NULL:
            raise _problem(key, f"{name} has no value")
        entries[name] = value
    return entries


def _scalar(node: yaml.Node) -> str:
    """As it was typed, so that it means what it would on the command line."""
    if not isinstance(node, yaml.ScalarNode):
        raise _problem(node, "expected a single value")
    return str(node.value)


def _switch(node: yaml.Node) -> bool:
    if (answer := yaml_text.as_switch(node)) is None:
        raise _problem(node, "expected true or false")
    return answer


def _age(node: yaml.Node) -> str:
    try:
        parse_time(_scalar(node))
    except InputError as error:
        raise _problem(node, str(error)) from None
    return _scalar(node)


def _jobs(key: str, node: yaml.Node | None) -> Iterator[Job]:
    job = registry.job_for(_COMMANDS[key])
    if node is None:
        yield from [job()] if key == "reclaim" else []
    elif isinstance(node, yaml.ScalarNode):
        yield from [_job(job, node, {})] if _switch(node) else []
    else:
        options = tuple(name for name in job.options() if name not in _NOT_FOR_A_POLICY)
        filters = tuple(name.replace("-", "_") for name in FILTERS if "selection" in job.options())
        for rule in (
            node.value if isinstance(node, yaml.SequenceNode) and key == "delete" else [node]
        ):
            yield _job(job, rule, _entries(rule, (*filters, *options)))


def _job(job: type[Job], rule: yaml.Node, entries: Mapping[str, yaml.Node]) -> Job:
    options = job.options()
    given = {
        name: _option_value(options[name], node)
        for name, node in entries.items()
        if name in options
    }
    filters = {
        name.replace("_", "-"): node for name, node in entries.items() if name not in options
    }
    if filters:
        given["selection"] = Selection(
            filters={name: _filter_value(name, node) for name, node in filters.items()}
        )
    elif "selection" in options and options["selection"].required:
        raise _problem(rule, f"{job.name} needs a filter, such as keep_last: 20")
    return job(**given)


def _option_value(option: Option, node: yaml.Node) -> Any:
    if option.kind == "flag":
        return _switch(node)
    if option.metavar == "AGE":
        return _age(node)
    several = option.kind == "choices" and isinstance(node, yaml.SequenceNode) and node.value
    for choice in several or [node]:
        if _scalar(choice) not in option.choices:
            raise _problem(choice, f"{choice.value!r} is not one of {', '.join(option.choices)}")
    return tuple(map(_scalar, several or [node])) if option.kind == "choices" else _scalar(node)


def _filter_value(name: str, node: yaml.Node) -> str:
    typed = (
        ("yes" if _switch(node) else "no") if FILTERS[name].metavar == "yes|no" else _scalar(node)
    )
    try:
        Selection(filters={name: typed})
    except InputError as error:
        raise _problem(node, str(error).removeprefix("--")) from None
    return typed


def change_policy(home: Home, values: Mapping[str, str | None]) -> None:
    """Set keys to these YAML values, and remove those with None. All other lines stay as the user wrote them."""
    with _naming_the_file(home):
        text = read_text(policy_path(home)) or f"version: {FORMAT}\n"
        for key, literal in values.items():
            text = yaml_edit.with_top_key(
                yaml_edit.with_top_key(text, key.replace("_", "-"), None), key, literal
            )
        _parse(text)
    new_files.write_atomically(policy_path(home).resolve(), [text.encode()])
