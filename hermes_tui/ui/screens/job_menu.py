"""The jobs that Maintain and the palette offer, from the registry."""

from collections.abc import Callable
from typing import NamedTuple

from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.shrink.clean_up import CleanUp
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.dialogs.auto_prune import AutoPruneDialog
from hermes_tui.ui.dialogs.filters import FilterDialog
from hermes_tui.ui.dialogs.taking_back import ColdStorageDialog, UndoDialog
from hermes_tui.ui.dialogs.upkeep import UpkeepDialog


class MenuEntry(NamedTuple):
    title: str
    brief: str
    start: Callable[[BaseApp], object]
    in_checklist: bool = False  # if so, only the palette lists it by its title


def _entry(job: type[Job]) -> MenuEntry:
    if job.required_options() == ["selection"]:
        return MenuEntry(f"{job.title}…", job.brief, lambda app: app.push_screen(FilterDialog(job)))
    if job.required_options():  # there is no dialog to ask for them
        hint = f"It needs arguments: see `hermes-tui {registry.command_of(job)} --help`."
        return MenuEntry(job.title, job.brief, lambda app: app.say(hint))
    return MenuEntry(
        job.title, job.brief, lambda app: app.start_job(job()), job is CleanUp or bool(job.chore())
    )


def _switch_live_shrinking(app: BaseApp) -> None:
    is_on = app.catalog.is_incremental
    app.start_job(Optimize(incremental=not is_on, no_incremental=is_on))


UPKEEP = MenuEntry(
    "Upkeep…", "Keep the store small, every day", lambda app: app.push_screen(UpkeepDialog())
)
LIVE_SHRINKING = MenuEntry(
    "Shrink while Hermes runs", "Switch it on or off", _switch_live_shrinking
)
UNDO = MenuEntry("Undo…", "Take back any earlier job", lambda app: app.push_screen(UndoDialog()))
COLD_STORAGE = MenuEntry(
    "Cold storage…", "Bring one session back", lambda app: app.push_screen(ColdStorageDialog())
)
AUTO_PRUNE = MenuEntry(
    "Hermes's auto-prune…",
    "Its own deleting of old sessions",
    lambda app: app.push_screen(AutoPruneDialog()),
)
MENU = (
    UPKEEP,
    LIVE_SHRINKING,
    UNDO,
    COLD_STORAGE,
    AUTO_PRUNE,
    *(_entry(j) for j in registry.all_jobs() if j.brief),
)
CHORES = tuple(chore for job in registry.all_jobs() if (chore := job.chore()))
