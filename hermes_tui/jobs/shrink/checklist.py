"""The ticked lines of Maintain, run as one job."""

from dataclasses import dataclass, replace

from hermes_tui.jobs.engine.combining import Part, combine
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.shrink.optimize import Optimize


@dataclass(frozen=True)
class Checklist(Job):
    name = "checklist"
    title = "Clean up"

    jobs: tuple[Job, ...]

    async def plan(self, found: Inspection) -> Plan:
        return await self.combined([await Part.of(job, found) for job in self.jobs], found)

    @staticmethod
    async def combined(parts: list[Part], found: Inspection) -> Plan:
        """The file is rewritten only if Optimize is among them."""
        optimize = next((part for part in parts if part.name == Optimize.name), None)
        if optimize and not any(part.own_steps for part in parts):
            return optimize.plan
        plan = await combine(parts, found, no_vacuum=optimize is None)
        return plan if plan.steps else replace(plan, summary="The ticked lines have nothing to do.")
