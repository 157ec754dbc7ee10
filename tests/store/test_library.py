import logging
import random

import pytest

import hermes_tui
from hermes_tui import HermesTuiError, PruneRowStaleError, PruneRowUnresolvedError, SessionDB
from tests.support import oracle
from tests.support.building import add_session, assistant, sql, talk, tool_round, user, writing
from tests.support.damage import add_disguised_trigger
from tests.support.shapes import RELEASES, reshape

FULL = "the full zebra output " * 30
STUB = "[terminal] (660 chars)"


@pytest.fixture
def db(empty):
    add_session(
        empty,
        "s",
        [user("Q"), *tool_round("c1", FULL), assistant("A")],
        model_config='{"kept": 1, "old": 2}',
    )
    return SessionDB(empty.store)


def stub(message):
    return message, {**message, "content": STUB}


def unnamed(message):
    return {key: value for key, value in message.items() if key != "_row_id"}


def contents(home, reader):
    return [dict(said)["content"] for said in oracle.shown(home)["s"][reader]]


def test_the_public_names():
    assert hermes_tui.__all__ == [
        "HermesTuiError", "PruneCommit", "PruneRowStaleError", "PruneRowUnresolvedError",
        "SessionDB",
    ]  # fmt: skip
    assert issubclass(PruneRowStaleError, PruneRowUnresolvedError)


async def test_what_is_appended_comes_back(tmp_path):
    db = await SessionDB.create(tmp_path / "new" / "state.db")
    await db.create_session("s", "cli", title="T")
    parts, (call, _) = [{"type": "text", "text": "é"}], tool_round("c", "")
    first = await db.append_message("s", "user", parts)
    await db.append_message("s", "assistant", "nul \x00 and \ud800", tool_calls=call["tool_calls"])
    asked, answered = await db.get_messages("s")
    assert (asked["_row_id"], asked["content"]) == (first, parts)
    assert (answered["content"], answered["tool_calls"]) == (
        "nul \x00 and \ufffd",
        call["tool_calls"],
    )


async def test_bad_calls_are_named_and_write_nothing(db, empty):
    before = oracle.everything(empty)
    for call, cause in (
        (SessionDB.create(empty.store), "Cannot create"),
        (db.create_session("s", "cli"), "already is a session"),
        (db.append_message("nobody", "user", "x"), "no session"),
        (db.append_message("s", "user", "x", colour="red"), "no column colour"),
        (db.archive_and_compact("s", [user("fine"), {"content": "no role"}]), "needs a role"),
        (db.rewrite_pruned_rows("s", [], {"_delegate_from": "x"}), "search index"),
        (SessionDB(empty.store, read_only=True).append_message("s", "user", "x"), "read-only"),
    ):
        with pytest.raises(HermesTuiError, match=cause):
            await call
    assert oracle.everything(empty) == before


@pytest.mark.parametrize("release", RELEASES[:-1])
async def test_a_rewrite_changes_one_row_and_adds_one_twin(db, empty, release):
    reshape(empty.store, release)
    held, before = await db.get_messages("s"), oracle.table(empty)
    await db.append_message("s", "user", "meanwhile")
    assert (
        await db.rewrite_pruned_rows(
            "s", [stub(held[2])], model_config_patch={"new": 3, "old": None}
        )
        == 1
    )
    question, call, row, answer, appended, twin = oracle.table(empty)
    assert [question, call, answer] == [before[0], before[1], before[3]]
    assert (row["id"], row["content"], row["active"], appended["active"]) == (3, STUB, 1, 1)
    assert row.get("display_order") == before[2].get("display_order")
    assert (twin["content"], twin["active"], twin["compacted"]) == (FULL, 0, 1)
    assert oracle.model_config(empty, "s") == {"kept": 1, "new": 3}
    assert oracle.table(empty, "sessions")[0]["message_count"] == 5
    assert sql(empty, "SELECT rowid FROM messages_fts('zebra')") == [(twin["id"],)]
    oracle.assert_sound(empty)


