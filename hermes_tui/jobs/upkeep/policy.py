"""The user's upkeep policy, <home>/hermes-tui/upkeep.yaml. docs/upkeep.md describes it."""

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
from hermes_tui.jobs.sessions.selection import FILTERS, YES_OR_NO, Selection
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
        if key == UNDO_AGE:
            return self.undo_older_than is not None
        return bool(self.jobs[key])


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
    entries = {}
    if root is not None and root.tag != _NULL:
        entries = _entries(root, ("version", *_COMMANDS, UNDO_AGE))
    if "version" in entries and _scalar(entries["version"]) != str(FORMAT):
        raise _problem(entries["version"], f"this hermes-tui reads only version {FORMAT}")
    jobs = {key: tuple(_jobs(key, entries.get(key))) for key in _COMMANDS}
    age = entries.get(UNDO_AGE)
    if age is None or yaml_text.as_switch(age) is False:
        return Policy(jobs)
    return Policy(jobs, _age(age))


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
    answer = yaml_text.as_switch(node)
    if answer is None:
        raise _problem(node, "expected true or false")
    return answer


def _age(node: yaml.Node) -> str:
    try:
        parse_time(_scalar(node))
    except InputError as error:
        raise _problem(node, str(error)) from None
    return _scalar(node)


def _jobs(key: str, node: yaml.Node | None) -> list[Job]:
    job = registry.job_for(_COMMANDS[key])
    if node is None:
        return [job()] if key == "reclaim" else []
    if isinstance(node, yaml.ScalarNode):
        return [_job(job, node, {})] if _switch(node) else []
    known = [name for name in job.options() if name not in _NOT_FOR_A_POLICY]
    if "selection" in job.options():
        known = [name.replace("-", "_") for name in FILTERS] + known
    rules = node.value if key == "delete" and isinstance(node, yaml.SequenceNode) else [node]
    return [_job(job, rule, _entries(rule, tuple(known))) for rule in rules]


def _job(job: type[Job], rule: yaml.Node, entries: Mapping[str, yaml.Node]) -> Job:
    options = job.options()
    given, filters = {}, {}
    for name, node in entries.items():
        if name in options:
            given[name] = _option_value(options[name], node)
        else:
            filter_name = name.replace("_", "-")
            filters[filter_name] = _filter_value(filter_name, node)
    if filters:
        given["selection"] = Selection(filters=filters)
    elif "selection" in job.required_options():
        raise _problem(rule, f"{job.name} needs a filter, such as keep_last: 20")
    return job(**given)


def _option_value(option: Option, node: yaml.Node) -> Any:
    if option.kind == "flag":
        return _switch(node)
    if option.metavar == "AGE":
        return _age(node)
    if option.kind != "choices":
        return _choice(option, node)
    if isinstance(node, yaml.SequenceNode) and node.value:
        return tuple(_choice(option, item) for item in node.value)
    return (_choice(option, node),)


def _choice(option: Option, node: yaml.Node) -> str:
    if _scalar(node) == "stray_history":
        # Nobody can know today which messages Hermes will fail to store tomorrow.
        raise _problem(node, "stray_history is the only copy of messages, so no policy removes it")
    if _scalar(node) not in option.choices:
        raise _problem(node, f"{node.value!r} is not one of {', '.join(option.choices)}")
    return _scalar(node)


def _filter_value(name: str, node: yaml.Node) -> str:
    typed = _scalar(node)
    if FILTERS[name].metavar == YES_OR_NO:
        typed = "yes" if _switch(node) else "no"
    try:
        Selection(filters={name: typed})
    except InputError as error:
        raise _problem(node, str(error).removeprefix("--")) from None
    return typed


def change_policy(home: Home, values: Mapping[str, str | None]) -> None:
    """Set keys to these YAML values, and remove those with None. No other line changes."""
    with _naming_the_file(home):
        text = read_text(policy_path(home)) or f"version: {FORMAT}\n"
        for key, literal in values.items():
            text = yaml_edit.with_top_key(text, key.replace("_", "-"), None)  # its other spelling
            text = yaml_edit.with_top_key(text, key, literal)
        _parse(text)
    new_files.write_atomically(policy_path(home).resolve(), [text.encode()])
