"""The Growth, Prune and Search tabs."""

import pytest

from tests.support.driving import browsing
from tests.support.running import output
from tests.support.shapes import reshape


async def test_a_threshold_is_replayed_shown_as_a_diff_and_saved(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("3", "down")
        await driver.type("7k")
        await driver.sees("As edited")
        await driver.press("enter", "s")
        await driver.sees("+ proactive_prune_tokens: 7000 # 0 = off")
        await driver.sees("hermes update")
        await driver.press("y")
        await driver.sees("prunes at 7,000")
    assert (
        home.config.read_text()
        == "# mine\ncompression:\n  proactive_prune_tokens: 7000  # 0 = off\n"
    )


async def test_the_switch_and_the_presets(home):
    async with browsing(home) as driver:
        await driver.press("3", "space", "s", "y")
        await driver.sees("pruning is off")
        await driver.press("p", "s", "y")
        await driver.sees("prunes at 96,000")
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
    [("a: [", "broken YAML"), ("compression: {proactive_prune_tokens: 48k}", "48k as 0,")],
)
async def test_trouble_in_the_config_is_shown_and_the_rest_works(home, config, message):
    home.config.write_text(config)
    async with browsing(home, (200, 50)) as driver:
        await driver.press("3")
        await driver.sees(message)
        await driver.press("1")
        await driver.sees("The big one")


@pytest.mark.parametrize("release", ["0.13.0", "0.19.0"])
async def test_a_release_without_the_prune_gets_no_recommendation(home, release):
    reshape(home.store, release)
    async with browsing(home) as driver:
        await driver.press("3", "b")
        await driver.sees("has no such prune")
        assert not [
            words
            for words in ("prunes at", "Use 1", " best\n", "Not saved")
            if words in driver.text()
        ]
    assert "no such prune" in output(home, "tune")


async def test_a_digit_on_the_prune_tab_switches_tabs(home):
    async with browsing(home) as driver:
        await driver.press("3", "down", "escape", "1", "3", "2")
        assert driver.app.current_mode == "growth"
        await driver.press("3")
        await driver.sees("As in config.yaml")


async def test_the_chart_marks_each_prune_now_and_as_edited(demo):
    async with browsing(demo) as driver:
        await driver.press("3", "down")
        await driver.type("24k")
        await driver.sees("As edited")
        now, edited = (
            sum(r.pruned for r in chart.requests)
            for chart in driver.app.screen.query("ContextChart")
        )
        assert now > edited > 0
        assert driver.text().count("▲") == now + edited + 2


async def test_the_footer_follows_the_screen_and_its_keys_can_be_clicked(home):
    async with browsing(home, (80, 24)) as driver:
        footer = driver.text().splitlines()[-1]
        assert "s Sort" in footer
        await driver.pilot.click(offset=(footer.index("Sort"), 23))
        await driver.sees("Active ▼")
        await driver.press("enter")
        assert "Sort" not in driver.text().splitlines()[-1]


async def test_every_footer_fits_80_columns(home):
    async with browsing(home, (80, 24)) as driver:
        for keys in ([], ["enter"], ["v"], ["2"], ["3"], ["4"]):
            await driver.press(*keys)
            assert driver.text().splitlines()[-1].rstrip().endswith("q Quit")
