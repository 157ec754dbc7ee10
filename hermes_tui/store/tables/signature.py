"""A cheap way to notice that a session's rows have changed."""

from collections.abc import Sequence
from typing import NamedTuple

from hermes_tui.store.sqlite.connection import Connection


class Signature(NamedTuple):
    """Changes whenever a session gains or loses a row, or a row stops being live.

    It can be read from an index alone.
    """

    rows: int = 0
    id_sum: int = 0
    live_sum: int = 0

    def without(self, ids: Sequence[int]) -> "Signature":
        """After rows that were not live are gone."""
        return Signature(self.rows - len(ids), self.id_sum - sum(ids), self.live_sum)


def signature_columns(conn: Connection) -> str:
    return f"count(*), ifnull(sum(m.id), 0), ifnull(sum(m.id * {conn.features.live()}), 0)"


def signature(conn: Connection, session_id: str, up_to: int = 2**63 - 1) -> Signature:
    query = (
        f"SELECT {signature_columns(conn)} FROM messages m WHERE m.session_id = ? AND +m.id <= ?"
    )
    return Signature(*conn.all(query, (session_id, up_to))[0])
