"""Messages whose session's row is gone. Hermes cannot list, resume or delete them."""

import time
from typing import NamedTuple

from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import LATEST_TIME

SOURCE = "recovered"
_HAS_NO_SESSION = "NOT IN (SELECT id FROM sessions WHERE id IS NOT NULL)"


class Orphans(NamedTuple):
    sessions: int
    rows: int
    all_rows: int  # of the store


def count(conn: Connection) -> Orphans:
    groups = conn.all(
        f"SELECT count(*), session_id {_HAS_NO_SESSION} FROM messages GROUP BY session_id"
    )
    orphaned = [size for size, is_orphaned in groups if is_orphaned]
    return Orphans(len(orphaned), sum(orphaned), sum(size for size, _ in groups))


def adopt(conn: Connection) -> list[str]:
    """Make a session for each id that rows name in vain. The trigram index must then be rebuilt."""
    adopted = []
    query = f"SELECT id FROM ({_named_sessions(conn)}) WHERE id NOT NULL AND id {_HAS_NO_SESSION}"
    for row in conn.raw(query):
        session_id = rows.text_of(row["id"]) or ""
        rows.insert(conn, "sessions", row | _new_session(conn, session_id))
        adopted.append(session_id)
    return adopted


def _named_sessions(conn: Connection) -> str:
    parent = conn.features.session_column("parent_session_id")
    queries = ["SELECT session_id AS id FROM messages", f"SELECT {parent} FROM sessions s"]
    for table, column, _ in conn.session_references:
        queries.append(f"SELECT {quoted(column)} FROM {quoted(table)}")
    return " UNION ".join(queries)


def _new_session(conn: Connection, session_id: str) -> dict[str, object]:
    ((started, live_rows),) = conn.all(
        f"""SELECT min(CASE WHEN timestamp BETWEEN 0 AND {LATEST_TIME} THEN timestamp END),
                   total({conn.features.live()})
            FROM messages m WHERE session_id = ?""",
        (session_id,),
    )
    # Active as of now, or Hermes's auto-delete could take it before anyone has looked at it.
    now = time.time()
    columns = {
        "source": SOURCE,
        "started_at": started or now,
        "ended_at": now,
        "last_activity_at": now,
        "end_reason": SOURCE,
        "message_count": int(live_rows),
    }
    return conn.features.fit_session(columns)
