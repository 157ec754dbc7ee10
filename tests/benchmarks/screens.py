"""Timings inside the browser, printed in seconds: python -m tests.benchmarks.screens NAME STORE"""

import asyncio
import random
import statistics
import sys
import time
from pathlib import Path

from textual import events

from hermes_tui.cli.root import tune_interpreter
from hermes_tui.home.locate import Home
from tests.support.driving import browsing


async def _keys_during_a_scan(driver):
    """From a key to the redraw with the cursor moved."""
    app, table, times = driver.app, driver.app.screen.table, []
    pauses = random.Random(0)  # a fixed pause would fall into step with Textual's frames
    for key in ["down", "up"] * 100:
        if app.catalog.measured:
            app._follow(afresh=True)
        await asyncio.sleep(pauses.uniform(0.025, 0.058))
        before, drawn, began = table.cursor, asyncio.Event(), time.perf_counter()
        app.post_message(events.Key(key, None))
        while table.cursor == before and time.perf_counter() < began + 2:
            await asyncio.sleep(0.0005)
        table.call_after_refresh(drawn.set)
        await drawn.wait()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


async def list_keys(driver):
    await driver.press("pagedown")
    return await _keys_during_a_scan(driver)


async def session_keys(driver):
    await driver.press("enter")
    return await list_keys(driver)


async def what_if(driver):
    await driver.press("3", "down")
    screen, began = driver.app.screen, time.perf_counter()
    screen.query_one("#trigger").value = "30000"
    screen.query_one("Switch").value = True
    await driver.until(lambda: any(outcome.settings.trigger == 30_000 for outcome in screen.result.outcomes))
    return time.perf_counter() - began


async def tour(driver):
    """Every screen, for its peak memory."""
    await driver.press("enter", *["down"] * 4, "c", "v", "escape", "g", "2", "3", "4", "5", *"log")
    return 0


async def main(name, store):
    tune_interpreter()
    async with browsing(Home.around(Path(store))) as driver:
        print(await globals()[name](driver))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
