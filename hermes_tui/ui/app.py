"""The app: its tabs, the keys that work everywhere, and the one store that is open."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen
from textual.worker import get_current_worker

from hermes_tui.errors import HermesTuiError, HotJournalError
from hermes_tui.home.locate import Home
from hermes_tui.text import printable
from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.screens.base import TABS, Tab
from hermes_tui.ui.workers import in_background
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job


def _screen(tab: str) -> Screen[None]:
    """A tab's module is imported when it is first shown."""
    screen: Screen[None] = getattr(import_module(f"hermes_tui.ui.screens.{tab}"), f"{tab.capitalize()}Screen")()
    return screen


class HermesApp(App[None]):
    TITLE = "hermes-tui"
    CSS_PATH = "app.tcss"
    MODES = {tab: partial(_screen, tab) for tab in TABS}
    DEFAULT_MODE = "sessions"
    BINDINGS = [
        *(Binding(str(number), f"tab('{tab}')", show=False) for number, tab in enumerate(TABS, 1)),
        Binding("R,f5", "reload", "Refresh", show=False),
        Binding("P", "profiles", "Profiles", show=False),
        Binding("u", "undo", "Undo the last job", show=False),
        Binding("question_mark,f1", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, workspace: Workspace, demo_notice: str = "") -> None:
        super().__init__()
        self.catalog = Catalog(workspace, self._catalog_changed)
        self.epoch = 0  # goes up whenever screens should load again
        self.is_demo = bool(demo_notice)
        self._demo_notice = demo_notice
        self._had_problem = False

    @property
    def workspace(self) -> Workspace:
        return self.catalog.workspace

    async def on_load(self) -> None:
        # A locked store must not keep the screen blank.
        await asyncio.wait([first_page := asyncio.ensure_future(self.catalog.read_first_page())], timeout=0.5)
        first_page.cancel()
        await asyncio.wait([first_page])

    def on_ready(self) -> None:
        self._follow(afresh=True)
        if self._demo_notice:
            self.say(self._demo_notice)

    def _follow(self, *, afresh: bool) -> None:
        in_background(self, partial(self.catalog.follow, afresh=afresh), "catalog")

    def _catalog_changed(self) -> None:
        self.epoch += self._had_problem and not self.catalog.problem
        self._had_problem = self.catalog.problem is not None
        for screen in self.screen_stack[-1:]:
            if isinstance(screen, Tab) and screen.is_mounted:
                screen.catalog_changed()

    def say(self, text: str) -> None:
        self.notify(printable(text), markup=False)

    def complain(self, error: HermesTuiError) -> None:
        self.notify(printable(str(error)), severity="error", timeout=10, markup=False)

    def reload(self, *, afresh: bool) -> None:
        self.epoch += 1
        self._follow(afresh=afresh)
        self._catalog_changed()

    async def stop_other_workers(self) -> None:
        """From a worker: cancel the others, and wait until they have let go of the store."""
        workers = [worker for worker in self.workers if worker is not get_current_worker()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*(worker.wait() for worker in workers), return_exceptions=True)

    def start_job(self, job: "Job", then: Callable[[], None] = lambda: None) -> None:
        from hermes_tui.ui.dialogs.job import JobDialog

        def closed(ran: bool | None) -> None:
            if ran:
                then()
                self.reload(afresh=False)

        self.push_screen(JobDialog(job), closed)

    def open_profile(self, home: Home) -> None:
        self.catalog = Catalog(replace(self.workspace, home=home), self._catalog_changed)
        self.reload(afresh=True)

    async def action_tab(self, tab: str) -> None:
        if tab != self.current_mode:
            await self.switch_mode(tab)
        elif len(self.screen_stack) > 1:
            await self.pop_screen()

    def action_reload(self) -> None:
        async def recover() -> None:
            from hermes_tui.jobs.engine.job import recover_journal

            await recover_journal(self.workspace)
            self.reload(afresh=True)

        if isinstance(self.catalog.problem, HotJournalError):
            in_background(self.screen, recover, "recover", self.complain)
        else:
            self.reload(afresh=True)

    def action_undo(self) -> None:
        from hermes_tui.jobs.undo.undo import Undo

        self.start_job(Undo(self.workspace))

    def action_profiles(self) -> None:
        from hermes_tui.ui.dialogs.profiles import ProfilesDialog

        self.push_screen(ProfilesDialog())

    def action_help(self) -> None:
        from hermes_tui.ui.dialogs.help import HelpDialog

        self.push_screen(HelpDialog())

    async def action_quit(self) -> None:
        if not any(worker.group == "quit" for worker in self.workers):
            in_background(self, self._quit, "quit")

    async def _quit(self) -> None:
        """A job that is running shows its rollback first."""
        await self.stop_other_workers()
        self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Tab):
            from hermes_tui.ui.screens.maintain import CHORES

            for tab in TABS:
                yield SystemCommand(f"Go to {tab.capitalize()}", "", partial(self.action_tab, tab))
            for chore in CHORES:
                yield SystemCommand(chore.title, chore.brief, partial(chore.start, self))
            for node, keys in ((screen, type(screen).BINDINGS), (self, self.BINDINGS)):
                for key in keys:
                    if isinstance(key, Binding) and key.description and key.action != "quit":
                        run = partial(self.run_action, key.action, node)
                        yield SystemCommand(key.description, key.tooltip, run)
        yield from (command for command in super().get_system_commands(screen) if command.title in ("Theme", "Quit"))
