"""Jobs on an imitation of a current Hermes, whose delete guard covers most sessions."""

import json
import os
import shlex
import subprocess
import sys
import time

import pytest

from hermes_tui.cli import job_running
from hermes_tui.jobs.engine.run import Run
from hermes_tui.jobs.sessions import hand_off
from tests.support import current_hermes, oracle, stray
from tests.support.building import add_session, assistant, sql, talk, user, writing
from tests.support.current_hermes import admit
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.shapes import reshape

RUNS = [current_hermes.local_id(number) for number in range(23)]


@pytest.fixture
def current(small, monkeypatch):
    """No `hermes` command is on the path."""
    reshape(small.store, "0.22.2")
    monkeypatch.setenv("PATH", str(small.folder / "nothing here"))
    return current_hermes.upgrade(small)


@pytest.fixture
def command(current, tmp_path, monkeypatch):
    current_hermes.install_command(tmp_path, monkeypatch)


@pytest.fixture
def runs(current):
    for number, run in enumerate(RUNS):
        add_session(current, run, [user(f"run {number}")], "local", started_at=1.6e9 + number)
        current_hermes.mark_as_run(current, run, "tidy")


def ids(home):
    return {session_id for (session_id,) in sql(home, "SELECT id FROM sessions")}


def texts(home, session):
    rows = [row for row in oracle.table(home) if row["session_id"] == session]
    return [(row["role"], row["content"], oracle.state(row)) for row in rows]


def calls(home):
    log = home.folder / "deletes"
    return log.read_text().split() if log.exists() else []


def before_the_run(monkeypatch, act):
    def act_first(*arguments):
        act()
        return Run(*arguments)

    monkeypatch.setattr(job_running, "Run", act_first)


def add_chain(home):
    add_session(home, "root", talk(2), end_reason="compression")
    add_session(home, "tip", talk(2, 2), parent_session_id="root")
    delegate = {"parent_session_id": "tip", "model_config": {"_delegate_from": "tip"}}
    add_session(home, "helper", talk(2, 3), "subagent", **delegate)


def test_old_runs_are_saved_and_then_deleted_by_hermes(current, command, runs):
    before = ids(current)
    assert ask(current, "delete", "--keep-last", 20, "--dry-run")["sessions"] == 3
    assert calls(current) == []
    receipt = job(current, "delete", "--keep-last", 20)
    assert (receipt["sessions"], receipt["rows"]) == (3, 3)
    assert before - ids(current) == set(calls(current)) == set(RUNS[:3])

    restored = job(current, "restore", RUNS[0])
    (new_id,) = ids(current) - before
    assert new_id in json.dumps(restored)
    assert texts(current, new_id) == [("user", "run 0", "live")]
    oracle.assert_sound(current)


def test_upkeeps_policy_does_the_same_beside_a_gateway(current, command, runs):
    current.our_folder.mkdir(exist_ok=True)
    (current.our_folder / "upkeep.yaml").write_text("delete:\n  keep_last: 20\n")
    with holder(current):
        assert "Deleted 3 sessions" in output(current, "upkeep")
    assert ids(current).isdisjoint(RUNS[:3])


@pytest.mark.parametrize("words", [["delete", "--keep-last", 20, "--yes"], ["upkeep"]], ids=str)
def test_without_hermess_command_the_job_fails_with_the_command_to_run(
    current, runs, words, tmp_path, monkeypatch
):
    current.our_folder.mkdir(exist_ok=True)
    (current.our_folder / "upkeep.yaml").write_text("delete:\n  keep_last: 20\n")
    before = ids(current)
    result = invoke("--home", current.folder, *words)
    assert (result.exit_code, ids(current)) == (1, before)
    assert "Only Hermes can delete 3 sessions" in result.stderr
    assert "Nothing to do" not in result.output
    assert "wait" not in result.output

    if sys.platform != "win32":  # there, the command is for PowerShell
        current_hermes.install_command(tmp_path, monkeypatch)
        setting, *advised = shlex.split(result.stderr.split("`")[1].replace("\n", " "))
        subprocess.run(advised, env=os.environ | dict([setting.split("=")]), check=True)
        assert len(before - ids(current)) == 1


def test_without_the_command_we_still_delete_what_is_not_guarded(current):
    admit(current, "big")
    refusal(current, "delete", "--source", "cli", "--yes")
    assert ids(current) & {"big", "middle", "fresh"} == {"big"}


def test_undo_brings_back_what_we_and_hermes_deleted_with_their_files(current, command):
    admit(current, "big")
    current.transcripts.mkdir()
    (current.transcripts / "big.jsonl").write_text("a diverted turn")
    before = ids(current)
    big, middle = texts(current, "big"), texts(current, "middle")
    assert job(current, "delete", "big", "middle")["sessions"] == 2
    assert (calls(current), list(current.transcripts.iterdir())) == (["big"], [])
    job(current, "undo")
    (new_id,) = ids(current) - before
    assert (texts(current, new_id), texts(current, "middle")) == (big, middle)
    assert [path.read_text() for path in current.transcripts.iterdir()] == ["a diverted turn"]


