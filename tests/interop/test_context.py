"""The Context view and the tuner, against what the mock model was really sent."""

import shutil

import pytest

from hermes_tui.context.calibration import CACHED_PRICE
from tests.interop.hermes import each_release, release_of
from tests.interop.real_loop import SESSION, converse, requests_of, run_loop
from tests.support.depth import only_in_soak
from tests.support.running import ask, job

PICTURE_TOKENS = 4200


def exact_calls(home):
    """Checks each of them against the mock's log, and returns the share that they are."""
    calls, requests = ask(home, "context", SESSION)["calls"], requests_of(home)
    assert [(call["measured"], call["tokens"], call["cached_tokens"]) for call in calls] == [
        (True, request["prompt_tokens"], request["cached_tokens"]) for request in requests
    ]
    exact = [call["call"] for call in calls if call["exact"]]
    for number in exact:
        sent = ask(home, "context", SESSION, "--call", number)
        results = [(row["tool_call_id"], len(row["text"])) for row in sent if row["role"] == "tool"]
        assert results == list(requests[number - 1]["results"].items()), number
    return len(exact) / len(calls)


def check_the_view(python, home, *, was_compacted):
    assert exact_calls(home) == 1
    assert bool(ask(home, "context", SESSION)["compactions"]) == was_compacted

    logs = shutil.move(home.folder / "logs", home.folder / "logs aside")
    estimates = [call["tokens"] for call in ask(home, "context", SESSION)["calls"]]
    real = [request["prompt_tokens"] for request in requests_of(home)]
    if release_of(python) >= (0, 21) and not was_compacted:
        assert estimates == pytest.approx(real, rel=0.1)
    else:
        # The compacted session has a picture, for whose base64 the mock charges as if it were
        # text. An older Hermes stores neither that nor the definitions of its tools.
        assert estimates[1:] == pytest.approx(real[1:], rel=0.1, abs=PICTURE_TOKENS)
    shutil.move(logs, home.folder / "logs")

    for command in ("reclaim", "slim"):
        job(home, command)
        assert exact_calls(home) >= (0.7 if was_compacted else 1)


@each_release(since=(0, 19))
def test_each_call_is_what_the_mock_was_sent(python, tmp_path):
    home = converse(python, tmp_path / "home", 15, "--cache")
    if release_of(python) >= (0, 20):
        assert abs(ask(home, "tune")["replay_error"]) < 0.05
    check_the_view(python, home, was_compacted=True)


@only_in_soak
@each_release(since=(0, 21))
@pytest.mark.parametrize("options", ["--plain", "--plain --gateway --cache", "--gateway"])
def test_soak_each_call_is_what_the_mock_was_sent(python, tmp_path, options):
    home = converse(python, tmp_path / "home", 30, *options.split())
    check_the_view(python, home, was_compacted="--plain" not in options)


@only_in_soak
@each_release(since=(0, 22))
@pytest.mark.parametrize("options", ["--plain --cache", "--plain --gateway", "--cache"])
def test_soak_one_run_predicts_the_others_and_the_advice_is_the_cheapest(python, tmp_path, options):
    homes = {}
    for trigger in (24_000, 0, 12_000, 48_000):
        arguments = ["--sessions", 1, "--turns", 45, "--prune-tokens", trigger, *options.split()]
        homes[trigger] = run_loop(python, tmp_path / str(trigger), *arguments)
    tuned = ask(homes[24_000], "tune")
    predicted = {row["trigger"]: row["tokens_sent"] for row in tuned["candidates"]}
    costs = {}
    for trigger, home in homes.items():
        sent = sum(request["prompt_tokens"] for request in requests_of(home))
        cached = sum(request["cached_tokens"] for request in requests_of(home))
        assert predicted[trigger] == pytest.approx(sent, rel=0.05), trigger
        costs[trigger] = sent - cached * (1 - CACHED_PRICE)
    assert costs[tuned["recommended"]["trigger"]] <= 1.03 * min(costs.values())
