"""The copies that the gateway stores under new timestamps."""

import json
import random
from collections import defaultdict

import pytest

from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.copies import copy_map, restamps, stored_row
from hermes_tui.store.hermes.features import State
from tests.support import oracle
from tests.support.building import LONG_AGO, add_session, assistant, sql, tool_round, user, writing
from tests.support.chats import Chat
from tests.support.damage import add_disguised_trigger
from tests.support.depth import ROUNDS
from tests.support.running import ask, holder, job, output, refusal
from tests.support.shapes import reshape

SEEDS = 6 * ROUNDS


def exported(home, session="chat"):
    return [
        json.loads(line)
        for line in output(home, "sessions", "export", session, "--json").splitlines()
    ]


def told(home, chat):
    """What was said in an export, by the numbers of the messages."""
    numbers = (chat.message_of[message["row_id"]] for message in exported(home))
    return [number for number in numbers if number not in chat.summaries]


def sent_to_the_model(home):
    """All of each live row but when it was stored, and where history shows it."""
    unsent = dict.fromkeys(["timestamp", "display_identity", "display_order"])
    return [row | unsent for row in oracle.table(home) if oracle.state(row) == "live"]


def timestamps_by_message(home, chat):
    found = defaultdict(set)
    for row in oracle.table(home):
        if oracle.state(row) != "withdrawn":
            found[chat.message_of[row["id"]]].add(row["timestamp"])
    return found


def write_chat(home, seed, turns=14, **options):
    with writing(home) as writer, writer.conn.transaction():
        return Chat(writer, "chat", random.Random(seed), **options).play(turns)


@pytest.fixture
def chat(empty):
    return write_chat(empty, 1, turns=20)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_soak_no_message_is_lost_doubled_or_moved(empty, seed):
    release = ("0.22.2", "0.21.5", "0.20.6")[seed % 3]
    chat = write_chat(empty, seed, uids=release == "0.22.2", withdraws_tails=release != "0.20.6")
    reshape(empty.store, release)
    before, sent, first_told = oracle.everything(empty), sent_to_the_model(empty), told(empty, chat)
    first_stamps = {
        number: min(stamps) for number, stamps in timestamps_by_message(empty, chat).items()
    }

    receipt = job(empty, "sessions", "reclaim")
    stamps = timestamps_by_message(empty, chat)
    assert list(dict.fromkeys(told(empty, chat))) == list(dict.fromkeys(first_told)) == chat.said
    assert len(set().union(*stamps.values())) == sum(
        map(len, stamps.values())
    )  # no two messages have become one
    assert sent_to_the_model(empty) == sent
    doubled = sum(len(found) - 1 for found in stamps.values())
    assert doubled <= receipt["undecided"]
    if not doubled:
        assert told(empty, chat) == first_told == chat.said
        assert all(stamp <= first_stamps[number] for number, (stamp,) in stamps.items())
    assert job(empty, "sessions", "reclaim")["rows"] == 0
    job(empty, "undo")
    assert oracle.everything(empty) == before
    oracle.assert_sound(empty)


def test_the_preview_says_how_the_history_changes(empty, chat):
    shown_before = len(oracle.shown(empty)["chat"]["resume"])
    plan = ask(empty, "sessions", "reclaim", "--dry-run")
    receipt = job(empty, "sessions", "reclaim")
    shown = len(oracle.shown(empty)["chat"]["resume"])
    assert (
        f"has {shown_before - shown:,} repeats now. Afterwards it shows each of the {shown:,} "
        in " ".join(plan["notes"])
    )
    assert (plan["rows"], plan["mended"]) == (receipt["rows"], receipt["mended"])
    assert receipt["mended"] > 0
    assert shown < shown_before


