"""Causes whose bytes say nothing that is not said elsewhere in the store."""

import asyncio
from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, WASTE_FROM, Evidence, Finding
from hermes_tui.jobs.sessions.undouble import Undouble
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.shrink.optimize_storage import OUTDATED, OptimizeStorage
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.store.hermes.layouts import Layout
from hermes_tui.units import counted, format_bytes

COPIES = "redundant_copies"
_NORMAL_WAL = 8_000_000  # bytes; SQLite empties it at about half of this


async def copies(evidence: Evidence) -> Finding | None:
    space = evidence.space
    features = evidence.features
    size = space.by_state().copies
    if not evidence.is_notable(size, WASTE_FROM):
        return None

    share_of_rows = space.usage.redundant.rows / space.usage.total.rows
    makers = "prunes or compactions" if features.has_proactive_prune else "compactions"
    sentence = f"{share_of_rows:.0%} of rows are copies left by {makers}."
    if any(restamps.rows for restamps in space.survey.records.restamps().values()):
        sentence += " Some have new timestamps, so Hermes's history repeats them."
    remedy = "Run `hermes-tui reclaim`. It loses nothing."
    if features.has_proactive_prune and not features.prunes_in_place:
        remedy += " `hermes update` stops new ones from prunes."
    return await evidence.cured_by(Reclaim(), COPIES, size, sentence, remedy)


async def doubled_messages(evidence: Evidence) -> Finding | None:
    if not evidence.doubled:
        return None
    row_bytes = sum(evidence.doubled.values())
    size = await asyncio.to_thread(evidence.space.with_index_entries, row_bytes)
    sessions = counted(len(evidence.doubled), "session")
    sentence = f"In {sessions}, messages were written twice, and the model is sent both."
    remedy = (
        "Run `hermes-tui undouble`. "
        "It changes what the model is sent, so nothing else does it for you."
    )
    finding = await evidence.cured_by(Undouble(), "doubled_messages", size, sentence, remedy)
    return replace(finding, sessions=evidence.doubled)


async def legacy_index(evidence: Evidence) -> Finding | None:
    layout = evidence.space.calibration.layout
    if layout not in OUTDATED or evidence.has_sick_index:
        return None
    size = await asyncio.to_thread(evidence.space.share, migrated=True)
    if not evidence.is_notable(size, WASTE_FROM):
        return None
    sentence = "The search index has an older, larger layout."
    if layout is Layout.INLINE:
        sentence = "The search index keeps two more copies of all text."
    remedy = "Run `hermes-tui optimize-storage`."
    return await evidence.cured_by(OptimizeStorage(), "legacy_index", size, sentence, remedy)


async def free_pages(evidence: Evidence) -> Finding | None:
    size = evidence.space.calibration.pages.total - (await evidence.space.estimate()).size_after
    if evidence.has_sick_index or not evidence.is_notable(size, WASTE_FROM):
        return None
    sentence = "Deleted rows have left unused space in the file and its indexes."
    return await _cured_by_optimize(
        evidence, "free_pages", size, sentence, "Run `hermes-tui optimize`."
    )


async def wal(evidence: Evidence) -> Finding | None:
    size = evidence.wal_bytes
    if size <= _NORMAL_WAL or not evidence.is_notable(size, CONTENT_FROM):
        return None
    sentence = f"The write-ahead log (WAL) beside the store has grown to {format_bytes(size)}."
    remedy = "Stop Hermes, then run `hermes-tui optimize`."
    return await _cured_by_optimize(evidence, "wal", size, sentence, remedy)


async def _cured_by_optimize(
    evidence: Evidence, cause: str, size: int, sentence: str, remedy: str
) -> Finding:
    job = Optimize()
    gain = (await job.propose(evidence.inspection)).gain
    sentence += f" {job.title} frees {format_bytes(gain)}."
    return Finding(cause, size, sentence, remedy, gain, job)
