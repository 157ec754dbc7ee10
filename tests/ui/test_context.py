import pytest

from tests.support.building import LONG_AGO, add_session, assistant, user, writing
from tests.support.calls import answer_times, log_line, reading, write_log
from tests.support.driving import browsing
from tests.support.running import ask, job


@pytest.fixture
def home(empty):
    """Pruned before call 15, in which the first file is asked for again, and compacted after 16."""
    messages = reading(["[/a]", *"bcdefg"])
    add_session(empty, "s", messages, title="Reading")
    job(empty, "prune", "s")
    with writing(empty) as writer:
        writer.append("s", reading(["[/a]"], began=LONG_AGO + 999))
        writer.compact("s", [assistant("[CONTEXT SUMMARY]: files"), *writer.live("s")[-4:]], 4)
        writer.append("s", reading("z", began=LONG_AGO + 2000))
    write_log(empty, [log_line("s", answer_times(messages)[-1], 20_000, cached=15_000)])
    return empty


async def test_the_cursor_leads_to_each_call_and_to_what_it_was_sent(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("x")
        calls = ask(home, "context", "s")["calls"]
        await driver.sees(f"{max(call['tokens'] for call in calls):,} tokens")
        await driver.sees("the largest call")
        await driver.sees("[ ] Next prune t Next list")
        await driver.press("end")
        await driver.sees("call 18 of 18, estimated")
        assert "the largest call" not in driver.text()
        await driver.press("left_square_bracket")
        await driver.sees("◆ Compaction before call 17: a summary replaced 28 messages")
        assert driver.text().count("◆") == 2
        await driver.press("left_square_bracket")
        await driver.sees("▲ Prune 1 shortened 2 results")

        await driver.press("down", "enter")
        await driver.sees("Call 15, as it was sent")
        shown = [(entry.row_id, entry.is_pruned) for entry in driver.app.screen.outline.entries]
        sent = ask(home, "context", "s", "--call", 15)
        assert shown == [(row["row_id"], row["pruned"]) for row in sent]
        await driver.sees("▌ ▸ read_file d")

        await driver.press("escape", "left")
        await driver.sees("call 14 of 18, measured")
        await driver.sees("20,000 tokens, 75% cached")
        await driver.press("escape")
        await driver.sees("Archived")


async def test_the_lists_move_the_cursor_to_their_calls(home):
    async with browsing(home) as driver:
        await driver.press("enter", "x", "t")
        await driver.sees("13 times")
        await driver.sees("call 2 of 18")
        await driver.press("t")
        await driver.sees("2: read_file [/a], read_file b")
        await driver.sees("call 15 of 18")
        await driver.press("t", "enter")
        await driver.sees("Call 16, as it was sent")


async def test_it_closes_when_its_session_is_gone(home):
    async with browsing(home) as driver:
        await driver.press("x")
        job(home, "delete", "s")
        await driver.press("R")
        assert len(driver.app.screen_stack) == 1


async def test_a_conversation_without_a_call_says_so(empty):
    add_session(empty, "s", [user("hello?")])
    async with browsing(empty, (40, 10)) as driver:
        await driver.pilot.press("x", "t", "right", "down", "right_square_bracket", "enter")
        await driver.pilot.resize_terminal(80, 24)
        await driver.sees("The model has not answered")


async def test_the_title_takes_the_room_of_a_terminal_that_is_widened(demo):
    async with browsing(demo, (80, 24)) as driver:
        await driver.press("x")
        await driver.sees("… › Context")
        await driver.pilot.resize_terminal(120, 36)
        await driver.sees("Refactor the billing service › Context")
