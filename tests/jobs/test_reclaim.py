import os
import random
import shutil
import stat
from unittest.mock import AsyncMock

import pytest

from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.jobs.engine.steps import ReturnSpace
from hermes_tui.jobs.shrink import reclaim
from hermes_tui.store.copies import walk
from hermes_tui.store.tables import row_edits
from tests.support import oracle
from tests.support.building import add_session, assistant, sql, talk, tool_round, user, writing
from tests.support.damage import add_disguised_trigger
from tests.support.depth import ROUNDS
from tests.support.histories import History
from tests.support.running import ask, holder, job, refusal
from tests.support.shapes import INDEXES, RELEASES, reshape


@pytest.fixture(params=["rebuilding the indexes", "through the triggers"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(reclaim, "_REBUILD_FROM", 0 if "rebuilding" in request.param else 2)


def assert_lossless_and_reversible(home):
    before, shown, doomed = oracle.everything(home), oracle.shown(home), oracle.redundant(home)
    receipt = job(home, "sessions", "reclaim")
    assert receipt["rows"] == len(doomed)
    assert oracle.everything(home) == before | {
        "messages": [r for r in before["messages"] if r["id"] not in doomed]
    }
    assert oracle.shown(home) == shown
    oracle.assert_sound(home)
    assert job(home, "sessions", "reclaim")["rows"] == 0
    assert job(home, "undo")["rows"] == len(doomed)
    assert oracle.everything(home) == before
    oracle.assert_sound(home)
    return receipt


@pytest.mark.parametrize("release", RELEASES[:-1])
def test_exactly_the_redundant_rows_go_and_come_back(home, release, either_way):
    reshape(home.store, release)
    mode, inode, plan = (
        sql(home, "PRAGMA journal_mode"),
        home.store.stat().st_ino,
        ask(home, "sessions", "reclaim", "--dry-run"),
    )
    receipt = assert_lossless_and_reversible(home)
    assert plan["rows"] == receipt["rows"] > 400
    assert plan["bytes_after"] == pytest.approx(receipt["bytes_after"], rel=0.15)
    assert receipt["undo_bytes"] * 10 < receipt["bytes_before"] - receipt["bytes_after"]
    assert (sql(home, "PRAGMA journal_mode"), home.store.stat().st_ino) == (mode, inode)


@pytest.mark.parametrize("seed", range(5 * ROUNDS))
def test_random_histories_lose_nothing(empty, seed, either_way):
    with writing(empty) as writer:
        History(writer, empty.store, "s", random.Random(seed)).play(40)
    assert assert_lossless_and_reversible(empty)["rows"]


def test_calls_with_no_content_all_survive(empty):
    add_session(
        empty, "s", [tool_round(f"c{n}", "")[0] | {"timestamp": 5.0} for n in range(30)], copies=5
    )
    assert assert_lossless_and_reversible(empty)["rows"] == 30 * 4


def test_undone_turns_stay(empty):
    add_session(empty, "s", [user(f"message {n}") for n in range(50)])
    with writing(empty) as writer:
        for _ in range(
            10
        ):  # a rewind as older releases make it: withdraw everything, and copy what stays
            live = writer.live("s")
            writer.compact("s", live[:-1], tail=len(live))
    assert_lossless_and_reversible(empty)
    job(empty, "sessions", "reclaim")
    withdrawn = {row["content"] for row in oracle.table(empty) if oracle.state(row) == "withdrawn"}
    assert withdrawn == {f"message {n}" for n in range(40, 50)}


def test_a_reaction_that_only_a_middle_copy_has_keeps_it(empty):
    add_session(empty, "s", [assistant("hi")], copies=4)
    with writing(empty) as writer:
        writer.react("s", 3, "👍")
    job(empty, "sessions", "reclaim")
    assert [row["id"] for row in oracle.table(empty)] == [1, 3, 5]


def test_only_the_named_sessions_are_reclaimed(home):
    before = oracle.usage(home)
    assert job(home, "sessions", "reclaim", "mid")["rows"] == before["middle"]["redundant"]["rows"]
    assert oracle.usage(home)["big"] == before["big"]


def test_beside_a_holder_sessions_in_use_are_skipped_and_the_file_keeps_its_size(home, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    sql(home, "INSERT INTO compression_locks VALUES ('middle', 'pid=1', 0, 9e9)")
    sql(home, "UPDATE sessions SET source = 'cli' WHERE id = 'open'")
    shown = oracle.shown(home)
    with holder(home):
        receipt = job(home, "sessions", "reclaim")
    assert {skip["session_id"] for skip in receipt["skipped"]} == {"middle", "open"}
    assert receipt["bytes_after"] >= receipt["bytes_before"]
    assert "keeps its size for now" in receipt["notes"][0]
    assert (oracle.usage(home)["big"]["redundant"]["rows"], oracle.shown(home)) == (0, shown)
    assert job(home, "sessions", "optimize")["bytes_after"] < receipt["bytes_before"] * 0.8


@pytest.mark.parametrize(
    "sabotage",
    [
        "DELETE FROM messages WHERE session_id = 'big' AND active = 1",
        "UPDATE messages SET reasoning = 'changed' WHERE session_id = 'big'",
    ],
)
def test_the_check_rolls_back_what_a_changed_trigger_spoils(home, sabotage, either_way):
    add_disguised_trigger(home, "AFTER DELETE ON messages WHEN old.session_id = 'big'", sabotage)
    shown, usage = oracle.shown(home), oracle.usage(home)
    assert "rolled back" in refusal(home, "sessions", "reclaim", "--yes")
    assert (oracle.shown(home), oracle.usage(home)["big"]) == (shown, usage["big"])
    assert oracle.usage(home)["middle"]["redundant"]["rows"] == 0
    oracle.assert_sound(home)


def test_the_check_does_not_trust_the_rule(empty, monkeypatch):
    def keep_only_the_newest(rows, **_):
        for row in rows:
            row.first_copy, row.equal = rows[0].id, 0 if row is rows[-1] else rows[-1].id

    add_session(empty, "s", talk(4), copies=3)
    monkeypatch.setattr(walk, "judge", keep_only_the_newest)
    monkeypatch.setattr(walk, "_judge_pattern", walk._judge_pattern.__wrapped__)  # past its cache
    before = oracle.everything(empty)
    assert "the history would have changed" in refusal(empty, "sessions", "reclaim", "--yes")
    assert oracle.everything(empty) == before


def test_undo_works_after_more_was_written(home):
    before = {row["id"] for row in oracle.table(home)}
    job(home, "sessions", "reclaim")
    with writing(home) as writer:
        writer.append("big", talk(4, 99))
        writer.compact("big", writer.live("big"))
    shown = oracle.shown(home)
    assert job(home, "undo")["skipped"] == []
    assert before < {row["id"] for row in oracle.table(home)}
    assert oracle.shown(home) == shown


@pytest.mark.parametrize(
    "clearing", ["DELETE FROM messages", "UPDATE messages SET active = 0, compacted = 0"]
)
def test_undo_never_revives_a_cleared_conversation(home, clearing):
    job(home, "sessions", "reclaim")
    sql(home, f"{clearing} WHERE session_id = 'big'")
    assert [skip["session_id"] for skip in job(home, "undo")["skipped"]] == ["big"]
    assert oracle.usage(home)["big"]["archived"]["rows"] == 0


def test_undo_first_merges_away_the_delete_markers_of_a_stopped_job(home, monkeypatch):
    """Left there, they become ghost entries when two SQLite releases share the store."""
    segments = []

    def put_back(conn, *rest, plain=row_edits.put_back):
        segments.append(
            [conn.one(f"SELECT count(DISTINCT segid) FROM {index}_idx") for index in INDEXES]
        )
        plain(conn, *rest)

    monkeypatch.setattr(reclaim, "_REBUILD_FROM", 2)
    monkeypatch.setattr(ReturnSpace, "run", AsyncMock())
    monkeypatch.setattr(row_edits, "put_back", put_back)
    job(home, "sessions", "reclaim")
    job(home, "undo")
    assert segments[0] == [1, 1]


def test_undoing_twice_doubles_nothing(home):
    before = oracle.everything(home)
    name = job(home, "sessions", "reclaim")["undo_name"]
    job(home, "undo")
    assert job(home, "undo")["summary"] == "Nothing to undo."
    assert job(home, "undo", name)["rows"] == 0
    assert oracle.everything(home) == before


def test_undo_files_are_private_listed_and_discarded(home):
    assert job(home, "sessions", "reclaim", "open", "--no-undo")["undo_bytes"] == 0
    receipt = job(home, "sessions", "reclaim")
    (path,) = home.undo_folder.iterdir()
    assert os.name != "posix" or stat.S_IMODE(path.stat().st_mode) == 0o600
    (entry,) = ask(home, "undo", "--list")
    assert (entry["name"], entry["rows"], entry["bytes"]) == (
        path.stem,
        receipt["rows"],
        path.stat().st_size,
    )
    assert "no undo file" in refusal(home, "undo", "--discard", "../../state.db", "--yes")
    job(home, "undo", "--discard", path.stem)
    assert ask(home, "undo", "--list") == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE records SET payload = substr(payload, 1, 40) WHERE id = 1", "fails its checksum"),
        ("PRAGMA user_version = 99", "newer hermes-tui"),
        ("PRAGMA application_id = 1", "not an undo file"),
    ],
)
def test_a_bad_undo_file_is_refused_before_any_write(home, statement, cause):
    job(home, "sessions", "reclaim")
    sql(home.around(next(home.undo_folder.iterdir())), statement)
    before = oracle.everything(home)
    assert cause in refusal(home, "undo", "--yes")
    assert oracle.everything(home) == before


def test_an_undo_file_puts_nothing_into_an_unrelated_store(home, demo):
    job(home, "sessions", "reclaim")
    shutil.copytree(home.undo_folder, demo.undo_folder)
    job(demo, "sessions", "reclaim", "--no-undo")
    before = oracle.everything(demo)
    assert job(demo, "undo")["rows"] == 0
    assert oracle.everything(demo) == before
