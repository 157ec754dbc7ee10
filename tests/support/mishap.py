"""Run a hermes-tui job in another process, and have something go wrong at a chosen step of it.

    python -m tests.support.mishap kill|cancel|fill STEP ARGUMENT...

A step is the moment before or after a statement or an undo commit, or a pulse inside a long
statement. The last line on stderr is the number of steps taken, and then those that ended a commit.
"""

import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.cli import main
from hermes_tui.jobs import registry
from hermes_tui.jobs.engine import disk_space, writer
from hermes_tui.jobs.engine.run import Run
from hermes_tui.store.ours import undo_file
from hermes_tui.store.sqlite import connection

NEVER = -1  # as a step
KILLED = 9  # the exit status
ROWS_PER_RECORD = 40  # so that even a short session takes several records and transactions


def fill_disk():
    ballast = Path(os.environ["SQLITE_TMPDIR"]) / "ballast"
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(4096))


MISHAPS = {
    "kill": lambda: os._exit(KILLED),
    "cancel": lambda: signal.raise_signal(signal.SIGINT),
    "fill": fill_disk,
}


@dataclass(frozen=True)
class Ending:
    status: int
    stderr: str

    def steps_and_commits(self):
        steps, *commits = map(int, self.stderr.splitlines()[-1].split())
        return steps, commits


def suffer(mishap, step, arguments, rows_per_record=ROWS_PER_RECORD):
    # A fork is many times quicker than importing everything again, but only safe on Linux.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    _import_the_jobs()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "stderr")
        words = [str(word) for word in arguments]
        child = context.Process(target=_child, args=(mishap, step, words, rows_per_record, log))
        child.start()
        child.join()
        ending = Ending(child.exitcode, log.read_text("utf-8"))
    assert "Traceback" not in ending.stderr, ending.stderr
    return ending


def _import_the_jobs():
    importlib.import_module("hermes_tui.cli.job_command")
    for command in registry.COMMANDS:
        registry.job_for(command)


def _child(mishap, step, arguments, rows_per_record, log):
    sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    sys.stderr = log.open("w", encoding="utf-8")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    writer.PAUSE = 0  # no caller has Hermes write meanwhile
    run(mishap, step, arguments, rows_per_record)


def _shorten_records(rows):
    _import_the_jobs()
    for name, module in list(sys.modules.items()):
        if name.startswith("hermes_tui.") and hasattr(module, "RECORD_ROWS"):
            module.RECORD_ROWS = rows


def run(mishap, fatal_step, arguments, rows_per_record=ROWS_PER_RECORD):
    steps = 0
    commits = []
    has_started = False
    plain_execute = connection.Connection.execute
    plain_commit = undo_file.UndoWriter.commit
    plain_run = Run.run

    def step():
        nonlocal steps
        if has_started:
            steps += 1
        if steps == fatal_step:
            MISHAPS[mishap]()

    def execute(conn, sql, parameters=()):
        conn.set_progress_handler(step, 5000)
        step()
        cursor = plain_execute(conn, sql, parameters)
        if has_started and sql == "COMMIT":
            commits.append(steps + 1)
        step()
        return cursor

    def commit(undo):
        plain_commit(undo)
        step()

    def start(job):
        nonlocal has_started
        has_started = True
        return plain_run(job)

    connection.Connection.execute = execute
    undo_file.UndoWriter.commit = commit
    Run.run = start
    _shorten_records(rows_per_record)
    # Commit as often as possible, so that the steps do not depend on the clock.
    writer.LONE_WORK = writer.PACED_WORK = 0
    if mishap == "fill":  # as if the disk filled between the check and the write
        disk_space.blockers = lambda *_: ()
    try:
        main(arguments)
    finally:
        print(steps, *commits, file=sys.stderr)


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
