"""files list and files clean: a file goes only on proof."""

import shutil
import time

import pytest

from hermes_tui.cli import job_running
from hermes_tui.jobs.engine.run import Run
from hermes_tui.jobs.stray_history import proofs
from hermes_tui.units import DAY, format_time
from tests.support import damage, stray
from tests.support.building import add_session, assistant, sql, talk, user, writing
from tests.support.bulk import add_bulk, picture, put_file, write_policy
from tests.support.running import ask, job, output, refusal

SAFE = [
    "logs/errors.log.1",
    "sessions/request_dump_gone_1.json",
    "cron/output/j/2026-01-01_12-00-00.md",
    "cache/images/old.png",
]
NAMED = {
    "logs": ["logs/agent.log.1", "logs/errors.log.1"],
    "session_logs": ["sessions/session_fresh.json"],
    "snapshots": ["state-snapshots/1/state.db", "state-snapshots/1/config.yaml"],
    "backups": ["backups/pre-update-1.zip"],
    "store_copies": [
        "state.db.malformed-backup-1",
        "state.db.malformed-backup-1-wal",
        "state.db.zeroed-1.bak",
        "state.db.pre-update-emergency-1.bak",
    ],
    "stray_history": ["sessions/session_gone.json", "sessions/diverted.jsonl"],
}
NEWEST = [
    "cron/output/j/2026-01-02_12-00-00.md", "cache/images/new.png", "state-snapshots/2/state.db",
    "state-snapshots/3/manifest.json", "backups/pre-update-2.zip",
    "state.db.pre-update-emergency-2.bak",
]  # fmt: skip
NEVER = [
    "logs/agent.log", "sessions/unreadable.jsonl", "sessions/session_unreadable.json",
    "sessions/sessions.json", "state.db.retired-wal-1", "checkpoints/a/b", "cache/spillover/a.txt",
    "pastes/a.txt", "images/a.png", "backups/mine.zip", "state.db.mine", "notes/a.log.1",
    "state.db.bak", "state.db.before-the-move.bak", "logs/gateway.log.20260101",
    "state-snapshots/mine/a.txt", "profiles/work/logs/agent.log.1",
    "cache/documents/my-project/main.py", "cache/documents/native-inputs/a/b.pdf",
]  # fmt: skip
NAMED_FILES = [path for paths in NAMED.values() for path in paths]
OLD_KINDS = [kind for kind in NAMED if kind != "stray_history"]
EVERY_KIND = [
    word
    for kind in (*OLD_KINDS, "job_output", "media_cache", "request_dumps")
    for word in ("--kind", kind)
]


@pytest.fixture
def cluttered(home):
    for path in (*SAFE, *NEVER, *NAMED_FILES):
        put_file(home, path)
    for number, path in enumerate(NEWEST):
        put_file(home, path, days_old=0.5 - number / 100)
    for path in (NEWEST[2], NEWEST[4], NEWEST[5]):
        stray.copy_store(home, path, days_old=0.48)
    stray.copy_store(home, "state.db.malformed-backup-1")
    with writing(home) as writer:
        stray.session_log(home, "fresh", writer.live("fresh"))
    stray.session_log(home, "gone", talk(4))
    stray.divert(home, "diverted", talk(4))
    return home


def gone(home):
    every = (*SAFE, *NEVER, *NEWEST, *NAMED_FILES)
    return {path for path in every if not (home.folder / path).exists()}


def kinds(home):
    return {entry["kind"] for entry in ask(home, "files", "list")}


def test_every_byte_of_the_home_is_listed_with_its_remedy(cluttered):
    entries = ask(cluttered, "files", "list")
    assert sum(e["bytes"] for e in entries) == sum(
        p.stat().st_size for p in cluttered.folder.rglob("*") if p.is_file()
    )
    by_path = {entry["path"]: entry for entry in entries}
    assert (by_path["checkpoints"]["removable_bytes"], by_path["checkpoints"]["remedy"]) == (
        0,
        "hermes checkpoints prune",
    )
    assert (by_path["cron/output"]["bytes"], by_path["cron/output"]["removable_bytes"]) == (
        2000,
        1000,
    )
    assert "30 d ago store_copies" in " ".join(output(cluttered, "files", "list").split())


def test_by_default_only_the_safe_kinds_go(cluttered):
    plan = ask(cluttered, "files", "clean", "--dry-run")
    assert (gone(cluttered), "do not come back" in plan["warnings"][0]) == (set(), True)
    assert job(cluttered, "files", "clean")["freed_bytes"] == plan["gain"] == 4000
    assert gone(cluttered) == set(SAFE)


