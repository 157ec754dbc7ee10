"""Upkeep as a script-only job of Hermes's own cron."""

import asyncio
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import HermesTuiError
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.text import parse_json

_NAME = "hermes-tui-upkeep"
_SCRIPT = f"{_NAME}.py"
_EVERY_NIGHT = "30 4 * * *"
_SCRIPT_TEXT = """\
# Written by `hermes-tui upkeep --schedule daily`, and removed by `--schedule off`.
import subprocess
import sys

sys.exit(subprocess.call({command!a}))
"""


def _script(home: Home) -> Path:
    return home.folder / "scripts" / _SCRIPT


def _command(home: Home) -> list[str]:
    # -E and -P keep Hermes's own Python settings, and its scripts folder, out of our imports.
    return [sys.executable, "-E", "-P", "-m", "hermes_tui", "--db", str(home.store), "upkeep"]


def scheduled_jobs(home: Home) -> dict[str, bool]:
    """Our jobs in Hermes's cron, by id, and whether each is enabled."""
    path = home.folder / "cron" / "jobs.json"
    stored = parse_json(path.read_text("utf-8-sig", "replace")) if path.is_file() else []
    jobs = stored.get("jobs") if isinstance(stored, dict) else stored
    if not isinstance(jobs, list):
        raise HermesTuiError(
            f"{path} is not a list of cron jobs.", "See what `hermes cron list` says of it."
        )
    ours = (
        job
        for job in jobs
        if isinstance(job, dict) and Path(str(job.get("script"))).name == _SCRIPT
    )
    return {str(job.get("id")): bool(job.get("enabled", True)) for job in ours}


@dataclass(frozen=True)
class SetSchedule(Step):
    daily: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home = writer.home
        writer.progress.begin("Asking Hermes's cron")
        jobs = scheduled_jobs(home)
        kept = next((job for job, enabled in jobs.items() if enabled and self.daily), None)
        if self.daily:  # always, since hermes-tui may have moved
            new_files.write_atomically(
                _script(home), [_SCRIPT_TEXT.format(command=_command(home)).encode()]
            )
        for job in jobs.keys() - {kept}:
            await _cron(home, "remove", "--", job)
        if self.daily and not kept:
            await _cron(
                home, "create", _EVERY_NIGHT, "--no-agent", "--script", _SCRIPT, "--name", _NAME
            )
        if len(scheduled_jobs(home)) != self.daily:  # some releases exit with 0 after a failure
            raise HermesTuiError(
                "Hermes's cron did not take the change.", "See what `hermes cron list` says."
            )
        if not self.daily:
            _script(home).unlink(missing_ok=True)


async def _cron(home: Home, *words: str) -> None:
    await asyncio.to_thread(HermesCommand(home, ("cron", *words)).run)


def schedule_plan(home: Home, *, daily: bool) -> Proposal:
    details = {"schedule": "daily" if daily else "off", "crontab": None}
    if not daily and not scheduled_jobs(home) and not _script(home).exists():
        return Proposal(
            "Hermes's cron has no upkeep job. If you put a line in your crontab, remove it.",
            details=details,
        )
    if daily and not HermesCommand.is_installed():
        line = f"{_EVERY_NIGHT} {shlex.join(_command(home))}".replace(
            "%", r"\%"
        )  # to cron, a % ends the line
        summary = "The hermes command is not on the path. To run upkeep daily, add this line with `crontab -e`:"
        return Proposal(summary, notes=(line,), details=details | {"crontab": line})
    when = "every day at 04:30, as long as the gateway runs"
    return Proposal(
        f"Hermes's cron will run upkeep {when}."
        if daily
        else "Upkeep will be taken out of Hermes's cron.",
        "Schedule it?" if daily else "Remove it?",
        steps=(SetSchedule(daily),),
        report=lambda _: (
            f"Hermes's cron runs upkeep {when}." if daily else "Upkeep is no longer scheduled."
        ),
        details=details,
    )
