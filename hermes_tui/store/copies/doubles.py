"""Live rows that were written twice, a moment apart. The model is sent both, so they are not redundant."""

from collections.abc import Iterator, Sequence

from hermes_tui.store.changes.change import Change
from hermes_tui.store.deleting import deletion
from hermes_tui.store.hermes.features import PLAIN_KEY, alike
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database

_SECONDS_APART = 0.2  # no person repeats a request, and no model a reply, as quickly as that
_USUAL_SHARE = 0.3  # of a session's live rows; a few repeats prove nothing


def _second_copies(conn: Connection, session_id: str) -> list[tuple[int, int]]:
    """The id and the bytes of each."""
    features = conn.features
    same = alike(tuple(column for column in PLAIN_KEY if column != "timestamp"), "first", "m")
    return conn.all(
        f"""SELECT m.id, {features.size()} FROM messages m
            WHERE m.session_id = ?1 AND {features.live()} AND EXISTS (
                SELECT 1 FROM messages first {features.by_time}
                WHERE first.session_id = ?1 AND first.timestamp BETWEEN m.timestamp - {_SECONDS_APART} AND m.timestamp
                  AND first.id < m.id AND {features.live("first")} AND {same})""",
        (session_id,),
    )


async def find_doubles(db: Database, live_rows: dict[str, int]) -> dict[str, list[tuple[int, int]]]:
    """`live_rows` has the sessions to look at, with their number of live rows."""
    found: dict[str, list[tuple[int, int]]] = {}

    def look_at(conn: Connection, start: int, size: int) -> tuple[None, int | None]:
        for session_id in ids[start : start + size]:
            doubles = _second_copies(conn, session_id)
            if len(doubles) >= max(_USUAL_SHARE * live_rows[session_id], 1):
                found[session_id] = doubles
        return None, start + size if start + size < len(ids) else None

    ids = [session_id for session_id, count in live_rows.items() if count > 1]
    async for _ in db.in_chunks(look_at, 0):
        pass
    return found


def remove(
    conn: Connection, undo: UndoWriter, session_id: str, ids: Sequence[int]
) -> Iterator[Change]:
    still_doubled = {row_id for row_id, _ in _second_copies(conn, session_id)}
    for row in filter(
        None, (rows.fetch(conn, row_id) for row_id in ids if row_id in still_doubled)
    ):
        deletion.delete_part(conn, undo, session_id, [row])
        yield Change(1, is_last=row["id"] == ids[-1])
