"""Reclaim: remove the copies of messages, and return their space."""

import asyncio
import heapq
from dataclasses import dataclass, field, replace
from functools import partial

from hermes_tui.errors import CheckFailedError
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, flag, no_undo_flag, no_vacuum_flag, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first
from hermes_tui.jobs.engine.rebuilding import can_rebuild_afterwards, rebuilding_afterwards
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.shrink.optimize import finishing
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.copies import mending, removal
from hermes_tui.store.copies.copy_map import Restamps
from hermes_tui.store.copies.mending import MendCounts
from hermes_tui.store.copies.near_copies import columns_in_the_way
from hermes_tui.store.hermes.tables import DISPLAY_TRIGGERS
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_bytes

# The share of all bytes from which rebuilding the indexes is quicker than updating them.
_REBUILD_FROM = 0.1
_UNDO_BYTES_AT_LEAST = 4096
_UNDO_BYTES_PER_COPY = 14
_UNDO_BYTES_PER_RESTAMP = 45
_SESSIONS_PROBED = 5


@dataclass(frozen=True)
class RemoveCopies(Step):
    session_ids: tuple[str, ...]
    exact: bool
    work: int
    share_of_bytes: float
    deletes_from = ("messages",)
    leaves_signs = True

    async def run(self, writer: Writer) -> None:
        if self.share_of_bytes > _REBUILD_FROM and await can_rebuild_afterwards(writer):
            try:
                await self._remove_and_rebuild(writer)
                return
            except CheckFailedError:
                pass  # the careful way finds the session, and spares only that one
        await self._remove_carefully(writer)

    async def _remove_carefully(self, writer: Writer) -> None:
        writer.progress.begin("Removing copies", self.work)
        for session_id in self.session_ids:
            try:
                await self._remove(writer, session_id)
            except CheckFailedError as error:
                writer.outcome.failed_checks.append(f"{session_id}: {error}")
                writer.outcome.skipped.append(Skip(session_id, f"rolled back: {error}"))

    async def _remove_and_rebuild(self, writer: Writer) -> None:
        writer.progress.begin("Removing copies", self.work)
        await writer.run_alone(vacuum.skip_zeroing)
        async with rebuilding_afterwards(writer, *DISPLAY_TRIGGERS):
            for session_id in self.session_ids:
                await self._remove(writer, session_id)

    async def _remove(self, writer: Writer, session_id: str) -> None:
        copy_map = await writer.copy_map(session_id, exact=self.exact)
        guard = Guard((session_id,), WhileOpen.BETWEEN_TURNS, rows=copy_map.signature())
        changes = partial(removal.remove_copies, copy_map=copy_map)
        await writer.apply(
            [Edit(changes, guard, if_cut_short="gave way ({}); run it again for the rest")]
        )


@dataclass
class _Choice:
    items: list[Item] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    restamps: list[Restamps] = field(default_factory=list)

    @property
    def restamped(self) -> Restamps:
        """The figures of all sessions together."""
        return Restamps(*map(sum, zip(*self.restamps, strict=True)))


