import json

import pytest

from hermes_tui.jobs.engine import writer as writer_module
from tests.support import oracle
from tests.support.building import add_session, sql, talk, user
from tests.support.running import ask, holder, job, output, refusal
from tests.support.shapes import RELEASES, reshape

RUNS = {f"cron_job1_2023110{day}_120000" for day in (1, 2, 3)}


def chosen(home, *arguments, command="delete"):
    plan = ask(home, "sessions", command, *arguments, "--dry-run")
    return {item["id"] for item in plan["items"]}, {
        skip["session_id"]: skip["reason"] for skip in plan["skipped"]
    }


def flagged(home):
    return {row["id"] for row in oracle.table(home, "sessions") if row["archived"]}


@pytest.fixture
def family(empty):
    """A chain of two, with a branch, nested delegates, shared prompts, usage rows and files."""
    sql(
        empty,
        """CREATE TABLE session_model_usage (
            session_id TEXT REFERENCES sessions (id) ON DELETE CASCADE, n)""",
    )
    sql(empty, "INSERT INTO system_prompts VALUES ('own', 'a'), ('shared', 'b')")
    add_session(
        empty,
        "a",
        talk(4),
        end_reason="compression",
        system_prompt_hash="own",
        tool_names="shared",
        title="A",
    )
    add_session(empty, "a_next", talk(4), parent_session_id="a", tool_names="shared")
    add_session(
        empty, "branch", talk(4), parent_session_id="a", model_config={"_branched_from": "a"}
    )
    add_session(
        empty, "helper", talk(4), parent_session_id="a", model_config={"_delegate_from": "a"}
    )
    add_session(empty, "helper2", talk(4), model_config={"_delegate_from": "helper"})
    sql(empty, "INSERT INTO session_model_usage VALUES ('a', 1), ('branch', 2)")
    empty.transcripts.mkdir()
    for name in (
        "a.jsonl",
        "session_a.json",
        "request_dump_a_1.json",
        "a_next.json",
        "request_dump_a_next_1.json",
    ):
        (empty.transcripts / name).write_text(name)
    return empty


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--older-than 90d", {"middle", "fresh", *RUNS}),
        ("--newer-than 8w", {"big"}),
        ("--before 2024-01-01 --source cli", {"fresh"}),
        ("--after 2024-01-01", {"big", "middle"}),
        ("--title DIGEST", RUNS),
        ("--title %", set()),
        ("--min-messages 100", {"big"}),
        ("--max-messages 10", RUNS),
        ("--larger-than 250kB", {"big"}),
    ],
)
def test_filters(home, filters, expected):
    assert (
        chosen(home, *filters.split())[0]
        == chosen(home, *filters.split(), command="archive")[0]
        == expected
    )


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--title", ""],
        ["--older-than", "3 months"],
        ["--larger-than", "big"],
        ["--after", "20261226"],
        ["--after", "2026"],
    ],
)
def test_no_filter_or_a_bad_one_selects_nothing(home, arguments):
    assert refusal(home, "sessions", "delete", "--yes", *arguments, code=2)
    assert len(oracle.table(home, "sessions")) == 7


def test_what_is_skipped_is_listed_with_the_reason_and_the_bytes(home):
    sql(home, "UPDATE sessions SET pinned = (id = 'big'), archived = (id = 'fresh')")
    sql(home, "INSERT INTO session_turn_leases VALUES ('middle', 'pid=1', 0, 9e9)")
    sql(home, "UPDATE messages SET timestamp = timestamp - 3600 WHERE session_id = 'open'")
    add_session(home, "undated", [], started_at=5.49e246)
    add_session(home, "iso", [user("hi")], started_at="2020-01-01")
    picked, skipped = chosen(home, "--older-than", "1s")
    assert picked == RUNS
    assert {name: reason.partition(":")[0] for name, reason in skipped.items()} == {
        "big": "pinned",
        "fresh": "hidden session",
        "middle": "in use",
        "open": "open",
        "undated": "no usable date",
        "iso": "no usable date",
    }
    assert "B): pinned" in output(home, "sessions", "delete", "--source", "cli", "--dry-run")
    assert "--include-pinned" in refusal(home, "sessions", "delete", "big", "--yes")


def test_archiving_covers_the_chain_and_frees_nothing(family):
    assert "frees 0 bytes" in output(family, "sessions", "archive", "a_next", "--dry-run")
    messages = oracle.table(family)
    job(family, "sessions", "archive", "a_next")
    assert flagged(family) == {"a", "a_next"}
    job(family, "sessions", "unarchive", "a")
    assert (flagged(family), oracle.table(family)) == (set(), messages)


