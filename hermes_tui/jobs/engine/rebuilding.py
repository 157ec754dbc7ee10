"""For a job that changes much of a store: leave the search indexes alone, then build them anew."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sqlite import vacuum


async def can_rebuild_afterwards(writer: Writer, growth: int = 0) -> bool:
    """The whole file may go through the journal or the WAL, as may the bytes that it grows by."""
    if not writer.alone:
        return False
    store = writer.home.store.resolve()
    wanted = [(store.parent, vacuum.stored_bytes(store) + 2 * growth)]
    if disk_space.blockers(disk_space.needs(wanted, alone=True)):
        return False
    return await writer.read(fts.can_rebuild)


@asynccontextmanager
async def rebuilding_afterwards(writer: Writer, *other_triggers: str) -> AsyncIterator[None]:
    """Without the triggers, and all in one transaction, so that they are never missing."""
    async with writer.one_transaction():
        triggers = await writer.run_alone(fts.drop_triggers, *other_triggers)
        yield
        forms = await writer.read(trigrams.forms)
        await writer.run_alone(fts.rebuild_all, forms, writer.progress)
        await writer.run_alone(fts.run_all, triggers)
