"""A delete that is interrupted, and its undo when something is in the way."""

import os
import sqlite3
from contextlib import closing

import pytest

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer as writer_module
from tests.support import oracle
from tests.support.building import add_session, new_home, sql, talk, user, writing
from tests.support.bulk import add_bulk
from tests.support.platforms import not_on_windows
from tests.support.running import ask, holder, invoke, job, output, refusal


@pytest.fixture
def work(empty):
    add_session(
        empty, "work", [user(f"message {number}") for number in range(900)], title="Scratch work"
    )
    return empty


def delete_paced(home, monkeypatch, between, *arguments):
    """Deletes one part, and then calls `between` with the connection."""
    transaction = writer_module.Writer._transaction

    def one_part(writer, conn, waiting):
        transaction(writer, conn, waiting)
        between(conn)

    with monkeypatch.context() as patch, holder(home):
        patch.setattr(writer_module, "PAUSE", 0)
        patch.setattr(writer_module, "PACED_WORK", 0)
        patch.setattr(writer_module.Writer, "_transaction", one_part)
        return invoke("--home", home.folder, "sessions", "delete", *arguments, "--yes")


def interrupt_delete(home, monkeypatch, *arguments):
    def fail(_):
        raise StoreError("Interrupted.")

    assert delete_paced(home, monkeypatch, fail, *arguments).exit_code == 1
    assert len([row for row in oracle.table(home) if row["session_id"] == "work"]) == 700
    return ask(home, "undo", "--list")[0]["name"]


def unpacked(home, name):
    target = Home.at(home.folder / "unpacked")
    before = home.store.read_bytes()
    receipt = job(home, "undo", name, "--into", target.folder)
    assert (home.store.read_bytes(), receipt["rows"]) == (before, len(oracle.table(target)))
    oracle.assert_sound(target)
    return target


def test_rows_whose_ids_a_new_store_has_used_come_back_under_new_ones(work, tmp_path):
    before = oracle.everything(work)
    work.transcripts.mkdir()
    (work.transcripts / "work.jsonl").write_text("a transcript")
    name = job(work, "sessions", "delete", "work")["undo_name"]
    new_home(tmp_path / "afresh").store.replace(work.store)
    add_session(work, "new", [user("hello")])
    assert job(work, "undo")["summary"] == "Restored 1 session, with 900 rows."
    said = [row["content"] for row in oracle.table(work)]
    assert said == ["hello", *(row["content"] for row in before["messages"])]
    assert sql(work, "SELECT message_count FROM sessions WHERE id = 'work'") == [(900,)]
    oracle.assert_sound(work)
    assert job(work, "undo", name)["rows"] == 0
    target = unpacked(work, name)
    assert oracle.everything(target) == before
    assert (target.transcripts / "work.jsonl").read_text() == "a transcript"


def test_half_a_session_that_cannot_go_back_can_be_unpacked(work, monkeypatch):
    before = oracle.table(work)
    name = interrupt_delete(work, monkeypatch, "work")
    sql(work, "UPDATE messages SET active = 0")
    assert f"undo {name} --into" in refusal(work, "undo", "--yes")
    assert "partly undone" in output(work, "undo", "--list")
    assert "only copy" in output(work, "undo", name, "--discard", "--dry-run")
    assert f"undo {name}" in job(work, "undo")["notes"][0]
    assert oracle.table(unpacked(work, name)) == before[:200]


def test_only_a_delete_is_unpacked_and_only_into_a_new_folder(home, tmp_path):
    reclaim, delete = (
        job(home, "sessions", *words)["undo_name"] for words in (["reclaim"], ["delete", "big"])
    )
    assert "not from a delete" in refusal(
        home, "undo", reclaim, "--into", tmp_path / "new", "--yes"
    )
    assert "not empty" in refusal(home, "undo", delete, "--into", home.folder, "--yes")


@pytest.mark.parametrize("newest_first", [True, False])
def test_either_file_of_a_delete_that_took_two_runs_restores_it_all(
    work, monkeypatch, newest_first
):
    before = oracle.everything(work)
    first = interrupt_delete(work, monkeypatch, "work")
    second = job(work, "sessions", "delete", "work")["undo_name"]
    assert oracle.everything(unpacked(work, second if newest_first else first)) == before
    for name in sorted([first, second], reverse=newest_first):
        job(work, "undo", name)
        assert oracle.everything(work) == before
    assert "only copy" not in output(work, "undo", first, "--discard", "--dry-run")


def test_a_session_resumed_in_mid_delete_is_said_to_be_partly_deleted(work, monkeypatch):
    result = delete_paced(
        work, monkeypatch, lambda conn: conn.execute("UPDATE sessions SET ended_at = NULL"), "work"
    )
    assert "left partly deleted" in result.output
    assert job(work, "undo")["rows"] == 200


