"""When a delete or an archive may take a session that never ended."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.job import flag
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import DAY

_LONG_IDLE_DAYS = 7


def include_open_flag() -> Any:
    return flag(
        f"Let filters match sessions that never ended, once idle for {_LONG_IDLE_DAYS} days."
    )


@dataclass(frozen=True)
class OpenSessions:
    selection: Selection
    include_open: bool
    now: float = field(default_factory=time.time)  # so that a run judges as its preview did

    def objection(self, session: Session) -> str | None:
        """An id chooses an open session. A filter does so only if it has been abandoned."""
        if self.selection.names or session.ended or self._is_abandoned(session):
            return None
        if self.include_open:
            return f"open: it never ended, and was active in the last {_LONG_IDLE_DAYS} days"
        return "open: it never ended"

    def why_in_use(self, session: Session, in_use: InUse) -> str | None:
        return in_use.reason(session, self._while_open([session]))

    def guard(self, parts: Sequence[Session]) -> Guard:
        return replace(Guard.as_previewed(parts), while_open=self._while_open(parts))

    def _while_open(self, parts: Sequence[Session]) -> WhileOpen:
        if any(map(self._is_abandoned, parts)):
            return WhileOpen.ALWAYS
        return WhileOpen.NEVER

    def _is_abandoned(self, session: Session) -> bool:
        if not self.include_open or session.ended or not session.last_active:
            return False
        return session.last_active < self.now - _LONG_IDLE_DAYS * DAY
