"""The Growth, Prune, Maintain and Search tabs."""

import pytest

from tests.support import oracle
from tests.support.driving import browsing
from tests.support.running import holder


async def test_growth_gives_the_cause_and_starts_its_remedy(home):
    async with browsing(home) as driver:
        await driver.press("2")
        await driver.sees("its copies are the main cause")
        await driver.sees("0 ┤")
        await driver.press("enter")
        await driver.sees("redundant rows?")


async def test_the_largest_things_lead_to_their_sessions_and_rows(home):
    async with browsing(home) as driver:
        await driver.press("2", "t", "t", "t", "enter")
        await driver.sees("3 of 7 sessions")
        await driver.press("escape", "t", "enter")
        screen = driver.app.screen
        rows = {row["id"]: oracle.size(row) for row in oracle.table(home)}
        await driver.until(lambda: rows.get(screen.shown_id) == max(rows.values()))


async def test_a_threshold_is_replayed_shown_as_a_diff_and_saved(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("3", "down")
        await driver.type("7k")
        await driver.sees("▌ 7,000")
        await driver.press("enter", "s")
        await driver.sees("+ proactive_prune_tokens: 7000 # 0 = off")
        await driver.sees("hermes update")
        await driver.press("y")
        await driver.sees("prune on at 7,000")
    assert home.config.read_text() == "# mine\ncompression:\n  proactive_prune_tokens: 7000  # 0 = off\n"


async def test_the_switch_and_the_presets(home):
    async with browsing(home) as driver:
        await driver.press("3", "space", "s", "y")
        await driver.sees("prune off")
        await driver.press("p", "s", "y")
        await driver.sees("prune on at 96,000")
    assert "proactive_prune_min_result_chars: 16000" in home.config.read_text()


async def test_a_bad_threshold_is_named_and_not_saved(home):
    before = home.config.read_text()
    async with browsing(home) as driver:
        await driver.press("3", "down")
        await driver.type("-4")
        await driver.sees("Trigger: '-4' is negative")
        await driver.press("ctrl+s", "enter", "y")
    assert home.config.read_text() == before


@pytest.mark.parametrize(
    ("config", "message"),
    [("a: [", "broken YAML"), ("compression: {proactive_prune_tokens: 48k}", "as 0, off")],
)
async def test_trouble_in_the_config_is_shown_and_the_rest_works(home, config, message):
    home.config.write_text(config)
    async with browsing(home, (200, 50)) as driver:
        await driver.press("3")
        await driver.sees(message)
        await driver.press("1")
        await driver.sees("The big one")


async def test_clean_up_and_discarding_its_undo_file(home):
    async with browsing(home) as driver:
        await driver.press("4", "enter")
        await driver.sees("one VACUUM")
        await driver.press("y", "escape")
        await driver.sees("-clean-up")
        await driver.press("tab", "d", "y", "escape")
        await driver.sees("None. Reclaim")
    assert not oracle.redundant(home)


async def test_optimize_names_who_holds_the_store(home):
    with holder(home) as process:
        async with browsing(home) as driver:
            await driver.press("4", "j", "j", "enter")
            await driver.sees(f"pid {process.pid}")
            await driver.sees("needs it to itself")


async def test_sessions_are_deleted_by_filter(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("4", *"jjjj", "enter", "enter")
        await driver.sees("Fill in at least one field")
        await driver.press(*["down"] * 4, *"cron", "enter")
        await driver.sees("Delete 3 sessions?")


async def test_auto_prune_is_shown_and_changed(home):
    async with browsing(home) as driver:
        await driver.press("4", "end", "enter")
        await driver.sees("▌The middle one")
        await driver.press("space", "s", "y")
        await driver.sees("auto-prune is off")
    assert home.config.read_text().endswith("sessions:\n  auto_prune: false\n")


async def test_a_hit_leads_to_its_row(home):
    async with browsing(home) as driver:
        await driver.press("5")
        await driver.type("zebra2")
        await driver.sees("1 message")
        (hit,) = driver.app.screen.hits
        await driver.press("down", "o")
        await driver.sees("0 messages")
        await driver.press("o", "o", "f")
        await driver.sees("Every row was read")
        await driver.press("enter")
        await driver.sees(f"Row {hit.row_id} ·")
        page = driver.app.screen.body
        assert page.page.text[slice(*page.match)] == "zebra2"