def test_finishing_a_delete_spares_a_session_that_has_been_renamed(work, monkeypatch):
    add_session(work, "zz", [user("keep me")], title="Scratch too")
    sql(work, "UPDATE sessions SET rowid = -1 WHERE id = 'zz'")  # so that its turn comes last
    interrupt_delete(work, monkeypatch, "--title", "scratch")
    sql(work, "UPDATE sessions SET title = 'Thesis' WHERE id = 'zz'")
    job(work, "sessions", "delete", "--title", "scratch")
    assert [row["id"] for row in oracle.table(work, "sessions")] == ["zz"]


@pytest.mark.parametrize("order", [("start", "rest"), ("rest", "start")])
def test_a_chain_is_joined_again_when_its_deletes_are_undone_oldest_first(empty, order):
    add_session(empty, "start", talk(2), end_reason="compression")
    add_session(empty, "rest", talk(2), parent_session_id="start")
    before = oracle.everything(empty)
    for name in [job(empty, "sessions", "delete", session)["undo_name"] for session in order]:
        job(empty, "undo", name)
    assert oracle.everything(empty) == before


def test_a_dependent_row_whose_key_is_taken_does_not_hold_the_session_back(work):
    columns = "topic PRIMARY KEY, session_id REFERENCES sessions (id) ON DELETE CASCADE"
    sql(work, f"CREATE TABLE telegram_dm_topic_bindings ({columns})")
    sql(work, "INSERT INTO telegram_dm_topic_bindings VALUES (7, 'work')")
    job(work, "sessions", "delete", "work")
    add_session(work, "new", [])
    sql(work, "INSERT INTO telegram_dm_topic_bindings VALUES (7, 'new')")
    receipt = job(work, "undo")
    assert (receipt["rows"], sql(work, "SELECT session_id FROM telegram_dm_topic_bindings")) == (
        900,
        [("new",)],
    )
    assert "without its row in telegram_dm_topic_bindings" in receipt["skipped"][0]["reason"]


@not_on_windows("there, a name cannot be any bytes")
def test_files_that_are_not_this_stores_stay(work):
    work.transcripts.mkdir()
    own, odd = (
        work.transcripts / "work.jsonl",
        work.transcripts / os.fsdecode(b"request_dump_work_\xff.json"),
    )
    own.touch()
    odd.touch()
    (trial := work.folder / "trial.db").write_bytes(work.store.read_bytes())
    assert invoke("--db", trial, "sessions", "delete", "work", "--yes").exit_code == 0
    assert own.exists()
    job(work, "sessions", "delete", "work")
    assert list(work.transcripts.iterdir()) == [odd]


@pytest.mark.parametrize(
    "damage", ["DELETE FROM about", "UPDATE records SET kind = 'x' WHERE id = 1"]
)
def test_a_damaged_undo_file_is_refused_before_any_write(work, damage):
    job(work, "sessions", "delete", "work")
    with closing(sqlite3.connect(next(work.undo_folder.iterdir()))) as file, file:
        file.execute(damage)
    assert "is damaged" in refusal(work, "undo", "--yes")
    assert oracle.table(work) == []


def test_half_a_session_comes_back_under_a_message_that_was_added_since(work, monkeypatch):
    before = oracle.table(work)
    interrupt_delete(work, monkeypatch, "work")
    with writing(work) as writer:
        writer.append("work", [user("added since")])
    assert job(work, "undo")["skipped"] == []
    assert oracle.table(work)[:-1] == before


@pytest.mark.parametrize("line", ["delete big", "reclaim", "slim", "clean-up"])
def test_no_vacuum_leaves_the_pages_in_the_file(home, line):
    add_bulk(home)
    assert job(home, "sessions", *line.split(), "--no-vacuum")["rows"]
    assert sql(home, "PRAGMA freelist_count") != [(0,)]


def test_large_values_come_back_with_their_bytes_and_their_type(work):
    large = b"a NUL \x00 and a stray byte \xff " * 50_000
    sql(
        work,
        "UPDATE messages SET api_content = CAST(?1 AS TEXT), reasoning = ?1 WHERE id = 5",
        large,
    )
    stored = """SELECT typeof(api_content), CAST(api_content AS BLOB), typeof(reasoning), reasoning
        FROM messages"""
    job(work, "sessions", "delete", "work")
    job(work, "undo")
    assert sql(work, f"{stored} WHERE id = 5") == [("text", large, "blob", large)]


@pytest.mark.parametrize(
    "commands",
    [["restore start rest"], ["restore start", "restore rest"], ["restore start", "undo"]],
    ids=str,
)
def test_a_child_that_was_deleted_after_its_parent_gets_that_parent_again(empty, commands):
    add_session(empty, "start", talk(2))
    add_session(empty, "rest", talk(2), parent_session_id="start")
    job(empty, "delete", "start")
    job(empty, "delete", "rest")
    for command in commands:
        job(empty, *command.split())
    assert sql(empty, "SELECT parent_session_id FROM sessions WHERE id = 'rest'") == [("start",)]
