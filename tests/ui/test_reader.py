"""Reading a conversation."""

import base64

import pytest

from hermes_tui.ui import catalog
from tests.support.building import add_session, assistant, talk, tool_round, user, writing
from tests.support.bulk import picture
from tests.support.driving import browsing
from tests.support.running import job


async def test_markdown_is_rendered_once_and_calls_open_in_place(empty):
    call, result = tool_round("c", "all 212 tests pass", command="make test")
    reply = assistant("It is **fixed**:\n\n```python\nround(net)\n```")
    add_session(
        empty,
        "s",
        [user("Fix it"), call | {"reasoning": "first the tests"}, result, reply],
        copies=3,
    )
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter")
        await driver.sees("▸ reasoning 15 B ▸ terminal make test 18 B It is fixed: round(net)")
        assert driver.text().count("It is fixed") == 1
        await driver.press(*"jjjj", "enter")
        await driver.sees("first the tests")
        await driver.press("j", "j", "enter")
        await driver.sees("all 212 tests pass")
        await driver.press("G", "y")
        assert driver.app.clipboard == reply["content"]


async def test_turns_find_and_the_rows_keep_the_position(home):
    job(home, "prune", "fresh")
    async with browsing(home, (80, 24)) as driver:
        await driver.press("slash", *"fresh", "enter", "enter")
        await driver.sees("kB, pruned")
        await driver.press("right_square_bracket", "right_square_bracket")
        await driver.sees("turn 3 of 23")
        await driver.press("v")
        await driver.sees("user · ")
        assert driver.app.screen.body.page.text == "and then 1"
        await driver.press("j", "v")
        await driver.sees("turn 4 of 23")
        await driver.press("slash", *"ZEBRA1", "enter")
        await driver.sees("▌ result 1 of zebra1")
        await driver.press("slash", *"unicorn", "enter")
        await driver.sees("“unicorn” is not in")


async def test_a_chain_reads_as_one_conversation(empty):
    add_session(empty, "a", [user("the beginning"), assistant("noted")], end_reason="compression")
    add_session(
        empty,
        "b",
        [user("[CONTEXT SUMMARY]: so far"), assistant("the end" * 9)],
        parent_session_id="a",
    )
    async with browsing(empty) as driver:
        await driver.press("enter")
        await driver.sees("noted ── compacted here")
        assert driver.text().index("the beginning") < driver.text().index("the end")


async def test_an_image_is_saved_also_from_cold_storage(empty, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_session(empty, "../s", [user(picture(1))])
    job(empty, "sessions", "slim", "--include-live")
    async with browsing(empty) as driver:
        await driver.press("enter", "enter")
        await driver.sees("Saved")
    (saved,) = tmp_path.glob("*.png")
    assert picture(1)[1]["image_url"]["url"].endswith(base64.b64encode(saved.read_bytes()).decode())


async def test_a_running_session_is_followed(empty, monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 0.1)
    add_session(empty, "s", talk(60), ended_at=None)
    async with browsing(empty) as driver:
        await driver.press("enter", "f")
        with writing(empty) as writer:
            writer.append("s", [assistant("This has just come in.")])
        await driver.sees("▌ This has just come in.")


async def test_only_what_is_on_screen_is_laid_out(empty):
    add_session(empty, "s", [user("word " * 3_200_000), *talk(1500)])
    async with browsing(empty) as driver:
        await driver.press("enter", "right_square_bracket", "k", "k")
        await driver.sees("16.0 MB in all")
        await driver.press("G")
        assert len(driver.app.screen.view._laid_out) < 100


@pytest.mark.parametrize(
    "text",
    [
        "[@click=app.quit]word[/] [bold red]word",
        "[word](https://example.invalid) <https://example.invalid> ![word](file:///etc/passwd)",
        "word &#27;[2J &#x9b; \x1b]8;;https://example.invalid\x07 `\x1b[2J`",
        "```\x1b[2J\nword\x1b[2J\n```\n<script>word</script>",
        "word " + "> " * 3000 + "\n" + "[" * 3000,
    ],
    ids=["markup", "links", "escapes", "code", "nesting"],
)
async def test_rendered_markdown_is_inert(empty, text):
    add_session(empty, "s", [assistant(text)])
    async with browsing(empty) as driver:
        await driver.press("enter")
        await driver.sees("word")
        segments = [segment for line in driver.app.screen.view.lines(0) for segment in line.strip]
        assert not [
            segment
            for segment in segments
            if segment.style and (segment.style.link or segment.style.meta)
        ]
        assert not set(driver.text()) & set("\x1b\x9b\x07")
