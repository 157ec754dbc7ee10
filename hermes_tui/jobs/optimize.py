"""Optimize: merge the search indexes, VACUUM, and empty the WAL."""

from functools import partial

from hermes_tui.jobs import room
from hermes_tui.jobs.base import SHRINKS_LATER, Job
from hermes_tui.jobs.reports import Plan
from hermes_tui.store import fts, upkeep
from hermes_tui.store.link import Connection, Link
from hermes_tui.store.space import Space
from hermes_tui.units import format_bytes

KEEP_HERMES_STOPPED = "Do not start Hermes while this runs: it could not open the store."


class Optimize(Job):
    name = "optimize"
    title = "Optimize"
    needs_solitude = True
    changes_messages = False

    async def _plan(self) -> Plan:
        self._packed = self._bytes_before  # at most; the estimate takes a scan, so it is made only if it matters
        if self.options.previewed or room.blockers(self.needs(room.for_vacuum(self.store.path, self._packed))):
            self._packed = (await Space.measure(self.store, self.progress, copies=False)).packed()
        needs = self.needs(room.for_vacuum(self.store.path, self._packed))
        frees = max(self._bytes_before - self._packed, 0)
        return Plan(
            f"Merging the search indexes and dropping free pages frees about {format_bytes(frees)}.",
            "Optimize the store?",
            frees=frees,
            notes=("No row is deleted: removing copies is what reclaim does.", KEEP_HERMES_STOPPED),
            needs=needs,
            blockers=room.blockers(needs),
        )

    async def _run(self) -> None:
        async with self.writing() as link:
            await return_space(self, link, self._packed)

    def _done(self) -> str:
        return "Merged the search indexes and rewrote the file without its free pages."


async def return_space(job: Job, link: Link, packed_bytes: int) -> None:
    """The last steps of every job that frees pages. Beside a running Hermes, only a paced merge is safe."""
    vacuums = job.alone and job.options.vacuum
    if vacuums:
        job.require_room(room.for_vacuum(job.store.path, packed_bytes))
        await link.run(upkeep.skip_zeroing)
    job.progress.begin("Merging the search indexes")
    for index in await link.run(lambda conn: conn.shape.search_indexes):
        if vacuums:
            await link.run(fts.merge_fully, index)
        else:
            await job.repeat(link, partial(_merge_step, job=job, index=index, first=True))
            await job.repeat(link, partial(_merge_step, job=job, index=index, first=False))
    if vacuums:
        job.progress.begin("Rewriting the file (VACUUM)")
        await link.run(upkeep.vacuum)
    else:
        job.notes.append(SHRINKS_LATER)


def _merge_step(conn: Connection, job: Job, index: str, *, first: bool) -> bool:
    with job.chunk(conn):
        return fts.merge_a_little(conn, index, first=first) and not first
