"""Taking a text out of the whole home, and one message out of its conversation."""

import gzip
import hashlib
import json
import lzma
import os
import random
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, suppress

import pytest

from hermes_tui.jobs.engine import writer as writer_module
from hermes_tui.store.redacting import in_store
from hermes_tui.store.redacting import secret as secret_module
from hermes_tui.store.redacting.secret import Secret
from tests.promises.stored import unpack
from tests.support import oracle, stand_in
from tests.support.building import (
    LONG_AGO,
    add_session,
    assistant,
    sql,
    tool_round,
    user,
    writing,
)
from tests.support.bulk import picture, prose, share_prompt
from tests.support.platforms import not_on_windows
from tests.support.running import ask, holder, invoke, job, output, refusal
from tests.support.secrets import KEY, MARKER, PEM, files_with, leaky_conversation
from tests.support.shapes import reshape


def exported(home, *sessions):
    lines = output(home, "export", *sessions, "--json").splitlines()
    return [json.loads(line) for line in lines]


def without(text, value):
    return json.loads(json.dumps(value).replace(text, MARKER))


def order_of_history(home):
    views = oracle.shown(home).values()
    readers = [rows for view in views for rows in (view["resume"], view["paged"])]
    return [[(dict(row)["role"], dict(row)["timestamp"]) for row in rows] for rows in readers]


def write(home, name, text):
    path = home.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


@pytest.fixture
def leaky(empty):
    add_session(empty, "s", leaky_conversation(), copies=3, title=f"About {KEY}")
    return empty


@pytest.mark.parametrize("release", ["0.22.2", "0.20.6", "0.19.0"])
def test_the_text_leaves_every_row_index_and_log_and_history_stays(leaky, release):
    share_prompt(leaky, "s", f"Use {KEY}.")
    reshape(leaky.store, release)
    sql(leaky, "INSERT INTO state_meta VALUES ('result', ?)", json.dumps({"said": KEY}))
    dump = write(leaky, "sessions/request_dump_s_1.json", json.dumps({"body": [KEY]}))
    log = write(leaky, "logs/agent.log", f"before\nmsg='{KEY}'\nafter\n")
    os.utime(log, (LONG_AGO, LONG_AGO))
    before, order = exported(leaky, "s"), order_of_history(leaky)

    preview = invoke("--home", leaky.folder, "redact", KEY, "--dry-run")
    planned = ask(leaky, "redact", KEY, "--dry-run")
    receipt = job(leaky, "redact", KEY)

    assert all(words in preview.output for words in ("no undo", "revoke"))
    assert KEY not in preview.output + json.dumps([planned, receipt])
    assert (receipt["rows"], receipt["files"], receipt["left_in"]) == (planned["rows"], 2, [])
    assert (files_with(leaky, KEY), receipt["undo_name"]) == ([], None)
    assert exported(leaky, "s") == without(KEY, before)
    assert order_of_history(leaky) == order
    assert json.loads(dump.read_text()) == {"body": [MARKER]}
    assert (log.read_text(), log.stat().st_mtime) == (f"before\nmsg='{MARKER}'\nafter\n", LONG_AGO)
    assert not sql(leaky, "SELECT 1 FROM messages_fts_trigram(?)", f'"{KEY[3:12]}"')
    oracle.assert_sound(leaky)
    assert job(leaky, "redact", KEY)["rows"] == 0


def test_a_shared_prompt_is_filed_under_its_new_hash_and_titles_stay_unique(leaky):
    share_prompt(leaky, "s", f"Use {KEY}.")
    add_session(leaky, "twin", [], title=f"About {MARKER}")
    job(leaky, "redact", KEY)
    digest = hashlib.sha256(f"Use {MARKER}.".encode()).hexdigest()
    assert sql(leaky, "SELECT hash FROM system_prompts") == [(digest,)]
    assert sql(leaky, "SELECT title, system_prompt_hash FROM sessions WHERE id = 's'") == [
        (f"About {MARKER} (2)", digest)
    ]


