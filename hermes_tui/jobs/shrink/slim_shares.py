"""Work out what a slim takes from each session."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.sizes.bulk import Bulk, ImageRow, find_bulk
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.slimming.moving import Slimming
from hermes_tui.store.tables.in_use import InUse, WhileOpen
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session

# The copies of a message change in one transaction, for which a running Hermes has to wait.
_MOST_BYTES_AT_ONCE = 30_000_000
_TOO_MANY_COPIES = "an image has too many copies; reclaim first, or stop Hermes"


@dataclass(slots=True)
class Share:
    """What can go from one session, and the sessions that must be free for that."""

    session: Session
    slimming: Slimming
    rows: int = 0
    bytes: int = 0
    image_bytes: int = 0
    others: tuple[Session, ...] = ()  # that hold a copy of one of its images

    @property
    def involved(self) -> dict[str, Session]:
        return {session.id: session for session in (self.session, *self.others)}

    def guard(self) -> Guard:
        involved = tuple(self.involved.values())
        if self.slimming.may_be_live:
            return Guard.as_previewed(involved)
        if self.slimming.images:
            # A copy of an image that Hermes makes after the preview would not change with the rest.
            return Guard(tuple(self.involved), WhileOpen.BETWEEN_TURNS, previewed=involved)
        return Guard(tuple(self.involved), WhileOpen.BETWEEN_TURNS)

    def why_busy(self, in_use: InUse) -> str | None:
        for session in self.involved.values():
            reason = in_use.reason(session, WhileOpen.BETWEEN_TURNS)
            if reason:
                return reason
        return None


async def find_shares(
    inspection: Inspection,
    space: Space,
    chosen: Sequence[Session],
    kinds: Collection[str],
    *,
    include_live: bool,
) -> tuple[list[Share], list[Skip]]:
    """`kinds` are among "images", "reasoning" and "prompts"."""
    inspection.progress.begin("Looking for images and reasoning")
    async with inspection.store.connect() as db:
        bulk = Bulk()
        if "images" in kinds or "reasoning" in kinds:
            bulk = await find_bulk(db, live_reasoning=include_live)
        with_bulk = bulk.session_ids()
        shares = {}
        for session in chosen:
            may_be_live = include_live and session.ended
            prompt_bytes = 0
            if may_be_live and "prompts" in kinds:
                prompt_bytes = space.survey.prompts.get(session.id, 0)
            if not prompt_bytes and session.id not in with_bulk:
                continue
            sizes = {}
            if "reasoning" in kinds:
                sizes = await bulk.movable_reasoning(db, session.id, live=may_be_live)
            slimming = Slimming(
                session.id,
                reasoning=array("q", sorted(sizes)),
                prompt=prompt_bytes > 0,
                may_be_live=may_be_live,
            )
            size = prompt_bytes + sum(sizes.values())
            shares[session.id] = Share(session, slimming, len(sizes), size)

    skipped = []
    if "images" in kinds and bulk.images:
        lineage = Lineage(space.sessions)
        skipped = _add_images(shares, bulk, lineage, live=include_live, alone=inspection.alone)
    in_use = await inspection.in_use()
    free = []
    for share in shares.values():
        reason = share.why_busy(in_use)
        if share.bytes and reason:
            skipped.append(Skip(share.session.id, reason, share.bytes))
        elif share.bytes:
            free.append(share)
    return free, skipped


def _add_images(
    shares: dict[str, Share], bulk: Bulk, lineage: Lineage, *, live: bool, alone: bool
) -> list[Skip]:
    """The copies of a message, in every part of its conversation, go together or not at all."""
    skipped = []
    for copies in _copies_by_message(bulk.images, lineage):
        owners = [shares[row.session_id] for row in copies if row.session_id in shares]
        senders = [lineage.sessions[row.session_id] for row in copies if row.is_live]
        may_go = all(live and session.ended for session in senders)
        if not owners or not may_go:
            continue
        share = owners[0]
        size = sum(row.bytes for row in copies)
        if size > _MOST_BYTES_AT_ONCE and not alone:
            skipped.append(Skip(share.session.id, _TOO_MANY_COPIES, size))
            continue
        share.slimming = share.slimming._replace(
            images=[*share.slimming.images, [row.id for row in copies]],
            may_be_live=share.slimming.may_be_live or bool(senders),
        )
        involved = share.involved
        holders = dict.fromkeys(row.session_id for row in copies)
        share.others += tuple(lineage.sessions[each] for each in holders if each not in involved)
        share.rows += len(copies)
        share.bytes += size
        share.image_bytes += size
    return skipped


def _copies_by_message(images: list[ImageRow], lineage: Lineage) -> list[list[ImageRow]]:
    copies: dict[object, list[ImageRow]] = defaultdict(list)
    for row in images:
        session = lineage.sessions.get(row.session_id)
        if session is not None:
            first_part = [session, *lineage.earlier_parts(session)][-1]
            copies[first_part.id, row.sample].append(row)
    return list(copies.values())
