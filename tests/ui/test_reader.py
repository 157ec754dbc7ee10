"""Reading a conversation."""

import base64
import json

import pytest

from hermes_tui.ui import catalog
from hermes_tui.ui.screens.reader import ReaderScreen
from hermes_tui.ui.screens.sent import SentScreen
from tests.support.building import add_session, assistant, sql, talk, tool_round, user, writing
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
        await driver.sees("▸ reasoning 15 B ▸ terminal make test 18 B It is fixed:")
        await driver.sees("▎ python · move here, and y copies it ▎ round(net)")
        assert driver.text().count("It is fixed") == 1
        await driver.press(*"jjjj", "enter")
        await driver.sees("first the tests")
        await driver.press("j", "j", "enter")
        await driver.sees("all 212 tests pass")
        await driver.press("G", "y")
        assert driver.app.clipboard == "round(net)"
        await driver.press("k", "k", "y")
        assert driver.app.clipboard == reply["content"]


async def test_a_line_without_text_leaves_the_clipboard_alone(empty):
    add_session(empty, "s", [user("Fix it"), *tool_round("c", "done", command="make")])
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter", "j", "y", "j", "y")
        await driver.sees("There is no text here")
        assert driver.app.clipboard == "Fix it"


async def test_the_heading_names_the_tab_that_it_came_from_and_the_footer_the_context(empty):
    add_session(empty, "s", [user("Copy the films"), assistant("Done")], title="Media")
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("5")
        await driver.type("films")
        await driver.sees("1 hit")
        await driver.press("enter", "enter")
        await driver.sees("Search › Media")
        await driver.sees("v Rows x Context ? Help")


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


async def test_a_running_session_opens_at_its_end_and_is_followed(empty, monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 0.1)
    add_session(empty, "s", talk(60), ended_at=None)
    async with browsing(empty) as driver:
        await driver.press("enter")
        await driver.sees("following")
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


async def test_the_outline_jumps_to_a_prompt(empty):
    turns = [[user(f"question {n}"), assistant(f"answer {n}")] for n in range(1, 40)]
    add_session(empty, "s", [message for turn in turns for message in turn], copies=1)
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter", "o", "end", "up")
        await driver.sees("question 38")
        await driver.press("enter")
        await driver.sees("turn 38 of 39")


async def test_a_command_and_each_block_of_code_are_copied_by_themselves(empty):
    reply = "First:\n```sh\nmake one\n```\n1. then\n   ```\n   make\ttwo\n   ```"
    call = tool_round("c", "done", command="rsync -a 'my files/' far:")
    add_session(empty, "s", [user("How?"), *call, assistant(reply)])
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter")
        for needle, copied in (
            ("rsync", "rsync -a 'my files/' far:"),
            ("make one", "make one"),
            ("two", "make\ttwo"),
            ("First", reply),
        ):
            await driver.press("slash", *needle, "enter", "y")
            assert driver.app.clipboard == copied


async def test_a_failed_call_is_marked_and_a_patch_is_a_diff(empty):
    failed = tool_round("a", json.dumps({"output": "no", "exit_code": 2}), command="make")
    fine = tool_round("b", json.dumps({"output": "error", "exit_code": 0, "error": None}))
    change = {"path": "f.py", "old_string": "keep\nold", "new_string": "keep\nnew"}
    patch = tool_round("c", json.dumps({"success": True}), "patch", **change)
    add_session(empty, "s", [user("Go"), *failed, *fine, *patch])
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter", "G", "enter")
        await driver.sees("make ✗ failed, exit 2")
        assert driver.text().count("✗ failed") == 1
        await driver.sees("patch f.py +1 -1 17 B keep -old +new")


async def test_from_a_conversation_to_its_delegate_and_back(empty):
    tasks = [{"goal": "Count the sheep"}, {"goal": "Shear the sheep"}]
    call = tool_round("c", "{}", "delegate_task", tasks=tasks)
    add_session(empty, "parent", [user("Farm " * 99), *call], title="The farm")
    marked = {"parent_session_id": "parent", "model_config": '{"_delegate_from": "parent"}'}
    add_session(empty, "count", [user("Count the sheep"), assistant("Twelve.")], **marked)
    add_session(empty, "shear", [user("Shear the sheep"), assistant("Shorn.")], **marked)
    async with browsing(empty, (80, 24)) as driver:
        await driver.app.push_screen(ReaderScreen("parent"))
        await driver.sees("2 delegates")
        await driver.press("G", "k", "enter")
        await driver.sees("Shorn.")
        await driver.sees("Delegate of “The farm”")
        await driver.press("escape", "o", "home", "enter")
        await driver.sees("Twelve.")
        await driver.press("o", "home", "enter")
        await driver.sees("2 delegates")


async def test_a_call_is_read_as_it_was_sent(empty):
    ids = add_session(empty, "s", [user("left out"), user("sent"), *tool_round("c", "[a stub]")])
    async with browsing(empty, (80, 24)) as driver:
        await driver.app.push_screen(SentScreen("s", "Call 2", ids[1:], ids[-1:]))
        await driver.sees("8 B, pruned")
        assert "left out" not in driver.text()


async def test_rows_that_are_deleted_before_they_are_read_are_shown_as_gone(empty, monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 10**6)
    rounds = [row for number in range(80) for row in tool_round(f"c{number}", "ok", command="ls")]
    add_session(empty, "s", [user("List it"), *rounds, assistant("Done")])
    whole = empty.store.read_bytes()
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter")
        sql(empty, "DELETE FROM messages WHERE role = 'tool'")
        await driver.press("G")
        await driver.sees("This row is no longer in the store. ▌ Done")

        empty.store.write_bytes(whole)
        driver.app.screen.load_again()
        await driver.sees("▸ terminal ls 2 B ▌ Done")
