"""Several jobs as one plan: one preview and one VACUUM. Each keeps an undo file of its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer


class Part(NamedTuple):
    job: type[Job]
    proposal: Proposal

    @classmethod
    async def of(cls, job: Job, inspection: Inspection) -> "Part":
        return cls(type(job), await job.propose(inspection))

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.proposal.steps if not isinstance(step, ReturnSpace)]

    @property
    def returns_space(self) -> bool:
        return any(isinstance(step, ReturnSpace) for step in self.proposal.steps)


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
    """Without a question if no part has anything to do. Work on files comes first, as it makes room for the rest."""
    working = sorted(
        (part for part in parts if part.own_steps), key=lambda part: part.returns_space
    )
    plans = [part.proposal for part in working]
    steps = [
        step
        for part in working
        for step in (_BeginPart(part.job, bool(part.proposal.undo_bytes)), *part.own_steps)
    ]
    gain = 0
    if shrinking := [part.proposal for part in parts if part.returns_space]:
        gain = await _gain(shrinking, inspection)
        size_before = max(
            step.size_after + plan.gain for plan in shrinking for step in _returning(plan)
        )
        steps.append(ReturnSpace(size_before - gain, no_vacuum))
    return Proposal(
        "\n".join(plan.summary for plan in plans or shrinking[:1]),
        "Go ahead?" if steps else "",
        steps=tuple(steps),
        report=partial(_report, plans),
        rows=sum(plan.rows for plan in plans),
        gain=gain,
        undo_bytes=sum(plan.undo_bytes for plan in plans),
        skipped=tuple(dict.fromkeys(skip for part in parts for skip in part.proposal.skipped)),
        notes=tuple(dict.fromkeys(note for plan in plans for note in plan.notes)),
        warnings=tuple(dict.fromkeys(warning for plan in plans for warning in plan.warnings)),
        blockers=tuple(blocker for part in parts for blocker in part.proposal.blockers),
        details={name: value for part in parts for name, value in part.proposal.details.items()},
        counts=tuple(counts for plan in plans for counts in plan.counts),
    )


def _returning(plan: Proposal) -> list[ReturnSpace]:
    return [step for step in plan.steps if isinstance(step, ReturnSpace)]


async def _gain(plans: Sequence[Proposal], inspection: Inspection) -> int:
    """Every estimate includes the unused pages, and two jobs may want the same rows. Both count once."""
    if len(plans) == 1:
        return plans[0].gain
    space = await inspection.space()
    unused = (await space.estimate()).gain
    left: dict[str, float] = defaultdict(
        lambda: 1.0
    )  # the share of each session that earlier jobs leave
    gain = float(unused)
    for plan in plans:
        taken = Counter({item.id: item.bytes for item in plan.items})
        still_there = (
            sum(size * left[i] for i, size in taken.items()) / taken.total() if taken.total() else 1
        )
        gain += max(plan.gain - unused, 0) * still_there
        for session_id, size in taken.items():
            left[session_id] *= max(1 - size / max(space.survey.size(session_id), 1), 0)
    return min(int(gain), space.file_bytes)


def _report(plans: Sequence[Proposal], outcome: Outcome) -> str:
    sentences = [plan.report(part) for plan, part in zip(plans, outcome.parts, strict=False)]
    return " ".join(sentences) or "Returned the unused pages."
