"""Set the titles and flags that Hermes keeps on sessions."""

import re
from collections.abc import Iterator, Sequence

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.store.changes.change import Change, SessionCounts
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed, update
from hermes_tui.store.tables import sessions

LONGEST_TITLE = 100
_BOT_CHAT = "Bot Chat"  # Hermes finds the hidden session of this name by its title
_INVISIBLE = re.compile(
    "[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\x7f\\u200b-\\u200f\\u2028-\\u202e\\u2060-\\u2069\\ufeff\\ufff9-\\ufffc]"
)


def set_archived(
    conn: Connection, _undo: UndoWriter, ids: Sequence[str], archived: bool
) -> Iterator[Change]:
    by_hand = ", auto_archived = 0" if "auto_archived" in conn.features.session_columns else ""
    cursor = conn.execute(
        f"UPDATE sessions SET archived = ?{by_hand} WHERE id {IN_LIST}", (archived, listed(ids))
    )
    yield Change(counts=SessionCounts(cursor.rowcount), work=1, is_last=True)


def set_pinned(
    conn: Connection, _undo: UndoWriter, ids: Sequence[str], pinned: bool
) -> Iterator[Change]:
    shown = (
        f", hidden = (hidden AND title IS '{_BOT_CHAT}')"
        if pinned and "hidden" in conn.features.session_columns
        else ""
    )
    conn.execute(f"UPDATE sessions SET pinned = ?{shown} WHERE id {IN_LIST}", (pinned, listed(ids)))
    yield Change(work=1, is_last=True)


def clean_title(typed: str) -> str:
    title = " ".join(_INVISIBLE.sub("", typed.encode("utf-8", "replace").decode()).split())
    if not 0 < len(title) <= LONGEST_TITLE:
        raise InputError(
            f"A title has 1 to {LONGEST_TITLE} characters, and this one has {len(title)}."
        )
    return title


def check_title(conn: Connection, session_id: str, title: str) -> None:
    is_hidden = "hidden" if "hidden" in conn.features.session_columns else "0"
    if conn.one(
        f"SELECT {is_hidden} AND title = ? FROM sessions WHERE id = ?", (_BOT_CHAT, session_id)
    ):
        raise RefusedError("Hermes finds its Bot Chat by that title, so it cannot be renamed.")
    owner = conn.one("SELECT id FROM sessions WHERE title = ?", (title,))
    if owner is not None and owner not in sessions.chain_of(conn, session_id):
        raise RefusedError(
            f"Session {owner!r} already has that title.", "Hermes needs titles to differ."
        )


def set_title(conn: Connection, _undo: UndoWriter, session_id: str, title: str) -> Iterator[Change]:
    check_title(conn, session_id, title)
    conn.execute(
        "UPDATE sessions SET title = NULL WHERE title = ?", (title,)
    )  # an earlier part hands it on
    by_hand = {"title_source": "user"} if "title_source" in conn.features.session_columns else {}
    update(conn, "sessions", session_id, {"title": title} | by_hand)
    yield Change(work=1, is_last=True)
