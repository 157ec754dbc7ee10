"""Change Hermes's own auto-prune."""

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


class AutoPruneDialog(Dialog[None]):
    AUTO_FOCUS = "Checkbox"
    BINDINGS = [
        *Form.BINDINGS,
        Binding("s,ctrl+s", "save", show=False),
        Binding("k", "keep", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Hermes's auto-prune")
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
            yield button("k  Keep them in cold storage", "keep")
            yield button("esc  Close", "close")
            yield button("s  Save", "save")

    def on_mount(self) -> None:
        in_background(self, self._load, "load", self._fail)

    def _fail(self, error: HermesTuiError) -> None:
        self.query_one("#effect", Static).update(content((str(error), "error")))

    async def _load(self) -> None:
        config = await self.app.workspace.config()
        self._loaded = (
            config,
            await Space.measure(self.app.workspace.store, Progress(), copies=False),
        )
        switch, days = self.query_one(Checkbox), self.query_one(Input)
        switch.value, days.value = (
            bool(config.get(settings.AUTO_PRUNE).value),
            str(config.number(settings.RETENTION_DAYS)),
        )
        switch.disabled = days.disabled = False
        switch.focus()

    def _typed(self, config: Config) -> tuple[bool, int]:
        return self.query_one(Checkbox).value, int(
            config.parse(settings.RETENTION_DAYS, self.query_one(Input).value)
        )

    def on_checkbox_changed(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        async def preview() -> None:
            if self._loaded:
                config, space = self._loaded
                found = await asyncio.to_thread(Retention.under, *self._typed(config), space)
                skips = "".join(f"\nSkipped {line}" for line in skips_by_reason(found.skipped))
                self.query_one("#effect", Static).update(content(str(found), (skips, "muted")))
                self.query_one(Table).show(
                    len(found.due), lambda index: item_cells(found.due[index])
                )

        in_background(self, preview, "preview", self._fail)

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_keep(self) -> None:
        if self.is_active:
            self.action_close()
            self.app.start_job(Keep())

    def action_save(self) -> None:
        if not self._loaded:
            return
        config = self._loaded[0]
        try:
            enabled, days = self._typed(config)
        except InputError as error:
            self._fail(error)
            return
        warning = "Hermes deletes those sessions with no undo." if enabled else ""
        values = {settings.AUTO_PRUNE: enabled, settings.RETENTION_DAYS: days}
        confirm_and_save(self.app, config, values, warning, then=self.action_close)
