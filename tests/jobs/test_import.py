"""import adds what the store lacks, once, and overwrites nothing."""

import json
import random
import shutil
import time

import pytest

from hermes_tui.cli import job_running
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import writer
from hermes_tui.jobs.engine.run import Run
from hermes_tui.jobs.stray_history import proofs
from hermes_tui.store.importing import adding, json_rows
from tests.support import current_hermes, damage, oracle, stray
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
from tests.support.bulk import picture, share_prompt
from tests.support.depth import ROUNDS
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.secrets import KEY, files_with
from tests.support.shapes import RELEASES, reshape


@pytest.fixture
def other(tmp_path):
    return new_home(tmp_path / "other")


def turns(first, count, began=LONG_AGO):
    rows = []
    for number in range(first, first + count):
        rows.append(user(f"note {number}", timestamp=began + 10 * number))
        rows.append(assistant("Noted.", timestamp=began + 10 * number + 1))
    return rows


def texts(rows):
    return [row["content"] for row in rows]


def live(home, session):
    with writing(home) as store:
        return texts(store.live(session))


def sessions_of(home):
    return {session: live(home, session) for (session,) in sql(home, "SELECT id FROM sessions")}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def warning(home):
    health = ask(home, "check")
    assert health["sound"]
    return " ".join(p["summary"] for p in health["problems"] if p["problem"] == "stray_history")


def imported(home, *paths):
    """Also checks that the preview was right, and that a second run adds nothing."""
    plan = ask(home, "import", *paths, "--dry-run")
    receipt = job(home, "import", *paths)
    assert (receipt["rows"], receipt["sessions"]) == (plan["rows"], plan["sessions"])
    after = oracle.everything(home)
    assert job(home, "import", *paths)["rows"] == 0
    assert oracle.everything(home) == after
    oracle.assert_sound(home)
    assert warning(home) == ""
    return plan


def test_a_store_that_hermes_moved_aside_is_named_and_comes_back(empty):
    for number in range(12):
        add_session(empty, f"old{number}", turns(number, 2), title=f"Old {number}")
    before = sessions_of(empty)
    aside = stray.move_store_aside(empty)
    as_found = aside.read_bytes()
    for number in range(2):
        add_session(empty, f"new{number}", turns(0, 1))
    assert f"{aside.name} holds 12 sessions with 48 messages" in warning(empty)
    assert aside.name in output(empty, "diagnose")
    imported(empty)
    assert len(sessions_of(empty)) == 14
    assert before.items() <= sessions_of(empty).items()
    assert aside.read_bytes() == as_found
    job(empty, "files", "clean", "--kind", "store_copies")
    assert not aside.exists()


def test_a_chat_that_went_on_in_the_new_store_keeps_both_of_its_parts(empty):
    add_session(empty, "chat", turns(0, 3), "telegram", session_key="key")
    stray.move_store_aside(empty)
    add_session(empty, "chat", turns(3, 1), "telegram", session_key="key")
    imported(empty)
    assert sessions_of(empty) == {"chat": texts(turns(3, 1)), "chat_imported": texts(turns(0, 3))}
    assert sql(empty, "SELECT id FROM sessions WHERE session_key = 'key'") == [("chat",)]


@pytest.mark.parametrize("replies_have_times", [True, False])
def test_diverted_turns_are_imported_once_and_in_order(empty, replies_have_times):
    add_session(empty, "stored", turns(0, 5))
    for session, first in (("stored", 5), ("unknown", 0)):
        rows = turns(first, 10)
        if not replies_have_times:
            rows[1::2] = [assistant("Noted.", timestamp=None)] * 10
        for unsaved in (2, 8, 20):  # each save that fails writes all that is unsaved
            stray.divert(empty, session, rows[:unsaved])
    assert "2 files hold 2 sessions with 40 messages" in warning(empty)
    imported(empty)
    assert sessions_of(empty) == {"stored": texts(turns(0, 15)), "unknown": texts(turns(0, 10))}
    assert sql(empty, "SELECT message_count FROM sessions ORDER BY id") == [(30,), (20,)]


def test_a_diverted_reply_is_not_taken_for_an_equal_earlier_one(empty):
    *stored, reply = turns(0, 3)
    add_session(empty, "s", stored)
    stray.divert(empty, "s", [reply])
    imported(empty)
    assert live(empty, "s") == texts(turns(0, 3))


