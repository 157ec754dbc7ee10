"""The Sessions tab."""

from contextlib import nullcontext

import pytest

from hermes_tui.ui import preferences
from hermes_tui.units import format_bytes
from tests.support import oracle, stand_in
from tests.support.building import add_session, assistant, new_home, sql, talk, user
from tests.support.bulk import write_policy
from tests.support.driving import browsing
from tests.support.running import holder, output, refusal


def switch_auto_delete_off(home):
    home.config.write_text(home.config.read_text() + "sessions: {auto_prune: false}\n")


def ids(driver):
    return [line.id for line in driver.app.screen.listing.lines]


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)])
async def test_the_largest_session_comes_first_under_a_headline(home, size):
    switch_auto_delete_off(home)
    async with browsing(home, size) as driver:
        await driver.sees("and loses nothing: press r")
        await driver.sees("prunes at 12,000 tokens")
        await driver.sees("▌The big one")
        assert ids(driver)[:2] == ["big", "middle"]


async def test_sort_filter_and_group(home):
    async with browsing(home) as driver:
        await driver.press("s")
        await driver.until(lambda: ids(driver)[0] == "open")
        await driver.press("S")
        await driver.until(lambda: ids(driver)[-1] == "open")
        await driver.press("slash", *"mid", "enter")
        await driver.sees("1 of 7 sessions")
        await driver.press("escape", "g")
        await driver.sees("▸ digest (3 runs)")


async def test_a_chain_and_its_delegates_are_one_conversation(empty):
    add_session(empty, "a", talk(3), end_reason="compression")
    add_session(empty, "helper", talk(3), model_config={"_delegate_from": "a"})
    add_session(empty, "b", talk(3), parent_session_id="a", title="The tip")
    async with browsing(empty) as driver:
        await driver.press("g")
        await driver.sees("The tip (3 sessions)")
        await driver.press("enter")
        await driver.until(lambda: set(ids(driver)[1:]) == {"a", "b", "helper"})


async def test_the_preview_shows_the_session_under_the_cursor(empty):
    rows = [user("What is **left** to do?"), assistant("Only the tests.")]
    add_session(
        empty, "s", rows, model="some-model", input_tokens=1_200_000, estimated_cost_usd=4.1
    )
    async with browsing(empty) as driver:
        for text in (
            "▌What is **left** to do?",
            "cli · some-model",
            "1.2M tokens · $4.10",
            "Only the tests.",
        ):
            await driver.sees(text)


async def test_the_list_takes_the_filters_of_the_command_line(home):
    async with browsing(home) as driver:
        await driver.press("f", *["down"] * 4, *"cron", "enter")
        await driver.sees("3 of 7 sessions source cron")
        await driver.press("escape")
        await driver.until(lambda: len(ids(driver)) == 7)


async def test_rename_pin_and_copy_the_id(home):
    async with browsing(home) as driver:
        await driver.press("T", *"Fresh", "enter")
        await driver.sees("already")
        await driver.press("T", *"Mine", "enter", "b", "y")
        await driver.sees("★ Mine")
        assert driver.app.clipboard == "big"
    assert sql(home, "SELECT title, pinned FROM sessions WHERE id = 'big'") == [("Mine", 1)]


async def test_resume_hands_the_terminal_to_hermes_or_shows_the_command(
    empty, tmp_path, monkeypatch
):
    add_session(empty, "a b; touch x", [user("hello")])
    monkeypatch.setenv("PATH", "")
    async with browsing(empty) as driver:
        await driver.press("c")
        assert driver.app.clipboard.endswith("hermes -p default --resume 'a b; touch x'")
        stand_in.install(tmp_path, monkeypatch)
        monkeypatch.setattr(driver.app, "suspend", nullcontext)
        await driver.press("c")
        await driver.sees("▌hello")
    assert [words for words, _ in stand_in.calls(empty)] == [
        ["-p", "default", "--resume", "a b; touch x"]
    ]


@pytest.mark.parametrize("size", [(80, 24), (110, 30), (200, 50)])
async def test_live_archived_and_size_are_in_the_list_at_every_width(home, size):
    usage = oracle.usage(home)["big"]
    live, archived = (format_bytes(usage[state]["bytes"]) for state in ("live", "archived"))
    async with browsing(home, size) as driver:
        await driver.sees("Live Archived Size ▼")
        await driver.sees(f"{live} {archived}")


async def test_the_bar_and_the_headline_give_one_figure_for_copies(home):
    switch_auto_delete_off(home)
    async with browsing(home, (80, 24)) as driver:
        await driver.sees("Removing copies frees")
        shares = driver.app.catalog.shares
        copies = format_bytes(shares.copies)
        await driver.sees(f"archived {format_bytes(shares.archived)}, of which copies {copies}")
        await driver.sees(f"Removing copies frees {copies} and")
        assert shares.other < shares.archived


async def test_an_empty_column_takes_no_room_and_an_unknown_cost_is_not_free(empty):
    add_session(empty, "unknown", [user("hello")], input_tokens=9_900_000)
    async with browsing(empty, (200, 50)) as driver:
        await driver.sees("Session Source Active Live")
        await driver.sees("9.9M tokens · cost ?")
        add_session(empty, "known", [user("hi")], cwd="/src/shop", estimated_cost_usd=2.5)
        await driver.press("R")
        await driver.sees("Session Project Source Active Cost Live")
        await driver.sees("? 5 B")


