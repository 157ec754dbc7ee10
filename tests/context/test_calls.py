"""What each call was sent, worked out from the rows."""

import asyncio
import random

import pytest

from hermes_tui.context.loading import load_context
from hermes_tui.workspace import Workspace
from tests.support import oracle
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    prune_the_old_way,
    sql,
    user,
    writing,
)
from tests.support.calls import reading
from tests.support.chats import Chat
from tests.support.depth import ROUNDS
from tests.support.running import ask, invoke, job, output, refusal

SUMMARY = "[CONTEXT SUMMARY]: we read some files"


class WatchedChat(Chat):
    """Notes what the model holds each time that it answers."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.requests = {}  # by the number of the answer

    def _say(self, message):
        held = [(each["number"], each["content"]) for each in self._held]
        super()._say(message)
        if message["role"] == "assistant":
            self.requests[self.said[-1]] = held


def exact_requests(home, chat):
    """In the form of `WatchedChat.requests`."""
    history = asyncio.run(load_context(home.folder, Workspace(home).store, chat.session)).history
    content = dict(sql(home, "SELECT id, content FROM messages"))
    return {
        chat.message_of[call.answer_row]: [
            (chat.message_of[item.row_id], content[item.row_id])
            for item in history.sent_with(number)
        ]
        for number, call in enumerate(history.calls)
        if call.is_exact
    }


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_soak_an_exact_call_is_what_the_model_held_before_and_after_a_reclaim(empty, seed):
    with writing(empty) as writer, writer.conn.transaction():
        chat = WatchedChat(writer, "s", random.Random(seed), withdraws_tails=seed % 3 > 0).play(12)
        writer.end("s")
    for least_share in (0.75, 0.2):
        exact = exact_requests(empty, chat)
        assert exact == {answer: chat.requests.get(answer) for answer in exact}
        assert len(exact) >= least_share * len(chat.requests)
        job(empty, "reclaim")


def texts(home, call, session="s"):
    return [row["text"][:12] for row in ask(home, "context", session, "--call", call)]


def results(home, call, session="s"):
    sent = ask(home, "context", session, "--call", call)
    return ["stub" if row["pruned"] else "full" for row in sent if row["role"] == "tool"]


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("how", ["old path", "in place"])
def test_a_result_is_full_until_its_prune_and_a_stub_from_then_on(empty, how, copies):
    add_session(empty, "s", reading("abcdefg"), copies=copies)
    if how == "in place":
        job(empty, "prune", "s")
    with writing(empty) as writer:
        if how == "old path":
            prune_the_old_way(writer, "s")
        writer.append("s", reading("z", began=LONG_AGO + 999))
    stubs = 2 if how == "in place" else 5
    for _ in ("as it is", "reclaimed"):
        overview = ask(empty, "context", "s")
        (prune,) = overview["prunes"]
        assert (prune["call"], len(prune["results"])) == (15, stubs)
        assert prune["tokens_freed"] == pytest.approx(2240 * stubs, rel=0.01)
        assert [call["exact"] for call in overview["calls"]] == [True] * 16
        assert results(empty, 14) == ["full"] * 7
        assert results(empty, 15) == ["stub"] * stubs + ["full"] * (7 - stubs)
        job(empty, "reclaim")


def test_a_prune_in_place_is_charged_its_stubs_only(empty):
    add_session(empty, "s", reading("abcdefg"))
    added = job(empty, "prune", "s")["in_place_bytes"]
    assert ask(empty, "context", "s")["prunes"][0]["bytes_stored"] == added
    assert "no call since" in output(empty, "context", "s")


def compact(writer, *, head, tail, new_timestamps=False):
    live = writer.live("s")
    kept = [*live[:head], assistant(SUMMARY, timestamp=LONG_AGO + 500), *live[-tail:]]
    if new_timestamps:  # as Hermes 0.19 does
        kept = [row | {"timestamp": LONG_AGO + 500 + at / 1e6} for at, row in enumerate(kept)]
    writer.compact("s", kept, 0 if new_timestamps else tail)
    writer.append("s", reading("z", began=LONG_AGO + 999))


AFTER_COMPACTION = ["read a", "", "0 a xxxxxxxx", "[CONTEXT SUM", "read d", "", "3 d xxxxxxxx"]


@pytest.mark.parametrize("new_timestamps", [False, True])
def test_a_compaction_drops_the_middle_and_its_copies_are_no_calls(empty, new_timestamps):
    add_session(empty, "s", reading("abcd"))
    with writing(empty) as writer:
        compact(writer, head=3, tail=4, new_timestamps=new_timestamps)
    overview = ask(empty, "context", "s")
    assert [call["exact"] for call in overview["calls"]] == [True] * 10
    assert overview["compactions"] == [{"call": 9}]
    assert len(texts(empty, 8)) == 15
    assert texts(empty, 9) == [*AFTER_COMPACTION, "That was d.", "read z"]
    assert "a summary replaced" in output(empty, "context", "s")


def test_calls_whose_rows_a_reclaim_has_deleted_are_not_called_exact(empty):
    add_session(empty, "s", reading("abcd"))
    with writing(empty) as writer:
        compact(writer, head=3, tail=4)
    before = [texts(empty, call) for call in range(1, 11)]
    assert job(empty, "reclaim")["rows"] == 4
    calls = ask(empty, "context", "s")["calls"]
    assert [call["call"] for call in calls if not call["exact"]] == [7, 8]
    assert [texts(empty, call) for call in range(1, 11)] == before
    assert "no longer proves" in invoke("--home", empty.folder, "context", "s", "--call", 7).stderr


@pytest.mark.parametrize("named", ["s", "child"])
def test_a_chain_is_one_conversation(empty, named):
    first = reading("abcd")
    add_session(empty, "s", first, end_reason="compression")
    carried = [*first[:3], assistant(SUMMARY), *first[-4:]]
    carried = [row | {"timestamp": LONG_AGO + 500 + at} for at, row in enumerate(carried)]
    rows = [*carried, *reading("z", began=LONG_AGO + 999)]
    add_session(empty, "child", rows, parent_session_id="s", started_at=LONG_AGO + 500)
    overview = ask(empty, "context", named)
    assert (len(overview["calls"]), overview["compactions"]) == (10, [{"call": 9}])
    assert texts(empty, 9, named) == [*AFTER_COMPACTION, "That was d.", "read z"]


def test_an_undone_turn_was_sent_until_it_was_undone(empty):
    ids = add_session(empty, "s", reading("ab"))
    with writing(empty) as writer:
        writer.rewind("s", ids[4])
        writer.append("s", reading("z", began=LONG_AGO + 999))
    assert texts(empty, 3)[-1] == "read b"
    assert texts(empty, 5)[3:] == ["That was a.", "read z"]


def test_two_undone_turns_may_not_have_been_sent_together(empty):
    ids = add_session(empty, "s", reading("abc"))
    with writing(empty) as writer:
        writer.rewind("s", ids[4])
    exact = [call["exact"] for call in ask(empty, "context", "s")["calls"]]
    assert exact == [True] * 4 + [False] * 2


def test_a_slim_changes_no_figure(empty):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}
    rows = [user([{"type": "text", "text": "look"}, picture]), *reading("ab")[1:]]
    rows = [
        row | {"reasoning": "hmm " * 500} if row["role"] == "assistant" else row for row in rows
    ]
    add_session(empty, "s", rows, system_prompt="Be brief. " * 400)
    before = ask(empty, "context", "s")
    assert before["calls"][0]["parts"] == {"system and tools": 1000, "conversation": 1511}
    assert before["calls"][3]["parts"]["reasoning"] == 1500
    assert job(empty, "slim", "--include-live")["rows"] == 5
    assert ask(empty, "context", "s") == before


def test_the_costliest_results_and_those_that_were_fetched_again(empty):
    add_session(empty, "s", reading("abcdefg"))
    job(empty, "prune", "s")
    with writing(empty) as writer:
        writer.append("s", reading("ag", began=LONG_AGO + 999))
    overview = ask(empty, "context", "s")
    assert [(each["label"], each["call"]) for each in overview["fetched_again"]] == [
        ("read_file a", 15)
    ]
    costliest = [(each["label"], each["calls"]) for each in overview["costliest"]]
    assert costliest[:2] == [("read_file a", 13), ("read_file c", 13)]
    assert all(sum(call["parts"].values()) == call["tokens"] for call in overview["calls"])


def test_messages_that_share_one_timestamp_stay_apart(empty):
    add_session(empty, "s", [row | {"timestamp": LONG_AGO} for row in reading("abc")])
    assert len(texts(empty, 6)) == 11


def test_a_call_that_does_not_exist_is_named(empty):
    add_session(empty, "s", reading("a"))
    add_session(empty, "unanswered", [user("hello?")])
    assert "from 1 to 2" in refusal(empty, "context", "s", "--call", "3")
    assert "from 1 to 2" in refusal(empty, "context", "s", "--call", "0")
    assert "has not answered" in output(empty, "context", "unanswered")
    assert ask(empty, "context", "unanswered")["calls"] == []


@pytest.mark.parametrize("column", ["content", "tool_calls", "tool_call_id", "timestamp", "role"])
@pytest.mark.parametrize("junk", [b"\xff\x1b[2J", 1e300])
def test_a_bad_cell_breaks_nothing(empty, column, junk):
    add_session(empty, "s", reading("abc"), input_tokens="many", api_call_count=-1)
    sql(empty, f"UPDATE messages SET {column} = ? WHERE id IN (2, 7)", junk)
    before = oracle.table(empty)
    text = output(empty, "context", "s") + output(empty, "context", "s", "--call", "5")
    assert "That was b." in text
    assert "\x1b" not in text + output(empty, "tune")
    assert oracle.table(empty) == before
