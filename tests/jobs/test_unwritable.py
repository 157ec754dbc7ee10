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
def test_repair_makes_the_store_writable_again(home, fault):
    damage.run_script(home, damage.STOPS_HERMES_UNTIL_REPAIRED[fault])
    messages = oracle.table(home)
    assert "sessions repair" in checked(home)["unwritable"]["remedy"]
    assert "can save messages again" in job(home, "repair")["summary"]
    assert (checked(home), oracle.table(home)) == ({}, messages)
    save_some_messages(home)
    oracle.assert_sound(home)


def test_repair_drops_only_the_trigger_at_fault_and_keeps_its_definition(home):
    sql(home, "CREATE TRIGGER harmless AFTER INSERT ON messages BEGIN SELECT 1; END")
    sql(home, "CREATE TRIGGER broken AFTER INSERT ON messages BEGIN DELETE FROM gone; END")
    sql(home, "UPDATE sqlite_sequence SET seq = seq + 50")
    counter = sql(home, "SELECT * FROM sqlite_sequence")
    job(home, "repair")
    assert sql(home, "SELECT name FROM sqlite_master WHERE name IN ('harmless', 'broken')") == [
        ("harmless",)
    ]
    assert sql(home, "SELECT * FROM sqlite_sequence") == counter
    (saved,) = home.our_folder.glob("repairs/*.json")
    assert "DELETE FROM gone" in json.loads(saved.read_text())["definitions"]["broken"]


def test_a_repair_that_uncovers_a_further_fault_says_so(home):
    damage.ruin_search_index(home)
    sql(home, "UPDATE sqlite_sequence SET seq = 9223372036854775807")
    assert "cannot save a message" in refusal(home, "repair", "--yes")
    job(home, "repair")
    assert checked(home) == {}


@pytest.mark.parametrize("fault", damage.STOPS_HERMES_UNTIL_RESCUED)
def test_what_repair_cannot_mend_leads_to_a_rescue(home, fault):
    damage.run_script(home, damage.STOPS_HERMES_UNTIL_RESCUED[fault])
    assert "hermes-tui rescue" in checked(home)["unwritable"]["remedy"]
    assert "hermes-tui rescue" in refusal(home, "repair", "--yes")


@pytest.mark.parametrize("oddity", damage.HERMES_COPES_WITH)
def test_what_hermes_copes_with_is_no_fault(home, oddity):
    damage.run_script(home, damage.HERMES_COPES_WITH[oddity])
    assert checked(home).keys() <= {"unknown_schema"}


def test_the_trial_needs_no_write_lock(home):
    damage.run_script(home, damage.STOPS_HERMES_UNTIL_REPAIRED["leftover index rows"])
    with holder(home, "BEGIN IMMEDIATE"):
        assert list(checked(home)) == ["unwritable"]


def test_a_write_protected_store_is_named_with_the_command_that_frees_it(home):
    home.store.chmod(0o444)
    command = checked(home)["unwritable"]["remedy"].split("`")[1]
    words = command if sys.platform == "win32" else shlex.split(command)
    subprocess.run(words, cwd=home.folder, check=True)
    assert checked(home) == {}


@pytest.mark.parametrize("release", [INLINE, COMPACT])
def test_with_hermes_stopped_a_job_detaches_the_cjk_index(home, release):
    reshape(home.store, release)
    damage.add_cjk_index(home)
    shown = oracle.shown(home)
    with holder(home):
        advice = refusal(home, "reclaim", "--yes")
    assert "Stop Hermes" in advice
    assert "cjk_fts" not in advice
    assert len(sql(home, CJK_TRIGGERS)) == 3

    receipt = job(home, "reclaim")
    assert receipt["rows"] > 400
    assert "`hermes sessions optimize-storage`" in " ".join(receipt["notes"])
    assert (sql(home, CJK_TRIGGERS), sql(home, DETACHED)) == ([], [("1",)])
    assert (oracle.shown(home), checked(home)) == (shown, {})
    save_some_messages(home)


def test_a_job_that_changes_no_message_leaves_the_cjk_index_attached(home):
    damage.add_cjk_index(home)
    job(home, "archive", "big")
    job(home, "optimize")
    assert (len(sql(home, CJK_TRIGGERS)), checked(home)) == (3, {})


def test_an_inline_store_is_unwritable_once_hermes_no_longer_loads_the_cjk_tokenizer(home):
    reshape(home.store, INLINE)
    damage.add_cjk_index(home)
    (home.folder / "lib").mkdir()
    (home.folder / "lib" / "libfts5_cjk.so").touch()
    assert checked(home) == {}
    home.config.write_text("sessions:\n  cjk_fts: false\n")
    assert "no such tokenizer" in checked(home)["unwritable"]["summary"]
    job(home, "repair")
    assert (checked(home), sql(home, DETACHED)) == ({}, [("1",)])
    save_some_messages(home)
