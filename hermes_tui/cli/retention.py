"""The commands that archive and delete sessions."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from hermes_tui.cli.job_command import Command, job_command, no_undo, no_vacuum, show_items, show_skips, some_ids
from hermes_tui.cli.output import emit_json, paragraph, say, wait_for
from hermes_tui.cli.root import json_option, sessions, workspace
from hermes_tui.errors import InputError
from hermes_tui.jobs.engine.reports import Options
from hermes_tui.jobs.sessions.selection import FILTERS, Selection
from hermes_tui.progress import Progress

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job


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
    from hermes_tui.jobs.sessions.archive import Archive

    return Archive(workspace(), selection, options)


@sessions.command()
@job_command
@selecting
def unarchive(options: Options, selection: Selection) -> "Job":
    """Show archived sessions in Hermes's lists again."""
    from hermes_tui.jobs.sessions.archive import Unarchive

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
    from hermes_tui.jobs.sessions.delete import Delete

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
    from hermes_tui.jobs.sessions.retention import Retention
    from hermes_tui.store.sizes.space import Space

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
    show_items(found.due, None)
    show_skips(tuple(found.skipped))
    say(f"To change it: hermes-tui config set sessions.auto_prune {'false' if found.enabled else 'true'}")
