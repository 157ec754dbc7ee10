"""The jobs that Maintain and the palette offer, from the registry."""

from collections.abc import Callable
from typing import NamedTuple

from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.job import Chore, Job
from hermes_tui.jobs.shrink.clean_up import CleanUp
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.dialogs.auto_delete import AutoDeleteDialog
from hermes_tui.ui.dialogs.filters import FilterDialog
from hermes_tui.ui.dialogs.redact import RedactDialog
from hermes_tui.ui.dialogs.taking_back import ColdStorageDialog, UndoDialog
from hermes_tui.ui.dialogs.upkeep import UpkeepDialog


class MenuEntry(NamedTuple):
    title: str
    brief: str
    start: Callable[[BaseApp], object]
    is_on_maintain: bool = True  # below the checklist; the palette has every entry


def _entry(job: type[Job]) -> MenuEntry:
    def start(app: BaseApp) -> None:
        if job.required_options() == ["selection"]:
            app.push_screen(FilterDialog(job))
        elif job.required_options():  # there is no dialog to ask for them
            app.say(f"It needs arguments: see `hermes-tui {registry.command_of(job)} --help`.")
        else:
            app.start_job(job())

    is_in_checklist = job is CleanUp or job.chore() is not None
    is_about_sessions = any(
        option.kind in ("ids", "selection") for option in job.options().values()
    )
    return MenuEntry(job.title, job.brief, start, not (is_in_checklist or is_about_sessions))


def _switch_live_shrinking(app: BaseApp) -> None:
    is_on = app.catalog.is_incremental
    app.start_job(Optimize(incremental=not is_on, no_incremental=is_on))


def _chores() -> list[Chore]:
    chores = [job.chore() for job in registry.all_jobs()]
    return [chore for chore in chores if chore is not None]


UPKEEP = MenuEntry(
    "Upkeep", "Keep the store small, every day", lambda app: app.push_screen(UpkeepDialog())
)
LIVE_SHRINKING = MenuEntry(
    "Shrink while Hermes runs", "Switch it on or off", _switch_live_shrinking
)
AUTO_DELETE = MenuEntry(
    "Auto-delete",
    "Hermes's own deleting of old sessions",
    lambda app: app.push_screen(AutoDeleteDialog()),
)
UNDO = MenuEntry("Undo", "Take back any earlier job", lambda app: app.push_screen(UndoDialog()))
COLD_STORAGE = MenuEntry(
    "Cold storage",
    "Bring back a deleted or slimmed session",
    lambda app: app.push_screen(ColdStorageDialog()),
)
REDACT = MenuEntry(
    "Redact", "Take a key out of the whole home", lambda app: app.push_screen(RedactDialog())
)
MENU = [UPKEEP, LIVE_SHRINKING, AUTO_DELETE, UNDO, COLD_STORAGE, REDACT]
MENU += [_entry(job) for job in registry.all_jobs() if job.brief]
CHORES = _chores()