async def test_sort_grouping_and_theme_are_remembered(home):
    async with browsing(home) as driver:
        await driver.press("s", "S", "g")
        driver.app.theme = "textual-light"
        await driver.settle()
    async with browsing(home) as driver:
        await driver.sees("Active ▲")
        await driver.sees("▸ digest (3 runs)")
        assert driver.app.theme == "textual-light"


@pytest.mark.parametrize("text", [b"\xff{", b'{"order": "Gone", "theme": "gone", "grouping": 5}'])
async def test_preferences_that_cannot_be_used_give_the_defaults(empty, text):
    preferences.Preferences().save()
    preferences._path().write_bytes(text)
    async with browsing(empty) as driver:
        await driver.sees("Size ▼")


async def test_sessions_are_grouped_and_found_by_project(empty):
    add_session(empty, "a", talk(3), cwd="/src/shop/api", git_repo_root="/src/shop")
    add_session(empty, "b", talk(3), cwd="/src/shop")
    add_session(empty, "c", talk(3))
    async with browsing(empty) as driver:
        await driver.press("g", "g")
        await driver.sees("▸ shop (2 sessions)")
        await driver.sees("▸ No project (1 session)")
        await driver.press("g", "slash", *"shop")
        await driver.until(lambda: set(ids(driver)) == {"a", "b"})


async def test_all_profiles_are_listed_and_a_key_acts_in_the_profile_of_its_line(home):
    work = new_home(home.folder / "profiles/work")
    add_session(work, "big", [user("x" * 2_000_000)], title="Same id, at work")
    new_home(home.folder / "profiles/broken").store.write_bytes(b"not a store" * 100)
    async with browsing(home) as driver:
        await driver.press("t")
        await driver.sees("8 sessions in all profiles (broken cannot be read)")
        await driver.press("home")
        await driver.sees("▌Same id, at work work")
        await driver.press("d")
        await driver.sees("Same id, at work”")
        await driver.press("y", "escape")
        await driver.sees("7 sessions in all profiles")
    assert "big" in oracle.usage(home)
    assert not oracle.usage(work)


async def test_marks_do_not_follow_into_another_profile(home):
    add_session(new_home(home.folder / "profiles/work"), "big", [user("at work")])
    async with browsing(home) as driver:
        await driver.press("space")
        await driver.sees("1 marked")
        await driver.press("P", "j", "enter")
        await driver.sees("at work")
        assert "marked" not in driver.text()


async def test_the_headline_counts_the_wal_with_the_file(empty):
    write = (
        "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('s', 'user', {}, 1)"
    )
    add_session(empty, "s", [user("hello")])
    with holder(empty, f"PRAGMA journal_mode = wal; {write.format('zeroblob(850000)')}"):
        both = empty.store.stat().st_size + (empty.folder / "state.db-wal").stat().st_size
        assert both > empty.store.stat().st_size + 700_000
        async with browsing(empty) as driver:
            await driver.sees(f"state.db {format_bytes(both)}")
            await driver.sees("indexes included live")
            assert driver.app.catalog.shares.total == both


async def test_a_terminal_five_columns_wide_crashes_no_screen(home):
    async with browsing(home, (5, 24)) as driver:
        await driver.press("question_mark", "escape", "r", "i", "n", "enter", "v", *"2345")
        assert driver.app.return_code is None
        assert driver.app.current_mode == "search"


async def test_a_hidden_session_says_why_and_is_shown_again_by_the_same_key(empty):
    add_session(empty, "s", [user("hello")], archived=1)
    async with browsing(empty, (80, 24)) as driver:
        await driver.sees("hello (hidden)")
        await driver.sees("Hermes does not list it: it is flagged")
        await driver.press("a", "y", "escape")
        await driver.until(lambda: "(hidden)" not in driver.text())
    assert sql(empty, "SELECT archived FROM sessions") == [(0,)]


async def test_the_headline_gives_the_next_need_once_its_key_has_dealt_with_one(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.sees("Hermes is about to delete 5 sessions: press K")
        await driver.press("K", "y", "escape")
        await driver.sees("and loses nothing: press r")


async def test_the_headline_ranks_a_stopped_gateway_then_upkeep_then_the_rest(home):
    write_policy(home, "slim: maybe")
    refusal(home, "upkeep")
    note = home.our_folder / "gateway-stopped.json"
    note.write_text('{"job": null, "gateway": 1, "start": "start"}')
    async with browsing(home, (80, 24)) as driver:
        await driver.sees("A job left the gateway stopped: run")
        note.unlink()
        await driver.press("R")
        await driver.sees("The last run of upkeep failed: press 4")
        await driver.press("4")
        await driver.sees("Upkeep The policy cannot be used")
        write_policy(home, "slim: false")
        output(home, "upkeep")
        await driver.press("1")
        await driver.sees("Hermes is about to delete")


async def test_a_click_on_a_heading_sorts_by_that_column(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.pilot.click("Table", offset=(3, 0))
        await driver.sees("Session ▲")
        assert ids(driver)[-2:] == ["big", "middle"]
