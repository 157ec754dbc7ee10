"""What Hermes's auto-delete (sessions.auto_prune) would take next."""

import time
from dataclasses import dataclass

from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.jobs.engine.proposal import Item, largest_first
from hermes_tui.jobs.sessions.open_sessions import OpenSessions
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import DAY, counted, format_bytes

WARNING_DAYS = 7
_CLOSED_BY_HERMES = "startup_orphan_reap"


@dataclass(frozen=True)
class Retention:
    enabled: bool
    days: int
    due: tuple[Item, ...] = ()
    skipped: tuple[Skip, ...] = ()

    @classmethod
    def of(cls, config: Config, space: Space, ahead: int = 0) -> "Retention":
        """As it will be `ahead` days from now."""
        days = config.number(settings.RETENTION_DAYS)
        if days > 0:
            days = max(days - ahead, 0)
        return cls.under(bool(config.get(settings.AUTO_PRUNE).value), days, space)

    @classmethod
    def under(cls, enabled: bool, days: int, space: Space) -> "Retention":
        """Unlike a delete, Hermes's own pass does not take a delegate along with its parent."""
        if days < 0:  # Hermes then skips its maintenance
            return cls(False, days)
        selection = Selection(filters={"older-than": f"{days}d"})
        open_sessions = OpenSessions(selection, include_open=False)
        lineage = Lineage(space.sessions)
        cutoff = time.time() - days * DAY

        def objection(session: Session) -> str | None:
            if session.end_reason == _CLOSED_BY_HERMES and (session.ended_at or 0) >= cutoff:
                return "Hermes closed it by itself, and counts its age from then"
            if lineage.is_pinned(session):
                return "pinned"
            return open_sessions.objection(session)

        choice = selection.choose(space.sessions, space.survey.size, lineage)
        choice.skip(objection)
        choice.spare_earlier_parts(lineage)
        due = largest_first(
            Item(session.id, session.label, *space.survey.usage(session.id).total)
            for session in choice.chosen
        )
        return cls(enabled, days, due, choice.skips(space.survey.size))

    def __str__(self) -> str:
        size = format_bytes(sum(item.bytes for item in self.due))
        due = f"{counted(len(self.due), 'session')} ({size})"
        rule = f"ended sessions idle for {counted(self.days, 'day')}"
        if self.enabled:
            return (
                f"Hermes's auto-delete is on: it deletes {rule}, with no undo. Next to go: {due}."
            )
        return f"Hermes's auto-delete is off. Switched on, it would delete {rule}: now {due}."
