"""Real Hermes releases, named by HERMES_PYTHONS: their interpreters, separated as in PATH."""

import json
import os
import re
import subprocess
from functools import cache, partial
from pathlib import Path

import pytest

from tests.support import oracle

PYTHONS = [path for path in os.environ.get("HERMES_PYTHONS", "").split(os.pathsep) if path]


@cache
def release_of(python):
    probe = "import importlib.metadata as m; print([d.version for d in m.distributions() if 'hermes' in d.name])"
    found = subprocess.run(
        [python, "-Ic", probe], capture_output=True, text=True, check=True
    ).stdout
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", found).groups()))


def releases(since=(0,), before=(99,)):
    return sorted(
        (python for python in PYTHONS if since <= release_of(python) < before), key=release_of
    )


def each_release(name="python", **between):
    """Parametrizes a test over the interpreters, and skips it where there is none."""
    found = [
        pytest.param(python, id=".".join(map(str, release_of(python))))
        for python in releases(**between)
    ]
    missing = pytest.param(None, marks=pytest.mark.skip("HERMES_PYTHONS names no such Hermes"))
    return pytest.mark.parametrize(name, found or [missing])


def environment(home):
    return os.environ | {"HERMES_HOME": str(home.folder)}


def command(python, home, *arguments):
    program = Path(python).with_name("hermes")
    return subprocess.run(
        [program, *arguments], env=environment(home), capture_output=True, text=True, input=""
    )


class Hermes:
    """Its methods are those of `inside.Agent`. The process starts at the first call."""

    def __init__(self, python, home):
        self._command, self._home, self._process = (
            [python, "-I", Path(__file__).with_name("inside.py")],
            home,
            None,
        )

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, method, *arguments, **options):
        if self._process is None:
            self._home.folder.mkdir(parents=True, exist_ok=True)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._process = subprocess.Popen(self._command, env=environment(self._home), **pipes)
        print(json.dumps([method, arguments, options]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, f"Hermes failed in {method}; see stderr"
        return json.loads(answer)

    def stop(self):
        if self._process:
            self._process.communicate()
        self._process = None

    def __enter__(self):
        """Opens the store."""
        self.open()
        return self

    def __exit__(self, *_):
        self.stop()  # 0.22.2 holds the file even after it has closed the store


def may_write_beside(_home):
    return True


def views(hermes, home, words=("output1", "continue", "invoice")):
    """All that Hermes shows of a store. It must have it open."""
    shown = {row["id"]: hermes.view(row["id"]) for row in oracle.table(home, "sessions")}
    return shown, {word: messages_of(home, hermes.search(word)) for word in words}


def messages_of(home, ids):
    rows = {row["id"]: row for row in oracle.table(home)}
    return {tuple(rows[row_id][column] for column in ("session_id", *oracle.KEY)) for row_id in ids}