def test_diverted_turns_that_hermes_saved_later_in_the_conversation_are_no_stray_history(empty):
    fill(empty)
    stray.divert(empty, "first", turns(3, 1))
    assert warning(empty) == ""


def test_turns_from_the_middle_of_a_session_do_not_go_to_its_end(empty):
    add_session(empty, "s", turns(0, 2) + turns(4, 2))
    stray.divert(empty, "s", turns(2, 2))
    imported(empty)
    assert live(empty, "s") == texts(turns(0, 2) + turns(4, 2))
    assert live(empty, "s_imported") == texts(turns(2, 2))


def test_conversations_that_only_session_logs_hold_come_in(empty):
    rows = [user("ok"), assistant("Noted.", reasoning="hm")] * 2 + tool_round("c1", "done")
    for number in range(30):
        stray.session_log(empty, f"s{number}", rows)
    stray.divert(empty, "s0", [{"role": "session_meta", "platform": "telegram"}, *rows])
    assert "31 files hold 30 sessions with 180 messages" in warning(empty)
    imported(empty)
    assert sessions_of(empty) == {f"s{number}": texts(rows) for number in range(30)}
    times = "SELECT count(DISTINCT timestamp), count(reasoning) FROM messages WHERE session_id = ?"
    assert sql(empty, times, "s1") == [(6, 2)]
    about = "SELECT source, model, system_prompt, started_at FROM sessions WHERE id = 's1'"
    assert sql(empty, about) == [("cli", "some-model", "Be brief.", LONG_AGO)]
    assert job(empty, "files", "clean", "--kind", "session_logs")["files"] == 30


def test_a_log_that_differs_only_in_how_hermes_wrote_it_is_no_stray_history(empty):
    thought = "<REASONING_SCRATCHPAD>hm</REASONING_SCRATCHPAD>\n\n\nYes. "
    add_session(empty, "s", [user(" hi\n"), assistant(thought), assistant(None)], copies=2)
    stray.session_log(empty, "s", [user("hi"), assistant("<think>hm</think>\nYes."), assistant("")])
    assert warning(empty) == ""


@pytest.mark.parametrize("has_main_file", [True, False])
def test_what_only_a_retired_wal_holds_is_imported(empty, has_main_file):
    add_session(empty, "s", turns(0, 2))
    retired = empty.folder / "state.db.retired-wal-20260101-120000-7"
    retired.mkdir()
    shutil.copy(empty.store, retired)
    add = f"""PRAGMA journal_mode = WAL; INSERT INTO messages (session_id, role, content, timestamp)
              VALUES ('s', 'user', 'only in the WAL', {LONG_AGO + 99})"""
    with holder(Home.at(retired), add):
        pass
    if not has_main_file:  # Hermes does not copy one that is over 512 MB
        (retired / "state.db").unlink()
    as_found = files_in(retired)
    assert f"{retired.name}/state.db holds 1 session with 1 message" in warning(empty)
    imported(empty)
    assert live(empty, "s") == [*texts(turns(0, 2)), "only in the WAL"]
    assert files_in(retired) == as_found


@pytest.mark.parametrize("name", ["state-snapshots/2/state.db", "backups/pre-update-2.zip"])
@pytest.mark.parametrize("new_turns", [0, 1, 30])
def test_the_last_restore_point_of_a_store_that_was_zeroed_is_named(empty, name, new_turns):
    add_session(empty, "deleted", turns(0, 1))
    stray.copy_store(empty, "state-snapshots/1/state.db", days_old=9)
    sql(empty, "DELETE FROM messages")
    sql(empty, "DELETE FROM sessions")
    add_session(empty, "s", turns(0, 2))
    stray.copy_store(empty, name, days_old=2)
    stray.move_store_aside(empty).write_bytes(bytes(8192))
    add_session(empty, "new", turns(0, new_turns, time.time() - 999))
    assert f"{name} holds 1 session with 4 messages" in warning(empty)
    imported(empty)
    assert sessions_of(empty).keys() == {"s", "new"}


def test_what_was_deleted_since_a_snapshot_comes_back_only_by_its_path(empty):
    add_session(empty, "deleted", turns(0, 2))
    snapshot = stray.copy_store(empty, "state-snapshots/1/state.db")
    job(empty, "delete", "deleted", "--no-undo")
    assert (warning(empty), job(empty, "import")["rows"]) == ("", 0)
    imported(empty, snapshot.parent)
    assert sessions_of(empty) == {"deleted": texts(turns(0, 2))}


