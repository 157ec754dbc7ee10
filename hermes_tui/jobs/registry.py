"""The jobs, by their commands. The command line, Maintain, the palette and undo are built from it.

`undo` and `cold --discard` are jobs too, but their commands in cli/ choose among several things.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job

# By name, so that a command loads only its own job. Maintain shows them in this order.
COMMANDS = {
    "sessions clean-up": "shrink.clean_up:CleanUp",
    "sessions reclaim": "shrink.reclaim:Reclaim",
    "sessions optimize": "shrink.optimize:Optimize",
    "sessions slim": "shrink.slim:Slim",
    "sessions delete": "sessions.delete:Delete",
    "files clean": "files.clean:CleanFiles",
    "sessions optimize-storage": "shrink.optimize_storage:OptimizeStorage",
    "upkeep": "upkeep.upkeep:Upkeep",
    "sessions archive": "sessions.archive:Archive",
    "sessions unarchive": "sessions.archive:Unarchive",
    "sessions repair": "health.repair:Repair",
    "rescue": "health.rescue:Rescue",
    "import": "importing.job:Import",
    "sessions restore": "cold.restore:Restore",
    "sessions keep": "cold.keep:Keep",
    "sessions undouble": "sessions.undouble:Undouble",
    "sessions rename": "sessions.labels:Rename",
    "sessions pin": "sessions.labels:Pin",
    "sessions unpin": "sessions.labels:Unpin",
    "prune": "sessions.prune:Prune",
    "redact": "redacting.redact:Redact",
}


def job_for(command: str) -> "type[Job]":
    job: type[Job] = resolve_name(f"hermes_tui.jobs.{COMMANDS[command]}")
    return job


def all_jobs() -> "list[type[Job]]":
    return [job_for(command) for command in COMMANDS]


def command_of(job: "type[Job]") -> str:
    return next(command for command in COMMANDS if job_for(command) is job)
