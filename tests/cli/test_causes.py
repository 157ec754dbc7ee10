"""Each cause of a large home is named first, and the command in its remedy frees what it names."""

import json
import re
import shutil
import time

import pytest

from hermes_tui.home.locate import Home
from hermes_tui.units import DAY
from tests.support import oracle
from tests.support.building import add_session, assistant, sql, talk, user, writing
from tests.support.bulk import add_doubled_session, picture, prose, put_file, share_prompt
from tests.support.running import ask, holder, invoke, job, output


def images(home):
    add_session(home, "s", [user(picture(seed, 150_000)) for seed in range(6)])


def reasoning(home):
    add_session(
        home, "s", [assistant(f"reply {n}", reasoning_details=prose(n, 30_000)) for n in range(60)]
    )


def inline_prompts(home):
    for number in range(60):
        add_session(
            home,
            f"s{number}",
            [user("hi"), assistant("hello")],
            system_prompt=prose(number, 29_000),
        )


def shared_prompts(home):
    for number in range(60):
        add_session(home, f"s{number}", [user("hi"), assistant("hello")])
        share_prompt(home, f"s{number}", prose(number, 29_000))


def scheduled_runs(home):
    with writing(home) as writer, writer.conn.transaction():
        for number in range(600):
            name, ended = (
                f"cron_job{number % 2}_20231101_{number:06}",
                None if number % 3 else 1.7e9,
            )
            writer.session(
                name, [user(prose(number, 3000))], "cron", started_at=1.6e9 + number, ended_at=ended
            )


def never_ended(home):
    with writing(home) as writer, writer.conn.transaction():
        for number in range(600):
            writer.session(f"s{number}", [user(prose(number, 2000))], "telegram", ended_at=None)


def clutter(home):
    for number in range(30):
        put_file(home, f"cron/output/job/2026-01-01_00-00-{number:02}.md", 50_000)
        put_file(home, f"logs/errors.log.{number}", 50_000)


def repair_copies(home):
    for number in range(3):
        put_file(home, f"state.db.malformed-backup-{number}", 900_000)


def disk_bytes(home):
    return sum(
        p.stat().st_size
        for p in home.folder.rglob("*")
        if p.is_file() and home.our_folder not in p.parents
    )


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (images, "images"),
        (reasoning, "reasoning"),
        (inline_prompts, "system_prompts"),
        (shared_prompts, "system_prompts"),
        (scheduled_runs, "scheduled_sessions"),
        (never_ended, "idle_sessions"),
        (add_doubled_session, "doubled_messages"),
        (clutter, "home_files"),
        (repair_copies, "backups"),
    ],
)
def test_the_remedy_frees_the_bytes_that_are_named(empty, fill, cause):
    fill(empty)
    found, size = ask(empty, "diagnose"), disk_bytes(empty)
    finding = found["findings"][0]
    assert (finding["cause"], sum(found["parts"].values())) == (cause, found["file_bytes"])
    assert found["parts"]["other"] < max(0.05 * found["file_bytes"], 30_000)
    job(empty, *re.search("`hermes-tui ([^`]+)`", finding["remedy"])[1].split())
    assert size - disk_bytes(empty) >= 0.8 * finding["bytes"]
    assert size - disk_bytes(empty) == pytest.approx(finding["gain"], rel=0.25)


@pytest.mark.parametrize("fill", [inline_prompts, shared_prompts])
def test_prompts_count_in_the_size_of_each_session_and_source(empty, fill):
    fill(empty)
    assert ask(empty, "sessions", "list")[0]["bytes"] > 27_000
    assert ask(empty, "diagnose")["largest"]["sources"][0]["bytes"] > 60 * 27_000


def test_state_meta_is_named_by_key_prefix(empty):
    for number in range(40):
        sql(
            empty,
            "INSERT INTO state_meta VALUES (?, ?)",
            f"gateway.admission.result.v1.{number:032x}",
            "x" * 20_000,
        )
    (finding,) = ask(empty, "diagnose")["findings"]
    assert (finding["cause"], "under gateway.admission.result.v1.*." in finding["summary"]) == (
        "state_meta",
        True,
    )


def test_doubled_rows_are_no_unique_history_and_go_only_when_asked(empty):
    add_doubled_session(empty)
    before, parts = oracle.everything(empty), ask(empty, "diagnose")["parts"]
    assert parts["doubled"] == parts["live"] > 0
    job(empty, "sessions", "clean-up")
    assert oracle.everything(empty) == before
    assert job(empty, "sessions", "undouble")["rows"] == len(before["messages"]) / 2
    job(empty, "undo")
    assert oracle.everything(empty) == before


def test_a_store_that_is_minutes_old_has_no_daily_rate(empty):
    add_session(empty, "s", talk(4, began=time.time() - 300))
    assert "a day over" not in output(empty, "diagnose")


def test_keep_last_keeps_the_newest_runs_of_each_job(empty):
    scheduled_runs(empty)
    add_session(empty, "chat", talk(4))
    job(empty, "sessions", "delete", "--keep-last", 2, "--include-open")
    left = [f"cron_job{number % 2}_20231101_{number:06}" for number in range(596, 600)]
    assert [row["id"] for row in oracle.table(empty, "sessions")] == sorted(["chat", *left])


def test_include_open_takes_only_long_idle_sessions_that_are_not_in_use(empty):
    for name, days in (("idle", 30), ("recent", 2), ("leased", 30)):
        add_session(empty, name, [user("hi", timestamp=time.time() - days * DAY)], ended_at=None)
    sql(empty, "INSERT INTO session_turn_leases VALUES ('leased', 'pid=1', 0, 9e9)")
    with holder(empty):
        job(empty, "sessions", "delete", "--source", "cli", "--include-open")
    assert [row["id"] for row in oracle.table(empty, "sessions")] == ["leased", "recent"]


def test_all_profiles_goes_on_past_one_that_fails(home):
    broken, work = (Home.at(home.folder / "profiles" / name) for name in ("broken", "work"))
    for profile in (broken, work):
        profile.folder.mkdir(parents=True)
        shutil.copy(home.store, profile.store)
    broken.store.write_bytes(b"noise" * 999)
    result = invoke(
        "--home", home.folder, "sessions", "reclaim", "--all-profiles", "--yes", "--json"
    )
    found = {entry["profile"]: entry for entry in json.loads(result.stdout)}
    assert (result.exit_code, found["broken"]["error"]["kind"]) == (1, "damaged")
    assert found["default"]["rows"] == found["work"]["rows"] > 400
    assert oracle.redundant(work) == set()
