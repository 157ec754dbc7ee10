"""Only the sessions that have changed are measured again, and no change is missed."""

import random
import shutil
import time
from contextlib import closing

import pytest

from hermes_tui.store.hermes import columns
from hermes_tui.store.sizes import cache
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.sqlite.temporary import temporary_database
from hermes_tui.ui import catalog as catalog_module
from hermes_tui.ui.catalog import Catalog
from hermes_tui.workspace import Workspace
from tests.support import current_hermes, oracle
from tests.support.building import LONG_AGO, add_session, assistant, sql, talk, user, writing
from tests.support.depth import ROUNDS
from tests.support.driving import browsing
from tests.support.measuring import figures, survey
from tests.support.running import ask, invoke, job
from tests.support.shapes import reshape


@pytest.fixture(autouse=True)
def _every_store_is_cached(monkeypatch):
    monkeypatch.setattr(cache, "SMALLEST_STORE", 0)


@pytest.fixture
def home(empty):
    """Nothing in it is recent, so no session may be in a turn."""
    add_session(empty, "big", talk(30), copies=3, title="The big one")
    add_session(empty, "middle", [user("the zebra invoice", timestamp=LONG_AGO)])
    for name in ("open", "small"):
        add_session(empty, name, talk(4))
    return empty


def hide_an_edit(home):
    """Reasoning is in no index, so before a current Hermes nothing shows that it has changed."""
    sql(home, "UPDATE messages SET reasoning = ? WHERE session_id = 'middle'", "x" * 99_000)


async def test_only_the_session_that_was_written_to_is_measured_again(home):
    await survey(home)
    assert (await survey(home)).measured_again == []
    with writing(home) as writer:
        writer.compact("big", writer.live("big"))
    sql(home, "DELETE FROM messages WHERE session_id = 'open'")
    again = await survey(home)
    assert again.measured_again == ["big"]
    assert {name: again.usage(name).as_json() for name in oracle.usage(home)} == oracle.usage(home)


async def test_the_totals_that_a_list_measured_serve_a_list_but_not_growth(home):
    await survey(home, totals_only=True)
    assert (await survey(home, totals_only=True)).measured_again == []
    assert figures(await survey(home)) == figures(await survey(home, afresh=True))
    assert (await survey(home, totals_only=True)).measured_again == []


@pytest.mark.parametrize("release", ["0.13.0", "0.19.0", "0.20.6", "0.21.5", "0.22.2"])
async def test_an_edit_in_place_that_keeps_every_count_is_noticed(empty, release):
    add_session(empty, "edited", talk(6))
    add_session(empty, "other", talk(6, seed=2))
    reshape(empty.store, release)
    await survey(empty)
    sql(empty, "UPDATE messages SET content = 'x' WHERE id = 1")
    assert (await survey(empty)).measured_again == ["edited"]


async def test_on_a_current_hermes_an_edit_of_any_column_is_noticed(home):
    current_hermes.upgrade(home)
    await survey(home)
    hide_an_edit(home)
    assert (await survey(home)).measured_again == ["middle"]


async def test_everything_is_measured_again_once_we_know_another_column(home, monkeypatch):
    await survey(home)
    thoughts = columns.Column("thoughts", "TEXT", columns.Release.CURRENT, columns.Role.REASONING)
    monkeypatch.setattr(columns, "MESSAGES", (*columns.MESSAGES, thoughts))
    assert sorted((await survey(home)).measured_again) == ["big", "middle", "open", "small"]


async def test_a_session_that_may_be_in_a_turn_is_always_measured_again(home):
    add_session(home, "now", [user("hi", timestamp=time.time())])
    await survey(home)
    assert (await survey(home)).measured_again == ["now"]


async def test_an_edit_that_leaves_no_sign_is_seen_within_a_week(home, monkeypatch):
    before = (await survey(home)).size("middle")
    hide_an_edit(home)
    assert (await survey(home)).size("middle") == before
    next_week = time.time() + cache.LONGEST_AGE + 1
    monkeypatch.setattr(time, "time", lambda: next_week)
    assert (await survey(home)).size("middle") > before


async def test_capital_r_measures_afresh(home):
    before = (await survey(home)).size("middle")
    hide_an_edit(home)
    async with browsing(home) as driver:
        assert driver.app.catalog.sizes.size("middle") == before
        await driver.press("R")
        assert driver.app.catalog.sizes.size("middle") > before


def test_a_job_that_chooses_by_size_does_not_trust_the_cache(home):
    hide_an_edit(home)
    assert ask(home, "list", "--larger-than", "98kB")[-1]["id"] == "middle"
    sql(home, "UPDATE messages SET reasoning = NULL WHERE session_id = 'middle'")
    for command in ("archive", "delete"):
        sql(home, "UPDATE sessions SET archived = 0")
        job(home, command, "--larger-than", "98kB")
        assert sql(home, "SELECT archived FROM sessions WHERE id = 'middle'") == [(0,)]


