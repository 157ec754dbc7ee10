"""What a release offered still works, and what it stored still opens. See `record.py`."""

import json
import shutil

import pytest

from hermes_tui.home.locate import Home
from hermes_tui.store.indexes import trigrams
from tests.promises import stored
from tests.promises.questions import interface, json_keys
from tests.promises.stored import promised, unpack
from tests.support import current_hermes, damage, oracle
from tests.support.building import sql
from tests.support.running import ask, invoke, job

each_release = pytest.mark.parametrize("release", stored.RELEASES)
each_release_with_cold_storage = pytest.mark.parametrize(
    "release", [release for release in stored.RELEASES if "whole_sessions" in promised(release)]
)


@pytest.fixture(scope="module")
def todays_interface():
    return interface(stored.HERE.parent.parent)


@each_release
def test_every_export_command_and_flag_is_still_there(release, todays_interface):
    then = promised(release)
    for command, flags in then["commands"].items():
        assert set(flags) <= set(todays_interface["commands"][command]), command
    for name, members in then["exports"].items():
        for member, parameters in members.items():
            today = todays_interface["exports"][name][member]
            assert today[: len(parameters)] == parameters, (name, member)


def test_every_json_key_is_still_there(demo):
    def answer(*words):
        return json.loads(invoke("--home", demo.folder, *words, "--json").stdout)

    today = json_keys(demo, answer)
    missing = [
        (release, question, key)
        for release in stored.RELEASES
        for question, keys in promised(release)["json"].items()
        for key in keys
        if key not in today[question]
    ]
    assert missing == []


def assert_sound(home):
    """SQLite 3.40 wrote these stores, and it stops at a NUL."""
    oracle.assert_sound(home, trigrams_match_rows=not trigrams.reads_past_nul())


@each_release
def test_its_undo_files_still_restore_every_row(release, tmp_path):
    home = unpack(release, tmp_path)
    for before in reversed(promised(release)["before_each_job"]):
        assert job(home, "undo")["skipped"] == []
        assert stored.fingerprint(home) == before
    assert_sound(home)


@each_release
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_store_that_it_created_is_rescued_without_its_schema(release, is_upgraded, tmp_path):
    home = unpack(release, tmp_path)
    shutil.rmtree(home.folder / "hermes-tui")  # so that no undo file fills a gap
    if is_upgraded:
        current_hermes.upgrade(home)
        sql(home, "UPDATE sessions SET runtime_revision = 7")
    before = {table: oracle.table(home, table) for table in ("messages", "sessions")}
    damage.overwrite(home, damage.pages_of(home, "sqlite_schema"))
    rescued = Home.at(tmp_path / "rescued")
    job(home, "rescue", rescued.folder)
    assert {table: oracle.table(rescued, table) for table in before} == before


@each_release_with_cold_storage
def test_what_it_slimmed_is_still_read(release, tmp_path):
    home = unpack(release, tmp_path)
    for session, reading in promised(release)["readings"].items():
        messages = ask(home, "sessions", "read", session, "--full")
        assert stored.reading_fingerprint(messages) == reading, session
    assert ask(home, "sessions", "export", "big", "--output", tmp_path / "big.md")["images"] == 2


@each_release_with_cold_storage
def test_what_it_slimmed_kept_or_deleted_is_still_restored(release, tmp_path):
    home = unpack(release, tmp_path)
    whole = promised(release)["whole_sessions"]
    assert {entry["id"] for entry in ask(home, "sessions", "cold")} == set(whole)
    job(home, "sessions", "restore", *whole)
    assert {session: stored.session_fingerprint(home, session) for session in whole} == whole
    assert_sound(home)


@each_release_with_cold_storage
def test_its_policy_still_runs(release, tmp_path):
    home = unpack(release, tmp_path)
    ask(home, "upkeep")
    runs = [entry["id"] for entry in ask(home, "sessions", "list", "--source", "cron")]
    assert len(runs) == 1
