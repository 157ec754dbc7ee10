"""undo."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hermes_tui.cli import complete
from hermes_tui.cli.job_command import job_command
from hermes_tui.cli.output import emit_json, say, table
from hermes_tui.cli.root import main, workspace
from hermes_tui.jobs.engine.reports import Options
from hermes_tui.units import format_bytes, format_time, iso_time

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job


@main.command()
@job_command
@click.argument("name", required=False, shell_complete=complete.undo_names)
@click.option("--list", "listing", is_flag=True, help="List the undo files.")
@click.option("--discard", is_flag=True, help="Delete the undo file NAME for good.")
@click.option(
    "--into",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Unpack the delete NAME into a new home, and leave this store alone.",
)
def undo(options: Options, name: str | None, listing: bool, discard: bool, into: Path | None) -> "Job | None":
    """Take back a reclaim, delete or prune: the newest, or NAME."""
    from hermes_tui.jobs.undo.discard import Discard
    from hermes_tui.jobs.undo.undo import Undo
    from hermes_tui.jobs.undo.undo_files import undo_files
    from hermes_tui.jobs.undo.unpack import Unpack

    if listing + discard + bool(into) > 1:
        raise click.UsageError("Give only one of --list, --discard and --into.")
    if (discard or into) and not name:
        raise click.UsageError("That needs the NAME of an undo file; --list shows them.")
    if name and into:
        return Unpack(workspace(), name, into, options)
    if not listing:
        return Discard(workspace(), name, options) if name and discard else Undo(workspace(), name, options)
    files = undo_files(workspace())
    if click.get_current_context().params["as_json"]:
        emit_json([
            {"name": f.name, "job": f.job, "created": iso_time(f.created), "bytes": f.bytes, "rows": f.rows}
            | {"undone": f.undone, "unrestored": f.unrestored, "problem": f.problem or None}
            for f in files
        ])  # fmt: skip
    elif files:
        rows = [(f.name, format_time(f.created), f"{f.rows:,}", format_bytes(f.bytes), f.status) for f in files]
        table([("Name", "Date", "Rows", "Size", ""), *rows], "<<>><")
    else:
        say("There are no undo files.")
    return None
