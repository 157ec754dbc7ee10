import copy
import json
import random

import pytest

from hermes_tui.context import stubs
from hermes_tui.context.prune import REARM_KEY, pruned
from hermes_tui.context.replay import replay
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.context.tokens import message_tokens
from tests.support import oracle
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    sql,
    talk,
    tool_round,
    user,
    writing,
)
from tests.support.running import ask, holder, job, output, refusal
from tests.support.shapes import RELEASES, reshape
from tests.support.transcripts import random_settings, random_transcript, recording_of

EAGER = Thresholds(trigger=1, min_reclaim_tokens=0, protect_last=2, protect_first=0)
TAIL = [user("next"), assistant("fine")]
LARGE = "x" * 9000


def changed(messages, settings=EAGER, **more):
    after, _ = pruned(messages, settings, **more)
    return {
        at: new["content"]
        for at, (old, new) in enumerate(zip(messages, after, strict=True))
        if old != new
    }


@pytest.mark.parametrize(("text", "tokens"), [("a" * 9001, 2261), ("你好 é", 13), ("", 10)])
def test_the_token_estimate(text, tokens):
    assert message_tokens(user(text)) == tokens


def test_only_a_result_over_the_minimum_and_before_the_tail_becomes_a_stub():
    rounds = [
        *tool_round("a", "a" * 8000),
        *tool_round("b", "b" * 8001, "foo", k="v"),
        *tool_round("c", LARGE),
    ]
    assert changed(rounds) == {3: "[foo] k=v (8,001 chars)"}


def test_each_gate_holds_the_prune_back():
    messages = [*tool_round("a", LARGE), *TAIL]
    assert changed(messages)
    assert not changed(messages, Thresholds(0, 8000, 0, 2, 0))
    assert not changed(messages, Thresholds(5000, 8000, 0, 2, 0), prompt_tokens=4999)
    assert not changed(messages, Thresholds(1, 8000, 0, 2, protect_first=1))
    assert not changed(messages, rearm=10_000)
    assert not changed(messages, Thresholds(1, 8000, 3000, 2, 0))


def test_the_rearm_mark_asks_for_regrowth():
    _, prune = pruned([*tool_round("a", LARGE), *TAIL], Thresholds(5000, 8000, 0, 2, 0))
    assert prune.rearm == prune.after + 5000


def test_a_duplicate_goes_even_in_the_tail_and_the_newest_stays():
    messages = [user("q"), *TAIL, *TAIL, *tool_round("a", "d" * 200), *tool_round("b", "d" * 200)]
    assert changed(messages, Thresholds(1, 8000, 0, 4, 0)) == {6: stubs.DUPLICATE}


def test_all_but_three_images_go():
    picture = [
        {"type": "text", "text": "page"},
        {"type": "image_url", "image_url": {"url": "data:..."}},
    ]
    messages = [*TAIL, *(row for n in range(5) for row in tool_round(str(n), picture)), *TAIL]
    assert list(changed(messages, Thresholds(1, 8000, 0, 12, 0))) == [3, 5]


def test_todo_results_and_skills_in_use_are_spared():
    skill = tool_round("s", LARGE, "skill_view", name="deploy")
    assert not changed([*tool_round("t", "t" * 9000, "todo"), *skill, *TAIL])
    assert "reload with skill_view(name='deploy')" in changed([*skill, *TAIL * 6])[1]


@pytest.mark.parametrize(
    ("payload", "kept"),
    [
        ({"error": "No space left on device"}, "FAILED: No space left on device"),
        ({"exit_code": 2}, "exit 2"),
        ({"status": "blocked", "error": "BLOCKED: too risky"}, "not run: too risky"),
        ({"status": "pending_approval"}, "not run"),
    ],
)
def test_a_stub_keeps_the_cause_of_a_failure(payload, kept):
    result = json.dumps(payload | {"output": LARGE})
    stub = changed([*tool_round("a", result, command="make " * 99), *TAIL])[1]
    assert kept in stub
    assert stubs.is_stub(stub)


