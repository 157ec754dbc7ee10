"""The two lines at the top of every screen: the store, what Hermes is doing, and the tabs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from textual import getters
from textual.content import Content
from textual.widget import Widget

from hermes_tui.home.settings import TRIGGER
from hermes_tui.text import one_line
from hermes_tui.ui.base_app import TABS, BaseApp
from hermes_tui.ui.catalog import Catalog
from hermes_tui.ui.theme import Piece, content
from hermes_tui.units import format_bytes


class TopBar(Widget):
    app = getters.app(BaseApp)

    def render(self) -> Content:
        catalog, width = self.app.catalog, self.size.width
        home = catalog.workspace.home
        status = content(*self._status(catalog))
        name = "demo" if self.app.is_demo else one_line(home.profile)
        path = "synthetic data" if self.app.is_demo else one_line(_shortened(home.store))
        size = format_bytes(catalog.file_bytes)
        room = width - status.cell_length - len(name) - len(size) - 19
        path = path if len(path) <= room else f"…{path[1 - room :]}" if room > 8 else ""
        left = content(
            (" hermes-tui", "bold"),
            "  ",
            (name, "accent"),
            "  ",
            (path, "muted"),
            "  " if path else "",
            size,
        )
        tabs = [self._tab(number, tab) for number, tab in enumerate(TABS, 1)]
        return Content.assemble(
            left.truncate(max(width - status.cell_length, 0), pad=True), status, "\n", *tabs
        )

    def _tab(self, number: int, tab: str) -> Content:
        style = "b reverse $text-primary" if tab == self.app.current_mode else "$foreground 70%"
        return Content.from_markup(
            f"[@click=app.tab('{tab}')][{style}] {number} {tab.capitalize()} [/][/] "
        )

    @staticmethod
    def _status(catalog: Catalog) -> Iterable[Piece]:
        if catalog.workspace.read_only:
            yield "read-only  ", "accent"
        if catalog.config_problem:
            yield "config unreadable ", "error"
        elif catalog.config and catalog.has_prune:
            setting = catalog.config.get(TRIGGER)
            state = f"prune on at {setting.value:,}" if setting.value else "prune off"
            yield (f"{state} (!) ", "warning") if setting.warning else (f"{state} ", "muted")
        if catalog.holders.processes:
            is_hermes = any("hermes" in process.lower() for process in catalog.holders.processes)
            yield " Hermes running " if is_hermes else " store in use ", "good"


def _shortened(path: Path) -> str:
    with suppress(ValueError, RuntimeError):
        return str("~" / path.relative_to(Path.home()))
    return str(path)