@pytest.mark.parametrize("guarded", ["root", "helper"])
def test_a_conversation_goes_whole_and_comes_back_whole(current, command, guarded):
    add_chain(current)
    admit(current, guarded)
    rows = len(oracle.table(current))
    assert job(current, "delete", "root", "tip")["sessions"] == 3
    assert calls(current) == ["root"]
    job(current, "undo")
    assert len(oracle.table(current)) == rows
    assert sql(current, "SELECT count(parent_session_id) FROM sessions") == [(2,)]


def test_hermes_is_not_asked_to_delete_what_would_take_more_with_it(current, command):
    add_chain(current)
    admit(current, "root")
    current_hermes.join_by_resets(current, "middle", "fresh")
    assert "only together with tip" in refusal(current, "delete", "root", "--yes")
    assert "only together with middle" in refusal(current, "delete", "fresh", "--yes")
    assert calls(current) == []
    assert job(current, "delete", "middle", "fresh")["sessions"] == 2


@pytest.mark.parametrize("change", ["a turn", "a continuation", "a reset", "a queued turn"])
def test_a_conversation_that_hermes_takes_up_after_the_preview_stays(
    current, command, change, monkeypatch
):
    def take_up():
        if change == "a turn":
            with writing(current) as writer:
                writer.append("big", [user("one more thing")])
        elif change == "a continuation":
            sql(current, "UPDATE sessions SET end_reason = 'compression' WHERE id = 'big'")
            add_session(current, "next", [user("and on")], parent_session_id="big")
        elif change == "a reset":
            current_hermes.join_by_resets(current, "big", "fresh")
        else:
            admit(current, "big", "queued")

    admit(current, "big")
    before_the_run(monkeypatch, take_up)
    assert job(current, "delete", "big")["sessions"] == 0
    assert calls(current) == []


def test_a_row_that_arrives_after_the_copy_keeps_the_session(current, command, monkeypatch):
    save = hand_off.HandToHermes._save

    async def save_and_append(*arguments):
        await save(*arguments)
        with writing(current) as writer:
            writer.append("big", [user("late, with an old date", timestamp=1.0)])

    admit(current, "big")
    monkeypatch.setattr(hand_off.HandToHermes, "_save", save_and_append)
    assert job(current, "delete", "big")["sessions"] == 0
    assert calls(current) == []


def test_a_transcript_that_appears_after_the_preview_is_saved(current, command, monkeypatch):
    admit(current, "big")
    with monkeypatch.context() as patch:
        before_the_run(patch, lambda: stray.divert(current, "big", [user("diverted")]))
        assert job(current, "delete", "big")["sessions"] == 1
    job(current, "undo")
    assert ["diverted" in path.read_text() for path in current.transcripts.iterdir()] == [True]


@pytest.mark.parametrize("had_a_transcript", [True, False])
def test_a_turn_that_is_diverted_after_the_copy_keeps_the_session(
    current, command, monkeypatch, had_a_transcript
):
    save = hand_off.HandToHermes._save

    async def save_and_divert(*arguments):
        await save(*arguments)
        stray.divert(current, "big", [user("late")])

    admit(current, "big")
    if had_a_transcript:
        stray.divert(current, "big", [user("early")])
    monkeypatch.setattr(hand_off.HandToHermes, "_save", save_and_divert)
    assert job(current, "delete", "big")["sessions"] == 0
    assert "late" in (current.transcripts / "big.jsonl").read_text()


def test_of_the_files_that_hermes_leaves_only_unchanged_ones_go(current, command, monkeypatch):
    call_hermes = hand_off._call_hermes

    async def call_and_divert(*arguments):
        await call_hermes(*arguments)
        stray.divert(current, "big", [user("late")])

    admit(current, "big")
    transcript = stray.divert(current, "big", [user("early")])
    stray.session_log(current, "big", [user("early")])
    monkeypatch.setattr(hand_off, "_call_hermes", call_and_divert)
    assert job(current, "delete", "big")["sessions"] == 1
    assert list(current.transcripts.iterdir()) == [transcript]


@pytest.mark.parametrize("fault", ["refuses", "ignores"])
def test_what_hermes_did_not_delete_is_not_counted(current, command, runs, fault):
    (current.folder / fault).write_text(RUNS[1])
    result = invoke("--home", current.folder, "delete", "--keep-last", 20, "--yes", "--json")
    receipt = json.loads(result.stdout)
    assert (result.exit_code, receipt["sessions"], receipt["finished"]) == (1, 2, False)
    assert RUNS[1] in result.stderr
    (current.folder / fault).unlink()
    assert job(current, "delete", "--keep-last", 20)["sessions"] == 1


