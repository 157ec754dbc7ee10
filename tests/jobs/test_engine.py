"""The guards that all jobs share, and the jobs that change no message."""

import json
import re
import shutil

import pytest
from filelock import FileLock

from hermes_tui.cli import job_running
from hermes_tui.jobs.engine import inspection
from hermes_tui.jobs.engine.steps import Vacuum
from hermes_tui.store.sqlite import holders
from tests.support import oracle
from tests.support.building import add_session, sql, talk
from tests.support.bulk import add_bulk, add_clutter
from tests.support.platforms import needs_process_names
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.shapes import RELEASES, reshape

JOBS = [
    ("sessions", "reclaim"),
    ("sessions", "clean-up"),
    ("sessions", "optimize"),
    ("sessions", "delete", "big"),
    ("sessions", "archive", "big"),
    ("prune", "fresh"),
]
each_job = pytest.mark.parametrize("command", JOBS, ids=" ".join)


def assert_refused(home, cause, *command):
    before = home.store.read_bytes()
    assert cause in refusal(home, *command, "--yes")
    assert home.store.read_bytes() == before


@each_job
def test_a_plan_and_a_receipt_have_the_same_keys(home, command):
    before = home.store.read_bytes()
    plan = ask(home, *command, "--dry-run")
    assert home.store.read_bytes() == before
    receipt = job(home, *command)
    assert {
        "rows",
        "bytes_before",
        "bytes_after",
        "undo_bytes",
        "skipped",
    } < plan.keys() & receipt.keys()
    assert (plan["dry_run"], receipt["dry_run"], plan["rows"]) == (True, False, receipt["rows"])
    assert (receipt["bytes_before"], receipt["bytes_after"]) == (
        len(before),
        home.store.stat().st_size,
    )


@each_job
def test_nothing_runs_without_a_yes_or_when_read_only(home, command):
    assert "--yes" in refusal(home, *command)
    assert_refused(home, "--read-only", "--read-only", *command)


@pytest.mark.parametrize(("answer", "left"), [("\n", 7), ("y\n", 6)])
def test_the_question_names_the_target_and_starts_on_no(home, monkeypatch, answer, left):
    monkeypatch.setattr(job_running, "_can_ask", lambda: True)
    result = invoke("--home", home.folder, "sessions", "delete", "big", input=answer)
    assert "Delete “The big one”? [y/N]" in result.stderr
    assert len(oracle.table(home, "sessions")) == left


@each_job
def test_two_jobs_never_run_at_once(home, command):
    with FileLock(home.folder / "state.db.hermes-tui.lock"):
        assert_refused(home, "Another hermes-tui job", *command)


@each_job
def test_a_damaged_store_is_refused(home, command):
    ((page,),) = sql(
        home, "SELECT rootpage FROM sqlite_master WHERE name = 'messages_fts_trigram_idx'"
    )
    with home.store.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 64)
    assert_refused(home, "hermes-tui check", *command)


