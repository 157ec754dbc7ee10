"""The check command."""

import sys

import click

from hermes_tui.cli.invocation import json_option, workspace
from hermes_tui.cli.output import emit_json, paragraph, say, wait_for
from hermes_tui.diagnosis.health import Health, check_health
from hermes_tui.progress import Progress
from hermes_tui.store.examining.examination import Depth


@click.command()
@json_option
def check(as_json: bool) -> None:
    """Look for damage and every other kind of ill health.

    Changes nothing. Exits 1 unless the store is sound, which means that Hermes can use it.
    """
    progress = Progress()
    health = wait_for(check_health(workspace().home, Depth.EVERYTHING, progress), progress)
    if as_json:
        emit_json(health.as_json())
    else:
        say("The store is sound." if health.sound else "The store needs attention.")
        show_problems(health)
        for note in health.notes:
            paragraph(note)
    if not health.sound:
        sys.exit(1)


def show_problems(health: Health) -> None:
    for problem in health.problems:
        say()
        paragraph(problem.summary, "! ", "  ")
        paragraph(problem.remedy, "  ", "  ")
