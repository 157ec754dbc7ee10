"""A throwaway copy of what can be read of a damaged store, so that lists, search and export work as usual."""

import tempfile
from functools import partial
from pathlib import Path

from hermes_tui.errors import DamagedError, StoreError
from hermes_tui.progress import Progress
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.salvage.rebuilding import rebuild
from hermes_tui.store.session_db import Store
from hermes_tui.units import counted


class ReadableCopy:
    """Its file goes when it does."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="hermes-tui-")
        self.store = Store(Path(self._folder.name, "state.db"), read_only=True)
        self.notice = ""

    @classmethod
    async def of(cls, path: Path, damage: DamagedError, progress: Progress) -> "ReadableCopy":
        """Raises `damage` if there is nothing to read."""
        copy = cls()
        try:
            rescued = await read_pages(
                path, partial(rebuild, target=copy.store.path, progress=progress, searchable=False)
            )
        except StoreError:
            copy.close()
            raise damage from None
        short = [session for session in rescued.sessions if session.missing]
        missing = f"{counted(sum(session.missing or 0 for session in short), 'row')} of {counted(len(short), 'session')}"
        if short:
            names = ", ".join(session.id for session in short[:3]) + ", …" * (len(short) > 3)
            copy.notice = (
                f"The store is damaged. This is what can be read; missing are {missing} ({names})."
            )
        elif any(session.missing is None for session in rescued.sessions):
            copy.notice = (
                "The store is damaged. This is what can be read; some rows may be missing."
            )
        else:
            copy.notice = "The store is damaged, but every message can still be read."
        return copy

    def close(self) -> None:
        self._folder.cleanup()
