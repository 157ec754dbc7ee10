"""Run hermes-tui as a user does, and other processes beside it."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from click.testing import CliRunner

from hermes_tui.cli import main

_HOLD = """import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(sys.argv[2])
print()
input()"""


def invoke(*arguments, **options):
    run = partial(
        CliRunner().invoke, main, list(map(str, arguments)), catch_exceptions=False, **options
    )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # an async test, and a command starts an event loop of its own
        with ThreadPoolExecutor() as thread:
            return thread.submit(run).result()
    return run()


def output(home, *arguments):
    result = invoke("--home", home.folder, *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def ask(home, *arguments):
    return json.loads(output(home, *arguments, "--json"))


def job(home, *arguments):
    return ask(home, *arguments, "--yes")


def refusal(home, *arguments, code=1):
    result = invoke("--home", home.folder, *arguments)
    assert result.exit_code == code, result.output
    assert result.stderr.count("Error:") == 1
    return result.stderr


@contextmanager
def holder(home, statement="SELECT count(*) FROM sessions"):
    """Another process that has the store open, and has run `statement`."""
    command = [sys.executable, "-uSc", _HOLD, home.store, statement]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def leave_hot_journal(home):
    with holder(home, "PRAGMA cache_size = 1; BEGIN; DELETE FROM messages"):
        pass