@pytest.mark.parametrize("command", JOBS[:4], ids=" ".join)
def test_too_little_disk_is_refused_with_the_bytes_and_the_place(home, command, monkeypatch):
    nearly_full = shutil.disk_usage(home.folder)._replace(free=4_100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert_refused(home, f"MB in {home.folder} (4.1 MB free)", *command)


@needs_process_names
def test_optimize_names_the_holder(home):
    with holder(home) as process:
        assert f"pid {process.pid}" in refusal(
            home, "sessions", "optimize", "--yes", "--assume-stopped"
        )


def test_where_the_scan_cannot_tell_the_user_may_vouch(home, monkeypatch):
    monkeypatch.setattr(
        inspection, "find_holders", lambda *_, **__: holders.Holders(doubt="the scan failed")
    )
    assert_refused(home, "--assume-stopped", "sessions", "optimize")
    assert job(home, "sessions", "optimize", "--assume-stopped")["finished"]


@pytest.mark.parametrize("release", RELEASES)
def test_optimize_returns_free_pages_and_changes_no_row(home, release):
    reshape(home.store, release)
    sql(home, "DELETE FROM messages WHERE session_id = 'big'")
    before = oracle.everything(home)
    receipt = job(home, "sessions", "optimize")
    assert receipt["bytes_after"] < 0.8 * receipt["bytes_before"]
    assert (oracle.everything(home), sql(home, "PRAGMA freelist_count")) == (before, [(0,)])
    oracle.assert_sound(home)


@pytest.mark.parametrize("release", ["0.19.0", "0.13.0"])
def test_optimize_storage_replaces_the_index_and_changes_no_message(home, release):
    reshape(home.store, release)
    before = oracle.everything(home)
    assert "0.20.6 and older will no longer find" in output(
        home, "sessions", "optimize-storage", "--dry-run"
    )
    receipt = job(home, "sessions", "optimize-storage")
    assert receipt["bytes_after"] < 0.6 * receipt["bytes_before"]
    assert all(
        oracle.table(home, name) == before[name]
        for name in ("messages", "sessions", "schema_version")
    )
    assert job(home, "sessions", "optimize-storage")["summary"] == "The index is already compact."
    sql(home, "UPDATE messages SET content = 'walrus' WHERE session_id = 'fresh'")
    sql(home, "DELETE FROM messages WHERE session_id = 'fresh' AND role = 'user'")
    assert len(ask(home, "sessions", "search", "walrus")) == 6
    oracle.assert_sound(home)


def test_a_migration_that_hermes_began_is_left_to_it(home):
    reshape(home.store, "0.19.0")
    sql(home, "INSERT INTO state_meta VALUES ('fts_rebuild_high_water', '99')")
    assert_refused(home, "hermes sessions optimize-storage", "sessions", "optimize-storage")


def test_clean_up_replaces_the_index_only_when_asked(home):
    reshape(home.store, "0.19.0")
    shown = oracle.shown(home)
    assert "old search index would free" in output(home, "sessions", "clean-up", "--dry-run")
    assert job(home, "sessions", "clean-up", "--with-index")["rows"] > 400
    assert (ask(home, "diagnose")["index_layout"], oracle.shown(home)) == ("compact", shown)
    assert job(home, "sessions", "clean-up")["summary"] == "Nothing to clean up."


@pytest.mark.parametrize(
    ("extras", "jobs"),
    [
        ([], ["reclaim"]),
        (["slim"], ["slim", "reclaim"]),
        (["runs", "files"], ["delete", "reclaim"]),
    ],
)
def test_clean_up_takes_further_lines_of_the_checklist(home, extras, jobs):
    add_bulk(home)
    add_clutter(home)
    for day in range(10, 32):
        add_session(home, f"cron_job1_202312{day}_120000", talk(2, day), "cron")
    arguments = [word for extra in extras for word in ("--with", extra)]
    plan = ask(home, "clean-up", *arguments, "--dry-run")
    receipt = job(home, "clean-up", *arguments)
    assert plan["bytes_after"] == pytest.approx(receipt["bytes_after"], rel=0.3)
    assert [file["job"] for file in ask(home, "undo", "--list")] == jobs
    assert (home.folder / "logs/errors.log.1").exists() == ("files" not in extras)


def test_help_shows_only_the_flags_that_matter_and_the_others_still_work(home):
    assert "--restart-gateway" in output(home, "reclaim", "--help")
    assert not re.search("--restart|--assume|--scratch|--yes", output(home, "pin", "--help"))
    flags = "--restart-gateway", "--assume-stopped", "--scratch", home.folder
    assert job(home, "pin", "big", *flags)["finished"]


def test_a_job_that_is_left_unfinished_exits_1_and_says_how_to_finish(home, monkeypatch):
    async def run(step, writer):
        writer.outcome.leave_unfinished("Half is left.", "Do the rest.")

    monkeypatch.setattr(Vacuum, "run", run)
    result = invoke("--home", home.folder, "optimize", "--yes", "--json")
    receipt = json.loads(result.stdout)
    assert (result.exit_code, receipt["finished"]) == (1, False)
    assert receipt["error"] == {"kind": "unfinished", "message": "Half is left. Do the rest."}
