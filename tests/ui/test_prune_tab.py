import asyncio
import re

import pytest

from hermes_tui.tuning.sample import Sample
from tests.support.building import add_session
from tests.support.calls import reading
from tests.support.driving import browsing
from tests.support.running import output
from tests.support.shapes import reshape

CONFIG = "# mine\ncompression:\n  proactive_prune_tokens: {}  # 0 = off\n"


@pytest.fixture
def home(empty):
    add_session(empty, "s", reading(map(str, range(25))), title="Reading")
    empty.config.write_text(CONFIG.format(96_000))
    return empty


def best_row(driver):
    return re.search(r"([\d,]+) .*best", driver.text())[1]


async def test_a_typed_trigger_is_saved_by_the_key_that_the_screen_names(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("3")
        await driver.sees("To change a value, go to it with ↓ and type")
        await driver.press("down")
        await driver.type("48k")
        await driver.sees("As edited:")
        await driver.press(re.search(r"Not saved yet: press (\S+)\.", driver.text())[1])
        await driver.sees("+ proactive_prune_tokens: 48000 # 0 = off")
        await driver.press("y")
        await driver.sees("prunes at 48,000")
    assert home.config.read_text() == CONFIG.format(48_000)


async def test_the_best_stays_where_it_is_while_a_trigger_is_tried_and_is_one_key_away(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("3")
        await driver.sees("Press B to fill it in")
        best = best_row(driver)
        await driver.press("down")
        await driver.type("30k")
        await driver.sees("30,000")
        assert best_row(driver) == best != "30,000"
        assert all(trigger in driver.text() for trigger in ("off", "12,000", "160,000"))
        await driver.press("escape", "B", "ctrl+s", "y")
        await driver.sees("Keep it as it is")


async def test_the_advice_of_before_a_save_is_gone_while_the_sessions_are_read(home, monkeypatch):
    async def never(*_):
        await asyncio.Event().wait()

    async with browsing(home, (80, 24)) as driver:
        await driver.press("3", "down")
        await driver.type("48k")
        await driver.sees("As edited:")
        await driver.press("ctrl+s")
        monkeypatch.setattr(Sample, "load", never)
        await driver.pilot.press("y")
        await driver.sees("As in config.yaml")
        assert "instead of" not in driver.text()
        assert not driver.app.screen.query_one("#advice").display


async def test_a_tiny_trigger_is_questioned_and_a_bad_one_is_not_saved(home):
    async with browsing(home) as driver:
        await driver.press("3", "down")
        await driver.type("48")
        await driver.sees("Did you mean 48,000?")
        await driver.press("enter")
        await driver.sees("Save this change?")
        await driver.sees("Did you mean 48,000?")
        await driver.press("n", "down")
        await driver.type("-4")
        await driver.sees("Trigger: '-4' is negative")
        await driver.press("ctrl+s", "y")
    assert home.config.read_text() == CONFIG.format(96_000)


async def test_the_switch_the_presets_and_the_table(home):
    async with browsing(home) as driver:
        await driver.press("3", "space", "ctrl+s", "y")
        await driver.sees("pruning is off")
        await driver.press("down")
        await driver.type("9k")
        await driver.sees("Prune on")
        await driver.pilot.press(*["down"] * 3)
        await driver.press("enter")
        await driver.pilot.press(*["down"] * 4)
        await driver.press("enter", "ctrl+s", "y")
        await driver.sees("prunes at 160,000")
        await driver.press("2")
        assert driver.app.current_mode == "growth"
    assert "proactive_prune_min_result_chars: 16000" in home.config.read_text()


async def test_what_really_happened_stands_beside_the_replay(home):
    async with browsing(home) as driver:
        await driver.press("3", "down")
        await driver.type("12k")
        await driver.sees("What really happened in Reading As edited")
        real, edited = (chart.plot for chart in driver.app.screen.query("StackedChart"))
        assert len(real.bars) == len(edited.bars) == 50
        assert len(edited.marks) == driver.text().count("▲") - 1 > len(real.marks) == 0


@pytest.mark.parametrize(
    ("config", "message"),
    [("a: [", "broken YAML"), ("compression: {proactive_prune_tokens: 48k}", "48k as 0,")],
)
async def test_trouble_in_the_config_is_shown_and_the_rest_works(home, config, message):
    home.config.write_text(config)
    async with browsing(home) as driver:
        await driver.press("3")
        await driver.sees(message)
        await driver.press("1")
        await driver.sees("Reading")


async def test_a_release_without_the_prune_gets_no_recommendation(home):
    reshape(home.store, "0.19.0")
    async with browsing(home) as driver:
        await driver.press("3", "B")
        await driver.sees("has no such prune")
        for words in ("prunes at", "Use trigger", "  best", "Not saved"):
            assert words not in driver.text()
    assert "no such prune" in output(home, "tune")