def test_archiving_neither_climbs_from_a_delegate_nor_hides_a_pinned_part(family):
    sql(family, "UPDATE sessions SET pinned = (id = 'a_next')")
    assert chosen(family, "helper", command="archive") == ({"helper"}, {})
    assert chosen(family, "a", command="archive") == (set(), {"a": "pinned"})


def test_a_delete_takes_what_depends_on_the_session_and_undo_brings_it_back(family):
    before = oracle.everything(family)
    assert job(family, "sessions", "delete", "a")["sessions"] == 3
    after = oracle.everything(family)
    assert {row["id"]: row["parent_session_id"] for row in after["sessions"]} == {
        "a_next": None,
        "branch": None,
    }
    assert [row["hash"] for row in after["system_prompts"]] == ["shared"]
    assert [row["session_id"] for row in after["session_model_usage"]] == ["branch"]
    assert {path.name for path in family.transcripts.iterdir()} == {
        "a_next.json",
        "request_dump_a_next_1.json",
    }
    oracle.assert_sound(family)
    job(family, "undo")
    assert oracle.everything(family) == before
    assert [path.read_text() == path.name for path in family.transcripts.iterdir()] == [True] * 5
    oracle.assert_sound(family)


def test_a_filter_spares_the_start_of_a_conversation_that_goes_on(family):
    assert chosen(family, "--title", "A") == (
        set(),
        {"a": "a later part of its conversation stays"},
    )


def test_an_id_is_never_a_path_or_a_pattern(family):
    for name in ("../config", "*"):
        add_session(family, name, [user("x")])
    (family.folder / "config.json").touch()
    job(family, "sessions", "delete", "../config", "*")
    assert (family.folder / "config.json").exists()
    assert len(list(family.transcripts.iterdir())) == 5


@pytest.mark.parametrize("release", RELEASES)
def test_undo_restores_every_column_on_every_layout(home, release):
    reshape(home.store, release)
    before = oracle.everything(home)
    receipt = job(home, "sessions", "delete", "--older-than", "30d")
    assert [row["id"] for row in oracle.table(home, "sessions")] == ["open"]
    assert job(home, "undo")["rows"] == receipt["rows"]
    assert oracle.everything(home) == before
    oracle.assert_sound(home)


def test_beside_a_holder_an_open_session_stays(home, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    with holder(home):
        assert [
            skip["session_id"] for skip in job(home, "sessions", "delete", "big", "open")["skipped"]
        ] == ["open"]
    assert "big" not in oracle.usage(home)


def test_a_session_that_hermes_has_registered_is_in_use(home):
    (home.folder / "runtime").mkdir()
    (home.folder / "runtime/active_sessions.json").write_text(
        json.dumps({"entries": [{"session_id": "big"}]})
    )
    assert "Hermes has it open" in refusal(home, "sessions", "delete", "big", "--yes")


def test_undo_leaves_a_new_session_of_the_same_id_alone_and_gives_way_on_a_title(home):
    job(home, "sessions", "delete", "big", "middle")
    add_session(home, "big", [user("a new start")], title="The middle one")
    assert "big has the new id big_restored" in job(home, "undo")["notes"][0]
    titles = {row["id"]: row["title"] for row in oracle.table(home, "sessions")}
    assert (titles["middle"], oracle.usage(home)["big"]["live"]["rows"]) == (
        "The middle one (restored 2)",
        1,
    )


@pytest.mark.parametrize(("release", "default"), [("0.22.2", True), ("0.20.6", False)])
def test_auto_prune_is_shown_with_what_it_would_delete(home, release, default):
    reshape(home.store, release)
    found = ask(home, "sessions", "retention")
    assert (found["auto_prune"], {due["session_id"] for due in found["due"]}) == (
        default,
        {"middle", "fresh", *RUNS},
    )


def test_sessions_prune_points_to_both_meanings(home):
    text = refusal(home, "sessions", "prune", "--older-than", "9", code=2)
    assert "hermes-tui prune ID" in text
    assert "hermes-tui delete" in text


def test_a_session_whose_prompt_was_already_missing_comes_back(home):
    sql(home, "UPDATE sessions SET system_prompt_hash = 'gone'")
    before = oracle.everything(home)
    job(home, "sessions", "delete", "fresh")
    job(home, "undo")
    assert oracle.everything(home) == before
