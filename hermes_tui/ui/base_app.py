"""What screens and dialogs may ask of the app.

`app.HermesApp` adds the parts that import screens, which here would be an import circle.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from textual.app import App, SuspendNotSupported
from textual.worker import get_current_worker

from hermes_tui.errors import DamagedError, HermesTuiError
from hermes_tui.home.locate import Home
from hermes_tui.text import printable
from hermes_tui.ui.advice import with_keys
from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.preferences import Preferences
from hermes_tui.ui.workers import in_background, is_running
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.home.hermes_command import HermesCommand
    from hermes_tui.jobs.engine.job import Job
    from hermes_tui.store.tables.sessions import Session

TABS = ("sessions", "growth", "prune", "maintain", "search")


class BaseApp(App[None]):
    def __init__(self, workspace: Workspace, *, is_demo: bool) -> None:
        super().__init__()
        self.catalog = Catalog(workspace, self.catalog_changed)
        self.epoch = 0  # goes up whenever screens should load again
        self.is_demo = is_demo
        self.preferences = Preferences() if is_demo else Preferences.load()

    def catalog_changed(self) -> None:
        raise NotImplementedError

    def start_job(self, job: "Job", then: Callable[[], None] = lambda: None) -> None:
        """Open its dialog. `then` is called if it has run."""
        raise NotImplementedError

    def show_context(self, session: "Session") -> None:
        raise NotImplementedError

    def run_without_asking(self, job: "Job") -> None:
        """For a job that changes no message, such as a pin."""
        raise NotImplementedError

    @property
    def workspace(self) -> Workspace:
        return self.catalog.workspace

    def remember(self, **changes: Any) -> None:
        """Change the preferences, for this start and the next ones."""
        changed = self.preferences._replace(**changes)
        if changed != self.preferences and not (self.is_demo or self.workspace.read_only):
            changed.save()
        self.preferences = changed

    def say(self, text: str) -> None:
        self.notify(printable(text), markup=False)

    def complain(self, error: HermesTuiError) -> None:
        self.notify(printable(with_keys(str(error))), severity="error", timeout=10, markup=False)

    def follow_store(self, *, afresh: bool) -> None:
        in_background(self, partial(self.catalog.follow, afresh=afresh), "catalog")

    def reload(self, *, afresh: bool) -> None:
        self.epoch += 1
        self.catalog.forget_measurement()
        self.follow_store(afresh=afresh)
        self.catalog_changed()

    def read_despite(self, damage: DamagedError) -> None:
        """For damage that a screen has met, and the catalog had not."""

        async def switch_to_a_copy() -> None:
            await self.catalog.read_despite(damage)
            self.epoch += 1
            self.catalog_changed()

        if not is_running(self, "salvage"):
            in_background(self, switch_to_a_copy, "salvage", self.complain)

    def hand_terminal_to(self, command: "HermesCommand") -> None:
        """Our reads stop first: one that is paused halfway would keep Hermes from writing."""

        async def hand_over() -> None:
            await self.stop_other_workers()
            try:
                with self.suspend():
                    status = command.hand_over_terminal()
                if status:
                    self.say(f"Hermes ended with status {status}. The command was: {command}")
            except SuspendNotSupported:
                self.say(f"This terminal cannot be handed over. Run: {command}")
            finally:
                self.reload(afresh=False)

        in_background(self, hand_over, "hermes", self.complain)

    def open_profile(self, home: Home) -> None:
        self.catalog = Catalog(replace(self.workspace, home=home), self.catalog_changed)
        self.reload(afresh=False)

    async def stop_other_workers(self) -> None:
        """From a worker: cancel the others, and wait until they have let go of the store."""
        workers = [worker for worker in self.workers if worker is not get_current_worker()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*(worker.wait() for worker in workers), return_exceptions=True)

    async def action_tab(self, tab: str) -> None:
        if tab != self.current_mode:
            await self.switch_mode(tab)
        elif len(self.screen_stack) > 1:
            await self.pop_screen()
