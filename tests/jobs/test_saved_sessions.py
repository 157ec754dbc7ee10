"""Sessions that were kept or deleted: in parts, in versions, and gone for good."""

import json
import random
import re
import sqlite3
from contextlib import closing, contextmanager

import pytest

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.store.ours import undo_file
from hermes_tui.units import parse_size
from tests.support import current_hermes, oracle
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    new_home,
    sql,
    user,
    writing,
)
from tests.support.bulk import add_bulk
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.secrets import files_with
from tests.support.shapes import reshape


@pytest.fixture
def work(empty):
    add_session(empty, "work", [user(f"message {number}") for number in range(900)], title="Work")
    return empty


def hermes_deletes(home, session="work"):
    sql(home, "DELETE FROM messages WHERE session_id = ?", session)
    sql(home, "DELETE FROM sessions WHERE id = ?", session)


def said(home, session="work"):
    return [row["content"] for row in oracle.table(home) if row["session_id"] == session]


def exported(home, *names):
    lines = output(home, "export", *names, "--json").splitlines()
    return [json.loads(line) | {"row_id": 0} for line in lines]


@contextmanager
def stopping_at(monkeypatch, home, rows):
    """The job fails after the first commit that leaves the store with that many rows."""
    transaction = writer_module.Writer._transaction

    def then_stop(writer, conn, waiting):
        transaction(writer, conn, waiting)
        if conn.one("SELECT count(*) FROM messages") == rows:
            raise StoreError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(writer_module, "LONE_WORK", 0)
        patch.setattr(writer_module.Writer, "_transaction", then_stop)
        yield
    assert len(oracle.table(home)) == rows


@pytest.mark.parametrize("in_between", [[], ["keep", "work"], ["delete", "work"]], ids=str)
def test_a_restore_that_was_stopped_is_finished(work, monkeypatch, in_between):
    before = oracle.everything(work)
    job(work, "keep", "work")
    hermes_deletes(work)
    with stopping_at(monkeypatch, work, 300):
        refusal(work, "restore", "work", "--yes")
    assert [(entry["state"], entry["rows"]) for entry in ask(work, "cold")] == [("deleted", 900)]
    assert len(exported(work, "work")) == 900
    if in_between:
        job(work, *in_between)
        hermes_deletes(work)
    assert "Restored 1 session" in job(work, "restore", "work")["summary"]
    assert oracle.everything(work) == before


def test_a_part_that_was_kept_again_does_not_shadow_the_whole(work, monkeypatch):
    before = said(work)
    job(work, "keep", "work")
    hermes_deletes(work)
    with stopping_at(monkeypatch, work, 300):
        refusal(work, "restore", "work", "--yes")
    with writing(work) as writer:
        writer.append("work", [user("added since")])
    assert job(work, "keep", "work")["rows"] == 301
    hermes_deletes(work)
    job(work, "restore", "work")
    assert said(work) == [*before, "added since"]


@pytest.mark.parametrize("is_run_again", [True, False])
def test_a_delete_that_was_stopped_is_restored_from_all_its_files(work, monkeypatch, is_run_again):
    before = oracle.everything(work)
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    monkeypatch.setattr(writer_module, "PACED_WORK", 0)
    with holder(work), stopping_at(monkeypatch, work, 500):
        refusal(work, "delete", "work", "--yes")
    if is_run_again:
        job(work, "delete", "work")
    assert job(work, "restore", "work")["rows"] == (900 if is_run_again else 400)
    assert oracle.everything(work) == before


@pytest.mark.parametrize("how", ["in place", "the last row", "every row"])
def test_keep_sees_a_change_that_leaves_the_count_as_it_was(empty, how):
    rows = [user("q"), assistant("the old answer")]
    add_session(empty, "work", rows)
    job(empty, "keep", "work")
    assert job(empty, "keep", "work")["rows"] == 0
    if how == "in place":
        sql(empty, "UPDATE messages SET content = 'the new answer' WHERE id = 2")
    else:
        kept = 1 if how == "the last row" else 0
        sql(empty, "DELETE FROM messages WHERE id > ?", kept)
        with writing(empty) as writer:
            writer.append("work", [user("q"), assistant("the new answer")][kept:])
    job(empty, "keep", "work")
    hermes_deletes(empty)
    job(empty, "restore", "work")
    assert said(empty) == ["q", "the new answer"]


def test_what_no_longer_fits_the_store_is_refused_and_can_be_unpacked(work, tmp_path):
    before = said(work)
    job(work, "keep", "work")
    sql(work, "DELETE FROM messages WHERE id BETWEEN 100 AND 149")
    advice = refusal(work, "restore", "work", "--yes")
    assert "lacks 50 saved messages" in advice
    name = re.search(r"undo\s+(\S+)\s+--into", advice)[1]
    job(work, "undo", name, "--into", tmp_path / "new")
    assert said(Home.at(tmp_path / "new")) == before


