"""Real Hermes releases, named by HERMES_PYTHONS: their interpreters, separated as in PATH."""

import atexit
import json
import os
import re
import subprocess
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import pytest

from tests.support import oracle

PYTHONS = [path for path in os.environ.get("HERMES_PYTHONS", "").split(os.pathsep) if path]
_PRINT_VERSION = """
import importlib.metadata
print([each.version for each in importlib.metadata.distributions() if "hermes" in each.name])
"""


@cache
def release_of(python):
    printed = subprocess.check_output([python, "-Ic", _PRINT_VERSION], text=True)
    numbers = re.search(r"(\d+)\.(\d+)\.(\d+)", printed).groups()
    return tuple(int(number) for number in numbers)


def releases(since=(0,), before=(99,)):
    wanted = [python for python in PYTHONS if since <= release_of(python) < before]
    return sorted(wanted, key=release_of)


def each_release(name="python", **between):
    """Parametrizes a test over the interpreters, and skips it where there is none."""
    cases = [
        pytest.param(python, id=".".join(map(str, release_of(python))))
        for python in releases(**between)
    ]
    missing = pytest.param(None, marks=pytest.mark.skip("HERMES_PYTHONS names no such Hermes"))
    return pytest.mark.parametrize(name, cases or [missing])


def environment(home):
    return os.environ | {"HERMES_HOME": str(home.folder)}


def command(python, home, *arguments):
    program = Path(python).with_name("hermes")
    return subprocess.run(
        [program, *arguments], env=environment(home), capture_output=True, text=True, input=""
    )


# Processes that have imported Hermes, which is slow, and fork a new agent on request.
_idle_servers = defaultdict(list)


@atexit.register
def _end_idle_servers():
    for servers in _idle_servers.values():
        for server in servers:
            server.communicate()


class Hermes:
    """Its methods are those of `inside.Agent`. A new process starts at the first call."""

    def __init__(self, python, home):
        self._python = python
        self._home = home
        self._server = None

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, method, *arguments, **options):
        if self._server is None:
            self._start()
        answer = self._exchange([method, arguments, options])
        assert "error" not in answer, f"Hermes failed in {method}:\n{answer['error']}"
        return answer["result"]

    def _start(self):
        self._home.folder.mkdir(parents=True, exist_ok=True)
        if _idle_servers[self._python]:
            self._server = _idle_servers[self._python].pop()
        else:
            program = [self._python, "-I", Path(__file__).with_name("inside.py")]
            pipe = subprocess.PIPE
            self._server = subprocess.Popen(program, stdin=pipe, stdout=pipe, text=True)
        self._exchange(environment(self._home))

    def _exchange(self, request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        answer = self._server.stdout.readline()
        assert answer, "Hermes ended; see stderr"
        return json.loads(answer)

    def stop(self):
        """Ends the process, since 0.22.2 holds the file even after it has closed the store."""
        if self._server is not None:
            self._exchange(None)
            _idle_servers[self._python].append(self._server)
            self._server = None

    def __enter__(self):
        """Opens the store."""
        self.open()
        return self

    def __exit__(self, *_):
        self.stop()


def views(hermes, home, words=("output1", "continue", "invoice")):
    """All that Hermes shows of a store. It must have it open."""
    shown = {row["id"]: hermes.view(row["id"]) for row in oracle.table(home, "sessions")}
    return shown, {word: messages_of(home, hermes.search(word)) for word in words}


def messages_of(home, ids):
    rows = {row["id"]: row for row in oracle.table(home)}
    return {tuple(rows[row_id][column] for column in ("session_id", *oracle.KEY)) for row_id in ids}
