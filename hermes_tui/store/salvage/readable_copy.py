"""A throwaway copy of what can be read of a damaged store, for lists, search and export."""

import tempfile
from functools import partial
from pathlib import Path

from hermes_tui.errors import DamagedError, StoreError
from hermes_tui.progress import Progress
from hermes_tui.store.salvage.accounting import Rescued
from hermes_tui.store.salvage.page_file import read_pages
from hermes_tui.store.salvage.rebuilding import rebuild
from hermes_tui.store.session_db import Store
from hermes_tui.units import counted

_SESSIONS_NAMED = 3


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
        work = partial(rebuild, target=copy.store.path, progress=progress, searchable=False)
        try:
            copy.notice = _notice(await read_pages(path, work))
        except StoreError:
            copy.close()
            raise damage from None
        return copy

    def close(self) -> None:
        self._folder.cleanup()


def _notice(rescued: Rescued) -> str:
    opening = "The store is damaged. This is what can be read;"
    short = [session for session in rescued.sessions if session.missing]
    if short:
        rows = counted(sum(session.missing or 0 for session in short), "row")
        names = [session.id for session in short[:_SESSIONS_NAMED]]
        if len(short) > _SESSIONS_NAMED:
            names.append("…")
        sessions = f"{counted(len(short), 'session')} ({', '.join(names)})"
        return f"{opening} missing are {rows} of {sessions}."
    if any(session.missing is None for session in rescued.sessions):
        return f"{opening} some rows may be missing."
    return "The store is damaged, but every message can still be read."
