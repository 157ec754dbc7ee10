"""The app: its tabs, the keys that work everywhere, and the one store that is open."""

import asyncio
import gc
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from hermes_tui.errors import HotJournalError
from hermes_tui.progress import Progress
from hermes_tui.ui.base_app import TABS, BaseApp
from hermes_tui.ui.keys import bindings_of
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.workers import in_background, is_running
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job
    from hermes_tui.store.tables.sessions import Session

_FIRST_TAB = "sessions"


def _screen(tab: str) -> Screen[Any]:
    """A tab's module is imported when it is first shown."""
    module = import_module(f"hermes_tui.ui.screens.{tab}")
    screen: Screen[Any] = getattr(module, f"{tab.capitalize()}Screen")()
    return screen


class HermesApp(BaseApp):
    TITLE = "hermes-tui"
    CSS_PATH = "app.tcss"
    MODES = {tab: partial(_screen, tab) for tab in TABS if tab != _FIRST_TAB}
    DEFAULT_MODE = _FIRST_TAB
    BINDINGS = [
        *(Binding(str(number), f"tab('{tab}')", show=False) for number, tab in enumerate(TABS, 1)),
        Binding("u", "undo", "Undo the last job", show=False),
        Binding("F", "cure", "Check the store and mend it", show=False),
        Binding("K", "keep", "Keep a copy of what Hermes is about to delete", show=False),
        Binding("I", "import", "Import stray history, or another home", show=False),
        Binding("X", "redact", "Take a key or a password out of everything", show=False),
        Binding("R,f5", "reload", "Measure the store afresh", show=False),
        Binding("P", "profiles", "Open another profile", show=False),
        Binding("question_mark,f1", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, workspace: Workspace, demo_notice: str = "") -> None:
        super().__init__(workspace, is_demo=bool(demo_notice))
        self._demo_notice = demo_notice
        self._had_problem = False
        if self.preferences.theme in self.available_themes:
            self.theme = self.preferences.theme

    async def on_load(self) -> None:
        by_size = self.preferences.order == "Size"
        with suppress(TimeoutError):  # a locked store must not keep the screen blank
            await asyncio.wait_for(self.catalog.read_first_page(by_size=by_size), 0.5)

    def get_default_screen(self) -> Screen[Any]:
        return _screen(_FIRST_TAB)

    def on_mount(self) -> None:
        # The first tab becomes a mode only now that it is up. To start in a mode, Textual would
        # parse every stylesheet twice more.
        self.add_mode(_FIRST_TAB, self.get_default_screen)
        self.watch(self, "theme", lambda theme: self.remember(theme=theme), init=False)

    def on_ready(self) -> None:
        gc.enable()
        self.follow_store(afresh=False)
        if self._demo_notice:
            self.say(self._demo_notice)

    def catalog_changed(self) -> None:
        if self._had_problem and not self.catalog.problem:
            self.epoch += 1
        self._had_problem = self.catalog.problem is not None
        for screen in self.screen_stack[-1:]:
            if isinstance(screen, Tab) and screen.is_mounted:
                screen.catalog_changed()

    def start_job(self, job: "Job", then: Callable[[], None] = lambda: None) -> None:
        from hermes_tui.ui.dialogs.job import JobDialog

        def after_run() -> None:
            then()
            self.reload(afresh=False)

        self.push_screen(JobDialog(job, after_run))

    def show_context(self, session: "Session") -> None:
        from hermes_tui.ui.screens.context import ContextScreen

        self.push_screen(ContextScreen(session))

    def run_without_asking(self, job: "Job") -> None:
        from hermes_tui.jobs.engine.inspection import Inspection
        from hermes_tui.jobs.engine.planning import make_plan
        from hermes_tui.jobs.engine.run import Run

        async def plan_and_run() -> None:
            self.workspace.check_writable()
            await self.stop_other_workers()
            try:
                progress = Progress()
                inspection = await Inspection.begin(self.workspace, progress)
                run = Run(self.workspace, await make_plan(job, inspection), progress)
                await run.run()
                self.say(run.receipt().summary)
            finally:
                self.reload(afresh=False)

        if not is_running(self, "unasked job"):
            in_background(self, plan_and_run, "unasked job", self.complain)

    def action_reload(self) -> None:
        async def recover() -> None:
            from hermes_tui.jobs.engine.planning import recover_journal

            await recover_journal(self.workspace)
            self.reload(afresh=True)

        if isinstance(self.catalog.problem, HotJournalError):
            in_background(self.screen, recover, "recover", self.complain)
        else:
            self.reload(afresh=True)

    def action_undo(self) -> None:
        from hermes_tui.jobs.undo.undo import Undo

        self.start_job(Undo())

    def action_cure(self) -> None:
        from hermes_tui.jobs.health.repair import Repair

        health = self.catalog.health
        if health and health.cure:
            self.start_job(health.cure)
        else:
            self.start_job(Repair())

    def action_keep(self) -> None:
        from hermes_tui.jobs.cold.keep import Keep

        self.start_job(Keep())

    def action_import(self) -> None:
        from hermes_tui.ui.dialogs.importing import ImportDialog

        def preview(job: "Job | None") -> None:
            if job is not None:
                self.start_job(job)

        self.push_screen(ImportDialog(self.catalog.health), preview)

    def action_redact(self) -> None:
        from hermes_tui.ui.dialogs.redact import RedactDialog

        self.push_screen(RedactDialog())

    def action_profiles(self) -> None:
        from hermes_tui.ui.dialogs.profiles import ProfilesDialog

        self.push_screen(ProfilesDialog())

    def action_help(self) -> None:
        from hermes_tui.ui.dialogs.help import HelpDialog

        self.push_screen(HelpDialog(self.screen))

    async def action_quit(self) -> None:
        if not is_running(self, "quit"):
            in_background(self, self._quit, "quit")

    async def _quit(self) -> None:
        """A job that is running shows its rollback first."""
        await self.stop_other_workers()
        self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """What Ctrl+P offers."""
        if isinstance(screen, Tab):
            from hermes_tui.ui.screens.job_menu import MENU

            for tab in TABS:
                yield SystemCommand(f"Go to {tab.capitalize()}", "", partial(self.action_tab, tab))
            for entry in MENU:
                yield SystemCommand(entry.title, entry.brief, partial(entry.start, self))
            for node in (screen, self):
                for key in bindings_of(node):
                    if key.description and key.action != "quit":
                        run = partial(self.run_action, key.action, node)
                        yield SystemCommand(key.description, key.tooltip, run)
        for command in super().get_system_commands(screen):
            if command.title in ("Theme", "Quit"):
                yield command
