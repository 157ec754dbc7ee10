"""Files that Hermes wrote and would throw away itself. Anything else in their folders stays.

Each rule takes the files of one folder, and gives those that can go.
"""

import re
import time
from collections.abc import Callable

from hermes_tui.home.walking import File
from hermes_tui.units import DAY

_ROTATED_LOG = re.compile(r"logs/[^/]+\.log\.\d{1,3}(\.gz)?")  # a date there is the user's doing
_RUN_OUTPUT = re.compile(r"cron/output/[^/]+/\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\.md")
_RECENT_RUNS = 10
_RECENT_DAYS = 7


def _rotated_logs(_top: str, files: list[File]) -> list[File]:
    """Hermes's logger has closed them, and deletes them after a few more rotations."""
    return [file for file in files if _ROTATED_LOG.fullmatch(file.path)]


def _old_media(top: str, files: list[File]) -> list[File]:
    """The gateway deletes these after a day. It leaves subfolders alone: they may hold work."""
    yesterday = time.time() - DAY
    return [file for file in files if file.folder == top and file.modified < yesterday]


def _old_run_output(_top: str, files: list[File]) -> list[File]:
    """Hermes names a run's output by its date, and may give the newest to the job's next run."""
    runs = [file for file in files if _RUN_OUTPUT.fullmatch(file.path)]
    runs.sort(key=lambda file: file.name, reverse=True)
    last_week = time.time() - _RECENT_DAYS * DAY
    stale = [file for file in runs[1:_RECENT_RUNS] if file.modified < last_week]
    return stale + runs[_RECENT_RUNS:]


# By kind. The first argument is the kind's top folder.
RULES: dict[str, Callable[[str, list[File]], list[File]]] = {
    "logs": _rotated_logs,
    "media_cache": _old_media,
    "job_output": _old_run_output,
}


def holds_token_counts(file: File) -> bool:
    """The agent's log is the only record of how many tokens each call was sent."""
    return file.path.startswith("logs/agent.log.")
