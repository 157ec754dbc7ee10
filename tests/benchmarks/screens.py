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


async def _keys_during_a_scan(driver, view):
    """From a key to the redraw with the cursor moved."""
    app, times = driver.app, []
    pauses = random.Random(0)  # a fixed pause would fall into step with Textual's frames
    for key in ["down"] * 100 + ["up"] * 50:
        if app.catalog.measured:
            app.follow_store(afresh=True)
        await asyncio.sleep(pauses.uniform(0.025, 0.058))
        before, began = view.cursor, time.perf_counter()
        app.post_message(events.Key(key, None))
        while view.cursor == before and time.perf_counter() < began + 0.5:
            await asyncio.sleep(0.0005)
        await _drawn(view)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


async def _drawn(widget):
    drawn = asyncio.Event()
    widget.call_after_refresh(drawn.set)
    await drawn.wait()


async def list_keys(driver):
    await driver.press("g", "g")
    return await _keys_during_a_scan(driver, driver.app.screen.table)


async def reader_keys(driver):
    await driver.press("enter")
    return await _keys_during_a_scan(driver, driver.app.screen.view)


async def open_reader(driver):
    """From Enter on the largest session to its first messages on screen."""
    app, times = driver.app, []
    for _ in range(5):
        began = time.perf_counter()
        app.post_message(events.Key("enter", None))
        while not (hasattr(app.screen, "outline") and app.screen.view.current):
            await asyncio.sleep(0.001)
        await _drawn(app.screen.view)
        times.append(time.perf_counter() - began)
        await driver.settle()
        await driver.press("escape")
    return statistics.median(times)


async def longest_stall(driver):
    """While the largest session is opened and paged through."""
    stalls = []

    async def watch():
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.005)
            stalls.append(time.perf_counter() - began)

    watcher = asyncio.ensure_future(watch())
    await driver.press("enter", "G", "g", *["pagedown"] * 5, "slash", *"nowhere", "enter")
    watcher.cancel()
    return max(stalls)


async def what_if(driver):
    await driver.press("3", "down")
    screen, began = driver.app.screen, time.perf_counter()
    screen.query_one("#trigger").value = "30000"
    screen.query_one("Switch").value = True
    await driver.until(
        lambda: any(outcome.settings.trigger == 30_000 for outcome in screen.result.outcomes)
    )
    return time.perf_counter() - began


async def tour(driver):
    """Every screen, for its peak memory."""
    await driver.press(
        "enter", *["down"] * 4, "v", "x", "s", "escape", "escape", "g", "2", "3", "4", "5", *"log"
    )
    return 0


async def main(name, store):
    tune_interpreter()
    async with browsing(Home.around(Path(store))) as driver:
        print(await globals()[name](driver))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
