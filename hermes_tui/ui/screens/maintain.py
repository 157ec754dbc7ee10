"""The Maintain tab: a checklist of what can be freed, and all else that looks after the store."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from hermes_tui.errors import ConfigError
from hermes_tui.home.settings import RETENTION_DAYS
from hermes_tui.jobs.engine.combining import Part
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore
from hermes_tui.jobs.sessions.retention import WARNING_DAYS, Retention
from hermes_tui.jobs.shrink.clean_up import CleanUp
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.memory import return_free_memory
from hermes_tui.progress import Progress
from hermes_tui.ui.dialogs.upkeep import upkeep_status
from hermes_tui.ui.screens import job_menu
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.job_menu import CHORES, MENU, MenuEntry
from hermes_tui.ui.theme import Cell, Piece
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

_MORE = [entry for entry in MENU if entry.is_on_maintain]
_CHECKLIST_COLUMNS = (
    Column("Clean up", 45),
    Column("Frees", 7, right=True),
    Column("Loses", 10, share=1),
)
_MORE_COLUMNS = (Column("Look after the store", 25), Column("", 10, share=1))


class _Pane(Table):
    """One of two tables, which the arrows walk through as one."""

    @property
    def shows_cursor(self) -> bool:
        return self.has_focus

    def action_move(self, by: int) -> None:
        if by == 1 and self.id == "checklist" and self.cursor == self.count - 1:
            self.screen.focus_next()
        elif by == -1 and self.id == "more" and self.cursor == 0:
            self.screen.focus_previous()
        else:
            super().action_move(by)


class MaintainScreen(Tab):
    CSS_PATH = "maintain.tcss"
    AUTO_FOCUS = "#checklist"
    BINDINGS = [
        Binding("space", "toggle_mark", "Tick", tooltip="Tick or untick a line of the clean-up"),
        Binding("u", "app.undo", "Undo the last job"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.checklist = _Pane(_CHECKLIST_COLUMNS, id="checklist")
        self.more = _Pane(_MORE_COLUMNS, id="more")
        self._ticked = {chore.line for chore in CHORES if not chore.loses}
        self._gains: dict[str, int] = {}  # by line
        self._parts: dict[str, Part] = {}  # only of lines that have been ticked: a plan is large
        self._inspection: Inspection | None = None  # once every line has its gain
        self._statuses: dict[MenuEntry, Cell] = {}
        self._version = self.catalog.version
        self._is_outdated = asyncio.Event()

    def compose_body(self) -> ComposeResult:
        yield self.checklist
        yield Static(id="total", classes="note")
        yield self.more

    def catalog_changed(self) -> None:
        super().catalog_changed()
        if self._version != self.catalog.version:
            self._version = self.catalog.version
            self._is_outdated.set()

    async def load(self) -> None:
        self.workers.cancel_group(self, "follow")
        self._is_outdated.clear()
        self._gains = {}
        self._inspection = None
        self._show_checklist()
        await self._read_statuses()
        if self.catalog.health and self.catalog.health.needs_rescue:
            self.write("#total", ("Cleaning up has to wait until the store is rescued.", "warning"))
            return
        with self.showing_progress("#total") as progress:
            await self._estimate(progress)
        self.fetch(self._show_total, "total")
        self.fetch(self._follow_store, "follow")

    async def _follow_store(self) -> None:
        """Runs until cancelled. The old figures stay on screen until there are new ones."""
        while True:
            await self._is_outdated.wait()
            self._is_outdated.clear()
            await self._estimate(Progress())
            self.fetch(self._show_total, "total")
            await self._read_statuses()

    async def _estimate(self, progress: Progress) -> None:
        inspection = await self.catalog.inspect(progress)
        self._inspection = None
        self._parts = {}
        for chore in CHORES:
            await self._estimate_line(chore, inspection)
            return_free_memory()
            self._show_checklist()
        self._statuses[job_menu.LIVE_SHRINKING] = await _live_shrinking_status(inspection)
        self._statuses[job_menu.AUTO_DELETE] = await _auto_delete_status(inspection)
        self._show_more()
        self._inspection = inspection

    async def _estimate_line(self, chore: Chore, inspection: Inspection) -> None:
        """Every job returns the unused space too, but only Optimize's line counts it."""
        unused = (await asyncio.to_thread((await inspection.space()).by_state)).unused
        part = await Part.of(chore.job, inspection)
        self._gains[chore.line] = unused if part.job is Optimize else part.gain_beyond(unused)
        if chore.line in self._ticked:
            self._parts[chore.line] = part

    async def _read_statuses(self) -> None:
        workspace = self.app.workspace
        self._show_more()
        self._statuses[job_menu.UPKEEP] = await asyncio.to_thread(upkeep_status, workspace.home)
        self._statuses[job_menu.UNDO] = await asyncio.to_thread(_undo_status, workspace)
        self._show_more()

    def _show_more(self) -> None:
        rows: list[list[Cell]] = []
        for entry in _MORE:
            rows.append([entry.title, self._statuses.get(entry, [(entry.brief, "muted")])])
        self.more.show_rows(rows)

    def _gain(self, chore: Chore) -> int | None:
        return self._gains.get(chore.line)

    @property
    def _chores(self) -> list[Chore]:
        return [chore for chore in CHORES if not chore.is_rare or self._gain(chore)]

    @property
    def _ticked_chores(self) -> list[Chore]:
        return [chore for chore in self._chores if chore.line in self._ticked]

    def _show_checklist(self) -> None:
        self.checklist.show_rows([self._cells(chore) for chore in self._chores])

    def _cells(self, chore: Chore) -> list[Cell]:
        is_ticked = chore.line in self._ticked
        box = ("[x] ", "accent") if is_ticked else ("[ ] ", "muted")
        gain = self._gain(chore)
        frees: Cell = [("…", "muted")]
        if gain:
            frees = format_bytes(gain)
        elif gain is not None:
            frees = [("-", "muted")]
        loses = (chore.loses or "nothing", "muted")
        if chore.loses and is_ticked:
            loses = (chore.loses, "warning")
        return [[box, (chore.line, "")], frees, [loses]]

    async def _show_total(self) -> None:
        inspection, known = self._inspection, self._parts
        if inspection is None:
            return
        parts = []
        for chore in self._ticked_chores:
            if chore.line not in known:
                self.write("#total", ("Adding up…", "muted"))
                known[chore.line] = await Part.of(chore.job, inspection)
            parts.append(known[chore.line])
        effects = await _effects(parts, inspection, self.catalog.file_bytes)
        pieces: list[Piece] = [("The ticked lines would free nothing.", "muted")]
        if effects:
            pieces = [("Enter previews it: ", "bold"), (f"{', and '.join(effects)}.", "")]
        elif any(self._gain(chore) for chore in self._ticked_chores):
            pieces = [("The ticked lines would free too little to be worth it.", "muted")]
        skipped = {skip.session_id for part in parts for skip in part.proposal.skipped}
        if skipped:
            sessions = counted(len(skipped), "session")
            pieces.append((f" It leaves {sessions} alone; the preview says why.", "muted"))
        self.write("#total", *pieces)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "toggle_mark" or self.checklist.has_focus

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def action_toggle_mark(self) -> None:
        self._ticked ^= {self._chores[self.checklist.cursor].line}
        self._show_checklist()
        self.fetch(self._show_total, "total")

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self.more:
            _MORE[event.index].start(self.app)
        else:
            self.app.start_job(CleanUp(ticked=tuple(chore.job for chore in self._ticked_chores)))