@pytest.mark.parametrize(("copies", "seen"), [(0, STUB), (2, FULL)])
async def test_nothing_turns_up_at_the_end_of_the_history(db, empty, copies, seen):
    for _ in range(copies):
        await db.archive_and_compact("s", await db.get_messages("s"))
    await db.rewrite_pruned_rows("s", [stub((await db.get_messages("s"))[2])])
    assert contents(empty, "paged") == contents(empty, "resume") == ["Q", "", seen, "A"]
    assert (await db.get_messages("s"))[2]["content"] == STUB


@pytest.mark.parametrize("at", [1, 2, 3])
async def test_a_row_is_found_by_call_ids_or_by_content(db, at):
    held = await db.get_messages("s")
    assert await db.rewrite_pruned_rows("s", [stub(unnamed(held[at]))]) == 1
    assert (await db.get_messages("s"))[at]["content"] == STUB


async def test_a_pair_with_no_difference_only_merges_the_patch(db, empty):
    held = await db.get_messages("s")
    assert await db.rewrite_pruned_rows("s", [(held[2], held[2])], {"kept": None, "old": None}) == 0
    assert (len(oracle.table(empty)), oracle.table(empty, "sessions")[0]["model_config"]) == (
        4,
        None,
    )


UNRESOLVED = {
    "a user row": lambda held: stub(held[0]),
    "merged rows": lambda held: stub(held[3] | {"_absorbed_row_ids": [2]}),
    "no match": lambda held: stub(unnamed(held[2]) | {"tool_call_id": "other"}),
    "several matches": lambda held: stub(unnamed(held[2])),
    "another role": lambda held: (held[3], held[3] | {"role": "user"}),
}
STALE = {
    "a changed body": lambda held: stub(held[2] | {"content": "older"}),
    "another call id": lambda held: stub(held[2] | {"tool_call_id": "other"}),
    "a missing row": lambda held: stub(held[2] | {"_row_id": 999}),
    "an inactive row": lambda held: stub(held[-1]),
}


@pytest.mark.parametrize("case", [*UNRESOLVED, *STALE])
async def test_it_never_guesses(db, empty, case):
    await db.append_message("s", "tool", FULL, tool_call_id="c1")
    last = await db.append_message("s", "assistant", "undone")
    held = await db.get_messages("s")
    with writing(empty) as writer:
        writer.rewind("s", last)
    before = oracle.everything(empty)
    # The stale change comes last, to show that it outranks an unresolved one before it.
    changes = [stub(held[1]), UNRESOLVED.get(case, UNRESOLVED["a user row"])(held)]
    changes += [STALE[case](held)] if case in STALE else []
    with pytest.raises(PruneRowUnresolvedError) as raised:
        await db.rewrite_pruned_rows("s", changes, {"new": 1})
    assert isinstance(raised.value, PruneRowStaleError) == (case in STALE)
    assert oracle.everything(empty) == before


async def test_a_row_of_another_session_is_stale(db):
    await db.create_session("other", "cli")
    with pytest.raises(PruneRowStaleError):
        await db.rewrite_pruned_rows("other", [stub((await db.get_messages("s"))[2])])


@pytest.mark.parametrize("seed", range(25))
async def test_a_commit_is_all_or_nothing_with_one_new_row_for_each_change(empty, seed):
    rng, db = random.Random(seed), SessionDB(empty.store)
    add_session(empty, "s", talk(20, seed), copies=rng.randrange(3))
    reshape(empty.store, rng.choice(RELEASES[:-1]))
    held = [message for message in await db.get_messages("s") if message["role"] != "user"]
    chosen = rng.sample(held, rng.randint(1, 6))
    victim, fault = rng.choice(chosen)["_row_id"], rng.choice([None, "edited", "aborted"])
    if fault == "edited":
        sql(empty, "UPDATE messages SET content = 'newer' WHERE id = ?", victim)
    if fault == "aborted":
        event = f"AFTER UPDATE ON messages WHEN new.id = {victim}"
        add_disguised_trigger(empty, event, "SELECT RAISE(ABORT, '')")
    before = oracle.everything(empty)
    if fault:
        with pytest.raises(HermesTuiError):
            await db.rewrite_pruned_rows("s", map(stub, chosen), {"k": 1})
        assert oracle.everything(empty) == before
    else:
        await db.rewrite_pruned_rows("s", map(stub, chosen), {"k": 1})
        rows, old = oracle.table(empty), before["messages"]
        assert [twin["content"] for twin in rows[len(old) :]] == [
            message["content"] for message in chosen
        ]
        assert {a["id"] for a, b in zip(old, rows, strict=False) if a != b} == {
            m["_row_id"] for m in chosen
        }
    oracle.assert_sound(empty)


