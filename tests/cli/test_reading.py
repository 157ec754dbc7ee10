import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import connection, database
from hermes_tui.store.sqlite.holders import find_holders
from tests.support import oracle
from tests.support.building import LONG_AGO, add_session, assistant, sql, user
from tests.support.platforms import needs_process_names
from tests.support.running import ask, holder, invoke, leave_hot_journal, output, refusal
from tests.support.shapes import RELEASES, reshape

READS = [
    ("sessions", "stats"),
    ("sessions", "list"),
    ("sessions", "show", "big"),
    ("sessions", "show", "big", "--generations"),
    ("sessions", "search", "invoice"),
    ("sessions", "export", "big"),
    ("sessions", "retention"),
    ("sessions", "reclaim", "--dry-run"),
    ("sessions", "optimize", "--dry-run"),
    ("diagnose",),
    ("tune",),
]


def listed(home):
    return {entry["id"]: entry for entry in ask(home, "sessions", "list")}


@pytest.mark.parametrize("release", RELEASES)
def test_counts_and_bytes_are_right_and_reading_changes_nothing(home, release):
    reshape(home.store, release)
    before = home.store.read_bytes()
    entries, expected = listed(home), oracle.usage(home)
    assert {name: entry["usage"] for name, entry in entries.items()} == expected
    sizes = [
        sum(expected[name][state]["bytes"] for state in ("live", "archived", "withdrawn"))
        for name in entries
    ]
    assert sizes == sorted(sizes, reverse=True)
    stats = ask(home, "sessions", "stats")
    assert (stats["sessions"], stats["sources"]) == (7, {"cli": 3, "cron": 3, "telegram": 1})
    assert stats["file_bytes"] == len(before)
    assert stats["usage"]["redundant"]["rows"] == len(oracle.redundant(home))
    for command in READS:
        assert output(home, *command)
    assert home.store.read_bytes() == before


def test_an_empty_store_reads_as_empty(empty):
    assert ask(empty, "sessions", "list") == []
    assert ask(empty, "diagnose")["findings"] == []
    assert ask(empty, "tune")["recommended"]["trigger"] == 0


def test_a_column_from_a_later_release_keeps_rows_apart(empty):
    add_session(empty, "s", [user("hi")], copies=3)
    sql(empty, 'ALTER TABLE messages ADD COLUMN "new one" TEXT')
    sql(empty, "UPDATE messages SET \"new one\" = 'only here' WHERE id = 2")
    assert listed(empty)["s"]["usage"]["redundant"]["rows"] == 1


def test_an_image_is_counted_whole_and_never_shown_as_base64(empty):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 400_000}}
    (row_id,) = add_session(empty, "s", [user([{"type": "text", "text": "see this"}, image])])
    assert 1_600_000 < listed(empty)["s"]["usage"]["live"]["bytes"] < 1_601_000
    shown = [
        output(empty, "sessions", *rest)
        for rest in (["show", "s", "--row", row_id], ["export", "s"])
    ]
    assert all("see this\n[image, 1.6 MB]" in text for text in shown)
    assert "QUJD" not in output(empty, "sessions", "show", "s") + output(
        empty, "sessions", "list"
    ) + "".join(shown)


def test_reasoning_is_counted_and_its_column_named(empty):
    add_session(empty, "s", [assistant("0123456789", reasoning_details="x" * 1_000_000)])
    assert listed(empty)["s"]["usage"]["live"]["bytes"] == 1_000_010
    assert ask(empty, "diagnose")["largest"]["columns"][0] == {
        "name": "reasoning_details",
        "bytes": 1_000_000,
    }


def test_saying_the_same_thing_again_is_no_copy(empty):
    add_session(empty, "s", [user("continue")] * 20, copies=1)
    assert listed(empty)["s"]["usage"]["redundant"]["rows"] == 0
    assert [row["copies"] for row in ask(empty, "sessions", "show", "s")["rows"]] == [2] * 20


def test_broken_utf8_is_listed_and_compared_as_bytes(empty):
    add_session(empty, "s", [user("x")], copies=3)
    sql(empty, "UPDATE sessions SET title = 'done ' || CAST(x'e29c' AS TEXT)")
    sql(empty, "UPDATE messages SET content = CAST(iif(id = 2, x'e29d', x'e29c') AS TEXT)")
    entry = listed(empty)["s"]
    assert (entry["title"], entry["usage"]["redundant"]["rows"]) == ("done \ufffd", 1)


@pytest.mark.parametrize("date", [5.49e246, "2026-01-31T10:00:00", -1])
def test_an_unusable_date_is_listed_as_unknown(empty, date):
    add_session(empty, "s", [], started_at=date)
    assert listed(empty)["s"]["last_active"] is None
    assert " ? " in output(empty, "sessions", "list")


def test_last_active_is_the_newest_usable_time(empty):
    add_session(empty, "s", [user("a", timestamp=LONG_AGO + 5), user("b", timestamp=9e99)])
    assert listed(empty)["s"]["last_active"] == "2023-11-14T22:13:25+00:00"


def test_stored_text_cannot_steer_the_terminal(empty):
    nasty = "[/oops] \x1b[2J\x1b]0;x\x07\x9b word"
    (row_id,) = add_session(empty, "s\x1b[1m", [user(nasty)], nasty, title=nasty)
    for command in (
        ["list"],
        ["stats"],
        ["show", "s"],
        ["show", "s", "--row", row_id],
        ["search", "word"],
    ):
        text = invoke("--home", empty.folder, "sessions", *command, color=True).stdout
        assert "[/oops]" in text
        assert not set(text) & set("\x1b\x07\x9b")


