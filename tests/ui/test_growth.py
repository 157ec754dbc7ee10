"""The Growth tab."""

import re
import time
from datetime import date

import pytest

from hermes_tui.diagnosis.exploring import day_label
from hermes_tui.ui.screens.rows import RowsScreen
from hermes_tui.units import DAY
from tests.support.building import add_session, assistant, sql, talk, tool_round, user
from tests.support.driving import browsing


def at(days_ago, messages):
    moment = time.time() - days_ago * DAY
    return [message | {"timestamp": moment - 9 + n / 10} for n, message in enumerate(messages)]


def label(days_ago):
    return day_label(date.fromtimestamp(time.time() - days_ago * DAY - 9).toordinal())


@pytest.fixture
def planted(empty):
    """Twenty days ago, one session fetched far more than any other."""
    for days_ago in (40, 20, 3):
        add_session(empty, f"usual{days_ago}", at(days_ago, talk(6, days_ago)))
    fetch = tool_round("c1", "page " * 40_000, tool="web_extract")
    add_session(empty, "heavy", at(20, [user("go"), *fetch, assistant("ok")]), title="Crawl docs")
    spend = """UPDATE sessions SET model = ?, input_tokens = 1000, estimated_cost_usd = ?,
               cost_status = ? WHERE id = ?"""
    sql(empty, spend, "old-model", 9.0, "estimated", "usual40")
    sql(empty, spend, "new-model", 1.25, "estimated", "usual3")
    sql(empty, spend, "odd-model", 0.0, "unknown", "heavy")
    return empty


async def test_the_cause_is_on_top_and_starts_its_remedy(home):
    async with browsing(home) as driver:
        await driver.press("2")
        await driver.sees("its copies are the main cause")
        await driver.press("enter")
        await driver.sees(" copies?")
        await driver.press("escape", "i")
        await driver.sees("Search index of words")


async def test_a_heavy_day_leads_to_its_session_tool_and_row_and_back(planted):
    async with browsing(planted, (80, 24)) as driver:
        await driver.press("2")
        await driver.sees(f"{label(20)}: 2")
        await driver.press("left")
        await driver.sees(f"{label(21)}: 0 B")
        await driver.press("right", "enter", "enter", "enter")
        await driver.sees(f"By day › {label(20)} › Crawl docs › web_extract")
        await driver.sees("page page")
        await driver.press("enter")
        assert isinstance(driver.app.screen, RowsScreen)
        await driver.press("escape", "escape", "escape", "escape")
        await driver.sees(f"{label(20)}: 2")
        assert not driver.app.screen.explorer.is_below_top


async def test_what_last_week_cost_by_model(planted):
    async with browsing(planted, (80, 24)) as driver:
        await driver.press("2", "t", "t", "g", "g")
        await driver.sees("In all: $10.25+?")
        await driver.sees("odd-model 1.0k ?")
        await driver.press("f")
        await driver.sees("By model, last 7 days")
        await driver.sees("new-model 1.0k $1.25")
        assert "old-model" not in driver.text()


async def test_a_long_span_is_shown_by_week_and_a_week_by_day(planted):
    add_session(planted, "ancient", at(400, [user("hi")]))
    async with browsing(planted) as driver:
        await driver.press("2")
        await driver.sees("By week")
        await driver.press("left", "right", "enter")
        await driver.sees(f"{label(20)}: 2")
        await driver.sees("By week › Week of")


async def test_the_footer_says_what_the_keys_do_on_a_cause_on_a_note_and_in_the_chart(home):
    def footer():
        return " ".join(driver.text().splitlines()[-1].split())

    home.config.write_text("sessions: {auto_prune: true}")
    async with browsing(home, (80, 24)) as driver:
        await driver.press("2")
        await driver.sees("↓ Chart ⏎ Remedy")
        assert re.search(r"copies left by .* Reclaim frees [\d.]+ .B\.", driver.text())
        causes = driver.app.screen.causes
        await driver.press(*["down"] * len(causes.entries))
        assert footer().startswith("↓ Chart t")
        await driver.press(*["down"] * (causes.option_count - len(causes.entries)))
        assert footer().startswith("←→ Date ⏎ Open t")
        await driver.press("enter")
        assert "esc Back" in footer()


async def test_an_empty_store_has_nothing_to_explore(empty):
    async with browsing(empty) as driver:
        await driver.press("2", "enter", "right", "t", "g", "enter", "f")
        await driver.sees("no usage")


async def test_it_is_whole_at_80_by_24_and_its_labels_grow_at_200_by_50(demo):
    async with browsing(demo, (80, 24)) as driver:
        await driver.press("2")
        await driver.sees("0 ┤")
        table = driver.app.screen.explorer.table
        narrow = table.widths()[0]
        assert table.size.height >= 5
        await driver.pilot.resize_terminal(200, 50)
        await driver.until(lambda: table.widths()[0] > 1.5 * narrow)
