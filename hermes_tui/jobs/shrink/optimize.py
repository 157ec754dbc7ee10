"""Optimize: merge the search indexes, VACUUM, and empty the WAL."""

from dataclasses import dataclass, replace

from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, no_vacuum_flag
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.engine.steps import KEEP_HERMES_STOPPED, ReturnSpace
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

_WORTH_FINISHING = 0.01  # of the file
_SMALLEST_TO_FINISH = 50_000


class Vacuum(ReturnSpace):
    """For a job that has no point without it."""

    needs_solitude = True


@dataclass(frozen=True)
class Optimize(Job):
    """Merge the search indexes, VACUUM and empty the WAL. Deletes no row."""

    name = "optimize"
    title = "Optimize"
    brief = "Merge the indexes and VACUUM; deletes no row"
    for_all_profiles = True

    no_vacuum: bool = no_vacuum_flag()

    async def plan(self, found: Inspection) -> Plan:
        size_after, gain = vacuum.stored_bytes(found.home.store), 0  # the estimate takes a scan, so only if it matters
        needs = disk_space.needs(disk_space.for_vacuum(found.home.store, size_after), alone=True)
        if found.previewed or disk_space.blockers(needs):
            size_after, gain = await (await found.space()).estimate()
        return Plan(
            f"Merging the search indexes and dropping free pages frees about {format_bytes(gain)}.",
            "Optimize the store?",
            steps=(Vacuum(size_after, self.no_vacuum),),
            report=lambda _: (
                f"Merged the search indexes{'' if self.no_vacuum else ' and rewrote the file without its free pages'}."
            ),
            gain=gain,
            notes=("No row is deleted: removing copies is what reclaim does.", KEEP_HERMES_STOPPED),
        )


async def finishing(idle: Plan, found: Inspection, *, no_vacuum: bool) -> Plan:
    """`idle` has nothing left to do. But if its job was stopped before or in its VACUUM, the file is still large."""
    size = vacuum.file_bytes(found.home.store)
    unused = size - await found.store.read(vacuum.used_bytes)
    if no_vacuum or not found.alone or unused < max(_WORTH_FINISHING * size, _SMALLEST_TO_FINISH):
        return idle
    rest = await Optimize().plan(found)
    summary = f"{idle.summary} The file still has unused pages. {rest.summary}"
    return replace(idle, summary=summary, question=rest.question, steps=rest.steps, report=rest.report, gain=rest.gain)
