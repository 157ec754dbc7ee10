"""undo, and sessions recover."""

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
    if listing + discard + bool(into) > 1:
        raise click.UsageError("Give only one of --list, --discard and --into.")
    if listing:
        _list_undo_files(flags["as_json"])
    elif not (discard or into):
        run_job(Undo(name), **flags)
    elif name:
        run_job(Unpack(name, into) if into else Discard(name), **flags)
    else:
        raise click.UsageError("That needs the NAME of an undo file; --list shows them.")


def _list_undo_files(as_json: bool) -> None:
    files = undo_files(workspace())
    if as_json:
        emit_json([
            {"name": f.name, "job": f.job, "created": iso_time(f.created), "bytes": f.bytes, "rows": f.rows}
            | {"undone": f.undone, "unrestored": f.unrestored, "problem": f.problem or None}
            for f in files
        ])  # fmt: skip
    elif files:
        rows = [
            (f.name, format_time(f.created), f"{f.rows:,}", format_bytes(f.bytes), f.status)
            for f in files
        ]
        table([("Name", "Date", "Rows", "Size", ""), *rows], "<<>><")
    else:
        say("There are no undo files.")


@click.command()
@json_option
def recover(as_json: bool) -> None:
    """Roll back a write that a killed program left half done."""
    recovered = wait_for(recover_journal(workspace()), Progress("Rolling back"))
    if as_json:
        emit_json({"recovered": recovered})
    else:
        say("Rolled the unfinished write back." if recovered else "The store has no hot journal.")
