"""Upkeep: its policy, its silence, its log and its schedule."""

import json
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer
from hermes_tui.jobs.upkeep import log
from hermes_tui.jobs.upkeep.cron import scheduled_jobs
from hermes_tui.jobs.upkeep.policy import change_policy, policy_path, read_policy
from hermes_tui.store.sizes.space import Space
from hermes_tui.units import DAY
from tests.support import damage, oracle, stand_in
from tests.support.building import add_session, sql, talk
from tests.support.bulk import add_bulk, add_clutter, write_policy
from tests.support.platforms import ON_WINDOWS
from tests.support.running import ask, holder, invoke, job, output, refusal

POLICY = """\
slim:
  only: images
delete:
  - keep_last: 1
  - {source: cli, older-than: 100d, pinned: no}
files: {older_than: 7d}
undo_older_than: 30d
"""


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(writer, "PAUSE", 0)


def test_with_no_policy_it_loses_nothing_and_then_is_silent(home):
    add_clutter(home)
    shown, size = oracle.shown(home), home.store.stat().st_size
    assert " copies" in output(home, "upkeep")
    assert (oracle.shown(home), oracle.redundant(home)) == (shown, set())
    assert home.store.stat().st_size < 0.7 * size
    assert (home.folder / "logs/errors.log.1").exists()
    assert invoke("--home", home.folder, "upkeep").output == ""
    assert [(run.freed > 0, run.failed) for run in log.entries(home)] == [
        (False, False),
        (True, False),
    ]


def test_beside_hermes_it_is_silent_about_pages_that_it_cannot_return(home):
    with holder(home):
        assert "--incremental" in output(home, "upkeep")
        assert invoke("--home", home.folder, "upkeep").output == ""
    assert "freed" in output(home, "upkeep")


def test_an_unchanged_store_is_not_measured_again_but_a_changed_one_is(home, monkeypatch):
    ask(home, "upkeep")
    with monkeypatch.context() as patch:
        patch.setattr(Space, "measure", None)
        assert ask(home, "upkeep")["rows"] == ask(home, "upkeep")["rows"] == 0
    add_session(home, "new", talk(6), copies=3)
    assert ask(home, "upkeep")["rows"]


def test_a_session_that_was_skipped_is_tried_again(home):
    (home.folder / "runtime").mkdir()
    (registry := home.folder / "runtime/active_sessions.json").write_text('[{"session_id": "big"}]')
    assert ask(home, "upkeep")["skipped"]
    registry.unlink()
    assert ask(home, "upkeep")["rows"]


def test_a_policy_runs_as_one_job_and_each_part_can_be_undone(home):
    add_bulk(home)
    add_clutter(home)
    write_policy(home, POLICY)
    before = oracle.everything(home)
    plan, receipt = ask(home, "upkeep", "--dry-run"), ask(home, "upkeep")
    assert plan["bytes_after"] == pytest.approx(receipt["bytes_after"], rel=0.3)
    assert (receipt["files"], receipt["moved_bytes"] > 0) == (3, True)
    assert (receipt["sessions"], len(oracle.usage(home))) == (4, 3)
    assert [file["job"] for file in ask(home, "undo", "--list")] == [
        "delete",
        "delete",
        "slim",
        "reclaim",
    ]
    for _ in range(4):
        job(home, "undo")
    assert oracle.everything(home) == before


def test_only_the_undo_files_of_lossless_jobs_expire(home, monkeypatch):
    add_bulk(home)
    for line in ("reclaim", "slim", "delete middle", "keep fresh"):
        job(home, "sessions", *line.split())
    write_policy(home, "undo_older_than: 30d")
    cold = ask(home, "sessions", "cold")
    assert output(home, "upkeep") == ""
    later = time.time() + 31 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    assert "2 old undo files" in output(home, "upkeep")
    assert [file["job"] for file in ask(home, "undo", "--list")] == ["delete"]
    assert ask(home, "sessions", "cold") == cold
    assert job(home, "sessions", "restore", "big")["rows"]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + POLICY.encode(),
        POLICY.replace("\n", "\r\n"),
        "# mine\n" + POLICY.replace("\n", "  # why\n"),
        POLICY.replace("30d", '"30d"').replace(": 1\n", ": '1'\n").replace(": no", ': "no"'),
        "".join(f"   {line}\n" for line in POLICY.splitlines()),
        "---\nversion: 1\n" + POLICY.rstrip(),
    ],
)
def test_a_policy_as_people_save_it_means_the_same_and_can_be_edited(empty, saved):
    write_policy(empty, POLICY)
    clean = read_policy(empty)
    write_policy(empty, saved)
    assert read_policy(empty) == clean
    change_policy(empty, {"slim": None, "reclaim": "false"})
    assert read_policy(empty).jobs == {**clean.jobs, "slim": (), "reclaim": ()}
    assert (b"# mine" in policy_path(empty).read_bytes()) == ("# mine" in str(saved))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slim: true\nreclam: true", "line 2: 'reclam' is not one of"),
        ("slim: maybe", "line 1: expected true or false"),
        ("files: true\ndelete: true", "line 2: delete needs a filter"),
        ("delete:\n  include_open: true", "line 2: delete needs a filter"),
        ("delete:\n  source: cron\n  older_than:", "line 3: older_than has no value"),
        ("delete:\n  source: ''", "line 2: source: it is empty"),
        ("delete:\n  source: cron\n  older_than: soon", "line 3: older-than"),
        ("delete: {older_than: 1d, older-than: 9d}", "older_than is given twice"),
        ("delete: {keep_last: -1}", "line 1: keep-last"),
        ("delete: {title: [a]}", "expected a single value"),
        ("files:\n  kind: [logs, everything]", "line 2: "),
        ("files:\n  kind: [logs, stray_history]", "line 2: stray_history is the only copy"),
        ("undo_older_than: true", "line 1: "),
        ("version: 2", "reads only version 1"),
        ("slim: true\nslim: false", "lines 1 and 2"),
        ("slim:\n\tonly: images", "tab on line 2"),
        ("- slim", "top level"),
        (b"slim: \xff", "not UTF-8"),
        pytest.param("#" * 1_100_000, "larger than the limit", id="huge"),
    ],
)
def test_a_bad_policy_is_refused_with_its_line_and_nothing_runs(home, text, cause):
    write_policy(home, text)
    before = home.store.read_bytes()
    assert cause in (message := refusal(home, "upkeep"))
    assert "upkeep.yaml" in message
    assert home.store.read_bytes() == before
    assert log.entries(home)[0].failed


