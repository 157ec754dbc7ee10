"""Messages whose session's row is gone. Hermes cannot list, resume or delete them."""

import time

from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.units import LATEST_TIME

SOURCE = "recovered"
_HAS_NO_SESSION = "NOT IN (SELECT id FROM sessions WHERE id IS NOT NULL)"


def count(conn: Connection) -> tuple[dict[str, int], int]:
    """Orphaned rows by session, and the number of all rows."""
    query = f"SELECT session_id, count(*), session_id {_HAS_NO_SESSION} FROM messages GROUP BY 1"
    groups = conn.all(query)
    return {session_id: n for session_id, n, is_orphan in groups if is_orphan}, sum(
        n for _, n, _ in groups
    )


def adopt(conn: Connection) -> list[str]:
    """Give a session to every row that names one which is gone. The trigram index must then be rebuilt."""
    features = conn.features
    references = [
        ("messages", "session_id"),
        *((table, column) for table, column, _ in conn.session_references),
    ]
    references += [("sessions", "parent_session_id")] * (
        "parent_session_id" in features.session_columns
    )
    named = " UNION ".join(
        f"SELECT {quoted(column)} AS id FROM {quoted(table)}" for table, column in references
    )
    adopted, now = [], time.time()
    for row in conn.raw(f"SELECT id FROM ({named}) WHERE id IS NOT NULL AND id {_HAS_NO_SESSION}"):
        session_id = rows.text_of(row["id"]) or ""
        ((started, live),) = conn.all(
            f"""SELECT min(CASE WHEN timestamp BETWEEN 0 AND {LATEST_TIME} THEN timestamp END), total({features.live()})
                FROM messages m WHERE session_id = ?""",
            (session_id,),
        )
        # Active as of now, or Hermes's auto-prune could delete it before anyone has looked at it.
        columns = {
            "source": SOURCE,
            "started_at": started or now,
            "ended_at": now,
            "last_activity_at": now,
        }
        columns |= {"end_reason": SOURCE, "message_count": int(live)}
        rows.insert(
            conn,
            "sessions",
            row | {c: value for c, value in columns.items() if c in features.session_columns},
        )
        adopted.append(session_id)
    return adopted
