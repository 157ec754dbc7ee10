"""Hermes is the judge of what it can save to, what it lists, and what its delete takes."""

import os
import shutil
from pathlib import Path

import pytest

from hermes_tui.cli import job_running
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.run import Run
from tests.interop.hermes import Hermes, each_release
from tests.support import current_hermes, damage, hidden_sessions, oracle, stray
from tests.support.building import sql, talk, user
from tests.support.running import ask as ask_us
from tests.support.running import invoke, job, refusal

FAULTS = damage.STOPS_HERMES_UNTIL_REPAIRED | damage.STOPS_HERMES_UNTIL_RESCUED


@pytest.fixture
def small(hermes, place):
    with hermes:
        for session in ("first", "second", "third"):
            hermes.create(session)
            hermes.append(session, talk(4))
            hermes.end(session)
    return place


def copy_of(home, folder):
    return Home.at(shutil.copytree(home.folder, folder))


def can_save(python, home):
    try:
        with Hermes(python, home) as hermes:
            hermes.create("2026_new")
            saved = hermes.append("2026_new", [user(f"walrus {number}") for number in range(4)])
            return sorted(hermes.search("walrus")) == saved
    except AssertionError:  # how `Hermes` reports that a call raised
        return False


@each_release(since=(0, 22))
def test_check_agrees_with_hermes_and_its_advice_works(python, small, tmp_path):
    disagreements = []
    for number, (name, script) in enumerate((FAULTS | damage.HERMES_COPES_WITH).items()):
        home = copy_of(small, tmp_path / f"ours{number}")
        damage.run_script(home, script)
        is_usable = can_save(python, copy_of(home, tmp_path / f"tried{number}"))
        is_sound = invoke("--home", home.folder, "check").exit_code == 0
        if not is_sound:
            messages = [row["content"] for row in oracle.table(home)]
            is_for_repair = name in damage.STOPS_HERMES_UNTIL_REPAIRED
            job(home, *(["repair"] if is_for_repair else ["rescue", "--install"]))
            assert [row["content"] for row in oracle.table(home)] == messages, name
            assert can_save(python, home), name
        if not is_sound == is_usable == (name not in FAULTS):
            disagreements.append((name, is_sound, is_usable))
    assert disagreements == []


@each_release(since=(0, 19))
def test_hermes_saves_after_a_job_has_detached_the_cjk_index(python, small):
    damage.add_cjk_index(small)
    job(small, "delete", "first")
    assert can_save(python, small)


def listed_by(python, home):
    with Hermes(python, home) as hermes:
        rows = hermes.call("list_sessions_rich", limit=99, exclude_sources=["tool"])
    return {row["id"] for row in rows}


def listed_as_we_see_it(home):
    """Hermes lists a conversation under its newest part."""
    earlier = {
        row[0] for row in sql(home, "SELECT id FROM sessions WHERE end_reason = 'compression'")
    }
    return {session["id"] for session in ask_us(home, "list", "--hidden", "no")} - earlier


@each_release(since=(0, 21))
def test_hermes_lists_what_we_say_and_what_unarchive_has_shown(python, small):
    hidden_sessions.add_all(small)
    before = listed_by(python, small)
    assert before == listed_as_we_see_it(small)
    job(small, "unarchive", *hidden_sessions.SHOWN_BY_UNARCHIVE)
    assert listed_by(python, small) == before | set(hidden_sessions.SHOWN_BY_UNARCHIVE)


@each_release(since=(0, 22))
def test_the_real_command_deletes_what_we_hand_over(python, small, tmp_path, monkeypatch):
    """0.22.2 knows no ledgers, so the imitation settles those before the real command runs."""
    current_hermes.upgrade(small)
    current_hermes.admit(small, "first")
    sql(small, "INSERT INTO state_meta VALUES ('gateway.policy.second', '{}')")
    said = [row["content"] for row in oracle.table(small)]
    monkeypatch.setenv("PATH", f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}")

    assert "has not deleted 1 conversation" in refusal(small, "delete", "first", "second", "--yes")
    assert sql(small, "SELECT id FROM sessions ORDER BY id") == [("first",), ("third",)]

    current_hermes.install_command(tmp_path, monkeypatch, Path(python).with_name("hermes"))
    assert job(small, "delete", "first")["sessions"] == 1
    job(small, "restore", "first", "second")
    assert sorted(row["content"] or "" for row in oracle.table(small)) == sorted(
        text or "" for text in said
    )
    assert len(listed_by(python, small)) == 3
    assert "first" not in listed_by(python, small)
    oracle.assert_sound(small)


@each_release(since=(0, 22))
def test_the_real_command_takes_no_transcript_that_we_have_not_saved(
    python, small, tmp_path, monkeypatch
):
    def divert_first(*arguments):
        stray.divert(small, "first", [user("diverted after the preview")])
        return Run(*arguments)

    current_hermes.upgrade(small)
    current_hermes.admit(small, "first")
    current_hermes.install_command(tmp_path, monkeypatch, Path(python).with_name("hermes"))
    with monkeypatch.context() as patch:
        patch.setattr(job_running, "Run", divert_first)
        assert job(small, "delete", "first")["sessions"] == 1
    job(small, "restore", "first")
    assert ["diverted" in path.read_text() for path in small.transcripts.glob("*.jsonl")] == [True]
