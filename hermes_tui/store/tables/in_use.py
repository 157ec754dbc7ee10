"""Which sessions a running Hermes may be working on."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto

from hermes_tui.store.hermes.tables import COMPRESSION_LOCKS, TURN_LEASES, UNFINISHED
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session

_STILL_OPEN = "in use: still open, and Hermes is running"


def is_from_gateway(conn: Connection, session_id: str) -> bool:
    return any(session.is_chat for session in sessions.by_id(conn, [session_id]).values())


class WhileOpen(Enum):
    """When a session that has not ended may be changed beside a running Hermes.

    An idle Hermes holds no lease, but may have the transcript in memory and write it back. The
    gateway does not: it reads the transcript again before each turn.
    """

    NEVER = auto()
    BETWEEN_TURNS = auto()  # of the gateway; for work that leaves what the model is sent alone
    ALWAYS = auto()


@dataclass(frozen=True)
class InUse:
    busy: dict[str, str] = field(default_factory=dict)  # the reason, by session
    store_is_held: bool = False
    marks_turns: bool = False  # whether this Hermes takes a lease for each turn

    @classmethod
    def read(cls, conn: Connection, registered: Collection[str], *, store_is_held: bool) -> "InUse":
        """Inside a write transaction the answer holds until the commit.

        `registered` is Hermes's own list of open sessions.
        """
        busy = dict.fromkeys(registered, "in use: Hermes has it open")
        for session_id in _with_later_parts(conn, _leased(conn)):
            busy[session_id] = "in use: a turn holds its lease"
        for session_id in _being_compressed(conn):
            busy[session_id] = "in use: it has a compression lock"
        for session_id in _with_later_parts(conn, _with_unfinished_work(conn)):
            busy[session_id] = "in use: Hermes has a turn of it queued or under way"
        return cls(busy, store_is_held, conn.features.marks_turns)

    def reason(self, session: Session, while_open: WhileOpen = WhileOpen.NEVER) -> str | None:
        if session.id in self.busy:
            return self.busy[session.id]
        if session.ended or not self.store_is_held or while_open is WhileOpen.ALWAYS:
            return None
        if while_open is WhileOpen.NEVER or not session.is_chat:
            return _STILL_OPEN
        if not self.marks_turns:
            return f"{_STILL_OPEN}; releases before 0.20 do not show when a turn is over"
        return None


def _leased(conn: Connection) -> list[str]:
    if not conn.features.marks_turns:
        return []
    query = f"SELECT conversation_id FROM {TURN_LEASES} WHERE expires_at > ?"
    return conn.column(query, (time.time(),))


def _being_compressed(conn: Connection) -> list[str]:
    if not conn.features.has_compression_locks:
        return []
    query = f"SELECT session_id FROM {COMPRESSION_LOCKS} WHERE expires_at > ?"
    return conn.column(query, (time.time(),))


def _with_unfinished_work(conn: Connection) -> list[str]:
    """A turn that a current Hermes has admitted, or a worker of its."""
    ids = []
    for ledger, column in conn.features.ledgers.items():
        if conn.features.ledger_has(ledger, "status"):
            query = f"SELECT DISTINCT {column} FROM {ledger} WHERE status IN {UNFINISHED}"
            ids += conn.column(query)
    return ids


def _with_later_parts(conn: Connection, first_parts: list[str]) -> list[str]:
    """Hermes records a turn under the first part of a conversation, whichever part it adds to."""
    ids = list(first_parts)
    for session_id in first_parts:
        lineage = Lineage.around(conn, session_id)
        if session_id in lineage.sessions:
            ids += [part.id for part in lineage.chain(lineage.sessions[session_id])]
    return ids
