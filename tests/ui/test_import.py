"""Stray history on the first screen, and the import from there."""

from tests.support import oracle, stray
from tests.support.building import add_session, new_home, talk
from tests.support.driving import browsing


async def test_the_first_screen_leads_to_the_import_of_stray_history(empty):
    stray.session_log(empty, "[b]lost", talk(2))
    async with browsing(empty, (80, 24)) as driver:
        await driver.sees("The store lacks 1 session with 4 messages: press I to import them")
        await driver.press("I")
        await driver.sees("sessions/session_[b]lost.json holds 1 session")
        await driver.press("enter")
        await driver.sees("Import 1 session?")
        await driver.press("y")
        await driver.sees("Imported")
        await driver.press("escape")
        await driver.until(lambda: "press I" not in driver.text())
    assert [row["id"] for row in oracle.table(empty, "sessions")] == ["[b]lost"]


async def test_the_first_screen_names_the_file(empty):
    add_session(empty, "s", talk(2))
    aside = stray.move_store_aside(empty)
    async with browsing(empty, (120, 36)) as driver:
        await driver.sees(f"press I to import them from {aside.name}.")


async def test_another_home_is_imported_by_its_path(empty, tmp_path):
    other = new_home(tmp_path / "other")
    add_session(other, "s", talk(2), title="From elsewhere")
    async with browsing(empty, (80, 24)) as driver:
        await driver.press("I")
        driver.app.screen.query_one("Input").value = f"'{other.folder}' "
        await driver.press("enter", "y", "escape")
        await driver.sees("From elsewhere")