@pytest.mark.parametrize("seed", [1, 4, 11, 16, 22, 49, *range(100, 100 + ROUNDS)])
def test_soak_exact_leaves_them_and_a_later_reclaim_loses_nothing(empty, seed):
    chat = write_chat(empty, seed, 20, uids=seed % 3 == 0, withdraws_tails=seed % 3 != 2)
    shown, doomed = oracle.shown(empty), oracle.redundant(empty)
    receipt = job(empty, "sessions", "reclaim", "--exact")
    assert (receipt["rows"], receipt["mended"]) == (len(doomed), 0)
    for reader in ("replay", "resume", "searchable"):
        assert oracle.shown(empty)["chat"][reader] == shown["chat"][reader]
    job(empty, "sessions", "reclaim")
    stamps = timestamps_by_message(empty, chat)
    assert len(set().union(*stamps.values())) == sum(map(len, stamps.values()))
    assert list(dict.fromkeys(told(empty, chat))) == chat.said


def test_the_rule_holds_after_the_next_prunes(empty):
    with writing(empty) as writer:
        chat = Chat(writer, "chat", random.Random(2), uids=False)
        for _ in range(4):
            for _ in range(5):
                chat.turn()
            job(empty, "sessions", "reclaim")
            assert told(empty, chat) == chat.said
            assert {len(stamps) for stamps in timestamps_by_message(empty, chat).values()} == {1}


def test_sizes_diagnosis_and_search_know_them_before_any_reclaim(empty):
    chat = write_chat(empty, 3, turns=45)
    assert ask(empty, "diagnose")["findings"][0]["cause"] == "redundant_copies"
    answers = [message for message in exported(empty) if message["content"] == "Not yet."]
    assert len(ask(empty, "sessions", "search", '"Not yet"')) == len(answers) > 5
    (entry,) = ask(empty, "sessions", "list")
    assert (
        entry["usage"]["redundant"]["rows"]
        == job(empty, "sessions", "reclaim")["rows"]
        > len(chat.said)
    )


def test_the_same_turn_said_twice_in_one_second_stays_and_is_reported(empty):
    turn = [
        user("again", timestamp=LONG_AGO),
        *tool_round("poll", "waiting"),
        assistant("Not yet."),
    ]
    add_session(empty, "s", [*turn, *turn])
    sql(empty, "UPDATE messages SET active = 0, compacted = 1")
    before = oracle.table(empty)
    plan = ask(empty, "sessions", "reclaim", "--dry-run")
    assert (plan["undecided"], plan["rows"]) == (3, 0)
    assert "may really have said them again" in plan["notes"][0]
    job(empty, "sessions", "reclaim")
    assert oracle.table(empty) == before


@pytest.mark.parametrize(
    ("row", "original", "complaint"), [(4, 1, "is no copy"), (8, 4, "would have become one")]
)
def test_the_check_does_not_trust_the_rule(empty, monkeypatch, row, original, complaint):
    def link_wrongly(rows):
        rows[row - 1].copy_of = rows[original - 1]

    add_session(empty, "s", [user("a"), assistant("same"), user("b"), assistant("same")], copies=1)
    sql(empty, "UPDATE messages SET timestamp = timestamp + 99 WHERE id = 8")
    sql(
        empty,
        "UPDATE messages SET timestamp = (SELECT timestamp FROM messages WHERE id = 4) "
        "WHERE id = 6",
    )
    monkeypatch.setattr(copy_map, "link_copies", link_wrongly)
    before = oracle.everything(empty)
    assert complaint in refusal(empty, "sessions", "reclaim", "--yes")
    assert oracle.everything(empty) == before


def test_the_check_rolls_back_a_mending_that_a_changed_trigger_spoils(empty, chat):
    spoil = "UPDATE messages SET reasoning = 'changed' WHERE id = new.id"
    add_disguised_trigger(empty, "AFTER UPDATE OF timestamp ON messages", spoil)
    before = oracle.everything(empty)
    assert "more than the timestamp" in refusal(empty, "sessions", "reclaim", "--yes")
    assert oracle.everything(empty) == before


def test_undo_leaves_a_timestamp_that_has_changed_since(empty, chat):
    job(empty, "sessions", "reclaim")
    sql(empty, "UPDATE messages SET timestamp = 5 WHERE active = 1")
    job(empty, "undo")
    assert sql(empty, "SELECT DISTINCT timestamp FROM messages WHERE active = 1") == [(5,)]


