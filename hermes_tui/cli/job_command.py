"""What all job commands share: their flags, the preview, the question and the receipt."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for
from hermes_tui.cli.root import json_option
from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Receipt, Skip, skips_by_reason
from hermes_tui.units import format_bytes

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job

Command = Callable[..., Any]

_ITEMS_SHOWN = 15
no_undo = click.option("--no-undo", is_flag=True, help="Write no undo file.")
no_vacuum = click.option("--no-vacuum", is_flag=True, help="Leave the freed pages in the file, for a later optimize.")
some_ids = click.argument("names", metavar="[ID...]", nargs=-1, shell_complete=complete.session_ids)


def job_command(make_job: Callable[..., "Job | None"]) -> Command:
    """Adds the flags that all jobs share, and carries out the job that the function returns."""

    @click.option("--dry-run", is_flag=True, help="Only show what would change.")
    @click.option("-y", "--yes", is_flag=True, help="Do not ask.")
    @click.option("--assume-stopped", is_flag=True, help="Vouch that Hermes is stopped, where we cannot tell.")
    @json_option
    @wraps(make_job)
    def command(dry_run: bool, yes: bool, assume_stopped: bool, as_json: bool, **rest: Any) -> None:
        undo, vacuum = (not rest.pop(flag, False) for flag in ("no_undo", "no_vacuum"))
        options = Options(undo, vacuum, assume_stopped, previewed=dry_run or not yes)
        if job := make_job(options, **rest):
            _carry_out(job, dry_run=dry_run, yes=yes, as_json=as_json)

    return command


def _can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _carry_out(job: "Job", *, dry_run: bool, yes: bool, as_json: bool) -> None:
    if not dry_run:
        job.workspace.check_writable()
        if not yes and not _can_ask():
            raise RefusedError("There is no terminal to ask on.", "Pass --yes to go ahead, or --dry-run to preview.")
    plan = wait_for(job.plan(recover=not dry_run), job.progress)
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
    try:
        wait_for(job.run(), job.progress)
    except HermesTuiError:
        if (receipt := job.receipt()).rows or receipt.undo_name:
            _show_receipt(receipt, as_json)
        raise
    _show_receipt(job.receipt(), as_json)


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
