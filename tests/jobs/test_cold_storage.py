"""A slimmed value belongs to its message: every copy finds it, and no other message does."""

import json
import random
import sqlite3
import time
import zlib
from contextlib import closing

import pytest

from tests.promises.stored import unpack
from tests.support import oracle
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    sql,
    tool_round,
    user,
    writing,
)
from tests.support.bulk import picture
from tests.support.chats import Chat
from tests.support.depth import ROUNDS
from tests.support.running import ask, invoke, job, output, refusal
from tests.support.shapes import reshape


def conversation():
    """Equal replies with different reasoning, and one with none."""
    rows = [user(picture(1, 3000)), assistant("Seen.", reasoning="a picture")]
    for turn in range(4):
        call, result = tool_round("poll", "still running")
        thought = {"reasoning": f"answer {turn}"} if turn != 2 else {}
        rows += [
            user("and now?"),
            call | {"reasoning": f"first poll {turn}", "reasoning_content": f"poll {turn}"},
            result,
            call | {"reasoning": f"second poll {turn}"},
            result,
            assistant("Noted.", **thought),
        ]
    return rows


def told(rows):
    return [(row["content"], row.get("reasoning"), row.get("reasoning_content")) for row in rows]


def live(home, session="s"):
    with writing(home) as writer:
        return told(writer.live(session))


def exported(home, session="s"):
    return told(map(json.loads, output(home, "export", session, "--json").splitlines()))


def cold_file(home):
    return closing(sqlite3.connect(home.our_folder / "cold/state.db.cold", isolation_level=None))


@pytest.fixture
def slimmed(empty):
    add_session(empty, "s", conversation(), "telegram")
    job(empty, "slim", "--include-live")
    assert not sql(empty, "SELECT 1 FROM messages WHERE reasoning NOTNULL")
    return empty


def restamped(rows, *, keeps_uids):
    stamped = []
    for number, row in enumerate(rows):
        copy = row | {"timestamp": LONG_AGO + 5000 + number} if row["role"] != "user" else dict(row)
        if not keeps_uids:
            del copy["message_uid"]
        stamped.append(copy)
    return stamped


def prune(writer):
    writer.compact("s", writer.live("s"))


def prune_in_the_gateway(writer):
    writer.compact("s", restamped(writer.live("s"), keeps_uids=True))


def prune_in_a_gateway_without_uids(writer):
    writer.compact("s", restamped(writer.live("s"), keeps_uids=False))


def columns(row):
    return {name: value for name, value in row.items() if name != "_row_id"}


def export_and_import(writer):
    rows = writer.live("s")
    writer.conn.execute("DELETE FROM messages")
    writer.append("s", list(map(columns, rows)))


def import_under_ids_that_others_had(writer):
    rows = writer.live("s")
    writer.conn.execute("DELETE FROM messages")
    writer.conn.execute("UPDATE sqlite_sequence SET seq = 6")  # each turn moves on by one
    writer.append("s", list(map(columns, rows)))


COPYING = [
    prune,
    prune_in_the_gateway,
    prune_in_a_gateway_without_uids,
    export_and_import,
    import_under_ids_that_others_had,
]


@pytest.mark.parametrize("way_back", [["restore", "s"], ["undo"]], ids=["restore", "undo"])
@pytest.mark.parametrize("hermes_does", COPYING)
def test_the_rows_that_hermes_uses_now_have_the_reasoning(slimmed, hermes_does, way_back):
    with writing(slimmed) as writer:
        hermes_does(writer)
    assert exported(slimmed) == told(conversation())
    job(slimmed, *way_back)
    assert live(slimmed) == told(conversation())
    assert ask(slimmed, "cold") == []


@pytest.mark.parametrize("hermes_does", COPYING[:3])
def test_and_after_upkeep_has_removed_the_copies(slimmed, hermes_does):
    for _ in range(2):
        with writing(slimmed) as writer:
            hermes_does(writer)
        job(slimmed, "reclaim")
    shown = ask(slimmed, "read", "s", "--full")
    assert "answer 3" in [message["reasoning"] for message in shown]
    assert exported(slimmed) == told(conversation())
    job(slimmed, "restore", "s")
    assert live(slimmed) == told(conversation())


