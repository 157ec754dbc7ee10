"""Shell completion for session ids, config keys and undo files."""

import asyncio
from collections.abc import Callable
from functools import wraps

import click

from hermes_tui.cli.invocation import workspace
from hermes_tui.errors import HermesTuiError
from hermes_tui.home.settings import DEFAULTS
from hermes_tui.store.tables import sessions

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(candidates: Callable[[click.Context, str], list[str]]) -> Completer:
    @wraps(candidates)
    def complete(ctx: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        try:
            words = candidates(ctx, typed)
        except (HermesTuiError, OSError):
            return []
        return [word for word in words if word.startswith(typed) and word.isprintable()]

    return complete


@_completer
def session_ids(ctx: click.Context, typed: str) -> list[str]:
    store = workspace(ctx).store
    matching = asyncio.run(store.read(sessions.starting_with, typed, 200))
    return [session.id for session in matching]


@_completer
def config_keys(_ctx: click.Context, _typed: str) -> list[str]:
    return list(DEFAULTS)


@_completer
def undo_names(ctx: click.Context, _typed: str) -> list[str]:
    from hermes_tui.jobs.undo.undo_files import undo_files

    return [info.name for info in undo_files(workspace(ctx))]
