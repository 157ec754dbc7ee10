"""Which sessions a running Hermes may be working on."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum

from hermes_tui.store.hermes.tables import UNFINISHED
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.sessions import Session

_MESSAGING_SOURCES = frozenset({
    "telegram", "discord", "slack", "whatsapp", "whatsapp_cloud", "signal", "matrix", "mattermost", "email", "sms",
    "dingtalk", "feishu", "wecom", "wecom_callback", "weixin", "bluebubbles", "qqbot", "yuanbao",
})  # fmt: skip
_STILL_OPEN = "in use: still open, and Hermes is running"


def is_from_gateway(conn: Connection, session_id: str) -> bool:
    return conn.one("SELECT source FROM sessions WHERE id = ?", (session_id,)) in _MESSAGING_SOURCES


class WhileOpen(Enum):
    """When a session that has not ended may be changed beside a running Hermes.

    An idle Hermes holds no lease, but may have the transcript in memory and write it back. The gateway does not: it
    reads the transcript again before each turn.
    """

    NEVER = "never"
    BETWEEN_TURNS = (
        "between the gateway's turns"  # for work that leaves what the model is sent alone
    )
    ALWAYS = "always"


@dataclass(frozen=True)
class InUse:
    busy: dict[str, str] = field(default_factory=dict)  # the reason, by session
    store_is_held: bool = False
    marks_turns: bool = False  # whether this Hermes takes a lease for each turn

    @classmethod
    def read(cls, conn: Connection, registered: Collection[str], *, store_is_held: bool) -> "InUse":
        """Inside a write transaction the answer holds until the commit. `registered` is Hermes's list of open ones."""
        busy = dict.fromkeys(registered, "in use: Hermes has it open")
        features, now = conn.features, (time.time(),)
        if marks_turns := "session_turn_leases" in features.schema:
            # A lease is kept under the first session of a compression chain, and covers all of it.
            leased = """
                WITH RECURSIVE chain(id) AS (
                    SELECT conversation_id FROM session_turn_leases WHERE expires_at > ?
                    UNION SELECT child.id FROM chain
                    JOIN sessions parent ON parent.id = chain.id AND parent.end_reason = 'compression'
                    JOIN sessions child ON child.parent_session_id = parent.id)
                SELECT id FROM chain"""
            busy |= dict.fromkeys(conn.column(leased, now), "in use: a turn holds its lease")
        if "compression_locks" in features.schema:
            locked = conn.column(
                "SELECT session_id FROM compression_locks WHERE expires_at > ?", now
            )
            busy |= dict.fromkeys(locked, "in use: it has a compression lock")
        for ledger, session in features.ledgers.items():
            if features.ledger_has(ledger, "status"):
                waiting = conn.column(
                    f"SELECT {session} FROM {ledger} WHERE status IN {UNFINISHED}"
                )
                busy |= dict.fromkeys(
                    waiting, "in use: Hermes has a turn of it queued or under way"
                )
        return cls(busy, store_is_held, marks_turns)

    def reason(self, session: Session, while_open: WhileOpen = WhileOpen.NEVER) -> str | None:
        if (
            session.id in self.busy
            or session.ended
            or not self.store_is_held
            or while_open is WhileOpen.ALWAYS
        ):
            return self.busy.get(session.id)
        if while_open is WhileOpen.NEVER or session.source not in _MESSAGING_SOURCES:
            return _STILL_OPEN
        return (
            None
            if self.marks_turns
            else f"{_STILL_OPEN}; releases before 0.20 do not show when a turn is over"
        )
