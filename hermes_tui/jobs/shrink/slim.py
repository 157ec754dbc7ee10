"""Slim: move images, reasoning and system prompts out of the rows, into cold storage."""

import asyncio
from array import array
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, choice, flag, ids_and_filters, no_vacuum_flag
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Offer, Proposal, largest_first
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.optimize import finishing
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.slimming import moving, thawing
from hermes_tui.store.slimming.bulk import Bulk, ImageRow, find_bulk
from hermes_tui.store.slimming.moving import SlimCounts, Slimming
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted, format_bytes

_MOST_AT_ONCE = (
    30_000_000  # bytes of one message's copies, beside a Hermes that waits for them to change
)
_LIVE_WARNING = (
    "If you resume one of these sessions, the model sees a note in place of each image and none of its earlier "
    "reasoning. Hermes builds a new system prompt, and the first request misses the prompt cache."
)


@dataclass(slots=True)
class _Share:
    """What can go from one session, and the sessions that must be free for that."""

    session: Session
    slimming: Slimming
    involved: dict[str, Session] = field(default_factory=dict)
    rows: int = 0
    bytes: int = 0
    image_bytes: int = 0


@dataclass(frozen=True)
class MoveOut(Step):
    shares: tuple[_Share, ...]
    drops_prompts: bool

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.our_folder, int(0.8 * sum(share.bytes for share in self.shares)))]

    async def run(self, writer: Writer) -> None:
        work = sum(share.rows + share.slimming.prompt for share in self.shares)
        with closing(ColdStorage(writer.home.store)) as cold:
            size_before = vacuum.file_bytes(cold.path)
            writer.progress.begin("Copying to cold storage", work)
            for session in (
                session for share in self.shares for session in share.involved.values()
            ):
                cold.put_session(session.id, session.label, session.last_active)
            await writer.copy_out(
                partial(moving.copy_out, cold=cold, slimming=s.slimming) for s in self.shares
            )
            await asyncio.to_thread(cold.commit)
            writer.outcome.counts(SlimCounts).cold_bytes = (
                vacuum.file_bytes(cold.path) - size_before
            )
        writer.progress.begin("Slimming", work)
        edits = [
            Edit(partial(moving.take_out, slimming=share.slimming), _guard(share))
            for share in self.shares
        ]
        await writer.apply([*edits, *[Edit(moving.drop_unused_prompts)] * self.drops_prompts])


def _guard(share: _Share) -> Guard:
    involved = list(share.involved.values())
    if share.slimming.may_be_live:
        return Guard.as_previewed(involved)
    # A commit since the preview may have made a new copy of an image, which would not change with the others.
    return Guard(
        tuple(share.involved),
        WhileOpen.BETWEEN_TURNS,
        tuple(involved) if share.slimming.images else (),
    )


