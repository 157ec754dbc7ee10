"""The undo and recover commands."""

from pathlib import Path

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.job_command import job_flags
from hermes_tui.cli.job_running import run_job
from hermes_tui.cli.output import emit_json, say, table, wait_for
from hermes_tui.jobs.engine.planning import recover_journal
from hermes_tui.jobs.undo.discard import Discard
from hermes_tui.jobs.undo.undo import Undo
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.jobs.undo.unpack import Unpack
from hermes_tui.progress import Progress
from hermes_tui.store.ours.undo_file import UndoInfo
from hermes_tui.units import format_bytes, format_time, iso_time


@click.command(params=job_flags())
@click.argument("name", required=False, shell_complete=complete.undo_names)
@click.option("--list", "listing", is_flag=True, help="List the undo files.")
@click.option("--discard", is_flag=True, help="Delete the undo file NAME for good.")
@click.option(
    "--into",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Unpack the delete NAME into a new home, and leave this store alone.",
)
def undo(name: str | None, listing: bool, discard: bool, into: Path | None, **flags: bool) -> None:
    """Take back a job: the newest, or NAME."""
    if [listing, discard, into is not None].count(True) > 1:
        raise click.UsageError("Give only one of --list, --discard and --into.")
    if listing:
        _list_undo_files(flags["as_json"])
    elif not (discard or into):
        run_job(Undo(name), **flags)
    elif not name:
        raise click.UsageError("That needs the NAME of an undo file; --list shows them.")
    elif into:
        run_job(Unpack(name, into), **flags)
    else:
        run_job(Discard(name), **flags)


def _list_undo_files(as_json: bool) -> None:
    files = undo_files(workspace())
    if as_json:
        emit_json([_as_json(file) for file in files])
    elif files:
        table([("Name", "Date", "Rows", "Size", ""), *map(_as_line, files)], "<<>><")
    else:
        say("There are no undo files.")


def _as_json(file: UndoInfo) -> dict[str, object]:
    return {
        "name": file.name,
        "job": file.job,
        "created": iso_time(file.created),
        "bytes": file.bytes,
        "rows": file.rows,
        "undone": file.undone,
        "unrestored": file.unrestored,
        "problem": file.problem or None,
    }


def _as_line(file: UndoInfo) -> tuple[str, ...]:
    date = format_time(file.created)
    return file.name, date, f"{file.rows:,}", format_bytes(file.bytes), file.status


@click.command()
@json_option
def recover(as_json: bool) -> None:
    """Roll back a write that a killed program left half done."""
    recovered = wait_for(recover_journal(workspace()), Progress("Rolling back"))
    if as_json:
        emit_json({"recovered": recovered})
    elif recovered:
        say("Rolled the unfinished write back.")
    else:
        say("The store has no hot journal.")
