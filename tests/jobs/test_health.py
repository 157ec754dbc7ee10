"""check, repair, and reading a sick store."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from hermes_tui.store.sqlite import vacuum
from tests.support import damage, oracle
from tests.support.building import add_session, sql, user
from tests.support.driving import browsing
from tests.support.running import ask, holder, invoke, job, leave_hot_journal, output, refusal
from tests.support.shapes import RELEASES, reshape

each_repairable = pytest.mark.parametrize(
    "spoil", damage.REPAIRABLE, ids=lambda spoil: spoil.__name__
)


def checked(home):
    """The problems by name. The check must change nothing."""
    before = home.store.exists() and home.store.read_bytes()
    result = invoke("--home", home.folder, "check", "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (not found["sound"])
    assert (home.store.exists() and home.store.read_bytes()) == before
    return {problem["problem"]: problem for problem in found["problems"]}


@pytest.mark.parametrize("release", RELEASES)
def test_a_sound_store_is_never_called_sick(demo, release):
    reshape(demo.store, release)
    assert (checked(demo), ask(demo, "diagnose")["health"]) == ({}, [])
    assert "nothing to repair" in job(demo, "sessions", "repair")["summary"]


@each_repairable
@pytest.mark.parametrize("release", ["0.22.2", "0.19.0"])
def test_repair_mends_it_and_touches_no_message(home, spoil, release):
    reshape(home.store, release)
    messages, hits, layout = (
        oracle.table(home),
        ask(home, "sessions", "search", "zebra1"),
        ask(home, "diagnose")["index_layout"],
    )
    spoil(home)
    ((name, problem),) = checked(home).items()
    assert (name, problem["at_risk"], "hermes-tui repair" in problem["remedy"]) == (
        damage.REPAIRABLE[spoil],
        False,
        True,
    )
    diagnosis = ask(home, "diagnose")
    assert [problem["problem"] for problem in diagnosis["health"]] == [name]
    assert name == "orphan_messages" or "free_pages" not in [
        finding["cause"] for finding in diagnosis["findings"]
    ]
    assert ask(home, "sessions", "search", "zebra1") == hits != []

    job(home, "sessions", "repair")
    assert (checked(home), oracle.table(home), ask(home, "diagnose")["index_layout"]) == (
        {},
        messages,
        layout,
    )
    add_session(home, "later", [user("a walrus")])
    assert sql(home, "SELECT count(*) FROM messages_fts('walrus')") == [(1,)]
    oracle.assert_sound(home)


def test_search_says_when_it_cannot_trust_the_index(home):
    damage.empty_search_indexes(home)
    assert (
        "every row was read" in invoke("--home", home.folder, "sessions", "search", "zebra1").stderr
    )


def test_an_interrupted_migration_is_named_with_its_bytes_and_left_to_a_running_hermes(home):
    damage.interrupt_migration(home)
    sql(home, "INSERT INTO state_meta VALUES ('fts_rebuild_high_water', '99')")
    assert "The old index still takes" in checked(home)["unfinished_migration"]["summary"]
    with holder(home):
        assert "let it finish" in refusal(home, "sessions", "repair", "--yes")
    job(home, "sessions", "repair")
    (saved,) = home.our_folder.glob("repairs/*.json")
    assert json.loads(saved.read_text())["state_meta"] == {"fts_rebuild_high_water": "99"}
    assert sql(home, "SELECT name FROM sqlite_master WHERE name LIKE '%trash%'") == []


def test_orphans_are_not_blamed_on_the_prune_and_can_be_read_reclaimed_and_deleted(home):
    damage.lose_sessions(home)
    assert not ask(home, "diagnose")["prune"]["is_cause"]
    assert "whose own row is gone" in output(home, "diagnose").split("\n\n")[1]
    assert job(home, "sessions", "repair")["sessions"] == 4
    assert "zebra1" in output(home, "sessions", "export", "fresh")
    assert ask(home, "sessions", "retention")["due"][0]["session_id"].startswith("cron")
    assert job(home, "sessions", "reclaim")["rows"] > 400
    assert job(home, "sessions", "delete", "--source", "recovered")["sessions"] == 4
    oracle.assert_sound(home)


def zero_the_end_of_a_long_message(home):
    add_session(home, "long", [user("word " * 5000)])
    damage.overwrite(home, damage.pages_of(home, "messages", "overflow")[-1:])


def garble_the_schema(home):
    home.store.write_bytes(
        home.store.read_bytes().replace(b"CREATE TRIGGER", b"CREATE \xff\xfeIGGER")
    )


@pytest.mark.parametrize(
    ("spoil", "at_risk"),
    [
        (damage.zero_three_leaves, True),
        (zero_the_end_of_a_long_message, True),
        (lambda home: os.truncate(home.store, home.store.stat().st_size // 2), True),
        (lambda home: damage.overwrite(home, [1]), False),
        (garble_the_schema, False),
    ],
)
def test_damaged_pages_lead_to_a_rescue(home, tmp_path, spoil, at_risk):
    spoil(home)
    problem = checked(home)["damaged_pages"]
    assert (problem["at_risk"], "hermes-tui rescue" in problem["remedy"]) == (at_risk, True)
    assert "hermes-tui rescue" in refusal(home, "sessions", "repair", "--yes")
    job(home, "rescue", tmp_path / "new", "--install")
    assert checked(home) == {}


def test_a_damaged_store_can_be_listed_read_searched_and_exported(home):
    rows = len(oracle.table(home))
    damage.overwrite(home, damage.pages_of(home, "messages", "leaf")[3:6])
    assert ask(home, "diagnose")["health"][0]["problem"] == "damaged_pages"
    listed = ask(home, "sessions", "list")
    assert (
        0
        < rows
        - sum(entry["usage"][state]["rows"] for entry in listed for state in ("live", "archived"))
        < 50
    )
    for command in ("list", "stats", "show big", "export big", "search --scan invoice"):
        result = invoke("--home", home.folder, "sessions", *command.split())
        assert (result.exit_code, "rows of 1 session (big)" in result.stderr) == (0, True), command
        assert result.stdout.count("# The big one") <= 1
    hits = [hit["row_id"] for hit in ask(home, "sessions", "search", "invoice")]
    assert len(hits) == len(set(hits)) > 10


@pytest.mark.parametrize(
    "content", [b"", bytes(50_000), None], ids=["no bytes", "zeros", "missing"]
)
def test_an_empty_store_names_the_snapshot_that_a_rescue_uses(home, tmp_path, content):
    messages = oracle.table(home)
    snapshot = home.folder / "state-snapshots/20260102-030405/state.db"
    snapshot.parent.mkdir(parents=True)
    shutil.move(home.store, snapshot)
    os.utime(snapshot, (1_767_355_200, 1_767_355_200))
    if content is not None:
        home.store.write_bytes(content)
    assert (
        "state-snapshots/20260102-030405/state.db, of 2026-01-0"
        in checked(home)["empty_file"]["remedy"]
    )
    assert ask(home, "diagnose")["health"][0]["problem"] == "empty_file"
    job(home, "rescue", tmp_path / "new", "--install")
    assert oracle.table(home) == messages


def test_a_wal_beside_an_empty_store_is_named_and_kept(empty):
    wal = Path(f"{empty.store}-wal")
    empty.store.write_bytes(b"")
    wal.write_bytes(b"all that is left")
    assert (checked(empty).keys(), wal.exists()) == ({"empty_file", "orphaned_wal"}, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows deleted files")
def test_a_wal_that_was_deleted_under_its_writer(home):
    with holder(home, "PRAGMA journal_mode = WAL; UPDATE sessions SET title = id") as process:
        Path(f"{home.store}-wal").unlink()
        assert f"pid {process.pid}" in checked(home)["orphaned_wal"]["summary"]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
def test_a_store_that_root_owns_in_another_users_home(home):
    os.chown(home.folder, 4321, 4321)
    assert "sudo chown 4321 state.db" in checked(home)["foreign_owner"]["remedy"]


def test_a_store_that_cannot_be_opened_gets_an_answer_in_the_same_form(home, empty):
    leave_hot_journal(home)
    assert "hermes-tui recover" in checked(home)["hot_journal"]["remedy"]
    empty.store.unlink()
    sql(empty, "CREATE TABLE other (x)")
    assert checked(empty).keys() == {"not_a_store"}


@pytest.mark.parametrize("command", ["reclaim", "optimize", "clean-up"])
def test_a_replicated_store_is_sound_but_a_vacuum_warns(home, command):
    for table in ("_litestream_seq", "_litestream_lock"):
        sql(home, f"CREATE TABLE {table} (id)")
    assert (checked(home).keys(), ask(home, "check")["sound"]) == ({"replicated"}, True)
    assert "Litestream" in ask(home, "sessions", command, "--dry-run")["warnings"][0]
    assert ask(home, "sessions", command, "--no-vacuum", "--dry-run")["warnings"] == []


def test_a_store_over_a_gibibyte_gets_a_note(home, monkeypatch):
    monkeypatch.setattr(vacuum, "file_bytes", lambda _path, suffix="": 0 if suffix else 2**30 + 1)
    assert "before an update leaves it out" in ask(home, "check")["notes"][0]


@pytest.mark.parametrize(
    ("spoil", "notice", "keys"),
    [
        (damage.lose_sessions, "whose own row is gone", ["F", "y"]),
        (
            damage.zero_three_leaves,
            "This is what can be read",
            ["enter", "escape", "2", "4", "F", "plus", "y"],
        ),
        (
            lambda home: damage.overwrite(home, [1]),
            "every message can still be read",
            ["F", "plus", "y"],
        ),
    ],
)
async def test_the_browser_opens_and_leads_to_the_cure(home, spoil, notice, keys):
    spoil(home)
    async with browsing(home) as driver:
        await driver.sees(notice)
        await driver.press(*keys)
        await driver.until(lambda: driver.app.screen.stage == "over")
        await driver.press("escape", "1")
        await driver.until(lambda: driver.app.catalog.health and driver.app.catalog.health.sound)
        await driver.sees("7 sessions")
