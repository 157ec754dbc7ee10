"""The one dialog of every job."""

import pytest

from hermes_tui.jobs.engine import writer
from tests.support import oracle
from tests.support.driving import browsing
from tests.support.running import holder, job


async def test_reclaim_starts_on_no_gives_a_receipt_and_can_be_undone(home):
    before = oracle.everything(home)
    async with browsing(home, (80, 24)) as driver:
        await driver.press("r")
        await driver.sees(" copies?")
        await driver.press("enter")
        assert oracle.everything(home) == before
        await driver.press("r", "y")
        await driver.sees("freed")
        await driver.press("escape")
        await driver.until(lambda: "copies" not in driver.text())
        await driver.press("u", "y")
        await driver.sees("Restored")
    assert oracle.everything(home) == before


async def test_marked_sessions_are_deleted_together(home):
    async with browsing(home) as driver:
        await driver.press("space", "space", "d")
        await driver.sees("Delete 2 sessions?")
        await driver.press("y", "escape")
        await driver.sees("5 sessions")
    assert not {"big", "middle"} & oracle.usage(home).keys()


@pytest.mark.parametrize("key", ["escape", "ctrl+q"])
async def test_a_running_job_can_be_stopped(home, key, monkeypatch):
    def commit_and_then_pause_for_long(self, conn, commit=writer.Writer._commit):
        commit(self, conn)
        if self.outcome.rows:
            monkeypatch.setattr(writer, "PAUSE", 3600)

    monkeypatch.setattr(writer.Writer, "_commit", commit_and_then_pause_for_long)
    shown = oracle.shown(home)
    with holder(home):  # so that it is paced
        async with browsing(home) as driver:
            await driver.press("r")
            dialog = driver.app.screen
            dialog.action_yes()
            await driver.until(lambda: writer.PAUSE == 3600)
            await driver.pilot.press(key)
            await driver.until(lambda: dialog.stage == "over")
            assert key != "escape" or "Stopped." in driver.text()
    assert oracle.shown(home) == shown
    assert oracle.redundant(home)


async def test_escape_just_as_a_preview_finishes_closes_the_dialog(home):
    async with browsing(home) as driver:
        await driver.press("r")
        dialog = driver.app.screen
        await driver.press("escape")
        dialog._enter("asking")  # as the worker does, when its answer comes a moment late
        assert driver.app.screen is not dialog
        await driver.sees("The big one")


async def test_the_preview_of_an_undo_has_titles(home):
    job(home, "sessions", "delete", "middle")
    async with browsing(home) as driver:
        await driver.press("u", "i")
        await driver.sees("The middle one")


async def test_the_preview_is_short_and_the_rest_is_behind_a_key(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("r")
        await driver.sees("Undo file")
        assert "Disk needed" not in driver.text()
        await driver.press("i")
        await driver.sees("Disk needed")
        await driver.sees("Rows Bytes")
