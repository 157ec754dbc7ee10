"""Live rows that Hermes wrote twice, a moment apart. The model is sent both, so they are no copies.

Equal replies prove nothing, because a prune by the gateway gives all replies the same new
timestamp. A request keeps its own. So a reply is a double only where its request is one too.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from hermes_tui.store.changes.change import Change
from hermes_tui.store.deleting import deletion
from hermes_tui.store.hermes.columns import PLAIN_KEY, REASONING
from hermes_tui.store.hermes.features import alike
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database

_SECONDS_APART = 0.2  # no person repeats a request as quickly as that
_USUAL_SHARE = 0.3  # of a session's live rows; a few repeats prove nothing
_MOST_REPEATS = 2  # more are a real routine, whose rows an old Hermes has stored again at once


class Double(NamedTuple):
    id: int
    bytes: int


class _Row(NamedTuple):
    id: int
    is_request: bool
    twin: int | None  # the nearest equal row that was written a moment before
    bytes: int


def _live_rows(conn: Connection, session_id: str) -> list[_Row]:
    features = conn.features
    same_text = alike(tuple(column for column in PLAIN_KEY if column != "timestamp"), "twin", "m")
    # A chat platform numbers the messages that a person really sent.
    sent_ids = [features.column("platform_message_id", row) for row in ("twin", "m")]
    query = f"""
        SELECT m.id, m.role = 'user', (
            SELECT max(twin.id) FROM messages twin {features.by_time}
            WHERE twin.session_id = ?1 AND twin.id < m.id AND {features.live("twin")}
              AND twin.timestamp BETWEEN m.timestamp - {_SECONDS_APART} AND m.timestamp
              AND {same_text} AND ({" <> ".join(sent_ids)}) IS NOT 1
        ), {features.size()}
        FROM messages m WHERE m.session_id = ?1 AND {features.live()}"""
    return sorted(_Row(*row) for row in conn.all(query, (session_id,)))


def _has_more_reasoning(conn: Connection, reply: _Row) -> bool:
    """Than its twin, which is the row that stays."""
    columns = conn.features.present(REASONING)
    if not columns:
        return False
    differs = " OR ".join(f"(m.{name} <> '' AND m.{name} IS NOT twin.{name})" for name in columns)
    query = f"SELECT {differs} FROM messages m, messages twin WHERE m.id = ? AND twin.id = ?"
    return bool(conn.one(query, (reply.id, reply.twin)))


def _turns(live: list[_Row]) -> list[list[_Row]]:
    """Each request with the rows that follow it."""
    turns: list[list[_Row]] = []
    for row in live:
        if row.is_request:
            turns.append([])
        if turns:
            turns[-1].append(row)
    return turns


def _doubles_by_turn(conn: Connection, session_id: str) -> list[list[Double]]:
    repeats: dict[int, int] = {}  # of each double, how often its message was stored before
    by_turn = []
    previous_id = None
    for request, *replies in _turns(_live_rows(conn, session_id)):
        follows_its_twin = request.twin == previous_id
        previous_id = replies[-1].id if replies else request.id
        if request.twin is None:
            continue
        request_repeats = repeats.get(request.twin, 0) + 1
        if request_repeats > _MOST_REPEATS:
            return []
        doubled = []
        for reply in replies:
            if reply.twin is None or reply.twin < request.twin:
                continue
            if repeats.get(reply.twin, 0) < request_repeats:
                repeats[reply.id] = repeats.get(reply.twin, 0) + 1
                doubled.append(reply)
        if any(_has_more_reasoning(conn, reply) for reply in doubled):
            continue  # the whole turn stays, so that no reply is left without its request
        # The same words with another answer were said again.
        if follows_its_twin or doubled[:1] == replies[:1]:
            repeats[request.id] = request_repeats
            by_turn.append([Double(row.id, row.bytes) for row in (request, *doubled)])
    return by_turn


async def find_doubles(
    db: Database, live_rows: dict[str, int], begun: Collection[str] = ()
) -> dict[str, list[Double]]:
    """`live_rows` has the sessions to look at, with their number of live rows.

    Those in `begun` have lost doubles to an earlier run, so even a few more count.
    """
    by_session: dict[str, list[Double]] = {}
    ids = [session_id for session_id, count in live_rows.items() if count > 1]

    def look_at(conn: Connection, start: int, size: int) -> tuple[None, int | None]:
        for session_id in ids[start : start + size]:
            doubles = [row for turn in _doubles_by_turn(conn, session_id) for row in turn]
            is_usual = len(doubles) >= _USUAL_SHARE * live_rows[session_id]
            if doubles and (is_usual or session_id in begun):
                by_session[session_id] = doubles
        return None, start + size if start + size < len(ids) else None

    async for _ in db.in_chunks(look_at, 0):
        pass
    return by_session


def remove(
    conn: Connection, undo: UndoWriter, session_id: str, ids: Collection[int]
) -> Iterator[Change]:
    """A turn at a time and from the end, so that after a stop the rest is still recognised."""
    turns = [turn for turn in _doubles_by_turn(conn, session_id) if turn[0].id in ids]
    for turn in reversed(turns):
        part = [rows.fetch(conn, double.id) for double in turn if double.id in ids]
        removed = len(part)
        deletion.delete_part(conn, undo, session_id, [row for row in part if row])
        yield Change(removed, is_last=turn is turns[0])
