"""The help of the whole program: its commands by task, on one screen of 80 by 24."""

from typing import NamedTuple


class Task(NamedTuple):
    name: str
    everyday: dict[str, str]  # what each command does
    single_steps: str


TASKS = (
    Task(
        "Read",
        {
            "list": "List your sessions, with their sizes",
            "search": "Find words in titles and messages",
            "read": "Print a conversation",
        },
        "show, export, resume, rename, pin, unpin, archive, unarchive",
    ),
    Task(
        "Understand",
        {
            "diagnose": "Say where the space went, and what to do about it",
            "growth": "Bytes, tokens and cost by day, session, tool or model",
            "context": "Show what the model was sent at each call",
        },
        "stats, retention, cold, files list",
    ),
    Task(
        "Tune",
        {"tune": "Recommend prune settings from your own sessions"},
        "config, prune",
    ),
    Task(
        "Shrink",
        {
            "clean-up": "Get the space back, and lose nothing",
            "upkeep": "Do that on a schedule",
            "undo": "Take a job back",
        },
        "reclaim, slim, delete, optimize, optimize-storage, files clean",
    ),
    Task(
        "Mend",
        {
            "check": "Look for damage and lost history",
            "import": "Bring lost history back, or join two homes",
            "redact": "Take a pasted key, or one message, out",
        },
        "repair, rescue, restore, keep, undouble, recover",
    ),
)

_HEAD = (
    "Usage: hermes-tui [--home DIR] [-p PROFILE] [--db FILE] [--read-only] [COMMAND]",
    "With no command, opens the browser of Hermes Agent's sessions.",
    "",
)
_FOOT = ("", "More: COMMAND --help, demo (a store to try things on), completion, --version")


def overview() -> str:
    lines = list(_HEAD)
    for task in TASKS:
        heading = task.name
        for command, purpose in task.everyday.items():
            lines.append(f"{heading:<12}{command:<10}{purpose}")
            heading = ""
        lines.append(f"{'':<12}also {task.single_steps}")
    return "\n".join([*lines, *_FOOT])
