"""Bring a cold file of format 1, which filed reasoning by row id, to the current format."""

import time
from contextlib import closing, suppress

from hermes_tui.errors import ColdStorageError
from hermes_tui.store.ours.cold_storage import ColdReply, ColdStorage, Place
from hermes_tui.store.slimming.replies import places_in, read_reply
from hermes_tui.store.sqlite.connection import Connection


def identify(conn: Connection, cold: ColdStorage, session_id: str) -> list[ColdReply]:
    """Ask the store whose reasoning it is. What has no row there now stays under its row id."""
    by_row_id = cold.reasoning_by_row_id(session_id)
    if not by_row_id:
        return []
    slimmed_at = cold.stored_in_format_1(session_id) or 0
    places = places_in(conn, session_id)
    identified = []
    for row_id, reasoning in by_row_id.items():
        stored = read_reply(conn, row_id)
        if stored is None or stored.reply.session_id != session_id:
            continue
        was_written_since = slimmed_at < (stored.reply.timestamp or 0) <= time.time()
        if was_written_since:  # another message has the id now
            continue
        identified.append(ColdReply(stored.reply, places.get(row_id, Place()), row_id, reasoning))
    return identified


def upgrade_cold_file(conn: Connection) -> None:
    """Any job does this, because the row ids can lose their meaning at any time.

    It is one transaction. A cold file that cannot be used is no reason to stop that job.
    """
    with closing(ColdStorage(conn.path)) as cold, suppress(ColdStorageError):
        if not cold.path.exists() or not cold.has_format_1:
            return
        for session in cold.sessions():
            for reply in identify(conn, cold, session.id):
                cold.replace_row_id(reply)
        cold.commit()
