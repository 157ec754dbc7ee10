"""The Sessions tab, one session, and what works everywhere."""

import shutil
from contextlib import nullcontext

import psutil
import pytest

from hermes_tui.store.sqlite import connection
from hermes_tui.ui import catalog
from hermes_tui.ui.dialogs.job import JobDialog
from tests.support import oracle, stand_in
from tests.support.building import add_session, assistant, new_home, sql, talk, tool_round, user
from tests.support.driving import browsing
from tests.support.running import holder, job, leave_hot_journal


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 0.1)


def ids(driver):
    return [line.id for line in driver.app.screen.listing.lines]


@pytest.mark.parametrize("size", [(80, 24), (120, 36), (200, 50)])
async def test_the_largest_session_comes_first_under_a_headline(home, size):
    async with browsing(home, size) as driver:
        await driver.sees("and loses nothing: press r")
        await driver.sees("prune on at 12,000")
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


async def test_the_list_follows_hermes_and_keeps_the_cursor(home):
    async with browsing(home) as driver:
        await driver.press("j")
        add_session(home, "huge", [user("x" * 2_000_000)], title="Newcomer")
        await driver.until(lambda: ids(driver)[0] == "huge")
        assert driver.app.screen.current.id == "middle"


async def test_an_idle_browser_holds_nothing(home):
    async with browsing(home) as driver:
        await driver.press("enter", "j", "2", "3", "4", "5", "a")
        await driver.sees("messages")
        await driver.until(
            lambda: driver.app.catalog.reclaim_gain
        )  # the last thing that it works out
        assert not [
            file for file in psutil.Process().open_files() if file.path.startswith(str(home.store))
        ]


async def test_a_session_folds_copies_and_filters_by_state(home):
    usage = oracle.usage(home)["big"]
    async with browsing(home) as driver:
        await driver.press("enter", "v")
        await driver.sees("×9")
        table = driver.app.screen.table
        await driver.press("x")
        assert table.count == usage["live"]["rows"] + usage["archived"]["rows"]
        await driver.press("s")
        assert table.count == usage["live"]["rows"]
        await driver.press("escape", "escape")
        await driver.sees("7 sessions")


async def test_a_body_is_laid_out_searched_and_copied(empty):
    result = '{"output": "' + "a line\\n" * 400_000 + 'the needle", "exit_code": 0}'
    call, answer = tool_round("c", result, command="make all")
    add_session(empty, "s", [call | {"reasoning": "thinking hard"}, answer])
    async with browsing(empty) as driver:
        await driver.press("enter", "v")
        await driver.sees("command: make all")
        await driver.sees("thinking hard")
        await driver.press("y")
        assert "make all" in driver.app.clipboard
        await driver.press("j", "slash", *"NEEDLE", "enter")
        await driver.sees("the needle exit_code: 0")
        await driver.press("w")
        await driver.sees(" · raw")


async def test_a_prune_is_previewed_and_its_stub_leads_to_the_full_text(home):
    async with browsing(home) as driver:
        await driver.press("slash", *"fresh", "enter", "enter", "v", "p")
        await driver.sees("shrinks the model's context, not the file")
        await driver.press("y")
        await driver.sees("Pruned 3 tool results")
        await driver.press("escape", "j", "j")
        await driver.sees("a prune; f shows the full text")
        await driver.press("f")
        await driver.sees("the full text; f goes back")
        assert driver.app.screen.body.page.text.startswith("result 0 of zebra0")


async def test_reclaim_starts_on_no_gives_a_receipt_and_can_be_undone(home):
    before = oracle.everything(home)
    async with browsing(home, (80, 24)) as driver:
        await driver.press("r")
        await driver.sees("redundant rows?")
        await driver.press("enter")
        assert oracle.everything(home) == before
        await driver.press("r", "y")
        await driver.sees("freed")
        await driver.press("escape")
        await driver.sees("Press 2 to see where the space went")
        await driver.press("u", "y")
        await driver.sees("Restored")
    assert oracle.everything(home) == before


async def test_marked_sessions_are_deleted_together(home):
    async with browsing(home) as driver:
        await driver.press("space", "space", "d")
        await driver.sees("Delete 2 sessions?")
        await driver.press("y", "escape")
        await driver.sees("5 sessions")
    assert not {"big", "middle"} & oracle.usage(home).keys()


