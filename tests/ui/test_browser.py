"""What works on every screen."""

import gc

from hermes_tui.ui.dialogs.job import JobDialog
from tests.support import oracle
from tests.support.building import add_session, assistant, new_home, tool_round, user
from tests.support.driving import browsing


async def test_a_session_folds_copies_and_filters_by_state(home):
    usage = oracle.usage(home)["big"]
    async with browsing(home) as driver:
        await driver.press("enter", "v")
        await driver.sees("×9")
        table = driver.app.screen.table
        await driver.press("z")
        assert table.count == usage["live"]["rows"] + usage["archived"]["rows"]
        await driver.press("f")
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
        await driver.press("slash", *"fresh", "enter", "enter", "v", "p", "i")
        await driver.sees("shrinks the model's context, not the file")
        await driver.press("y")
        await driver.sees("Pruned 3 tool results")
        await driver.press("escape", "j", "j")
        await driver.sees("pruned; O shows the original")
        await driver.press("O")
        await driver.sees("the original; O goes back")
        assert driver.app.screen.body.page.text.startswith("result 0 of zebra0")


async def test_read_only_refuses_jobs_and_saves(home):
    before = home.store.read_bytes(), home.config.read_bytes()
    async with browsing(home, read_only=True) as driver:
        await driver.press("r", "y")
        await driver.sees("started with --read-only")
        await driver.press(
            "escape", "b", "T", "x", "enter", "4", "enter", "y", "escape", "3", "p", "ctrl+s", "y"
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
        await driver.sees("Sort by the next column")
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
        await driver.sees("By week")


async def test_garbage_is_collected_again_once_the_browser_is_up(home):
    gc.disable()
    try:
        async with browsing(home):
            assert gc.isenabled()
    finally:
        gc.enable()
