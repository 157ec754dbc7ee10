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
    """Hermes's command of this name deletes sessions, which is not what prune means here."""
    raise click.UsageError(
        "There is no `sessions prune`. To shorten old tool results, use `hermes-tui prune ID`; "
        "to delete old sessions, `hermes-tui delete`."
    )


@click.command()
@json_option
def retention(as_json: bool) -> None:
    """Show whether Hermes's auto-delete is on, and what it would delete."""
    opened, progress = workspace(), Progress()
    config = wait_for(opened.config())
    space = wait_for(Space.measure(opened.store, progress), progress)
    rule = Retention.of(config, space)
    if as_json:
        emit_json(_as_json(rule))
        return
    paragraph(str(rule))
    show_items(rule.due, None)
    show_skips(rule.skipped)
    if rule.enabled and rule.due:
        say("To copy them to cold storage first: hermes-tui keep")
    opposite = "false" if rule.enabled else "true"
    say(f"To change it: hermes-tui config set sessions.auto_prune {opposite}")


def _as_json(rule: Retention) -> dict[str, object]:
    due = [{"session_id": item.id, "rows": item.rows, "bytes": item.bytes} for item in rule.due]
    return {
        "auto_prune": rule.enabled,
        "retention_days": rule.days,
        "due": due,
        "skipped": [skip._asdict() for skip in rule.skipped],
    }
