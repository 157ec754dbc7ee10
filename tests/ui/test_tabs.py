"""The footer."""

from tests.support.driving import browsing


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