@pytest.mark.parametrize(
    "harm", ["zero_three_leaves", "empty_search_indexes", "lose_sessions", "ruin_search_index"]
)
def test_on_a_sick_store_it_changes_nothing(home, harm):
    ask(home, "upkeep")
    add_clutter(home)
    write_policy(home, "files: true")
    getattr(damage, harm)(home)
    before = home.store.read_bytes()
    assert "not sound" in refusal(home, "upkeep")
    assert home.store.read_bytes() == before
    assert (home.folder / "logs/errors.log.1").exists()


def test_the_log_stays_short_and_survives_a_bad_line(empty):
    for number in range(60):
        log.add(empty, log.Entry(float(number), "Nothing to do."))
    with (empty.our_folder / "state.db.upkeep.log").open("ab") as file:
        file.write(b'\xff\n{"time": "soon"}\n[]\n')
    assert [run.time for run in log.entries(empty)] == list(range(59, 9, -1))


def test_read_only_and_a_dry_run_leave_no_log(home):
    assert ask(home, "upkeep", "--dry-run")["rows"]
    assert "--read-only" in refusal(home, "--read-only", "upkeep")
    assert not home.our_folder.exists()


def test_every_profile_has_its_own_policy(home):
    broken, sound = (Home.at(home.folder / "profiles" / name) for name in ("broken", "sound"))
    for profile in (broken, sound):
        profile.folder.mkdir(parents=True)
        shutil.copy(home.store, profile.store)
    write_policy(broken, "slim: [")
    assert "1 profile: broken" in refusal(home, "upkeep", "--all-profiles")
    assert [bool(oracle.redundant(profile)) for profile in (home, broken, sound)] == [
        False,
        True,
        False,
    ]


def test_the_schedule_is_installed_once_runs_and_is_removed(home, tmp_path, monkeypatch):
    stand_in.install(tmp_path, monkeypatch)
    for _ in range(3):
        assert "every day" in output(home, "upkeep", "--schedule", "daily")
    assert (len(scheduled_jobs(home)), stand_in.verbs(home)) == (1, ["create"])
    assert oracle.redundant(home)
    (script,) = (home.folder / "scripts").iterdir()
    assert b" copies" in subprocess.check_output([sys.executable, script])
    jobs = home.folder / "cron/jobs.json"
    jobs.write_text(
        json.dumps(
            {"jobs": [*json.loads(jobs.read_text())["jobs"], {"id": "other", "script": None}]}
        )
    )
    for _ in range(2):
        ask(home, "upkeep", "--schedule", "off")
    assert [job["id"] for job in json.loads(jobs.read_text())["jobs"]] == ["other"]
    assert not script.exists()


def test_without_hermes_it_prints_a_line_for_the_systems_scheduler(home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    line = ask(home, "upkeep", "--schedule", "daily")["crontab"]
    assert line in output(home, "upkeep", "--schedule", "daily").splitlines()
    if ON_WINDOWS:
        schtasks, _, task = line.partition(" /TR ")
        assert schtasks.startswith("schtasks /Create")
        echo = f'"{sys.executable}" -c "import sys; print(sys.argv[1])" {task}'
        command = subprocess.check_output(echo, text=True).strip()  # as schtasks receives it
    else:
        command = shlex.split(line)[5:]
    assert b" copies" in subprocess.check_output(command)


def test_a_replicated_store_is_never_rewritten_unattended(home):
    sql(home, "CREATE TABLE _litestream_seq (id)")
    assert ask(home, "upkeep")["rows"]
    assert sql(home, "PRAGMA freelist_count") != [(0,)]


def test_a_session_that_two_rules_choose_is_listed_and_deleted_once(empty):
    add_session(empty, "old", talk(4))
    write_policy(empty, "delete:\n  - older_than: 1d\n  - source: cli\n")
    plan = ask(empty, "upkeep", "--dry-run")
    assert [item["id"] for item in plan["items"]] == ["old"]
    assert "several rules" in " ".join(plan["notes"])
    assert job(empty, "upkeep")["rows"] == 4
