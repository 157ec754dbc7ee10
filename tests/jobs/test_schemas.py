"""Stores with more in them than we know."""

import pytest

from hermes_tui import SessionDB
from hermes_tui.cli import job_running
from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine import planning
from hermes_tui.jobs.engine.run import Run
from hermes_tui.store.hermes.layouts import SEARCH_INDEXES, triggers_of
from tests.jobs.test_health import checked
from tests.support import current_hermes, oracle
from tests.support.building import add_session, assistant, sql, user, writing
from tests.support.damage import add_disguised_trigger, run_script
from tests.support.running import ask, invoke, job, output, refusal
from tests.support.shapes import reshape

CASCADE = """
    CREATE TABLE notes (message_id REFERENCES Messages (id) ON DELETE CASCADE, note);
    INSERT INTO notes SELECT id, 'keep me' FROM messages"""
DELETE_TRIGGER = """
    CREATE TABLE notes (message_id, note); INSERT INTO notes SELECT id, 'keep me' FROM messages;
    CREATE TRIGGER notes_cleanup AFTER DELETE ON messages
    BEGIN DELETE FROM notes WHERE message_id = old.id; END"""
each_hazard = pytest.mark.parametrize(
    ("script", "name"),
    [(CASCADE, "notes.message_id"), (DELETE_TRIGGER, "notes_cleanup")],
    ids=["foreign key", "trigger"],
)


def contents(home):
    return oracle.everything(home), sql(home, "SELECT * FROM notes")


@each_hazard
@pytest.mark.parametrize("command", [["reclaim"], ["delete", "big"]], ids=" ".join)
def test_a_job_that_could_fire_it_is_refused_with_its_name(small, script, name, command):
    run_script(small, script)
    before = contents(small)
    assert name in invoke("--home", small.folder, *command, "--dry-run").output
    assert name in refusal(small, *command, "--yes")
    assert contents(small) == before


@each_hazard
def test_reading_and_other_jobs_go_on_and_check_warns(small, script, name):
    run_script(small, script)
    assert "zebra1" in output(small, "export", "fresh")
    job(small, "pin", "big")
    job(small, "optimize")
    assert job(small, "prune", "fresh")["rows"] > 0
    assert ask(small, "check")["sound"]
    assert name in checked(small)["unknown_schema"]["summary"]


@each_hazard
def test_one_that_appears_after_the_last_look_is_caught_inside_the_write(
    small, script, name, monkeypatch
):
    seen = []

    def migrate_first(*arguments):
        run_script(small, script)
        seen.append(contents(small))
        return Run(*arguments)

    monkeypatch.setattr(planning.audit, "check_deletes", lambda *_: None)
    monkeypatch.setattr(job_running, "Run", migrate_first)
    assert name in refusal(small, "reclaim", "--yes")
    assert [contents(small)] == seen


@pytest.mark.parametrize(
    ("event", "command"),
    [
        ("AFTER UPDATE OF pinned ON sessions", ["pin", "big"]),
        ("BEFORE INSERT ON messages", ["prune", "fresh"]),
        ("AFTER DELETE ON system_prompts", ["delete", "big"]),
    ],
)
def test_any_write_is_audited(small, event, command):
    sql(small, "INSERT INTO system_prompts VALUES ('hash', 'Be kind.')")
    sql(small, "UPDATE sessions SET system_prompt_hash = 'hash' WHERE id = 'big'")
    sql(small, f"CREATE TRIGGER stranger {event} BEGIN SELECT 1; END")
    before = oracle.everything(small)
    assert "stranger" in refusal(small, *command, "--yes")
    assert oracle.everything(small) == before


def test_a_foreign_key_that_a_cascade_would_reach_is_refused(small):
    script = """
        CREATE TABLE session_model_usage (
            id PRIMARY KEY, session_id REFERENCES sessions (id) ON DELETE CASCADE);
        CREATE TABLE invoices (usage REFERENCES session_model_usage ON DELETE CASCADE)"""
    run_script(small, script)
    assert "invoices.usage" in refusal(small, "delete", "big", "--yes")
    assert job(small, "reclaim")["rows"] > 0


