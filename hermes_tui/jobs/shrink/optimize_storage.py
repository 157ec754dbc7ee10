"""Optimize storage: move an inline or older search index to the compact layout."""

from hermes_tui.errors import HermesTuiError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Plan
from hermes_tui.jobs.shrink.optimize import KEEP_HERMES_STOPPED, return_space
from hermes_tui.store.features import Layout
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Database
from hermes_tui.units import format_bytes

OUTDATED = (Layout.INLINE, Layout.OLDER)
NARROWER_SEARCH = (
    "The compact index covers only the first 8,192 characters of a tool result, and has no substring search in tool "
    "output, call arguments or scheduled runs. Hermes 0.20.6 and older will no longer find that text; newer releases "
    "and hermes-tui can still scan for it. There is no undo."
)


class OptimizeStorage(Job):
    name = "optimize-storage"
    title = "Optimize storage"
    needs_solitude = True

    async def _plan(self) -> Plan:
        if blockers := await migration_blockers(self):
            return Plan("The search index is Hermes's to finish.", blockers=blockers)
        layout = (await self.store.features()).layout
        if layout not in OUTDATED:
            return Plan("This store has no search index." if layout is Layout.NONE else "The index is already compact.")
        space = await Space.measure(self.store, self.progress, copies=False)
        self._packed = space.packed(migrated=True)
        needs = self.needs(disk_space.for_vacuum(self.store.path, self._packed))
        frees = max(self._bytes_before - self._packed, 0) if self.options.vacuum else 0
        problem = (
            "keeps two more copies of all text" if layout is Layout.INLINE else "covers more than Hermes now needs"
        )
        return Plan(
            f"The search index {problem}. The compact layout frees about {format_bytes(frees)}.",
            "Move the index to the compact layout?",
            frees=frees,
            notes=(
                "Optimize only tidies the index; this replaces it. Neither changes a message or deletes copies.",
                KEEP_HERMES_STOPPED,
            ),
            warnings=(NARROWER_SEARCH,),
            needs=needs,
            blockers=disk_space.blockers(needs),
        )

    async def _run(self) -> None:
        async with self.writing() as db:
            self.require_room(disk_space.for_vacuum(self.store.path, self._packed))
            await migrate(self, db)
            await return_space(self, db, self._packed)

    def _done(self) -> str:
        return "Moved the search index to the compact layout. No message was changed."


async def migration_blockers(job: Job) -> tuple[HermesTuiError, ...]:
    unfinished = await job.store.read(fts.unfinished_work)
    return (unfinished,) if unfinished else ()


async def migrate(job: Job, db: Database) -> None:
    """In one transaction: stopped anywhere, the old index is still there and whole."""
    if unfinished := await db.run(fts.unfinished_work):
        raise unfinished
    await db.run(vacuum.skip_zeroing)
    async with db.long_transaction():
        job.progress.begin("Dropping the old index")
        structured = await db.run(trigrams.entries)
        await db.run(fts.install_compact)
        await rebuild_indexes(job, db, structured)


async def rebuild_indexes(job: Job, db: Database, structured: dict[int, bool]) -> None:
    """Structured rows end up indexed as they were, which is how Hermes's SQLite will want to remove them."""
    indexes = await db.run(lambda conn: conn.features.search_indexes)
    for number, index in enumerate(indexes, 1):
        job.progress.begin(f"Building search index {number} of {len(indexes)}")
        await db.run(fts.rebuild, index)
    await db.run(trigrams.restate, structured)
