"""The options that choose sessions."""

from typing import Any

import click

from hermes_tui.errors import InputError
from hermes_tui.jobs.sessions.selection import FILTERS, YES_OR_NO, Selection


def filter_options() -> list[click.Parameter]:
    options: list[click.Parameter] = []
    for name, known in FILTERS.items():
        settings: dict[str, Any] = {"metavar": known.metavar, "help": f"{known.help}."}
        if known.metavar == YES_OR_NO:  # on its own, the option means yes
            settings |= {"is_flag": False, "flag_value": "yes", "metavar": f"[{YES_OR_NO}]"}
        options.append(click.Option([f"--{name}"], **settings))
    return options


def selection_from(
    given: dict[str, Any], names: tuple[str, ...] = (), *, required: bool
) -> Selection | None:
    """Takes the filters out of `given`."""
    typed = {}
    for name in FILTERS:
        value = given.pop(name.replace("-", "_"))
        if value is not None:
            typed[name] = value
    if not (required or names or typed):
        return None
    try:
        return Selection(names, typed)
    except InputError as error:
        raise click.UsageError(str(error)) from None