def test_a_known_trigger_that_now_writes_to_an_unknown_table_is_unknown(small):
    sql(small, "CREATE TABLE notes (message_id)")
    add_disguised_trigger(small, "AFTER DELETE ON messages", "DELETE FROM notes")
    assert "messages_display_revision_update" in refusal(small, "reclaim", "--yes")


async def test_the_library_is_audited_too(small):
    sql(small, "CREATE TRIGGER stranger AFTER UPDATE OF active ON messages BEGIN SELECT 1; END")
    db = SessionDB(small.store)
    await db.append_message("big", "user", "This fires nothing.")
    before = oracle.everything(small)
    with pytest.raises(RefusedError, match="stranger"):
        await db.archive_and_compact("big", [user("a summary")])
    assert oracle.everything(small) == before


def test_an_unrelated_table_index_or_trigger_blocks_nothing(small):
    script = """
        CREATE TABLE rooms (id PRIMARY KEY);
        CREATE TABLE events (room REFERENCES rooms ON DELETE CASCADE);
        CREATE TRIGGER rooms_gone AFTER DELETE ON rooms BEGIN DELETE FROM events; END;
        CREATE INDEX by_role ON messages (role)"""
    run_script(small, script)
    assert checked(small) == {}
    assert job(small, "reclaim")["rows"] > 0
    assert job(small, "delete", "big")["sessions"] == 1


def test_all_that_a_current_hermes_adds_is_known(small):
    current_hermes.upgrade(small)
    assert checked(small) == {}
    assert job(small, "reclaim")["rows"] > 0
    assert job(small, "prune", "fresh")["rows"] > 0


def test_a_newer_schema_version_is_a_warning(small):
    sql(small, "UPDATE schema_version SET version = 99")
    assert "99, which is newer than any" in checked(small)["unknown_schema"]["summary"]
    assert ask(small, "check")["sound"]


@pytest.mark.parametrize("row_with_a_note", range(4))
def test_a_copy_that_differs_in_an_unknown_column_stays(empty, row_with_a_note):
    add_session(empty, "s", [user("question"), assistant("answer")], copies=3)
    with writing(empty) as writer:
        writer.compact("s", writer.live("s"))
    sql(empty, "ALTER TABLE messages ADD COLUMN annotation TEXT")
    answers = [row["id"] for row in oracle.table(empty) if row["role"] == "assistant"]
    sql(empty, "UPDATE messages SET annotation = 'mine' WHERE id = ?", answers[row_with_a_note])
    assert "messages.annotation" in checked(empty)["unknown_schema"]["summary"]
    assert job(empty, "reclaim")["rows"] > 0
    assert sql(empty, "SELECT count(annotation) FROM messages") == [(1,)]


def test_optimize_storage_adds_no_index_to_a_store_of_schema_6(small):
    reshape(small.store, "0.13.0")
    script = "".join(f"DROP TRIGGER {name};" for name in triggers_of(*SEARCH_INDEXES))
    script += """
        DROP TABLE messages_fts; DROP TABLE messages_fts_trigram;
        CREATE VIRTUAL TABLE messages_fts USING fts5(content, content=messages, content_rowid=id);
        INSERT INTO messages_fts (messages_fts) VALUES ('rebuild');
        CREATE TRIGGER messages_fts_insert AFTER INSERT ON messages
            BEGIN INSERT INTO messages_fts (rowid, content) VALUES (new.id, new.content); END;
        CREATE TRIGGER messages_fts_delete AFTER DELETE ON messages BEGIN SELECT 1; END;
        CREATE TRIGGER messages_fts_update AFTER UPDATE ON messages BEGIN SELECT 1; END;
        UPDATE schema_version SET version = 6; VACUUM"""
    run_script(small, script)
    size = small.store.stat().st_size
    assert ask(small, "optimize-storage", "--dry-run")["gain"] == 0
    assert "optimize-storage" not in output(small, "diagnose")
    job(small, "optimize-storage")
    assert (small.store.stat().st_size, checked(small)) == (size, {})
