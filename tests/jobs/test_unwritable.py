"""Stores that pass SQLite's checks, and that Hermes still cannot use."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.jobs.test_health import checked
from tests.support import damage, oracle
from tests.support.building import add_session, sql, user
from tests.support.running import holder, job, refusal
from tests.support.shapes import reshape

INLINE, COMPACT = "0.19.0", "0.22.2"
DETACHED = "SELECT value FROM state_meta WHERE key = 'fts_cjk_stale'"
CJK_TRIGGERS = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB '*cjk*'"


def save_some_messages(home):
    for number in range(3):
        add_session(home, f"2026_later{number}", [user("a walrus"), user("and another")])
    assert sql(home, "SELECT count(*) FROM messages_fts('walrus')") == [(3,)]


@pytest.mark.parametrize("fault", damage.STOPS_HERMES_UNTIL_REPAIRED)
def test_repair_makes_the_store_writable_again(small, fault):
    damage.run_script(small, damage.STOPS_HERMES_UNTIL_REPAIRED[fault])
    messages = oracle.table(small)
    assert "hermes-tui repair" in checked(small)["unwritable"]["remedy"]
    assert "can save messages again" in job(small, "repair")["summary"]
    assert (checked(small), oracle.table(small)) == ({}, messages)
    save_some_messages(small)
    oracle.assert_sound(small)


def test_repair_drops_only_the_trigger_at_fault_and_keeps_its_definition(small):
    sql(small, "CREATE TRIGGER harmless AFTER INSERT ON messages BEGIN SELECT 1; END")
    sql(small, "CREATE TRIGGER broken AFTER INSERT ON messages BEGIN DELETE FROM gone; END")
    sql(small, "UPDATE sqlite_sequence SET seq = seq + 50")
    counter = sql(small, "SELECT * FROM sqlite_sequence")
    job(small, "repair")
    assert sql(small, "SELECT name FROM sqlite_master WHERE name IN ('harmless', 'broken')") == [
        ("harmless",)
    ]
    assert sql(small, "SELECT * FROM sqlite_sequence") == counter
    (saved,) = small.our_folder.glob("repairs/*.json")
    assert "DELETE FROM gone" in json.loads(saved.read_text())["definitions"]["broken"]


def test_a_repair_that_uncovers_a_further_fault_says_so(small):
    damage.ruin_search_index(small)
    sql(small, "UPDATE sqlite_sequence SET seq = 9223372036854775807")
    assert "cannot save a message" in refusal(small, "repair", "--yes")
    job(small, "repair")
    assert checked(small) == {}


@pytest.mark.parametrize("fault", damage.STOPS_HERMES_UNTIL_RESCUED)
def test_what_repair_cannot_mend_leads_to_a_rescue(small, fault):
    damage.run_script(small, damage.STOPS_HERMES_UNTIL_RESCUED[fault])
    assert "hermes-tui rescue" in checked(small)["unwritable"]["remedy"]
    assert "hermes-tui rescue" in refusal(small, "repair", "--yes")
    messages = oracle.table(small)
    assert "So that Hermes can use" in " ".join(job(small, "rescue", "--install")["notes"])
    assert (checked(small).keys() <= {"unknown_schema"}, oracle.table(small)) == (True, messages)
    save_some_messages(small)
    oracle.assert_sound(small)


@pytest.mark.parametrize("oddity", damage.HERMES_COPES_WITH)
def test_what_hermes_copes_with_is_no_fault(small, oddity):
    damage.run_script(small, damage.HERMES_COPES_WITH[oddity])
    assert checked(small).keys() <= {"unknown_schema"}


def test_the_trial_needs_no_write_lock(small):
    damage.run_script(small, damage.STOPS_HERMES_UNTIL_REPAIRED["leftover index rows"])
    with holder(small, "BEGIN IMMEDIATE"):
        assert list(checked(small)) == ["unwritable"]


def test_a_write_protected_store_is_named_with_the_command_that_frees_it(small):
    small.store.chmod(0o444)
    command = checked(small)["unwritable"]["remedy"].split("`")[1]
    words = command if sys.platform == "win32" else shlex.split(command)
    subprocess.run(words, cwd=small.folder, check=True)
    assert checked(small) == {}


@pytest.mark.parametrize("release", [INLINE, COMPACT])
def test_with_hermes_stopped_a_job_detaches_the_cjk_index(small, release):
    reshape(small.store, release)
    damage.add_cjk_index(small)
    shown = oracle.shown(small)
    with holder(small):
        advice = refusal(small, "reclaim", "--yes")
    assert "Stop Hermes" in advice
    assert "cjk_fts" not in advice
    assert len(sql(small, CJK_TRIGGERS)) == 3

    receipt = job(small, "reclaim")
    assert receipt["rows"] > 0
    assert "`hermes sessions optimize-storage`" in " ".join(receipt["notes"])
    assert (sql(small, CJK_TRIGGERS), sql(small, DETACHED)) == ([], [("1",)])
    assert (oracle.shown(small), checked(small)) == (shown, {})
    save_some_messages(small)


def test_a_job_that_changes_no_message_leaves_the_cjk_index_attached(small):
    damage.add_cjk_index(small)
    job(small, "archive", "big")
    job(small, "optimize")
    assert (len(sql(small, CJK_TRIGGERS)), checked(small)) == (3, {})


def test_an_inline_store_is_unwritable_once_hermes_no_longer_loads_the_cjk_tokenizer(small):
    reshape(small.store, INLINE)
    damage.add_cjk_index(small)
    (small.folder / "lib").mkdir()
    (small.folder / "lib" / "libfts5_cjk.so").touch()
    assert checked(small) == {}
    small.config.write_text("sessions:\n  cjk_fts: false\n")
    assert "no such tokenizer" in checked(small)["unwritable"]["summary"]
    job(small, "repair")
    assert (checked(small), sql(small, DETACHED)) == ({}, [("1",)])
    save_some_messages(small)
