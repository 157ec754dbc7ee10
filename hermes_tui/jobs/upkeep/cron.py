"""Our job in Hermes's cron, and the script that it runs."""

import shlex
import subprocess
import sys
from pathlib import Path

from hermes_tui.errors import HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.text import parse_json

NAME = "hermes-tui-upkeep"
SCRIPT = f"{NAME}.py"
EVERY_NIGHT = "30 4 * * *"
# -E and -P keep Hermes's own Python settings, and its scripts folder, out of our imports.
PROGRAM = [sys.executable, "-E", "-P", "-m", "hermes_tui"]
_SCRIPT_TEXT = """\
# Written by `hermes-tui upkeep --schedule daily`, and removed by `--schedule off`.
import os
import subprocess
import sys
from pathlib import Path

program = {program!a}
if not Path(program[0]).exists():
    sys.exit("hermes-tui has moved. Run `hermes-tui upkeep --schedule daily` again.")
# The home that this script is in, so that a copy of the home looks after itself.
store = Path(__file__).absolute().parent.parent / {store!a}
if not store.exists():  # the scripts folder is a link to somewhere else
    store = Path(os.environ.get("HERMES_HOME") or {folder!a}) / {store!a}
sys.exit(subprocess.call([*program, "--db", str(store), "upkeep"]))
"""


def script_path(home: Home) -> Path:
    return home.folder / "scripts" / SCRIPT


def script_text(home: Home) -> str:
    return _SCRIPT_TEXT.format(program=PROGRAM, store=home.store.name, folder=str(home.folder))


def line_for_the_system(home: Home) -> str:
    """Without Hermes's cron: a line for crontab, or on Windows a command for the Task Scheduler."""
    command = [*PROGRAM, "--db", str(home.store), "upkeep"]
    if sys.platform == "win32":
        task = ["schtasks", "/Create", "/F", "/SC", "DAILY", "/ST", "04:30", "/TN", NAME]
        return subprocess.list2cmdline([*task, "/TR", subprocess.list2cmdline(command)])
    return f"{EVERY_NIGHT} {shlex.join(command)}".replace("%", r"\%")  # to cron, % ends the line


def scheduled_jobs(home: Home) -> dict[str, bool]:
    """Our jobs in Hermes's cron, by id, and whether each is enabled."""
    path = home.folder / "cron" / "jobs.json"
    if not path.is_file():
        return {}
    jobs = parse_json(path.read_text("utf-8-sig", "replace"))
    if isinstance(jobs, dict):
        jobs = jobs.get("jobs")
    if not isinstance(jobs, list):
        raise HermesTuiError(
            f"{path} is not a list of cron jobs.", "See what `hermes cron list` says of it."
        )
    ours = {}
    for job in jobs:
        if isinstance(job, dict) and Path(str(job.get("script"))).name == SCRIPT:
            ours[str(job.get("id"))] = bool(job.get("enabled", True))
    return ours
