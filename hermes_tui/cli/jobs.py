"""The commands that change the store. All of them preview, ask, run and give a receipt the same way."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from hermes_tui.cli import complete
from hermes_tui.cli.config import Count
from hermes_tui.cli.output import emit_json, paragraph, say, table, wait_for
from hermes_tui.cli.root import json_option, main, sessions, workspace
from hermes_tui.errors import HermesTuiError, InputError, RefusedError
from hermes_tui.jobs.reports import Item, Options, Plan, Receipt, Skip, skips_by_reason
from hermes_tui.jobs.selection import FILTERS, Selection
from hermes_tui.progress import Progress
from hermes_tui.units import format_bytes, format_time, iso_time

if TYPE_CHECKING:
    from hermes_tui.jobs.base import Job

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
        options = Options(not rest.pop("no_undo", False), not rest.pop("no_vacuum", False), assume_stopped)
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


def _show_items(items: tuple[Item, ...] | list[Item], most: int | None, *, err: bool = False) -> None:
    rows = [(item.id, f"{item.rows:,}", format_bytes(item.bytes), item.label) for item in items[:most]]
    if rows:
        table([("", "Rows", "Bytes", ""), *rows], "<>><", indent="  ", err=err)
    if len(rows) < len(items):
        say(f"  and {len(items) - len(rows):,} more; --dry-run lists them all", err=err)


def _show_skips(skipped: tuple[Skip, ...], *, err: bool = False) -> None:
    for line in skips_by_reason(skipped):
        paragraph(line, "Skipped ", "  ", err=err)


def _show_plan(plan: Plan, *, every_item: bool = False, err: bool = False) -> None:
    paragraph(plan.summary, err=err)
    _show_items(plan.items, None if every_item else _ITEMS_SHOWN, err=err)
    _show_skips(plan.skipped, err=err)
    for name, value in plan.facts():
        paragraph(value, f"{name + ':':<13}", " " * 13, err=err)
    for text in (*plan.notes, *(f"Warning: {w}" for w in plan.warnings), *(f"Blocked: {b}" for b in plan.blockers)):
        paragraph(text, err=err)


def _show_receipt(receipt: Receipt, as_json: bool) -> None:
    if as_json:
        emit_json(receipt.as_json())
        return
    paragraph(receipt.summary)
    _show_skips(receipt.skipped)
    for name, value in receipt.facts():
        say(f"{name + ':':<13}{value}")
    for note in receipt.notes:
        paragraph(note)
    if receipt.undo_name:
        say("To take it back: hermes-tui undo")


@sessions.command()
@job_command
def optimize(options: Options) -> "Job":
    """Merge the search indexes, VACUUM and empty the WAL. Deletes no row."""
    from hermes_tui.jobs.optimize import Optimize

    return Optimize(workspace(), options)


@sessions.command("optimize-storage")
@job_command
@no_vacuum
def optimize_storage(options: Options) -> "Job":
    """Move an old search index to the compact layout. Deletes no row."""
    from hermes_tui.jobs.optimize_storage import OptimizeStorage

    return OptimizeStorage(workspace(), options)


@sessions.command()
@job_command
@some_ids
@no_undo
@no_vacuum
def reclaim(options: Options, names: tuple[str, ...]) -> "Job":
    """Delete redundant copies and return their space. Loses no message."""
    from hermes_tui.jobs.reclaim import Reclaim

    return Reclaim(workspace(), names, options)


@sessions.command("clean-up")
@job_command
@click.option("--with-index", is_flag=True, help="Include optimize-storage, which narrows Hermes's search.")
@no_undo
def clean_up(options: Options, with_index: bool) -> "Job":
    """Run the lossless jobs that are worth running, with one VACUUM."""
    from hermes_tui.jobs.clean_up import CleanUp

    return CleanUp(workspace(), options, with_index=with_index)


def selecting(make_job: Callable[[Options, Selection], "Job"]) -> Command:
    @wraps(make_job)
    def command(options: Options, names: tuple[str, ...], **given: Any) -> "Job":
        typed = {name: value for name in FILTERS if (value := given.pop(name.replace("-", "_"))) is not None}
        try:
            selection = Selection(names, typed, **given)
        except InputError as error:
            raise click.UsageError(str(error)) from None
        return make_job(options, selection)

    for name, known in reversed(FILTERS.items()):
        command = click.option(f"--{name}", metavar=known.metavar, help=f"{known.help}.")(command)
    return some_ids(command)


include_pinned = click.option("--include-pinned", is_flag=True, help="Do not skip pinned sessions.")


@sessions.command()
@job_command
@selecting
@include_pinned
def archive(options: Options, selection: Selection) -> "Job":
    """Hide sessions from Hermes's lists. Frees nothing."""
    from hermes_tui.jobs.archive import Archive

    return Archive(workspace(), selection, options)


