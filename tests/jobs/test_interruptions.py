"""Kill a job, cancel it, or fill its disk: the store stays sound, and a rerun and undo work."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
from functools import cache

import pytest

from hermes_tui.home.locate import Home
from tests.support import oracle
from tests.support.job_cases import CASES
from tests.support.mishap import NEVER, Ending, suffer
from tests.support.running import ask, job
from tests.support.secrets import KEY, files_with

POINTS = int(os.environ.get("FAULT_POINTS", "2"))
TESTED_ELSEWHERE = (
    "clean-up",
    "unarchive",
    "rescue",
    "keep",
    "files clean",
    "rename",
    "pin",
    "unpin",
)
# The job runs on a small volume of its own, and what it leaves there is copied back.
ON_A_SMALL_DISK = """
    home=$1 disk=$2; shift 2
    mount -t tmpfs -o size=48m none "$disk" && cp -a "$home" "$disk/home" || exit 99
    SQLITE_TMPDIR="$disk" "$@"; status=$?
    rm -r "$home" && cp -a "$disk/home" "$home" && exit $status"""


UNDONE_AT_ONCE = ("reclaim", "delete", "prune", "slim", "redact a row")
HAVE_UNDO = (*UNDONE_AT_ONCE, "undouble", "import", "upkeep")
_undisturbed_runs = {}  # the same for every mishap


@cache
def can_mount():
    if not shutil.which("unshare"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", folder]
        return subprocess.run(command, capture_output=True).returncode == 0


def stop(home, mishap, step, command):
    if mishap != "fill":
        return suffer(mishap, step, ["--home", home.folder, *command, "--yes"])
    disk = home.folder.parent / "disk"
    disk.mkdir(exist_ok=True)
    wrapper = ["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, "sh", home.folder, disk]
    program = [sys.executable, "-m", "tests.support.mishap", mishap, str(step)]
    arguments = ["--home", disk / "home", *command, "--yes"]
    result = subprocess.run([*wrapper, *program, *arguments], capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return Ending(result.returncode, result.stderr)


def state_of(home):
    """Rows and files, without the twins' ids, which a rolled-back prune may have used up."""
    rows = oracle.table(home)
    for row in rows:
        if "model_only" in (row.get("display_metadata") or ""):
            row["id"] = 0
    files = {path.name: path.read_text() for path in home.transcripts.glob("*.jsonl")}
    return rows, oracle.table(home, "sessions"), files


def points_to_stop_at(mishap, rng, steps, commits):
    """Half on either side of a commit, where most can go wrong, and half spread over the job."""
    half = POINTS // 2
    edges = [step for commit in commits for step in (commit - 1, commit)]
    points = rng.sample(edges, min(half, len(edges)))
    if mishap == "fill":
        points[:1] = [1]  # later on, the job may already have all the room that it needs
    for part in range(half):
        points.append(rng.randint(1 + steps * part // half, steps * (part + 1) // half))
    return sorted(set(points))


@pytest.mark.parametrize("mishap", ["kill", "cancel", "fill"])
@pytest.mark.parametrize(
    ("name", "case"),
    [pytest.param(name, CASES[name], id=name) for name in CASES if name not in TESTED_ELSEWHERE],
)
def test_a_job_can_be_stopped_anywhere(prepared, tmp_path, name, case, mishap):
    if mishap == "fill" and not can_mount():
        pytest.skip("needs a mount namespace, for a small volume")
    home = prepared
    rng = random.Random(name + mishap)
    start = state_of(home)
    shown = oracle.shown(home)

    def fresh_copy(label):
        return Home.at(shutil.copytree(home.folder, tmp_path / str(label)))

    if name not in _undisturbed_runs:
        undisturbed = fresh_copy("undisturbed")
        ending = stop(undisturbed, "kill", NEVER, case.command)
        _undisturbed_runs[name] = (*ending.steps_and_commits(), state_of(undisturbed))
    steps, commits, finished = _undisturbed_runs[name]
    statuses = []
    for step in points_to_stop_at(mishap, rng, steps, commits):
        victim = fresh_copy(step)
        statuses.append(stop(victim, mishap, step, case.command).status)
        ask(victim, "sessions", "recover")
        if case.is_sick:
            assert state_of(victim) == start
        else:
            oracle.assert_sound(victim)
        if "reclaim" in name:
            assert oracle.shown(victim) == shown
        if name in UNDONE_AT_ONCE and rng.random() < 0.5:
            job(victim, "undo")
            assert state_of(victim) == start
        job(victim, *case.command)
        assert state_of(victim) == finished
        if name == "redact":
            assert files_with(victim, KEY) == []
        if name.startswith(HAVE_UNDO):
            undo_everything(victim)
            assert state_of(victim) == start
        oracle.assert_sound(victim)
        shutil.rmtree(victim.folder)
    assert any(statuses)


def undo_everything(home):
    while job(home, "undo")["summary"] != "Nothing to undo.":
        pass
