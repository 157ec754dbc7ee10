"""Random keys, clicks and resizes on every screen, over stores with damaged cells."""

import random

import pytest

from hermes_tui.ui import catalog
from hermes_tui.ui.keys import ACTIONS
from tests.cli.test_reading import READS
from tests.support import oracle, stand_in
from tests.support.building import connect, new_home
from tests.support.depth import ROUNDS
from tests.support.driving import browsing
from tests.support.running import job, output
from tests.support.shapes import RELEASES, reshape

KEYS = [
    *ACTIONS, *"12344511hjklvyG", "enter", "enter", "enter", "escape", "escape", "tab", "up",
    "down", "down", "left", "pagedown", "home", "end", "backspace", "数",
]  # fmt: skip
KEYS.remove("q")
READING_KEYS = [*"jkGovxyn][t", "enter", "enter", "enter", "pagedown", "pageup", "home", "left"]
WAYS_IN = [
    [], ["enter"], ["v"], ["x"], ["x", "enter"], ["2", *"jjjjjj", "enter", "enter"], ["3"],
    ["5", *"the", "enter"],
]  # fmt: skip
CHANGES_BEHIND_OUR_BACK = [
    "DELETE FROM messages",
    "DELETE FROM messages WHERE id % 2",
    "DELETE FROM messages; PRAGMA foreign_keys = OFF; DELETE FROM sessions",
    "UPDATE messages SET id = -id; UPDATE messages SET id = 1 - id",
]
SIZES = [(80, 24), (120, 36), (200, 50), (40, 10), (10, 4), (5, 24)]
JUNK = [
    "NULL", "''", "-1", "5.49e246", "9e999", "9223372036854775807", "x'ff00fe'",
    "CAST(x'e29c' AS TEXT)", "'[/oops]'", "char(27) || '[2J'", "char(0) || 'json:[{'",
    "char(0) || 'json:[1, null, {\"image_url\": 5}]'", "'[1, {}, null]'",
    "'[{\"function\": 7, \"id\": []}]'", "'{\"model_only\": [], \"_delegate_from\": {}}'",
    "'数据库🚀' || char(10)",
]  # fmt: skip


def damage_cells(home, rng):
    with connect(home) as conn:
        for table, count in (("messages", 250), ("sessions", 40)):
            # The search index is built on the last two, and would disagree with a changed one.
            fixed = ("id", "session_id", "source", "model_config")
            columns = [
                row[1] for row in conn.all(f"PRAGMA table_info({table})") if row[1] not in fixed
            ]
            columns += [
                c
                for c in ("title", "started_at", "content", "tool_calls", "timestamp")
                if c in columns
            ] * 3
            rows = [rowid for (rowid,) in conn.all(f"SELECT rowid FROM {table}")]
            for _ in range(count):
                change = f"{rng.choice(columns)} = {rng.choice(JUNK)}"
                conn.execute(
                    f"UPDATE OR IGNORE {table} SET {change} WHERE rowid = {rng.choice(rows)}"
                )


@pytest.mark.parametrize("seed", range(max(ROUNDS // 2, 1)))
async def test_soak_of_random_keys(home, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.chdir(tmp_path)  # for exports
    stand_in.install(tmp_path, monkeypatch)  # so that no key reaches a real one
    reshape(home.store, RELEASES[seed % len(RELEASES)])
    new_home(home.folder / "profiles/empty")
    damage_cells(home, rng)
    async with browsing(home, rng.choice(SIZES)) as driver:
        app, pilot = driver.app, driver.pilot
        for _ in range(120):
            roll = rng.random()
            if roll < 0.05:
                await pilot.resize_terminal(*rng.choice(SIZES))
            elif roll < 0.1:  # not on the last line, where the footer has Quit
                await pilot.click(
                    offset=(rng.randrange(app.size.width), rng.randrange(app.size.height - 1))
                )
            elif roll < 0.2:
                await driver.settle()
            else:
                await pilot.press(rng.choice(KEYS))
            assert app.return_code is None
            assert "\x1b" not in driver.text()
    assert oracle.table(home, "pragma_quick_check") == [{"quick_check": "ok"}]


@pytest.mark.parametrize("seed", range(max(ROUNDS, len(WAYS_IN))))
async def test_soak_of_keys_on_rows_that_have_gone_unnoticed(home, seed, monkeypatch):
    """A screen holds row ids, and another program may delete those rows or use their ids again."""
    rng = random.Random(seed)
    monkeypatch.setattr(catalog, "POLL_SECONDS", 10**6)
    async with browsing(home, (80, 24), read_only=True) as driver:
        await driver.press(*WAYS_IN[seed % len(WAYS_IN)])
        with connect(home) as conn:
            conn.executescript(rng.choice(CHANGES_BEHIND_OUR_BACK))
        await driver.press(*rng.choices(READING_KEYS, k=14))
        assert driver.app.return_code is None


@pytest.mark.parametrize("seed", range(max(ROUNDS // 2, 1)))
def test_soak_of_commands_on_damaged_cells(home, seed):
    reshape(home.store, RELEASES[seed % 4])
    damage_cells(home, random.Random(seed))
    before = oracle.table(home)
    for command in READS:
        assert output(home, *command)
        assert output(home, *command, "--json")
    job(home, "sessions", "reclaim")
    job(home, "prune", "big", "fresh", "--min-result-chars", "200")
    job(home, "sessions", "delete", "big", "middle", "--include-pinned")
    for _ in range(3):
        job(home, "undo")
    assert oracle.table(home) == before
