"""Kill each job, cancel it, or fill the disk under it: the store stays sound, and a rerun and undo work."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from hermes_tui.home.locate import Home
from tests.support import oracle
from tests.support.depth import ROUNDS
from tests.support.job_cases import CASES
from tests.support.running import ask, job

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


def can_mount(folder):
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", folder]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


def suffer(home, mishap, step, command):
    disk = home.folder.parent / "disk"
    disk.mkdir(exist_ok=True)
    small = mishap == "fill"
    wrapper = (
        ["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, "sh", home.folder, disk] if small else []
    )
    script = [
        sys.executable,
        "-m",
        "tests.support.mishap",
        mishap,
        str(step),
        "--home",
        disk / "home" if small else home.folder,
    ]
    return subprocess.run([*wrapper, *script, *command, "--yes"], capture_output=True, text=True)


def state_of(home):
    """Rows and files, without the twins' ids, which a rolled-back prune may have used up."""
    rows = [
        row | {"id": 0} if "model_only" in (row.get("display_metadata") or "") else row
        for row in oracle.table(home)
    ]
    return (
        rows,
        oracle.table(home, "sessions"),
        {path.name: path.read_text() for path in home.transcripts.glob("*.jsonl")},
    )


@pytest.mark.parametrize("mishap", ["kill", "cancel", "fill"])
@pytest.mark.parametrize("name", [name for name in CASES if name not in TESTED_ELSEWHERE])
def test_a_job_can_be_stopped_anywhere(home, tmp_path, name, mishap):
    if ROUNDS < 4 and mishap != "kill" and name not in ("reclaim", "delete", "slim", "upkeep"):
        pytest.skip("left to a deeper run")
    if mishap == "fill" and not can_mount(tmp_path):
        pytest.skip("needs a mount namespace, for a small volume")
    case, rng = CASES[name], random.Random(name + mishap)
    command = case.command
    home.transcripts.mkdir()
    (home.transcripts / "big.jsonl").write_text("a transcript")
    case.prepare(home)
    start, shown = state_of(home), oracle.shown(home)

    def fresh_copy(label):
        return Home.at(shutil.copytree(home.folder, tmp_path / str(label)))

    undisturbed = fresh_copy("undisturbed")
    steps, *commits = map(
        int, suffer(undisturbed, mishap, -1, command).stderr.splitlines()[-1].split()
    )
    finished = state_of(undisturbed)
    edges = [
        commit - back for commit in commits for back in (0, 1)
    ]  # either side of a commit is where it can go wrong
    spread = [
        rng.randint(1 + steps * n // POINTS, 1 + steps * (n + 1) // POINTS) for n in range(POINTS)
    ]
    stopped = 0
    for step in {*rng.sample(edges, min(POINTS // 2, len(edges))), *spread}:
        victim = fresh_copy(step)
        result = suffer(victim, mishap, step, command)
        assert "Traceback" not in result.stderr
        stopped += result.returncode != 0
        ask(victim, "sessions", "recover")
        if case.is_sick:
            assert state_of(victim) == start
        else:
            oracle.assert_sound(victim)
        assert "reclaim" not in name or oracle.shown(victim) == shown
        if (
            name in ("reclaim", "delete", "prune", "slim") and rng.random() < 0.5
        ):  # undo straight away, with no rerun
            job(victim, "undo")
            assert state_of(victim) == start
        job(victim, *command)
        assert state_of(victim) == finished
        if name.startswith(("reclaim", "delete", "prune", "slim", "undouble", "upkeep")):
            while job(victim, "undo")["summary"] != "Nothing to undo.":
                pass
            assert state_of(victim) == start
        oracle.assert_sound(victim)
        shutil.rmtree(victim.folder)
    assert stopped
