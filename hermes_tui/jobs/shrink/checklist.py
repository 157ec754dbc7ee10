"""The ticked lines of Maintain, run as one job."""

from dataclasses import dataclass, replace

from hermes_tui.jobs.engine.combining import Part, combine
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.shrink.optimize import Optimize


@dataclass(frozen=True)
class Checklist(Job):
    name = "checklist"
    title = "Clean up"

    jobs: tuple[Job, ...]

    async def propose(self, inspection: Inspection) -> Proposal:
        return await self.combined(
            [await Part.of(job, inspection) for job in self.jobs], inspection
        )

    @staticmethod
    async def combined(parts: list[Part], inspection: Inspection) -> Proposal:
        """The file is rewritten only if Optimize is among them."""
        optimize = next((part for part in parts if part.job is Optimize), None)
        if optimize and not any(part.own_steps for part in parts):
            return optimize.proposal
        proposal = await combine(parts, inspection, no_vacuum=optimize is None)
        return (
            proposal
            if proposal.steps
            else replace(proposal, summary="The ticked lines have nothing to do.")
        )
