"""Reclaim: delete the redundant rows, and return their space."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from hermes_tui.errors import CheckFailedError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, flag, no_undo_flag, no_vacuum_flag, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.shrink.optimize import finishing
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.copies import mending, removal
from hermes_tui.store.copies.copy_map import Restamps
from hermes_tui.store.copies.mending import MendCounts
from hermes_tui.store.hermes.tables import DISPLAY_TRIGGERS
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.units import counted, format_bytes

_REBUILD_FROM = (
    0.1  # the share of bytes deleted from which rebuilding the indexes beats updating them
)
_UNDO_BYTES_PER_COPY, _UNDO_BYTES_PER_RESTAMP = 14, 45


@dataclass(frozen=True)
class RemoveCopies(Step):
    session_ids: tuple[str, ...]
    exact: bool
    work: int
    share_of_bytes: float
    deletes_from = ("messages",)

    async def run(self, writer: Writer) -> None:
        if await self._rebuild_pays(writer):
            with suppress(
                CheckFailedError
            ):  # the careful way below finds the session, and spares only that one
                return await self._remove_and_rebuild(writer)
        writer.progress.begin("Deleting copies", self.work)
        for session_id in self.session_ids:
            try:
                await self._remove(writer, session_id)
            except CheckFailedError as error:
                writer.outcome.failed_checks.append(f"{session_id}: {error}")
                writer.outcome.skipped.append(Skip(session_id, f"rolled back: {error}"))
        return None

    async def _rebuild_pays(self, writer: Writer) -> bool:
        if not writer.alone or self.share_of_bytes <= _REBUILD_FROM:
            return False
        store = writer.home.store.resolve()
        whole_file_journaled = disk_space.needs(
            [(store.parent, vacuum.stored_bytes(store))], alone=True
        )
        return not disk_space.blockers(whole_file_journaled) and await writer.read(fts.can_rebuild)

    async def _remove_and_rebuild(self, writer: Writer) -> None:
        """Without the triggers, and all in one transaction, so that they are never missing."""
        writer.progress.begin("Deleting copies", self.work)
        await writer.run_alone(vacuum.skip_zeroing)
        async with writer.one_transaction():
            triggers = await writer.run_alone(fts.drop_triggers, *DISPLAY_TRIGGERS)
            for session_id in self.session_ids:
                await self._remove(writer, session_id)
            await writer.run_alone(
                fts.rebuild_all, await writer.read(trigrams.forms), writer.progress
            )
            await writer.run_alone(fts.run_all, triggers)

    async def _remove(self, writer: Writer, session_id: str) -> None:
        copy_map = await writer.copy_map(session_id, exact=self.exact)
        guard = Guard((session_id,), WhileOpen.BETWEEN_TURNS, rows=copy_map.signature())
        changes = partial(removal.remove_copies, copy_map=copy_map)
        await writer.apply(
            [Edit(changes, guard, if_cut_short="gave way ({}); run it again for the rest")]
        )


@dataclass(frozen=True)
class Reclaim(Job):
    """Delete redundant copies and return their space. Loses no message."""

    name = "reclaim"
    title = "Reclaim"
    brief = "Delete the copies that prune left"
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
        named = await inspection.store.find(self.names)
        space = await inspection.space(copies=True, exact=self.exact)
        survey, in_use = space.survey, await inspection.in_use()
        items, skipped, restamps = [], [], []
        for session in named or space.sessions:
            copies, restamped = survey.usage(session.id).redundant, survey.restamps.get(session.id)
            if restamped and restamped.doubtful and not (copies.rows or restamped.rows):
                restamps.append(restamped)
            elif copies.rows or restamped:
                if reason := in_use.reason(session, WhileOpen.BETWEEN_TURNS):
                    skipped.append(Skip(session.id, reason, copies.bytes))
                    continue
                items.append(Item(session.id, session.label, *copies))
                restamps += [restamped] if restamped else []
        restamped = Restamps(*map(sum, zip(*restamps, strict=True)))
        proposal = Proposal(
            f"No redundant rows{' can be deleted now' if skipped else ''}.",
            skipped=tuple(skipped),
            notes=tuple(_doubts(restamped)),
            details={"mended": restamped.mended, "undecided": restamped.doubtful},
            counts=(MendCounts(),),
        )
        if not items:
            return await finishing(proposal, inspection, no_vacuum=self.no_vacuum)

        chosen = tuple(item.id for item in largest_first(items))
        copies = survey.total(chosen).redundant
        size_after, gain = await space.estimate(reclaimed=chosen)
        share = copies.bytes / max(survey.total().bytes, 1)
        undo_bytes = (
            4096 + copies.rows * _UNDO_BYTES_PER_COPY + restamped.rows * _UNDO_BYTES_PER_RESTAMP
        )
        mended_sessions = sum(bool(one.rows) for one in restamps)
        whose = "this session" if len(items) == 1 else f"{mended_sessions:,} of these sessions"
        history = await self._history_change(inspection, restamped, whose)
        return replace(
            proposal,
            summary=f"{counted(copies.rows, 'row')} in {counted(len(items), 'session')} are copies of rows that stay. "
            f"Deleting them frees about {format_bytes(gain)}, index entries and unused pages included.{history}",
            question=f"Delete {counted(copies.rows, 'redundant row')}?"
            if copies.rows
            else "Mend the timestamps?",
            steps=(
                RemoveCopies(chosen, self.exact, copies.rows + restamped.rows, share),
                ReturnSpace(size_after, self.no_vacuum),
            ),
            report=_report,
            rows=copies.rows,
            gain=gain,
            undo_bytes=0 if self.no_undo else undo_bytes,
            items=largest_first(items),
            notes=(_what_changes(restamped), *proposal.notes),
        )

    @staticmethod
    async def _history_change(inspection: Inspection, restamped: Restamps, whose: str) -> str:
        if (
            restamped.history_before == restamped.history_after
            or not (await inspection.store.features()).shows_archived
        ):
            return ""
        return (
            f" Hermes's history of {whose} goes from {restamped.history_before:,} messages "
            f"to {restamped.history_after:,}, each shown once."
        )


def _what_changes(restamped: Restamps) -> str:
    if not restamped.rows:
        return "No live row is touched, and Hermes shows the same history afterwards."
    return (
        f"The gateway stored copies under new timestamps. Of those, {restamped.mended:,} stay and get their first "
        "timestamp back. What the model is sent does not change."
    )


def _doubts(restamped: Restamps) -> Iterator[str]:
    if restamped.doubtful:
        yield (
            f"Staying: {counted(restamped.doubtful, 'row')} with the words of an earlier message, in a place that does "
            "not prove a copy. The agent may really have said them again."
        )


def _report(outcome: Outcome) -> str:
    mended = outcome.counts(MendCounts).mended
    if not (outcome.rows or mended):
        return "No copy could be removed now."
    also = (
        f", and gave {counted(mended, 'row')} back the first timestamp of their message"
        if mended
        else ""
    )
    return f"Deleted {counted(outcome.rows, 'redundant row')}{also}."
