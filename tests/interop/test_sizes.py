"""The cache of sizes, and the usage in Growth, beside what real Hermes writes."""

import random

import pytest

from hermes_tui.store.sizes import cache
from tests.interop.hermes import each_release
from tests.support.building import talk
from tests.support.depth import ROUNDS
from tests.support.measuring import figures, survey
from tests.support.running import ask, invoke


def _write_at_random(hermes, home, rng, number):
    session = rng.choice(["a", "b"])
    live = hermes.live(session)
    request = rng.choice([row["_row_id"] for row in live if row["role"] == "user"] or [0])
    action = rng.choice(["append", "compact", "rewind", "edit", "edit", "reclaim", "prune", "undo"])
    if action == "append" or not request:
        hermes.append(session, talk(4, number, began=1.7e9 + number * 50_000))
    elif action == "compact":
        hermes.compact(session, live)
    elif action == "rewind":
        hermes.rewind(session, request)
    elif action == "edit":
        if hermes.has("set_user_message_content"):
            hermes.call("set_user_message_content", session, request, "word " * (number + 50))
    else:
        names = [session] if action == "prune" else []
        invoke("--home", home.folder, action, *names, "--yes")  # it may have nothing to do


@each_release(since=(0, 19))
@pytest.mark.parametrize("seed", range(ROUNDS // 2))
async def test_soak_cached_figures_equal_fresh_ones(hermes, place, seed, monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_STORE", 0)
    rng = random.Random(seed)
    with hermes:
        for session in ("a", "b"):
            hermes.create(session)
            hermes.append(session, talk(20, seed))
        for number in range(16):
            _write_at_random(hermes, place, rng, number)
            assert figures(await survey(place)) == figures(await survey(place, afresh=True))


@each_release(since=(0, 19))
def test_each_model_has_what_hermes_recorded_for_it(hermes, place):
    with hermes:
        hermes.create("s")
        hermes.append("s", talk(4))
        for model, tokens, cost in (("first", 1000, 0.5), ("second", 300, 0.25)):
            usage = {"input_tokens": tokens, "estimated_cost_usd": cost, "cost_status": "estimated"}
            hermes.call("update_token_counts", "s", model=model, api_call_count=1, **usage)
        hermes.call("record_auxiliary_usage", "s", "title", model="side", input_tokens=40)
    groups = ask(place, "growth", "--by", "model")
    spent = {group["key"]: (group["tokens"], group["cost"]) for group in groups if group["tokens"]}
    assert spent == {"first": (1000, 0.5), "second": (300, 0.25), "side": (40, None)}
