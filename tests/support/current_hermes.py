"""An imitation of the store of a current Hermes (0.22.4 and later), made from a 0.22.2 store.

No such release can be run here. The names, keys and behaviour follow its source, as read.
"""

import hashlib
import json
import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

TOMBSTONE = "gateway.retired_session.v1."
TURN_RESULT = "gateway.admission.result.v1."
LOCAL_POLICY = "gateway.local_policy.v1:"

_NEW_COLUMNS = ("runtime_revision", "runtime_generation", "transcript_revision")
_SESSION = "TEXT NOT NULL REFERENCES sessions (id) ON DELETE RESTRICT"
_REVISE = "UPDATE sessions SET transcript_revision = 1 + transcript_revision"
_ADDITIONS = f"""
    CREATE TABLE runtime_epoch (singleton INTEGER PRIMARY KEY, epoch INTEGER, instance_id TEXT);
    CREATE TABLE session_admissions (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, admission_id TEXT NOT NULL UNIQUE,
        request_id TEXT NOT NULL, target_session_id {_SESSION}, payload_json TEXT, status TEXT);
    CREATE INDEX session_admissions_pending ON session_admissions (target_session_id, status, seq);
    CREATE TABLE worker_executions (execution_id TEXT PRIMARY KEY, session_id {_SESSION}, status);
    CREATE TABLE worker_receipts (
        execution_id TEXT REFERENCES worker_executions ON DELETE RESTRICT, result_json TEXT);
    CREATE TABLE IF NOT EXISTS gateway_routing (scope, session_key, entry_json, updated_at);

    CREATE TRIGGER sessions_runtime_ledger_delete_guard BEFORE DELETE ON sessions
    WHEN old.id IN (SELECT target_session_id FROM session_admissions
                    UNION ALL SELECT session_id FROM worker_executions)
    BEGIN SELECT raise(ABORT, 'only a current Hermes can delete from this session'); END;

    CREATE TRIGGER messages_transcript_revision_update
    AFTER UPDATE OF content, api_content, role, tool_name, tool_call_id, tool_calls, reasoning,
        reasoning_details, reasoning_content ON messages
    BEGIN {_REVISE} WHERE sessions.id = new.session_id; END;

    CREATE TRIGGER messages_display_revision_update
    AFTER UPDATE OF display_metadata, display_kind, codex_message_items, codex_reasoning_items
    ON messages BEGIN {_REVISE} WHERE sessions.id = new.session_id; END;

    UPDATE schema_version SET version = 33;
    PRAGMA journal_mode = WAL"""


def _open(store):
    return closing(sqlite3.connect(store, isolation_level=None))


def upgrade(home):
    """As a current Hermes does when it first opens the store. Returns the home."""
    with _open(home.store) as db:
        for column in _NEW_COLUMNS:
            db.execute(f"ALTER TABLE sessions ADD COLUMN {column} INTEGER NOT NULL DEFAULT 0")
        db.executescript(_ADDITIONS)
    return home


def admit(home, session, status="terminal", request="chat", result=None):
    """Record a turn, which puts the session under the delete guard."""
    admission = uuid.uuid4().hex
    with _open(home.store) as db:
        db.execute(
            "INSERT INTO session_admissions VALUES (NULL, ?, ?, ?, '{}', ?)",
            (admission, request, session, status),
        )
        if result is not None:
            db.execute("INSERT INTO state_meta VALUES (?, ?)", (TURN_RESULT + admission, result))


def add_worker(home, session, status="running"):
    with _open(home.store) as db:
        values = (uuid.uuid4().hex, session, status)
        db.execute("INSERT INTO worker_executions VALUES (?, ?, ?)", values)


def mark_as_run(home, session, job):
    """Turn a session into a finished run of a scheduled job."""
    with _open(home.store) as db:
        db.execute("UPDATE sessions SET created_source = 'cron' WHERE id = ?", (session,))
    admit(home, session, request=f"cron:{job}:{uuid.uuid4().hex}")


def local_id(seed):
    return f"local-{hashlib.sha256(str(seed).encode()).hexdigest()}"