async def test_archive_and_compact_keeps_what_came_after_the_watermark(db, empty):
    held = await db.get_messages("s")
    await db.append_message("s", "user", "meanwhile")
    assert (
        await db.archive_and_compact("s", [assistant("summary")], watermark=held[-1]["_row_id"])
        == 2
    )
    assert [message["content"] for message in await db.get_messages("s")] == [
        "summary",
        "meanwhile",
    ]
    assert [oracle.state(row) for row in oracle.table(empty)] == [
        *["archived"] * 4,
        "withdrawn",
        "live",
        "live",
    ]


async def test_commit_prune_goes_in_place_when_it_can(db):
    held = await db.get_messages("s")
    result = await db.commit_prune("s", held, [*held[:2], stub(held[2])[1], held[3]])
    assert (result.path, result.in_place, result.rows) == ("in_place", True, 1)


async def test_the_fallback_logs_and_keeps_a_message_appended_meanwhile(db, empty, caplog):
    held = await db.get_messages("s")
    await db.append_message("s", "user", "meanwhile")
    with caplog.at_level(logging.INFO, "hermes_tui"):
        result = await db.commit_prune("s", held, [stub(held[0])[1], *held[1:]], {"k": 1})
    assert (result.path, [record.levelname for record in caplog.records]) == (
        "archive_and_compact",
        ["INFO"],
    )
    assert [message["content"] for message in await db.get_messages("s")] == [
        STUB,
        "",
        FULL,
        "A",
        "meanwhile",
    ]
    assert oracle.model_config(empty, "s")["k"] == 1


async def test_the_fallback_accepts_a_merged_message(db):
    await db.append_message("s", "assistant", "B")
    *start, first, second = await db.get_messages("s")
    merged = first | {"content": "A\nB", "_absorbed_row_ids": [second["_row_id"]]}
    await db.commit_prune("s", [*start, merged], [*start, stub(merged)[1]])
    assert [message["content"] for message in await db.get_messages("s")] == ["Q", "", FULL, STUB]


@pytest.mark.parametrize("strip", [dict, unnamed])
@pytest.mark.parametrize("meanwhile", ["rewound", "edited", "replaced"])
async def test_the_fallback_never_puts_old_text_over_a_newer_write(
    db, empty, caplog, meanwhile, strip
):
    held = list(map(strip, await db.get_messages("s")))
    if meanwhile == "edited":
        sql(empty, "UPDATE messages SET content = 'newer' WHERE id = 4")
    else:
        with writing(empty) as writer:
            writer.rewind("s", 4)
            writer.append("s", [assistant("another answer")] * (meanwhile == "replaced"))
    before = oracle.everything(empty)
    with pytest.raises(PruneRowStaleError):
        await db.commit_prune("s", held, [stub(held[0])[1], *held[1:]], {"k": 1})
    assert oracle.everything(empty) == before
    assert "stale" in caplog.text


async def test_a_store_with_no_row_states_is_refused(db, empty):
    reshape(empty.store, "0.13.0")
    held = await db.get_messages("s")
    with pytest.raises(HermesTuiError, match="no row states"):
        await db.commit_prune("s", held, [stub(message)[1] for message in held])
