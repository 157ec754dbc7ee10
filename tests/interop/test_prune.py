import json
import random
from dataclasses import asdict

import pytest

from hermes_tui.context.prune import pruned
from hermes_tui.context.replay import replay
from hermes_tui.context.thresholds import Thresholds
from tests.interop.hermes import each_release
from tests.support import oracle
from tests.support.building import LONG_AGO, tool_round, user
from tests.support.running import job
from tests.support.transcripts import random_settings, random_transcript, recording_of


@each_release(since=(0, 22))
def test_the_same_rows_are_chosen_and_our_stubs_are_left_alone(hermes):
    fired = 0
    for seed in range(400):
        rng = random.Random(seed)
        messages, settings = random_transcript(rng), random_settings(rng)
        after, prune = pruned(messages, settings)
        assert sorted(prune.forms if prune else []) == hermes.chosen(messages, asdict(settings)), (
            seed
        )
        assert not prune or hermes.chosen(after, asdict(settings)) == [], seed
        fired += bool(prune)
    assert fired > 200


@each_release(since=(0, 22))
def test_the_replay_counts_the_same_prunes(hermes):
    counts = []
    for seed in range(12):
        messages = [
            m
            for m in random_transcript(random.Random(seed), 60)
            if "SUMMARY" not in str(m["content"])
        ]
        settings = Thresholds(
            trigger=(6000, 12_000, 24_000)[seed % 3], min_result_chars=(2000, 8000)[seed % 2]
        )
        ours = replay([recording_of(messages)], settings).prunes
        counts.append((ours, hermes.count_prunes(messages, asdict(settings))))
    assert all(ours == theirs > 0 for ours, theirs in counts), counts


@each_release(since=(0, 19))
@pytest.mark.parametrize("copies", [0, 2])
def test_hermes_carries_on_after_our_prune(hermes, place, copies):
    todos = json.dumps({"todos": [{"id": "1", "content": "x" * 9000, "status": "pending"}]})
    rows = [user("Q"), *tool_round("t", todos, "todo")]
    rows += [row for n in range(3) for row in tool_round(f"c{n}", f"zebra{n} " + "output " * 2000)]
    rows += [user(f"more {n}") for n in range(21)]
    with hermes:
        hermes.create("s")
        hermes.append("s", [row | {"timestamp": LONG_AGO + at} for at, row in enumerate(rows)])
        for _ in range(copies):
            hermes.compact("s", hermes.live("s"))
        before = hermes.view("s")
    stubbed = job(place, "prune", "s")["row_ids"]
    with hermes:
        after = hermes.view("s")
        assert (after["replay"][0], after["todo"], after["counters"]) == (
            before["replay"][0],
            before["todo"],
            before["counters"],
        )
        assert (
            [row["_row_id"] for row in hermes.live("s") if row["content"].startswith("[terminal]")]
            == stubbed
            != []
        )
        for reader in ("paged", "resume") if "display_order" in oracle.table(place)[0] else ():
            assert [(row[0], row[2]) for row in after[reader]] == [
                (row[0], row[2]) for row in before[reader]
            ]
        assert hermes.search("zebra1")
        hermes.append("s", [user("later")])
        hermes.compact("s", hermes.live("s"))
        assert len(hermes.live("s")) == len(rows) + 1
    oracle.assert_sound(place)
