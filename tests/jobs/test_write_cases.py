"""Ways in which a write can hurt a store, or the Hermes beside it."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from hermes_tui.cli import job_running
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.jobs.engine.run import Run
from hermes_tui.jobs.engine.steps import ReturnSpace
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import database
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import format_bytes
from tests.support import oracle
from tests.support.building import add_session, sql, talk
from tests.support.running import ask, job, refusal
from tests.support.shapes import reshape

HOLDER_WITHOUT_LOCKS = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
say = "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('open', 'user', ?, 2e9)"
db.execute(say, ["before"])
for name in (sys.argv[1], sys.argv[1] + "-shm"):
    open(name, "rb").close()
print(flush=True)
input()
db.execute(say, ["after"])
os._exit(9)
"""


def test_the_wal_of_a_holder_that_has_lost_its_locks_is_never_unlinked(home, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    sql(home, "PRAGMA journal_mode = WAL")
    command, wal = (
        [sys.executable, "-c", HOLDER_WITHOUT_LOCKS, home.store],
        Path(f"{home.store}-wal"),
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        inode = wal.stat().st_ino
        assert job(home, "sessions", "reclaim")["rows"]
        assert wal.stat().st_ino == inode
        process.communicate(b"\n")
    assert sql(home, "SELECT content FROM messages WHERE timestamp = 2e9") == [
        ("before",),
        ("after",),
    ]
    oracle.assert_sound(home)


def test_a_delete_is_refused_when_the_search_index_has_lost_rows(home):
    sql(home, "DELETE FROM messages_fts_data WHERE id = (SELECT max(id) FROM messages_fts_data)")
    before = home.store.read_bytes()
    assert "is damaged" in refusal(home, "sessions", "delete", "big", "--yes")
    assert home.store.read_bytes() == before


def test_files_are_packed_outside_the_write_lock(home, monkeypatch):
    writers, transactions = [], []

    def connect(path, *, write, plain=Connection.to, **options):
        conn = plain(path, write=write, **options)
        writers.extend([conn] * write)
        return conn

    def add_file(*arguments, plain=UndoWriter.add_file):
        transactions.append(writers[-1].in_transaction)
        plain(*arguments)

    monkeypatch.setattr(Connection, "to", connect)
    monkeypatch.setattr(UndoWriter, "add_file", add_file)
    home.transcripts.mkdir()
    (home.transcripts / "request_dump_big_1.json").write_text("a request")
    job(home, "sessions", "delete", "big")
    assert (transactions, list(home.transcripts.iterdir())) == ([False], [])
    job(home, "undo")
    assert (home.transcripts / "request_dump_big_1.json").read_text() == "a request"


def test_a_chain_stays_whole_if_its_last_part_is_resumed_after_the_preview(empty, monkeypatch):
    def resume_first(*arguments):
        sql(empty, "UPDATE sessions SET ended_at = NULL WHERE id = 'last'")
        return Run(*arguments)

    add_session(empty, "first", talk(4), end_reason="compression")
    add_session(empty, "last", talk(4), parent_session_id="first")
    add_session(empty, "other", talk(4))
    monkeypatch.setattr(job_running, "Run", resume_first)
    job(empty, "sessions", "delete", "--source", "cli")
    assert sql(empty, "SELECT DISTINCT session_id FROM messages ORDER BY 1") == [
        ("first",),
        ("last",),
    ]


def test_include_pinned_covers_a_pinned_delegate(empty):
    add_session(empty, "owner", talk(4))
    add_session(empty, "helper", talk(4), model_config={"_delegate_from": "owner"}, pinned=1)
    assert "delegates is pinned" in refusal(empty, "sessions", "delete", "owner", "--yes")
    assert job(empty, "sessions", "delete", "owner", "--include-pinned")["sessions"] == 2


@pytest.mark.parametrize(
    ("name", "release"), [("reclaim", "0.22.2"), ("optimize-storage", "0.19.0")]
)
def test_a_job_that_was_stopped_in_its_vacuum_finishes_when_run_again(
    home, monkeypatch, name, release
):
    reshape(home.store, release)
    size = home.store.stat().st_size
    with monkeypatch.context() as patch:
        patch.setattr(ReturnSpace, "run", AsyncMock())
        job(home, "sessions", name)
    assert job(home, "sessions", name)["bytes_after"] < 0.7 * size


@pytest.mark.parametrize(
    "ruin", [Path.unlink, lambda path: path.write_bytes(b"noise" * 999)], ids=["missing", "noise"]
)
def test_undo_files_can_be_listed_unpacked_and_discarded_without_a_store(home, tmp_path, ruin):
    receipt = job(home, "sessions", "delete", "big")
    ruin(home.store)
    assert [file["name"] for file in ask(home, "undo", "--list")] == [receipt["undo_name"]]
    job(home, "undo", receipt["undo_name"], "--into", tmp_path / "new")
    assert len(oracle.table(Home.at(tmp_path / "new"))) == receipt["rows"]
    job(home, "undo", receipt["undo_name"], "--discard")
    assert ask(home, "undo", "--list") == []


def test_the_undo_of_a_prune_waits_for_that_of_a_later_delete(home):
    before = oracle.everything(home)
    name = job(home, "prune", "fresh")["undo_name"]
    delete = job(home, "sessions", "delete", "fresh")["undo_name"]
    assert f"First undo {delete}" in refusal(home, "undo", name, "--yes")
    job(home, "undo")
    assert job(home, "undo")["undo_name"] == name
    assert oracle.everything(home) == before


def test_text_in_a_counter_comes_back_as_it_was(home):
    sql(home, "UPDATE sessions SET message_count = 'many'")
    before = oracle.everything(home)
    job(home, "sessions", "delete", "big")
    job(home, "undo")
    assert oracle.everything(home) == before


def test_retention_days_is_never_a_date(home):
    home.config.write_text("sessions:\n  retention_days: 3650\n")
    found = ask(home, "sessions", "retention")
    assert (found["retention_days"], found["due"]) == (3650, [])


def test_a_session_that_hermes_closed_by_itself_ages_from_then(home):
    sql(
        home,
        "UPDATE sessions SET end_reason = 'startup_orphan_reap', ended_at = ? WHERE id = 'fresh'",
        time.time(),
    )
    due = {entry["session_id"] for entry in ask(home, "sessions", "retention")["due"]}
    assert ("middle" in due, "fresh" in due) == (True, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_job_with_standard_input_closed_says_that_there_is_no_terminal(home):
    command = [sys.executable, "-m", "hermes_tui", "--home", home.folder, "sessions", "reclaim"]
    done = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *command], capture_output=True, text=True)
    assert (done.returncode, "no terminal" in done.stderr) == (1, True)


def test_optimize_storage_without_a_vacuum_names_the_pages_that_it_frees(home):
    reshape(home.store, "0.19.0")
    plan = ask(home, "sessions", "optimize-storage", "--no-vacuum", "--dry-run")
    assert plan["gain"] > 1_000_000
    assert "MB of pages inside the file" in plan["summary"]


def test_a_write_is_synced_as_hermes_syncs_it(home):
    with closing(sqlite3.connect(home.store, factory=Connection)) as conn:
        conn.execute("PRAGMA synchronous = OFF")
        database._prepare(conn)
        assert (conn.one("PRAGMA synchronous"), conn.one("PRAGMA checkpoint_fullfsync")) == (2, 1)


def test_every_offer_of_a_reclaim_shows_the_same_gain(home):
    reclaim, clean_up = ask(home, "reclaim", "--dry-run"), ask(home, "clean-up", "--dry-run")
    copies, unused = ask(home, "diagnose")["findings"]
    assert f"frees {format_bytes(copies['gain'])} and" in reclaim["summary"]
    assert clean_up["gain"] == reclaim["gain"] == copies["gain"] + unused["gain"]
