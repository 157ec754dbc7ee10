"""The sessions that a conversation came from, and those that came of it."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from hermes_tui.store.hermes.lineage import DELEGATE_MARKER, continues
from hermes_tui.store.reading.tool_calls import Call
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import listed
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session

_GOAL_COMPARED = 200  # characters


class Relation(Enum):
    DELEGATOR = "Delegate of"
    ORIGIN = "Branch of"
    EARLIER_PART = "Continues"
    DELEGATE = "Delegate"
    BRANCH = "Branch"
    LATER_PART = "Goes on in"


class Relative(NamedTuple):
    relation: Relation
    session: Session
    first_request: str = ""  # its start; only for a delegate

    @property
    def is_child(self) -> bool:
        return self.relation in (Relation.DELEGATE, Relation.BRANCH, Relation.LATER_PART)


def relatives_of(conn: Connection, session_ids: Sequence[str]) -> list[Relative]:
    """The parents of these sessions, and then their children, oldest first."""
    own = sessions.by_id(conn, session_ids)
    relatives = []
    for session in own.values():
        parent_id = session.delegate_of or session.parent_id
        if parent_id is None or parent_id in own:
            continue
        for parent in sessions.by_id(conn, [parent_id]).values():
            relatives.append(Relative(_AS_PARENT[_as_child(session, parent)], parent))

    children = sessions.by_id(conn, _child_ids(conn, session_ids)).values()
    for child in sorted(children, key=lambda child: (child.started_at or 0, child.id)):
        owner = own.get(child.delegate_of or "") or own.get(child.parent_id or "")
        if owner is None or child.id in own:
            continue
        relation = _as_child(child, owner)
        request = _first_request(conn, child.id) if relation is Relation.DELEGATE else ""
        relatives.append(Relative(relation, child, request))
    return relatives


_AS_PARENT = {
    Relation.DELEGATE: Relation.DELEGATOR,
    Relation.BRANCH: Relation.ORIGIN,
    Relation.LATER_PART: Relation.EARLIER_PART,
}


def _as_child(child: Session, parent: Session) -> Relation:
    if child.delegate_of is not None:
        return Relation.DELEGATE
    if continues(parent.end_reason, is_fork=child.forked, source=child.source):
        return Relation.LATER_PART
    return Relation.BRANCH


def _child_ids(conn: Connection, session_ids: Sequence[str]) -> list[str]:
    parent = conn.features.session_column("parent_session_id")
    config = conn.features.session_column("model_config")
    delegator = f"""
        CASE WHEN instr({config}, '{DELEGATE_MARKER}') AND json_valid({config})
             THEN json_extract({config}, '$.{DELEGATE_MARKER}') END"""
    query = f"""
        WITH own AS (SELECT value FROM json_each(?))
        SELECT CAST(s.id AS TEXT) FROM sessions s WHERE {parent} IN own OR {delegator} IN own"""
    return conn.column(query, (listed(session_ids),))


def _first_request(conn: Connection, session_id: str) -> str:
    query = f"""
        SELECT substr(CAST(m.content AS TEXT), 1, {_GOAL_COMPARED})
        FROM messages m {conn.features.by_time}
        WHERE m.session_id = ? AND m.role = 'user' ORDER BY m.timestamp, m.id LIMIT 1"""
    return conn.one(query, (session_id,)) or ""


def delegates_of(call: Call, time: float | None, relatives: Sequence[Relative]) -> list[Session]:
    """The sessions that a call started.

    Hermes records no link. But a delegate's first request is its goal, and where a goal was set
    several times, it is the delegate that started nearest to the call.
    """

    def distance(delegate: Session) -> float:
        return abs((delegate.started_at or 0) - (time or 0))

    started: list[Session] = []
    for goal in call.goals:
        opening = goal[:_GOAL_COMPARED].strip()
        candidates = [
            relative.session
            for relative in relatives
            if relative.first_request.strip().startswith(opening)
            and relative.relation is Relation.DELEGATE
            and relative.session not in started
        ]
        if candidates:
            started.append(min(candidates, key=distance))
    return started
