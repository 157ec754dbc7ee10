"""Set the titles and flags that Hermes keeps on sessions."""

import re
from collections.abc import Iterator, Sequence

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.store.changes.change import Change, SessionCounts
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.lineage import conversation_of
from hermes_tui.store.tables.sessions import Session

LONGEST_TITLE = 100
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\ufff9-\ufffc]"
)


def parts_to_change(chain: Sequence[Session], *, archived: bool) -> list[Session]:
    """Those of one chain that an archive, or an unarchive, would change."""
    if archived or _stays_hidden(chain):
        return [part for part in chain if part.archived != archived]
    return [part for part in chain if part.is_flagged_hidden]


def _stays_hidden(chain: Sequence[Session]) -> bool:
    return any(part.is_bot_chat for part in chain)


def set_archived(
    conn: Connection, _undo: UndoWriter, ids: Sequence[str], archived: bool
) -> Iterator[Change]:
    chain = list(sessions.by_id(conn, ids).values())
    # With auto_archived cleared, Hermes takes the flag for the user's wish and leaves it alone.
    flags = {"archived": archived, "auto_archived": False}
    if not archived and not _stays_hidden(chain):
        flags["hidden"] = False
    parts = parts_to_change(chain, archived=archived)
    _set_flags(conn, parts, flags)
    yield Change(counts=SessionCounts(sessions=len(parts)), work=1, is_last=True)


def set_pinned(
    conn: Connection, _undo: UndoWriter, ids: Sequence[str], pinned: bool
) -> Iterator[Change]:
    chain = list(sessions.by_id(conn, ids).values())
    flags = {"pinned": pinned}
    if pinned and not _stays_hidden(chain):
        flags["hidden"] = False
    _set_flags(conn, chain, flags)
    yield Change(work=1, is_last=True)


def _set_flags(conn: Connection, parts: Sequence[Session], flags: dict[str, bool]) -> None:
    for part in parts:
        rows.update(conn, "sessions", part.id, conn.features.fit_session(flags))


def clean_title(typed: str) -> str:
    valid = typed.encode("utf-8", "replace").decode()
    title = " ".join(_INVISIBLE.sub("", valid).split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise InputError(
            f"A title has 1 to {LONGEST_TITLE} characters, and this one has {len(title)}."
        )
    return title


def check_title(conn: Connection, session_id: str, title: str) -> None:
    if sessions.find(conn, session_id).is_bot_chat:
        raise RefusedError("Hermes finds its Bot Chat by that title, so it cannot be renamed.")
    owner = conn.one("SELECT id FROM sessions WHERE title = ?", (title,))
    if owner is not None and owner not in conversation_of(conn, session_id):
        raise RefusedError(
            f"Session {owner!r} already has that title.", "Hermes needs titles to differ."
        )


def set_title(conn: Connection, _undo: UndoWriter, session_id: str, title: str) -> Iterator[Change]:
    check_title(conn, session_id, title)
    # An earlier part of the conversation hands its title on.
    conn.execute("UPDATE sessions SET title = NULL WHERE title = ?", (title,))
    values = conn.features.fit_session({"title": title, "title_source": "user"})
    rows.update(conn, "sessions", session_id, values)
    yield Change(work=1, is_last=True)
