"""What Hermes's own sessions.auto_prune would delete next."""

import time
from dataclasses import dataclass

from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.jobs.engine.proposal import Item, largest_first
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
        return cls.under(
            bool(config.get(settings.AUTO_PRUNE).value), days - min(ahead, max(days, 0)), space
        )

    @classmethod
    def under(cls, enabled: bool, days: int, space: Space) -> "Retention":
        """Unlike a delete, Hermes's own pass does not take a delegate along with its parent."""
        if days < 0:  # Hermes then skips its maintenance
            return cls(False, days)
        selection, lineage = Selection(filters={"older-than": f"{days}d"}), Lineage(space.sessions)

        def objection(session: Session) -> str | None:
            if (
                session.end_reason == _CLOSED_BY_HERMES
                and (session.ended_at or 0) >= time.time() - days * DAY
            ):
                return "Hermes closed it by itself, and counts its age from then"
            return "pinned" if lineage.is_pinned(session) else selection.never_ended(session)

        choice = selection.choose(space.sessions, space.survey.size)
        choice.skip(objection)
        choice.spare_earlier_parts(lineage)
        due = largest_first(
            Item(s.id, s.label, *space.survey.usage(s.id).total) for s in choice.chosen
        )
        return cls(enabled, days, due, choice.skips(space.survey.size))

    def __str__(self) -> str:
        due = f"{counted(len(self.due), 'session')} ({format_bytes(sum(item.bytes for item in self.due))})"
        rule = f"ended sessions idle for {counted(self.days, 'day')}"
        if self.enabled:
            return f"Hermes's auto-prune is on: it deletes {rule}, with no undo. Next to go: {due}."
        return f"Hermes's auto-prune is off. Switched on, it would delete {rule}: now {due}."
