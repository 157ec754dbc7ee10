"""Causes whose bytes say nothing that is not said elsewhere in the store."""

import asyncio
from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, WASTE_FROM, Evidence, Finding
from hermes_tui.jobs.sessions.undouble import Undouble
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.shrink.optimize_storage import OUTDATED, OptimizeStorage
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.store.hermes.features import Layout
from hermes_tui.units import counted, format_bytes

_NORMAL_WAL = 8_000_000  # SQLite checkpoints at about half of this


async def copies(evidence: Evidence) -> Finding | None:
    space = evidence.space
    with_copies = [
        session.id for session in space.sessions if space.survey.usage(session.id).redundant.rows
    ]
    size = await asyncio.to_thread(space.share, reclaimed=with_copies)
    if not evidence.is_notable(size, WASTE_FROM):
        return None
    total = space.survey.total()
    sentence = f"{total.redundant.rows / total.total.rows:.0%} of rows are copies left by prune or compaction."
    if any(restamps.rows for restamps in space.survey.restamps.values()):
        sentence += (
            " The gateway gave some of them new timestamps, so Hermes's history repeats them."
        )
    remedy = (
        "Run `hermes-tui sessions reclaim`; it loses nothing. Against new copies, run `hermes update` "
        "or raise the prune threshold."
    )
    return await evidence.cured_by(Reclaim(), "redundant_copies", size, sentence, remedy)


async def doubled_messages(evidence: Evidence) -> Finding | None:
    if not evidence.doubled:
        return None
    size = evidence.space.with_index_entries(sum(evidence.doubled.values()))
    sentence = f"In {counted(len(evidence.doubled), 'session')}, messages were written twice, and the model is sent both."
    remedy = "Run `hermes-tui sessions undouble`. It changes what the model is sent, so nothing else does it for you."
    return replace(
        await evidence.cured_by(Undouble(), "doubled_messages", size, sentence, remedy),
        sessions=evidence.doubled,
    )


async def legacy_index(evidence: Evidence) -> Finding | None:
    layout = evidence.space.calibration.layout
    size = await asyncio.to_thread(evidence.space.share, migrated=True) if layout in OUTDATED else 0
    if evidence.has_sick_index or not evidence.is_notable(size, WASTE_FROM):
        return None
    why = (
        "keeps two more copies of all text"
        if layout is Layout.INLINE
        else "has an older, larger layout"
    )
    remedy = "Run `hermes-tui sessions optimize-storage`."
    return await evidence.cured_by(
        OptimizeStorage(), "legacy_index", size, f"The search index {why}.", remedy
    )


async def free_pages(evidence: Evidence) -> Finding | None:
    size = evidence.space.calibration.pages.total - (await evidence.space.estimate()).size_after
    if evidence.has_sick_index or not evidence.is_notable(size, WASTE_FROM):
        return None
    sentence = "Deleted rows have left free pages and index entries in the file."
    return await evidence.cured_by(
        Optimize(), "free_pages", size, sentence, "Run `hermes-tui sessions optimize`."
    )


async def wal(evidence: Evidence) -> Finding | None:
    size = evidence.wal_bytes
    if size <= _NORMAL_WAL or not evidence.is_notable(size, CONTENT_FROM):
        return None
    sentence = f"The WAL beside the store has grown to {format_bytes(size)}."
    remedy = "Stop Hermes, then run `hermes-tui sessions optimize`."
    return await evidence.cured_by(Optimize(), "wal", size, sentence, remedy)
