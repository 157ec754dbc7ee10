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

_WORTH_FINISHING = 0.01  # of the file
_SMALLEST_TO_FINISH = 50_000
_WHAT_CHANGES = (
    "SQLite's auto_vacuum setting in the file becomes incremental. From then on every job shrinks the file while "
    "Hermes runs. That costs about 0.1% of its size, and Hermes keeps the setting. --no-incremental switches it back."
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
        return Chore("Return unused pages", cls())

    async def propose(self, inspection: Inspection) -> Proposal:
        if self.incremental + self.no_incremental + self.no_vacuum > 1:
            raise InputError("Give only one of --incremental, --no-incremental and --no-vacuum.")
        size_after, gain = (
            vacuum.stored_bytes(inspection.home.store),
            0,
        )  # the estimate takes a scan, so only if it matters
        needs = disk_space.needs(
            disk_space.for_vacuum(inspection.home.store, size_after, inspection.permits.scratch),
            alone=True,
        )
        if inspection.previewed or inspection.measured or disk_space.blockers(needs):
            size_after, gain = await (await inspection.space()).estimate()
        is_incremental = await inspection.is_incremental()
        is_paced = self.no_vacuum or not inspection.can_be_alone
        done = (
            "rewrote the file without its free pages"
            if not is_paced
            else "returned the free pages" * is_incremental
        )
        proposal = Proposal(
            f"Merging the search indexes and dropping free pages frees about {format_bytes(gain)}.",
            "Optimize the store?",
            steps=(
                (ReturnSpace if is_incremental and is_paced else Vacuum)(
                    size_after, self.no_vacuum
                ),
            ),
            report=lambda _: f"Merged the search indexes{f' and {done}' if done else ''}.",
            gain=gain,
            notes=("No row is deleted: removing copies is what reclaim does.",),
            details={"incremental": is_incremental},
        )
        if not (self.no_incremental if is_incremental else self.incremental):
            return proposal
        can = "can now" if self.incremental else "can no longer"
        return replace(
            proposal,
            summary=f"This rewrites the file once, and frees about {format_bytes(gain)}.",
            question=f"Switch incremental shrinking {'on' if self.incremental else 'off'}?",
            steps=(Vacuum(size_after, incremental=self.incremental),),
            report=lambda _: f"Rewrote the file. The store {can} shrink while Hermes runs.",
            notes=(
                _WHAT_CHANGES
                if self.incremental
                else "The file will shrink only with Hermes stopped.",
            ),
            details={"incremental": self.incremental},
        )


async def finishing(idle: Proposal, inspection: Inspection, *, no_vacuum: bool) -> Proposal:
    """`idle` has nothing left to do. But if its job was stopped before its pages were back, the file is still large."""
    size = vacuum.file_bytes(inspection.home.store)
    unused = size - await inspection.store.read(vacuum.used_bytes)
    can_shrink = (inspection.can_be_alone and not no_vacuum) or await inspection.is_incremental()
    if not can_shrink or unused < max(_WORTH_FINISHING * size, _SMALLEST_TO_FINISH):
        return idle
    rest = await Optimize(no_vacuum=no_vacuum).propose(inspection)
    summary = f"{idle.summary} The file still has unused pages. {rest.summary}".strip()
    return replace(
        idle,
        summary=summary,
        question=rest.question,
        steps=rest.steps,
        report=rest.report,
        gain=rest.gain,
    )
