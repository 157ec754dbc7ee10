"""What cold storage holds, session by session."""

import asyncio
from collections.abc import Collection
from typing import Literal, NamedTuple

from hermes_tui.errors import InputError, StoreError
from hermes_tui.store.ours.saved_sessions import SavedSession, read_saved_sessions
from hermes_tui.store.restoring import way_back
from hermes_tui.store.session_db import Store
from hermes_tui.store.slimming import putting_back
from hermes_tui.store.slimming.replies import with_descendants
from hermes_tui.store.tables import sessions

# kept: the store has the session too. leftover: only what a slim took is left of it.
ColdState = Literal["slimmed", "deleted", "kept", "leftover"]


class ColdEntry(NamedTuple):
    session_id: str
    title: str
    date: float | None  # of the session
    state: ColdState
    stored: float
    rows: int
    bytes: int  # of a slimmed session, without its images


async def list_cold_storage(store: Store) -> list[ColdEntry]:
    """By date, newest first."""
    saved = await asyncio.to_thread(read_saved_sessions, store.path)
    entries = await _slimmed_sessions(store, but_not=saved.keys())
    async with store.connect() as db:
        for session in saved.values():
            is_missing = await db.run(way_back.is_missing, session)
            if is_missing:
                entries[session.id] = await asyncio.to_thread(_entry, session, "deleted")
            elif any(not copy.file.is_of_delete for copy in session.copies):
                entries.setdefault(session.id, await asyncio.to_thread(_entry, session, "kept"))
    return sorted(entries.values(), key=lambda entry: entry.date or 0, reverse=True)


def _entry(saved: SavedSession, state: ColdState) -> ColdEntry:
    stored = saved.main.file.created
    try:
        date = saved.main.started_at()
        return ColdEntry(saved.id, saved.label, date, state, stored, saved.rows, saved.bytes)
    except StoreError:  # a damaged record, which a restore names
        return ColdEntry(saved.id, saved.label, None, state, stored, 0, 0)


async def _slimmed_sessions(store: Store, but_not: Collection[str]) -> dict[str, ColdEntry]:
    """`but_not` are those of which more than a leftover is held."""
    entries = {}
    async with store.connect() as db, store.cold() as slimmed:
        for cold in await asyncio.to_thread(slimmed.file.sessions):
            # A continuation or a branch may have begun with copies of the slimmed rows.
            family = await db.run(sessions.by_id, await db.run(with_descendants, cold.id))
            if cold.id not in family and cold.id not in but_not:
                entries[cold.id] = ColdEntry(*cold[:3], "leftover", cold.stored, 0, 0)
            for session in family.values():
                if session.id in entries:
                    continue
                missing = await db.run(putting_back.find_missing, slimmed, session.id)
                if missing:
                    entries[session.id] = ColdEntry(
                        session.id,
                        session.label,
                        session.last_active,
                        "slimmed",
                        cold.stored,
                        missing.rows,
                        missing.bytes,
                    )
    return entries


def full_id(name: str, known_ids: Collection[str], *, where: str) -> str:
    """`where` opens the sentence for a name that no id starts with."""
    if name in known_ids:
        return name
    matches = [known for known in known_ids if name and known.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    hint = "`hermes-tui cold` shows the ids."
    if matches:
        raise InputError(f"Several sessions start with {name!r}.", hint)
    raise InputError(f"{where} session {name!r}.", hint)
