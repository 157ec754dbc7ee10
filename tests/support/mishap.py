"""Run a hermes-tui job, and have something go wrong at a chosen step of its work.

    python -m tests.support.mishap kill|cancel|fill STEP ARGUMENT...

A step is the moment before or after a statement or an undo commit, or a pulse inside a long statement.
The last line on stderr is the number of steps taken, and then those that ended a commit.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from hermes_tui.cli import main
from hermes_tui.jobs.engine import disk_space, writer
from hermes_tui.jobs.engine.run import Run
from hermes_tui.store.ours import undo_file
from hermes_tui.store.sqlite import connection


def fill_disk():
    with (
        (Path(os.environ["SQLITE_TMPDIR"]) / "ballast").open("wb", buffering=0) as file,
        suppress(OSError),
    ):
        while True:
            file.write(bytes(4096))


MISHAPS = {
    "kill": lambda: os._exit(9),
    "cancel": lambda: os.kill(os.getpid(), signal.SIGINT),
    "fill": fill_disk,
}


def run(mishap, at, arguments):
    steps, commits, started = 0, [], False

    def step():
        nonlocal steps
        steps += started
        if steps == at:
            MISHAPS[mishap]()

    def execute(conn, sql, parameters=(), plain=connection.Connection.execute):
        conn.set_progress_handler(step, 5000)
        step()
        cursor = plain(conn, sql, parameters)
        commits.extend([steps + 1] * (started and sql == "COMMIT"))
        step()
        return cursor

    def commit(undo, plain=undo_file.UndoWriter.commit):
        plain(undo)
        step()

    def start(job, plain=Run.run):
        nonlocal started
        started = True
        return plain(job)

    connection.Connection.execute, undo_file.UndoWriter.commit, Run.run = execute, commit, start
    writer.LONE_WORK = 0.005  # many transactions, even in a small store
    if mishap == "fill":  # as if the disk filled between the check and the write
        disk_space.blockers = lambda *_: ()
    try:
        main(arguments)
    finally:
        print(steps, *commits, file=sys.stderr)


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