@pytest.mark.parametrize(
    "text", ['pä"ss\\wörd/😀', "line one\nline two", "1234567890123", '{"key": "abcdef"}']
)
def test_escaped_forms_go_and_what_was_json_stays_json(empty, text):
    value = json.loads(text) if text[0] in "1{" else text
    call, result = tool_round("c", json.dumps({"out": value}), password=value)
    rows = [user(picture(1, 300, f"see {text}")), call, result, assistant(f"Got {text}.")]
    add_session(empty, "s", rows)
    dump = write(empty, "sessions/s.jsonl", json.dumps(call, ensure_ascii=False) + "\n")
    receipt = job(empty, "redact", text)
    assert (receipt["rows"], receipt["left_in"]) == (4, [])
    request, call, result, answer = exported(empty, "s")
    assert request["content"] == picture(1, 300, f"see {MARKER}")
    assert MARKER in json.loads(call["tool_calls"][0]["function"]["arguments"]).values()
    assert (MARKER in result["content"], answer["content"]) == (True, f"Got {MARKER}.")
    assert MARKER in json.dumps(json.loads(dump.read_text("utf-8")))


EARLIER_JOBS = {
    "reclaim": ["reclaim"],
    "slim": ["slim", "--include-live"],
    "prune": ["prune", "s", "--min-reclaim-tokens", "0"],
    "row": ["redact", "--row", "1"],
    "delete": ["delete", "s"],
}


@pytest.mark.parametrize(
    "earlier", [["reclaim", "prune", "slim", "delete"], ["slim", "reclaim"], ["row"]], ids=" ".join
)
def test_undo_files_and_cold_storage_lose_it_too_and_still_work(leaky, earlier):
    leaky.config.write_text("compression:\n  protect_first_n: 0\n  protect_last_n: 1\n")
    share_prompt(leaky, "s", f"Use {KEY}.")
    transcript = write(leaky, "sessions/s.jsonl", json.dumps({"content": KEY}) + "\n")
    before = exported(leaky, "s")
    ids = [row["id"] for row in oracle.table(leaky)]
    job(leaky, "keep", "s")
    for name in earlier:
        assert job(leaky, *EARLIER_JOBS[name])["rows"]

    assert job(leaky, "redact", KEY)["left_in"] == []
    assert files_with(leaky, KEY) == []

    for _ in earlier:
        assert job(leaky, "undo")["skipped"] == []
    assert [row["id"] for row in oracle.table(leaky)] == ids
    assert exported(leaky, "s") == without(KEY, before)
    assert ask(leaky, "cold")[0]["state"] == "kept"
    assert json.loads(transcript.read_text()) == {"content": MARKER}
    assert files_with(leaky, KEY) == []
    oracle.assert_sound(leaky)


def test_a_cold_file_of_format_1_is_redacted_too(tmp_path):
    home = unpack("6fb515f", tmp_path)
    before = exported(home, "big")
    text = next(row["reasoning"] for row in before if len(row.get("reasoning", "")) > 30)[:25]
    assert job(home, "redact", text)["left_in"] == []
    assert (exported(home, "big"), files_with(home, text)) == (without(text, before), [])


def test_free_pages_and_an_index_that_missed_a_delete_lose_it(leaky):
    with closing(sqlite3.connect(leaky.store, isolation_level=None)) as conn:
        conn.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF")
        triggers = conn.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB '*fts*delete'")
        triggers = dict(triggers.fetchall())
        conn.executescript(";".join(f"DROP TRIGGER {name}" for name in triggers))
        conn.executescript("DELETE FROM messages; DELETE FROM sessions")
        conn.executescript(";".join(triggers.values()))
    assert files_with(leaky, KEY) == ["state.db"]
    assert job(leaky, "redact", KEY)["rows"] == 0
    assert files_with(leaky, KEY) == []
    assert not sql(leaky, "SELECT 1 FROM messages_fts(?)", f'"{KEY}"')


@pytest.mark.parametrize("release", ["0.19.0", "0.22.2"])
def test_the_delete_markers_that_a_merge_keeps_lose_it(empty, release):
    """A recent SQLite keeps them when it merges segments that are all on one low level."""

    def words(count):
        return " ".join(f"w{number}x" for number in range(count))

    reshape(empty.store, release)
    add_session(empty, "first", [user(words(2000))])
    for number in range(3):  # each merge leaves the index higher
        add_session(empty, f"s{number}", [user("hello")])
        sql(empty, "INSERT INTO messages_fts (messages_fts) VALUES ('optimize')")
    add_session(empty, "leak", [user(f"{KEY} {words(6000)}")])  # larger, so the rest comes down
    sql(empty, "DELETE FROM messages WHERE session_id = 'leak'")
    job(empty, "redact", KEY)
    assert files_with(empty, KEY) == []
    oracle.assert_sound(empty)


