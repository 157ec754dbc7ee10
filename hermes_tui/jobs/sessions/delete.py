"""Delete sessions, with their delegates, their prompts and their transcript files."""

import asyncio
import math
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.home.files import bytes_under, transcripts_by_session
from hermes_tui.jobs.engine.guard import Guard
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
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.sessions.selection import KEEP_LAST, Choice, Selection
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.deleting import deletion, undeletion
from hermes_tui.store.deleting.deletion import DeleteCounts
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.restoring.discarding import look_at_our_files
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite.vacuum import change_mark
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import DAY, counted, format_bytes

_LONG_IDLE_DAYS = 7
_UNDO_SHARE = 0.4  # of the bytes, once compressed
_UNDO_BYTES_PER_SESSION = 500


@dataclass(frozen=True)
class DeleteSessions(Step):
    key: list[object]  # what tells this delete from others, when it is run again
    conversations: tuple[tuple[Session, ...], ...]
    edit_for: Callable[
        [Sequence[Session]], Edit
    ]  # not called for a preview, which may be of 50,000 sessions
    files: Mapping[str, list[Path]]  # by session
    gone_earlier: frozenset[
        str
    ]  # deleted by a run that was interrupted, whose undo file has their files
    work: int

    async def run(self, writer: Writer) -> None:
        ids = [session.id for parts in self.conversations for session in parts]
        unfinished.remember(writer.home, self.key, [*ids, *self.gone_earlier])
        as_packed = {path: change_mark(path) for paths in self.files.values() for path in paths}
        writer.progress.begin("Packing transcript files", len(as_packed))
        for session_id in ids:
            for path in self.files.get(session_id, []):
                with suppress(FileNotFoundError):
                    await writer.save_file(f"{session_id}/{path.name}", path)
                writer.progress.done += 1
        writer.progress.begin("Deleting", self.work)
        await writer.apply(map(self.edit_for, self.conversations))
        for session_id in (*self.gone_earlier, *writer.outcome.counts(DeleteCounts).deleted):
            for path in self.files.get(session_id, []):
                if (
                    change_mark(path) == as_packed[path]
                ):  # else it holds something that the undo file lacks
                    path.unlink(missing_ok=True)


@dataclass(frozen=True)
class ForgetUnfinished(Step):
    notes: Sequence[str] = ()  # for the receipt

    async def run(self, writer: Writer) -> None:
        unfinished.forget(writer.home)
        writer.outcome.notes += self.notes


