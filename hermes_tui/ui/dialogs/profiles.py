"""All profiles in one table; Enter opens one."""

from hermes_tui.diagnosis import profiles
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.ui.dialogs.base import TableDialog
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.ui.workers import in_background

_WIDTHS = (10, 7, 8, 5, 9, 7, 8)


class ProfilesDialog(TableDialog):
    def __init__(self) -> None:
        last = len(_WIDTHS) - 1
        columns = [
            Column(
                title,
                width,
                share=at == last,
                right=0 < at < last,
                needs=85 * (title in ("Open", "Prune")),
            )
            for at, (title, width) in enumerate(zip(profiles.HEADINGS, _WIDTHS, strict=True))
        ]
        super().__init__("Profiles", "Enter opens a profile.", columns)
        self._homes: list[Home] = []

    def on_screen_resume(self) -> None:
        in_background(self, self._fill, "profiles", self.app.complain)

    async def _fill(self) -> None:
        workspace = self.app.workspace
        self._homes = workspace.home.profiles()
        rows: dict[Home, tuple[str, ...]] = {home: (home.profile, "…") for home in self._homes}
        self.table.show_rows(list(rows.values()))
        self.table.move_to(self._homes.index(workspace.home) if workspace.home in rows else 0)
        async for home, found in profiles.each_profile(workspace, Progress()):
            if home in rows:
                rows[home] = profiles.cells(home, found)
                self.table.show_rows(list(rows.values()))

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.open_profile(self._homes[event.index])
        self.action_close()