def test_the_wal_that_a_killed_hermes_left_loses_it(empty):
    add_session(empty, "s", [user("hello")])
    with holder(empty, f"PRAGMA journal_mode = WAL; UPDATE messages SET content = '{KEY}'"):
        pass
    assert files_with(empty, KEY) == ["state.db-wal"]
    assert (job(empty, "redact", KEY)["rows"], files_with(empty, KEY)) == (1, [])


@pytest.mark.parametrize(
    ("folder", "damage"),
    [
        ("undo/*-delete.undo", "UPDATE records SET payload = x'00' WHERE key = 'other'"),
        ("cold/*.cold", "INSERT INTO contents VALUES (x'00', zeroblob(16))"),
    ],
    ids=["undo file", "cold file"],
)
def test_damage_in_a_file_of_ours_is_named_and_the_rest_of_it_is_redacted(leaky, folder, damage):
    add_session(leaky, "other", [user("hello")])
    job(leaky, "slim", "--include-live")
    job(leaky, "delete", "s", "other")
    (path,) = leaky.our_folder.glob(folder)
    with closing(sqlite3.connect(path)) as conn, conn:
        conn.execute(damage)
    receipt = job(leaky, "redact", KEY)
    assert receipt["not_searched"] == [path.relative_to(leaky.folder).as_posix()]
    job(leaky, "restore", "s")
    assert KEY not in str(oracle.table(leaky))


def test_the_gateway_can_be_stopped_for_it(leaky, tmp_path, monkeypatch):
    stand_in.install(tmp_path, monkeypatch)
    with stand_in.gateway(leaky):
        assert job(leaky, "redact", KEY, "--restart-gateway")["left_in"] == []
    assert (len(stand_in.verbs(leaky)), files_with(leaky, KEY)) == (2, [])


def test_what_it_does_not_change_is_named(leaky):
    write(leaky, ".env", f"API_KEY={KEY}\n")
    write(leaky, f"pastes/{KEY}.txt", KEY)
    write(leaky, "backups/cut.zip", "not a zip")
    (leaky.folder / "backups/old.tar.gz").write_bytes(gzip.compress(KEY.encode()))
    with zipfile.ZipFile(leaky.folder / "backups/all.zip", "w", zipfile.ZIP_DEFLATED) as backup:
        backup.write(leaky.store, "state.db")
    others = {path: path.read_bytes() for path in (leaky.folder / "backups").iterdir()}
    preview = output(leaky, "redact", KEY, "--dry-run")
    receipt = job(leaky, "redact", KEY)
    assert receipt["left_in"] == [".env", "backups/all.zip", "backups/old.tar.gz"]
    assert receipt["not_searched"] == ["backups/cut.zip"]
    assert ("still in 3 files" in receipt["summary"], KEY in preview) == (True, False)
    assert others == {path: path.read_bytes() for path in others}


def test_the_last_search_is_what_the_receipt_goes_by(leaky, monkeypatch):
    monkeypatch.setattr(in_store, "redact_messages", lambda *_, **__: iter(()))
    assert "still in state.db" in refusal(leaky, "redact", KEY, "--yes")


def test_a_link_is_not_followed(leaky, tmp_path):
    outside = tmp_path / "outside.log"
    outside.write_text(KEY)
    write(leaky, "logs/agent.log", "").with_name("link.log").symlink_to(outside)
    assert (job(leaky, "redact", KEY)["files"], outside.read_text()) == (0, KEY)


def test_a_secret_is_found_wherever_a_large_file_is_cut(monkeypatch):
    monkeypatch.setattr(secret_module, "_LARGEST_PARSED_FILE", 100)
    rng = random.Random(1)
    for _ in range(50):
        data = "".join(rng.choice([KEY, "\n", "x" * rng.randrange(90)]) for _ in range(30)).encode()
        size = rng.randrange(1, 60)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert Secret(KEY).is_in_stream(chunks)
        redacted = b"".join(Secret(KEY).removed_from_stream(chunks))
        assert redacted == data.replace(KEY.encode(), MARKER.encode())


