"""The app: its tabs, the keys that work everywhere, and the one store that is open."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from hermes_tui.errors import HotJournalError
from hermes_tui.progress import Progress
from hermes_tui.ui.base_app import TABS, BaseApp
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.workers import in_background
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.jobs.engine.job import Job

_FIRST_TAB = "sessions"


def _screen(tab: str) -> Screen[Any]:
    """A tab's module is imported when it is first shown."""
    screen: Screen[Any] = getattr(
        import_module(f"hermes_tui.ui.screens.{tab}"), f"{tab.capitalize()}Screen"
    )()
    return screen


class HermesApp(BaseApp):
    TITLE = "hermes-tui"
    CSS_PATH = "app.tcss"
    MODES = {tab: partial(_screen, tab) for tab in TABS if tab != _FIRST_TAB}
    DEFAULT_MODE = _FIRST_TAB
    BINDINGS = [
        *(Binding(str(number), f"tab('{tab}')", show=False) for number, tab in enumerate(TABS, 1)),
        Binding("R,f5", "reload", "Refresh", show=False),
        Binding("P", "profiles", "Profiles", show=False),
        Binding("u", "undo", "Undo the last job", show=False),
        Binding("F", "cure", "Repair or rescue a sick store", show=False),
        Binding("question_mark,f1", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, workspace: Workspace, demo_notice: str = "") -> None:
        super().__init__(workspace, is_demo=bool(demo_notice))
        self._demo_notice = demo_notice
        self._had_problem = False

    async def on_load(self) -> None:
        # A locked store must not keep the screen blank.
        await asyncio.wait(
            [first_page := asyncio.ensure_future(self.catalog.read_first_page())], timeout=0.5
        )
        first_page.cancel()
        await asyncio.wait([first_page])

    def get_default_screen(self) -> Screen[Any]:
        """The first tab becomes a mode only once it is up: for a mode, Textual parses every stylesheet twice more."""
        return _screen(_FIRST_TAB)

    def on_mount(self) -> None:
        self.add_mode(_FIRST_TAB, self.get_default_screen)

    def on_ready(self) -> None:
        self.follow_store(afresh=True)
        if self._demo_notice:
            self.say(self._demo_notice)

    def catalog_changed(self) -> None:
        self.epoch += self._had_problem and not self.catalog.problem
        self._had_problem = self.catalog.problem is not None
        for screen in self.screen_stack[-1:]:
            if isinstance(screen, Tab) and screen.is_mounted:
                screen.catalog_changed()

    def start_job(self, job: "Job", then: Callable[[], None] = lambda: None) -> None:
        from hermes_tui.ui.dialogs.job import JobDialog

        def closed(ran: bool | None) -> None:
            if ran:
                then()
                self.reload(afresh=False)

        self.push_screen(JobDialog(job), closed)

    def run_slight_job(self, job: "Job") -> None:
        from hermes_tui.jobs.engine.inspection import Inspection
        from hermes_tui.jobs.engine.planning import make_plan
        from hermes_tui.jobs.engine.run import Run

        async def run() -> None:
            self.workspace.check_writable()
            await self.stop_other_workers()
            try:
                progress = Progress()
                work = Run(
                    self.workspace,
                    await make_plan(job, await Inspection.begin(self.workspace, progress)),
                    progress,
                )
                await work.run()
                self.say(work.receipt().summary)
            finally:
                self.reload(afresh=False)

        if not any(worker.group == "slight job" for worker in self.workers):
            in_background(self, run, "slight job", self.complain)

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

        self.start_job((self.catalog.health and self.catalog.health.cure) or Repair())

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
            from hermes_tui.ui.screens.job_menu import MENU

            for tab in TABS:
                yield SystemCommand(f"Go to {tab.capitalize()}", "", partial(self.action_tab, tab))
            for entry in MENU:
                yield SystemCommand(entry.title, entry.brief, partial(entry.start, self))
            for node, keys in ((screen, type(screen).BINDINGS), (self, self.BINDINGS)):
                for key in keys:
                    if isinstance(key, Binding) and key.description and key.action != "quit":
                        run = partial(self.run_action, key.action, node)
                        yield SystemCommand(key.description, key.tooltip, run)
        yield from (
            command
            for command in super().get_system_commands(screen)
            if command.title in ("Theme", "Quit")
        )
