"""The recommendation, on conversations that the demo's stand-in for Hermes has really had."""

import asyncio
import shlex

import pytest

from hermes_tui.context.thresholds import Thresholds
from hermes_tui.demo.agent import Agent
from hermes_tui.workspace import Workspace
from tests.support import current_hermes
from tests.support.building import LONG_AGO, add_session, new_home, sql
from tests.support.calls import answer_times, log_line, reading, write_log
from tests.support.running import ask, invoke, output

FILES = [f"file{number}" for number in range(30)]


def converse(folder, thresholds, files=FILES):
    home = new_home(folder)
    home.config.write_text(f"compression:\n  proactive_prune_tokens: {thresholds.trigger}\n")
    agent = Agent("s", thresholds, is_gateway=False)
    agent.take_turn(reading(files))
    add_session(home, "s", [], **agent.counters())
    asyncio.run(agent.save(Workspace(home).store, undo_last_turn=False))
    write_log(home, [line.text for line in agent.log])
    return home


def row_of(tuned, trigger):
    return next(row for row in tuned["candidates"] if row["trigger"] == trigger)


def test_one_run_predicts_the_others_and_following_the_advice_pays(tmp_path):
    home = converse(tmp_path / "run", Thresholds(48_000))
    tuned = ask(home, "tune")
    assert abs(tuned["replay_error"]) < 0.005
    for trigger in (0, 12_000):
        calls = ask(converse(tmp_path / str(trigger), Thresholds(trigger)), "context", "s")["calls"]
        real = sum(call["tokens"] for call in calls)
        assert row_of(tuned, trigger)["tokens_sent"] == pytest.approx(real, rel=0.005)

    best = tuned["recommended"]
    advised = Thresholds(best["trigger"], best["min_result_chars"], best["min_reclaim_tokens"])
    costs = [
        sql(each, "SELECT estimated_cost_usd FROM sessions")[0][0]
        for each in (home, converse(tmp_path / "advised", advised))
    ]
    assert costs[1] < costs[0]
    assert f"less cost (${costs[0] - costs[1]:.2f})" in best["reason"]

    for line in output(home, "tune").partition("To save it:\n")[2].splitlines():
        output(home, *shlex.split(line)[1:])
    assert "Keep it as it is" in output(home, "tune")


def test_after_a_change_of_the_trigger_the_one_that_was_in_use_is_named(tmp_path):
    home = converse(tmp_path, Thresholds(48_000))
    assert "within 0.1% of the real tokens, 1 prune for the real 1" in output(home, "tune")
    output(home, "config", "set", "compression.proactive_prune_tokens", "off")
    assert "With trigger 48,000 it fits better: within 0.1%" in output(home, "tune")


def test_no_dollars_stand_beside_a_share_that_covers_unpriced_conversations_too(tmp_path):
    home = converse(tmp_path, Thresholds(48_000))
    assert "less cost ($" in ask(home, "tune")["recommended"]["reason"]
    add_session(home, "unpriced", reading(FILES))
    reason = ask(home, "tune")["recommended"]["reason"]
    assert " cost" in reason
    assert "$" not in reason


def logged(home, cached_share, gap=0):
    """A conversation without prunes, whose provider caches this share of what it could."""
    messages = reading(FILES)
    messages = [
        row | {"timestamp": row["timestamp"] + gap * (at // 4)} for at, row in enumerate(messages)
    ]
    add_session(home, "s", messages)
    tokens = [call["tokens"] for call in ask(home, "context", "s")["calls"]]
    lines = []
    for number, moment in enumerate(answer_times(messages)):
        is_cold = number == 0 or (gap and number % 2 == 0)
        cached = 0 if is_cold else round(tokens[number - 1] * cached_share)
        lines.append(log_line("s", moment, tokens[number], cached))
    return lines


def test_no_cache_is_priced_where_the_user_has_none(empty):
    write_log(empty, logged(empty, cached_share=0))
    tuned = ask(empty, "tune")
    assert all(row["tokens_uncached"] == row["tokens_sent"] for row in tuned["candidates"])
    assert tuned["recommended"]["trigger"] == 12_000
    assert "with no cache" in output(empty, "tune")


def test_the_cache_is_lost_over_an_idle_gap_also_where_the_log_has_ended(empty):
    write_log(empty, logged(empty, cached_share=1, gap=3600)[20:])
    calls = ask(empty, "context", "s")["calls"]
    assert [call["cached_tokens"] > 0 for call in calls] == [False, True] * 30
    uncached = sum(call["tokens"] - call["cached_tokens"] for call in calls)
    assert row_of(ask(empty, "tune"), 0)["tokens_uncached"] == pytest.approx(uncached, rel=0.001)


def test_results_that_would_have_to_be_fetched_again_are_counted(tmp_path):
    tuned = ask(converse(tmp_path, Thresholds(0), [*FILES, "file0", "file29"]), "tune")
    assert [row["refetches"] for row in tuned["candidates"]] == [0, 1, 1, 1, 0, 0]
    assert "1 result to fetch again instead of 0" in tuned["recommended"]["reason"]


def test_a_real_prune_says_when_it_paid_off(tmp_path):
    overview = ask(converse(tmp_path, Thresholds(24_000)), "context", "s")
    prune = overview["prunes"][0]
    before, after = overview["calls"][prune["call"] - 2 : prune["call"]]
    lost = before["tokens"] - prune["tokens_freed"] - after["cached_tokens"]
    assert prune["cache_lost"] == pytest.approx(lost, abs=2)
    assert prune["paid_off_after"] == -(-9 * lost // prune["tokens_freed"]) > 1


def test_a_trigger_that_is_tried_does_not_become_the_best(tmp_path):
    home = converse(tmp_path, Thresholds(48_000))
    tried = ask(home, "tune", "--trigger", "30k")
    assert row_of(tried, 30_000)["prunes"] > 0
    assert tried["recommended"] == ask(home, "tune")["recommended"]


def test_a_given_minimum_is_kept_in_the_recommendation(tmp_path):
    tuned = ask(converse(tmp_path, Thresholds(0)), "tune", "--min-reclaim-tokens", "5000")
    assert tuned["recommended"]["min_reclaim_tokens"] == 5000


def test_a_current_hermes_gets_no_advice_to_update_and_is_charged_no_copies(empty):
    add_session(empty, "s", reading(FILES, began=LONG_AGO))
    commands = [["tune"], ["config", "set", "compression.proactive_prune_tokens", "48k"]]

    def warnings():
        return [invoke("--home", empty.folder, *command).stderr for command in commands]

    assert all("hermes update" in text for text in warnings())
    assert row_of(ask(empty, "tune"), 12_000)["disk_bytes"] > 100_000
    current_hermes.upgrade(empty)
    assert warnings() == ["", ""]
    assert 0 < row_of(ask(empty, "tune"), 12_000)["disk_bytes"] < 3000


def test_a_prune_that_cannot_run_is_pointed_out(empty):
    empty.config.write_text("compression:\n  enabled: false\n  proactive_prune_tokens: 48000\n")
    assert "does not prune while" in invoke("--home", empty.folder, "tune").stderr