def test_cold_lists_a_deleted_session_whose_id_has_other_messages_now(work, tmp_path):
    before = said(work)
    snapshot = work.store.read_bytes()
    job(work, "delete", "work")
    work.store.write_bytes(snapshot)
    assert ask(work, "cold") == []

    sql(work, "UPDATE messages SET content = 'another text' WHERE id = 1")
    assert [entry["state"] for entry in ask(work, "cold")] == ["deleted"]
    advice = refusal(work, "restore", "work", "--yes")
    job(work, "undo", re.search(r"undo\s+(\S+)\s+--into", advice)[1], "--into", tmp_path / "new")
    assert said(Home.at(tmp_path / "new")) == before


@pytest.mark.parametrize("is_back", [False, True])
@pytest.mark.parametrize("which", ["min", "max"])
def test_a_damaged_record_hides_no_session_from_cold(work, which, is_back):
    add_session(work, "other", [user("hello")])
    snapshot = work.store.read_bytes()
    job(work, "delete", "work", "other")
    if is_back:
        work.store.write_bytes(snapshot)
        sql(work, "DELETE FROM messages WHERE session_id = 'other'")
    (path,) = work.undo_folder.glob("*.undo")
    with closing(sqlite3.connect(path)) as file, file:
        record = f"SELECT {which}(id) FROM records WHERE key = 'work' AND rows"
        file.execute(f"UPDATE records SET payload = substr(payload, 1, 9) WHERE id = ({record})")
    assert {entry["id"] for entry in ask(work, "cold")} == {"work", "other"}
    assert "damaged" in refusal(work, "restore", "work", "--yes")


def test_keep_saves_the_transcript_that_hermes_deletes_with_the_session(work):
    work.transcripts.mkdir(exist_ok=True)
    transcript = work.transcripts / "work.jsonl"
    text = '{"role": "user", "content": "said while the store was locked"}\n'
    transcript.write_text(text)
    job(work, "keep", "work")
    hermes_deletes(work)
    transcript.unlink()
    job(work, "restore", "work")
    assert transcript.read_text() == text

    job(work, "delete", "work", "--no-undo")
    job(work, "cold", "--discard", "work")
    assert list(work.our_folder.rglob("*.undo")) == []


def test_a_restore_under_new_ids_can_be_stopped_and_finished(work, monkeypatch, tmp_path):
    before = said(work)
    job(work, "keep", "work")
    new_home(tmp_path / "afresh").store.replace(work.store)
    add_session(work, "new", [user("hello")])
    with stopping_at(monkeypatch, work, 401):
        refusal(work, "restore", "work", "--yes")
    assert job(work, "restore", "work")["rows"] == 500
    assert (said(work), said(work, "new")) == (before, ["hello"])
    assert job(work, "restore", "work")["summary"] == "Nothing to restore."
    oracle.assert_sound(work)


def test_a_session_with_a_tombstone_comes_back_under_a_new_id(home):
    add_bulk(home)
    before = exported(home, "big")
    job(home, "slim", "big", "--include-live")
    job(home, "keep", "big")
    current_hermes.upgrade(home)
    current_hermes.delete(home.store, "big")
    assert "has the new id big_restored" in job(home, "restore", "big")["notes"][0]
    assert exported(home, "big_restored") == [
        row | {"session_id": "big_restored"} for row in before
    ]
    assert "deleted" not in output(home, "cold")
    assert not sql(home, "SELECT 1 FROM messages WHERE session_id = 'big'")


def test_a_restore_whose_rows_do_not_arrive_is_not_called_restored(work, monkeypatch):
    job(work, "delete", "work")
    monkeypatch.setattr("hermes_tui.store.tables.row_edits.put_back", lambda *_: None)
    result = invoke("--home", work.folder, "restore", "work", "--yes")
    assert (result.exit_code, "Restored" in result.output) == (1, False)


def test_a_new_home_and_an_export_have_what_was_slimmed_before_the_delete(home, tmp_path):
    add_bulk(home)
    rows = [row for row in oracle.table(home) if row["session_id"] == "big"]
    before = exported(home, "middle", "big")
    job(home, "slim", "--include-live")
    name = job(home, "delete", "big")["undo_name"]
    assert exported(home, "middle", "bi") == before
    job(home, "undo", name, "--into", tmp_path / "new")
    unpacked = Home.at(tmp_path / "new")
    assert oracle.table(unpacked) == rows
    assert len(oracle.table(unpacked, "system_prompts")) == 1


@pytest.mark.parametrize("earlier", ["keep", "slim --include-live", "delete"])
def test_gone_for_good_is_said_only_once_it_is_true(empty, earlier):
    for session in ("secret", "other"):
        rows = [user(f"{session} question"), assistant("a", reasoning=f"{session} thought")]
        add_session(empty, session, rows, system_prompt=f"{session} prompt")
    others = exported(empty, "other")
    assert "gone for good" in output(empty, "delete", "secret", "--no-undo", "--dry-run")
    job(empty, *earlier.split(), "secret", "other")
    if earlier == "delete":
        job(empty, "restore", "secret")
    assert "for good" not in output(empty, "delete", "secret", "--no-undo", "--dry-run")
    receipt = job(empty, "delete", "secret", "--no-undo")
    assert "cold --discard secret" in receipt["notes"][-1]
    assert "secret" in [entry["id"] for entry in ask(empty, "cold")]
    assert files_with(empty, "secret") != []
    if earlier.startswith("slim"):
        assert "only what a slim took" in refusal(empty, "restore", "secret", "--yes")

    assert "for good" in job(empty, "cold", "--discard", "secret")["summary"]
    assert files_with(empty, "secret") == []
    assert "Neither the store nor" in refusal(empty, "restore", "secret", "--yes")
    job(empty, "restore", "other")
    assert exported(empty, "other") == others


