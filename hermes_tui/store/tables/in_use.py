"""Which sessions a running Hermes may be working on."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.sessions import Session


@dataclass(frozen=True)
class InUse:
    busy: dict[str, str]
    store_is_held: bool

    @classmethod
    def read(cls, conn: Connection, registered: Collection[str], *, store_is_held: bool) -> "InUse":
        """Inside a write transaction the answer holds until the commit. `registered` is Hermes's list of open ones."""
        busy = dict.fromkeys(registered, "in use: Hermes has it open")
        now = (time.time(),)
        if "session_turn_leases" in conn.features.schema:
            # A lease is kept under the first session of a compression chain, and covers all of it.
            leased = """
                WITH RECURSIVE chain(id) AS (
                    SELECT conversation_id FROM session_turn_leases WHERE expires_at > ?
                    UNION SELECT child.id FROM chain
                    JOIN sessions parent ON parent.id = chain.id AND parent.end_reason = 'compression'
                    JOIN sessions child ON child.parent_session_id = parent.id)
                SELECT id FROM chain"""
            busy |= {found: "in use: a turn holds its lease" for (found,) in conn.all(leased, now)}
        if "compression_locks" in conn.features.schema:
            locked = conn.all("SELECT session_id FROM compression_locks WHERE expires_at > ?", now)
            busy |= {found: "in use: it has a compression lock" for (found,) in locked}
        return cls(busy, store_is_held)

    def reason(self, session: Session) -> str | None:
        # An idle Hermes holds no lease, but still has the transcript in memory.
        maybe = "in use: still open, and Hermes is running" if self.store_is_held and not session.ended else None
        return self.busy.get(session.id, maybe)
