"""The Maintain tab: one checklist of what can be freed, and below it all else that looks after the store."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from hermes_tui.errors import ConfigError
from hermes_tui.jobs.engine.combining import Part
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore
from hermes_tui.jobs.sessions.retention import Retention
from hermes_tui.jobs.shrink.clean_up import CleanUp
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.undo.undo_files import undo_files
from hermes_tui.ui.dialogs.upkeep import upkeep_status
from hermes_tui.ui.screens import job_menu
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.job_menu import CHORES, MENU, MenuEntry
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_bytes

_MORE = [entry for entry in MENU if not entry.in_checklist]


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
    AUTO_FOCUS = "#checklist"
    BINDINGS = [
        Binding("space,x", "tick", "Tick", key_display="space"),
        Binding("u", "app.undo", "Undo the last job"),
    ]

    def __init__(self) -> None:
        super().__init__()
        columns = [
            Column("Clean up", 45),
            Column("Frees", 7, right=True),
            Column("Loses", 10, share=1),
        ]
        self.checklist = _Pane(columns, id="checklist")
        self.more = _Pane([Column("More", 25), Column("", 10, share=1)], id="more")
        self._ticked = {chore.line for chore in CHORES if not chore.loses}
        self._parts: dict[str, Part] = {}  # by line
        self._found: Inspection | None = None
        self._statuses: dict[MenuEntry, Cell] = {}

    def compose_body(self) -> ComposeResult:
        yield self.checklist
        yield Static(id="total", classes="note")
        yield self.more

    async def load(self) -> None:
        workspace = self.app.workspace
        self._parts, self._found, self._statuses = {}, None, {}
        self._show_checklist()
        files = [info for info in await asyncio.to_thread(undo_files, workspace) if not info.undone]
        size = format_bytes(sum(info.bytes for info in files))
        self._statuses = {
            job_menu.UPKEEP: await asyncio.to_thread(upkeep_status, workspace.home),
            job_menu.UNDO: [
                (
                    f"{counted(len(files), 'job')}, {size}" if files else "Nothing to take back",
                    "muted",
                )
            ],
        }
        self._show_more()
        if self.catalog.health and self.catalog.health.needs_rescue:
            self.write("#total", ("Cleaning up has to wait until the store is rescued.", "warning"))
            return
        with self.showing_progress("#total") as progress:
            found = await self.catalog.inspect(progress)
            for chore in CHORES:
                self._parts[chore.line] = await Part.of(chore.job, found)
                self._show_checklist()
        self._found = found
        await self._show_total()
        state = (
            "On"
            if await found.is_incremental()
            else "Off: the file shrinks only with Hermes stopped"
        )
        self._statuses[job_menu.LIVE_SHRINKING] = [(state, "muted")]
        self._statuses[job_menu.AUTO_PRUNE] = await self._auto_prune_status(found)
        self._show_more()

    @staticmethod
    async def _auto_prune_status(found: Inspection) -> Cell:
        try:
            retention = await asyncio.to_thread(
                Retention.of, await found.workspace.config(), await found.space()
            )
        except ConfigError as error:
            return [(str(error), "error")]
        if retention.enabled and retention.due:
            return [
                (f"On: it will delete {counted(len(retention.due), 'session')} for good", "warning")
            ]
        return [
            (
                f"On, after {counted(retention.days, 'idle day')}" if retention.enabled else "Off",
                "muted",
            )
        ]

    def _show_more(self) -> None:
        self.more.show_rows(
            [[entry.title, self._statuses.get(entry, [(entry.brief, "muted")])] for entry in _MORE]
        )

    def _gain(self, chore: Chore) -> int | None:
        """Any job would return the unused pages, but only Optimize's line offers that alone."""
        part = self._parts.get(chore.line)
        return part and (part.proposal.gain if part.own_steps or part.job is Optimize else 0)

    @property
    def _chores(self) -> list[Chore]:
        return [chore for chore in CHORES if not chore.is_rare or self._gain(chore)]

    def _show_checklist(self) -> None:
        def cells(chore: Chore) -> list[Cell]:
            gain, is_ticked = self._gain(chore), chore.line in self._ticked
            return [
                [("[x] ", "accent") if is_ticked else ("[ ] ", "muted"), (chore.line, "")],
                format_bytes(gain) if gain else [("…" if gain is None else "-", "muted")],
                [(chore.loses or "nothing", "warning" if chore.loses and is_ticked else "muted")],
            ]

        self.checklist.show_rows([cells(chore) for chore in self._chores])

    async def _show_total(self) -> None:
        if (found := self._found) is None:
            return
        parts = [self._parts[chore.line] for chore in self._chores if chore.line in self._ticked]
        plan, size = await CleanUp().combined(parts, found), self.catalog.file_bytes
        files = sum(part.proposal.gain for part in parts if not part.returns_space)
        shrinks = await found.is_incremental() or (
            found.alone and any(part.job is Optimize for part in parts)
        )
        effects = [f"{format_bytes(files)} of files go"] * bool(files)
        if plan.gain and shrinks:
            effects.insert(
                0,
                f"the store goes from {format_bytes(size)} to about {format_bytes(size - plan.gain)}",
            )
        elif plan.gain:
            effects.insert(
                0,
                f"{format_bytes(plan.gain)} is freed inside the file, which keeps its size for now",
            )
        if effects:
            self.write("#total", ("Enter previews it: ", "bold"), f"{', and '.join(effects)}.")
        else:
            self.write("#total", ("The ticked lines would free nothing.", "muted"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "tick" or self.checklist.has_focus

    def on_descendant_focus(self) -> None:
        self.refresh_bindings()

    def action_tick(self) -> None:
        self._ticked ^= {self._chores[self.checklist.cursor].line}
        self._show_checklist()
        self.fetch(self._show_total, "total")

    def on_table_selected(self, event: Table.Selected) -> None:
        if event.table is self.more:
            _MORE[event.index].start(self.app)
        else:
            self.app.start_job(
                CleanUp(
                    ticked=tuple(chore.job for chore in self._chores if chore.line in self._ticked)
                )
            )
