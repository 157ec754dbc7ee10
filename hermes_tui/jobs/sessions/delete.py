"""Delete sessions, with their delegates, their prompts and their transcript files."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.home.files import bytes_under, transcripts_by_session
from hermes_tui.home.shell import command_line
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import (
    Chore,
    Job,
    flag,
    ids_and_filters,
    no_undo_flag,
    no_vacuum_flag,
)
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.sessions import hand_off, unfinished
from hermes_tui.jobs.sessions.deleting import DeleteSessions, ForgetUnfinished, RememberUnfinished
from hermes_tui.jobs.sessions.open_sessions import OpenSessions, include_open_flag
from hermes_tui.jobs.sessions.selection import KEEP_LAST, Choice, Selection
from hermes_tui.jobs.stray_history.comparing import sessions_with_stray_transcripts
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.deleting import guarded, undeletion
from hermes_tui.store.deleting.deletion import ONLY_HERMES, DeleteCounts
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.restoring.discarding import look_at_our_files
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted, format_bytes

_MOST_COMMANDS_SHOWN = 5
_UNDO_SHARE = 0.4  # of the bytes, once compressed
_UNDO_BYTES_PER_SESSION = 500
_STRAY_TRANSCRIPT = "a transcript file has messages that the store lacks; import those first"


@dataclass
class _Decision:
    """What is deleted, and by whom. Each conversation lists parents before their children."""

    choice: Choice
    ours: list[list[Session]] = field(default_factory=list)
    for_hermes: list[list[Session]] = field(default_factory=list)
    for_the_user: hand_off.LeaveToTheUser | None = None

    @property
    def going(self) -> list[Session]:
        return [session for parts in self.ours + self.for_hermes for session in parts]


@dataclass(frozen=True)
class Delete(Job):
    """Delete sessions by id or by filter, keeping them in an undo file.

    For example: hermes-tui delete --source cron --older-than 30d --dry-run
    """

    name = "delete"
    title = "Delete sessions"
    brief = "By age, source, title or size; can be undone"
    for_all_profiles = True
    undo_handlers = undeletion.HANDLERS
    undo_holds = UndoHolds.DELETED_SESSIONS
    undo_while_open = WhileOpen.ALWAYS  # a session that comes back may be open, but nobody holds it

    selection: Selection = ids_and_filters()
    include_pinned: bool = flag("Do not skip pinned sessions.")
    include_archived: bool = flag("Let filters match sessions that `archive` has hidden, too.")
    include_open: bool = include_open_flag()
    no_undo: bool = no_undo_flag()
    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore(
            "Keep the last 20 runs of a scheduled job",
            cls(Selection(filters={KEEP_LAST: "20"})),
            loses="older runs, with undo",
        )

    @property
    def _key(self) -> list[object]:
        """What tells this delete from others, when it is run again."""
        names = list(self.selection.names)
        filters = dict(self.selection.filters)
        key: list[object] = [names, filters, self.include_pinned, self.include_archived]
        if self.include_open:
            key.append("open")
        return key

    @property
    def _open_sessions(self) -> OpenSessions:
        return OpenSessions(self.selection, self.include_open)

    async def propose(self, inspection: Inspection) -> Proposal:
        earlier = unfinished.recall(inspection.home, self._key)
        names = [name for name in self.selection.names if not earlier.has_id_starting_with(name)]
        named = await inspection.store.find(names)
        space = await inspection.space(afresh=self.selection.goes_by_size)
        decision = await self._decide(inspection, space, named, earlier)
        skipped = decision.choice.skips(space.survey.size, but=decision.going)
        if decision.going or (earlier.ids and not decision.for_the_user):
            return await self._proposal(inspection, decision, earlier, skipped)

        details = {"sessions": 0}
        if decision.for_the_user:
            sentence = decision.for_the_user.sentence
            return Proposal(
                sentence,
                steps=(decision.for_the_user,),
                report=lambda _: "No session was deleted.",
                skipped=skipped,
                details=details,
            )
        blockers = []
        if self.selection.names and skipped:
            blockers.append(_refusal(skipped[0]))
        return Proposal(
            "No session to delete.", skipped=skipped, blockers=tuple(blockers), details=details
        )

    async def _decide(
        self, inspection: Inspection, space: Space, named: list[Session], earlier: unfinished.Note
    ) -> _Decision:
        lineage = Lineage(space.sessions)
        choice = self._choose(space, lineage, named, earlier, await inspection.in_use())
        if self.no_undo and not self.selection.names:
            await _spare_stray_history(inspection, choice, lineage)
        return await self._decide_who_deletes(inspection, choice, lineage)

    def _choose(
        self,
        space: Space,
        lineage: Lineage,
        named: list[Session],
        earlier: unfinished.Note,
        in_use: InUse,
    ) -> Choice:
        selection = self.selection
        among = named if selection.names else space.sessions
        choice = selection.choose(among, space.survey.size, lineage)
        # A session that lost rows to the interrupted run may no longer match a filter on its size.
        begun = [session for session in space.sessions if earlier.was_meant(session)]
        choice.add(session for session in begun if selection.matches_title(session))
        choice.skip(partial(self._objection, lineage=lineage, in_use=in_use))
        if not selection.names:
            choice.spare_earlier_parts(lineage)
        return choice

    def _objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None:
        open_sessions = self._open_sessions
        if not self.include_pinned and lineage.is_pinned(session):
            return "pinned"
        reason = open_sessions.objection(session) or open_sessions.why_in_use(session, in_use)
        if reason:
            return reason
        if not self.selection.names:
            if session.archived and not self.include_archived:
                return "hidden session"
            if session.is_bot_chat:
                return "Hermes's Bot Chat"
        delegates = lineage.delegates(session)
        if not self.include_pinned and any(delegate.pinned for delegate in delegates):
            return "one of its delegates is pinned"
        if any(open_sessions.why_in_use(delegate, in_use) for delegate in delegates):
            return "one of its delegates is in use"
        return None

    async def _decide_who_deletes(
        self, inspection: Inspection, choice: Choice, lineage: Lineage
    ) -> _Decision:
        """Decide who deletes each session: we, Hermes's command, or the user.

        What neither we nor that command can delete is skipped in `choice`.
        """
        going = {session.id: session for session in lineage.with_delegates(choice.chosen)}
        guarded_ids = await inspection.store.read(guarded.left_to_hermes, list(going))
        local = await inspection.store.read(guarded.local_conversations) if guarded_ids else {}
        why_no_command = hand_off.why_impossible(inspection.home) if guarded_ids else None

        decision = _Decision(choice)
        reasons: dict[Session, str] = {}
        for_the_user = []
        for session in _parents_first([going[each] for each in sorted(guarded_ids)], lineage):
            if session.id not in going:  # it went with an earlier one
                continue
            # A guarded delegate holds back the session that started it.
            owners = [above for above in lineage.above(session) if above.id in going]
            topmost = owners[-1] if owners else session
            family = _parents_first(lineage.family(topmost, local), lineage)
            staying = [member for member in family if member.id not in going]
            if staying:
                reason = f"Hermes deletes it only together with {staying[0].id}, which stays"
                reasons |= dict.fromkeys(family, reason)
            elif why_no_command:
                # Sessions with the same reason share one line of the preview.
                name = family[0].id if len(guarded_ids) <= _MOST_COMMANDS_SHOWN else "ID"
                command = hand_off.command_for(inspection.home, name)
                reasons |= dict.fromkeys(family, f"{ONLY_HERMES}: `{command}`")
                for_the_user.append(family[0].id)
            else:
                decision.for_hermes.append(family)
            for member in family:
                going.pop(member.id, None)
        choice.skip(reasons.get)
        decision.ours = _conversations(list(going.values()), lineage)
        if why_no_command and for_the_user:
            decision.for_the_user = hand_off.LeaveToTheUser(tuple(for_the_user), why_no_command)
        return decision

    async def _proposal(
        self,
        inspection: Inspection,
        decision: _Decision,
        earlier: unfinished.Note,
        skipped: tuple[Skip, ...],
    ) -> Proposal:
        space = await inspection.space()
        going = decision.going
        ids = [session.id for session in going]
        stored_ids = [session.id for session in space.sessions]
        gone_earlier = earlier.ids.difference(stored_ids)
        all_files = await asyncio.to_thread(
            transcripts_by_session, inspection.home, [*stored_ids, *earlier.ids]
        )
        # Hermes writes to a transcript what it cannot store, and no undo file has that yet.
        gone_earlier -= {each for each in gone_earlier if earlier.predates(all_files.get(each, []))}
        files = {each: all_files[each] for each in (*ids, *gone_earlier) if each in all_files}
        file_bytes = bytes_under(path for paths in files.values() for path in paths)
        total = space.survey.total(ids).total
        size_after, gain = await space.estimate(deleted=ids)

        warnings = []
        still_held: list[str] = []
        undo_bytes = 0
        if self.no_undo:
            our_files = await asyncio.to_thread(look_at_our_files, inspection.home.store)
            still_held = sorted(our_files.with_text.intersection(ids))
            warnings.append(_without_undo(still_held))
        else:
            undo_bytes = int((total.bytes + file_bytes) * _UNDO_SHARE)
            undo_bytes += _UNDO_BYTES_PER_SESSION * len(ids)
        with_stray_history = await _with_stray_history(inspection, ids, all_files)
        if with_stray_history:
            warnings.append(
                f"The transcript files of {_id_or_count(sorted(with_stray_history))} have "
                "messages that the store lacks, and go too. `hermes-tui import` adds those."
            )
        if decision.for_the_user:
            warnings.append(decision.for_the_user.sentence)

        steps = (
            RememberUnfinished(self._key, [*ids, *gone_earlier]),
            *self._deleting_steps(decision, files, gone_earlier, work=total.rows + len(ids)),
            ReturnSpace(size_after, self.no_vacuum),
            ForgetUnfinished(_how_to_discard(still_held)),
        )
        items = largest_first(
            Item(session.id, session.label, *space.survey.usage(session.id).total)
            for session in going
        )
        notes = self._notes(decision, finishes=bool(earlier.ids), file_bytes=file_bytes)
        return Proposal(
            f"{counted(len(going), 'session')} with {counted(total.rows, 'row')} will be deleted "
            f"from Hermes, which frees about {format_bytes(gain)}.",
            f"Delete {name_or_count([item.label for item in items])}?",
            steps=steps,
            report=partial(_report, still_held=still_held),
            rows=total.rows,
            gain=gain,
            undo_bytes=undo_bytes,
            items=items,
            skipped=skipped,
            notes=(*notes, *_how_to_discard(still_held)),
            warnings=tuple(warnings),
            details={"sessions": len(going)},
            counts=(DeleteCounts(),),
        )

    def _deleting_steps(
        self,
        decision: _Decision,
        files: Mapping[str, list[Path]],
        gone_earlier: frozenset[str],
        work: int,
    ) -> Iterator[Step]:
        if decision.for_the_user:
            yield decision.for_the_user
        open_sessions = self._open_sessions
        yield DeleteSessions(decision.ours, open_sessions, files, gone_earlier, work)
        if decision.for_hermes:
            yield hand_off.HandToHermes(tuple(map(open_sessions.guard, decision.for_hermes)))

    def _notes(self, decision: _Decision, *, finishes: bool, file_bytes: int) -> Iterator[str]:
        if finishes:
            yield "This finishes a delete that was interrupted."
        delegates = len(decision.going) - len(decision.choice.chosen)
        if delegates:
            yield (
                f"That includes {counted(delegates, 'delegate')}, which go with the session that "
                "started them."
            )
        if file_bytes:
            yield f"Their transcript files ({format_bytes(file_bytes)}) go too."
        if decision.for_hermes:
            yield (
                f"Hermes's own command deletes {counted(len(decision.for_hermes), 'conversation')} "
                "of these, which takes a few seconds for each. Hermes never uses their ids again, "
                "so one that is brought back gets a new id."
            )
        if not self.no_undo:
            yield (
                "The undo file keeps all of it until you discard that, "
                "and `hermes-tui restore ID` brings one back."
            )


async def _with_stray_history(
    inspection: Inspection, ids: Sequence[str], all_files: Mapping[str, list[Path]]
) -> set[str]:
    files = {each: all_files[each] for each in ids if each in all_files}
    return await sessions_with_stray_transcripts(
        inspection.home, inspection.store, files, inspection.progress
    )


async def _spare_stray_history(inspection: Inspection, choice: Choice, lineage: Lineage) -> None:
    """A filter sees only the store, in which such a session can even look empty."""
    all_files = await asyncio.to_thread(transcripts_by_session, inspection.home, lineage.sessions)
    ids = [session.id for session in lineage.with_delegates(choice.chosen)]
    stray = await _with_stray_history(inspection, ids, all_files)

    def objection(session: Session) -> str | None:
        if any(member.id in stray for member in (session, *lineage.delegates(session))):
            return _STRAY_TRANSCRIPT
        return None

    if stray:
        choice.skip(objection)
        choice.spare_earlier_parts(lineage)


def _parents_first(members: Sequence[Session], lineage: Lineage) -> list[Session]:
    return sorted(members, key=lambda session: len(lineage.above(session)))


def _conversations(going: list[Session], lineage: Lineage) -> list[list[Session]]:
    by_origin: dict[str, list[Session]] = defaultdict(list)
    for session in _parents_first(going, lineage):
        by_origin[lineage.origin(session).id].append(session)
    return list(by_origin.values())


def _refusal(skip: Skip) -> RefusedError:
    hint = ""
    if "in use" in skip.reason:
        hint = "Try again once Hermes is done with it."
    elif "pinned" in skip.reason:
        hint = "Unpin it, or pass --include-pinned."
    elif "only together" in skip.reason:
        hint = "To delete the whole conversation, name each of its sessions."
    return RefusedError(f"Session {skip.session_id!r} cannot be deleted ({skip.reason}).", hint)


def _without_undo(still_held: list[str]) -> str:
    if not still_held:
        return "Without an undo file, these sessions are gone for good."
    return f"There is no undo, but cold storage still holds some of {_id_or_count(still_held)}."


def _id_or_count(ids: list[str]) -> str:
    return ids[0] if len(ids) == 1 else counted(len(ids), "session")


def _how_to_discard(still_held: list[str]) -> list[str]:
    if not still_held:
        return []
    shown = command_line(still_held[0]) if len(still_held) == 1 else "ID"
    return [f"`hermes-tui cold --discard {shown}` removes what cold storage holds of it."]


def _report(outcome: Outcome, still_held: list[str]) -> str:
    sessions = counted(outcome.counts(DeleteCounts).sessions, "session")
    sentences = [f"Deleted {sessions} and {counted(outcome.rows, 'row')}."]
    if still_held:
        sentences.append(f"Cold storage still holds some of {_id_or_count(still_held)}.")
    return " ".join(sentences)
