import base64
import json
import random
import time

import pytest

from hermes_tui.store.sizes import pages
from hermes_tui.units import DAY
from tests.support import oracle
from tests.support.building import add_session, assistant, new_home, sql, talk, user, writing
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.shapes import reshape


@pytest.fixture
def healthy(empty):
    for number in range(4):
        add_session(empty, f"s{number}", talk(150, number))
    return empty


def copies(home):
    add_session(home, "cause", talk(150, 9), copies=12)
    return "reclaim"


def inline_index(home):
    reshape(home.store, "0.19.0")
    return "optimize-storage"


def free_pages(home):
    sql(home, "DELETE FROM messages WHERE session_id > 's1'")
    return "optimize"


def images(home):
    rng = random.Random(1)
    urls = (
        "data:image/png;base64," + base64.b64encode(rng.randbytes(150_000)).decode()
        for _ in range(8)
    )
    add_session(
        home, "cause", [user([{"type": "image_url", "image_url": {"url": url}}]) for url in urls]
    )
    return "delete cause"


def scheduled_runs(home):
    with writing(home) as writer:
        for number in range(300):
            writer.session(f"cron_j{number % 3}_20260101_{number:06}", talk(2, number), "cron")
    return "delete --source cron"


def reasoning(home):
    add_session(
        home, "cause", [assistant("ok", reasoning_details="think " * 30_000) for _ in range(15)]
    )
    return "delete cause"


CAUSES = {
    "redundant_copies": copies,
    "legacy_index": inline_index,
    "free_pages": free_pages,
    "images": images,
    "scheduled_sessions": scheduled_runs,
    "reasoning": reasoning,
}


@pytest.mark.parametrize("dbstat", [True, False])
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_comes_first_and_its_remedy_frees_what_was_predicted(
    healthy, cause, dbstat, monkeypatch
):
    if not dbstat:
        monkeypatch.setattr(pages, "has_dbstat", lambda _: False)
    remedy = CAUSES[cause](healthy)
    if cause != "free_pages":  # which no other remedy is credited with
        job(healthy, "optimize")
    found = ask(healthy, "diagnose")
    assert sum(found["parts"].values()) == found["file_bytes"] == healthy.store.stat().st_size
    assert found["estimated"] or dbstat
    assert found["findings"][0]["cause"] == cause
    assert ("not the cause" in found["verdict"]) == (cause != "redundant_copies")
    receipt = job(healthy, "sessions", *remedy.split())
    assert found["findings"][0]["gain"] == pytest.approx(
        receipt["bytes_before"] - receipt["bytes_after"], rel=0.15
    )


def test_a_healthy_store_is_told_so(healthy):
    assert "This store is healthy" in output(healthy, "diagnose")


def test_where_prune_is_the_cause_both_remedies_are_given(home):
    text = output(home, "diagnose")
    assert all(
        words in text for words in ("prunes from 12,000", "hermes-tui reclaim", "hermes update")
    )


def test_a_large_wal_and_old_backups_are_named(healthy):
    (healthy.folder / "state.db.pre-update-emergency-1.bak").write_bytes(bytes(3_000_000))
    sql(healthy, "PRAGMA journal_mode = WAL")
    with holder(
        healthy, "PRAGMA wal_autocheckpoint = 0; CREATE TABLE t AS SELECT zeroblob(12000000)"
    ):
        found = ask(healthy, "diagnose")
    assert [finding["cause"] for finding in found["findings"]] == ["wal", "backups"]
    assert (found["beside"]["backups"], sum(found["parts"].values())) == (
        3_000_000,
        found["file_bytes"],
    )


def test_the_json_holds_no_text_title_or_path(home):
    text = json.dumps(ask(home, "diagnose")) + json.dumps(ask(home, "diagnose", "--all-profiles"))
    assert not any(
        secret in text for secret in ("The big one", "digest", "invoice", "zebra", str(home.folder))
    )


def test_the_largest_things_are_ranked(home):
    largest = ask(home, "diagnose")["largest"]
    rows = oracle.table(home)
    assert largest["rows"][0]["bytes"] == max(map(oracle.size, rows))
    assert largest["tools"][0]["bytes"] == sum(
        oracle.size(r) for r in rows if r["tool_name"] == largest["tools"][0]["name"]
    )
    assert ([share["name"] for share in largest["jobs"]], largest["sources"][0]["name"]) == (
        ["job1"],
        "cli",
    )


def test_a_copy_is_dated_by_when_it_was_written(empty):
    add_session(empty, "old", [user("x" * 1000, timestamp=time.time() - 100 * DAY)])
    with writing(empty) as writer:
        writer.append("old", [user("y", timestamp=time.time() - DAY)])
        for _ in range(3):
            writer.compact("old", writer.live("old"))
    assert [day["redundant"] for day in ask(empty, "diagnose")["growth"]] == [0, 2002]


def test_generations_show_what_each_commit_changed_and_stored(home):
    job(home, "prune", "fresh")
    with writing(home) as writer:
        live = writer.live("fresh")
        writer.compact("fresh", [*live[:2], live[2] | {"content": "[shorter]"}, *live[3:]])
    found = ask(home, "sessions", "show", "fresh", "--generations")["generations"]
    assert [(commit["in_place"], commit["changed"], commit["rows"]) for commit in found] == [
        (True, 3, 3),
        (False, 1, 29),
    ]


def test_all_profiles_in_one_table_even_if_one_is_broken(home):
    for number in range(7):
        add_session(
            new_home(home.folder / "profiles" / f"p{number}"), "s", [user("hi")], ended_at=None
        )
    (home.folder / "profiles/p6/state.db").write_text("junk" * 99)
    found = ask(home, "diagnose", "--all-profiles")
    assert [entry["profile"] for entry in found] == [
        "default",
        *(f"p{number}" for number in range(7)),
    ]
    assert "cannot be read" in found[-1]["error"]
    assert len(output(home, "diagnose", "--all-profiles").splitlines()) == 9


def test_fail_over(home):
    assert "over the limit of 1.0 kB" in refusal(home, "diagnose", "--fail-over", "1kB")
    assert invoke("--home", home.folder, "diagnose", "--fail-over", "1GB").exit_code == 0