def test_a_tail_that_a_compaction_carries_from_the_middle_of_a_turn(slimmed):
    with writing(slimmed) as writer:
        summary = user("[CONTEXT SUMMARY]: so far", timestamp=LONG_AGO + 4000)
        writer.compact("s", [summary, *restamped(writer.live("s")[-9:], keeps_uids=False)], 9)
    job(slimmed, "restore", "s")
    assert live(slimmed)[1:] == told(conversation())[-9:]


def test_other_messages_under_the_same_ids_get_none(slimmed):
    again = [{"role": row["role"], "content": row["content"]} for row in conversation()[2:]]
    with writing(slimmed) as writer:
        writer.conn.execute("DELETE FROM messages")
        writer.conn.execute("DELETE FROM sqlite_sequence")
        writer.append("s", [user("hello"), assistant("Seen."), *again])
    add_session(slimmed, "other", [user("hello"), assistant("Seen.")])
    before = oracle.table(slimmed)
    assert not any(row[1] for row in exported(slimmed) + exported(slimmed, "other"))
    assert job(slimmed, "restore", "s", "other")["rows"] == job(slimmed, "undo")["rows"] == 0
    assert oracle.table(slimmed) == before


def test_a_copy_that_had_no_reasoning_before_the_slim_gets_none(empty):
    add_session(empty, "s", [user("q"), assistant("a", reasoning="hm")], copies=1)
    sql(empty, "UPDATE messages SET reasoning = NULL WHERE active")
    before = oracle.table(empty)
    job(empty, "slim")
    job(empty, "restore", "s")
    assert oracle.table(empty) == before


def test_a_branch_keeps_its_share_when_its_parent_is_discarded(slimmed):
    with writing(slimmed) as writer:
        copies = list(map(columns, writer.live("s")[:2]))
    add_session(slimmed, "branch", copies, parent_session_id="s")
    assert {entry["id"] for entry in ask(slimmed, "cold")} == {"s", "branch"}
    job(slimmed, "delete", "s", "--no-undo")
    job(slimmed, "cold", "--discard", "s")
    assert exported(slimmed, "branch") == told(conversation())[:2]
    with cold_file(slimmed) as cold:
        held = b"".join(
            zlib.decompress(data) for (data,) in cold.execute("SELECT data FROM pieces")
        )
    assert b"poll" not in held


@pytest.mark.parametrize("deleted", [["branch"], ["branch", "s"]], ids=str)
@pytest.mark.parametrize("is_restamped", [False, True])
def test_a_deleted_branch_keeps_its_share_too(slimmed, deleted, is_restamped):
    with writing(slimmed) as writer:
        copies = list(map(columns, writer.live("s")[:2]))
    if is_restamped:
        copies[1]["timestamp"] += 5000
        copies = [copy | {"message_uid": f"new{number}"} for number, copy in enumerate(copies)]
    add_session(slimmed, "branch", copies, parent_session_id="s")
    for session in deleted:
        job(slimmed, "delete", session)
    if "s" in deleted:  # the export unpacks both, and must join them again
        assert exported(slimmed, "branch") == told(conversation())[:2]
    job(slimmed, "cold", "--discard", "s")
    plan = ask(slimmed, "restore", "branch", "--dry-run")
    assert job(slimmed, "restore", "branch")["rows"] == plan["rows"] == 2
    assert exported(slimmed, "branch") == told(conversation())[:2]


@pytest.mark.parametrize("way_back", [["restore", "s"], ["undo"]], ids=["restore", "undo"])
def test_reasoning_that_hermes_has_set_since_stays(slimmed, way_back):
    sql(slimmed, "UPDATE messages SET reasoning = 'newer' WHERE content = 'Seen.'")
    job(slimmed, *way_back)
    assert live(slimmed)[1:3] == [("Seen.", "newer", None), ("and now?", None, None)]
    assert live(slimmed)[3:] == told(conversation())[3:]