@pytest.mark.parametrize("kind", NAMED)
def test_a_named_kind_goes_but_never_the_newest_restore_point(cluttered, kind):
    assert job(cluttered, "files", "clean", "--kind", kind, "--older-than", "40d")["files"] == 0
    job(cluttered, "files", "clean", "--kind", kind)
    assert gone(cluttered) == set(NAMED[kind])


@pytest.mark.parametrize("when", ["before the preview", "after it"])
def test_restore_points_stay_while_the_store_is_sick(cluttered, monkeypatch, when):
    def spoil_first(*arguments):
        damage.zero_three_leaves(cluttered)
        return Run(*arguments)

    if when == "after it":
        monkeypatch.setattr(job_running, "Run", spoil_first)
    else:
        damage.zero_three_leaves(cluttered)
        assert [
            e
            for e in ask(cluttered, "files", "list")
            if e["kind"] == "backups" and e["removable_bytes"]
        ] == []
    assert "not sound" in job(cluttered, "files", "clean", *EVERY_KIND)["skipped"][0]["reason"]
    assert gone(cluttered) == {*SAFE, *NAMED["logs"]}


def test_nothing_goes_through_a_symlink(home, empty):
    outside = [put_file(empty, "agent.log.1"), put_file(empty, "request_dump_a_1.json")]
    (home.folder / "logs").symlink_to(empty.folder)
    (home.folder / "cache/images").mkdir(parents=True)
    (home.folder / "cache/images/inner").symlink_to(empty.folder)
    home.transcripts.mkdir()
    (home.transcripts / "request_dump_a_1.json").symlink_to(outside[1])
    assert job(home, "files", "clean", *EVERY_KIND)["files"] == 0
    assert all(path.exists() for path in outside)


def test_a_file_that_has_changed_since_the_preview_stays(cluttered, monkeypatch):
    def write_first(*arguments):
        put_file(cluttered, SAFE[0], size=5)
        return Run(*arguments)

    monkeypatch.setattr(job_running, "Run", write_first)
    assert "1 file that changed" in job(cluttered, "files", "clean")["notes"][0]
    assert gone(cluttered) == set(SAFE[1:])


def test_the_preview_says_what_an_older_restore_point_can_be(cluttered):
    plan = ask(cluttered, "files", "clean", "--kind", "snapshots", "--dry-run")
    assert "last copy of what has been deleted" in plan["warnings"][1]


def test_logs_of_sessions_that_the_store_lacks_go_only_as_stray_history(empty):
    logs = [stray.session_log(empty, f"s{n}", talk(40, n)) for n in range(3)]
    job(empty, "files", "clean", *EVERY_KIND)
    assert all(log.exists() for log in logs)
    assert kinds(empty) == {"store", "stray_history"}
    assert "files clean" not in output(empty, "diagnose")
    plan = ask(empty, "files", "clean", "--kind", "stray_history", "--dry-run")
    assert "the store lacks" in plan["warnings"][1]
    assert {empty.folder / item["id"] for item in plan["items"]} == set(logs)
    assert job(empty, "files", "clean", "--kind", "stray_history")["files"] == 3


@pytest.mark.parametrize(
    "more",
    [
        [user("one more")],
        [user("again"), assistant("Noted.")],
        [assistant("Noted.")],
        ["not a message"],
    ],
)
def test_a_log_with_anything_more_than_the_store_stays(empty, more):
    said = [user("again"), assistant("Noted.")]
    add_session(empty, "s", said, copies=3)
    log = stray.session_log(empty, "s", said + more)
    assert job(empty, "files", "clean", "--kind", "session_logs")["files"] == 0
    stray.session_log(empty, "s", said)
    job(empty, "files", "clean", "--kind", "session_logs")
    assert not log.exists()


def test_a_log_with_an_image_that_the_store_has_a_placeholder_for_stays(empty):
    add_session(empty, "s", [user("look at this\n[screenshot]")])
    stray.session_log(empty, "s", [user(picture(1))])
    assert kinds(empty) == {"store", "transcripts"}


def test_a_log_stays_while_only_it_has_the_reasoning(empty):
    add_session(empty, "s", [user("why?"), assistant("Because.")])
    log = stray.session_log(empty, "s", [user("why?"), assistant("Because.", reasoning="Hm.")])
    assert job(empty, "files", "clean", "--kind", "session_logs")["files"] == 0
    sql(empty, "UPDATE messages SET reasoning = 'Hm.' WHERE role = 'assistant'")
    job(empty, "files", "clean", "--kind", "session_logs")
    assert not log.exists()


