"""Stores with more in them than we know."""

import pytest

from hermes_tui import SessionDB
from hermes_tui.cli import job_running
from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine import planning
from hermes_tui.jobs.engine.run import Run
from tests.jobs.test_health import checked
from tests.support import current_hermes, oracle
from tests.support.building import add_session, assistant, sql, user, writing
from tests.support.damage import add_disguised_trigger, run_script
from tests.support.running import ask, invoke, job, output, refusal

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
def test_a_job_that_could_fire_it_is_refused_with_its_name(home, script, name, command):
    run_script(home, script)
    before = contents(home)
    assert name in invoke("--home", home.folder, *command, "--dry-run").output
    assert name in refusal(home, *command, "--yes")
    assert contents(home) == before


@each_hazard
def test_reading_and_other_jobs_go_on_and_check_warns(home, script, name):
    run_script(home, script)
    assert "zebra1" in output(home, "export", "fresh")
    job(home, "pin", "big")
    job(home, "optimize")
    assert job(home, "prune", "fresh")["rows"] > 0
    assert ask(home, "check")["sound"]
    assert name in checked(home)["unknown_schema"]["summary"]


@each_hazard
def test_one_that_appears_after_the_last_look_is_caught_inside_the_write(
    home, script, name, monkeypatch
):
    seen = []

    def migrate_first(*arguments):
        run_script(home, script)
        seen.append(contents(home))
        return Run(*arguments)

    monkeypatch.setattr(planning.audit, "check_deletes", lambda *_: None)
    monkeypatch.setattr(job_running, "Run", migrate_first)
    assert name in refusal(home, "reclaim", "--yes")
    assert [contents(home)] == seen


@pytest.mark.parametrize(
    ("event", "command"),
    [
        ("AFTER UPDATE OF pinned ON sessions", ["pin", "big"]),
        ("BEFORE INSERT ON messages", ["prune", "fresh"]),
        ("AFTER DELETE ON system_prompts", ["delete", "big"]),
    ],
)
def test_any_write_is_audited(home, event, command):
    sql(home, "INSERT INTO system_prompts VALUES ('hash', 'Be kind.')")
    sql(home, "UPDATE sessions SET system_prompt_hash = 'hash' WHERE id = 'big'")
    sql(home, f"CREATE TRIGGER stranger {event} BEGIN SELECT 1; END")
    before = oracle.everything(home)
    assert "stranger" in refusal(home, *command, "--yes")
    assert oracle.everything(home) == before


def test_a_foreign_key_that_a_cascade_would_reach_is_refused(home):
    script = """
        CREATE TABLE session_model_usage (
            id PRIMARY KEY, session_id REFERENCES sessions (id) ON DELETE CASCADE);
        CREATE TABLE invoices (usage REFERENCES session_model_usage ON DELETE CASCADE)"""
    run_script(home, script)
    assert "invoices.usage" in refusal(home, "delete", "big", "--yes")
    assert job(home, "reclaim")["rows"] > 400


def test_a_known_trigger_that_now_writes_to_an_unknown_table_is_unknown(home):
    sql(home, "CREATE TABLE notes (message_id)")
    add_disguised_trigger(home, "AFTER DELETE ON messages", "DELETE FROM notes")
    assert "messages_display_revision_update" in refusal(home, "reclaim", "--yes")


async def test_the_library_is_audited_too(home):
    sql(home, "CREATE TRIGGER stranger AFTER UPDATE OF active ON messages BEGIN SELECT 1; END")
    db = SessionDB(home.store)
    await db.append_message("big", "user", "This fires nothing.")
    before = oracle.everything(home)
    with pytest.raises(RefusedError, match="stranger"):
        await db.archive_and_compact("big", [user("a summary")])
    assert oracle.everything(home) == before


def test_an_unrelated_table_index_or_trigger_blocks_nothing(home):
    script = """
        CREATE TABLE rooms (id PRIMARY KEY);
        CREATE TABLE events (room REFERENCES rooms ON DELETE CASCADE);
        CREATE TRIGGER rooms_gone AFTER DELETE ON rooms BEGIN DELETE FROM events; END;
        CREATE INDEX by_role ON messages (role)"""
    run_script(home, script)
    assert checked(home) == {}
    assert job(home, "reclaim")["rows"] > 400
    assert job(home, "delete", "big")["sessions"] == 1


def test_all_that_a_current_hermes_adds_is_known(home):
    current_hermes.upgrade(home)
    assert checked(home) == {}
    assert job(home, "reclaim")["rows"] > 400
    assert job(home, "prune", "fresh")["rows"] > 0


def test_a_newer_schema_version_is_a_warning(home):
    sql(home, "UPDATE schema_version SET version = 99")
    assert "99, which is newer than any" in checked(home)["unknown_schema"]["summary"]
    assert ask(home, "check")["sound"]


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
