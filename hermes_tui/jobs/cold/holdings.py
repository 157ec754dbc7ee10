"""The sessions of which cold storage, or the undo file of a delete, holds something that the store lacks."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.store.deleting import deletion
from hermes_tui.store.ours.cold_storage import ColdStorage, cold_folder
from hermes_tui.store.ours.undo_file import UndoHolds, UndoReader, list_undo_files
from hermes_tui.store.session_db import Store
from hermes_tui.store.slimming import thawing
from hermes_tui.store.sqlite.rows import text_of
from hermes_tui.store.tables import sessions
from hermes_tui.text import one_line
from hermes_tui.units import usable_time


class Holding(NamedTuple):
    session_id: str
    title: str
    date: float | None  # of the session
    state: Literal[
        "slimmed", "deleted", "kept"
    ]  # kept: a copy of a session that is still in the store
    stored: float
    rows: int
    file: Path


def whole_sessions(home: Home) -> Iterator[Holding]:
    """Newest file first. Whether the store has the session again is not looked at."""
    folders = (home.undo_folder, cold_folder(home.store))
    files = [
        info
        for folder in folders
        for info in list_undo_files(folder, home.store)
        if info.holds in (UndoHolds.DELETED_SESSIONS, UndoHolds.KEPT_SESSIONS)
    ]
    for info in sorted(files, key=lambda info: -info.created):
        with suppress(StoreError):  # `undo --list` names a damaged file
            reader = UndoReader(info.path)
            for entry in (entry for entry in reader.index if entry.kind == deletion.SESSION):
                session, *_ = reader.record(entry).rows
                title, rows = (
                    one_line(text_of(session.get("title")) or entry.key),
                    sum(e.rows for e in reader.by_session[entry.key]),
                )
                state: Literal["kept", "deleted"] = "deleted" if info.is_of_delete else "kept"
                yield Holding(
                    entry.key,
                    title,
                    usable_time(session["started_at"]),
                    state,
                    info.created,
                    rows,
                    info.path,
                )


async def holdings(home: Home) -> list[Holding]:
    """By date, newest first."""
    found: dict[str, Holding] = {}
    async with Store(home.store).connect() as db:
        present = await db.run(sessions.all_ids)
        for holding in await db.run(lambda _: list(whole_sessions(home))):
            if holding.session_id not in present:
                found.setdefault(holding.session_id, holding._replace(state="deleted"))
            elif holding.state == "kept":
                found.setdefault(holding.session_id, holding)
        with closing(ColdStorage(home.store)) as cold:
            for session in (session for session in cold.sessions() if session.id in present):
                if away := await db.run(thawing.find_away, cold, session.id):
                    rows = len({*away.reasoning, *away.images})
                    found[session.id] = Holding(
                        *session[:3], "slimmed", session.stored, rows, cold.path
                    )
    return sorted(found.values(), key=lambda holding: -(holding.date or 0))
