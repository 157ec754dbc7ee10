"""All profiles in one table; Enter opens one."""

from hermes_tui.diagnosis import profiles
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.ui.dialogs.base import TableDialog
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.ui.workers import in_background

# In the order of profiles.HEADINGS, which names them.
_COLUMNS = (
    Column("", 10),
    Column("", 7, right=True),
    Column("", 8, right=True),
    Column("", 5, right=True, needs=85),
    Column("", 9, right=True),
    Column("", 7, right=True, needs=85),
    Column("", 8, share=1),
)


class ProfilesDialog(TableDialog):
    def __init__(self) -> None:
        columns = []
        for column, title in zip(_COLUMNS, profiles.HEADINGS, strict=True):
            columns.append(column._replace(title=title))
        super().__init__("Profiles", "Enter opens a profile.", columns)
        self._homes: list[Home] = []

    def on_screen_resume(self) -> None:
        in_background(self, self._fill, "profiles", self.app.complain)

    async def _fill(self) -> None:
        workspace = self.app.workspace
        self._homes = workspace.home.profiles()
        rows: dict[Home, tuple[str, ...]] = {home: (home.profile, "…") for home in self._homes}
        self.table.show_rows(list(rows.values()))
        if workspace.home in rows:
            self.table.move_to(self._homes.index(workspace.home))
        async for home, diagnosis in profiles.each_profile(workspace, Progress()):
            if home in rows:
                rows[home] = profiles.cells(home, diagnosis)
                self.table.show_rows(list(rows.values()))

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.open_profile(self._homes[event.index])
        self.action_close()