@dataclass(frozen=True)
class Slim(Job):
    """Move images and reasoning to cold storage, and leave the conversations in place.

    With no ids or filters it takes the whole store. By default it moves only what the model is no longer sent.
    """

    name = "slim"
    title = "Slim"
    brief = "Move old images and reasoning to cold storage"
    for_all_profiles = True
    undo_handlers = {moving.KIND: thawing.restore}
    undo_holds = UndoHolds.SPARE_ROWS
    undo_while_open = WhileOpen.BETWEEN_TURNS

    selection: Selection | None = ids_and_filters(required=False)
    only: str | None = choice("Move only this.", "images", "reasoning", "prompts")
    include_live: bool = flag("Also the live rows and system prompts of sessions that have ended.")
    no_vacuum: bool = no_vacuum_flag()

    def _moves(self, what: str) -> bool:
        return self.only in (None, what)

    @classmethod
    def chore(cls) -> Chore:
        return Chore(
            "Move images and reasoning to cold storage", cls(), loses="Hermes's view of them"
        )

    async def propose(self, inspection: Inspection) -> Proposal:
        space = await inspection.space()
        shares, skipped = await self._choose(inspection, space)
        drops_prompts = self.include_live and self._moves("prompts")
        offer = None if self.include_live else Offer("i", "Live rows too", {"include_live": True})
        left_over = await inspection.store.read(moving.unused_prompts)  # by a run that was stopped
        if not shares and not (drops_prompts and left_over):
            more = ["--include-live also moves what ended sessions would send on a resume."] * (
                not self.include_live
            )
            idle = Proposal(
                "Nothing to move.",
                skipped=tuple(skipped),
                notes=tuple(more),
                offer=offer,
                details=asdict(SlimCounts()),
            )
            return await finishing(idle, inspection, no_vacuum=self.no_vacuum)

        size, rows = sum(share.bytes for share in shares), sum(share.rows for share in shares)
        images = sum(share.image_bytes for share in shares)
        index_share = images / max(space.survey.text.images().total(), 1)
        size_after, gain = await space.estimate(
            without=size + int(space.indexed_base64() * index_share)
        )
        returning = ReturnSpace(size_after, self.no_vacuum)
        what = self.only or (
            "images, reasoning and prompts" if self.include_live else "images and reasoning"
        )
        unchanged = "The model is sent exactly what it was sent before."
        return Proposal(
            f"{format_bytes(size)} of {what} in {counted(len(shares), 'session')} move to cold storage. "
            f"That frees about {format_bytes(gain)} in the store.",
            f"Slim {counted(len(shares), 'session')}?",
            steps=(MoveOut(tuple(shares), drops_prompts), returning),
            report=_report,
            rows=rows,
            gain=gain,
            undo_bytes=4096 + 8 * rows + 100 * len(shares),
            items=largest_first(
                Item(s.session.id, s.session.label, s.rows, s.bytes) for s in shares
            ),
            skipped=tuple(skipped),
            notes=(
                "Every message stays. Hermes shows a note for each image, and no reasoning. hermes-tui shows both.",
                *[unchanged] * (not self.include_live),
            ),
            warnings=(_LIVE_WARNING,) * self.include_live,
            offer=offer,
            details=asdict(SlimCounts(moved_bytes=size)),
            counts=(SlimCounts(),),
        )

    async def _choose(
        self, inspection: Inspection, space: Space
    ) -> tuple[list[_Share], list[Skip]]:
        lineage, in_use, sizes = Lineage(space.sessions), await inspection.in_use(), space.survey
        chosen, skipped = space.sessions, list[Skip]()
        if selection := self.selection:
            matched = selection.choose(
                await inspection.store.find(selection.names) or space.sessions, sizes.size
            )
            chosen, skipped = matched.chosen, list(matched.skips(sizes.size))
        inspection.progress.begin("Looking for images and reasoning")
        async with inspection.store.connect() as db:
            bulk = (
                Bulk()
                if self.only == "prompts"
                else await find_bulk(db, live_reasoning=self.include_live)
            )
            has_bulk = {row.session_id for row in bulk.images}.union(
                bulk.old_reasoning, bulk.live_reasoning
            )
            shares = {
                session.id: self._share(session, sizes.prompts.get(session.id, 0))
                for session in chosen
                if session.id in has_bulk or (self.include_live and session.id in sizes.prompts)
            }
            for share in shares.values() if self._moves("reasoning") else ():
                movable = await bulk.movable_reasoning(
                    db, share.session.id, live=share.slimming.may_be_live
                )
                share.slimming = share.slimming._replace(reasoning=array("q", sorted(movable)))
                share.rows += len(movable)
                share.bytes += sum(movable.values())
        if self._moves("images"):
            skipped += self._add_images(shares, bulk.images, lineage, alone=inspection.alone)
        free = []
        for share in (share for share in shares.values() if share.bytes):
            reasons = (
                in_use.reason(session, WhileOpen.BETWEEN_TURNS)
                for session in share.involved.values()
            )
            if reason := next(filter(None, reasons), None):
                skipped.append(Skip(share.session.id, reason, share.bytes))
            else:
                free.append(share)
        return free, skipped

    def _share(self, session: Session, prompt_bytes: int) -> _Share:
        may_be_live = self.include_live and session.ended
        prompt_bytes *= may_be_live and self._moves("prompts")
        slimming = Slimming(session.id, prompt=prompt_bytes > 0, may_be_live=may_be_live)
        return _Share(session, slimming, {session.id: session}, bytes=prompt_bytes)

    def _add_images(
        self, shares: dict[str, _Share], images: list[ImageRow], lineage: Lineage, *, alone: bool
    ) -> list[Skip]:
        """The copies of a message, in every part of its conversation, go together or not at all."""
        messages: dict[object, list[ImageRow]] = defaultdict(list)
        for row in (row for row in images if row.session_id in lineage.sessions):
            session = lineage.sessions[row.session_id]
            messages[[session, *lineage.earlier_parts(session)][-1].id, row.sample].append(row)
        skipped = []
        for copies in messages.values():
            share = next(
                (shares[row.session_id] for row in copies if row.session_id in shares), None
            )
            sent = (lineage.sessions[row.session_id] for row in copies if row.is_live)
            if share is None or not all(self.include_live and session.ended for session in sent):
                continue
            size = sum(row.bytes for row in copies)
            if size > _MOST_AT_ONCE and not alone:
                skipped.append(
                    Skip(
                        share.session.id,
                        "an image has too many copies; reclaim first, or stop Hermes",
                        size,
                    )
                )
                continue
            has_live = share.slimming.may_be_live or any(row.is_live for row in copies)
            groups = [*share.slimming.images, [row.id for row in copies]]
            share.slimming = share.slimming._replace(images=groups, may_be_live=has_live)
            share.involved |= {row.session_id: lineage.sessions[row.session_id] for row in copies}
            share.rows, share.bytes, share.image_bytes = (
                share.rows + len(copies),
                share.bytes + size,
                share.image_bytes + size,
            )
        return skipped


def _report(outcome: Outcome) -> str:
    counts = outcome.counts(SlimCounts)
    prompts = f" and {counted(counts.prompts, 'system prompt')}" if counts.prompts else ""
    return (
        f"Moved {format_bytes(counts.moved_bytes)} out of {counted(outcome.rows, 'row')}{prompts}. "
        f"Cold storage grew by {format_bytes(counts.cold_bytes)}."
    )