def test_a_session_that_we_deleted_is_not_offered_again_and_its_file_stays(empty):
    add_session(empty, "s", turns(0, 2))
    aside = stray.copy_store(empty, "state.db.malformed-backup-1")
    job(empty, "delete", "s")
    assert warning(empty) == ""
    assert "you deleted it" in job(empty, "import")["skipped"][0]["reason"]
    job(empty, "files", "clean", "--kind", "store_copies")
    assert aside.exists()


def test_what_was_redacted_does_not_come_back_from_an_older_copy(empty):
    add_session(empty, "s", [user("my key is sk-made-up-123"), assistant("Noted."), user("bye")])
    stray.copy_store(empty, "state.db.malformed-backup-1")
    invoke("--home", empty.folder, "redact", "sk-made-up-123", "--yes")
    assert "sk-made-up" not in live(empty, "s")[0]
    assert (warning(empty), job(empty, "import")["rows"]) == ("", 0)


def with_a_key():
    call, result = tool_round("c1", f"it is {KEY}")
    said = [user(f"use {KEY}"), call, result, assistant(f"{KEY} works."), assistant("Noted.")]
    return [row | {"timestamp": LONG_AGO + min(number, 3)} for number, row in enumerate(said)]


@pytest.mark.parametrize("row", [1, 2, 3, 4, 5])
def test_a_redacted_message_does_not_make_its_session_log_stray_history(empty, row):
    add_session(empty, "s", with_a_key())
    stray.session_log(empty, "s", with_a_key())
    job(empty, "redact", "--row", row)
    assert (warning(empty), job(empty, "import")["rows"]) == ("", 0)


@pytest.mark.parametrize("side", ["store", "source"])
def test_a_redact_in_one_of_two_homes_doubles_nothing(empty, other, side):
    for home in (empty, other):
        add_session(home, "s", with_a_key())
        stray.session_log(home, "s", with_a_key())
    with writing(other) as store:
        store.append("s", turns(1, 1))
    job(empty if side == "store" else other, "redact", KEY)
    before = live(empty, "s")
    imported(empty, other.folder)
    assert sessions_of(empty) == {"s": before + texts(turns(1, 1))}


def test_a_session_that_went_on_in_both_homes_does_not_bring_a_redacted_text_back(empty, other):
    add_session(empty, "s", with_a_key() + turns(1, 1))
    add_session(other, "s", with_a_key() + turns(2, 1), title=f"About {KEY}")
    share_prompt(other, "s", f"Use {KEY}.")
    job(empty, "redact", KEY)
    assert "redact it again" in " ".join(imported(empty, other.folder)["warnings"])
    assert (live(empty, "s_imported"), files_with(empty, KEY)) == (texts(turns(2, 1)), [])


def test_a_new_reply_is_not_taken_for_a_redacted_one(empty):
    add_session(empty, "s", [user("go", timestamp=LONG_AGO), assistant("POISON")])
    job(empty, "redact", "--row", 2)
    stray.divert(empty, "s", [user("go", timestamp=time.time()), assistant("New.")])
    imported(empty)
    assert live(empty, "s")[2:] == ["go", "New."]


def test_an_indented_export_keeps_its_id_and_title_and_equal_messages_stay_apart(empty, tmp_path):
    said = [user("go"), assistant("Done."), user("go"), assistant("Done.")]
    session = {"id": "s", "title": "Kept", "started_at": LONG_AGO, "messages": said}
    (tmp_path / "saved.json").write_text(json.dumps(session, indent=2))
    imported(empty, tmp_path / "saved.json")
    assert sql(empty, "SELECT id, title FROM sessions") == [("s", "Kept")]
    assert sql(empty, "SELECT count(DISTINCT timestamp) FROM messages") == [(4,)]


def test_two_homes_with_one_id_or_title_both_survive(empty, other):
    add_session(empty, "same", turns(0, 3), title="Mine")
    add_session(other, "same", turns(0, 1) + turns(7, 1), title="Theirs")
    delegated = json.dumps({"_delegate_from": "same"})
    add_session(other, "child", turns(0, 1), parent_session_id="same", model_config=delegated)
    add_session(other, "titled", turns(0, 1), title="Mine")
    preview = " ".join(imported(empty, other.folder)["warnings"])
    assert "same comes in as same_imported" in preview
    assert "(imported 2)" in preview
    assert live(empty, "same") == texts(turns(0, 3))
    assert live(empty, "same_imported") == live(other, "same")
    assert sql(empty, "SELECT title FROM sessions WHERE id = 'titled'") == [("Mine (imported 2)",)]
    lineage = "SELECT parent_session_id, model_config FROM sessions WHERE id = 'child'"
    assert sql(empty, lineage) == [("same_imported", '{"_delegate_from": "same_imported"}')]


