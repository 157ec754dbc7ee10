"""Record what a release offers, and what it stores, so that later releases can be held to it.

    python -m tests.promises.record CHECKOUT NAME

CHECKOUT holds the source of the release. This writes NAME.json and NAME.tar.xz beside this file.
"""

import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from hermes_tui.home.locate import Home
from tests.support import oracle

HERE = Path(__file__).parent
INTERFACE = """
import inspect, json, click, hermes_tui
from hermes_tui.cli import main

def commands(group, path=()):
    yield " ".join(path), sorted(name for p in group.params for name in p.opts if name.startswith("-"))
    for name in group.list_commands(click.Context(group)) if isinstance(group, click.Group) else ():
        yield from commands(group.get_command(click.Context(group), name), (*path, name))

def members(thing):
    for name, member in inspect.getmembers(thing):
        if name == "__init__" and inspect.isfunction(member) or not name.startswith("_"):
            is_ours = inspect.isfunction(member) or inspect.ismethod(member)
            yield name, list(inspect.signature(member).parameters) if is_ours else []

exports = {name: dict(members(getattr(hermes_tui, name))) for name in hermes_tui.__all__}
print(json.dumps({"commands": dict(commands(main)), "exports": exports}))
"""
# Run in this order on a demo. $ID is its largest session.
QUESTIONS = """diagnose; diagnose --all-profiles; sessions stats; sessions list; sessions show $ID;
    sessions show $ID --generations; sessions search invoice; sessions retention; config get; tune $ID;
    config set sessions.retention_days 9; sessions recover; completion bash;
    prune $ID --min-result-chars 500 --dry-run; prune $ID --min-result-chars 500 --yes;
    sessions reclaim --dry-run; sessions reclaim --yes; undo --list; undo --dry-run; undo --yes;
    sessions clean-up --dry-run; sessions clean-up --yes; sessions optimize --dry-run; sessions optimize --yes;
    sessions optimize-storage --dry-run; sessions archive $ID --dry-run; sessions archive $ID --yes;
    sessions unarchive $ID --yes; sessions delete --source cron --dry-run; sessions delete --source cron --yes"""


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {
            found
            for key, item in value.items()
            for found in (f"{path}.{key}", *key_paths(item, f"{path}.{key}"))
        }
    return (
        {found for item in value for found in key_paths(item, f"{path}[]")}
        if isinstance(value, list)
        else set()
    )


def json_keys(ask):
    largest = ask("sessions", "list")[0]["id"]
    lines = [" ".join(line.split()) for line in QUESTIONS.split(";")]
    return {line: sorted(key_paths(ask(*line.replace("$ID", largest).split()))) for line in lines}


def interface(checkout):
    return json.loads(subprocess.check_output([sys.executable, "-c", INTERFACE], cwd=checkout))


def fingerprint(home):
    files = {path.name: path.read_text() for path in sorted(home.transcripts.glob("*"))}
    state = [oracle.table(home, name) for name in ("messages", "sessions")], files
    return hashlib.sha256(repr(state).encode()).hexdigest()


def record(checkout, name, folder):
    def asking(home):
        command = [sys.executable, "-m", "hermes_tui", "--home", home.folder]
        return lambda *words: json.loads(
            subprocess.check_output([*command, *words, "--json"], cwd=checkout)
        )

    asked, kept = Home.at(folder / "asked"), Home.at(folder / "home")
    for home in (asked, kept):
        asking(home)("demo", home.folder)
    ask = asking(kept)
    sessions = [entry["id"] for entry in ask("sessions", "list")]
    small = [
        entry["id"]
        for entry in ask("sessions", "list")
        if "flaky" in entry["title"] or "backup" in entry["title"]
    ]
    ask("sessions", "delete", *(set(sessions) - set(small)), "--no-undo", "--yes")
    kept.transcripts.mkdir()
    (kept.transcripts / f"{small[0]}.jsonl").write_text("a synthetic transcript")
    before_each_job = []
    for words in (
        ["prune", small[0], "--min-result-chars", "500", "--min-reclaim-tokens", "0"],
        ["sessions", "reclaim"],
        ["sessions", "delete", small[0]],
    ):
        before_each_job.append(fingerprint(kept))
        assert ask(*words, "--yes")["rows"]
    promised = interface(checkout) | {
        "json": json_keys(asking(asked)),
        "before_each_job": before_each_job,
    }
    (HERE / f"{name}.json").write_text(
        json.dumps(promised, separators=(",", ":")).replace('],"', '],\n"') + "\n"
    )
    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(kept.folder, "home")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]), sys.argv[2], Path(scratch))
