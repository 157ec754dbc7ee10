"""The browser beside other processes, and a store that changes under it."""

import asyncio
import shutil
import subprocess
import sys

import psutil
import pytest

from hermes_tui.store.sqlite import connection, kernel
from hermes_tui.store.sqlite.database import Database
from hermes_tui.ui import catalog
from tests.support.building import add_session, new_home, user
from tests.support.driving import browsing
from tests.support.platforms import needs_process_names
from tests.support.running import holder, leave_hot_journal


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 0.1)


def ids(driver):
    return [line.id for line in driver.app.screen.listing.lines]


async def test_the_list_follows_hermes_and_keeps_the_cursor(home):
    async with browsing(home) as driver:
        await driver.press("j")
        add_session(home, "huge", [user("x" * 2_000_000)], title="Newcomer")
        await driver.until(lambda: ids(driver)[0] == "huge")
        assert driver.app.screen.current.id == "middle"


async def test_an_idle_browser_holds_nothing(home):
    async with browsing(home) as driver:
        await driver.press("enter", "j", "2", "3", "4", "5", "a")
        await driver.sees("hits in")
        await driver.until(lambda: driver.app.catalog.shares)
        assert not [
            file for file in psutil.Process().open_files() if file.path.startswith(str(home.store))
        ]


async def test_a_store_that_vanishes_or_is_replaced_gets_a_way_on(home, tmp_path):
    other = new_home(tmp_path / "other")
    add_session(other, "s", [user("hello")], title="From the other store")
    async with browsing(home) as driver:
        await driver.press("enter")
        home.store.unlink()
        await driver.sees("does not exist")
        await driver.sees("Press F to rescue it")
        shutil.move(other.store, home.store)
        await driver.sees("From the other store")


async def test_a_locked_store_is_reported_until_it_is_free(home, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.1)
    async with browsing(home) as driver:
        with holder(home, "BEGIN EXCLUSIVE"):
            await driver.press("R")
            await driver.sees("locked by another program")
        await driver.sees("Hermes is about to delete")


async def test_a_hot_journal_is_rolled_back_on_one_key(home):
    leave_hot_journal(home)
    async with browsing(home) as driver:
        await driver.sees("Press R to roll it back now")
        await driver.press("R")
        await driver.sees("The big one")


def record_calls(monkeypatch, owner, name):
    calls, plain = [], getattr(owner, name)

    def recorded(*args):
        calls.append(args)
        return plain(*args)

    monkeypatch.setattr(owner, name, recorded)
    return calls


async def three_more(driver, polls):
    wanted = len(polls) + 3
    await driver.until(lambda: len(polls) >= wanted)


@needs_process_names
@pytest.mark.parametrize(("arguments", "patience"), [([], 10**6), (["sessions", "optimize"], 0)])
async def test_the_store_is_not_opened_beside_a_process_that_may_need_it_alone(
    home, monkeypatch, tmp_path, arguments, patience
):
    """Either it has only just arrived, or it is one of Hermes's `sessions` commands."""
    script = tmp_path / "hermes"
    script.write_text(
        f"import sqlite3; db = sqlite3.connect({str(home.store)!r}, isolation_level=None)\n"
        "db.execute(\"UPDATE sessions SET title = 'Changed' WHERE id = 'big'\")\n"
        "print(flush=True); input()"
    )
    monkeypatch.setattr(catalog, "NEWCOMER_SECONDS", patience)
    polls = record_calls(monkeypatch, catalog, "scan_for_holders")
    async with browsing(home) as driver:
        await driver.press("enter")
        await three_more(driver, polls)
        opened = record_calls(monkeypatch, Database, "open")
        asked = record_calls(monkeypatch, kernel, "is_open_elsewhere")  # it opens the file too
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(sys.executable, script, *arguments, **pipes)
        await three_more(driver, polls)
        await process.stdout.readline()
        await three_more(driver, polls)
        times_opened = len(opened + asked)
        await process.communicate(b"\n")
        assert times_opened == 0
        await driver.press("escape")
        await driver.sees("▌Changed")


async def test_an_idle_browser_looks_for_a_change_without_opening_the_store(home, monkeypatch):
    polls = record_calls(monkeypatch, catalog, "scan_for_holders")
    async with browsing(home) as driver:
        await driver.press("enter")
        await three_more(driver, polls)
        opened = record_calls(monkeypatch, Database, "open")
        asked = record_calls(monkeypatch, kernel, "is_open_elsewhere")
        await three_more(driver, polls)
        assert opened + asked == []


async def test_a_hermes_that_stays_is_followed(home, monkeypatch):
    monkeypatch.setattr(catalog, "NEWCOMER_SECONDS", 0.3)
    async with browsing(home) as driver:
        with holder(home, "UPDATE sessions SET title = 'Changed' WHERE id = 'big'"):
            await driver.sees("▌Changed")