def test_every_session_is_listed(empty):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 55000)"
    sql(
        empty,
        f"{numbers} INSERT INTO sessions (id, source, started_at) "
        "SELECT 's' || i, 'src' || (i % 9), i FROM n",
    )
    assert len(listed(empty)) == sum(ask(empty, "sessions", "stats")["sources"].values()) == 55_000


def test_a_session_too_long_to_resume_is_flagged_with_what_a_reclaim_leaves(empty):
    add_session(empty, "s", [user(str(n)) for n in range(10)], copies=5)
    empty.config.write_text("sessions:\n  max_resume_messages: 50\n")
    assert (
        "a reclaim would leave 20" in invoke("--home", empty.folder, "sessions", "show", "s").stderr
    )
    assert ask(empty, "diagnose")["over_resume_limit"] == [
        {"session_id": "s", "visible_rows": 60, "after_reclaim": 20}
    ]


def test_show_filters_and_unfolds(home):
    usage = oracle.usage(home)["big"]
    for state in ("live", "archived"):
        assert (
            len(ask(home, "sessions", "show", "bi", "--unfold", "--state", state)["rows"])
            == usage[state]["rows"]
        )
    folded = ask(home, "sessions", "show", "big")["rows"]
    assert (
        sum(row["copies"] for row in folded)
        == usage["live"]["rows"] + usage["archived"]["rows"]
        > len(folded)
    )


def test_an_id_must_be_known_and_its_prefix_unique(home):
    assert "no session '%'" in refusal(home, "sessions", "show", "%")
    assert "Several sessions start with 'cron'" in refusal(home, "sessions", "show", "cron")


def _other_database(home):
    home.store.unlink()
    sql(home, "CREATE TABLE messages (id, body)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda home: home.store.write_text("just some text, long enough to have a header" * 9),
            "not a SQLite",
        ),
        (lambda home: home.store.write_bytes(b""), "is empty"),
        (_other_database, "not a Hermes store"),
        (lambda home: os.truncate(home.store, 50_000), "is damaged"),
    ],
)
@pytest.mark.parametrize(
    "command", [("sessions", "list"), ("diagnose",), ("sessions", "reclaim", "--yes")]
)
def test_a_bad_store_gets_one_message_and_is_not_written(home, spoil, cause, command):
    spoil(home)
    before = home.store.read_bytes()
    if command[0] == "diagnose" and cause in ("not a SQLite", "is empty", "is damaged"):
        assert ask(home, *command)["health"]
    elif command[1:] == ("list",) and cause == "is damaged":
        assert "The store is damaged" in invoke("--home", home.folder, *command).stderr
    else:
        assert cause in refusal(home, *command)
    assert home.store.read_bytes() == before


def test_a_missing_store_is_not_created(home):
    home.store.unlink()
    assert "does not exist" in refusal(home) + refusal(home, "sessions", "optimize", "--yes")
    assert not home.store.exists()


def test_no_permission(home, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # a mode would not stop root
    assert "No permission to read" in refusal(home, "sessions", "list")


@pytest.mark.skipif(os.name != "posix", reason="user ids")
def test_another_users_wal_store_is_not_opened(home, monkeypatch):
    sql(home, "PRAGMA journal_mode = WAL")
    monkeypatch.setattr(os, "geteuid", lambda: home.store.stat().st_uid + 1)
    assert "belongs to another user" in refusal(home, "sessions", "list")
    assert not list(home.folder.glob("*-shm"))


def test_a_locked_store(home, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.1)
    with holder(home, "BEGIN EXCLUSIVE"):
        assert "locked by another program" in refusal(home, "sessions", "list")


def test_a_hot_journal_is_explained_and_rolled_back_only_on_request(home):
    before = oracle.everything(home)
    leave_hot_journal(home)
    assert "hot journal" in refusal(home, "sessions", "list")
    assert "read-only" in refusal(home, "--read-only", "sessions", "recover")
    assert ask(home, "sessions", "recover") == {"recovered": True}
    assert oracle.everything(home) == before


def test_rows_still_in_the_wal_are_seen(home):
    with holder(
        home,
        "PRAGMA journal_mode = WAL; "
        "INSERT INTO sessions (id, source, started_at) VALUES ('w', 'cli', 1)",
    ):
        assert "w" in listed(home)


@needs_process_names
def test_a_holder_is_found_through_a_link(home, tmp_path):
    (tmp_path / "connection.db").symlink_to(home.store)
    with holder(home) as process:
        (found,) = find_holders(tmp_path / "connection.db").processes
    assert found.startswith(f"pid {process.pid} ")
    assert not find_holders(home.store).processes


async def test_a_cancelled_read_lets_go_of_the_store(home):
    endless = """WITH RECURSIVE n(i) AS (SELECT min(id) FROM messages UNION ALL SELECT i + 1 FROM n)
        SELECT max(i) FROM n"""
    task = asyncio.ensure_future(Store(home.store).read(connection.Connection.one, endless))
    await asyncio.sleep(0.1)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with closing(sqlite3.connect(home.store, timeout=0)) as db:
        db.execute("BEGIN EXCLUSIVE")


def test_rows_that_are_read_one_connection_at_a_time_give_the_same_sizes(home, monkeypatch):
    usual = ask(home, "sessions", "list"), ask(home, "diagnose")["parts"]
    monkeypatch.setattr(database, "HUGE_VALUE", 5000)
    assert (ask(home, "sessions", "list"), ask(home, "diagnose")["parts"]) == usual