@dataclass(frozen=True)
class Delete(Job):
    """Delete sessions by id or by filter, keeping them in an undo file.

    For example: hermes-tui sessions delete --source cron --older-than 30d --dry-run
    """

    name = "delete"
    title = "Delete sessions"
    brief = "By age, source, title or size; can be undone"
    for_all_profiles = True
    undo_handlers = undeletion.HANDLERS
    undo_holds = UndoHolds.DELETED_SESSIONS
    undo_while_open = (
        WhileOpen.ALWAYS
    )  # a session that undo brings back may well be open, but nobody holds it

    selection: Selection = ids_and_filters()
    include_pinned: bool = flag("Do not skip pinned sessions.")
    include_archived: bool = flag("Let filters match archived sessions too.")
    include_open: bool = flag(
        f"Let filters match sessions that never ended, once idle for {_LONG_IDLE_DAYS} days."
    )
    no_undo: bool = no_undo_flag()
    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore(
            "Keep the last 20 runs of a scheduled job",
            cls(Selection(filters={KEEP_LAST: "20"})),
            loses="older runs, with undo",
        )

    async def propose(self, inspection: Inspection) -> Proposal:
        key = [
            list(self.selection.names),
            dict(self.selection.filters),
            self.include_pinned,
            self.include_archived,
        ]
        key += ["open"] * self.include_open
        earlier = unfinished.recall(inspection.home, key)
        names = [
            name
            for name in self.selection.names
            if not any(known.startswith(name) for known in earlier.ids)
        ]
        named = await inspection.store.find(names)
        space = await inspection.space()
        lineage = Lineage(space.sessions)
        choice = await self._choose(inspection, space, lineage, named, earlier)
        doomed = lineage.with_delegates(choice.chosen)
        skipped = choice.skips(space.survey.size, but=doomed)
        if not doomed and not earlier.ids:
            blockers = tuple(map(_refusal, skipped[:1])) if self.selection.names else ()
            return Proposal(
                "No session to delete.", skipped=skipped, blockers=blockers, details={"sessions": 0}
            )

        ids = [session.id for session in doomed]
        gone_earlier = earlier.ids.difference(lineage.sessions)
        files = await asyncio.to_thread(
            transcripts_by_session, inspection.home, lineage.sessions.keys() | earlier.ids
        )
        files = {
            session_id: files[session_id]
            for session_id in (*ids, *gone_earlier)
            if session_id in files
        }
        file_bytes = bytes_under(path for paths in files.values() for path in paths)
        total = space.survey.total(ids).total
        size_after, gain = await space.estimate(deleted=ids)
        conversations = _conversations(doomed, lineage)
        deleting = DeleteSessions(
            key, conversations, self._edit, files, gone_earlier, total.rows + len(ids)
        )
        returning = ReturnSpace(size_after, self.no_vacuum)
        undo_bytes = int((total.bytes + file_bytes) * _UNDO_SHARE) + _UNDO_BYTES_PER_SESSION * len(
            ids
        )
        warnings: tuple[str, ...] = ()
        still_held: list[str] = []
        if self.no_undo:
            our_files = await asyncio.to_thread(look_at_our_files, inspection.home.store)
            still_held = sorted(our_files.with_text.intersection(ids))
            warnings = (_without_undo(still_held),)
        notes = self._notes(bool(earlier.ids), len(doomed) - len(choice.chosen), file_bytes)
        return Proposal(
            f"{counted(len(doomed), 'session')} with {counted(total.rows, 'row')} will be deleted from Hermes. "
            f"That frees about {format_bytes(gain)}.",
            f"Delete {name_or_count([session.label for session in doomed])}?",
            steps=(deleting, returning, ForgetUnfinished(_how_to_discard(still_held))),
            report=partial(_report, still_held=still_held),
            rows=total.rows,
            gain=gain,
            undo_bytes=0 if self.no_undo else undo_bytes,
            items=largest_first(
                Item(s.id, s.label, *space.survey.usage(s.id).total) for s in doomed
            ),
            skipped=skipped,
            notes=(*notes, *_how_to_discard(still_held)),
            warnings=warnings,
            details={"sessions": len(doomed)},
            counts=(DeleteCounts(),),
        )

    async def _choose(
        self,
        inspection: Inspection,
        space: Space,
        lineage: Lineage,
        named: list[Session],
        earlier: unfinished.Note,
    ) -> Choice:
        selection = self.selection
        choice = selection.choose(named if selection.names else space.sessions, space.survey.size)
        # A session that lost rows to the interrupted run may no longer match a filter on its size.
        untouched = (
            s
            for s in space.sessions
            if s.id in earlier.ids and (s.last_active or 0) < earlier.began
        )
        choice.add(filter(selection.matches_title, untouched))
        choice.skip(partial(self._objection, lineage=lineage, in_use=await inspection.in_use()))
        candidates = [session.id for session in lineage.with_delegates(choice.chosen)]
        if protected := await inspection.store.read(deletion.left_to_hermes, candidates):
            choice.skip(partial(_left_to_hermes, protected=protected, lineage=lineage))
        if not selection.names:
            choice.spare_earlier_parts(lineage)
        return choice

    def _objection(self, session: Session, lineage: Lineage, in_use: InUse) -> str | None:
        if not self.include_pinned and lineage.is_pinned(session):
            return "pinned"
        if not self._is_abandoned(session) and (reason := self.selection.never_ended(session)):
            return (
                reason + f", and was active in the last {_LONG_IDLE_DAYS} days" * self.include_open
            )
        if reason := in_use.reason(session, self._while_open([session])):
            return reason
        if session.archived and not (self.selection.names or self.include_archived):
            return "archived session"
        delegates = lineage.delegates(session)
        if not self.include_pinned and any(delegate.pinned for delegate in delegates):
            return "one of its delegates is pinned"
        is_busy = any(
            in_use.reason(delegate, self._while_open([delegate])) for delegate in delegates
        )
        return "one of its delegates is in use" if is_busy else None

    def _is_abandoned(self, session: Session) -> bool:
        is_long_idle = (session.last_active or math.inf) < time.time() - _LONG_IDLE_DAYS * DAY
        return self.include_open and not session.ended and is_long_idle

    def _while_open(self, parts: Sequence[Session]) -> WhileOpen:
        return WhileOpen.ALWAYS if any(map(self._is_abandoned, parts)) else WhileOpen.NEVER

    def _edit(self, parts: Sequence[Session]) -> Edit:
        """One for each conversation, so that all of it stays if Hermes takes up any part."""
        # From the bottom up: run again after a kill, the job finds delegates only through their parent.
        changes = partial(deletion.delete_sessions, ids=[session.id for session in reversed(parts)])
        guard = replace(Guard.as_previewed(parts), while_open=self._while_open(parts))
        cut_short = "left partly deleted ({})" + (
            "" if self.no_undo else "; undo puts the rest back"
        )
        return Edit(changes, guard, whole=True, if_cut_short=cut_short)

    def _notes(self, finishes: bool, delegates: int, file_bytes: int) -> Iterator[str]:
        if finishes:
            yield "This finishes a delete that was interrupted."
        if delegates:
            yield f"That includes {counted(delegates, 'delegate')}, which go with the session that started them."
        if file_bytes:
            yield f"Their transcript files ({format_bytes(file_bytes)}) go too."
        if not self.no_undo:
            yield "The undo file keeps all of it until you discard that, and `sessions restore ID` brings one back."