@pytest.mark.parametrize("key", ["escape", "ctrl+q"])
async def test_a_running_job_can_be_stopped(home, key):
    shown = oracle.shown(home)
    with holder(home):  # so that it is paced
        async with browsing(home) as driver:
            await driver.press("r")
            dialog = driver.app.screen
            dialog.action_yes()
            await driver.until(
                lambda: dialog._progress.phase == "Deleting copies" and dialog._progress.done
            )
            await driver.pilot.press(key)
            await driver.until(lambda: dialog.stage == "over")
            assert key != "escape" or "Stopped." in driver.text()
    assert oracle.shown(home) == shown
    assert oracle.redundant(home)


async def test_read_only_refuses_jobs_and_saves(home):
    before = home.store.read_bytes(), home.config.read_bytes()
    async with browsing(home, read_only=True) as driver:
        await driver.press("r", "y")
        await driver.sees("started with --read-only")
        await driver.press(
            "escape", "b", "t", "x", "enter", "4", "enter", "y", "escape", "3", "p", "s", "y"
        )
    assert (home.store.read_bytes(), home.config.read_bytes()) == before


async def test_export(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with browsing(home) as driver:
        await driver.press("e", "enter")
        await driver.sees("Wrote")
    assert (tmp_path / "big.md").read_text().startswith("# The big one")


async def test_stored_text_is_inert_on_every_screen(empty):
    nasty = "[/oops] [@click=app.quit]\x1b[2J\x9b word"
    add_session(
        empty,
        nasty,
        [assistant(nasty), *tool_round(nasty, nasty, nasty)],
        nasty,
        title=nasty,
        copies=3,
    )
    async with browsing(empty) as driver:
        for keys in (
            ["enter"],
            ["v"],
            ["d"],
            ["n", "escape", "escape", "r"],
            ["n", "2"],
            ["3"],
            ["5", *"word"],
        ):
            await driver.press(*keys)
            await driver.sees("[/oops]")
            assert not set(driver.text()) & set("\x1b\x9b")


async def test_a_store_that_vanishes_or_is_replaced_gets_a_way_on(home, tmp_path):
    other = new_home(tmp_path / "other")
    add_session(other, "s", [user("hello")], title="From the other store")
    async with browsing(home) as driver:
        await driver.press("enter")
        home.store.unlink()
        await driver.sees("does not exist")
        await driver.sees("Press F to rescue it")
        shutil.move(other.store, home.store)
        await driver.sees("From the other store")


async def test_a_locked_store_is_reported_until_it_is_free(home, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.1)
    async with browsing(home) as driver:
        with holder(home, "BEGIN EXCLUSIVE"):
            await driver.press("R")
            await driver.sees("locked by another program")
        await driver.sees("Removing copies frees about")


async def test_a_hot_journal_is_rolled_back_on_one_key(home):
    leave_hot_journal(home)
    async with browsing(home) as driver:
        await driver.sees("Press R to roll it back now")
        await driver.press("R")
        await driver.sees("The big one")


async def test_profiles_can_be_switched(home):
    add_session(new_home(home.folder / "profiles/work"), "s", [user("at work")])
    async with browsing(home) as driver:
        await driver.press("P")
        await driver.sees("healthy")
        await driver.press("j", "enter")
        await driver.sees("at work")


async def test_help_and_the_palette(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("question_mark")
        await driver.sees("repeats of a message")
        await driver.press("escape", "ctrl+p")
        await driver.type("optimize storage")
        await driver.sees("Replace an old search index")
        await driver.press("enter")
        await driver.until(lambda: isinstance(driver.app.screen, JobDialog))


async def test_the_mouse(home):
    async with browsing(home) as driver:
        await driver.pilot.click("Table", offset=(5, 2), times=2)
        await driver.sees("Sessions › The middle one")
        assert driver.app.screen.session_id == "middle"
        await driver.pilot.click("TopBar", offset=(16, 1))
        await driver.sees("The file")


async def test_escape_just_as_a_preview_finishes_closes_the_dialog(home):
    async with browsing(home) as driver:
        await driver.press("r")
        dialog = driver.app.screen
        await driver.press("escape")
        dialog._enter("asking")  # as the worker does, when its answer comes a moment late
        assert driver.app.screen is not dialog
        await driver.sees("The big one")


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
        await driver.press("t", *"Fresh", "enter")
        await driver.sees("already")
        await driver.press("t", *"Mine", "enter", "b", "y")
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


async def test_the_preview_of_an_undo_has_titles(home):
    job(home, "sessions", "delete", "middle")
    async with browsing(home) as driver:
        await driver.press("u")
        await driver.sees("The middle one")
