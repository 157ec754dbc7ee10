"""Stores that Hermes's real agent loop and gateway wrote, against a mock model."""

import pytest

from hermes_tui.home.locate import Home
from tests.interop.hermes import Hermes, each_release
from tests.interop.real_loop import SESSION, chat_through_the_gateway, converse, next_request
from tests.support import oracle
from tests.support.building import sql
from tests.support.depth import only_in_soak
from tests.support.running import ask, job


def history(python, home):
    with Hermes(python, home) as hermes:
        return [(role, content) for role, content, *_ in hermes.view(SESSION)["paged"]]


def read(home):
    return [
        (message["role"], message["text"]) for message in ask(home, "sessions", "read", SESSION)
    ]


@each_release(since=(0, 22))
def test_after_a_reclaim_and_a_slim_the_history_is_cured_and_the_model_is_sent_the_same(
    python, tmp_path
):
    home = converse(python, tmp_path / "gateway", 15, "--gateway", "--plain")
    before, request, said = oracle.table(home), next_request(python, home), read(home)
    assert len(said) == len({row["message_uid"] for row in before})
    plan, receipt = ask(home, "sessions", "reclaim", "--dry-run"), job(home, "sessions", "reclaim")
    timestamps = {(row["message_uid"], row["timestamp"]) for row in oracle.table(home)}
    assert len(timestamps) == len({row["message_uid"] for row in before})
    assert (receipt["mended"] > 0, receipt["undecided"]) == (True, 0)
    assert f"each of the {len(history(python, home)):,} messages once" in " ".join(plan["notes"])
    assert job(home, "sessions", "reclaim")["rows"] == 0
    shown = history(python, home)
    assert job(home, "sessions", "slim")["rows"]
    assert (next_request(python, home), history(python, home), read(home)) == (request, shown, said)
    for _ in range(2):
        job(home, "undo")
    assert oracle.table(home) == before


@only_in_soak
@each_release(since=(0, 20))
def test_soak_the_gateways_store_ends_like_its_twin_from_the_cli(python, tmp_path):
    twins = [
        converse(python, tmp_path / f"twin{len(how)}", 45, "--plain", *how)
        for how in ([], ["--gateway"])
    ]
    tuned = [
        [candidate["prunes"] for candidate in ask(home, "tune")["candidates"]] for home in twins
    ]
    said = [read(home) for home in twins]
    sizes = [job(home, "sessions", "reclaim")["bytes_after"] for home in twins]
    assert tuned[0] == tuned[1]
    assert [read(home) for home in twins] == said == said[::-1]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)
    assert history(python, twins[0]) == history(python, twins[1])


@only_in_soak
@each_release(since=(0, 20))
def test_soak_hermes_resumes_after_a_slim_of_live_rows(python, tmp_path):
    home = converse(python, tmp_path / "home", 30)
    sql(home, "UPDATE sessions SET ended_at = started_at + 1")
    before = next_request(python, home)
    assert job(home, "sessions", "slim", "--include-live")["prompts"]
    assert len(next_request(python, home)) <= len(before)
    job(home, "sessions", "restore", SESSION)
    assert next_request(python, home) == before


@only_in_soak
@each_release(since=(0, 20))
def test_soak_reclaims_between_the_turns_of_the_real_gateway(python, tmp_path):
    home, receipts = Home.at(tmp_path / "reclaimed"), []
    sent = chat_through_the_gateway(
        python, home, 30, lambda: receipts.append(job(home, "sessions", "reclaim"))
    )
    assert sent == chat_through_the_gateway(python, Home.at(tmp_path / "alone"), 30)
    assert sum(receipt["rows"] for receipt in receipts[:-1]) > 100
    oracle.assert_sound(home)


@only_in_soak
@each_release(since=(0, 22))
def test_soak_upkeep_keeps_the_store_of_a_gateway_small_that_is_never_stopped(python, tmp_path):
    home, control = Home.at(tmp_path / "kept"), Home.at(tmp_path / "control")
    with Hermes(python, home):
        pass
    job(home, "sessions", "optimize", "--incremental")
    sql(home, "PRAGMA journal_mode = WAL")
    receipts = []
    sent = chat_through_the_gateway(python, home, 200, lambda: receipts.append(ask(home, "upkeep")))
    assert sent == chat_through_the_gateway(python, control, 200)
    assert sql(home, "PRAGMA journal_mode") == [("wal",)]
    oracle.assert_sound(home)

    kept = receipts[-1]["bytes_after"]  # with the WAL
    file_alone = home.store.stat().st_size
    vacuumed = job(home, "sessions", "optimize")["bytes_after"]
    at_rest = job(control, "sessions", "reclaim")
    print(f"{kept=} {file_alone=} {vacuumed=} {at_rest['bytes_before']=} {at_rest['bytes_after']=}")
    assert kept < 1.15 * min(vacuumed, at_rest["bytes_after"])