def test_the_open_session_is_reclaimed_between_turns_but_never_pruned(empty, chat, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    with holder(empty):
        assert "in use" in refusal(empty, "prune", "chat", "--yes")
        receipt = job(empty, "sessions", "reclaim")
    assert (receipt["skipped"], told(empty, chat)) == ([], chat.said)
    assert receipt["rows"] > 0


@pytest.mark.parametrize("turn_begins", ["takes its lease", "appends"])
@pytest.mark.parametrize("after", [1, 3])
def test_it_gives_way_when_a_turn_begins_and_a_later_run_finishes(
    empty, monkeypatch, turn_begins, after
):
    chat, transactions = write_chat(empty, 3, turns=30, uids=False), []
    statement = {
        "takes its lease": "INSERT INTO session_turn_leases VALUES ('chat', 'pid=1', 0, 9e9)",
        "appends": "INSERT INTO messages (session_id, role, content, timestamp) "
        "VALUES ('chat', 'system', 'new', 2e9)",
    }[turn_begins]

    def transaction(*arguments, plain=Writer._transaction):
        plain(*arguments)
        transactions.append(1)
        if len(transactions) == after:
            sql(empty, statement)

    with monkeypatch.context() as patch, holder(empty):
        patch.setattr(writer_module, "PAUSE", 0)
        patch.setattr(writer_module, "PACED_WORK", 0)
        patch.setattr(Writer, "_transaction", transaction)
        (skip,) = job(empty, "sessions", "reclaim")["skipped"]
    assert skip["reason"].startswith("gave way")
    sql(empty, "DELETE FROM session_turn_leases")
    sql(empty, "DELETE FROM messages WHERE role = 'system'")
    assert list(dict.fromkeys(told(empty, chat))) == chat.said
    job(empty, "sessions", "reclaim")
    assert told(empty, chat) == chat.said


def test_a_release_with_no_turn_leases_gives_no_safe_moment(empty, chat):
    sql(empty, "DROP TABLE session_turn_leases")
    with holder(empty):
        (skip,) = job(empty, "sessions", "reclaim")["skipped"]
    assert "do not show when a turn is over" in skip["reason"]


def test_a_picture_stored_again_in_full_is_shown_found_and_exported_once(empty):
    url = "data:image/png;base64," + "QUJD" * 99
    parts = [
        {"type": "text", "text": "my walrus"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    add_session(empty, "chat", [user("my walrus\n[screenshot]"), assistant("Nice.")])
    with writing(empty) as writer:
        request, answer = writer.live("chat")
        writer.compact("chat", [request | {"content": parts}, answer])
    assert [message["content"] for message in exported(empty)] == [parts, "Nice."]
    assert len(ask(empty, "sessions", "search", "walrus")) == 1
    assert [row["copies"] for row in ask(empty, "sessions", "show", "chat")["rows"]] == [2, 2]


def test_our_prune_clears_the_usage_anchor_and_undo_puts_it_back(home):
    config = {"_usage_anchor": {"prompt_tokens": 90_000}, "other": 1}
    sql(home, "UPDATE sessions SET model_config = ? WHERE id = 'fresh'", json.dumps(config))
    job(home, "prune", "fresh")
    assert oracle.model_config(home, "fresh").keys() == {"other", "_proactive_prune_rearm_tokens"}
    job(home, "undo")
    assert oracle.model_config(home, "fresh") == config


def test_the_demo_has_a_gateway_session(demo):
    assert ask(demo, "sessions", "reclaim", "--dry-run")["mended"] > 50


def test_a_commit_holds_each_message_once_and_equal_uids_are_one_message():
    said = stored_row.Gist("assistant", (), 1, False)
    original, first, second, third = (
        stored_row.StoredRow(n, State.ARCHIVED, float(n), said, 7) for n in range(1, 5)
    )
    held = set()
    for row in (first, second):
        stored_row.link(row, original, held, first_id=2)
    assert (first.copy_of, second.copy_of) == (original, None)
    restamps._link_equal_uids([original, third])
    assert third.copy_of is original
