"""Slim: move images, reasoning and system prompts out of the rows, into cold storage."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, choice, flag, ids_and_filters, no_vacuum_flag
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Offer, Proposal, largest_first
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.optimize import finishing
from hermes_tui.jobs.shrink.slim_shares import Share, find_shares
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.slimming import moving, prompts, putting_back
from hermes_tui.store.slimming.moving import SlimCounts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.units import counted, format_bytes

_KINDS = ("images", "reasoning", "prompts")
_COLD_BYTES_PER_BYTE = 0.8  # base64 compresses to three quarters, and text further
_COLD_BYTES_PER_ROW = 350
_UNDO_BYTES_AT_LEAST = 4096
_UNDO_BYTES_PER_ROW = 8
_UNDO_BYTES_PER_SESSION = 100
_LIVE_WARNING = (
    "If you resume one of these sessions, the model sees a note in place of each image and none of "
    "its earlier reasoning. Hermes builds a new system prompt, and the first request misses the "
    "prompt cache."
)


@dataclass(frozen=True)
class MoveOut(Step):
    shares: tuple[Share, ...]
    drops_prompts: bool

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        values = _COLD_BYTES_PER_BYTE * sum(share.bytes for share in self.shares)
        entries = _COLD_BYTES_PER_ROW * sum(share.rows for share in self.shares)
        return [(home.our_folder, int(values) + entries)]

    async def run(self, writer: Writer) -> None:
        work = sum(share.rows for share in self.shares)
        work += sum(1 for share in self.shares if share.slimming.prompt)
        writer.progress.begin("Copying to cold storage", work)
        await self._copy(writer)
        writer.progress.begin("Slimming", work)
        await writer.apply(self._edits())

    def _edits(self) -> Iterator[Edit]:
        for share in self.shares:
            yield Edit(partial(moving.take_out, slimming=share.slimming), share.guard())
        if self.drops_prompts:
            yield Edit(moving.drop_unused_prompts)

    async def _copy(self, writer: Writer) -> None:
        with closing(ColdStorage(writer.home.store)) as cold:
            size_before = vacuum.file_bytes(cold.path)
            for share in self.shares:
                for session in share.involved.values():
                    cold.put_session(session.id, session.label, session.last_active)
            await writer.edit_our_files(
                partial(moving.copy_out, cold=cold, slimming=share.slimming)
                for share in self.shares
            )
            await asyncio.to_thread(cold.commit)
            growth = vacuum.file_bytes(cold.path) - size_before
        writer.outcome.counts(SlimCounts).cold_bytes = growth


@dataclass(frozen=True)
class Slim(Job):
    """Move images and reasoning to cold storage, and leave the conversations in place.

    With no ids or filters it takes the whole store. By default it moves only what the model is no
    longer sent.
    """

    name = "slim"
    title = "Slim"
    brief = "Move old images and reasoning to cold storage"
    for_all_profiles = True
    undo_handlers = {moving.KIND: putting_back.restore}
    undo_holds = UndoHolds.SPARE_ROWS
    undo_while_open = WhileOpen.BETWEEN_TURNS

    selection: Selection | None = ids_and_filters(required=False)
    only: str | None = choice("Move only this.", *_KINDS)
    include_live: bool = flag("Also the live rows and system prompts of sessions that have ended.")
    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore(
            "Move images and reasoning to cold storage", cls(), loses="Hermes can't show them"
        )

    async def propose(self, inspection: Inspection) -> Proposal:
        goes_by_size = self.selection is not None and self.selection.goes_by_size
        space = await inspection.space(afresh=goes_by_size)
        shares, skipped = await self._choose(inspection, space)
        drops_prompts = self.include_live and self.only in (None, "prompts")
        offer = None
        if not self.include_live:
            offer = Offer("Live rows too", {"include_live": True})
        # A run that was stopped may have left prompts that no session uses.
        unused_prompts = await inspection.store.read(prompts.unused_prompts)
        if not shares and not (drops_prompts and unused_prompts):
            idle = self._nothing_to_move(skipped, offer)
            return await finishing(idle, inspection, no_vacuum=self.no_vacuum)

        size = sum(share.bytes for share in shares)
        rows = sum(share.rows for share in shares)
        size_after, gain = await space.estimate(without=size + _index_bytes(shares, space))
        undo_bytes = _UNDO_BYTES_AT_LEAST + _UNDO_BYTES_PER_ROW * rows
        undo_bytes += _UNDO_BYTES_PER_SESSION * len(shares)
        sessions = counted(len(shares), "session")
        notes = ["Hermes shows a note for each image, and no reasoning. hermes-tui shows both."]
        warnings = []
        if self.include_live:
            warnings.append(_LIVE_WARNING)
        else:
            notes.append("The model is sent exactly what it was sent before.")
        return Proposal(
            f"Moving {format_bytes(size)} of {self._what_moves()} in {sessions} to cold storage "
            f"frees about {format_bytes(gain)} in the store.",
            f"Slim {sessions}?",
            steps=(MoveOut(tuple(shares), drops_prompts), ReturnSpace(size_after, self.no_vacuum)),
            report=_report,
            rows=rows,
            gain=gain,
            undo_bytes=undo_bytes,
            items=largest_first(map(_item, shares)),
            skipped=tuple(skipped),
            notes=tuple(notes),
            warnings=tuple(warnings),
            offer=offer,
            details=asdict(SlimCounts(moved_bytes=size)),
            counts=(SlimCounts(),),
        )

    async def _choose(self, inspection: Inspection, space: Space) -> tuple[list[Share], list[Skip]]:
        chosen = space.sessions
        not_chosen: list[Skip] = []
        if self.selection:
            named = await inspection.store.find(self.selection.names)
            lineage = Lineage(space.sessions)
            matched = self.selection.choose(named or space.sessions, space.survey.size, lineage)
            chosen = matched.chosen
            not_chosen += matched.skips(space.survey.size)
        kinds = (self.only,) if self.only else _KINDS
        shares, skipped = await find_shares(
            inspection, space, chosen, kinds, include_live=self.include_live
        )
        return shares, not_chosen + skipped

    def _nothing_to_move(self, skipped: list[Skip], offer: Offer | None) -> Proposal:
        notes = []
        if not self.include_live:
            notes.append("--include-live also moves what ended sessions would send on a resume.")
        return Proposal(
            "Nothing to move.",
            skipped=tuple(skipped),
            notes=tuple(notes),
            offer=offer,
            details=asdict(SlimCounts()),
        )

    def _what_moves(self) -> str:
        if self.only:
            return self.only
        if self.include_live:
            return "images, reasoning and prompts"
        return "images and reasoning"


def _index_bytes(shares: list[Share], space: Space) -> int:
    """What the images that go take in the search indexes."""
    going = sum(share.image_bytes for share in shares)
    all_images = max(space.survey.records.image_bytes().total(), 1)
    return int(space.indexed_base64() * going / all_images)


def _item(share: Share) -> Item:
    return Item(share.session.id, share.session.label, share.rows, share.bytes)


def _report(outcome: Outcome) -> str:
    counts = outcome.counts(SlimCounts)
    sources = counted(outcome.rows, "row")
    if counts.prompts:
        sources += f" and {counted(counts.prompts, 'system prompt')}"
    return (
        f"Moved {format_bytes(counts.moved_bytes)} out of {sources}. "
        f"Cold storage grew by {format_bytes(counts.cold_bytes)}."
    )
