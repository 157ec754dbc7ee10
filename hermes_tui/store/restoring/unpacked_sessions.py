"""A throwaway store with sessions from cold storage, so that they can be read like any other."""

import asyncio
import tempfile
from collections.abc import Iterable
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.ours.saved_sessions import SavedSession, read_saved_sessions
from hermes_tui.store.restoring import way_back
from hermes_tui.store.restoring.unpacking import fill_scratch_store
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session


class UnpackedSessions:
    """Its file is made when the first session comes, and goes on `close`.

    The rows stay slim, and are read through the cold file like those of the real store.
    """

    store: Store

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.ids)

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    async def sessions(self) -> list[Session]:
        return await self.store.sessions() if self else []

    async def take_what_the_store_lacks(
        self, store: Store, names: Iterable[str]
    ) -> dict[str, Session]:
        """By name, the sessions of which cold storage holds more. Their relatives come along."""
        saved = await asyncio.to_thread(read_saved_sessions, store.path)
        named = {}
        for name in names:
            match = await store.read(_saved_session_named, name, saved)
            if match:
                named[name] = match
        if not named:
            return {}
        self._folder = tempfile.TemporaryDirectory(prefix="hermes-tui-")
        self.store = await Store.create(Path(self._folder.name, "state.db"))
        wanted = await store.read(_with_missing_relatives, named.values(), saved)
        async with self.store.connect(write=True) as db:
            await db.run(fill_scratch_store, wanted)
        self.ids = {session.id for session in wanted}
        unpacked = await self.store.read(sessions.by_id, list(self.ids))
        return {name: unpacked[session.id] for name, session in named.items()}


def _saved_session_named(
    conn: Connection, name: str, saved: dict[str, SavedSession]
) -> SavedSession | None:
    """As in the store, a name is an id or a unique prefix. A prefix of the store's comes first."""
    if name in saved:
        matches = [name]
    elif not name or sessions.starting_with(conn, name, 1):
        return None
    else:
        matches = [session_id for session_id in saved if session_id.startswith(name)]
    if len(matches) > 1:
        raise InputError(f"Several sessions start with {name!r}.", "Give more of the id.")
    if matches and _is_wanted(conn, saved[matches[0]]):
        return saved[matches[0]]
    return None


def _is_wanted(conn: Connection, saved: SavedSession) -> bool:
    """Whether the store lacks it, or has only a part of it and nothing newer."""
    if not sessions.by_id(conn, [saved.id]):
        return True
    row = saved.session_row()
    if row is None or undeletion.is_another_session(conn, saved.id, row):
        return False
    way = way_back.find_way_back(conn, saved, set())
    return way.rows_present + way.rows == saved.rows and way.has_work


def _with_missing_relatives(
    conn: Connection, named: Iterable[SavedSession], saved: dict[str, SavedSession]
) -> list[SavedSession]:
    """An earlier part of a conversation can have the full text of a result that was pruned."""
    wanted = {session.id: session for session in named}
    waiting = list(wanted.values())
    while waiting:
        session = waiting.pop()
        if not session.main.has_session_row:
            continue
        for link in undeletion.links_in(session.records[0].read()):
            for relative in set(link).intersection(saved).difference(wanted):
                if _is_wanted(conn, saved[relative]):
                    wanted[relative] = saved[relative]
                    waiting.append(saved[relative])
    return list(wanted.values())
