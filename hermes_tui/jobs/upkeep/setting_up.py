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
from hermes_tui.jobs.upkeep.upkeep import Upkeep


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
        schedule = Proposal("")
        if self.daily is not None:
            schedule = await Upkeep("daily" if self.daily else "off").propose(inspection)
        if not self.values:
            return replace(schedule, summary=schedule.summary or "Nothing was changed.")

        def report(outcome: Outcome) -> str:
            if schedule.steps:
                return f"Saved the policy. {schedule.report(outcome)}"
            return " ".join(["Saved the policy.", schedule.summary, *schedule.notes]).strip()

        changes = ", ".join(_change_in_words(key, value) for key, value in self.values.items())
        return replace(
            schedule,
            summary=f"In {policy_path(inspection.home)}, {changes}. {schedule.summary}".strip(),
            question="Save it?",
            steps=(ChangePolicy(self.values), *schedule.steps),
            report=report,
        )


def _change_in_words(key: str, value: str | None) -> str:
    if value is None:
        return f"`{key}` is removed"
    return f"`{key}: {value}` is set"
