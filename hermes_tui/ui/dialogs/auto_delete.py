"""Change auto-delete, Hermes's own deleting of old sessions."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Checkbox, Input, Static

from hermes_tui.errors import HermesTuiError, InputError
from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.jobs.cold.keep import Keep
from hermes_tui.jobs.engine.reports import skips_by_reason
from hermes_tui.jobs.sessions.retention import Retention
from hermes_tui.progress import Progress
from hermes_tui.store.sizes.space import Space
from hermes_tui.ui.dialogs.base import ITEM_COLUMNS, Dialog, Form, Tick, button, item_cells
from hermes_tui.ui.dialogs.save_config import confirm_and_save
from hermes_tui.ui.theme import content
from hermes_tui.ui.widgets.table import Table
from hermes_tui.ui.workers import in_background


class AutoDeleteDialog(Dialog[None]):
    AUTO_FOCUS = "Checkbox"
    BINDINGS = [
        *Form.BINDINGS,
        Binding("ctrl+s", "save", show=False),
        Binding("K", "keep", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Auto-delete")
        self._loaded: tuple[Config, Space] | None = None

    def compose_body(self) -> ComposeResult:
        with Horizontal(classes="field"):
            yield Tick(
                "Let Hermes delete sessions after this many idle days:", compact=True, disabled=True
            )
            yield Input(compact=True, max_length=12, disabled=True)
        yield Static("Measuring…", id="effect", classes="text")
        yield Table(ITEM_COLUMNS)
        with Horizontal(classes="buttons"):
            yield button("K  Keep them in cold storage", "keep", "keep")
            yield button("esc  Close", "close")
            yield button("ctrl+s  Save", "save")

    def on_mount(self) -> None:
        in_background(self, self._load, "load", self._fail)

    def _fail(self, error: HermesTuiError) -> None:
        self.query_one("#effect", Static).update(content((str(error), "error")))

    async def _load(self) -> None:
        config = await self.app.workspace.config()
        space = await (await self.app.catalog.inspect(Progress())).space()
        self._loaded = (config, space)
        switch = self.query_one(Checkbox)
        switch.value = bool(config.get(settings.AUTO_PRUNE).value)
        switch.disabled = False
        switch.focus()
        days = self.query_one(Input)
        days.value = str(config.number(settings.RETENTION_DAYS))
        days.disabled = False

    def _typed_days(self, config: Config) -> int:
        return int(config.parse(settings.RETENTION_DAYS, self.query_one(Input).value))

    def on_checkbox_changed(self) -> None:
        in_background(self, self._preview, "preview", self._fail)

    def on_input_changed(self) -> None:
        in_background(self, self._preview, "preview", self._fail)

    async def _preview(self) -> None:
        if self._loaded is None:
            return
        config, space = self._loaded
        enabled = self.query_one(Checkbox).value
        days = self._typed_days(config)
        retention = await asyncio.to_thread(Retention.under, enabled, days, space)
        skips = "".join(f"\nSkipped {line}" for line in skips_by_reason(retention.skipped))
        self.query_one("#effect", Static).update(content(str(retention), (skips, "muted")))
        due = retention.due
        table = self.query_one(Table)
        table.show(len(due), lambda index: item_cells(due[index]))
        table.display = bool(due)
        # K copies what the saved settings put in danger, not what is being tried here.
        is_on = bool(config.get(settings.AUTO_PRUNE).value)
        self.query_one("#keep").display = is_on and bool(due)

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_keep(self) -> None:
        if self.is_active:
            self.action_close()
            self.app.start_job(Keep())

    def action_save(self) -> None:
        if not self._loaded:
            return
        config, _ = self._loaded
        try:
            days = self._typed_days(config)
        except InputError as error:
            self._fail(error)
            return
        enabled = self.query_one(Checkbox).value
        warning = "Hermes deletes those sessions with no undo." if enabled else ""
        values = {settings.AUTO_PRUNE: enabled, settings.RETENTION_DAYS: days}
        confirm_and_save(self.app, config, values, warning, then=self.action_close)
