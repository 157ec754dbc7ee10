"""Several jobs as one plan: one preview and one VACUUM. Each keeps an undo file of its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Outcome, Writer
from hermes_tui.store.ours.undo_file import UndoWriter


class Part(NamedTuple):
    name: str  # of its job
    plan: Plan

    @classmethod
    async def of(cls, job: Job, found: Inspection) -> "Part":
        return cls(job.name, await job.plan(found))

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.plan.steps if not isinstance(step, ReturnSpace)]

    @property
    def returns_space(self) -> bool:
        return any(isinstance(step, ReturnSpace) for step in self.plan.steps)


@dataclass(frozen=True)
class _BeginPart(Step):
    job_name: str
    keeps_undo: bool
    opens_store = False

    async def run(self, writer: Writer) -> None:
        home, outcome = writer.home, writer.outcome
        writer.undo_files.append(
            UndoWriter(home.undo_folder if self.keeps_undo else None, self.job_name, home.store)
        )
        outcome.before_parts.append(Outcome(outcome.rows, deepcopy(outcome.counts)))


async def combine(parts: Sequence[Part], found: Inspection, *, no_vacuum: bool) -> Plan:
    """Without a question if no part has anything to do. Work on files comes first, as it makes room for the rest."""
    working = sorted(
        (part for part in parts if part.own_steps), key=lambda part: part.returns_space
    )
    plans = [part.plan for part in working]
    steps = [
        step
        for part in working
        for step in (_BeginPart(part.name, bool(part.plan.undo_bytes)), *part.own_steps)
    ]
    gain = 0
    if shrinking := [part.plan for part in parts if part.returns_space]:
        gain = await _gain(shrinking, found)
        size_before = max(
            step.size_after + plan.gain for plan in shrinking for step in _returning(plan)
        )
        steps.append(ReturnSpace(size_before - gain, no_vacuum))
    return Plan(
        "\n".join(plan.summary for plan in plans or shrinking[:1]),
        "Go ahead?" if steps else "",
        steps=tuple(steps),
        report=partial(_report, plans),
        rows=sum(plan.rows for plan in plans),
        gain=gain,
        undo_bytes=sum(plan.undo_bytes for plan in plans),
        skipped=tuple(dict.fromkeys(skip for part in parts for skip in part.plan.skipped)),
        notes=tuple(dict.fromkeys(note for plan in plans for note in plan.notes)),
        warnings=tuple(dict.fromkeys(warning for plan in plans for warning in plan.warnings)),
        blockers=tuple(blocker for part in parts for blocker in part.plan.blockers),
        details={name: value for part in parts for name, value in part.plan.details.items()},
        counts={name: 0 for plan in plans for name in plan.counts},
    )


def _returning(plan: Plan) -> list[ReturnSpace]:
    return [step for step in plan.steps if isinstance(step, ReturnSpace)]


async def _gain(plans: Sequence[Plan], found: Inspection) -> int:
    """Every estimate includes the unused pages, and two jobs may want the same rows. Both count once."""
    if len(plans) == 1:
        return plans[0].gain
    space = await found.space()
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


def _report(plans: Sequence[Plan], outcome: Outcome) -> str:
    sentences = []
    for plan, (before, after) in zip(
        plans, pairwise([*outcome.before_parts, outcome]), strict=False
    ):
        counts = {name: after.counts[name] - before.counts[name] for name in plan.counts}
        sentences.append(plan.report(Outcome(after.rows - before.rows, counts)))
    return " ".join(sentences) or "Returned the unused pages."
