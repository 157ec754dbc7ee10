"""Optimize: merge the search indexes, and return the free pages."""

from dataclasses import dataclass, replace

from hermes_tui.errors import InputError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, flag, no_vacuum_flag
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Vacuum
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

# Shares of the file.
WORTH_A_VACUUM = 0.03
_WORTH_FINISHING = 0.01

_SMALLEST_TO_FINISH = 50_000
_WHAT_CHANGES = (
    "SQLite's auto_vacuum setting in the file becomes incremental. From then on every job shrinks "
    "the file while Hermes runs. That costs about 0.1% of its size, and Hermes keeps the setting. "
    "--no-incremental switches it back."
)


@dataclass(frozen=True)
class Optimize(Job):
    """Merge the search indexes, VACUUM and empty the WAL. Deletes no row."""

    name = "optimize"
    title = "Optimize"
    brief = "Merge the indexes and VACUUM; deletes no row"
    for_all_profiles = True

    incremental: bool = flag(
        "Switch the store, so that from now on it can shrink while Hermes runs."
    )
    no_incremental: bool = flag("Switch it back.")
    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore("Return unused space", cls())

    async def propose(self, inspection: Inspection) -> Proposal:
        if [self.incremental, self.no_incremental, self.no_vacuum].count(True) > 1:
            raise InputError("Give only one of --incremental, --no-incremental and --no-vacuum.")
        size_after, gain = await _estimate(inspection)
        is_incremental = await inspection.is_incremental()
        if self.incremental and not is_incremental:
            return _switch(size_after, gain, on=True)
        if self.no_incremental and is_incremental:
            return _switch(size_after, gain, on=False)

        step: ReturnSpace = Vacuum(size_after, self.no_vacuum)
        if inspection.can_be_alone and not self.no_vacuum:
            report = "Merged the search indexes and rewrote the file without its unused space."
        elif is_incremental:
            step = ReturnSpace(size_after, self.no_vacuum)
            report = "Merged the search indexes and returned the unused space."
        else:
            report = "Merged the search indexes."
        return Proposal(
            f"Returning the unused space frees about {format_bytes(gain)}.",
            "Optimize the store?",
            steps=(step,),
            report=lambda _: report,
            gain=gain,
            notes=("No row is deleted: removing copies is what reclaim does.",),
            details={"incremental": is_incremental},
        )


async def _estimate(inspection: Inspection) -> tuple[int, int]:
    """The size afterwards, and the gain. That takes a scan, so it is done only if it matters."""
    size = vacuum.stored_bytes(inspection.home.store)
    at_worst = disk_space.for_vacuum(inspection.home.store, size, inspection.permits.scratch)
    may_not_fit = disk_space.blockers(disk_space.needs(at_worst, alone=True))
    if inspection.previewed or inspection.measured or may_not_fit:
        space = await inspection.space()
        return await space.estimate()
    return size, 0


def _switch(size_after: int, gain: int, *, on: bool) -> Proposal:
    if on:
        question = "Let the file shrink while Hermes runs?"
        report = "Rewrote the file. The store can now shrink while Hermes runs."
        note = _WHAT_CHANGES
    else:
        question = "Switch off shrinking while Hermes runs?"
        report = "Rewrote the file. The store can no longer shrink while Hermes runs."
        note = "The file will shrink only with Hermes stopped."
    return Proposal(
        f"This rewrites the file once, and frees about {format_bytes(gain)}.",
        question,
        steps=(Vacuum(size_after, incremental=on),),
        report=lambda _: report,
        gain=gain,
        notes=(note,),
        details={"incremental": on},
    )


async def finishing(idle: Proposal, inspection: Inspection, *, no_vacuum: bool) -> Proposal:
    """For a job with nothing left to do: return the pages that a stopped run of it has left."""
    can_vacuum = inspection.can_be_alone and not no_vacuum
    if not can_vacuum and not await inspection.is_incremental():
        return idle
    least = max(_WORTH_FINISHING * vacuum.file_bytes(inspection.home.store), _SMALLEST_TO_FINISH)
    if await inspection.store.unused_bytes() < least:
        return idle
    rest = await Optimize(no_vacuum=no_vacuum).propose(inspection)
    return replace(
        idle,
        summary=f"{idle.summary} The file still has unused space. {rest.summary}".strip(),
        question=rest.question,
        steps=rest.steps,
        report=rest.report,
        gain=rest.gain,
    )
