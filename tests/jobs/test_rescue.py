import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from hermes_tui.home.locate import Home
from hermes_tui.jobs.health import installing
from hermes_tui.store.hermes.columns import SESSIONS, possible_orders
from hermes_tui.store.salvage import btree, new_store
from tests.support import current_hermes, damage, oracle, stray
from tests.support.building import add_session, connect, sql, talk, user, writing
from tests.support.bulk import share_prompt
from tests.support.depth import ROUNDS
from tests.support.running import ask, holder, invoke, job, leave_hot_journal, refusal
from tests.support.shapes import RELEASES, reshape

ADD_MESSAGE = """INSERT INTO messages (session_id, role, content, timestamp)
                 VALUES ('open', 'user', {}, 2e9)"""


def files_of(home):
    return {
        path.name: path.read_bytes()
        for path in home.folder.glob("state.db*")
        if path.suffix != ".lock"
    }


def rescue(home, name="new"):
    target, before = Home.at(home.folder.parent / name), files_of(home)
    receipt = job(home, "rescue", target.folder)
    assert files_of(home) == before
    oracle.assert_sound(target)
    assert (
        receipt["rows"]
        == len(oracle.table(target))
        == sum(session["saved"] for session in receipt["sessions"])
    )
    return target, receipt


def assert_nothing_invented(target, originals):
    by_id = {row["id"]: row for row in originals}
    assert [row for row in oracle.table(target) if row != by_id.get(row["id"])] == []


