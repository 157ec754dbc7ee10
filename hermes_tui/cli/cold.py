"""The cold command: what cold storage holds, and discarding it."""

from typing import Any

import click

from hermes_tui.cli.invocation import workspace
from hermes_tui.cli.job_command import job_flags
from hermes_tui.cli.job_running import run_job
from hermes_tui.cli.output import emit_json, say, table, wait_for
from hermes_tui.jobs.cold.discard import DiscardSessions
from hermes_tui.jobs.cold.listing import ColdEntry, list_cold_storage
from hermes_tui.units import format_time, iso_time


@click.command(params=job_flags())
@click.argument("names", metavar="[ID...]", nargs=-1)
@click.option("--discard", is_flag=True, help="Remove these from every file of ours, for good.")
def cold(names: tuple[str, ...], discard: bool, **flags: Any) -> None:
    """List the sessions that cold storage holds: slimmed, deleted, or kept as a copy."""
    if discard and not names:
        raise click.UsageError("--discard needs the ID of a session.")
    if names and not discard:
        raise click.UsageError("An ID goes only with --discard.")
    if discard:
        run_job(DiscardSessions(names), **flags)
        return
    entries = wait_for(list_cold_storage(workspace().store))
    if flags["as_json"]:
        emit_json([_as_json(entry) for entry in entries])
    elif entries:
        table([("ID", "Date", "State", "Rows", "Title"), *map(_as_line, entries)], "<<<><")
        say("To bring one back: hermes-tui restore ID")
        say("To remove one for good: hermes-tui cold --discard ID")
    else:
        say("Cold storage holds nothing that the store lacks.")


def _as_json(entry: ColdEntry) -> dict[str, object]:
    return {
        "id": entry.session_id,
        "title": entry.title,
        "date": iso_time(entry.date),
        "state": entry.state,
        "stored": iso_time(entry.stored),
        "rows": entry.rows,
    }


def _as_line(entry: ColdEntry) -> tuple[str, ...]:
    return entry.session_id, format_time(entry.date), entry.state, f"{entry.rows:,}", entry.title
