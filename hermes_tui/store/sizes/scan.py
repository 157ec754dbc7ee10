"""The survey under its former name, for the archive job."""

from pathlib import Path

from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.survey import Survey


class Scan(Survey):
    def __init__(self, path: Path, progress: Progress) -> None:
        super().__init__(Store(path), progress, afresh=True)

    async def run(self, *, copies: bool = True) -> None:
        await super().run()