@dataclass(frozen=True)
class Reclaim(Job):
    """Remove the copies of messages, and return their space. Loses no message."""

    name = "reclaim"
    title = "Reclaim"
    brief = "Remove the copies that prunes have left"
    for_all_profiles = True
    undo_handlers = {removal.KIND: removal.restore, mending.KIND: mending.restore}
    undo_holds = UndoHolds.SPARE_ROWS
    undo_while_open = WhileOpen.BETWEEN_TURNS

    names: tuple[str, ...] = session_ids()
    exact: bool = flag("Leave the copies that the gateway stored under new timestamps.")
    no_undo: bool = no_undo_flag()
    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore("Remove copies of messages", cls())

    async def propose(self, inspection: Inspection) -> Proposal:
        space = await inspection.space(exact=self.exact)
        choice = await self._choose(inspection, space)
        restamped = choice.restamped
        obstacle = await _unknown_columns_note(inspection, space)
        idle = Proposal(
            "No copies can be removed now." if choice.skipped else "No copies to remove.",
            skipped=tuple(choice.skipped),
            notes=_doubtful_notes(restamped),
            warnings=(obstacle,) if obstacle else (),
            details={"mended": restamped.mended, "undecided": restamped.doubtful},
            counts=(MendCounts(),),
        )
        if not choice.items:
            if obstacle:
                idle = replace(idle, summary=f"{idle.summary} {obstacle}", warnings=())
            return await finishing(idle, inspection, no_vacuum=self.no_vacuum)

        items = largest_first(choice.items)
        chosen = tuple(item.id for item in items)
        copies = space.survey.total(chosen).redundant
        size_after, gain = await space.estimate(reclaimed=chosen)
        sessions = counted(len(items), "session")
        if copies.rows:
            what = counted(copies.rows, "copy", "copies")
            # The unused pages, which go too, are not credited to the copies.
            freed = format_bytes(await asyncio.to_thread(space.share, reclaimed=chosen))
            summary = f"Removing {what} from {sessions} frees {freed} and loses nothing."
            question = f"Remove {what}?"
        else:
            summary = f"In {sessions}, Hermes shows messages twice, under different timestamps."
            question = "Mend the timestamps?"

        undo_bytes = _UNDO_BYTES_AT_LEAST + copies.rows * _UNDO_BYTES_PER_COPY
        undo_bytes += restamped.rows * _UNDO_BYTES_PER_RESTAMP
        share_of_bytes = copies.bytes / max(space.usage.bytes, 1)
        shows_archived = (await inspection.store.features()).shows_archived
        return replace(
            idle,
            summary=summary,
            question=question,
            steps=(
                RemoveCopies(chosen, self.exact, copies.rows + restamped.rows, share_of_bytes),
                ReturnSpace(size_after, self.no_vacuum),
            ),
            report=_report,
            rows=copies.rows,
            gain=gain,
            undo_bytes=0 if self.no_undo else undo_bytes,
            items=items,
            notes=(*_what_changes(choice, shows_archived=shows_archived), *idle.notes),
        )

    async def _choose(self, inspection: Inspection, space: Space) -> _Choice:
        """The sizes only say which sessions to visit. The run finds the copies again."""
        sessions = await inspection.store.find(self.names) or space.sessions
        in_use = await inspection.in_use()
        restamps_by_session = space.survey.records.restamps()
        choice = _Choice()
        for session in sessions:
            usage = space.survey.usage(session.id)
            restamps = restamps_by_session.get(session.id)
            if usage.has_copies or (restamps and restamps.rows):
                reason = in_use.reason(session, WhileOpen.BETWEEN_TURNS)
                if reason:
                    choice.skipped.append(Skip(session.id, reason, usage.redundant.bytes))
                    continue
                choice.items.append(Item(session.id, session.label, *usage.redundant))
            if restamps:
                choice.restamps.append(restamps)
        return choice


def _what_changes(choice: _Choice, *, shows_archived: bool) -> list[str]:
    restamped = choice.restamped
    if not restamped.rows:
        return ["No live row is touched, and Hermes shows the same history afterwards."]
    notes = [
        f"The gateway stored copies under new timestamps. Of those, {restamped.mended:,} stay and "
        "get their first timestamp back. What the model is sent does not change."
    ]
    repeats = restamped.history_before - restamped.history_after
    if repeats and shows_archived:
        sessions = counted(sum(bool(restamps.rows) for restamps in choice.restamps), "session")
        notes.append(
            f"Hermes's history of {sessions} has {counted(repeats, 'repeat')} now. "
            f"Afterwards it shows each of the {restamped.history_after:,} messages once."
        )
    return notes


def _doubtful_notes(restamped: Restamps) -> tuple[str, ...]:
    if not restamped.doubtful:
        return ()
    note = (
        f"Staying: {counted(restamped.doubtful, 'row')} with the words of an earlier message, in "
        "a place that does not prove a copy. The agent may really have said them again."
    )
    return (note,)


async def _unknown_columns_note(inspection: Inspection, space: Space) -> str:
    if not (await inspection.store.features()).unknown_columns:
        return ""
    sizes = space.survey
    likeliest = heapq.nlargest(
        _SESSIONS_PROBED, list(sizes.usages), key=lambda name: sizes.usage(name).parts()["archived"]
    )
    columns = await inspection.store.read(columns_in_the_way, likeliest)
    if not columns:
        return ""
    return (
        f"Rows that are otherwise the same differ in the column {one_line(', '.join(columns))}, "
        "which hermes-tui does not know, so they do not count as copies."
    )


def _report(outcome: Outcome) -> str:
    mended = outcome.counts(MendCounts).mended
    removed = f"Removed {counted(outcome.rows, 'copy', 'copies')}"
    if mended:
        return f"{removed}, and gave {counted(mended, 'row')} their first timestamp back."
    if outcome.rows:
        return f"{removed}."
    return "No copy could be removed now."
