"""sessions read, resume, rename and pin, and errors as JSON."""

import json
import random

import pytest

from hermes_tui.cli import conversation
from hermes_tui.home.locate import Home
from tests.support import stand_in
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    new_home,
    sql,
    tool_round,
    user,
    writing,
)
from tests.support.chats import Chat
from tests.support.depth import ROUNDS
from tests.support.running import ask, invoke, job, output, refusal


@pytest.mark.parametrize("uids", [True, False])
def test_soak_of_chats_that_read_as_they_were_said(empty, uids):
    with writing(empty) as writer, writer.conn.transaction():
        chats = [
            Chat(writer, f"chat{seed:04}", random.Random(seed), uids=uids).play(12)
            for seed in range(3 * ROUNDS)
        ]
    for chat in chats:
        read = [
            chat.message_of[message["row_id"]]
            for message in ask(empty, "sessions", "read", chat.session)
        ]
        # Without uids, a copy that cannot be told from a repeat is shown rather than hidden.
        assert (read if uids else list(dict.fromkeys(read))) == chat.said


def test_read_prints_what_the_reader_shows(home):
    assert "▸ terminal" in (folded := output(home, "sessions", "read", "fresh"))
    assert "zebra1" not in folded
    assert "zebra1" in output(home, "sessions", "read", "fresh", "--full")


@pytest.mark.parametrize("reclaims", [False, True])
@pytest.mark.parametrize("carried", [30, 60])
def test_a_pruned_result_stays_under_its_call_after_a_compaction(empty, carried, reclaims):
    rounds = [[user(f"read {n}"), *tool_round(f"c{n}", f"{n} " * 5000)] for n in range(24)]
    said = [row for turn in rounds for row in turn]
    add_session(empty, "s", said)
    assert job(empty, "prune", "s")["rows"] > 10
    with writing(empty) as writer:
        summary = user("[CONTEXT SUMMARY]: so far", timestamp=LONG_AGO + 999)
        writer.compact("s", [summary, *writer.live("s")[-carried:]], tail=carried)
    if reclaims:
        job(empty, "reclaim")
    assert [message["text"] for message in ask(empty, "read", "s")] == [r["content"] for r in said]


def test_show_names_the_parent_and_the_children(empty):
    add_session(empty, "a", [user("one")], title="Trunk")
    for name, marker in (("branch", "_branched_from"), ("delegate", "_delegate_from")):
        config = json.dumps({marker: "a"})
        add_session(empty, name, [user(name)], parent_session_id="a", model_config=config)
    trunk = ask(empty, "show", "a")
    assert (trunk["parent"], trunk["children"]) == (None, ["branch", "delegate"])
    assert ask(empty, "show", "branch")["parent"] == "a"
    assert "Delegate of: Trunk (a)" in output(empty, "show", "delegate")


def test_resume_gives_the_profile_and_the_whole_id(empty, tmp_path, monkeypatch):
    work = new_home(empty.folder / "profiles/work")
    add_session(work, "20260101_$(id)", [user("hello")])
    argv = ["hermes", "-p", "work", "--resume", "20260101_$(id)"]
    assert ask(work, "sessions", "resume", "2026", "--print")["argv"] == argv
    stand_in.install(tmp_path, monkeypatch)
    assert "--read-only" in refusal(work, "--read-only", "sessions", "resume", "2026")
    output(work, "sessions", "resume", "2026")
    assert [words for words, _ in stand_in.calls(work)] == [argv[1:]]


@pytest.fixture
def chain(empty):
    add_session(empty, "a", [user("one")], end_reason="compression", title="Old")
    add_session(empty, "b", [assistant("two")], parent_session_id="a")
    add_session(empty, "other", [user("three")], title="Taken")
    return empty


def test_rename_and_pin_follow_the_rules_for_chains(chain):
    assert ask(chain, "sessions", "rename", "a", " New\u200b \n name ")["title"] == "New name"
    ask(chain, "sessions", "pin", "b")
    assert sql(chain, "SELECT title, pinned FROM sessions ORDER BY id") == [
        ("Old", 1),
        ("New name", 1),
        ("Taken", 0),
    ]
    ask(chain, "sessions", "unpin", "a")
    assert sql(chain, "SELECT sum(pinned) FROM sessions") == [(0,)]


@pytest.mark.parametrize(
    ("title", "cause"), [("Taken", "already"), ("x" * 101, "100"), (" \u200b", "has 0")]
)
def test_a_title_that_hermes_would_refuse_is_refused(chain, title, cause):
    assert cause in refusal(chain, "sessions", "rename", "b", title)
    assert sql(chain, "SELECT title FROM sessions WHERE id = 'b'") == [(None,)]


def test_under_json_an_error_is_json_too(home, tmp_path):
    def kind(place, *arguments):
        result = invoke("--home", place.folder, *arguments, "--json")
        assert result.exit_code
        error = json.loads(result.stdout)["error"]
        assert error["message"] in result.stderr
        return error["kind"]

    assert kind(Home.at(tmp_path / "none"), "sessions", "list") == "no_store"
    assert kind(home, "sessions", "read", "nobody") == "input"
    assert kind(home, "sessions", "reclaim") == "refused"
    assert kind(home, "sessions", "list", "--sort", "colour") == "usage"


def test_read_says_when_rows_were_deleted_while_it_printed(empty, monkeypatch):
    add_session(empty, "s", [user("List it"), *tool_round("c", "ok"), assistant("Done")])
    plain_outline_of = conversation.outline_of

    async def outline_then_delete(db, session_id):
        outline = await plain_outline_of(db, session_id)
        sql(empty, "DELETE FROM messages WHERE role = 'tool'")
        return outline

    monkeypatch.setattr(conversation, "outline_of", outline_then_delete)
    result = invoke("--home", empty.folder, "read", "s")
    assert "Done" in result.stdout
    assert "deleted 1 row meanwhile" in result.stderr
    assert result.exit_code == 1
