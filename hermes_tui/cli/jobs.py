"""The commands that look after the store without removing a session."""

from typing import TYPE_CHECKING

import click

from hermes_tui.cli import complete
from hermes_tui.cli.config import Count
from hermes_tui.cli.job_command import job_command, no_undo, no_vacuum, some_ids
from hermes_tui.cli.output import emit_json, say, wait_for
from hermes_tui.cli.root import json_option, main, sessions, workspace
from hermes_tui.jobs.engine.reports import Options
from hermes_tui.progress import Progress

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job


@sessions.command()
@job_command
def optimize(options: Options) -> "Job":
    """Merge the search indexes, VACUUM and empty the WAL. Deletes no row."""
    from hermes_tui.jobs.shrink.optimize import Optimize

    return Optimize(workspace(), options)


@sessions.command("optimize-storage")
@job_command
@no_vacuum
def optimize_storage(options: Options) -> "Job":
    """Move an old search index to the compact layout. Deletes no row."""
    from hermes_tui.jobs.shrink.optimize_storage import OptimizeStorage

    return OptimizeStorage(workspace(), options)


@sessions.command()
@job_command
@some_ids
@no_undo
@no_vacuum
def reclaim(options: Options, names: tuple[str, ...]) -> "Job":
    """Delete redundant copies and return their space. Loses no message."""
    from hermes_tui.jobs.shrink.reclaim import Reclaim

    return Reclaim(workspace(), names, options)


@sessions.command("clean-up")
@job_command
@click.option("--with-index", is_flag=True, help="Include optimize-storage, which narrows Hermes's search.")
@no_undo
def clean_up(options: Options, with_index: bool) -> "Job":
    """Run the lossless jobs that are worth running, with one VACUUM."""
    from hermes_tui.jobs.shrink.clean_up import CleanUp

    return CleanUp(workspace(), options, with_index=with_index)


@sessions.command()
@json_option
def recover(as_json: bool) -> None:
    """Roll back a write that a killed program left half done."""
    from hermes_tui.jobs.engine.job import recover_journal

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
    from hermes_tui.jobs.sessions.prune import PruneSessions

    return PruneSessions(workspace(), names, options, thresholds)
