"""The jobs that Maintain and the palette offer, from the registry."""

from collections.abc import Callable
from typing import NamedTuple

from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.job import Job
from hermes_tui.ui.base_app import BaseApp
from hermes_tui.ui.dialogs.auto_prune import AutoPruneDialog
from hermes_tui.ui.dialogs.filters import FilterDialog


class MenuEntry(NamedTuple):
    title: str
    brief: str
    start: Callable[[BaseApp], object]
    job: Job | None = None  # if it can be planned without asking the user first


def _entry(job: type[Job]) -> MenuEntry:
    if "selection" in job.options() and job.options()["selection"].required:
        return MenuEntry(f"{job.title}…", job.brief, lambda app: app.push_screen(FilterDialog(job)))
    return MenuEntry(job.title, job.brief, lambda app: app.start_job(job()), job() if job.frees_space else None)


MENU = (
    *(_entry(job) for job in registry.all_jobs() if job.brief),
    MenuEntry("Auto-prune…", "Hermes's own deleting of old sessions", lambda app: app.push_screen(AutoPruneDialog())),
)
