"""What a program may rely on: the exports, commands, flags and JSON keys of a release."""

import json
import subprocess
import sys
from string import Template

from tests.support import damage
from tests.support.building import sql
from tests.support.bulk import add_clutter, write_policy

# Runs in the folder of a release's source, and so imports that release.
_PRINT_INTERFACE = """
import inspect, json, click, hermes_tui
from hermes_tui.cli import main

def commands(command, path=()):
    flags = [name for option in command.params for name in option.opts if name.startswith("-")]
    yield " ".join(path), sorted(flags)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))

def members(thing):
    for name, member in inspect.getmembers(thing):
        is_function = inspect.isfunction(member) or inspect.ismethod(member)
        if is_function and (name == "__init__" or not name.startswith("_")):
            yield name, list(inspect.signature(member).parameters)
        elif not name.startswith("_"):
            yield name, []

exports = {name: dict(members(getattr(hermes_tui, name))) for name in hermes_tui.__all__}
print(json.dumps({"commands": dict(commands(main)), "exports": exports}))
"""

# Asked in this order of a demo. Add to them, and take none away. $ID is the largest session, $ROW
# one of its rows, $UNDO the newest undo file, and $OUT the folder around the home.
QUESTIONS = """\
diagnose
diagnose --all-profiles
check
sessions stats
sessions list
sessions show $ID
sessions show $ID --generations
sessions show $ID --row $ROW
sessions show no-such-session
sessions read $ID
sessions resume $ID --print
sessions search invoice
sessions export $ID --output $OUT/export.md
sessions retention
config get
config get sessions.retention_days
tune $ID
config set sessions.retention_days 9
sessions recover
completion bash
prune $ID --min-result-chars 500 --dry-run
prune $ID --min-result-chars 500 --yes
sessions reclaim --all-profiles --dry-run
sessions reclaim --dry-run
sessions reclaim --yes
undo --list
undo --dry-run
undo --yes
sessions clean-up --dry-run
sessions clean-up --yes
undo $UNDO --discard --yes
sessions optimize --dry-run
sessions optimize --yes
sessions optimize --incremental --yes
sessions optimize-storage --dry-run
sessions archive $ID --dry-run
sessions archive $ID --yes
sessions unarchive $ID --yes
sessions rename $ID Renamed
sessions pin $ID
sessions unpin $ID
sessions undouble --dry-run
sessions undouble --yes
sessions keep $ID --dry-run
sessions keep $ID --yes
sessions slim $ID --include-live --dry-run
sessions slim $ID --include-live --yes
sessions cold
sessions restore $ID --dry-run
sessions restore $ID --yes
sessions delete --source cron --dry-run
sessions delete --source cron --yes
undo $UNDO --into $OUT/unpacked --yes
files list
files clean --dry-run
files clean --yes
upkeep --schedule daily --dry-run
upkeep --dry-run
upkeep
check --json
sessions repair --dry-run
sessions repair --yes
rescue $OUT/rescued --dry-run
rescue $OUT/rescued --yes
""".splitlines()

# What is done to the home before a question, so that its answer has every key.
_BEFORE = {
    "files list": add_clutter,
    "upkeep --dry-run": lambda home: write_policy(home, "slim: true\nfiles: true\n"),
    "check --json": damage.empty_search_indexes,
}


def interface(checkout):
    printed = subprocess.check_output([sys.executable, "-c", _PRINT_INTERFACE], cwd=checkout)
    return json.loads(printed)


def key_paths(value, path=""):
    """Such as `.usage.live.rows` and `.findings[].cause`."""
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths |= {f"{path}.{key}", *key_paths(item, f"{path}.{key}")}
    elif isinstance(value, list):
        for item in value:
            paths |= key_paths(item, f"{path}[]")
    return paths


def json_keys(demo, answer):
    """The key paths of each answer. `answer` takes the words of a command, and returns its JSON."""
    largest = answer("sessions", "list")[0]["id"]
    ((row_id,),) = sql(demo, "SELECT min(id) FROM messages WHERE session_id = ?", largest)
    values = {"ID": largest, "ROW": row_id, "OUT": demo.folder.parent}
    keys = {}
    for question in QUESTIONS:
        if question in _BEFORE:
            _BEFORE[question](demo)
        if "$UNDO" in question:
            values["UNDO"] = answer("undo", "--list")[0]["name"]
        words = [Template(word).substitute(values) for word in question.split()]
        keys[question] = sorted(key_paths(answer(*words)))
    return keys
