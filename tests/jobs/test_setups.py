"""Upkeep that cannot fail unseen, and set-ups that deserve a warning."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from hermes_tui.diagnosis import setup
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer
from hermes_tui.jobs.upkeep import cron, log
from hermes_tui.store.health import page_checks
from hermes_tui.units import DAY
from tests.support import damage, oracle, stand_in
from tests.support.building import add_session, sql, talk
from tests.support.bulk import write_policy
from tests.support.running import ask, holder, invoke, job, output, refusal


@pytest.fixture(autouse=True)
def _hermes_and_no_pauses(monkeypatch, tmp_path):
    monkeypatch.setattr(writer, "PAUSE", 0)
    stand_in.install(tmp_path, monkeypatch)


def warnings(home):
    report = ask(home, "check")
    assert report["sound"]
    return {problem["problem"]: problem for problem in report["problems"]}


def let_days_pass(monkeypatch, days):
    later = time.time() + days * DAY
    monkeypatch.setattr(time, "time", lambda: later)


def leave_no_room(home, monkeypatch):
    nearly_full = shutil.disk_usage(home.folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda home, _: damage.zero_three_leaves(home), "not sound"),
        (lambda home, _: write_policy(home, "slim: maybe"), "line 1"),
        (leave_no_room, "disk space"),
        (lambda _, patch: patch.setattr(cron, "PROGRAM", [sys.executable, "-mno"]), "cannot start"),
    ],
)
def test_what_would_fail_every_night_is_not_scheduled(home, monkeypatch, harm, cause):
    harm(home, monkeypatch)
    message = refusal(home, "upkeep", "--schedule", "daily")
    assert "would fail" in message
    assert cause in message
    assert not stand_in.calls(home)
    assert not cron.script_path(home).exists()


def test_the_script_of_a_copied_home_works_on_the_copy(home, tmp_path):
    assert "--incremental" in output(home, "upkeep", "--schedule", "daily")
    copy = Home.at(shutil.copytree(home.folder, tmp_path / "copy"))
    subprocess.run([sys.executable, cron.script_path(copy)], check=True)
    assert oracle.redundant(home)
    assert not oracle.redundant(copy)


def test_a_failed_run_is_a_warning_until_one_succeeds(home):
    write_policy(home, "slim: maybe")
    refusal(home, "upkeep")
    assert "line 1" in warnings(home)["upkeep_failing"]["summary"]
    assert "last run of upkeep" in output(home, "diagnose")
    write_policy(home, "slim: false")
    output(home, "upkeep")
    assert not warnings(home)


@pytest.mark.parametrize("remedy", ["daily", "off"])
def test_an_overdue_run_is_a_warning_until_its_remedy_is_followed(empty, monkeypatch, remedy):
    output(empty, "upkeep", "--schedule", "daily")
    let_days_pass(monkeypatch, 1.5)
    assert not warnings(empty)
    let_days_pass(monkeypatch, 8)
    assert "9 days" in warnings(empty)["upkeep_failing"]["summary"]
    output(empty, "upkeep", "--schedule", remedy)
    assert not warnings(empty)


def test_runs_from_a_crontab_are_missed_too_but_a_single_run_is_not(empty, monkeypatch):
    output(empty, "upkeep")
    let_days_pass(monkeypatch, 9)
    assert not warnings(empty)
    for _ in range(3):
        log.add(empty, log.Entry(time.time(), "Nothing to do."))
        let_days_pass(monkeypatch, 1)
    let_days_pass(monkeypatch, 8)
    assert "upkeep_failing" in warnings(empty)
    output(empty, "upkeep", "--schedule", "off")
    assert not warnings(empty)


def test_the_pages_are_checked_before_any_change_and_otherwise_weekly(home, monkeypatch):
    checks = []

    def complaints(*arguments, plain=page_checks.complaints):
        checks.append(arguments)
        return plain(*arguments)

    output(home, "upkeep")
    monkeypatch.setattr(page_checks, "complaints", complaints)
    add_session(home, "new", talk(2))
    output(home, "upkeep")
    assert not checks
    let_days_pass(monkeypatch, 8)
    output(home, "upkeep")
    assert len(checks) == 1


def test_with_a_detached_index_upkeep_goes_on_and_asks_once_a_day(home, monkeypatch):
    for (trigger,) in sql(home, "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
        if trigger.startswith("messages_fts"):
            sql(home, f"DROP TRIGGER {trigger}")
    sql(home, "INSERT INTO state_meta VALUES ('fts_stale', '1')")
    shown = oracle.shown(home)
    with stand_in.gateway(home):
        assert "repair --restart-gateway" in refusal(home, "upkeep")
        assert (oracle.redundant(home), oracle.shown(home)) == (set(), shown)
        assert output(home, "upkeep") == ""
        let_days_pass(monkeypatch, 1)
        assert "repair --restart-gateway" in refusal(home, "upkeep")
        job(home, "repair", "--restart-gateway")
        output(home, "upkeep")
    assert not warnings(home)
    oracle.assert_sound(home)


def test_after_a_kill_every_command_says_that_the_gateway_is_still_stopped(home):
    script = (
        "import os; from hermes_tui.cli import main; from hermes_tui.store.sqlite import vacuum;"
        "vacuum.vacuum = lambda *_, **__: os._exit(9); main()"
    )
    arguments = ["--home", home.folder, "optimize", "--restart-gateway", "--yes"]
    with stand_in.gateway(home):
        assert subprocess.call([sys.executable, "-c", script, *arguments]) == 9
    result = invoke("--home", home.folder, "list", "--json")
    assert json.loads(result.stdout)
    assert "still stopped" in result.stderr
    assert "hermes -p default gateway" in result.stderr
    with stand_in.gateway(home):
        assert invoke("--home", home.folder, "list").stderr == ""
    assert invoke("--home", home.folder, "list").stderr == ""


@pytest.mark.parametrize("mode", ["wal", "delete"])
@pytest.mark.parametrize("cause", ["config", "nfs4"])
def test_wal_mode_is_risky_against_the_config_or_on_a_shared_disk(home, monkeypatch, mode, cause):
    sql(home, f"PRAGMA journal_mode = {mode}")
    assert not warnings(home)
    if cause == "config":
        home.config.write_bytes(b'\xef\xbb\xbfdatabase:\r\n  journal_mode: "DELETE"  # on NFS\r\n')
    else:
        monkeypatch.setattr(setup, "shared_file_system", lambda _: cause)
    remedies = [problem["remedy"] for problem in warnings(home).values()]
    assert ["sessions set-journal-mode delete" in remedy for remedy in remedies] == (
        [True] if mode == "wal" else []
    )


def test_upkeep_shrinks_a_wal_store_beside_hermes(home):
    job(home, "optimize", "--incremental")
    sql(home, "PRAGMA journal_mode = WAL")
    with holder(home):
        output(home, "upkeep", "--schedule", "daily")
        receipt = ask(home, "upkeep")
    assert receipt["bytes_after"] < 0.75 * receipt["bytes_before"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory")
@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_a_huge_row_under_a_memory_cap_is_a_clear_error(empty, limit):
    add_session(empty, "huge", talk(2))
    sql(empty, "UPDATE messages SET reasoning = hex(zeroblob(35000000)) WHERE role = 'assistant'")
    size = empty.store.stat().st_size
    command = [sys.executable, "-m", "hermes_tui", "--home", empty.folder, "delete", "huge", "-y"]
    capped = ["sh", "-c", f'ulimit {limit} 130000; exec "$@"', "sh", *command]
    done = subprocess.run(capped, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Memory ran out" in done.stderr
    assert empty.store.stat().st_size == size
