"""Put upkeep into Hermes's own cron, as a script-only job, or take it out."""

import asyncio
import subprocess
import sys
import time
from dataclasses import dataclass, replace

from hermes_tui import new_files
from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection, Permits
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.planning import make_plan
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.upkeep import cron, log, watching

_WHEN = "every day at 04:30, as long as the gateway runs"
_CANNOT_SHRINK = (
    "While Hermes runs, upkeep stops the file from growing, but cannot shrink it. "
    "`hermes-tui optimize --incremental --restart-gateway` changes that."
)


@dataclass(frozen=True)
class _AddToCron(Step):
    notes: tuple[str, ...]
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home = writer.home
        writer.progress.begin("Asking Hermes's cron")
        # Even if the job is there already, since hermes-tui may have moved.
        new_files.write_atomically(cron.script_path(home), [cron.script_text(home).encode()])
        jobs = cron.scheduled_jobs(home)
        kept = next((job for job, is_enabled in jobs.items() if is_enabled), None)
        for job in jobs.keys() - {kept}:
            await _tell_cron(home, "remove", "--", job)
        if kept is None:
            options = ["--no-agent", "--script", cron.SCRIPT, "--name", cron.NAME]
            await _tell_cron(home, "create", cron.EVERY_NIGHT, *options)
        _check_cron_has(home, jobs=1)
        log.add(home, log.Entry(time.time(), "Scheduled."))
        writer.outcome.notes += self.notes


class _RemoveFromCron(Step):
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home = writer.home
        writer.progress.begin("Asking Hermes's cron")
        for job in cron.scheduled_jobs(home):
            await _tell_cron(home, "remove", "--", job)
        _check_cron_has(home, jobs=0)
        cron.script_path(home).unlink(missing_ok=True)
        log.add(home, log.Entry(time.time(), "No longer scheduled."))


async def _tell_cron(home: Home, *words: str) -> None:
    await asyncio.to_thread(HermesCommand(home, ("cron", *words)).run)


def _check_cron_has(home: Home, *, jobs: int) -> None:
    """Some releases exit with 0 after a failure."""
    if len(cron.scheduled_jobs(home)) != jobs:
        raise HermesTuiError(
            "Hermes's cron did not take the change.", "See what `hermes cron list` says."
        )


async def propose_daily(run: Job, inspection: Inspection) -> Proposal:
    """Blocked, unless `run` could go ahead now."""
    details = {"schedule": "daily", "crontab": None}
    try:
        await _rehearse(run, inspection)
    except HermesTuiError as error:
        refusal = RefusedError(f"A run of upkeep would fail. {error.message}", error.hint)
        return Proposal("Upkeep cannot be scheduled yet.", blockers=(refusal,), details=details)

    notes = () if await inspection.is_incremental() else (_CANNOT_SHRINK,)
    if not HermesCommand.is_installed():
        line = cron.line_for_the_system(inspection.home)
        if sys.platform == "win32":
            how = "run this in the Command Prompt"
        else:
            how = "add this line with `crontab -e`"
        return Proposal(
            f"The hermes command is not on the path, so to run upkeep daily, {how}:",
            notes=(line, *notes),
            details=details | {"crontab": line},
        )
    return Proposal(
        f"Hermes's cron will run upkeep {_WHEN}.",
        "Schedule it?",
        steps=(_AddToCron(notes),),
        notes=notes,
        report=lambda _: f"Hermes's cron runs upkeep {_WHEN}.",
        details=details,
    )


async def _rehearse(run: Job, inspection: Inspection) -> None:
    """Raises what a run would. It has none of the permits that were given just now."""
    workspace = replace(inspection.workspace, read_only=False)
    plan = await make_plan(run, replace(inspection, workspace=workspace, permits=Permits()))
    if plan.proposal.blockers:
        raise plan.proposal.blockers[0]
    started = await asyncio.to_thread(
        subprocess.run, [*cron.PROGRAM, "--version"], capture_output=True
    )
    if started.returncode:
        raise RefusedError(
            f"{cron.PROGRAM[0]} cannot start hermes-tui from another folder or environment.",
            "Install it, for example with `pipx install`, and schedule it from there.",
        )


def propose_off(home: Home) -> Proposal:
    details = {"schedule": "off", "crontab": None}
    if cron.scheduled_jobs(home) or cron.script_path(home).exists():
        summary = "Upkeep will be taken out of Hermes's cron."
        report = "Upkeep is no longer scheduled."
    else:
        scheduler = "the Task Scheduler" if sys.platform == "win32" else "your crontab"
        summary = f"Hermes's cron has no upkeep job. If you put one in {scheduler}, remove it."
        report = summary
        if not watching.is_daily_by_habit(log.entries(home)):
            return Proposal(summary, details=details)
    return Proposal(
        summary,
        "End the schedule?",
        steps=(_RemoveFromCron(),),
        report=lambda _: report,
        details=details,
    )