def test_diagnose_measures_afresh_when_asked_and_after_a_vacuum(home):
    before = ask(home, "diagnose")["usage"]
    hide_an_edit(home)
    assert ask(home, "diagnose")["usage"] == before
    assert ask(home, "diagnose", "--afresh")["usage"] != before
    sql(home, "UPDATE messages SET reasoning = NULL WHERE session_id = 'middle'")
    sql(home, "VACUUM")
    assert ask(home, "diagnose")["usage"] == ask(home, "diagnose", "--afresh")["usage"]


def _write_at_random(home, rng, number):
    session = rng.choice(["a", "b", "c"])
    with writing(home) as writer:
        live = writer.live(session)
        choice = rng.randrange(11)
        if choice == 0:
            writer.append(session, talk(3, number, began=1.7e9 + number * 50_000))
        elif choice == 1:
            writer.compact(session, live)
        elif choice == 2:
            writer.session(f"new{number}", talk(2, number))
    row = rng.choice(live)["_row_id"] if live else 0
    if choice == 3:
        sql(home, "UPDATE messages SET content = ? WHERE id = ?", "word " * (number + 900), row)
    elif choice == 4:
        sql(home, "UPDATE messages SET active = 0 WHERE id = ?", row)
    elif choice == 5:
        sql(home, "UPDATE messages SET timestamp = timestamp + 90000 WHERE id = ?", row)
    elif choice >= 6:
        command = [
            ["reclaim", "--no-vacuum"],
            ["slim", "--include-live", "--no-vacuum"],
            ["prune", session],
            ["undo"],
            ["restore", session],
        ][choice - 6]
        invoke("--home", home.folder, *command, "--yes")  # it may have nothing to do


@pytest.mark.parametrize("seed", range(ROUNDS))
async def test_soak_cached_figures_equal_fresh_ones_after_random_writes(empty, seed):
    rng = random.Random(seed)
    for name in "abc":
        thought = assistant("ok", reasoning=f"hm {name} " * 500, timestamp=1.7e9 + 9000)
        add_session(empty, name, [*talk(12, seed), thought], copies=2)
    in_memory = await survey(empty)
    for number in range(14):
        _write_at_random(empty, rng, number)
        afresh = await survey(empty, afresh=True)
        fresh = figures(afresh)
        assert Usage.summed(afresh.records.usage_by_day().values()) == afresh.total()
        if rng.random() < 0.5:
            assert (await survey(empty, totals_only=True)).usages == afresh.usages
        assert figures(await survey(empty)) == fresh
        in_memory = await survey(empty, earlier=in_memory)
        assert figures(in_memory) == fresh


async def test_our_own_edits_in_place_outdate_the_cache(empty):
    add_session(empty, "s", [assistant("ok", reasoning="hm " * 9000, timestamp=LONG_AGO)])
    before = (await survey(empty)).total().bytes
    job(empty, "slim", "--only", "reasoning", "--include-live", "--no-vacuum")
    assert (await survey(empty)).total().bytes < before
    assert figures(await survey(empty)) == figures(await survey(empty, afresh=True))


async def test_the_first_screen_has_the_last_sizes_even_after_a_turn(home, monkeypatch):
    monkeypatch.setattr(catalog_module, "_FIRST_PAGE", 3)
    async with browsing(home) as driver:
        total, shares = driver.app.catalog.sizes.total(), driver.app.catalog.shares
    largest = {entry["id"] for entry in ask(home, "list")[:3]}
    with writing(home) as writer:
        writer.append("open", [user("one more")])
    catalog = Catalog(Workspace(home), lambda: None)
    await catalog.read_first_page()
    assert {session.id for session in catalog.sessions} == largest
    assert (catalog.sizes.total(), catalog.shares) == (total, shares)


def test_the_cache_holds_no_text_and_read_only_writes_none(home):
    folder = cache.path_of(home.store, cache.SESSIONS).parent
    ask(home, "--read-only", "diagnose")
    assert not folder.exists()
    ask(home, "diagnose")
    held = b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"middle" in held
    assert not any(words in held for words in (b"The big one", b"invoice", b"zebra"))


@pytest.mark.parametrize("name", [cache.SESSIONS, cache.PAGES])
@pytest.mark.parametrize(
    "spoil", [lambda _: b"", lambda data: data[:-4096], lambda data: data[:-4096] + b"?" * 4096]
)
def test_a_spoilt_cache_is_ignored(home, name, spoil):
    first = ask(home, "diagnose")
    path = cache.path_of(home.store, name)
    path.write_bytes(spoil(path.read_bytes()))
    assert ask(home, "diagnose") == first


@pytest.mark.parametrize("free", [10**12, 1000])
def test_measurements_spill_to_disk_only_where_there_is_room(monkeypatch, tmp_path, free):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with closing(temporary_database()) as conn:
        (journal,) = conn.execute("PRAGMA journal_mode").fetchone()
    assert (journal == "memory") == (free == 1000)
