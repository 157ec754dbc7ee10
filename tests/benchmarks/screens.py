"""Timings inside the browser, printed in seconds: python -m tests.benchmarks.screens NAME STORE"""

import asyncio
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from textual import events

from hermes_tui.cli.root import tune_interpreter
from hermes_tui.home.locate import Home
from hermes_tui.memory import keep_heap_small
from tests.support.driving import browsing


async def _keys(driver, view, forth="down", back="up", *, measuring=True):
    """From a key to the redraw with the cursor moved."""
    app, times = driver.app, []
    pauses = random.Random(0)  # a fixed pause would fall into step with Textual's frames
    for key in [forth] * 100 + [back] * 50:
        if measuring and app.catalog.measured:
            app.follow_store(afresh=True)
        await asyncio.sleep(pauses.uniform(0.025, 0.058))
        before, began = view.cursor, time.perf_counter()
        app.post_message(events.Key(key, None))
        while view.cursor == before and time.perf_counter() < began + 0.5:
            await asyncio.sleep(0.0005)
        await _drawn(view)
        if view.cursor != before:  # it stays at the end of a short list
            times.append(time.perf_counter() - began)
    return statistics.median(times)


async def _drawn(widget):
    drawn = asyncio.Event()
    widget.call_after_refresh(drawn.set)
    await drawn.wait()


async def list_keys(driver):
    await driver.press("g", "g")
    return await _keys(driver, driver.app.screen.table)


async def idle_list_keys(driver):
    return await _keys(driver, driver.app.screen.table, measuring=False)


async def growth_steps(driver):
    """The slowest kind of step, on the ways from ten days down to their rows and back."""
    await driver.press("2", "left", "right")
    explorer = driver.app.screen.explorer
    pauses = random.Random(0)
    times = defaultdict(list)
    for _ in range(10):
        while not explorer.table.count:
            await driver.press("left")
        for number, key in enumerate(["enter"] * 3 + ["escape"] * 3):
            await asyncio.sleep(pauses.uniform(0.2, 0.233))
            before, began = explorer.shown, time.perf_counter()
            driver.app.post_message(events.Key(key, None))
            while explorer.shown == before:
                await asyncio.sleep(0.0005)
            await _drawn(explorer.table)
            times[number].append(time.perf_counter() - began)
        await driver.press("left")
    return max(map(statistics.median, times.values()))


async def first_visit(_driver):
    """Leaves the cache as a user's visit would."""
    return 0


async def reader_keys(driver):
    await driver.press("enter")
    return await _keys(driver, driver.app.screen.view)


async def context_keys(driver):
    await driver.press("x")
    return await _keys(driver, driver.app.screen.chart, "left", "right")


async def _opening(driver, key, filled_widget):
    """From the key on the largest session until `filled_widget` finds one, and it is drawn."""
    app, times = driver.app, []
    for _ in range(5):
        began = time.perf_counter()
        app.post_message(events.Key(key, None))
        while not filled_widget(app.screen):
            await asyncio.sleep(0.001)
        await _drawn(filled_widget(app.screen))
        times.append(time.perf_counter() - began)
        await driver.settle()
        await driver.press("escape")
    return statistics.median(times)


async def open_reader(driver):
    def with_messages(screen):
        return hasattr(screen, "outline") and screen.view.current and screen.view

    return await _opening(driver, "enter", with_messages)


async def open_context(driver):
    return await _opening(
        driver, "x", lambda screen: getattr(screen, "charted", 0) and screen.chart
    )


async def longest_stall(driver):
    """While the largest session is opened and paged through."""
    stalls = []

    async def watch():
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.005)
            stalls.append(time.perf_counter() - began)

    watcher = asyncio.ensure_future(watch())
    await driver.press("enter", "G", "home", *["pagedown"] * 5, "slash", *"nowhere", "enter")
    watcher.cancel()
    return max(stalls)


async def what_if(driver):
    await driver.press("3", "down")
    screen, began = driver.app.screen, time.perf_counter()
    screen.query_one("#trigger").value = "30000"
    screen.switch.value = True
    await driver.until(lambda: any(each.thresholds.trigger == 30_000 for each in screen.outcomes))
    return time.perf_counter() - began


async def tour(driver):
    """Every screen, for its peak memory."""
    await driver.press("enter", *["down"] * 4, "v", "s", "escape", "escape", "x", "t", "escape")
    await driver.press("g", "2", "t", "g", "3", "4", "5", *"log")
    return 0


async def main(name, store):
    os.environ["SCREEN_PATIENCE"] = "900"
    tune_interpreter()
    keep_heap_small()
    async with browsing(Home.around(Path(store))) as driver:
        print(await globals()[name](driver))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
