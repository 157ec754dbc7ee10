"""Change the policy and the schedule of upkeep together, as Maintain does."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.upkeep.policy import change_policy, policy_path
from hermes_tui.jobs.upkeep.schedule import schedule_plan


@dataclass(frozen=True)
class ChangePolicy(Step):
    values: Mapping[str, str | None]
    opens_store = False

    async def run(self, writer: Writer) -> None:
        change_policy(writer.home, self.values)


@dataclass(frozen=True)
class SetUpUpkeep(Job):
    name = "upkeep"
    title = "Set up upkeep"
    reads_store = False

    values: Mapping[str, str | None]  # as `change_policy` takes them
    daily: bool | None = None  # None leaves the schedule as it is

    async def propose(self, inspection: Inspection) -> Proposal:
        schedule = (
            Proposal("") if self.daily is None else schedule_plan(inspection.home, daily=self.daily)
        )
        if not self.values:
            return replace(schedule, summary=schedule.summary or "Nothing was changed.")
        changes = (
            f"`{key}: {value}` is set" if value else f"`{key}` is removed"
            for key, value in self.values.items()
        )

        def report(outcome: Outcome) -> str:
            if schedule.steps:
                return f"Saved the policy. {schedule.report(outcome)}"
            return " ".join(["Saved the policy.", schedule.summary, *schedule.notes]).strip()

        return replace(
            schedule,
            summary=f"In {policy_path(inspection.home)}, {', '.join(changes)}. {schedule.summary}".strip(),
            question="Save it?",
            steps=(ChangePolicy(self.values), *schedule.steps),
            report=report,
        )
