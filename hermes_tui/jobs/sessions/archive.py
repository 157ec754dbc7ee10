"""Archive and unarchive: hide sessions from Hermes's lists, or show them again."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, flag, ids_and_filters
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import EditSessions
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.changes.change import SessionCounts, Skip
from hermes_tui.store.sizes.scan import Scan
from hermes_tui.store.tables import session_flags
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted


@dataclass(frozen=True)
class _SetArchived(Job):
    archives: ClassVar[bool]
    for_all_profiles = True

    selection: Selection = ids_and_filters()

    def _objection(self, session: Session, chain: list[Session], lineage: Lineage) -> str | None:
        """Being pinned or open is no reason to stay hidden."""
        return None

    async def propose(self, inspection: Inspection) -> Proposal:
        if "archived" not in (await inspection.store.features()).session_columns:
            raise RefusedError(
                "This store is from a Hermes that cannot archive sessions.", "Run `hermes update`."
            )
        named = await inspection.store.find(self.selection.names)
        scan = Scan(inspection.home.store, inspection.progress)
        await scan.run(copies=False)
        lineage, in_use = Lineage(await inspection.store.sessions()), await inspection.in_use()
        tips = [
            s
            for s in lineage.sessions.values()
            if s.end_reason != "compression" and s.archived != self.archives
        ]
        choice = self.selection.choose(named or tips, scan.size)
        skipped = list(choice.skips(scan.size))
        items: dict[str, Item] = {}
        edits = []
        for session in choice.chosen:
            chain = [
                part
                for part in lineage.chain(session)
                if part.archived != self.archives and part.id not in items
            ]
            reasons = [self._objection(session, chain, lineage), *map(in_use.reason, chain)]
            if reason := next(filter(None, reasons), None):
                skipped.append(Skip(session.id, reason, scan.size(session.id)))
            elif chain:
                items |= {
                    part.id: Item(part.id, part.label, *scan.usage(part.id).total) for part in chain
                }
                changes = partial(
                    session_flags.set_archived,
                    ids=[part.id for part in chain],
                    archived=self.archives,
                )
                edits.append(Edit(changes, Guard.as_previewed(chain[::-1])))
        if not items:
            return Proposal(
                f"No session to {self.name}.", skipped=tuple(skipped), details={"sessions": 0}
            )
        verb, effect = self.name.capitalize(), "hidden from" if self.archives else "shown again in"
        return Proposal(
            f"{counted(len(items), 'session')} will be {effect} Hermes's lists. This frees 0 bytes.",
            f"{verb} {name_or_count([item.label for item in items.values()])}?",
            steps=(EditSessions(self.title, tuple(edits), len(edits)),),
            report=lambda outcome: (
                f"{verb}d {counted(outcome.counts(SessionCounts).sessions, 'session')}."
            ),
            items=largest_first(items.values()),
            skipped=tuple(skipped),
            notes=("Nothing is deleted. The flag applies to whole compression chains.",),
            details={"sessions": len(items)},
            counts=(SessionCounts(),),
        )


@dataclass(frozen=True)
class Archive(_SetArchived):
    """Hide sessions from Hermes's lists. Frees nothing."""

    name = "archive"
    title = "Archive sessions"
    brief = "Hide them from Hermes's lists; frees nothing"
    archives = True

    include_pinned: bool = flag("Do not skip pinned sessions.")

    def _objection(self, session: Session, chain: list[Session], lineage: Lineage) -> str | None:
        if not self.include_pinned and (
            lineage.is_pinned(session) or any(part.pinned for part in chain)
        ):
            return "pinned"
        return self.selection.never_ended(session)


@dataclass(frozen=True)
class Unarchive(_SetArchived):
    """Show archived sessions in Hermes's lists again."""

    name = "unarchive"
    title = "Unarchive sessions"
    brief = "Show them in Hermes's lists again"
    archives = False
