"""Make a command of a job: its options, the preview, the question and the receipt."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.context import Count, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for
from hermes_tui.errors import HermesTuiError, InputError, RefusedError
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, Option
from hermes_tui.jobs.engine.reports import Item, Plan, Receipt, skips_by_reason
from hermes_tui.jobs.engine.run import Run, make_plan
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.progress import Progress
from hermes_tui.store.change import Skip
from hermes_tui.units import format_bytes

_ITEMS_SHOWN = 15


def job_flags() -> list[click.Parameter]:
    """The keyword arguments of `run_job`."""
    return [
        click.Option(["--dry-run"], is_flag=True, help="Only show what would change."),
        click.Option(["-y", "--yes"], is_flag=True, help="Do not ask."),
        click.Option(["--assume-stopped"], is_flag=True, help="Vouch that Hermes is stopped, where we cannot tell."),
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
    ]


def command_for(name: str, job: type[Job]) -> click.Command:
    def invoke(**given: Any) -> None:
        if "selection" in job.options():
            typed = {name: value for name in FILTERS if (value := given.pop(name.replace("-", "_"))) is not None}
            try:
                given["selection"] = Selection(given["selection"], typed)
            except InputError as error:
                raise click.UsageError(str(error)) from None
        options = {option: given.pop(option) for option in job.options()}
        run_job(job(**options), **given)

    own = [parameter for field, option in job.options().items() for parameter in _parameters(field, option)]
    return click.Command(name, callback=invoke, params=[*own, *job_flags()], help=job.__doc__)


def _parameters(field: str, option: Option) -> Iterator[click.Parameter]:
    flag = f"--{field.replace('_', '-')}"
    if option.kind == "flag":
        yield click.Option([flag], is_flag=True, help=option.help)
    elif option.kind == "count":
        yield click.Option([flag], type=Count(), help=option.help)
    elif option.kind == "folder":
        yield click.Argument([field], metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
    else:
        required = option.kind == "required ids"
        shown = "ID..." if required else "[ID...]"
        yield click.Argument([field], metavar=shown, nargs=-1, required=required, shell_complete=complete.session_ids)
    if option.kind == "selection":
        yield from (click.Option([f"--{name}"], metavar=f.metavar, help=f"{f.help}.") for name, f in FILTERS.items())


def _can_ask() -> bool:
    # Python has None for a stream that was closed when it started.
    return all(stream and not stream.closed and stream.isatty() for stream in (sys.stdin, sys.stderr))


def run_job(job: Job, *, dry_run: bool, yes: bool, assume_stopped: bool, as_json: bool) -> None:
    opened, progress = workspace(), Progress()
    if not dry_run:
        opened.check_writable()
        if not yes and not _can_ask():
            raise RefusedError("There is no terminal to ask on.", "Pass --yes to go ahead, or --dry-run to preview.")

    async def planning() -> Plan:
        found = await Inspection.begin(opened, progress, assume_stopped=assume_stopped, previewed=dry_run or not yes)
        return await make_plan(job, found, recover=not dry_run)

    plan = wait_for(planning(), progress)
    if dry_run:
        emit_json(plan.as_json()) if as_json else _show_plan(plan, every_item=True)
        return
    if plan.blockers:
        raise plan.blockers[0]
    if plan.question and not yes:
        _show_plan(plan, err=True)
        if not click.confirm(f"\n{plan.question}", default=False, err=True):
            raise RefusedError("Nothing was changed.")
    else:
        for warning in plan.warnings:
            paragraph(f"Warning: {warning}", err=True)
    run = Run(opened, plan, progress)
    try:
        wait_for(run.run(), progress)
    except HermesTuiError:
        if (receipt := run.receipt()).rows or receipt.undo_name:
            _show_receipt(receipt, as_json)
        raise
    _show_receipt(run.receipt(), as_json)


def show_items(items: tuple[Item, ...] | list[Item], most: int | None, *, err: bool = False) -> None:
    rows = [(item.id, f"{item.rows:,}", format_bytes(item.bytes), item.label) for item in items[:most]]
    if rows:
        table([("", "Rows", "Bytes", ""), *rows], "<>><", indent="  ", err=err)
    if len(rows) < len(items):
        say(f"  and {len(items) - len(rows):,} more; --dry-run lists them all", err=err)


def show_skips(skipped: tuple[Skip, ...], *, err: bool = False) -> None:
    for line in skips_by_reason(skipped):
        paragraph(line, "Skipped ", "  ", err=err)


def _show_plan(plan: Plan, *, every_item: bool = False, err: bool = False) -> None:
    paragraph(plan.summary, err=err)
    show_items(plan.items, None if every_item else _ITEMS_SHOWN, err=err)
    show_skips(plan.skipped, err=err)
    for name, value in plan.facts():
        paragraph(value, f"{name + ':':<13}", " " * 13, err=err)
    for text in (*plan.notes, *(f"Warning: {w}" for w in plan.warnings), *(f"Blocked: {b}" for b in plan.blockers)):
        paragraph(text, err=err)


def _show_receipt(receipt: Receipt, as_json: bool) -> None:
    if as_json:
        emit_json(receipt.as_json())
        return
    paragraph(receipt.summary)
    show_skips(receipt.skipped)
    for name, value in receipt.facts():
        say(f"{name + ':':<13}{value}")
    for note in receipt.notes:
        paragraph(note)
    if receipt.undo_name:
        say("To take it back: hermes-tui undo")