@pytest.mark.parametrize("seed", range(40))
def test_the_prune_is_pure_and_pruning_twice_changes_nothing_more(seed):
    rng = random.Random(seed)
    messages, settings = random_transcript(rng), random_settings(rng)
    original = copy.deepcopy(messages)
    once, _ = pruned(messages, settings)
    assert messages == original
    assert pruned(once, settings)[0] == once


def test_a_lower_trigger_prunes_more_often_and_sends_less():
    recording = recording_of(talk(600))
    off, low, high = (
        replay([recording], Thresholds(trigger, 2000, 1000)) for trigger in (0, 5000, 60_000)
    )
    assert off.prunes == off.old_path_bytes == 0 < high.prunes < low.prunes
    assert low.tokens_sent < high.tokens_sent < off.tokens_sent
    assert low.in_place_bytes * 20 < low.old_path_bytes


def test_tune_replays_the_original_rows_however_they_were_pruned(home):
    before = ask(home, "tune", "fresh", "--trigger", "100")
    job(home, "prune", "fresh")
    assert ask(home, "tune", "fresh", "--trigger", "100") == before
    assert [row["trigger"] for row in before["candidates"]][:3] == [0, 100, 12_000]
    text = output(home, "tune")
    assert all(words in text for words in ("Rough estimates", "The big one", "Disk", "now"))


def test_the_preview_says_what_the_job_then_does(home):
    plan = ask(home, "prune", "fresh", "--dry-run")
    assert "shrinks the model's context, not the file" in output(
        home, "prune", "fresh", "--dry-run"
    )
    rows_before = len(oracle.table(home))
    receipt = job(home, "prune", "fresh")
    assert all(
        plan[key] == receipt[key] for key in ("rows", "row_ids", "tokens_before", "tokens_after")
    )
    assert receipt["rows"] == 3 == len(oracle.table(home)) - rows_before
    assert oracle.model_config(home, "fresh")[REARM_KEY] > receipt["tokens_after"]
    assert job(home, "prune", "fresh")["rows"] == 0


def test_the_thresholds_can_be_given(home):
    assert job(home, "prune", "fresh", "--min-result-chars", "20k")["rows"] == 0
    assert (
        "under the minimum" in job(home, "prune", "fresh", "--min-reclaim-tokens", "1m")["summary"]
    )
    assert "negative" in refusal(home, "prune", "fresh", "--min-result-chars", "-1", code=2)


def test_a_session_in_use_is_refused(home):
    add_session(home, "root", [], end_reason="compression")
    sql(home, "UPDATE sessions SET parent_session_id = 'root' WHERE id = 'fresh'")
    sql(home, "INSERT INTO session_turn_leases VALUES ('root', 'pid=1', 0, 9e9)")
    assert "lease" in refusal(home, "prune", "fresh", "--yes")
    sql(home, "UPDATE session_turn_leases SET expires_at = ?", LONG_AGO)
    sql(home, "UPDATE sessions SET ended_at = NULL")
    with holder(home):
        assert "still open" in refusal(home, "prune", "fresh", "--yes")
    assert job(home, "prune", "fresh")["rows"] == 3


@pytest.mark.parametrize("seed", range(16))
def test_undo_restores_every_column(empty, seed):
    rng = random.Random(seed)
    add_session(
        empty,
        "s",
        random_transcript(rng) + TAIL * 11,
        copies=seed % 3,
        model_config=rng.choice([None, "{ }"]),
    )
    reshape(empty.store, RELEASES[seed % 4])
    before = oracle.everything(empty)
    pruned_rows = job(
        empty, "prune", "s", "--min-result-chars", "200", "--min-reclaim-tokens", "0"
    )["rows"]
    assert job(empty, "undo")["rows"] == pruned_rows > 0
    assert oracle.everything(empty) == before
    oracle.assert_sound(empty)


def test_undo_skips_rows_that_hermes_has_since_compacted(home):
    job(home, "prune", "fresh")
    with writing(home) as writer:
        writer.compact("fresh", writer.live("fresh"))
    before = oracle.table(home)
    receipt = job(home, "undo")
    assert receipt["rows"] == 0
    assert "3 rows not restored" in receipt["skipped"][0]["reason"]
    assert oracle.table(home) == before
