"""Rows that would be copies, but for a column that we do not know."""

from collections.abc import Iterable

from hermes_tui.store.hermes.columns import PLAIN_KEY
from hermes_tui.store.hermes.features import alike, quoted
from hermes_tui.store.sqlite.connection import Connection

_ROWS_TRIED = 500  # of each session


def columns_in_the_way(conn: Connection, session_ids: Iterable[str]) -> list[str]:
    """The unknown columns in which rows of these sessions differ that are otherwise the same."""
    features = conn.features
    known = tuple(name for name in features.compared if name not in features.unknown_columns)
    sessions = list(session_ids)
    in_the_way = []
    for column in features.unknown_columns:
        query = f"""
            SELECT 1 FROM (
                SELECT id FROM messages m WHERE session_id = ? AND NOT {features.live()}
                LIMIT {_ROWS_TRIED})
            CROSS JOIN messages m USING (id) CROSS JOIN messages other {features.by_time}
            WHERE other.session_id = m.session_id AND other.timestamp = m.timestamp
              AND m.{quoted(column)} <> other.{quoted(column)}
              AND {alike((*PLAIN_KEY, *known), "m", "other")}
            LIMIT 1"""
        if any(conn.one(query, (session_id,)) for session_id in sessions):
            in_the_way.append(column)
    return in_the_way
