"""Writing beside another program to a store in WAL mode, on any SQLite."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from hermes_tui import SessionDB
from hermes_tui.jobs.engine import writer
from hermes_tui.store.sqlite import vacuum, wal
from hermes_tui.store.sqlite.connection import Connection
from tests.support import oracle
from tests.support.building import sql
from tests.support.depth import ROUNDS, only_in_soak
from tests.support.running import holder, job, refusal

# Stands in for Hermes. It empties the WAL, says so, and commits a moment later.
OTHER_WRITER = """
import random, sqlite3, sys, time
conn = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
conn.executescript("PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = OFF")
rng = random.Random(1)

def commit(count):
    for _ in range(count):
        conn.execute("INSERT INTO messages VALUES (NULL, randomblob(3000))")

for _ in sys.stdin:
    commit(20)
    conn.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    print(flush=True)
    time.sleep(rng.uniform(0, 0.001))
    commit(1)
    time.sleep(0.01)
    commit(30)
    conn.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    print(flush=True)
"""
ROWS_A_ROUND = 51


@pytest.fixture
def wal_home(home, monkeypatch):
    monkeypatch.setattr(writer, "PAUSE", 0)
    sql(home, "PRAGMA journal_mode = WAL")
    return home


def race(path, rounds):
    """A large memory map widens the race: a checkpoint unmaps it at the fatal moment."""
    path.touch()
    with closing(Connection.to(path, write=True)) as ours:
        ours.executescript("""
            PRAGMA synchronous = OFF;
            CREATE TABLE messages (id INTEGER PRIMARY KEY, body);
            CREATE TABLE ballast AS
                WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
                SELECT zeroblob(3900) AS body FROM n;
            PRAGMA journal_mode = WAL;
            PRAGMA mmap_size = 1000000000""")
        command = [sys.executable, "-c", OTHER_WRITER, path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            for number in range(1, rounds + 1):
                ours.all("SELECT sum(length(body)) FROM ballast")
                other.stdin.write(b"\n")
                other.stdin.flush()
                other.stdout.readline()
                wal.checkpoint(ours)
                assert other.stdout.readline()
                stored = ours.one("SELECT count(*) FROM messages WHERE length(body)")
                assert stored == number * ROWS_A_ROUND


def test_our_checkpoint_loses_nothing_in_a_race_with_a_commit(tmp_path):
    """Before SQLite 3.51.3, this fails without the write lock."""
    race(tmp_path / "race.db", 25)


@only_in_soak
def test_soak_of_that_race(tmp_path):
    race(tmp_path / "race.db", 2 * ROUNDS)


@pytest.fixture
def checkpoints(monkeypatch):
    """For each checkpoint that we ask for: whether another writer was locked out meanwhile."""
    were_locked = []

    def execute(conn, statement, parameters=(), plain=Connection.execute):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(conn.path, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    were_locked.append(False)
                except sqlite3.OperationalError:
                    were_locked.append(True)
        if statement == "COMMIT":
            assert conn.one("PRAGMA wal_autocheckpoint") == 0
        return plain(conn, statement, parameters)

    monkeypatch.setattr(Connection, "execute", execute)
    return were_locked


@pytest.mark.parametrize("line", ["reclaim", "delete big", "pin big"])
def test_beside_a_holder_a_job_checkpoints_only_under_the_write_lock(wal_home, checkpoints, line):
    with holder(wal_home):
        assert job(wal_home, *line.split())["finished"]
        assert vacuum.file_bytes(wal_home.store, "-wal") < 100_000
    assert set(checkpoints) == {True}
    oracle.assert_sound(wal_home)


async def test_so_does_the_library_and_the_wal_stays_short(wal_home, checkpoints):
    with holder(wal_home):
        for _ in range(20):
            await SessionDB(wal_home.store).append_message("big", "user", "Hello")
        assert vacuum.file_bytes(wal_home.store, "-wal") < 200_000
    assert checkpoints == [True] * 20


async def test_with_no_holder_the_library_leaves_no_wal(wal_home):
    await SessionDB(wal_home.store).append_message("big", "user", "Hello")
    assert not wal_home.store.with_name("state.db-wal").exists()


def test_a_job_stops_rather_than_fill_the_disk_behind_a_long_read(wal_home, monkeypatch):
    monkeypatch.setattr(writer, "LONG_WAL", 1)
    monkeypatch.setattr(writer, "WAL_PATIENCE", 0)
    with holder(wal_home, "BEGIN; SELECT count(*) FROM sessions"):
        assert "long read" in refusal(wal_home, "reclaim", "--yes")
    job(wal_home, "reclaim")
    assert not oracle.redundant(wal_home)
