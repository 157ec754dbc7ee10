"""Several jobs as one: one preview and one VACUUM. Each keeps an undo file of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

T = TypeVar("T")


class Part(NamedTuple):
    job: type[Job]
    proposal: Proposal

    @classmethod
    async def of(cls, job: Job, inspection: Inspection) -> "Part":
        return cls(type(job), await job.propose_with_dates(inspection))

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.proposal.steps if not isinstance(step, ReturnSpace)]

    @property
    def returns_space(self) -> bool:
        return any(isinstance(step, ReturnSpace) for step in self.proposal.steps)

    def gain_beyond(self, unused: int) -> int:
        """What its own steps free. Its estimate also counts the file's `unused` bytes."""
        if not self.own_steps:
            return 0
        if self.returns_space:
            return max(self.proposal.gain - unused, 0)
        return self.proposal.gain


@dataclass(frozen=True)
class _BeginPart(Step):
    job: type[Job]
    keeps_undo: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        writer.begin_part()
        if self.keeps_undo:
            writer.begin_undo_file(self.job.name, self.job.undo_holds)


async def combine(parts: Sequence[Part], inspection: Inspection, *, no_vacuum: bool) -> Proposal:
    """One proposal for all parts. It has no question and no summary if none has anything to do."""
    working = sorted((part for part in parts if part.own_steps), key=_place_in_the_run)
    steps: list[Step] = []
    for part in working:
        steps += [_BeginPart(part.job, bool(part.proposal.undo_bytes)), *part.own_steps]
    shrinking = [part.proposal for part in parts if part.returns_space]
    gain = await _gain(shrinking, inspection)
    if shrinking:
        size_after = max(vacuum.stored_bytes(inspection.home.store) - gain, 0)
        steps.append(ReturnSpace(size_after, no_vacuum))

    proposals = [part.proposal for part in working]
    summaries = [proposal.summary for proposal in proposals or shrinking[:1]]
    notes = _each_once(proposal.notes for proposal in proposals)
    if len(summaries) > 1:
        gain_in_files = sum(part.proposal.gain for part in working if not part.returns_space)
        summary = f"These {len(summaries)} jobs free about {format_bytes(gain + gain_in_files)}."
        notes = (*summaries, *notes)
    else:
        summary = "".join(summaries)
    return Proposal(
        summary,
        "Go ahead?" if steps else "",
        steps=tuple(steps),
        rows=sum(proposal.rows for proposal in proposals),
        gain=gain,
        undo_bytes=sum(proposal.undo_bytes for proposal in proposals),
        items=_items(working),
        skipped=_each_once(part.proposal.skipped for part in parts),
        notes=notes,
        warnings=_each_once(proposal.warnings for proposal in proposals),
        blockers=_each_once(part.proposal.blockers for part in parts),
        details={name: value for part in parts for name, value in part.proposal.details.items()},
        report=partial(_report, proposals),
        counts=tuple(counts for proposal in proposals for counts in proposal.counts),
    )


def _place_in_the_run(part: Part) -> int:
    if not part.returns_space:
        return 0  # work on files makes room for the rest
    if any(step.needs_store_alone for step in part.own_steps):
        return 1  # deleting rows is slow until an old search index has been replaced
    return 2


def _items(parts: Sequence[Part]) -> tuple[Item, ...]:
    """Where several jobs list items, each says whose it is."""
    listing = [part for part in parts if part.proposal.items]
    if len(listing) == 1:
        return listing[0].proposal.items
    items = []
    for part in listing:
        for item in part.proposal.items:
            items.append(item._replace(label=f"{part.job.title}: {item.label}"))
    return tuple(dict.fromkeys(items))  # two rules of a policy can choose the same session


def _each_once(groups: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(value for group in groups for value in group))


async def _gain(proposals: Sequence[Proposal], inspection: Inspection) -> int:
    """The bytes that the proposals free together, which is less than the sum of their gains.

    Every estimate includes the unused space, and two jobs may want the same rows. Both count once.
    """
    if len(proposals) <= 1:
        return sum(proposal.gain for proposal in proposals)
    space = await inspection.space()
    unused = (await space.estimate()).gain
    gain = float(unused)
    share_left: dict[str, float] = {}  # of each session, after the earlier jobs
    bytes_taken = 0.0
    # A job with no items works on the whole store, so it gets what the others leave.
    for proposal in sorted(proposals, key=lambda proposal: not proposal.items):
        wanted = sum(item.bytes for item in proposal.items)
        still_there = sum(item.bytes * share_left.get(item.id, 1) for item in proposal.items)
        store_left = max(1 - bytes_taken / max(space.survey.total().bytes, 1), 0)
        share = still_there / wanted if wanted else store_left
        gain += max(proposal.gain - unused, 0) * share
        bytes_taken += still_there
        for item in proposal.items:
            spared = max(1 - item.bytes / max(space.survey.size(item.id), 1), 0)
            share_left[item.id] = share_left.get(item.id, 1) * spared
    return min(round(gain), space.file_bytes)


def _report(proposals: Sequence[Proposal], outcome: Outcome) -> str:
    begun = zip(proposals, outcome.parts, strict=False)
    sentences = [proposal.report(its_outcome) for proposal, its_outcome in begun]
    return " ".join(sentences) or "Returned the unused space."
