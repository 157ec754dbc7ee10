"""The Maintain tab and its dialogs."""

import re
import time

from hermes_tui.jobs.upkeep.cron import scheduled_jobs
from hermes_tui.jobs.upkeep.policy import read_policy
from hermes_tui.store.sqlite import vacuum
from hermes_tui.ui import catalog
from hermes_tui.units import format_bytes
from tests.support import oracle, stand_in
from tests.support.building import sql, user, writing
from tests.support.bulk import add_bulk, add_clutter, write_policy
from tests.support.driving import browsing
from tests.support.platforms import needs_process_names
from tests.support.running import ask, holder, job


async def choose(driver, title):
    await driver.press("4")
    more = driver.app.screen.more
    more.focus()
    more.move_to(next(at for at in range(more.count) if more._cells(at)[0].startswith(title)))
    await driver.press("enter")


async def test_the_lossless_lines_start_ticked_with_the_figure_of_the_first_screen(home):
    home.config.write_text("sessions: {auto_prune: false}")
    async with browsing(home, (80, 24)) as driver:
        gain = format_bytes(driver.app.catalog.shares.copies)
        await driver.sees(f"Removing copies frees {gain}")
        await driver.press("4")
        await driver.sees(f"[x] Remove copies of messages {gain} nothing [x] Return unused")
        assert (driver.text().count("[x]"), driver.text().count("[ ]")) == (2, 3)
        assert not re.search("Archive|Hide|Delete sessions|…", driver.text().split("Maintain")[1])


async def test_a_little_unused_space_is_not_called_nothing(home):
    job(home, "clean-up")
    sql(home, "CREATE TABLE gone AS SELECT zeroblob(40000)")
    sql(home, "DROP TABLE gone")
    async with browsing(home, (80, 24)) as driver:
        await driver.press("4")
        await driver.sees("would free too little to be worth it")


async def test_the_figures_follow_when_the_gateway_exits_in_mid_turn(home, monkeypatch):
    monkeypatch.setattr(catalog, "POLL_SECONDS", 0.1)
    home.config.write_text("sessions: {auto_prune: false}")
    sql(home, "UPDATE sessions SET ended_at = NULL WHERE id = 'big'")
    with writing(home) as writer:
        writer.append("big", [user("And now?", timestamp=time.time())])
    with holder(home) as gateway:
        (home.folder / "gateway.pid").write_text(f'{{"pid": {gateway.pid}}}')
        async with browsing(home, (80, 24)) as driver:
            all_copies = format_bytes(driver.app.catalog.shares.copies)
            for_now = driver.app.catalog.need.statement.removeprefix("Removing copies frees ")
            assert for_now != all_copies
            await driver.press("4")
            await driver.sees(f"Remove copies of messages {for_now}")
            await driver.sees("which keeps its size for now")
            gateway.kill()
            await driver.sees(f"Remove copies of messages {all_copies}")
            await driver.sees("the store goes from")
            await driver.press("1")
            await driver.sees(f"Removing copies frees {all_copies}")


async def test_all_that_is_ticked_runs_with_one_preview_and_one_vacuum(home, monkeypatch):
    add_bulk(home)
    add_clutter(home)
    before, vacuums, plain = oracle.everything(home), [], vacuum.vacuum
    monkeypatch.setattr(
        vacuum, "vacuum", lambda *args, **kwargs: vacuums.append(plain(*args, **kwargs))
    )
    async with browsing(home) as driver:
        await driver.press("4", "j", "j", "space", "j", "space", "j", "space")
        await driver.sees("3.0 kB of files go")
        await driver.press("enter")
        await driver.sees("Files do not come back")
        await driver.press("y")
        await driver.sees("This left 2 undo files")
        await driver.press("escape")
        await driver.sees("2 jobs can be")
        assert (len(vacuums), oracle.redundant(home)) == (1, set())
        assert not (home.folder / "logs/errors.log.1").exists()
        await driver.press("u", "y", "escape", "u", "y")
    assert oracle.everything(home) == before


async def test_an_undo_file_is_discarded_and_a_session_restored(home):
    job(home, "sessions", "delete", "middle")
    job(home, "sessions", "reclaim")
    async with browsing(home) as driver:
        await choose(driver, "Undo")
        await driver.press("d", "y", "escape")
        await driver.sees("1 job")
        await choose(driver, "Cold storage")
        await driver.sees("▌The middle one")
        await driver.press("enter", "y")
    assert "middle" in oracle.usage(home)


@needs_process_names
async def test_returning_pages_names_who_holds_the_store(home):
    with holder(home) as process:
        async with browsing(home) as driver:
            await driver.press("4", "space", "enter")
            await driver.sees(f"pid {process.pid}")
            await driver.sees("needs it to itself")


async def test_live_shrinking_is_switched_on_with_a_restart_of_the_gateway(
    home, tmp_path, monkeypatch
):
    stand_in.install(tmp_path, monkeypatch)
    with stand_in.gateway(home):
        async with browsing(home, (80, 24)) as driver:
            await choose(driver, "Shrink while")
            await driver.press("H", "y")
            await driver.sees("can now shrink")
            await driver.press("escape")
            await driver.sees("Shrink while Hermes runs On")
    assert (sql(home, "PRAGMA auto_vacuum"), stand_in.verbs(home)) == (
        [(2,)],
        ["stop", stand_in.START],
    )


async def test_upkeep_is_set_up_and_its_log_shown(home, tmp_path, monkeypatch):
    stand_in.install(tmp_path, monkeypatch)
    write_policy(home, "delete: {title: nothing}  # mine\n")
    ask(home, "upkeep")
    async with browsing(home, (80, 24)) as driver:
        await choose(driver, "Upkeep")
        await driver.sees("[ ] Run it every day")
        await driver.sees("Removed 551 copies")
        await driver.press("space", "down", "down", "space", "ctrl+s", "y")
        await driver.sees("esc Close")
        await driver.press("escape")
        await driver.sees("Daily; last freed")
    policy = read_policy(home)
    assert (policy.has("slim"), policy.has("files"), len(scheduled_jobs(home))) == (True, False, 1)
    assert policy.jobs["delete"][0].selection.filters == {"title": "nothing"}


async def test_a_bad_policy_is_shown(home):
    write_policy(home, "slim: maybe")
    async with browsing(home) as driver:
        await choose(driver, "Upkeep")
        await driver.press("ctrl+s", "escape")
        await driver.sees("The policy cannot be used: line 1")


async def test_sessions_are_deleted_by_filter(home):
    async with browsing(home, (80, 24)) as driver:
        await driver.press("ctrl+p")
        await driver.type("delete sessions")
        await driver.sees("By age, source")
        await driver.press("enter")
        await driver.press("enter")
        await driver.sees("Fill in at least one field")
        await driver.press(*["down"] * 4, *"cron", "enter")
        await driver.sees("Delete 3 sessions?")
        await driver.press("y", "escape")
        await driver.sees("4 sessions")  # though the dialog that started the job is long gone


async def test_auto_prune_is_shown_and_changed(home):
    async with browsing(home) as driver:
        await choose(driver, "Auto-delete")
        await driver.sees("▌The middle one")
        await driver.press("space")
        await driver.sees("[ ] Let Hermes delete")
        await driver.press("ctrl+s", "y")
        await driver.sees("Auto-delete Off")
    assert home.config.read_text().endswith("sessions:\n  auto_prune: false\n")