async def _effects(parts: list[Part], inspection: Inspection, file_bytes: int) -> list[str]:
    gain = (await CleanUp().combined(parts, inspection)).gain
    is_rewritten = inspection.alone and any(part.job is Optimize for part in parts)
    effects = []
    if gain and (is_rewritten or await inspection.is_incremental()):
        after = format_bytes(file_bytes - gain)
        effects.append(f"the store goes from {format_bytes(file_bytes)} to about {after}")
    elif gain:
        effects.append(
            f"{format_bytes(gain)} is freed inside the file, which keeps its size for now"
        )
    gain_in_files = sum(part.proposal.gain for part in parts if not part.returns_space)
    if gain_in_files:
        effects.append(f"{format_bytes(gain_in_files)} of files go")
    return effects


def _undo_status(workspace: Workspace) -> Cell:
    files = [file for file in undo_files(workspace) if not file.undone]
    if not files:
        return [("Nothing to take back", "muted")]
    size = format_bytes(sum(file.bytes for file in files))
    return [(f"{counted(len(files), 'job')} can be taken back ({size})", "muted")]


async def _live_shrinking_status(inspection: Inspection) -> Cell:
    if await inspection.is_incremental():
        return [("On", "muted")]
    return [("Off: the file shrinks only with Hermes stopped", "muted")]


async def _auto_delete_status(inspection: Inspection) -> Cell:
    try:
        config = await inspection.workspace.config()
    except ConfigError as error:
        return [(str(error), "error")]
    space = await inspection.space()
    soon = await asyncio.to_thread(Retention.of, config, space, WARNING_DAYS)
    if not soon.enabled:
        return [("Off: Hermes deletes no session by itself", "muted")]
    if soon.due:
        return [(f"On: Hermes is about to delete {counted(len(soon.due), 'session')}", "warning")]
    days = counted(config.number(RETENTION_DAYS), "day")
    return [(f"On: Hermes deletes a session after {days} idle", "muted")]
