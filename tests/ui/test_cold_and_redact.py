"""Redacting and discarding, in the browser."""

from textual import events

from hermes_tui.ui.screens.job_menu import COLD_STORAGE
from tests.support import oracle
from tests.support.building import add_session, assistant, user
from tests.support.driving import browsing
from tests.support.running import ask, job
from tests.support.secrets import KEY, MARKER, PEM, files_with


async def test_a_message_and_then_a_text_are_redacted_from_the_reader(empty):
    add_session(empty, "s", [user("POISON"), assistant(f"It is {KEY}.")], title="Keys")
    async with browsing(empty, size=(80, 24)) as driver:
        await driver.press("enter", "X", "enter")
        await driver.sees("Redact the message?")
        await driver.press("y")
        await driver.sees("Replaced the text")
        await driver.press("escape")
        await driver.sees("[redacted by hermes-tui: message 1]")

        await driver.press("X", "a", "enter")
        await driver.sees("fewer than 8 characters")
        driver.app.screen.query_one("Input").value = KEY
        await driver.press("enter")
        await driver.sees("There is no undo.")
        await driver.press("y")
        await driver.sees("does not find the text")
        await driver.press("escape")
        await driver.sees(f"It is {MARKER}.")
    assert files_with(empty, KEY) == []


async def test_all_lines_of_a_paste_are_redacted(empty):
    add_session(empty, "s", [user(f"See {PEM}")])
    async with browsing(empty, size=(80, 24)) as driver:
        await driver.press("X")
        driver.app.post_message(events.Paste(PEM.replace("\n", "\r")))
        await driver.sees("•••")
        await driver.press("enter")
        await driver.sees("There is no undo.")
        await driver.press("y")
        await driver.sees("does not find the text")
    assert [row["content"] for row in oracle.table(empty)] == [f"See {MARKER}"]


async def test_a_session_is_discarded_from_cold_storage(empty):
    add_session(empty, "s", [user("hello")], title="Unwanted")
    add_session(empty, "other", [user("hello")])
    job(empty, "delete", "s")
    async with browsing(empty, size=(80, 24)) as driver:
        COLD_STORAGE.start(driver.app)
        await driver.sees("Unwanted")
        await driver.press("d")
        await driver.sees("the only copy")
        await driver.press("y")
        await driver.sees("for good")
    assert (ask(empty, "cold"), len(oracle.table(empty))) == ([], 1)
