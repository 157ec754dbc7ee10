"""Reclaim a large store in WAL mode beside a real Hermes: appending, idle, and with kills.

    python -m tests.benchmarks.wal_reclaim STORE HERMES_PYTHON [appending] [idle] [kills]

STORE is only read. Each run works on a copy in the temp folder, and prints one line.
"""

import argparse
import hashlib
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.store.sqlite.vacuum import file_bytes
from tests.interop.hermes import Hermes
from tests.support.building import sql
from tests.support.running import job

# Dies within 80 ms of the start of a chosen transaction: in its work, its commit or its checkpoint.
# The check of the pages, which only reads, is left out to save time.
DOOMED = """
import os, signal, sys, threading
from hermes_tui.cli import main
from hermes_tui.jobs.engine import run, writer

left, delay = int(sys.argv[1]), float(sys.argv[2])

def transaction(*arguments, plain=writer.Writer._transaction):
    global left
    left -= 1
    if left == 0:
        threading.Timer(delay, os.kill, [os.getpid(), signal.SIGKILL]).start()
    plain(*arguments)

writer.Writer._transaction = transaction
run._needs_check = lambda *_: False
main(sys.argv[3:])
"""


def messages(home):
    """Digests of every distinct message, and of every live row with its id."""
    query = """
        SELECT id, active, session_id, role, content, tool_call_id, tool_calls, reasoning, timestamp
        FROM messages WHERE session_id != 'busy'"""
    distinct, live = set(), set()
    with closing(sqlite3.connect(home.store)) as conn:
        conn.text_factory = bytes
        for row_id, is_live, *message in conn.execute(query):
            digest = hashlib.sha1(repr(message).encode()).digest()
            distinct.add(digest)
            if is_live:
                live.add((row_id, digest))
    return distinct, live


def reclaim(home, *program):
    """Returns the exit status, and the largest size that the WAL had."""
    command = [sys.executable, *program, "--home", home.folder, "reclaim", "--yes"]
    largest = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            largest = max(largest, file_bytes(home.store, "-wal"))
            time.sleep(0.02)
    return process.returncode, largest


def kill_repeatedly(home, options):
    """Each run goes on from the last. Returns the kills, and the largest size of the WAL."""
    rng = random.Random(1)
    kills = largest = 0
    while kills < options.kills:
        transactions = rng.randint(1, options.most_transactions)
        status, size = reclaim(home, "-c", DOOMED, str(transactions), str(rng.uniform(0, 0.08)))
        largest = max(largest, size)
        if status == 0:
            break
        assert status == -9
        kills += 1
        print(kills, end=" ", file=sys.stderr, flush=True)
    return kills, largest


def measure(run, home, expected, options):
    size_before, began = file_bytes(home.store), time.monotonic()
    kills = largest = 0
    log = {"appended": [], "errors": [], "slowest": 0}
    with Hermes(options.hermes, home) as hermes:
        assert sql(home, "PRAGMA journal_mode") == [("wal",)]
        hermes.create("busy")
        if run != "idle":
            hermes.start_appending("busy")
        if run == "kills":
            kills, largest = kill_repeatedly(home, options)
        status, size = reclaim(home, "-m", "hermes_tui")
        size_after = file_bytes(home.store) + file_bytes(home.store, "-wal")
        if run != "idle":
            log = hermes.stop_appending()
    seconds = time.monotonic() - began

    stored = sql(home, "SELECT content FROM messages WHERE session_id = 'busy' ORDER BY id")
    assert (status, log["errors"]) == (0, [])
    assert [text for (text,) in stored] == log["appended"]
    assert messages(home) == expected
    assert sql(home, "PRAGMA integrity_check") == [("ok",)]
    for index in ("messages_fts", "messages_fts_trigram"):
        sql(home, f"INSERT INTO {index} ({index}) VALUES ('integrity-check')")
    print(
        f"{run}: {size_before / 1e6:.0f} to {size_after / 1e6:.0f} MB in {seconds:.0f} s, "
        f"{kills} kills, nothing lost; WAL at most {max(largest, size) / 1e6:.1f} MB; "
        f"slowest of {len(stored)} appends {log['slowest'] * 1000:.0f} ms",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("hermes", help="the interpreter of a Hermes")
    parser.add_argument("runs", nargs="*", default=["appending", "idle", "kills"])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--most-transactions", type=int, default=18, help="before a kill")
    options = parser.parse_args()
    print(f"hermes-tui on SQLite {sqlite3.sqlite_version}", flush=True)
    for run in options.runs:
        with tempfile.TemporaryDirectory() as folder:
            home = Home.at(Path(folder))
            shutil.copyfile(options.store, home.store)
            if sql(home, "PRAGMA auto_vacuum") != [(2,)]:
                job(home, "optimize", "--incremental")
            sql(home, "PRAGMA journal_mode = WAL")
            measure(run, home, messages(home), options)


if __name__ == "__main__":
    main()
