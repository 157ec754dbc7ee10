"""Stores that Hermes wrote, changed by us and read by Hermes again."""

import asyncio
import json
import random

import pytest

from hermes_tui.home.settings import TRIGGER
from tests.cli.test_config import FORMS
from tests.interop.hermes import Hermes, command, each_release, messages_of, views
from tests.support import oracle
from tests.support.building import talk, user
from tests.support.driving import browsing
from tests.support.histories import History
from tests.support.running import ask, job, output


@each_release()
def test_hermes_opens_a_store_of_our_making(python, demo):
    session, usage = next((entry["id"], entry["usage"]) for entry in ask(demo, "sessions", "list"))
    with Hermes(python, demo) as hermes:
        if hermes.has("archive_and_compact"):
            assert len(hermes.live(session)) == usage["live"]["rows"]
            hermes.compact(session, hermes.live(session))
        assert hermes.search("invoice")
        assert hermes.append(session, [user("a walrus")]) == hermes.search("walrus")
        assert len(hermes.call("list_sessions_rich", limit=99)) == len(
            oracle.table(demo, "sessions")
        )
        assert hermes.call("delete_session", session)
    oracle.assert_sound(demo)


@each_release()
def test_counts_are_right_and_browsing_changes_no_byte(written):
    async def browse():
        async with browsing(written) as driver:
            await driver.press("enter", "down", "2", "3", "4", "5", "o")

    before = written.store.read_bytes()
    assert {
        entry["id"]: entry["usage"] for entry in ask(written, "sessions", "list")
    } == oracle.usage(written)
    asyncio.run(browse())
    assert written.store.read_bytes() == before


@each_release()
def test_hermes_shows_the_same_after_each_job_and_undo_restores_every_row(hermes, written):
    with hermes:
        shown = views(hermes, written)
    before, redundant = oracle.everything(written), len(oracle.redundant(written))
    assert job(written, "sessions", "reclaim")["rows"] == redundant
    assert job(written, "sessions", "reclaim")["rows"] == 0
    job(written, "sessions", "optimize")
    with hermes:
        assert views(hermes, written) == shown
    job(written, "sessions", "delete", "--source", "cli")
    with hermes:
        assert hermes.call("list_sessions_rich") == hermes.search("continue") == []
    job(written, "undo")
    job(written, "undo")
    assert all(oracle.table(written, name) == before[name] for name in ("messages", "sessions"))
    with hermes:
        assert views(hermes, written) == shown
    oracle.assert_sound(written)


@each_release(since=(0, 19))
@pytest.mark.parametrize("seed", [100, 200])
def test_random_histories_with_both_prunes_lose_nothing(hermes, place, seed):
    with hermes:
        for number in range(seed, seed + 6):
            History(hermes, place.store, f"s{number}", random.Random(number), in_place=True).play(
                40
            )
        shown = views(hermes, place)
    before = oracle.table(place)
    assert job(place, "sessions", "reclaim")["rows"] > 100
    assert job(place, "sessions", "reclaim")["rows"] == 0
    with hermes:
        assert views(hermes, place) == shown
    job(place, "undo")
    assert oracle.table(place) == before


@each_release(since=(0, 19), before=(0, 22))
@each_release("newest", since=(0, 22))
def test_an_older_store_that_the_newest_has_opened(written, newest):
    with Hermes(newest, written) as hermes:
        shown = views(hermes, written)
    before = oracle.table(written)
    assert job(written, "sessions", "reclaim")["rows"] > 100
    with hermes:
        assert views(hermes, written) == shown
    job(written, "undo")
    assert oracle.table(written) == before


@each_release(before=(0, 21))
@each_release("newest", since=(0, 22))
@pytest.mark.parametrize("opened_first", [False, True])
def test_after_optimize_storage_hermes_has_nothing_left_to_migrate(
    hermes, written, newest, opened_first
):
    later = Hermes(newest, written)
    reader = later if opened_first else hermes
    with reader:
        shown = views(reader, written, ["output1", "continue"])
    assert "Moved" in job(written, "sessions", "optimize-storage")["summary"]
    with reader:
        assert views(reader, written, ["output1", "continue"]) == shown
        assert reader.append("plain", [user("walrus")]) == reader.search("walrus")
    index = oracle.table(written, "messages_fts_data")
    with later:
        assert not later.call("fts_optimize_available")
        assert later.call("fts_rebuild_status") is None
    assert oracle.table(written, "messages_fts_data") == index
    oracle.assert_sound(written)


@each_release(before=(0, 19))
@each_release("later", since=(0, 19))
def test_the_compact_index_survives_the_upgrade_that_marks_old_delegates(hermes, written, later):
    with hermes:
        hermes.call("create_session", "child", "cli", parent_session_id="plain")
        hermes.append("child", talk(4))
        hermes.end("child")
    job(written, "sessions", "optimize-storage")
    with Hermes(later, written):
        assert "_delegate_from" in oracle.model_config(written, "child")
    oracle.assert_sound(written)


@each_release()
def test_we_find_every_message_that_hermes_finds(hermes, written):
    with hermes:
        hermes.append(
            "plain", [user("数据库为什么这么大"), user("où est passée la place"), *talk(9, 2)]
        )
        for query in (
            "invoice",
            "output1",
            "socket timeout",
            '"stale value"',
            "terminal",
            "数据库",
            "数据",
            "passée",
        ):
            ours = [hit["row_id"] for hit in ask(written, "sessions", "search", query)]
            assert messages_of(written, hermes.search(query)) <= messages_of(written, ours), query
            assert len(ours) == len(messages_of(written, ours))


@each_release(since=(0, 21))
def test_an_open_browser_does_not_keep_hermes_from_optimizing(python, written):
    async def optimize_meanwhile():
        async with browsing(written) as driver:
            await driver.press("enter")
            return await asyncio.to_thread(command, python, written, "sessions", "optimize")

    assert asyncio.run(optimize_meanwhile()).returncode == 0


@each_release(since=(0, 19))
@pytest.mark.parametrize(
    "text", [FORMS["commented"], FORMS["bom"], FORMS["flow"], "model: {default: x}\n"]
)
def test_hermes_reads_the_value_that_we_saved(python, empty, text):
    empty.config.write_bytes(text.replace("@", "1").encode())
    output(empty, "config", "set", TRIGGER, "48k")
    assert json.loads(command(python, empty, "config", "get", TRIGGER).stdout) == 48_000
