"""The two lines at the top of every screen: the store, what Hermes is doing, and the tabs."""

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

_SHORTEST_PATH = 12  # less of a path than this says nothing


class TopBar(Widget):
    app = getters.app(BaseApp)

    def render(self) -> Content:
        catalog = self.app.catalog
        width = self.size.width
        status = content(*_status(catalog))
        store = self._store(max(width - status.cell_length, 0))
        tabs = Content.assemble(*(self._tab(number, tab) for number, tab in enumerate(TABS, 1)))
        prune = content(_prune_setting(catalog), " ")
        if tabs.cell_length + prune.cell_length <= width:
            tabs = tabs.truncate(width - prune.cell_length, pad=True) + prune
        return Content.assemble(store, status, "\n", tabs)

    def _store(self, width: int) -> Content:
        home = self.app.workspace.home
        profile = one_line(home.profile)
        path = one_line(_from_user_folder(home.store))
        if self.app.is_demo:
            profile, path = "demo", "synthetic data"
        name = content((" hermes-tui  ", "bold"), (f"{profile}  ", "accent"))
        size = content(format_bytes(self.app.catalog.file_bytes), " ")
        room = width - name.cell_length - size.cell_length - 2
        if room >= _SHORTEST_PATH:
            if len(path) > room:
                path = "…" + path[-(room - 1) :]
            name += content((f"{path}  ", "muted"))
        return (name + size).truncate(width, pad=True)

    def _tab(self, number: int, tab: str) -> Content:
        style = "b reverse $text-primary" if tab == self.app.current_mode else "$foreground 70%"
        label = f" {number} {tab.capitalize()} "
        return Content.from_markup(f"[@click=app.tab('{tab}')][{style}]{label}[/][/]")


def _status(catalog: Catalog) -> list[Piece]:
    pieces = []
    if catalog.workspace.read_only:
        pieces.append((" read-only ", "accent"))
    processes = catalog.holders.processes
    if any("hermes" in process.lower() for process in processes):
        pieces.append((" Hermes is running ", "good"))
    elif processes:
        pieces.append((" the store is in use ", "good"))
    return pieces


def _prune_setting(catalog: Catalog) -> Piece:
    if catalog.config_problem:
        return "config unreadable", "error"
    if not (catalog.config and catalog.has_prune):
        return "", ""
    trigger = catalog.config.get(TRIGGER)
    if trigger.warning:
        return "check the prune: press 3", "warning"
    if trigger.value:
        return f"prunes at {trigger.value:,} tokens", "muted"
    return "pruning is off", "muted"


def _from_user_folder(path: Path) -> str:
    with suppress(ValueError, RuntimeError):
        return str("~" / path.relative_to(Path.home()))
    return str(path)
