"""Notice that upkeep has failed, or has stopped running. This reads only a few small files."""

import time
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.upkeep import cron, log
from hermes_tui.units import DAY, counted, format_time

_OVERDUE = 2.5 * DAY  # a machine that is off for a night or two misses a run
_RUNS_OF_A_HABIT = 3


class Trouble(NamedTuple):
    brief: str  # for the first screen
    what: str
    remedy: str


def upkeep_trouble(home: Home) -> Trouble | None:
    with suppress(OSError, HermesTuiError):  # then nothing is known of it
        runs = log.entries(home)
        if runs and runs[0].failed:
            return Trouble(
                "The last run of upkeep failed.",
                f"The last run of upkeep, on {format_time(runs[0].time)}, failed: "
                f"{runs[0].summary}",
                "Mend that, and then run `hermes-tui upkeep`.",
            )
        last_sign = _last_sign_of_a_schedule(home, runs)
        if last_sign is not None and time.time() - last_sign > _OVERDUE:
            days = counted(int((time.time() - last_sign) / DAY), "day")
            return Trouble(
                f"Upkeep has not run for {days}.",
                f"Upkeep should run every day, but has not for {days}.",
                "Hermes's cron needs the gateway running. If it is, run "
                "`hermes-tui upkeep --schedule daily` again; `--schedule off` ends this warning.",
            )
    return None


def is_daily_by_habit(runs: list[log.Entry]) -> bool:
    """The system's own scheduler cannot be asked, but its runs come exactly a day apart."""
    times = [run.time for run in runs[:_RUNS_OF_A_HABIT]]
    if len(times) < _RUNS_OF_A_HABIT:
        return False
    return all(abs(later - earlier - DAY) < DAY / 12 for later, earlier in pairwise(times))


def _last_sign_of_a_schedule(home: Home, runs: list[log.Entry]) -> float | None:
    if not any(cron.scheduled_jobs(home).values()) and not is_daily_by_habit(runs):
        return None
    if runs:
        return runs[0].time
    return cron.script_path(home).stat().st_mtime