def leave_stale_pages(home):
    """Old rows stay on the free pages, as with a SQLite that does not zero them."""
    add_session(home, "deleted", [user(f"secret {n} " * 99) for n in range(300)])
    add_session(home, "newest", talk(40))
    before = home.store.read_bytes()
    with connect(home) as conn:
        conn.executescript("""
            UPDATE messages SET content = 'short' WHERE session_id = 'middle';
            DELETE FROM messages WHERE session_id = 'deleted';
            DELETE FROM sessions WHERE id = 'deleted'""")
    data, in_use = home.store.read_bytes(), set(damage.pages_of(home, None))
    free = [number for number in range(1, len(data) // damage.PAGE + 1) if number not in in_use]
    stale = [number for number in free if number * damage.PAGE <= len(before)]
    trunk = int.from_bytes(data[32:36])
    with home.store.open("r+b") as file:
        for number in set(stale) - {trunk}:
            file.seek((number - 1) * damage.PAGE)
            file.write(before[(number - 1) * damage.PAGE : number * damage.PAGE])
    assert b"secret 1" in home.store.read_bytes()


def take_snapshot(home, name="20260101-000000"):
    folder = home.folder / "state-snapshots" / name
    folder.mkdir(parents=True)
    return Path(shutil.copy(home.store, folder))


@pytest.mark.parametrize("release", RELEASES)
def test_a_sound_store_comes_out_the_same(home, release):
    sql(
        home,
        "UPDATE messages SET content = CAST(x'e29c' AS TEXT), token_count = 'many' WHERE id = 3",
    )
    reshape(home.store, release)
    target, _ = rescue(home)
    assert oracle.everything(target) == oracle.everything(home)
    assert sql(target, "PRAGMA journal_mode") == sql(home, "PRAGMA journal_mode")
    assert target.config.read_bytes() == home.config.read_bytes()


@pytest.mark.parametrize("noise", [None, random.Random(1)], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    "lost",
    [
        lambda home: [1],
        lambda home: [damage.root_of(home, "messages")],
        lambda home: damage.pages_of(home, "messages", "internal"),
        lambda home: [1, damage.root_of(home, "messages")],
    ],
    ids=["header", "root", "inner pages", "header and root"],
)
def test_a_lost_header_root_or_inner_page_costs_no_row_and_revives_none(home, lost, noise):
    leave_stale_pages(home)
    before = oracle.everything(home)
    damage.overwrite(home, lost(home), noise)
    target, receipt = rescue(home)
    assert all(oracle.table(target, name) == before[name] for name in ("messages", "sessions"))
    assert {session["missing"] for session in receipt["sessions"]} == {0}


def test_lost_leaves_cost_only_their_rows_which_are_counted_by_session(home):
    originals, lost = oracle.table(home), damage.pages_of(home, "messages", "leaf")[3:6]
    ((cells,),) = sql(home, f"SELECT sum(ncell) FROM dbstat WHERE pageno IN {tuple(lost)}")
    damage.overwrite(home, lost)
    target, receipt = rescue(home)
    assert_nothing_invented(target, originals)
    assert receipt["rows"] == len(originals) - cells
    assert {s["id"]: s["missing"] for s in receipt["sessions"] if s["missing"]} == {"big": cells}
    assert f"{cells} missing" in receipt["notes"][0]


@pytest.mark.parametrize("noise", [None, random.Random(1)], ids=["zeros", "noise"])
@pytest.mark.parametrize("which", [0, 2, -1])
def test_a_row_that_has_lost_a_page_is_left_out_whole(empty, which, noise):
    add_session(empty, "s", [user("first"), user("word " * 5000), user("last")])
    damage.overwrite(empty, [damage.pages_of(empty, "messages", "overflow")[which]], noise)
    assert [row["content"] for row in oracle.table(rescue(empty)[0])] == ["first", "last"]


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_soak_random_damage_never_invents_a_row(home, seed):
    rng = random.Random(seed)
    leave_stale_pages(home)
    originals, count = oracle.table(home), home.store.stat().st_size // damage.PAGE
    trunk = int.from_bytes(home.store.read_bytes()[32:36])
    kinds = [[1], [trunk], range(2, count + 1), damage.pages_of(home, "sessions")]
    kinds += [damage.pages_of(home, "messages", kind) for kind in ("internal", "leaf", "overflow")]
    kinds += [
        damage.pages_of(home, name)
        for name in ("idx_messages_session_active", "idx_messages_session")
    ]
    for pages in rng.sample(kinds, rng.randint(1, 5)):
        damage.overwrite(
            home,
            rng.sample(pages, min(len(pages), rng.choice([1, 3, 20]))),
            rng.choice([None, rng]),
        )
    if rng.random() < 0.2:
        os.truncate(home.store, rng.randrange(count * damage.PAGE // 2, count * damage.PAGE))
    for command in (
        "check",
        "diagnose",
        "sessions list",
        "sessions search invoice",
        "sessions export big",
    ):
        assert invoke("--home", home.folder, *command.split()).exit_code in (0, 1)
    target, _ = rescue(home)
    assert_nothing_invented(target, originals)
    assert ask(target, "check")["sound"]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_soak_the_page_reader_is_bounded_on_any_bytes(home, seed):
    """Few bytes are changed, so that pages still parse: loops, wild pointers, absurd lengths."""
    rng, pages, root = (
        random.Random(seed),
        damage.pages_of(home, "messages"),
        damage.root_of(home, "messages"),
    )
    original = home.store.read_bytes()
    for _ in range(15):
        data, reads = bytearray(original), []
        for number in [root, *rng.choices(pages, k=200)]:
            at = (number - 1) * damage.PAGE + rng.choice(
                [rng.randrange(16), rng.randrange(damage.PAGE - 4)]
            )
            data[at : at + 4] = rng.choice([root, number, 2**32 - 1, rng.choice(pages)]).to_bytes(4)

        def read(number, data=data, reads=reads):
            reads.append(number)
            return (
                bytes(data[(number - 1) * damage.PAGE : number * damage.PAGE])
                if number > 0
                else b""
            )

        for leaf in btree.table_leaves(read, root):
            for cell in getattr(leaf, "cells", ()):
                btree.values_of(read, cell)
        list(btree.index_entries(read, root))
        assert len(reads) < 5 * len(pages)


def test_rows_that_are_only_in_the_wal_are_saved_but_not_those_of_an_unfinished_write(home):
    script = f"""PRAGMA journal_mode = WAL; {ADD_MESSAGE.format("'committed'")};
                 PRAGMA cache_size = 1; BEGIN; {ADD_MESSAGE.format("hex(zeroblob(99999))")}"""
    with holder(home, script):
        pass
    assert sql(rescue(home)[0], "SELECT content FROM messages WHERE timestamp = 2e9") == [
        ("committed",)
    ]


def test_a_hot_journal_is_rolled_back_in_the_result(home):
    before = oracle.table(home)
    leave_hot_journal(home)
    assert oracle.table(rescue(home)[0]) == before


OLDER_COPIES = {
    "snapshot": take_snapshot,
    "zip": lambda home: stray.copy_store(home, "backups/pre-update-1.zip"),
    "beside": lambda home: stray.copy_store(home, "state.db.1.bak"),
    "undone delete": lambda home: (job(home, "delete", "big"), job(home, "undo")),
    "restored delete": lambda home: (job(home, "delete", "big"), job(home, "restore", "big")),
    "keep file": lambda home: job(home, "keep", "big"),
}


@pytest.mark.parametrize("source", OLDER_COPIES)
def test_gaps_are_filled_from_older_copies(home, source):
    OLDER_COPIES[source](home)
    before = oracle.everything(home)
    damage.overwrite(home, damage.pages_of(home, "messages", "leaf")[3:6])
    target, receipt = rescue(home)
    assert oracle.everything(target) == before
    assert [len(s["sources"]) for s in receipt["sessions"] if s["id"] == "big"] == [2]
    assert "No row is missing" in receipt["summary"]


def as_a_new_current_store(home):
    """In an upgraded one, the two new columns come last. Here they follow the id."""
    order = next(order for order in possible_orders("sessions") if order[1] == "runtime_revision")
    declared = {column.name: column.declaration for column in SESSIONS}
    with connect(home) as conn:
        conn.executescript(f"""
            PRAGMA legacy_alter_table = ON;
            CREATE TABLE ordered ({", ".join(f"{name} {declared[name]}" for name in order)});
            INSERT INTO ordered SELECT {", ".join(order)} FROM sessions;
            DROP TABLE sessions; ALTER TABLE ordered RENAME TO sessions; VACUUM""")


@pytest.mark.parametrize("is_new", [True, False])
def test_the_sessions_of_a_current_hermes_are_saved_without_their_definition(home, is_new):
    current_hermes.upgrade(home)
    sql(home, "UPDATE sessions SET runtime_revision = 7")
    if is_new:
        as_a_new_current_store(home)
    before = oracle.table(home, "sessions")
    damage.overwrite(home, damage.pages_of(home, "sqlite_schema"))
    assert oracle.table(rescue(home)[0], "sessions") == before


@pytest.mark.parametrize("lost", ["sessions", "system_prompts"])
def test_a_lost_row_of_another_table_is_not_called_no_missing_row(home, lost):
    share_prompt(home, "big", "Be brief.")
    damage.overwrite(home, damage.pages_of(home, lost, "leaf"))
    summary = rescue(home)[1]["summary"]
    assert ("No row is missing" in summary, "No message is missing" in summary) == (False, True)


def test_a_row_that_the_new_store_refuses_is_not_called_saved(home):
    with connect(home) as conn:
        conn.executescript("""
            UPDATE messages SET content = NULL WHERE id = 3;
            PRAGMA writable_schema = ON;
            UPDATE sqlite_master SET sql = replace(sql, 'content TEXT', 'content TEXT NOT NULL')
            WHERE name = 'messages'""")
    assert "is missing" not in rescue(home)[1]["summary"]


def test_rows_outside_the_tree_that_was_guessed_are_not_called_saved(home):
    rows = len(oracle.table(home))
    lost = [*damage.pages_of(home, "sqlite_schema"), damage.root_of(home, "messages")]
    damage.overwrite(home, lost)
    receipt = rescue(home)[1]
    assert (receipt["rows"] < rows, "is missing" in receipt["summary"]) == (True, False)


def test_a_damaged_ledger_is_left_out_whole(home):
    current_hermes.upgrade(home)
    current_hermes.admit(home, "big")
    current_hermes.add_worker(home, "big")
    damage.overwrite(home, [damage.root_of(home, "worker_executions")])
    target, receipt = rescue(home)
    assert sql(target, "SELECT * FROM session_admissions") == []
    assert any("left empty" in note for note in receipt["notes"])


@pytest.mark.parametrize("indexes", ["whole", "lost too"])
def test_a_snapshot_neither_doubles_a_message_nor_revives_a_deleted_session(home, indexes):
    take_snapshot(home)
    with writing(home) as writer:
        writer.compact("fresh", writer.live("fresh"))
    job(home, "sessions", "delete", "middle")
    job(home, "sessions", "reclaim")
    before, leaves = oracle.everything(home), damage.pages_of(home, "messages", "leaf")
    names = (
        "idx_messages_session",
        "idx_messages_session_id",
        "idx_messages_session_active",
        "sessions",
    )
    roots = [damage.root_of(home, name) for name in names[0 if indexes == "lost too" else 3 :]]
    damage.overwrite(home, [*leaves[1:-6], *roots])
    target, _ = rescue(home)
    assert_nothing_invented(target, before["messages"])
    assert len(oracle.table(target)) > 0.9 * len(before["messages"])
    assert oracle.table(target, "sessions") == before["sessions"]


def test_a_session_that_we_deleted_stays_deleted_when_a_snapshot_is_all_there_is(home):
    take_snapshot(home)
    job(home, "sessions", "delete", "middle")
    before = oracle.table(home)
    home.store.write_bytes(b"")
    target, receipt = rescue(home)
    assert (oracle.table(target), "No row is missing" in receipt["summary"]) == (before, False)


def test_a_snapshot_of_another_store_is_not_used(home, demo):
    shutil.copy(demo.store, take_snapshot(home))
    originals = oracle.table(home)
    damage.zero_three_leaves(home)
    assert_nothing_invented(rescue(home)[0], originals)


def test_only_a_new_folder_is_written_to(home, demo):
    assert "is not empty" in refusal(home, "rescue", demo.folder, "--yes")
    assert "is not empty" in refusal(home, "rescue", home.folder, "--yes")


def test_a_store_that_is_written_to_meanwhile_gives_no_result(home, tmp_path, monkeypatch):
    finish = new_store.finish

    def finish_and_touch_the_store(*args, **kwargs):
        finish(*args, **kwargs)
        os.utime(home.store, (1, 1))

    monkeypatch.setattr(new_store, "finish", finish_and_touch_the_store)
    assert "written to while it was read" in refusal(home, "rescue", tmp_path / "new", "--yes")
    assert list((tmp_path / "new").iterdir()) == []


def test_a_rescue_is_not_installed_over_what_hermes_has_written_since(home):
    sql(home, "PRAGMA journal_mode = WAL")
    target, _ = rescue(home)
    with holder(home, "UPDATE sessions SET title = id"):
        assert "needs it to itself" in refusal(home, "rescue", target.folder, "--install", "--yes")
    assert "changed since the rescue" in refusal(
        home, "rescue", target.folder, "--install", "--yes"
    )
    assert sql(home, "SELECT title FROM sessions WHERE id = 'big'") == [("big",)]


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("calls", range(17))
def test_an_install_can_be_killed_at_any_point(home, tmp_path, monkeypatch, calls):
    add = ADD_MESSAGE.format("'in the WAL'")
    with holder(home, f"PRAGMA journal_mode = WAL; {add}"):
        pass
    damaged, left = files_of(home), iter(range(calls))

    def mortal(plain):
        def call(*arguments, **options):
            if next(left, None) is None:
                raise KilledError
            return plain(*arguments, **options)

        return call

    command = ("rescue", tmp_path / "new", "--install")
    with monkeypatch.context() as patch, suppress(KilledError):
        for owner, name in ((installing, "_keep"), (Path, "replace"), (installing, "side_file")):
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        job(home, *command)
    assert home.store.exists()
    job(home, *command)
    (aside,) = home.our_folder.glob("damaged/*")
    assert files_of(Home.at(aside)) == damaged
    assert sql(home, "SELECT content FROM messages WHERE timestamp = 2e9") == [("in the WAL",)]
    oracle.assert_sound(home)