def test_discard_does_not_say_for_good_beside_a_file_that_it_cannot_read(work):
    job(work, "delete", "work")
    (work.undo_folder / "old.undo").write_bytes(b"noise" * 999)
    result = invoke("--home", work.folder, "cold", "--discard", "work", "--yes")
    assert (result.exit_code, "old.undo" in result.stderr) == (1, True)
    assert "for good" not in result.stdout.splitlines()[0]


def warnings_of(home, *command):
    return " ".join(ask(home, *command, "--dry-run")["warnings"])


def test_discarding_an_undo_file_warns_exactly_when_it_is_the_only_copy(work):
    discard = ["undo", job(work, "delete", "work")["undo_name"], "--discard"]
    assert "only copy of messages of “Work”" in warnings_of(work, *discard)
    job(work, "undo")
    assert warnings_of(work, *discard) == ""
    sql(work, "DELETE FROM messages WHERE content = 'message 7'")
    assert "only copy" in warnings_of(work, *discard)
    hermes_deletes(work)
    assert [item["id"] for item in ask(work, *discard, "--dry-run")["items"]] == ["work"]
    job(work, "restore", "work")
    job(work, "keep", "work")
    hermes_deletes(work)
    assert warnings_of(work, *discard) == ""


@pytest.mark.parametrize("spoiled", ["the store", "the undo file"])
def test_discarding_an_undo_file_warns_where_nothing_can_be_compared(work, spoiled):
    name = job(work, "delete", "work")["undo_name"]
    job(work, "undo")
    path = work.store if spoiled == "the store" else work.undo_folder / f"{name}.undo"
    path.write_bytes(b"noise" * 999)
    assert "may hold the only copy" in warnings_of(work, "undo", name, "--discard")
    job(work, "undo", name, "--discard")
    assert list(work.undo_folder.iterdir()) == []


def test_discarding_the_copy_of_a_session_that_was_cleared_since_warns(work):
    job(work, "keep", "work")
    assert warnings_of(work, "cold", "--discard", "work") == ""
    sql(work, "DELETE FROM messages")
    with writing(work) as writer:
        writer.append("work", [user("a fresh start")])
    assert "only copy" in warnings_of(work, "cold", "--discard", "work")


def test_a_restore_that_was_stopped_does_not_say_restored(work, monkeypatch):
    job(work, "keep", "work")
    hermes_deletes(work)
    with stopping_at(monkeypatch, work, 300):
        result = invoke("--home", work.folder, "restore", "work", "--yes")
    assert "Stopped. Put 300 rows back." in result.output


@pytest.mark.parametrize("words", [["--discard"], ["work"]])
def test_discard_and_its_ids_go_together(work, words):
    assert "--discard" in refusal(work, "cold", *words, code=2)


def test_an_undo_that_must_leave_an_open_session_fails_and_says_how_to_finish(home, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    sql(home, "UPDATE sessions SET source = 'cli' WHERE id = 'open'")
    before = oracle.everything(home)
    name = job(home, "reclaim")["undo_name"]
    with holder(home):
        advice = refusal(home, "undo", "--yes")
    assert f"Stop Hermes, and then run `hermes-tui undo {name}` again" in " ".join(advice.split())
    assert oracle.everything(home) != before
    assert job(home, "undo", name)["finished"]
    assert oracle.everything(home) == before


@pytest.mark.parametrize("release", ["0.22.2", "0.19.0"])
def test_the_disk_that_an_undo_asks_for_is_enough(empty, monkeypatch, release):
    """With text that is in both indexes, and in which few words come twice."""
    reshape(empty.store, release)
    rng = random.Random(1)
    rows = [user(" ".join(rng.randbytes(4).hex() for _ in range(400))) for _ in range(30)]
    add_session(empty, "work", rows, started_at=LONG_AGO, copies=6)
    job(empty, "reclaim")
    monkeypatch.setattr("hermes_tui.jobs.engine.disk_space.MARGIN", 0)
    asked_for = re.search(r"Disk needed:\s+([\d.]+ \w+)", output(empty, "undo", "--dry-run"))[1]
    before = empty.store.stat().st_size
    job(empty, "undo")
    growth = empty.store.stat().st_size - before
    assert 2 * growth <= parse_size(asked_for)  # once in the file, and once in its log


def test_undo_files_are_synced_as_fully_as_the_cold_file(work):
    job(work, "delete", "work")
    with undo_file.writing(next(work.undo_folder.iterdir())) as conn:
        settings = [
            conn.execute(f"PRAGMA {name}").fetchone() for name in ("synchronous", "fullfsync")
        ]
    assert settings == [(3,), (1,)]
