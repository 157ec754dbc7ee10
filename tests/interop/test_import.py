"""History that a real Hermes has lost or left behind, imported, and then read by that Hermes."""

import shutil

import pytest

from hermes_tui.home.locate import Home
from tests.interop.hermes import Hermes, command, each_release
from tests.support import oracle, stray
from tests.support.building import LONG_AGO, assistant, sql, talk, user
from tests.support.running import ask, holder, job


def chat(hermes, session, rows):
    hermes.create(session)
    hermes.append(session, rows)
    hermes.end(session)


def listed(hermes):
    return {session["id"] for session in hermes.call("list_sessions_rich", limit=99)}


def replayed(hermes, session):
    return [message["content"] for message in hermes.call("get_messages_as_conversation", session)]


def shown(hermes, home):
    """Without row ids and counters: an import numbers and counts the rows afresh."""
    views = {row["id"]: hermes.view(row["id"]) for row in oracle.table(home, "sessions")}
    for view in views.values():
        view["replay"] = view["replay"][1]
        del view["counters"]
    return views


def stray_history(home):
    problems = ask(home, "check")["problems"]
    return "".join(each["summary"] for each in problems if each["problem"] == "stray_history")


@each_release(since=(0, 22))
def test_a_store_that_hermes_moved_aside_comes_back(hermes, place):
    with hermes:
        for number in range(12):
            chat(hermes, f"old{number}", talk(4, number))
        before = shown(hermes, place)
    with place.store.open("r+b") as file:
        file.write(b"ruined" * 16)
    with hermes:
        for number in range(2):
            chat(hermes, f"new{number}", talk(2, number))
        assert len(listed(hermes)) == 2
    (aside,) = place.folder.glob("state.db.notadb-*.bak")
    assert f"{aside.name} holds 12 sessions" in stray_history(place)
    job(place, "import")
    with hermes:
        assert len(listed(hermes)) == 14
        assert before.items() <= shown(hermes, place).items()


@each_release(since=(0, 22))
def test_the_snapshot_of_a_store_that_was_zeroed_comes_back(hermes, place):
    with hermes:
        chat(hermes, "old", talk(4))
    stray.copy_store(place, "state-snapshots/20260101-120000/state.db")
    place.store.write_bytes(bytes(place.store.stat().st_size))
    with hermes:
        chat(hermes, "new", talk(8))
    assert "state-snapshots/20260101-120000/state.db holds 1 session" in stray_history(place)
    job(place, "import")
    with hermes:
        assert listed(hermes) == {"old", "new"}


@each_release()
def test_what_hermes_deleted_since_a_snapshot_comes_back_only_by_its_path(hermes, place):
    with hermes:
        chat(hermes, "unwanted", talk(4, 0))
        chat(hermes, "wanted", talk(4, 1))
        before = shown(hermes, place)
    sql(place, "PRAGMA wal_checkpoint(TRUNCATE)")
    snapshot = stray.copy_store(place, "state-snapshots/20260101-120000/state.db")
    with hermes:
        hermes.delete("unwanted")
    assert (stray_history(place), job(place, "import")["rows"]) == ("", 0)
    job(place, "import", snapshot.parent)
    with hermes:
        assert shown(hermes, place) == before


@each_release()
def test_what_only_a_retired_wal_holds_comes_back(hermes, place):
    with hermes:
        chat(hermes, "s", talk(4))
        said = replayed(hermes, "s")
    sql(place, "PRAGMA wal_checkpoint(TRUNCATE)")
    retired = stray.copy_store(place, "state.db.retired-wal-20260101-120000-7/state.db").parent
    add = """PRAGMA journal_mode = WAL; INSERT INTO messages (session_id, role, content, timestamp)
             VALUES ('s', 'user', 'a walrus', 2e9)"""
    with holder(Home.at(retired), add):
        pass
    assert f"{retired.name}/state.db holds 1 session with 1 message" in stray_history(place)
    job(place, "import")
    with hermes:
        assert replayed(hermes, "s") == [*said, "a walrus"]
        assert len(hermes.search("walrus")) == 1


@each_release()
def test_two_homes_with_one_id_and_title_both_survive(python, hermes, place):
    other = Home.at(place.folder.with_name("other"))
    for home, text in ((place, "mine"), (other, "theirs")):
        with Hermes(python, home) as there:
            chat(there, "same", [user(text), assistant("Noted.")])
            there.call("set_session_title", "same", "Notes")
    job(place, "import", other.folder)
    with hermes:
        assert {session: replayed(hermes, session) for session in listed(hermes)} == {
            "same": ["mine", "Noted."],
            "same_imported": ["theirs", "Noted."],
        }
        assert hermes.call("resolve_session_by_title", "Notes") == "same"


@each_release(since=(0, 22))
def test_turns_that_hermes_diverted_come_back_in_order_beside_it(hermes, place):
    def turn(number):
        request = user(f"note {number}", timestamp=LONG_AGO + number)
        return [request, assistant("Noted.", timestamp=None)]

    with hermes:
        chat(hermes, "stored", turn(0))
        for number in range(1, 11):
            for session in ("stored", "unknown"):
                hermes.divert(session, turn(number))
        assert "2 sessions with 40 messages" in stray_history(place)
        assert [job(place, "import")["rows"] for _ in range(2)] == [40, 0]
        expected = [row["content"] for number in range(11) for row in turn(number)]
        assert replayed(hermes, "stored") == expected
        assert replayed(hermes, "unknown") == expected[2:]
        assert len(hermes.view("unknown")["paged"]) == 20


@each_release()
def test_session_logs_become_sessions_that_hermes_lists_and_finds(hermes, place):
    with hermes:
        chat(hermes, "s0", talk(4, 0))
        said = replayed(hermes, "s0")
        stray.session_log(place, "s0", hermes.call("get_messages_as_conversation", "s0"))
    for number in range(1, 31):
        stray.session_log(place, f"s{number}", [*talk(4, 0), user(f"zebra{number}")])
    assert "30 files hold 30 sessions" in stray_history(place)
    job(place, "import")
    with hermes:
        assert len(listed(hermes)) == 31
        assert replayed(hermes, "s7") == [*said, "zebra7"]
        assert len(hermes.search("zebra7")) == 1


@each_release()
@pytest.mark.parametrize("has_store", [True, False])
def test_hermes_shows_a_home_as_it_did_before_the_move(python, hermes, written, has_store):
    with hermes:
        before = shown(hermes, written)
    moved = Home.at(written.folder.with_name("moved"))
    moved.folder.mkdir()
    there = Hermes(python, moved)
    if has_store:
        with there:
            chat(there, "first here", talk(2))
    elif not hermes.has("archive_and_compact"):
        pytest.skip("a store that we create is of a later release")
    hermes.stop()
    job(moved, "import", written.folder)
    with there:
        after = shown(there, moved)
    for session in before:
        assert after[session] == before[session]
    oracle.assert_sound(moved)


@each_release()
def test_hermes_s_export_comes_in_and_adds_nothing_to_its_own_store(python, hermes, written):
    export = written.folder.with_name("sessions.jsonl")
    assert command(python, written, "sessions", "export", export).returncode == 0
    assert job(written, "import", export)["rows"] == 0
    with hermes:
        before = {session: replayed(hermes, session) for session in listed(hermes)}
    shutil.rmtree(written.folder)
    with hermes:
        pass
    job(written, "import", export)
    with hermes:
        assert {session: replayed(hermes, session) for session in listed(hermes)} == before
