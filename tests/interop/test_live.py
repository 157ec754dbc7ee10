"""Jobs beside a real Hermes that is writing. The benchmark measures how long its appends wait."""

import random
import subprocess
import sys

import pytest

from tests.interop.hermes import each_release, views
from tests.support import oracle
from tests.support.building import LONG_AGO, sql, talk
from tests.support.depth import ROUNDS
from tests.support.histories import History
from tests.support.running import ask, job


def assert_all_appends_are_there(home, log):
    assert log["appended"]
    assert not log["errors"]
    assert [row["content"] for row in oracle.table(home) if row["session_id"] == "busy"] == log[
        "appended"
    ]


@each_release(since=(0, 19))
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_no_append_is_lost_during_reclaim_delete_and_undo(hermes, written, mode):
    sql(written, f"PRAGMA journal_mode = {mode}")
    with hermes:
        if sql(written, "PRAGMA journal_mode") != [(mode,)]:
            pytest.skip("this Hermes chooses the other mode")
        shown, _ = views(hermes, written)
        hermes.create("busy")
        hermes.start_appending("busy")
        assert job(written, "sessions", "reclaim")["rows"] > 100
        assert job(written, "sessions", "delete", "--source", "cli")["sessions"] == len(shown)
        assert job(written, "undo")["rows"]
        assert_all_appends_are_there(written, hermes.stop_appending())
        assert {session: hermes.view(session) for session in shown} == shown
    oracle.assert_sound(written)


@each_release(since=(0, 19))
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_upkeep_beside_hermes_comes_close_to_a_full_vacuum(hermes, written, mode):
    with hermes:
        hermes.create("long")
        for commit in range(6):
            hermes.append("long", talk(100, commit, LONG_AGO + 10**5 * commit))
            hermes.compact("long", hermes.live("long"))
        hermes.end("long")
    job(written, "sessions", "optimize", "--incremental")
    sql(written, f"PRAGMA journal_mode = {mode}")
    with hermes:
        if sql(written, "PRAGMA journal_mode") != [(mode,)]:
            pytest.skip("this Hermes chooses the other mode")
        shown = hermes.view("long")
        hermes.create("busy")
        hermes.start_appending("busy")
        receipt = ask(written, "upkeep")
        size = written.store.stat().st_size
        assert_all_appends_are_there(written, hermes.stop_appending())
        assert hermes.view("long") == shown
    oracle.assert_sound(written)
    assert size < min(
        1.15 * job(written, "sessions", "optimize")["bytes_after"], 0.85 * receipt["bytes_before"]
    )


def _start_a_job(rng, home, sessions):
    arguments = rng.choice(
        [
            ["sessions", "reclaim"],
            ["sessions", "reclaim", rng.choice(sessions)],
            ["sessions", "clean-up"],
            ["sessions", "delete", rng.choice(sessions)],
            ["sessions", rng.choice(["archive", "unarchive"]), rng.choice(sessions)],
            [
                "prune",
                rng.choice(sessions),
                "--min-result-chars",
                "200",
                "--min-reclaim-tokens",
                "0",
            ],
            ["undo"],
            ["upkeep"],
            ["sessions", "optimize"],
            ["sessions", "slim", "--include-live"],
            [
                "sessions",
                rng.choice(["restore", "keep", "undouble", "pin", "unpin"]),
                rng.choice(sessions),
            ],
            ["sessions", "rename", rng.choice(sessions), f"Title {rng.random()}"],
            ["files", "clean"],
        ]
    )
    mishap, step = (
        rng.choice(["kill"] * 4 + ["cancel"]),
        rng.randint(1, rng.choice([20, 60, 300, 3000])),
    )
    command = [
        sys.executable,
        "-m",
        "tests.support.mishap",
        mishap,
        str(step),
        "--home",
        home.folder,
        *arguments,
        "--yes",
    ]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ), arguments


def _undo_everything(home):
    ask(home, "sessions", "recover")
    while job(home, "undo")["summary"] != "Nothing to undo.":
        pass


@each_release(since=(0, 19))
def test_soak_of_jobs_cancels_and_kills(hermes, written):
    """Hermes appends, prunes and rewinds in its open sessions, and ends one now and then."""
    rng, kills, number = random.Random(ROUNDS), 0, 0
    job(written, "sessions", "optimize", "--incremental")
    with hermes:
        ended, _ = views(hermes, written)
        hermes.create("busy")
        hermes.start_appending("busy")
        while kills < ROUNDS:  # a job that ends before its step has come does not count
            if number % 4 == 0:
                history = History(hermes, written.store, f"soak{number}", rng, in_place=False)
            process, arguments = _start_a_job(rng, written, list(ended)[-12:])
            history.play(10)
            assert "Traceback" not in process.communicate()[1]
            kills += process.returncode == 9
            if arguments[1:2] in (["delete"], ["slim"], ["undouble"]) or number % 10 == 9:
                _undo_everything(written)
            if number % 4 == 3:
                ended[history.session] = hermes.view(history.session)
                hermes.end(history.session)
            number += 1
        _undo_everything(written)
        assert_all_appends_are_there(written, hermes.stop_appending())
        assert {session: hermes.view(session) for session in ended} == ended
    oracle.assert_sound(written)