def _conversations(doomed: list[Session], lineage: Lineage) -> tuple[tuple[Session, ...], ...]:
    """The sessions of each, from the top down."""
    by_origin: dict[str, list[Session]] = defaultdict(list)
    for session in sorted(doomed, key=lambda session: len(lineage.above(session))):
        by_origin[lineage.origin(session).id].append(session)
    return tuple(map(tuple, by_origin.values()))


def _left_to_hermes(session: Session, protected: set[str], lineage: Lineage) -> str | None:
    if any(member.id in protected for member in (session, *lineage.delegates(session))):
        return f"{deletion.PROTECTED}: `hermes sessions delete {shlex.quote(session.id)}`"
    return None


def _refusal(skip: Skip) -> RefusedError:
    hint = "Unpin it, or pass --include-pinned." if "pinned" in skip.reason else ""
    hint = "Try again once Hermes is done with it." if "in use" in skip.reason else hint
    return RefusedError(f"Session {skip.session_id!r} cannot be deleted ({skip.reason}).", hint)


def _without_undo(still_held: list[str]) -> str:
    if not still_held:
        return "Without an undo file, these sessions are gone for good."
    return f"There is no undo, but cold storage still holds some of {_naming(still_held)}."


def _naming(ids: list[str]) -> str:
    return ids[0] if len(ids) == 1 else counted(len(ids), "session")


def _how_to_discard(still_held: list[str]) -> list[str]:
    if not still_held:
        return []
    shown = shlex.quote(still_held[0]) if len(still_held) == 1 else "ID"
    return [f"`hermes-tui cold --discard {shown}` removes what cold storage holds of it."]


def _report(outcome: Outcome, still_held: list[str]) -> str:
    sessions = counted(outcome.counts(DeleteCounts).sessions, "session")
    sentences = [f"Deleted {sessions} and {counted(outcome.rows, 'row')}."]
    if still_held:
        sentences.append(f"Cold storage still holds some of {_naming(still_held)}.")
    return " ".join(sentences)
