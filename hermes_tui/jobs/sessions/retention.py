"""What Hermes's own sessions.auto_prune would delete next."""

from dataclasses import dataclass

from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.jobs.engine.reports import Item, Skip
from hermes_tui.jobs.sessions.delete import families
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.units import counted, format_bytes


@dataclass(frozen=True)
class Retention:
    enabled: bool
    days: int
    due: list[Item]
    skipped: list[Skip]

    @classmethod
    def of(cls, config: Config, space: Space) -> "Retention":
        return cls.under(bool(config.get(settings.AUTO_PRUNE).value), config.number(settings.RETENTION_DAYS), space)

    @classmethod
    def under(cls, enabled: bool, days: int, space: Space) -> "Retention":
        if days < 0:  # Hermes then skips its maintenance
            return cls(False, days, [], [])
        selection = Selection(filters={"older-than": str(days)}, include_archived=True)
        idle = InUse({}, store_is_held=False)
        grouped, skipped = families(selection, space.sessions, space, idle)
        # Unlike a delete, Hermes's own pass does not take a delegate along with its parent.
        old = selection.choose((s for family in grouped for s in family), Lineage([]), space.survey.size, idle)
        due = [Item(s.id, s.label, *space.survey.usage(s.id).total) for s, reason in old.items() if not reason]
        return cls(enabled, days, sorted(due, key=lambda item: -item.bytes), skipped)

    def __str__(self) -> str:
        due = f"{counted(len(self.due), 'session')} ({format_bytes(sum(item.bytes for item in self.due))})"
        rule = f"ended sessions idle for {counted(self.days, 'day')}"
        if self.enabled:
            return f"Hermes's auto-prune is on: it deletes {rule}, with no undo. Next to go: {due}."
        return f"Hermes's auto-prune is off. Switched on, it would delete {rule}: now {due}."