def test_blanks_around_the_text_and_a_title_on_one_line_do_not_save_it(empty):
    add_session(empty, "s", [user(PEM)], title=" ".join(PEM.split()))
    job(empty, "redact", f" {PEM} ")
    assert files_with(empty, KEY) == []


@pytest.mark.parametrize("column", ["tool_name", "tool_call_id"])
def test_what_names_a_call_is_refused(leaky, column):
    sql(leaky, f"UPDATE messages SET {column} = 'read_file' WHERE role = 'tool'")
    assert "a tool's name" in refusal(leaky, "redact", "read_file", "--yes")


def test_what_cannot_be_unpacked_or_listed_is_not_called_free_of_it(leaky, monkeypatch):
    closed = write(leaky, "logs/closed/a.log", KEY).parent
    (leaky.folder / "logs/old.xz").write_bytes(lzma.compress(KEY.encode() * 9))
    with zipfile.ZipFile(leaky.folder / "all.zip", "w") as backup:
        backup.writestr("old.gz", gzip.compress(KEY.encode() * 9))
    list_folder = os.scandir

    def scandir(path="."):
        if str(path) == str(closed):
            raise PermissionError(13, "Permission denied", path)
        return list_folder(path)

    monkeypatch.setattr(os, "scandir", scandir)
    not_searched = job(leaky, "redact", KEY)["not_searched"]
    assert sorted(not_searched) == ["all.zip", "logs/closed", "logs/old.xz"]


def test_the_text_can_come_from_standard_input(leaky):
    result = invoke("--home", leaky.folder, "redact", "--yes", input=f"{KEY}\r\n")
    assert (result.exit_code, files_with(leaky, KEY)) == (0, [])


