"""What must still be true of a session when a transaction begins."""

from collections.abc import Sequence
from dataclasses import dataclass

from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.sessions import Session
from hermes_tui.store.tables.signature import Signature, signature


@dataclass(frozen=True, slots=True)
class Guard:
    """Its sessions must not be in use. `while_open` relaxes that; the other fields add to it."""

    session_ids: tuple[str, ...] = ()
    while_open: WhileOpen = WhileOpen.NEVER
    previewed: tuple[Session, ...] = ()  # these must be as the user saw them
    rows: Signature | None = None  # the one session must have exactly these rows

    @classmethod
    def as_previewed(cls, chosen: Sequence[Session]) -> "Guard":
        return cls(tuple(session.id for session in chosen), previewed=tuple(chosen))

    def objection(self, conn: Connection, in_use: InUse, written_to: set[str]) -> str | None:
        """Why the edit must be skipped, or None.

        `written_to` are the sessions that have gained a row since the preview.
        """
        fresh = sessions.by_id(conn, self.session_ids) if self.session_ids else {}
        for session_id in self.session_ids:
            session = fresh.get(session_id)
            reason = in_use.busy.get(session_id)
            if session is not None:
                reason = in_use.reason(session, self.while_open)
            if reason:
                return reason
        for then in self.previewed:
            now = fresh.get(then.id)
            if now is not None and (then.id in written_to or _has_changed(then, now)):
                return "Hermes changed it after the preview"
        if self.rows is not None and signature(conn, self.session_ids[0]) != self.rows:
            return "Hermes wrote to it meanwhile"
        return None


def _has_changed(then: Session, now: Session) -> bool:
    resumed = then.ended and (not now.ended or now.ended_at != then.ended_at)
    flagged = (now.pinned and not then.pinned) or now.archived != then.archived
    # Only a later time counts: our own delete takes the newest rows away.
    active = (now.last_active or 0) > max(then.last_active or 0, now.started_at or 0)
    return resumed or flagged or active
