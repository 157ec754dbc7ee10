"""Row states on the command line."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from hermes_tui.cli.output import table
from hermes_tui.store.hermes.features import State
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.units import format_bytes

Command = TypeVar("Command", bound=Callable[..., Any])

# "withdrawn" is the name in JSON, and the one that earlier releases took.
_STATES = {state.word: state for state in State} | {state.label: state for state in State}
_USAGE_WORDS = {"withdrawn": "undone", "redundant": "of those, copies"}


def state_option(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--state",
        type=click.Choice(list(_STATES)),
        metavar="live|archived|undone",
        callback=lambda _ctx, _option, typed: _STATES.get(typed),
        help=help,
    )


def show_usage(usage: Usage) -> None:
    rows = [("", "Rows", "Without indexes")]
    for name, tally in usage.as_json().items():
        word = _USAGE_WORDS.get(name, name)
        rows.append((word, f"{tally['rows']:,}", format_bytes(tally["bytes"])))
    table(rows, "<>>", indent="  ")
