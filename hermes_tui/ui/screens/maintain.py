"""The Maintain tab: each job with what it would free now, and the undo files."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from hermes_tui.errors import ConfigError
from hermes_tui.jobs.sessions.archive import Archive, Unarchive
from hermes_tui.jobs.sessions.delete import Delete
from hermes_tui.jobs.sessions.retention import Retention
from hermes_tui.jobs.shrink.clean_up import CleanUp
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.shrink.optimize_storage import OUTDATED, OptimizeStorage
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.jobs.undo.discard import Discard
from hermes_tui.jobs.undo.undo import Undo
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.store.undo_file import UndoInfo
from hermes_tui.ui.dialogs.retention import AutoPruneDialog, FilterDialog
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_bytes, format_time

if TYPE_CHECKING:
    from hermes_tui.ui.app import HermesApp


class Chore(NamedTuple):
    title: str
    brief: str
    start: Callable[["HermesApp"], object]


CHORES = (
    Chore(
        "Clean up", "Reclaim and optimize in one step; loses nothing", lambda app: app.start_job(CleanUp(app.workspace))
    ),
    Chore("Reclaim", "Delete the copies that prune left", lambda app: app.start_job(Reclaim(app.workspace))),
    Chore(
        "Optimize", "Merge the indexes and VACUUM; deletes no row", lambda app: app.start_job(Optimize(app.workspace))
    ),
    Chore(
        "Optimize storage",
        "Replace an old search index; deletes no row",
        lambda app: app.start_job(OptimizeStorage(app.workspace)),
    ),
    Chore(
        "Delete sessions…",
        "By age, source, title or size; can be undone",
        lambda app: app.push_screen(FilterDialog(Delete)),
    ),
    Chore(
        "Archive sessions…",
        "Hide them from Hermes's lists; frees nothing",
        lambda app: app.push_screen(FilterDialog(Archive)),
    ),
    Chore(
        "Unarchive sessions…", "Show them in Hermes's lists again", lambda app: app.push_screen(FilterDialog(Unarchive))
    ),
    Chore("Auto-prune…", "Hermes's own deleting of old sessions", lambda app: app.push_screen(AutoPruneDialog())),
)


class MaintainScreen(Tab):
    AUTO_FOCUS = "#jobs"
    BINDINGS = [
        Binding("tab", "app.focus_next", "Jobs/undo files", key_display="tab"),
        Binding("u", "app.undo", "Undo the last"),
        Binding("d", "discard", "Discard the undo file"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.jobs = Table([Column("Job", 19), Column("Frees", 7, right=True), Column("", 10, share=1)], id="jobs")
        self.undos = Table(
            [
                Column("Undo file", 26),
                Column("Date", 16),
                Column("Rows", 9, right=True),
                Column("Size", 7, right=True),
                Column("", 6, share=1),
            ],
            id="undos",
        )
        self.files: list[UndoInfo] = []

    def compose_body(self) -> ComposeResult:
        yield self.jobs
        yield Static(id="holders", classes="note")
        yield Static(id="retention", classes="note")
        yield self.undos

    def catalog_changed(self) -> None:
        super().catalog_changed()
        holders = self.catalog.holders
        effect = " Reclaim and delete run paced; optimize has to wait." if holders else ""
        self.write("#holders", (f"{holders}{effect}", "warning" if holders else "muted"))

    def _show_jobs(self, gains: list[Cell]) -> None:
        padded = gains + [""] * (len(CHORES) - len(gains))
        self.jobs.show_rows([[c.title, gain, [(c.brief, "muted")]] for c, gain in zip(CHORES, padded, strict=True)])

    async def load(self) -> None:
        workspace = self.app.workspace
        self._show_jobs(["…"] * 4)
        self.files = await asyncio.to_thread(undo_files, workspace)
        self.undos.empty_text = "None. Reclaim, delete and prune each leave one."
        self.undos.show_rows(
            [
                [f.name, format_time(f.created), f"{f.rows:,}", format_bytes(f.bytes), [(f.status, "muted")]]
                for f in self.files
            ]
        )
        with self.showing_progress("#retention") as progress:
            space = await Space.measure(workspace.store, progress)
            gains = await asyncio.to_thread(_gains, space, stored_bytes(workspace.home.store))
        self._show_jobs([[(format_bytes(gain), "good") if gain else ("-", "muted")] for gain in gains])
        try:
            retention = await asyncio.to_thread(Retention.of, await workspace.config(), space)
        except ConfigError as error:
            self.write("#retention", (str(error), "error"))
        else:
            self.write("#retention", (str(retention), "warning" if retention.enabled and retention.due else "muted"))

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self.jobs:
            CHORES[event.index].start(self.app)
        else:
            self.app.start_job(Undo(self.app.workspace, self.files[event.index].name))

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "discard" or (self.undos.has_focus and bool(self.files))

    def action_discard(self) -> None:
        self.app.start_job(Discard(self.app.workspace, self.files[self.undos.cursor].name))


def _gains(space: Space, size: int) -> list[int]:
    """Of the first four chores."""
    copies = space.survey.total().redundant.rows
    thinned = size - space.packed(thinned=space.survey.copied_text)
    migrated = size - space.packed(migrated=True) if space.profile.layout in OUTDATED else 0
    return [max(gain, 0) for gain in (thinned, thinned if copies else 0, size - space.packed(), migrated)]