def join_by_resets(home, *sessions):
    """Record that these local sessions are one conversation, which the user has reset."""
    with _open(home.store) as db:
        policy = json.dumps({"session_id": sessions[0], "lineage": sessions})
        db.execute("INSERT INTO state_meta VALUES (?, ?)", (LOCAL_POLICY + sessions[0], policy))


def retire(store, session):
    """What its delete does before it removes rows. Returns the sessions that are to go.

    It takes the whole conversation with its delegates, and refuses while any work is unfinished.
    """
    with _open(store) as db:
        db.execute("BEGIN IMMEDIATE")
        doomed = _conversation(db, session)
        for each in doomed:
            ledgers = {"session_admissions": "target_session_id", "worker_executions": "session_id"}
            for ledger, column in ledgers.items():
                removed = f"DELETE FROM {ledger} WHERE {column} = ? RETURNING status"
                if set(db.execute(removed, (each,))) - {("terminal",)}:
                    raise SystemExit("session_busy")
            db.execute("DELETE FROM gateway_routing WHERE instr(entry_json, ?)", (f'"{each}"',))
            db.execute("DELETE FROM state_meta WHERE key = ?", (LOCAL_POLICY + each,))
            tombstone = json.dumps({"retired_at": time.time()})
            db.execute("REPLACE INTO state_meta VALUES (?, ?)", (TOMBSTONE + each, tombstone))
        db.execute("COMMIT")
    return doomed


def delete(store, session):
    """`hermes sessions delete`."""
    doomed = retire(store, session)
    with _open(store) as db:
        db.execute("BEGIN IMMEDIATE")
        for each in doomed:
            orphan = "UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = ?"
            db.execute(orphan, (each,))
            db.execute("DELETE FROM messages WHERE session_id = ?", (each,))
            db.execute("DELETE FROM sessions WHERE id = ?", (each,))
        db.execute("COMMIT")
    for each in doomed:
        Path(store).with_name("sessions").joinpath(f"{each}.jsonl").unlink(missing_ok=True)


def _conversation(db, session):
    links = []  # pairs: where the first goes, so does the second
    children = """SELECT child.id, parent.id, parent.end_reason, ifnull(child.model_config, '')
        FROM sessions child JOIN sessions parent ON parent.id = child.parent_session_id"""
    for child, parent, end_reason, config in db.execute(children):
        if "_delegate_from" in config:
            links.append((parent, child))
        elif end_reason == "compression" and "_branched_from" not in config:
            links += [(parent, child), (child, parent)]
    policies = "SELECT value FROM state_meta WHERE key GLOB ?"
    for (policy,) in db.execute(policies, (f"{LOCAL_POLICY}*",)):
        parts = json.loads(policy)["lineage"]
        links += [(first, second) for first in parts for second in parts]
    doomed = [session]
    for each in doomed:
        doomed += {second for first, second in links if first == each} - set(doomed)
    return doomed


def install_command(folder, monkeypatch, real_program=None):
    """Put a `hermes` on the path that has only `sessions delete`.

    With `real_program`, a real release removes the rows once the ledgers are settled. Files in the
    home steer it: `refuses` and `ignores` name sessions, and `also-takes` names one more to delete.
    """
    program = folder / "current" / "hermes"
    program.parent.mkdir()
    if sys.platform == "win32":
        program.with_suffix(".cmd").write_text(f'@"{sys.executable}" -I "{__file__}" %*\n')
    else:
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{__file__}" "$@"\n')
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REAL_HERMES", str(real_program or ""))


def _main(words):
    assert words[:4] == ["-p", "default", "sessions", "delete"]
    (session,) = set(words[4:]) - {"--yes", "--"}
    folder = Path(os.environ["HERMES_HOME"])

    def named_in(name):
        return (folder / name).read_text().split() if (folder / name).exists() else []

    with (folder / "deletes").open("a") as log:
        print(session, file=log)
    if session in named_in("refuses"):
        sys.exit("session_busy")
    if os.environ["REAL_HERMES"]:
        retire(folder / "state.db", session)
        sys.exit(subprocess.call([os.environ["REAL_HERMES"], *words]))
    if session not in named_in("ignores"):
        for each in (session, *named_in("also-takes")):
            delete(folder / "state.db", each)


if __name__ == "__main__":
    _main(sys.argv[1:])
