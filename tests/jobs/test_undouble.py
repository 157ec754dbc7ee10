"""undouble removes what Hermes wrote twice, and nothing that was said twice."""

import pytest

from hermes_tui.jobs.engine import writer
from hermes_tui.store.copies import doubles
from tests.support import oracle
from tests.support.building import LONG_AGO, add_session, assistant, sql, user
from tests.support.bulk import add_doubled_session
from tests.support.running import holder, invoke, job

AT_ONCE = LONG_AGO + 9000


def at_once(rows):
    return [row | {"timestamp": AT_ONCE + number / 1e4} for number, row in enumerate(rows)]


def texts(home):
    return [text for (text,) in sql(home, "SELECT content FROM messages ORDER BY id")]


SAID_TWICE = {
    "equal replies that a gateway's prune stored again": [
        row
        for n in range(10)
        for row in (user(f"note {n}"), assistant("Noted.", timestamp=AT_ONCE + n / 1e4))
    ],
    "equal requests with other answers, stored again at once": at_once(
        [row for n in range(3) for row in (user("go on"), assistant(f"part {n}"))]
    ),
    "a routine, stored again at once": at_once([user("ping"), assistant("pong")] * 10),
    "two messages of a chat in one second": at_once(
        [user("yes", platform_message_id="1"), user("yes", platform_message_id="2")]
    ),
    "reasoning that only the second reply has": at_once(
        [user("why?"), assistant("So."), user("why?"), assistant("So.", reasoning="Hm.")]
    ),
    "one repeat in a long chat": at_once([user("a"), *(user(letter) for letter in "abcdefg")]),
}


@pytest.mark.parametrize("case", SAID_TWICE)
def test_what_was_said_twice_stays(empty, case):
    add_session(empty, "s", SAID_TWICE[case])
    assert job(empty, "undouble")["rows"] == 0


@pytest.mark.parametrize("order", ["UUAA", "UAUA", "UUA", "UUUAAA"])
def test_each_way_of_writing_a_turn_twice_leaves_it_once(empty, order):
    rows = [
        user(f"note {turn}") if letter == "U" else assistant("Noted.")
        for turn in range(4)
        for letter in order
    ]
    add_session(empty, "s", at_once(rows))
    job(empty, "undouble")
    assert texts(empty) == [text for turn in range(4) for text in (f"note {turn}", "Noted.")]


def test_an_undouble_that_is_stopped_near_the_end_of_a_session_is_finished(empty, monkeypatch):
    def stop_before_the_last_turn(conn, *arguments, plain=doubles.remove, **options):
        for change in plain(conn, *arguments, **options):
            if change.is_last:
                raise OSError("the disk is full")
            yield change

    add_doubled_session(empty)
    before = oracle.everything(empty)
    with monkeypatch.context() as patch, holder(empty):
        patch.setattr(writer, "PACED_WORK", 0)
        patch.setattr(writer, "PAUSE", 0)
        patch.setattr(doubles, "remove", stop_before_the_last_turn)
        assert invoke("--home", empty.folder, "undouble", "--yes").exit_code == 1
    left = len(texts(empty)) - len(before["messages"]) / 2
    assert 0 < left < 0.3 * len(texts(empty))
    assert job(empty, "undouble")["rows"] == left
    job(empty, "undo")
    job(empty, "undo")
    assert oracle.everything(empty) == before
