"""Optimize: merge the search indexes, VACUUM, and empty the WAL."""

from functools import partial

from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import SHRINKS_LATER, Job
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.store.indexes import fts
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection, Database
from hermes_tui.units import format_bytes

KEEP_HERMES_STOPPED = "Do not start Hermes while this runs: it could not open the store."


class Optimize(Job):
    name = "optimize"
    title = "Optimize"
    needs_solitude = True
    changes_messages = False

    async def _plan(self) -> Plan:
        self._packed = self._bytes_before  # at most; the estimate takes a scan, so it is made only if it matters
        if self.options.previewed or disk_space.blockers(
            self.needs(disk_space.for_vacuum(self.store.path, self._packed))
        ):
            self._packed = (await Space.measure(self.store, self.progress, copies=False)).packed()
        needs = self.needs(disk_space.for_vacuum(self.store.path, self._packed))
        frees = max(self._bytes_before - self._packed, 0)
        return Plan(
            f"Merging the search indexes and dropping free pages frees about {format_bytes(frees)}.",
            "Optimize the store?",
            frees=frees,
            notes=("No row is deleted: removing copies is what reclaim does.", KEEP_HERMES_STOPPED),
            needs=needs,
            blockers=disk_space.blockers(needs),
        )

    async def _run(self) -> None:
        async with self.writing() as db:
            await return_space(self, db, self._packed)

    def _done(self) -> str:
        return "Merged the search indexes and rewrote the file without its free pages."


async def return_space(job: Job, db: Database, packed_bytes: int) -> None:
    """The last steps of every job that frees pages. Beside a running Hermes, only a paced merge is safe."""
    vacuums = job.alone and job.options.vacuum
    if vacuums:
        job.require_room(disk_space.for_vacuum(job.store.path, packed_bytes))
        await db.run(vacuum.skip_zeroing)
    job.progress.begin("Merging the search indexes")
    for index in await db.run(lambda conn: conn.features.search_indexes):
        if vacuums:
            await db.run(fts.merge_fully, index)
        else:
            await job.repeat(db, partial(_merge_step, job=job, index=index, first=True))
            await job.repeat(db, partial(_merge_step, job=job, index=index, first=False))
    if vacuums:
        job.progress.begin("Rewriting the file (VACUUM)")
        await db.run(vacuum.vacuum)
    else:
        job.notes.append(SHRINKS_LATER)


def _merge_step(conn: Connection, job: Job, index: str, *, first: bool) -> bool:
    with job.chunk(conn):
        return fts.merge_a_little(conn, index, first=first) and not first
