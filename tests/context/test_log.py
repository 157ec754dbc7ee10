"""Tokens: from Hermes's log where it has them, and else estimated."""

import pytest

from tests.support.building import LONG_AGO, add_session, sql
from tests.support.calls import answer_times, log_line, reading, write_log
from tests.support.running import ask, output

MESSAGES = reading("abcde")
TIMES = answer_times(MESSAGES)
# Of a provider with a fixed part of 4,000 tokens, which counts a fifth more than Hermes estimates.
TOKENS = [4014, 6773, 6802, 9561, 9591, 12_350, 12_379, 15_138, 15_167, 17_926]
LINES = [log_line("s", moment, tokens) for moment, tokens in zip(TIMES, TOKENS, strict=True)]


@pytest.fixture
def home(empty):
    add_session(empty, "s", MESSAGES)
    return empty


def measured(home):
    calls = ask(home, "context", "s")["calls"]
    return [call["tokens"] if call["measured"] else None for call in calls]


def test_a_line_gives_a_call_its_tokens_and_its_cached_share(home):
    write_log(home, [*LINES[:-1], log_line("s", TIMES[-1], 17_926, cached=15_000)])
    assert measured(home) == TOKENS
    last = ask(home, "context", "s")["calls"][-1]
    assert last["cached_tokens"] == 15_000
    assert last["parts"]["system and tools"] == pytest.approx(4000, rel=0.01)


def test_rotated_files_are_read_and_lost_calls_are_fitted_to_the_rest(home):
    write_log(home, LINES[7:])
    write_log(home, LINES[3:8], "agent.log.1")
    write_log(home, LINES[:3], "agent.log.bak")
    assert measured(home) == [None] * 3 + TOKENS[3:]
    estimates = [call["tokens"] for call in ask(home, "context", "s")["calls"]]
    assert estimates == pytest.approx(TOKENS, rel=0.01)


@pytest.mark.parametrize(
    "spoiled",
    [
        "",
        LINES[4].partition(" out=")[0][:-1] + "\n",
        LINES[4].partition(" out=")[0] + log_line("other", TIMES[4], 77),
        LINES[4].replace("in=9591", "in=?"),
        LINES[4].replace("-11-", "-13-"),
        LINES[4].replace("INFO [s] ", "INFO [s] agent.turn_context: msg='") + "'",
        b"\x00\xff" * 50_000 + b"\n",
    ],
    ids=["missing", "cut", "run into", "no count", "no date", "quoted", "noise"],
)
def test_a_spoiled_line_costs_only_its_own_call(home, spoiled):
    write_log(home, [*LINES[:4], spoiled, "\n", *LINES[5:]])
    assert measured(home) == [*TOKENS[:4], None, *TOKENS[5:]]


def test_a_line_that_is_still_being_written_is_not_trusted(home):
    write_log(home, [*LINES[:-1], LINES[-1].rstrip()])
    assert measured(home) == [*TOKENS[:-1], None]


def test_retries_side_calls_and_other_sessions_are_passed_over(home):
    lines = []
    for moment, line in zip(TIMES, LINES, strict=True):
        retry, other = log_line("s", moment - 3, 1), log_line("s2", moment, 2)
        lines += [retry, line.replace("\n", "\r\n"), other, log_line("s", moment + 4, 3)]
    write_log(home, lines)
    assert measured(home) == TOKENS


@pytest.mark.parametrize("hours", [[-8] * 10, [5.75] * 10, [1] * 6 + [2] * 4])
def test_hermes_may_keep_another_time_zone_and_change_to_summer_time(home, hours):
    facts = zip(TIMES, TOKENS, hours, strict=True)
    write_log(home, [log_line("s", at, tokens, hours_ahead=ahead) for at, tokens, ahead in facts])
    assert measured(home) == TOKENS


def test_an_older_hermes_stamps_the_answers_of_a_turn_as_it_ends(home):
    sql(home, "UPDATE messages SET timestamp = ? + 30 + (id - 1) / 4 * 40 + id / 1e3", LONG_AGO)
    write_log(home, LINES)
    assert measured(home) == TOKENS


def test_without_a_log_the_estimates_add_up_to_the_counters(home):
    (home.folder / "logs" / "agent.log").mkdir(parents=True)
    sql(
        home,
        "UPDATE sessions SET input_tokens = 20000, cache_read_tokens = ?, system_prompt = ?",
        sum(TOKENS) - 20_000,
        "four" * 4000,
    )
    calls = ask(home, "context", "s")["calls"]
    assert [call["tokens"] for call in calls] == pytest.approx(TOKENS, rel=0.01)
    assert sum(call["cached_tokens"] for call in calls) == pytest.approx(
        sum(TOKENS) - 20_000, abs=9
    )
    assert measured(home) == [None] * 10
    assert "estimates, scaled to its totals" in output(home, "context", "s")