@sessions.command()
@job_command
@selecting
def unarchive(options: Options, selection: Selection) -> "Job":
    """Show archived sessions in Hermes's lists again."""
    from hermes_tui.jobs.archive import Unarchive

    return Unarchive(workspace(), selection, options)


@sessions.command(epilog="\b\nExample:\n  hermes-tui sessions delete --source cron --older-than 30d --dry-run")
@job_command
@selecting
@include_pinned
@click.option("--include-archived", is_flag=True, help="Let filters match archived sessions too.")
@no_undo
@no_vacuum
def delete(options: Options, selection: Selection) -> "Job":
    """Delete sessions by id or by filter, keeping them in an undo file."""
    from hermes_tui.jobs.delete import Delete

    return Delete(workspace(), selection, options)


@sessions.command("prune", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("anything", nargs=-1)
def no_such_prune(anything: tuple[str, ...]) -> None:
    """Hermes has a command of this name that deletes sessions, which is not what prune means here."""
    raise click.UsageError(
        "There is no `sessions prune`. To shorten old tool results, use `hermes-tui prune ID`; "
        "to delete old sessions, `hermes-tui sessions delete`."
    )


@sessions.command()
@json_option
def retention(as_json: bool) -> None:
    """Show whether Hermes's own auto-prune is on, and what it would delete."""
    from hermes_tui.jobs.retention import Retention
    from hermes_tui.store.space import Space

    opened, progress = workspace(), Progress()
    found = Retention.of(
        wait_for(opened.config()), wait_for(Space.measure(opened.store, progress, copies=False), progress)
    )
    if as_json:
        due = [{"session_id": item.id, "rows": item.rows, "bytes": item.bytes} for item in found.due]
        skipped = [skip._asdict() for skip in found.skipped]
        emit_json({"auto_prune": found.enabled, "retention_days": found.days, "due": due, "skipped": skipped})
        return
    paragraph(str(found))
    _show_items(found.due, None)
    _show_skips(tuple(found.skipped))
    say(f"To change it: hermes-tui config set sessions.auto_prune {'false' if found.enabled else 'true'}")


@sessions.command()
@json_option
def recover(as_json: bool) -> None:
    """Roll back a write that a killed program left half done."""
    from hermes_tui.jobs.base import recover_journal

    recovered = wait_for(recover_journal(workspace()), Progress("Rolling back"))
    if as_json:
        emit_json({"recovered": recovered})
    else:
        say("Rolled the unfinished write back." if recovered else "The store has no hot journal.")


@main.command()
@job_command
@click.argument("names", metavar="ID...", nargs=-1, required=True, shell_complete=complete.session_ids)
@click.option("--min-result-chars", type=Count(), help="Prune results longer than this.")
@click.option("--min-reclaim-tokens", type=Count(), help="Do nothing unless this many tokens are saved.")
@no_undo
def prune(options: Options, names: tuple[str, ...], **thresholds: int | None) -> "Job":
    """Replace a session's old tool results with stubs, in place.

    This shrinks the model's context, not the file. It runs now, whatever the trigger and the rearm mark say.
    """
    from hermes_tui.jobs.prune import PruneSessions

    return PruneSessions(workspace(), names, options, thresholds)


@main.command()
@job_command
@click.argument("name", required=False, shell_complete=complete.undo_names)
@click.option("--list", "listing", is_flag=True, help="List the undo files.")
@click.option("--discard", is_flag=True, help="Delete the undo file NAME for good.")
def undo(options: Options, name: str | None, listing: bool, discard: bool) -> "Job | None":
    """Take back a reclaim, delete or prune: the newest, or NAME."""
    from hermes_tui.jobs.discard import Discard
    from hermes_tui.jobs.undo import Undo, undo_files

    if discard and name is None:
        raise click.UsageError("--discard needs the NAME of an undo file; --list shows them.")
    if not listing:
        return Discard(workspace(), name, options) if name and discard else Undo(workspace(), name, options)
    files = undo_files(workspace())
    if click.get_current_context().params["as_json"]:
        emit_json([
            {"name": f.name, "job": f.job, "created": iso_time(f.created), "bytes": f.bytes, "rows": f.rows}
            | {"undone": f.undone, "problem": f.problem or None}
            for f in files
        ])  # fmt: skip
    elif files:
        rows = [(f.name, format_time(f.created), f"{f.rows:,}", format_bytes(f.bytes), f.status) for f in files]
        table([("Name", "Date", "Rows", "Size", ""), *rows], "<<>><")
    else:
        say("There are no undo files.")
    return None
