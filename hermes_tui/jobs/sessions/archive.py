"""Archive and unarchive: hide sessions from Hermes's lists, or show them again."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, flag, ids_and_filters
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import EditSessions
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.jobs.sessions.open_sessions import OpenSessions, include_open_flag
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.changes.change import SessionCounts, Skip
from hermes_tui.store.hermes.lineage import COMPRESSED
from hermes_tui.store.hermes.tables import BOT_CHAT
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.tables import session_flags
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted


@dataclass(frozen=True)
class _SetArchived(Job):
    archives: ClassVar[bool]
    effect: ClassVar[str]
    question: ClassVar[str]  # these two take the sessions in place of {}
    done: ClassVar[str]
    for_all_profiles = True

    selection: Selection = ids_and_filters()

    @abstractmethod
    def _objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None: ...

    @abstractmethod
    def _guard(self, parts: Sequence[Session]) -> Guard: ...

    def _to_change(self, session: Session, lineage: Lineage) -> list[Session]:
        return session_flags.parts_to_change(lineage.chain(session), archived=self.archives)

    async def propose(self, inspection: Inspection) -> Proposal:
        store = inspection.store
        if not (await store.features()).can_archive:
            raise RefusedError(
                "This store is from a Hermes that cannot archive sessions.", "Run `hermes update`."
            )
        among = await store.find(self.selection.names)
        afresh = self.selection.goes_by_size
        sizes = Survey(store, inspection.progress, afresh=afresh, totals_only=True)
        lineage = Lineage(await sizes.run_and_list())
        if not among:  # a filter goes by the newest part of a conversation
            newest = [part for part in lineage.sessions.values() if part.end_reason != COMPRESSED]
            among = [session for session in newest if self._to_change(session, lineage)]
        choice = self.selection.choose(among, sizes.size, lineage)
        choice.skip(partial(self._objection, lineage=lineage, in_use=await inspection.in_use()))

        items: dict[str, Item] = {}
        edits = []
        for session in choice.chosen:
            parts = [part for part in self._to_change(session, lineage) if part.id not in items]
            if not parts:
                continue
            for part in parts:
                items[part.id] = Item(part.id, part.label, *sizes.usage(part.id).total)
            ids = [part.id for part in lineage.chain(session)]
            changes = partial(session_flags.set_archived, ids=ids, archived=self.archives)
            edits.append(Edit(changes, self._guard(parts[::-1])))
        return self._proposal(list(items.values()), edits, choice.skips(sizes.size))

    def _proposal(
        self, items: list[Item], edits: list[Edit], skipped: tuple[Skip, ...]
    ) -> Proposal:
        details = {"sessions": len(items)}
        if not items:
            return Proposal(f"No session to {self.name}.", skipped=skipped, details=details)
        return Proposal(
            f"{counted(len(items), 'session')} will be {self.effect}.",
            self.question.format(name_or_count([item.label for item in items])),
            steps=(EditSessions(self.title, tuple(edits), len(edits)),),
            report=self._report,
            items=largest_first(items),
            skipped=skipped,
            notes=("Nothing is deleted. The flag applies to whole chains of sessions.",),
            details=details,
            counts=(SessionCounts(),),
        )

    def _report(self, outcome: Outcome) -> str:
        sessions = counted(outcome.counts(SessionCounts).sessions, "session")
        return self.done.format(sessions)


@dataclass(frozen=True)
class Archive(_SetArchived):
    """Hide sessions from Hermes's lists. Frees nothing."""

    name = "archive"
    title = "Hide sessions"
    brief = "Archive them, so that Hermes does not list them; frees nothing"
    archives = True
    effect = "hidden from Hermes's lists, which frees 0 bytes"
    question = "Hide {}?"
    done = "Hid {}."

    include_pinned: bool = flag("Do not skip pinned sessions.")
    include_open: bool = include_open_flag()

    def _objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None:
        chain = lineage.chain(session)
        if not self.include_pinned and any(part.pinned for part in chain):
            return "pinned"
        if not self.selection.names and any(part.title == BOT_CHAT for part in chain):
            return "Hermes's Bot Chat"
        open_sessions = OpenSessions(self.selection, self.include_open)
        reasons = [open_sessions.objection(session)]
        for part in self._to_change(session, lineage):
            reasons.append(open_sessions.why_in_use(part, in_use))
        return next(filter(None, reasons), None)

    def _guard(self, parts: Sequence[Session]) -> Guard:
        return OpenSessions(self.selection, self.include_open).guard(parts)


@dataclass(frozen=True)
class Unarchive(_SetArchived):
    """Show hidden sessions in Hermes's lists again. Clears both of its flags."""

    name = "unarchive"
    title = "Show hidden sessions"
    brief = "Unarchive them, so that Hermes lists them again"
    archives = False
    effect = "shown again in Hermes's lists"
    question = "Show {} again?"
    done = "Brought {} out of hiding."

    def _objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None:
        """Being pinned or open is no reason to stay hidden."""
        parts = self._to_change(session, lineage)
        if not parts:
            reason = lineage.hidden_because(session)
            if reason is None:
                return None
            return f"no flag hides it, but {reason}"
        reasons = (in_use.reason(part, WhileOpen.ALWAYS) for part in parts)
        return next(filter(None, reasons), None)

    def _guard(self, parts: Sequence[Session]) -> Guard:
        return replace(Guard.as_previewed(parts), while_open=WhileOpen.ALWAYS)
