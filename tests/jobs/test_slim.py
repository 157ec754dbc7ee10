"""slim, cold storage, restore and keep."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from hermes_tui.cli import job_running
from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.jobs.engine.run import Run
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.units import DAY
from tests.support import oracle
from tests.support.building import add_session, assistant, sql, talk, tool_round, user, writing
from tests.support.bulk import add_bulk, picture, prose, share_prompt
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.shapes import reshape


@pytest.fixture
def bulky(home):
    add_bulk(home)
    return home


def exported(home, session="big"):
    lines = map(json.loads, output(home, "sessions", "export", session, "--json").splitlines())
    return [message | {"row_id": 0} for message in lines]


def order_of_history(home):
    readers = ((view["resume"], view["paged"]) for view in oracle.shown(home).values())
    return [
        [(dict(row)["role"], dict(row)["timestamp"]) for row in rows]
        for pair in readers
        for rows in pair
    ]


def cold_file(home):
    return home.our_folder / "cold/state.db.cold"


@pytest.mark.parametrize("release", ["0.22.2", "0.20.6"])
@pytest.mark.parametrize("how", [[], ["--include-live"]], ids=["default", "include-live"])
@pytest.mark.parametrize(
    "way_back",
    [
        "undo",
        "sessions restore big middle fresh open "
        "cron_job1_20231101 cron_job1_20231102 cron_job1_20231103",
    ],
    ids=["undo", "restore"],
)
def test_nothing_looks_missing_and_every_row_comes_back(bulky, release, how, way_back):
    reshape(bulky.store, release)
    before, told, order = oracle.everything(bulky), exported(bulky), order_of_history(bulky)
    live = [row for row in before["messages"] if row["active"]]
    plan, receipt = (
        ask(bulky, "sessions", "slim", *how, "--dry-run"),
        job(bulky, "sessions", "slim", *how),
    )
    assert plan["rows"] == receipt["rows"] > 100
    assert 0 < receipt["cold_bytes"] == cold_file(bulky).stat().st_size
    assert (exported(bulky), order_of_history(bulky)) == (told, order)
    assert how or [row for row in oracle.table(bulky) if row["active"]] == live
    images = [row for row in oracle.table(bulky) if ";base64," in row["content"]]
    assert len(images) == (0 if how else 2)
    assert job(bulky, "sessions", "slim", *how)["rows"] == 0
    oracle.assert_sound(bulky)
    job(bulky, *way_back.split())
    assert oracle.everything(bulky) == before
    assert ask(bulky, "sessions", "cold") == []
    oracle.assert_sound(bulky)


def test_undo_after_a_reclaim_gives_back_every_row_that_is_left(bulky):
    before, told = {row["id"]: row for row in oracle.table(bulky)}, exported(bulky)
    name = job(bulky, "sessions", "slim")["undo_name"]
    job(bulky, "sessions", "reclaim")
    assert exported(bulky) == told
    job(bulky, "undo", name)
    assert all(row == before[row["id"]] for row in oracle.table(bulky))


def test_copies_that_hermes_made_since_get_their_image_back_too(bulky):
    order = order_of_history(bulky)
    job(bulky, "sessions", "slim", "--include-live", "--only", "images")
    with writing(bulky) as writer:
        writer.compact("big", writer.live("big"))
    job(bulky, "undo")
    assert order_of_history(bulky) == order
    assert not [row for row in oracle.table(bulky) if "cold storage" in row["content"]]


def test_an_image_that_a_later_part_of_the_chain_still_sends_stays_in_every_part(empty):
    add_session(empty, "first", [user(picture(1))], end_reason="compression")
    add_session(empty, "last", [user(picture(1))], parent_session_id="first")
    sql(empty, "UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 'first'")
    assert job(empty, "sessions", "slim")["rows"] == 0


def test_a_copy_made_after_the_preview_holds_its_message_back(bulky, monkeypatch):
    def commit_first(*arguments):
        with writing(bulky) as writer:
            writer.append("big", [user(picture(1), timestamp=1.8e9)])
        return Run(*arguments)

    monkeypatch.setattr(job_running, "Run", commit_first)
    assert job(bulky, "sessions", "slim", "--only", "images")["rows"] == 0


def test_the_only_visible_reply_and_what_a_provider_needs_stay(empty):
    thought = {"reasoning_content": "a thought"}
    add_session(
        empty,
        "silent",
        [user("q"), assistant("", **thought), assistant("", codex_message_items="[1]")],
        copies=1,
    )
    add_session(empty, "deepseek", [user("q"), assistant("a", **thought)], model="deepseek-v4")
    add_session(empty, "mid-turn", [user("q"), tool_round("c", "r")[0] | thought])
    add_session(
        empty,
        "open",
        [user(picture(1)), assistant("a", **thought)],
        ended_at=None,
        system_prompt="Be brief.",
    )
    assert job(empty, "sessions", "slim", "--include-live")["summary"] == "Nothing to move."


def test_equal_things_are_stored_once_and_compressed(empty):
    add_session(empty, "s", [user(picture(1, 300_000, f"caption {n}")) for n in range(5)], copies=2)
    assert job(empty, "sessions", "slim", "--include-live")["cold_bytes"] < 350_000


def test_nothing_leaves_the_store_that_cold_storage_does_not_hold(bulky, monkeypatch):
    before = oracle.everything(bulky)
    monkeypatch.setattr(ColdStorage, "commit", lambda _: None)
    job(bulky, "sessions", "slim", "--include-live")
    assert oracle.everything(bulky) == before


@pytest.mark.parametrize("harm", ["gone", "noise", "rotted"])
def test_without_cold_storage_we_say_so_and_the_rest_works(bulky, harm):
    count = len(exported(bulky))
    job(bulky, "sessions", "slim")
    if harm == "rotted":
        with closing(sqlite3.connect(cold_file(bulky))) as db, db:
            db.execute("UPDATE pieces SET data = substr(data, 1, 9)")
    else:
        cold_file(bulky).unlink() if harm == "gone" else cold_file(bulky).write_bytes(
            b"noise" * 999
        )
    slimmed = oracle.table(bulky)
    result = invoke("--home", bulky.folder, "sessions", "export", "big", "--json")
    assert (result.exit_code, len(result.stdout.splitlines()), "Cold storage" in result.stderr) == (
        0,
        count,
        True,
    )
    assert "Cold storage" in refusal(bulky, "undo", "--yes")
    assert oracle.table(bulky) == slimmed
    assert job(bulky, "sessions", "reclaim")["rows"]


def test_rows_and_a_full_search_read_through_cold_storage(bulky):
    hits = ask(bulky, "sessions", "search", "--scan", "guessing")
    job(bulky, "sessions", "slim", "--include-live")
    assert ask(bulky, "sessions", "search", "--scan", "guessing") == hits != []
    assert "guessing" in output(
        bulky, "sessions", "show", hits[0]["session_id"], "--row", hits[0]["row_id"]
    )


def test_a_slim_is_paced_beside_a_holder(bulky, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    with holder(bulky):
        receipt = job(bulky, "sessions", "slim")
    assert (receipt["rows"] > 100, receipt["skipped"]) == (True, [])


def test_one_session_comes_back_from_a_delete_and_the_rest_can_still_be_undone(bulky):
    before = oracle.everything(bulky)
    job(bulky, "sessions", "slim", "big", "--include-live")
    job(bulky, "sessions", "delete", "big", "middle")
    held = {entry["title"]: entry["state"] for entry in ask(bulky, "sessions", "cold")}
    assert held == {"The big one": "deleted", "The middle one": "deleted"}
    job(bulky, "sessions", "restore", "bi")
    assert oracle.table(bulky) == [
        row for row in before["messages"] if row["session_id"] != "middle"
    ]
    assert [entry["id"] for entry in ask(bulky, "sessions", "cold")] == ["middle"]
    job(bulky, "undo")
    assert oracle.everything(bulky) == before
    assert "Neither the store nor cold storage" in refusal(
        bulky, "sessions", "restore", "nope", "--yes"
    )


def test_what_auto_prune_is_about_to_delete_is_warned_of_and_can_be_kept(empty):
    began = time.time() - 85 * DAY
    add_session(empty, "due", talk(500, began=began), started_at=began, title="Soon gone")
    add_session(empty, "young", talk(4, began=time.time()), started_at=time.time())
    share_prompt(empty, "due", prose(1, 900))
    before = oracle.everything(empty)
    assert "hermes-tui keep" in output(empty, "diagnose")
    assert job(empty, "sessions", "keep")["rows"] >= 500
    assert oracle.everything(empty) == before
    assert "hermes-tui keep" not in output(empty, "diagnose")
    job(empty, "sessions", "delete", "due", "--no-undo")
    job(empty, "sessions", "restore", "due")
    assert oracle.everything(empty) == before


def test_a_markdown_export_keeps_images_as_files(bulky, tmp_path):
    job(bulky, "sessions", "slim")
    assert ask(bulky, "sessions", "export", "big", "-o", tmp_path / "my chat.md")["images"] == 2
    assert "![Image 1](my_chat_images/001.png)" in (tmp_path / "my chat.md").read_text()
    assert (tmp_path / "my_chat_images/001.png").stat().st_size == 30_000
