"""Make a command of a job, from its fields."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.filters import filter_options, selection_from
from hermes_tui.cli.invocation import Count
from hermes_tui.cli.job_running import run_in_every_profile, run_job
from hermes_tui.jobs.engine.job import Job, Option


def job_flags() -> list[click.Parameter]:
    """The keyword arguments of `run_job`."""
    return [
        click.Option(["--dry-run"], is_flag=True, help="Only show what would change."),
        click.Option(["-y", "--yes"], is_flag=True, help="Do not ask."),
        click.Option(
            ["--assume-stopped"],
            is_flag=True,
            help="Vouch that Hermes is stopped, where we cannot tell.",
        ),
        click.Option(
            ["--restart-gateway"], is_flag=True, help="Stop the gateway for the part that needs it."
        ),
        click.Option(
            ["--scratch"],
            metavar="DIR",
            type=click.Path(
                exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path
            ),
            help="Build the temporary copy of a VACUUM there.",
        ),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
    ]


def command_for(name: str, job: type[Job]) -> click.Command:
    def invoke(**given: Any) -> None:
        all_profiles = given.pop("all_profiles", False)
        if all_profiles and (given.get("selection") or given.get("names")):
            raise click.UsageError(
                "Ids belong to one profile, so they cannot go with --all-profiles."
            )
        if "selection" in job.options():
            given["selection"] = selection_from(
                given, given["selection"], required=job.options()["selection"].required
            )
        options = {option: given.pop(option) for option in job.options()}
        (run_in_every_profile if all_profiles else run_job)(job(**options), **given)

    own = [
        parameter
        for field, option in job.options().items()
        for parameter in _parameters(field, option)
    ]
    own += [
        click.Option(["--all-profiles"], is_flag=True, help="In every profile, with one preview.")
    ] * job.for_all_profiles
    return click.Command(name, callback=invoke, params=[*own, *job_flags()], help=job.__doc__)


def _parameters(field: str, option: Option) -> Iterator[click.Parameter]:
    flag = f"--{field.replace('_', '-')}"
    match option.kind:
        case "flag":
            yield click.Option([flag], is_flag=True, help=option.help)
        case "count":
            yield click.Option([flag], type=Count(), help=option.help)
        case "text":
            yield click.Option([flag], metavar=option.metavar, help=option.help)
        case "choice" | "choices":
            yield click.Option(
                [flag],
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
            yield from filter_options() if option.kind == "selection" else ()