@not_on_windows("needs a pseudo-terminal")
@pytest.mark.parametrize("pasted", [f"{KEY}\n", f"{PEM}\n", PEM], ids=range(3))
def test_on_a_terminal_the_text_is_asked_for_unseen(empty, pasted):
    add_session(empty, "s", [user(f"See {pasted.strip()} here")])
    terminal, its_end = os.openpty()
    command = [sys.executable, "-m", "hermes_tui", "--home", empty.folder, "redact", "--yes"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    shown = b""
    with subprocess.Popen(command, start_new_session=True, **streams) as process:
        os.close(its_end)
        while not shown.endswith(b"(not shown): "):
            shown += os.read(terminal, 4096)
        os.write(terminal, pasted.replace("\n", "\r").encode())
        with suppress(OSError):  # how Linux says that the other end is closed
            for chunk in iter(lambda: os.read(terminal, 4096), b""):
                shown += chunk
    os.close(terminal)
    assert (process.returncode, files_with(empty, KEY)) == (0, [])
    assert sql(empty, "SELECT content FROM messages") == [(f"See {MARKER} here",)]
    assert (b"revoke" in shown.lower(), KEY.encode() in shown) == (True, False)


@pytest.mark.parametrize(
    ("words", "code", "why"),
    [
        (["1234567"], 1, "fewer than 8"),
        (["x" * 20_001], 1, "more than 20,000"),
        (["function"], 1, "how sessions are stored"),
        (["20260101_abcdef"], 1, "a session's id"),
        (["hermes-tui"], 1, "how sessions are stored"),
        (["two", KEY], 2, "not repeated"),
        ([f"--{KEY}"], 2, "not repeated"),
        ([KEY, "--row", "1"], 2, "either"),
        (["--row", "9999"], 1, "no row 9999"),
    ],
    ids=range(9),
)
def test_what_cannot_be_redacted_is_refused(leaky, words, code, why):
    add_session(leaky, "20260101_abcdef", [])
    before = leaky.store.read_bytes()
    message = " ".join(refusal(leaky, "redact", *words, "--yes", code=code).split())
    assert (why in message, KEY in message, leaky.store.read_bytes()) == (True, False, before)


def test_it_needs_hermes_stopped_and_its_indexes_attached(leaky):
    with holder(leaky):
        assert "needs it to itself" in refusal(leaky, "redact", KEY, "--yes")
    sql(leaky, "DROP TRIGGER messages_fts_update")
    assert "index is out of date" in refusal(leaky, "redact", KEY, "--yes")


def poisoned(home, bad):
    """`bad` is the first thing that was said, and a gateway has stored it again twice."""
    add_session(home, "s", [*bad, user("and then?"), assistant("Fine.")], "telegram")
    for generation in (1, 2):
        with writing(home) as writer:
            rows = writer.live("s")
            for number, row in enumerate(rows):
                if row["role"] != "user":
                    row["timestamp"] = LONG_AGO + 1000 * generation + number
                if row["role"] == "tool" and generation == 2:
                    row["content"] = "[terminal] POISON (900 chars)"
            writer.compact("s", rows)


BAD_MESSAGES = {
    "a request": (1, [user(picture(1, 300, "POISON")), assistant("No.")]),
    "an answer": (2, [user("q"), assistant("POISON", reasoning_content="POISON")]),
    "a call": (2, [user("q"), *tool_round("c", "ok", command="POISON"), assistant("Done.")]),
    "a result": (3, [user("q"), *tool_round("c", "POISON" + prose(1, 900)), assistant("Done.")]),
}


@pytest.mark.parametrize("release", ["0.22.2", "0.20.6"])
@pytest.mark.parametrize("which", BAD_MESSAGES)
def test_one_message_goes_from_every_copy_and_comes_back(empty, which, release):
    row_id, bad = BAD_MESSAGES[which]
    poisoned(empty, bad)
    reshape(empty.store, release)
    before, order, told = oracle.everything(empty), order_of_history(empty), exported(empty, "s")
    assert job(empty, "redact", "--row", row_id)["rows"] == 3
    role = before["messages"][row_id - 1]["role"]
    assert "POISON" not in str([row for row in oracle.table(empty) if row["role"] == role])
    assert (order_of_history(empty), len(exported(empty, "s"))) == (order, len(told))
    assert job(empty, "redact", "--row", row_id)["rows"] == 0
    oracle.assert_sound(empty)
    job(empty, "undo")
    assert oracle.everything(empty) == before


def test_an_equal_message_stays_and_the_copies_in_other_parts_go(empty):
    rows = [user("q"), assistant("Noted."), user("q"), assistant("Noted.")]
    add_session(empty, "first", rows, end_reason="compression")
    carried = [assistant("[CONTEXT SUMMARY]: so far\n\nNoted.", timestamp=LONG_AGO + 3)]
    add_session(empty, "last", carried, parent_session_id="first")
    assert job(empty, "redact", "--row", 4)["rows"] == 2
    marker = "[redacted by hermes-tui: message 4"
    said = [row["content"][:34] for row in oracle.table(empty)]
    assert said == ["q", "Noted.", "q", marker, f"[CONTEXT SUMMARY]: so far\n\n{marker}"[:34]]


def test_undo_reaches_the_copies_that_hermes_has_made_since(empty):
    add_session(empty, "s", [user("POISON"), assistant("No.")])
    order = order_of_history(empty)
    job(empty, "redact", "--row", 1)
    with writing(empty) as writer:
        writer.compact("s", writer.live("s"))
    job(empty, "undo")
    assert [row["content"] for row in oracle.table(empty)] == ["POISON", "No."] * 2
    assert order_of_history(empty) == order


def test_a_restore_does_not_give_a_redacted_message_its_reasoning_back(empty):
    call, result = tool_round("c", "ok")
    add_session(empty, "s", [user("q"), call | {"reasoning": "POISON"}, result, assistant("a")])
    job(empty, "slim", "--include-live")
    job(empty, "redact", "--row", 2)
    job(empty, "restore", "s")
    assert "POISON" not in str(oracle.table(empty)) + output(empty, "export", "s")


def test_beside_hermes_only_a_message_of_an_ended_session_goes(empty, monkeypatch):
    monkeypatch.setattr(writer_module, "PAUSE", 0)
    add_session(empty, "ended", [user("POISON")])
    add_session(empty, "open", [user("POISON")], "telegram", ended_at=None)
    with holder(empty):
        assert job(empty, "redact", "--row", 1)["rows"] == 1
        assert "needs it to itself" in refusal(empty, "redact", "--row", 2, "--yes")