def test_a_command_that_keeps_failing_is_not_called_for_every_session(current, command, runs):
    (current.folder / "refuses").write_text(" ".join(RUNS))
    before = oracle.everything(current)
    assert "23 conversations" in refusal(current, "delete", *RUNS, "--yes")
    assert len(calls(current)) == 3
    job(current, "undo")
    assert oracle.everything(current) == before


def test_the_job_stops_if_hermes_takes_a_session_that_we_had_not_saved(current, command, runs):
    (current.folder / "also-takes").write_text("fresh")
    assert "not saved went too: fresh" in refusal(current, "delete", "--keep-last", 20, "--yes")
    assert len(calls(current)) == 1


def test_a_session_that_comes_under_the_guard_after_the_preview_keeps_its_rows(
    current, monkeypatch
):
    before = oracle.table(current)
    before_the_run(monkeypatch, lambda: admit(current, "big"))
    assert job(current, "delete", "big")["sessions"] == 0
    assert oracle.table(current) == before


@pytest.mark.parametrize(
    "trace",
    [
        """INSERT INTO gateway_routing VALUES ('', 'chat', '{"session_id": "big"}', 0)""",
        "INSERT INTO state_meta VALUES ('gateway.policy.big', '1')",
        """UPDATE messages SET content = 'see cache/spillover/a.txt'
           WHERE session_id = 'big' AND role = 'tool'""",
    ],
    ids=["route", "policy", "spillover"],
)
def test_a_session_with_traces_that_only_hermes_removes_is_left_to_it(current, trace):
    sql(current, trace)
    assert "sessions delete big" in refusal(current, "delete", "big", "--yes")


@pytest.mark.parametrize("work", ["queued", "started", "unknown", "registered", "running"])
def test_unfinished_work_keeps_the_whole_conversation_in_use(current, work):
    add_session(current, "root", [user("long ago")], end_reason="compression")
    sql(current, "UPDATE sessions SET parent_session_id = 'root' WHERE id = 'big'")
    if work in ("registered", "running"):
        current_hermes.add_worker(current, "root", work)
    else:
        admit(current, "root", work)
    (skip,) = ask(current, "reclaim", "--dry-run")["skipped"]
    assert (skip["session_id"], skip["reason"].startswith("in use")) == ("big", True)


def test_auto_delete_is_off_unless_the_config_turns_it_on(current):
    assert ask(current, "retention")["auto_prune"] is False
    assert "No session needs a copy" in output(current, "keep", "--dry-run")
    assert "will delete" not in output(current, "diagnose")
    current.config.write_text("sessions:\n  auto_prune: true\n")
    assert ask(current, "retention")["auto_prune"] is True


@pytest.mark.parametrize("name", ["tune", "diagnose"])
def test_no_update_is_advised(current, name):
    assert "hermes update" not in output(current, name)


def test_a_local_session_matches_the_source_that_created_it(current):
    add_session(current, "mine", [user("hello")], "local", created_source="cli")
    for source in ("cli", "local"):
        assert "mine" in {session["id"] for session in ask(current, "list", "--source", source)}


def test_scheduled_runs_with_local_ids_are_grouped_by_job(current):
    for run in RUNS[:4]:
        add_session(current, run, [user("run " * 9999)], "cron")
        current_hermes.mark_as_run(current, run, "tidy")
    assert "cron tidy (4 runs)" in output(current, "diagnose")


@pytest.mark.parametrize(
    ("source", "session_key", "is_reclaimed"),
    [
        ("irc", None, True),
        ("homemade", "agent:main:homemade:dm:7", True),
        ("homemade", None, False),
        ("local", "agent:main:local:dm:7", False),
    ],
)
def test_an_open_chat_on_a_plugins_platform_is_reclaimed_between_turns(
    current, source, session_key, is_reclaimed
):
    update = "UPDATE sessions SET source = ?, session_key = ? WHERE id = 'open'"
    sql(current, update, source, session_key)
    with holder(current):
        skipped = [skip["session_id"] for skip in ask(current, "reclaim", "--dry-run")["skipped"]]
    assert ("open" not in skipped) == is_reclaimed


@pytest.mark.parametrize("name", ["archive", "delete"])
def test_include_open_takes_abandoned_sessions_and_spares_the_bot_chat(current, name):
    said = [user("hello"), assistant("hi")]
    add_session(current, "bot", said, "desktop", title="Bot Chat", hidden=1, ended_at=None)
    add_session(current, "left", said, "desktop", ended_at=None)
    add_session(current, "recent", said, "desktop", ended_at=None, last_activity_at=time.time())
    assert job(current, name, "--source", "desktop")["sessions"] == 0
    with holder(current):
        assert job(current, name, "--source", "desktop", "--include-open")["sessions"] == 1
    untouched = "SELECT id FROM sessions WHERE source = 'desktop' AND NOT archived ORDER BY id"
    assert sql(current, untouched) == [("bot",), ("recent",)]