def fill(home):
    """A chain with copies, a shared prompt and usage. The child starts before its parent."""
    add_session(home, "first", turns(0, 3), copies=4, end_reason="compression", input_tokens=77)
    add_session(home, "second", turns(3, 1), parent_session_id="first", started_at=LONG_AGO - 1)
    share_prompt(home, "first", "Be brief.")


def without_ids(home):
    numbered = ("id", "display_order")
    return [{k: v for k, v in row.items() if k not in numbered} for row in oracle.table(home)]


@pytest.mark.parametrize("has_store", [True, False])
def test_a_home_comes_in_as_a_reclaim_would_leave_it(empty, other, has_store):
    fill(other)
    usage = "session_model_usage"
    sql(other, f"CREATE TABLE {usage} (session_id TEXT REFERENCES sessions ON DELETE CASCADE, n)")
    sql(other, f"INSERT INTO {usage} VALUES ('first', 77)")
    sql(other, "PRAGMA journal_mode = WAL")
    as_found = files_in(other.folder)
    if not has_store:
        empty.store.unlink()
        ask(empty, "import", other.folder, "--dry-run")
        assert not empty.store.exists()
    plan = imported(empty, other.folder)
    assert (plan["rows"], "8 messages in 2 sessions" in plan["summary"]) == (14, True)
    assert files_in(other.folder) == as_found
    job(other, "reclaim")
    assert without_ids(empty) == without_ids(other)
    for table in ("sessions", "system_prompts", usage):
        assert sorted(sql(empty, f"SELECT * FROM {table}")) == sorted(
            sql(other, f"SELECT * FROM {table}")
        )
    slots = "SELECT count(*) FROM messages m, messages first WHERE first.id = m.display_order"
    assert sql(empty, f"{slots} AND first.display_identity = m.display_identity") == [(14,)]


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_store_of_any_release_comes_in(empty, other, release):
    fill(other)
    reshape(other.store, release)
    imported(empty, other.store)
    assert sessions_of(empty) == sessions_of(other)


def test_an_older_store_says_what_it_has_no_place_for(empty, other):
    fill(other)
    reshape(empty.store, "0.13.0")
    assert "archived messages" in refusal(empty, "import", other.folder, "--yes")
    older = new_home(empty.folder.parent / "older")
    reshape(older.store, "0.19.0")
    assert "display_metadata" in imported(older, other.folder)["warnings"][0]


def test_what_a_slim_took_from_the_source_comes_along(empty, other):
    rows = [user(picture(1)), assistant("Seen.", reasoning="hm " * 999)]
    add_session(other, "s", rows, system_prompt="Be brief. " * 999)
    before = without_ids(other)
    job(other, "slim", "--include-live")
    assert without_ids(other) != before
    imported(empty, other.folder)
    assert [(row["content"], row["reasoning"]) for row in without_ids(empty)] == [
        (row["content"], row["reasoning"]) for row in before
    ]
    assert sql(empty, "SELECT system_prompt FROM sessions") == [("Be brief. " * 999,)]


def test_a_damaged_store_gives_what_is_left_and_says_what_is_not(empty, other):
    add_session(other, "s", [user(f"{number} " * 200) for number in range(100)])
    damage.zero_three_leaves(other)
    plan = imported(empty, other.store)
    assert f"{100 - plan['rows']} rows of it cannot be read" in plan["warnings"][0]


def test_a_home_whose_hermes_is_running_is_read_as_of_one_moment(empty, other):
    fill(other)
    with holder(other, "PRAGMA journal_mode = WAL; UPDATE sessions SET title = id"):
        imported(empty, other.folder)
    assert sorted(sql(empty, "SELECT title FROM sessions")) == [("first",), ("second",)]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json"])
def test_our_export_comes_in_and_adds_nothing_to_its_own_store(empty, other, tmp_path, name):
    fill(other)
    with writing(other) as store:
        store.append("second", [user(picture(1, 99)), user(b"\xff\x00"), *tool_round("c", "ok")])
    output(other, "export", "first", "second", "-o", tmp_path / name)
    assert job(other, "import", tmp_path / name)["rows"] == 0
    imported(empty, tmp_path / name)
    assert sessions_of(empty) == sessions_of(other)


