"""The rows of a session."""

from tests.support.building import add_session, user
from tests.support.driving import browsing


async def test_the_rows_sort_by_size(empty):
    small, large, middle = add_session(empty, "s", [user("a"), user("b" * 900), user("c" * 50)])
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("enter", "v", "s")
        screen = driver.app.screen
        assert list(screen.lines.ids) == [large, middle, small]
        await driver.sees("Size ▼")
        await driver.press("j", "s")
        assert list(screen.lines.ids) == [small, large, middle]
        assert screen.current_row == middle
