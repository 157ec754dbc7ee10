"""Drive the browser through Textual's pilot."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager

from hermes_tui.ui.app import HermesApp
from hermes_tui.ui.screens.sessions import SessionsScreen
from hermes_tui.workspace import Workspace


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def _busy(self):
        catalog = self.app.catalog
        following = any(worker.group == "catalog" for worker in self.app.workers)
        # Those that follow the store never end.
        working = any(
            worker.group not in ("catalog", "follow")
            and not isinstance(worker.node, SessionsScreen)
            for worker in self.app.workers
        )
        return working or (following and not catalog.is_settled)

    async def settle(self):
        for _ in range(2):
            await self.pilot.pause(0.03)
            await self.until(lambda: not self._busy())

    async def until(self, condition):
        """The deadline only keeps a broken test from hanging."""
        deadline = time.monotonic() + int(os.environ.get("SCREEN_PATIENCE", "90"))
        while not condition():
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.02)

    async def sees(self, text):
        await self.until(
            lambda: text in " ".join(re.sub("│|^█", " ", self.text(), flags=re.MULTILINE).split())
        )

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        await self.pilot.press(*text)
        await self.settle()

    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def browsing(home, size=(120, 36), *, read_only=False, demo_notice="", notifications=True):
    app = HermesApp(Workspace(home, read_only), demo_notice)
    async with app.run_test(size=size, notifications=notifications) as pilot:
        driver = Driver(pilot)
        await driver.until(lambda: app.catalog.measured or app.catalog.problem)
        await driver.settle()
        yield driver
        await app.action_quit()
        await driver.until(lambda: app.return_code is not None)