def test_a_log_is_compared_again_before_it_goes(empty, monkeypatch):
    def clear_first(*arguments):
        sql(empty, "DELETE FROM messages")
        return Run(*arguments)

    monkeypatch.setattr(proofs, "_QUICK_TO_READ", 0)
    monkeypatch.setattr(job_running, "Run", clear_first)
    add_session(empty, "s", talk(4))
    log = stray.session_log(empty, "s", talk(4))
    assert job(empty, "files", "clean", "--kind", "session_logs")["files"] == 0
    assert log.exists()


def test_a_store_that_hermes_moved_aside_stays_behind_a_newer_copy(home):
    aside = stray.move_store_aside(home)
    add_session(home, "new", talk(2))
    stray.copy_store(home, "state.db.pre-update-emergency-9.bak", days_old=-1)
    job(home, "files", "clean", *EVERY_KIND)
    assert aside.exists()
    assert job(home, "files", "clean", "--kind", "stray_history")["files"] == 1
    assert not aside.exists()


def test_a_store_set_aside_that_cannot_be_read_is_not_taken_for_empty(home):
    aside = home.folder / "state.db.notadb-1.bak"
    aside.write_bytes(b"encrypted, perhaps" * 999)
    job(home, "files", "clean", *EVERY_KIND)
    assert aside.exists()


def test_only_output_that_hermes_named_by_date_goes(home):
    theirs = ["monitor_last_output.txt", "README.md", "notes/2026-01-01_12-00-00.md"]
    kept = [put_file(home, f"cron/output/j/{name}", days_old=40) for name in theirs]
    for hour in range(15):
        put_file(home, f"cron/output/j/2026-02-01_{hour:02}-00-00.md", days_old=1 - hour / 24)
    assert job(home, "files", "clean")["files"] == 5
    assert all(path.exists() for path in kept)


@pytest.mark.parametrize("flaw", ["no bytes", "cut short", "a zeroed page"])
def test_the_newest_restore_point_that_opens_stays(home, flaw):
    names = ["state-snapshots/{}/state.db", "backups/pre-update-{}.zip"]
    old, good, bad = (
        [stray.copy_store(home, name.format(n), days_old=9 - n) for name in names]
        for n in (1, 2, 3)
    )
    for path in bad:
        data = bytearray(path.read_bytes())
        if flaw == "a zeroed page":
            at = 4096 * (damage.root_of(home, "messages") - 1) if path.suffix == ".db" else 9000
            data[at : at + 4096] = bytes(4096)
        else:
            del data[0 if flaw == "no bytes" else len(data) // 2 :]
        path.write_bytes(data)
    job(home, "files", "clean", *EVERY_KIND)
    assert [path.exists() for path in old + good] == [False, False, True, True]
    assert not old[0].parent.exists()


def test_the_last_snapshot_of_a_store_that_was_replaced_stays_behind_a_newer_one(home, empty):
    add_session(empty, "new", talk(2, began=time.time() - 60))
    snapshot = stray.copy_store(home, "state-snapshots/1/state.db")
    shutil.copy(empty.store, home.store)
    stray.copy_store(home, "state-snapshots/2/state.db", days_old=0)
    job(home, "files", "clean", *EVERY_KIND)
    assert snapshot.exists()


def test_an_age_in_months_or_minutes_is_refused(home):
    write_policy(home, "delete: {older_than: 6M}\n")
    assert "months or minutes" in refusal(home, "upkeep", "--dry-run")
    assert "months or minutes" in refusal(home, "files", "clean", "--older-than", "6M", "--yes")


@pytest.mark.parametrize("command", ["files clean", "delete", "archive", "slim"])
def test_the_preview_of_an_age_shows_its_date(cluttered, command):
    date = format_time(time.time() - 20.5 * DAY)[:10]
    assert date in output(cluttered, *command.split(), "--older-than", "20.5d", "--dry-run")


@pytest.mark.parametrize("key", ["delete", "slim", "files"])
def test_the_preview_of_a_policy_shows_the_date_of_its_age(cluttered, key):
    add_bulk(cluttered)
    write_policy(cluttered, f"{key}: {{older_than: 20.5d}}\n")
    assert format_time(time.time() - 20.5 * DAY)[:10] in output(cluttered, "upkeep", "--dry-run")
