"""Clean up: the checklist of Maintain, as one job with one preview and one VACUUM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hermes_tui.jobs import registry
from hermes_tui.jobs.engine.combining import Part, combine
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, choices, flag, no_undo_flag, no_vacuum_flag
from hermes_tui.jobs.engine.proposal import Offer, Proposal
from hermes_tui.jobs.shrink.optimize import WORTH_A_VACUUM, Optimize
from hermes_tui.jobs.shrink.optimize_storage import OptimizeStorage
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

_SMALLEST_GAIN = 1_000_000
# The lines of the checklist that `--with` ticks, by their commands.
_EXTRAS = {"slim": "sessions slim", "runs": "sessions delete", "files": "files clean"}


@dataclass(frozen=True)
class CleanUp(Job):
    """Remove copies and return unused space, which loses nothing. --with ticks more lines of
    Maintain's checklist."""

    name = "clean-up"
    title = "Clean up"
    brief = "Reclaim and optimize in one step; loses nothing"
    for_all_profiles = True
    undo_while_open = Reclaim.undo_while_open  # earlier releases wrote undo files of this name

    with_: tuple[str, ...] = choices(
        "Also move images and reasoning to cold storage (slim), keep only the last 20 runs of "
        "each scheduled job (runs), or remove old logs and job output (files).",
        *_EXTRAS,
    )
    with_index: bool = flag("Also replace an old search index, which narrows Hermes's search.")
    no_undo: bool = no_undo_flag()
    no_vacuum: bool = no_vacuum_flag()
    ticked: tuple[Job, ...] | None = None  # from Maintain, in place of the options

    async def propose(self, inspection: Inspection) -> Proposal:
        jobs = self._jobs_by_options(inspection) if self.ticked is None else self.ticked
        parts = [await Part.of(job, inspection) for job in jobs]
        proposal = await self.combined(parts, inspection)
        if self.ticked is None:
            return await self._naming_an_old_index(proposal, inspection)
        return proposal

    async def combined(self, parts: Sequence[Part], inspection: Inspection) -> Proposal:
        """The file is rewritten only if Optimize is among the parts."""
        if [part.job for part in parts] == [Optimize]:
            return parts[0].proposal  # which says why, if it cannot run
        no_vacuum = self.no_vacuum or not any(part.job is Optimize for part in parts)
        proposal = await combine(parts, inspection, no_vacuum=no_vacuum)
        least_gain = max(WORTH_A_VACUUM * vacuum.file_bytes(inspection.home.store), _SMALLEST_GAIN)
        has_work = any(part.proposal.steps for part in parts if part.job is not Optimize)
        if has_work or proposal.gain > least_gain:
            return replace(proposal, question="Clean up?")
        return replace(proposal, summary="Nothing to clean up.", question="", steps=(), gain=0)

    def _jobs_by_options(self, inspection: Inspection) -> list[Job]:
        jobs: list[Job] = [Reclaim(), Optimize()]
        for word, command in _EXTRAS.items():
            chore = registry.job_for(command).chore()
            if chore is not None and word in self.with_:
                jobs.append(chore.job)
        if self.with_index and inspection.can_be_alone:
            jobs.append(OptimizeStorage())
        return [self._with_my_flags(job) for job in jobs]

    def _with_my_flags(self, job: Job) -> Job:
        flags = {"no_undo": self.no_undo, "no_vacuum": self.no_vacuum}
        return replace(job, **{name: flags[name] for name in flags if name in job.options()})

    async def _naming_an_old_index(self, proposal: Proposal, inspection: Inspection) -> Proposal:
        if self.with_index and inspection.can_be_alone:
            return proposal
        index = await Part.of(OptimizeStorage(), inspection)
        if not index.own_steps:
            return proposal
        gain = format_bytes(index.proposal.gain)
        note = f"Left out: replacing the old search index would free up to {gain}"
        if not inspection.can_be_alone:
            return replace(proposal, notes=(*proposal.notes, f"{note}, with Hermes stopped."))
        return replace(
            proposal,
            notes=(*proposal.notes, f"{note}, but it narrows Hermes's search."),
            offer=Offer("Index too", {"with_index": True}),
        )
