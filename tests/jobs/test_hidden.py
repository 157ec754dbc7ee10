"""Why Hermes does not list a session, and making it do so."""

import pytest

from tests.support import hidden_sessions
from tests.support.building import sql
from tests.support.driving import browsing
from tests.support.hidden_sessions import CASES, SHOWN_BY_UNARCHIVE
from tests.support.running import ask, holder, job, output

HIDDEN = {session for session, (_, reason) in CASES.items() if reason}


@pytest.fixture
def mixed(empty):
    hidden_sessions.add_all(empty)
    return empty


def hidden(home):
    return {session["id"]: session["hidden_because"] for session in ask(home, "list", "--hidden")}


def test_the_list_and_show_say_why(mixed):
    reasons = hidden(mixed)
    assert reasons.keys() == HIDDEN
    assert [name for name in HIDDEN if CASES[name][1] not in reasons[name]] == []
    assert {each["id"] for each in ask(mixed, "list", "--hidden", "no")} == CASES.keys() - HIDDEN
    assert reasons["both"] in output(mixed, "list", "--hidden")
    assert ask(mixed, "show", "tip_of_root")["hidden_because"] == reasons["tip_of_root"]
    assert ask(mixed, "show", "listed")["hidden_because"] is None


def test_unarchive_clears_both_flags_on_the_whole_chain(mixed):
    sql(mixed, "UPDATE sessions SET ended_at = NULL WHERE id = 'both'")
    with holder(mixed):
        job(mixed, "unarchive", *SHOWN_BY_UNARCHIVE)
    assert hidden(mixed).keys() == HIDDEN - {"root", *SHOWN_BY_UNARCHIVE}


def test_a_filter_finds_a_chain_whose_root_alone_is_archived_and_spares_the_bot_chat(mixed):
    job(mixed, "unarchive", "--hidden")
    assert hidden(mixed).keys() == HIDDEN - {"root", *SHOWN_BY_UNARCHIVE}


@pytest.mark.parametrize("session", ["delegate", "bot"])
def test_unarchive_says_when_no_flag_is_the_reason(mixed, session):
    receipt = job(mixed, "unarchive", session)
    assert receipt["sessions"] == 0
    assert CASES[session][1] in receipt["skipped"][0]["reason"]


async def test_the_browser_filters_on_it(mixed):
    async with browsing(mixed, size=(80, 24)) as driver:
        await driver.sees("I am listed")
        await driver.press("f")
        field = driver.app.screen.query("Input").filter("Input")
        next(each for each in field if each.name == "hidden").focus()
        await driver.press(*"yes", "enter")
        await driver.sees("I am both")
        assert "I am old_idle" not in driver.text()