BAD_FILES = {
    "notes.txt": (b"no store " * 999, "No session can be read"),
    "cut.zip": (b"PK\x03\x04", "No session can be read"),
    "empty.jsonl": (b"", "holds no messages"),
    "settings.json": (b'{"a": 1}', "not a whole session log"),
    "cut.json": (b'[{"session_id": "s", ', "not whole JSON"),
    "cut.jsonl": (b'{"id": "s", "messages": []}\n{"id": "t", "mess', "Entry 2"),
    "odd.jsonl": (b'{"id": "s", "messages": [7]}', "Entry 1"),
    "nameless.jsonl": (b'{"id": null, "messages": []}', "has no id"),
    "count.jsonl": (b'{"id": "s", "input_tokens": "many", "messages": []}', "must be a number"),
    "date.jsonl": (b'{"id": "s", "ended_at": {"day": 1}, "messages": []}', "must be a number"),
    "role.jsonl": (b'{"id": "s", "messages": [{"role": ["user"]}]}', "has no role"),
    "twice.jsonl": (b'{"id": "s", "messages": []}\n' * 2, "has the same session"),
    "large.json": (b"[" + b" " * 20_000 + b"]", "too large"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_file_that_is_no_source_is_refused_with_the_cause(empty, tmp_path, monkeypatch, name):
    monkeypatch.setattr(json_rows, "LARGEST_FILE", 10_000)
    data, cause = BAD_FILES[name]
    (tmp_path / name).write_bytes(data)
    assert cause in refusal(empty, "import", tmp_path / name, "--yes")


def test_a_path_that_is_missing_or_our_own_is_refused(empty, tmp_path):
    assert "does not exist" in refusal(empty, "import", tmp_path / "gone", "--yes")
    assert "does not exist" in refusal(empty, "import", "~no-such-user/old", "--yes")
    assert "holds no state.db" in refusal(empty, "import", tmp_path, "--yes")
    assert "own store" in refusal(empty, "import", empty.folder, "--yes")


def test_a_cut_line_costs_only_itself_and_keeps_the_file(empty):
    path = stray.divert(empty, "s", turns(0, 2))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"role": "us')
    assert "1 entry that cannot be read" in imported(empty)["warnings"][0]
    assert live(empty, "s") == texts(turns(0, 2))


def test_a_session_with_a_tombstone_comes_in_under_a_new_id(empty, other):
    for home in (empty, other):
        add_session(home, "s", turns(0, 1))
    current_hermes.delete(current_hermes.upgrade(empty).store, "s")
    imported(empty, other.folder)
    assert sessions_of(empty) == {"s_imported": texts(turns(0, 1))}


def test_the_preview_warns_of_auto_delete(empty, other):
    fill(other)
    assert "auto-delete" in ask(empty, "import", other.folder, "--dry-run")["warnings"][0]
    empty.config.write_text("sessions:\n  auto_prune: false\n")
    assert ask(empty, "import", other.folder, "--dry-run")["warnings"] == []


def test_undo_takes_out_what_was_added_and_the_warning_returns(empty, monkeypatch):
    monkeypatch.setattr(proofs, "_QUICK_TO_READ", 0)

    def remembered():
        return [problem["problem"] for problem in ask(empty, "diagnose")["health"]]

    add_session(empty, "s", turns(0, 2))
    stray.divert(empty, "s", turns(2, 1))
    stray.session_log(empty, "t", turns(0, 1))
    before = oracle.everything(empty)
    assert remembered() == ["stray_history"]
    job(empty, "import")
    assert remembered() == []
    assert "about" not in output(empty, "undo", "--dry-run").partition("File:")[2].splitlines()[0]
    assert job(empty, "undo")["summary"] == "Took out 4 rows."
    assert (oracle.everything(empty), remembered()) == (before, ["stray_history"])


def test_an_unfinished_undo_says_that_it_took_rows_out(empty, other):
    add_session(other, "ended", turns(0, 1))
    add_session(other, "open", turns(0, 1), ended_at=None)
    job(empty, "import", other.folder)
    with holder(empty):
        assert "Took out 2 rows." in invoke("--home", empty.folder, "undo", "--yes").output


@pytest.mark.parametrize(
    "since", ["went on", "source removed", "source emptied", "ids given out again"]
)
def test_undo_leaves_what_only_the_store_has_now(empty, since):
    path = stray.divert(empty, "s", turns(0, 2))
    job(empty, "import")
    if since == "went on":
        with writing(empty) as store:
            store.append("s", turns(2, 1))
    elif since == "source removed":
        path.unlink()
    elif since == "source emptied":
        path.write_text("")
    else:
        sql(empty, "UPDATE messages SET content = 'another', timestamp = timestamp + 99")
    before = oracle.everything(empty)
    assert "not restored" in invoke("--home", empty.folder, "undo", "--yes").output
    assert oracle.everything(empty) == before


def test_undo_spares_what_the_source_has_since_lost_and_delete_keeps_a_copy(empty, other):
    add_session(other, "s", turns(0, 2))
    job(empty, "import", other.folder)
    job(other, "delete", "s", "--no-undo")
    assert "`hermes-tui delete`" in invoke("--home", empty.folder, "undo", "--yes").output
    assert sessions_of(empty) == {"s": texts(turns(0, 2))}
    job(empty, "delete", "s")
    job(empty, "restore", "s")
    assert sessions_of(empty) == {"s": texts(turns(0, 2))}


@pytest.mark.parametrize("changed", ["store", "source"])
def test_what_changes_after_the_preview_is_left_for_the_next_run(empty, monkeypatch, changed):
    def change_first(*arguments):
        if changed == "source":
            stray.divert(empty, "s", turns(3, 1))
        else:
            with writing(empty) as store:
                store.append("s", turns(2, 1))
        return Run(*arguments)

    add_session(empty, "s", turns(0, 2))
    stray.divert(empty, "s", turns(2, 1))
    with monkeypatch.context() as patch:
        patch.setattr(job_running, "Run", change_first)
        assert "left out 1 session" in refusal(empty, "import", "--yes")
    job(empty, "import")
    assert live(empty, "s") == texts(turns(0, 4 if changed == "source" else 3))


def test_a_session_that_hermes_has_open_gains_nothing(empty):
    add_session(empty, "s", turns(0, 1), ended_at=None)
    stray.divert(empty, "s", turns(1, 1))
    with holder(empty):
        assert "Stop Hermes" in refusal(empty, "import", "--yes")
    assert live(empty, "s") == texts(turns(0, 1))


@pytest.mark.parametrize("rows_done", [2, 8])
def test_an_import_stopped_inside_a_session_is_finished(empty, other, monkeypatch, rows_done):
    def stop_early(conn, undo, addition, plain=adding.add):
        for _, change in zip(range(rows_done), plain(conn, undo, addition), strict=False):
            yield change
        raise OSError("the disk is full")

    fill(other)
    add_session(empty, "first", turns(9, 1))
    with monkeypatch.context() as patch, holder(empty):
        for owner, name, value in [
            (writer, "PACED_WORK", 0),
            (writer, "PAUSE", 0),
            (adding, "RECORD_ROWS", 1),
            (adding, "add", stop_early),
        ]:
            patch.setattr(owner, name, value)
        refusal(empty, "import", other.folder, "--yes")
    assert len(oracle.table(empty)) == 2 + rows_done
    imported(empty, other.folder)
    assert live(empty, "first_imported") == live(other, "first")
    parent = "SELECT parent_session_id FROM sessions WHERE id = 'second'"
    assert sql(empty, parent) == [("first_imported",)]


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_soak_any_mix_of_sources_loses_no_turn_and_moves_no_row(empty, other, seed):
    rng = random.Random(seed)

    def some_turns():
        return [row for n in sorted(rng.sample(range(6), rng.randint(1, 6))) for row in turns(n, 1)]

    stored, diverted, elsewhere = some_turns(), some_turns(), some_turns()
    add_session(empty, "s", stored, copies=rng.randrange(3))
    add_session(other, "s", elsewhere, copies=rng.randrange(3))
    sources = [other.store, stray.divert(empty, "s", diverted)]
    before = oracle.everything(empty)
    imported(empty, *rng.sample(sources, 2))
    assert oracle.table(empty)[: len(before["messages"])] == before["messages"]
    conversations = sessions_of(empty).values()
    assert {text for rows in conversations for text in rows} == set(
        texts(stored + diverted + elsewhere)
    )
    for rows in conversations:
        assert rows[::2] == sorted(set(rows[::2]))
        assert rows[1::2] == ["Noted."] * len(rows[::2])
    job(empty, "undo")
    assert oracle.everything(empty) == before
