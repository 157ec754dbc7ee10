"""Time whole processes, with their peak memory, on warm stores."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hermes_tui.home.locate import Home

# A child inherits its parent's peak memory, so a small process starts it.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
memory = usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024)
print(time.perf_counter() - began, memory, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))"""


class Run(NamedTuple):
    seconds: float
    memory: int = 0
    output: str = ""

    @property
    def json(self):
        return json.loads(self.output)


def run(*command, may_fail=False, **environment):
    with tempfile.TemporaryFile("w+") as out:
        launch = [sys.executable, "-Sc", _LAUNCHER, *map(str, command)]
        done = subprocess.run(
            launch, stdout=out, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )
        assert may_fail or done.returncode == 0, done.stderr
        seconds, memory = done.stderr.split()[-2:]
        out.seek(0)
        return Run(float(seconds), int(memory), out.read())


def our_command(store, *arguments):
    """-P keeps the working folder off the path, so that PYTHONPATH can name another release."""
    return [sys.executable, "-P", "-m", "hermes_tui", "--db", store, *arguments]


def ours(store, *arguments, **environment):
    return run(*our_command(store, *arguments), **environment)


def probe(module, *arguments):
    return run(sys.executable, "-m", f"tests.benchmarks.{module}", *arguments)


def medians(times, *measures):
    """Takes turns, so that a change in the machine's load falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(times)]
    return [sorted(runs)[times // 2] for runs in zip(*rounds, strict=True)]


def interrupted(command, after):
    """Seconds from Ctrl+C to the exit; 0 if it had finished by itself."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.wait(after) == 0
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
        began = time.perf_counter()
    return time.perf_counter() - began


def warm(store):
    with store.open("rb", buffering=0) as file:
        while file.read(1 << 24):
            pass
    return store


@contextmanager
def scratch_copy(store, beside):
    with tempfile.TemporaryDirectory(dir=beside) as folder:
        home = Home.at(Path(folder))
        shutil.copy(store, home.store)
        os.sync()
        warm(home.store)
        yield home
