"""files list and files clean."""

import pytest

from hermes_tui.cli import job_running
from hermes_tui.jobs.engine.run import Run
from tests.support import damage
from tests.support.bulk import put_file
from tests.support.running import ask, job, output

SAFE = [
    "logs/agent.log.1",
    "sessions/request_dump_gone_1.json",
    "cron/output/j/1.md",
    "cache/images/old.png",
]
NAMED = {
    "session_logs": ["sessions/session_gone.json"],
    "snapshots": ["state-snapshots/1/state.db", "state-snapshots/1/config.yaml"],
    "backups": ["backups/pre-update-1.zip"],
    "store_copies": [
        "state.db.malformed-backup-1",
        "state.db.malformed-backup-1-wal",
        "state.db.1.bak",
    ],
}
NEWEST = [
    "cron/output/j/2.md", "cache/images/new.png", "state-snapshots/2/state.db", "state-snapshots/3/manifest.json",
    "backups/pre-update-2.zip", "state.db.2.bak",
]  # fmt: skip
NEVER = [
    "logs/agent.log", "sessions/gone.jsonl", "sessions/sessions.json", "state.db.retired-wal-1", "checkpoints/a/b",
    "cache/spillover/a.txt", "pastes/a.txt", "images/a.png", "backups/mine.zip", "state.db.mine", "notes/a.log.1",
    "state-snapshots/mine/a.txt", "profiles/work/logs/agent.log.1",
]  # fmt: skip
EVERY_KIND = [
    word
    for kind in (*NAMED, "logs", "job_output", "media_cache", "request_dumps")
    for word in ("--kind", kind)
]


@pytest.fixture
def cluttered(home):
    for path in (*SAFE, *NEVER, *(path for paths in NAMED.values() for path in paths)):
        put_file(home, path)
    for number, path in enumerate(NEWEST):
        put_file(home, path, days_old=0.5 - number / 100)
    return home


def gone(home):
    every = (*SAFE, *NEVER, *NEWEST, *(path for paths in NAMED.values() for path in paths))
    return {path for path in every if not (home.folder / path).exists()}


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
    assert gone(cluttered) == {*SAFE, *NAMED["session_logs"]}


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
    job(cluttered, "files", "clean")
    assert gone(cluttered) == set(SAFE[1:])
