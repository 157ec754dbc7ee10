"""sessions retention: Hermes's own deleting of old sessions."""

import click

from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.job_running import show_items, show_skips
from hermes_tui.cli.output import emit_json, paragraph, say, wait_for
from hermes_tui.jobs.sessions.retention import Retention
from hermes_tui.progress import Progress
from hermes_tui.store.sizes.space import Space


@click.command("prune", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("anything", nargs=-1)
def no_such_prune(anything: tuple[str, ...]) -> None:
    """Hermes has a command of this name that deletes sessions, which is not what prune means here."""
    raise click.UsageError(
        "There is no `sessions prune`. To shorten old tool results, use `hermes-tui prune ID`; "
        "to delete old sessions, `hermes-tui sessions delete`."
    )


@click.command()
@json_option
def retention(as_json: bool) -> None:
    """Show whether Hermes's own auto-prune is on, and what it would delete."""
    opened, progress = workspace(), Progress()
    found = Retention.of(
        wait_for(opened.config()),
        wait_for(Space.measure(opened.store, progress, copies=False), progress),
    )
    if as_json:
        due = [
            {"session_id": item.id, "rows": item.rows, "bytes": item.bytes} for item in found.due
        ]
        skipped = [skip._asdict() for skip in found.skipped]
        emit_json(
            {
                "auto_prune": found.enabled,
                "retention_days": found.days,
                "due": due,
                "skipped": skipped,
            }
        )
        return
    paragraph(str(found))
    show_items(found.due, None)
    show_skips(found.skipped)
    if found.enabled and found.due:
        say("To copy them to cold storage first: hermes-tui sessions keep")
    say(
        f"To change it: hermes-tui config set sessions.auto_prune {'false' if found.enabled else 'true'}"
    )
