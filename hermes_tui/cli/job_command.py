"""Make a command of a job, from its fields."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.filters import filter_options, selection_from
from hermes_tui.cli.invocation import Count
from hermes_tui.cli.job_running import run_job
from hermes_tui.jobs.engine.job import Job, Option


def job_flags(*, asks: bool = True, may_need_store_alone: bool = False) -> list[click.Parameter]:
    """The keyword arguments of `run_job`. Every job takes them all, but shows those that matter."""
    folder = click.Path(
        exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path
    )
    return [
        click.Option(["--dry-run"], is_flag=True, help="Only show what would change."),
        click.Option(["-y", "--yes"], is_flag=True, help="Do not ask.", hidden=not asks),
        click.Option(
            ["--restart-gateway"],
            is_flag=True,
            help="Stop the gateway for the part that needs it.",
            hidden=not may_need_store_alone,
        ),
        click.Option(
            ["--assume-stopped"],
            is_flag=True,
            help="Vouch that Hermes is stopped, where we cannot tell.",
            hidden=not may_need_store_alone,
        ),
        click.Option(
            ["--scratch"],
            metavar="DIR",
            type=folder,
            help="Build the temporary copy of a VACUUM there.",
            hidden=not may_need_store_alone,
        ),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
    ]


def command_for(name: str, job: type[Job]) -> click.Command:
    options = job.options()

    def invoke(**given: Any) -> None:
        if given.get("all_profiles") and (given.get("selection") or given.get("names")):
            raise click.UsageError(
                "Ids belong to one profile, so they cannot go with --all-profiles."
            )
        if "selection" in options:
            is_required = options["selection"].required
            given["selection"] = selection_from(given, given["selection"], required=is_required)
        values = {field: given.pop(field) for field in options}
        run_job(job(**values), **given)

    parameters: list[click.Parameter] = []
    for field, option in options.items():
        parameters += _parameters(field, option)
    if job.for_all_profiles:
        purpose = "In every profile, with one preview."
        parameters.append(click.Option(["--all-profiles"], is_flag=True, help=purpose))
    may_need_store_alone = job.may_need_store_alone or "no_vacuum" in options
    parameters += job_flags(asks=job.asks, may_need_store_alone=may_need_store_alone)
    return click.Command(name, callback=invoke, params=parameters, help=job.__doc__)


def _parameters(field: str, option: Option) -> Iterator[click.Parameter]:
    # A field whose name would be a keyword of Python's ends with an underscore.
    names = [f"--{field.rstrip('_').replace('_', '-')}", field]
    match option.kind:
        case "flag":
            yield click.Option(names, is_flag=True, help=option.help)
        case "count":
            yield click.Option(names, type=Count(), help=option.help)
        case "text":
            yield click.Option(names, metavar=option.metavar, help=option.help)
        case "choice" | "choices":
            yield click.Option(
                names,
                type=click.Choice(option.choices),
                multiple=option.kind == "choices",
                help=option.help,
            )
        case "argument":
            yield click.Argument([field], metavar=option.metavar)
        case "folder":
            yield click.Argument(
                [field],
                metavar="[DIR]",
                required=False,
                type=click.Path(file_okay=False, path_type=Path),
            )
        case "paths":
            yield click.Argument(
                [field], metavar="[PATH...]", nargs=-1, type=click.Path(path_type=Path)
            )
        case "ids" | "selection":
            required = option.required and option.kind == "ids"
            shown = "ID..." if required else "[ID...]"
            yield click.Argument(
                [field],
                metavar=shown,
                nargs=-1,
                required=required,
                shell_complete=complete.session_ids,
            )
            if option.kind == "selection":
                yield from filter_options()