def test_a_piece_that_unpacks_to_other_bytes_is_refused_by_its_digest(slimmed):
    with cold_file(slimmed) as cold:
        changed = (zlib.compress(b"a pictura"), zlib.compress(b"a picture"))
        assert cold.execute("UPDATE pieces SET data = ? WHERE data = ?", changed).rowcount == 1
    result = invoke("--home", slimmed.folder, "export", "s")
    assert ("pictura" in result.stdout, "checksum" in result.stderr) == (False, True)
    assert "checksum" in refusal(slimmed, "restore", "s", "--yes")
    assert not sql(slimmed, "SELECT 1 FROM messages WHERE reasoning = 'a pictura'")


class ThinkingChat(Chat):
    """Most replies have reasoning. After a slim it holds the transcript without that."""

    def _say(self, message):
        if message["role"] == "assistant" and self.rng.random() < 0.8:
            message = message | {"reasoning": f"thought {self.rng.random()}"}
        super()._say(message)
        self.thoughts[self.said[-1]] = message.get("reasoning")

    def slim(self, home):
        self.writer.end(self.session)
        job(home, "slim", "--include-live", "--no-vacuum", "--assume-stopped")
        for message, row in zip(self._held, self.writer.live(self.session), strict=True):
            if "reasoning" not in row:
                message.pop("reasoning", None)


class Reconnecting:
    """A writer that does not hold the store between its calls."""

    def __init__(self, home):
        self._home = home

    def __getattr__(self, name):
        def call(*arguments):
            with writing(self._home) as writer, writer.conn.transaction():
                return getattr(writer, name)(*arguments)

        return call


@pytest.mark.parametrize("uids", [True, False])
@pytest.mark.parametrize("seed", range(ROUNDS // 2))
def test_soak_every_row_of_a_random_chat_gets_its_own_reasoning_back(empty, seed, uids):
    reshape(empty.store, "0.22.2" if uids else "0.20.6")
    chat = ThinkingChat(Reconnecting(empty), "s", random.Random(seed), uids=uids)
    chat.thoughts = {}
    for _ in range(2):
        chat.play(4).slim(empty)
    chat.play(3)
    job(empty, "restore", "s")
    rows = {row["id"]: row["reasoning"] for row in oracle.table(empty)}
    assert rows == {row_id: chat.thoughts.get(chat.message_of[row_id]) for row_id in rows}


@pytest.fixture
def format_1(tmp_path):
    home = unpack("6fb515f", tmp_path)
    with cold_file(home) as cold:
        assert cold.execute("PRAGMA user_version").fetchone() == (1,)
    return home


def test_format_1_is_read_for_later_copies_without_being_changed(format_1):
    before = exported(format_1, "big")
    assert any(reasoning for _, reasoning, _ in before)
    held = (format_1.our_folder / "cold/state.db.cold").read_bytes()
    with writing(format_1) as writer:
        writer.compact("big", writer.live("big"))
    assert exported(format_1, "big") == before
    assert "big" in output(format_1, "cold")
    assert (format_1.our_folder / "cold/state.db.cold").read_bytes() == held


def test_any_job_migrates_format_1_so_that_new_row_ids_do_no_harm(format_1):
    before = exported(format_1, "big")
    job(format_1, "optimize")
    with cold_file(format_1) as cold:
        assert cold.execute("PRAGMA user_version").fetchone() == (2,)
    sql(format_1, "UPDATE messages SET id = id + 100000 WHERE session_id = 'big'")
    assert exported(format_1, "big") == before


def test_format_1_gives_nothing_to_a_later_message_under_an_old_id(format_1):
    with cold_file(format_1) as cold:
        query = "SELECT max(row_id) FROM cells WHERE session_id = 'big'"
        (row_id,) = cold.execute(query).fetchone()
        cold.execute("UPDATE sessions SET stored = ?", (time.time() - 60,))
    later = "UPDATE messages SET content = 'later', timestamp = ? WHERE id = ?"
    sql(format_1, later, time.time() - 1, row_id)
    assert ("later", None, None) in exported(format_1, "big")
