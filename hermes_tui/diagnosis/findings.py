"""The causes of a large store, each with its remedy. A new cause is one function and one line in CAUSES."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from hermes_tui.diagnosis.health import Health
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.sessions.delete import Delete
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.optimize import Optimize
from hermes_tui.jobs.shrink.optimize_storage import OUTDATED, OptimizeStorage
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.store.features import Layout
from hermes_tui.store.sizes.space import Space
from hermes_tui.units import counted, format_bytes

_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items")
_SMALLEST = 100_000
_WASTE_FROM = 0.08  # of the file, for what can go without loss
_CONTENT_FROM = 0.25  # for what the user may well want to keep
_NORMAL_WAL = 8_000_000  # SQLite checkpoints at about half of this


@dataclass(frozen=True)
class Finding:
    cause: str
    bytes: int  # what this cause takes, by which findings are ranked
    sentence: str
    remedy: str
    gain: int  # what the remedy should free
    job: Job | None = None
    sessions: Mapping[str, int] = field(default_factory=dict)


class Evidence(NamedTuple):
    found: Inspection
    space: Space
    beside: Mapping[str, int]  # bytes by kind, of the files around the store
    health: Health

    @property
    def has_sick_index(self) -> bool:
        """Its size then says nothing about free pages or its layout."""
        return any(
            problem.name in ("damaged_index", "stale_index", "unfinished_migration") for problem in self.health.problems
        )

    def is_notable(self, size: int, share: float) -> bool:
        return size >= max(_SMALLEST, share * (self.space.file_bytes - self.beside["wal"]))

    async def cured_by(self, job: Job, cause: str, size: int, sentence: str, remedy: str) -> Finding:
        """The gain is that of the job's own plan, so it is the same wherever the job is offered."""
        gain = (await job.plan(self.found)).gain
        effect = f"frees about {format_bytes(gain)}" if gain else "has to wait until Hermes is done with them"
        return Finding(cause, size, f"{sentence} {job.title} {effect}.", remedy, gain, job)


async def _copies(evidence: Evidence) -> Finding | None:
    space = evidence.space
    size = await asyncio.to_thread(
        space.share, reclaimed=[session.id for session in space.sessions if session.id in space.survey.copied_text]
    )
    if not evidence.is_notable(size, _WASTE_FROM):
        return None
    total = space.survey.total()
    sentence = f"{total.redundant.rows / total.total.rows:.0%} of rows are copies left by prune or compaction."
    if any(restamps.rows for restamps in space.survey.restamps.values()):
        sentence += " The gateway gave some of them new timestamps, so Hermes's history repeats them."
    remedy = (
        "Run `hermes-tui sessions reclaim`; it loses nothing. Against new copies, run `hermes update` "
        "or raise the prune threshold."
    )
    return await evidence.cured_by(Reclaim(), "redundant_copies", size, sentence, remedy)


async def _legacy_index(evidence: Evidence) -> Finding | None:
    layout = evidence.space.calibration.layout
    size = await asyncio.to_thread(evidence.space.share, migrated=True) if layout in OUTDATED else 0
    if evidence.has_sick_index or not evidence.is_notable(size, _WASTE_FROM):
        return None
    why = "keeps two more copies of all text" if layout is Layout.INLINE else "has an older, larger layout"
    remedy = "Run `hermes-tui sessions optimize-storage`."
    return await evidence.cured_by(OptimizeStorage(), "legacy_index", size, f"The search index {why}.", remedy)


async def _free_pages(evidence: Evidence) -> Finding | None:
    size = evidence.space.calibration.pages.total - (await evidence.space.estimate()).size_after
    if evidence.has_sick_index or not evidence.is_notable(size, _WASTE_FROM):
        return None
    sentence = "Deleted rows have left free pages and index entries in the file."
    return await evidence.cured_by(Optimize(), "free_pages", size, sentence, "Run `hermes-tui sessions optimize`.")


async def _scheduled_runs(evidence: Evidence) -> Finding | None:
    space = evidence.space
    runs = [session.id for session in space.sessions if session.source == "cron"]
    size = await asyncio.to_thread(space.share, deleted=runs) if runs else 0
    if not evidence.is_notable(size, _CONTENT_FROM):
        return None
    job = Delete(Selection(filters={"source": "cron"}))
    sentence = f"Scheduled jobs have left {counted(len(runs), 'run')}."
    remedy = "Run `hermes-tui sessions delete --source cron`; add --older-than 30d to keep the recent ones."
    return await evidence.cured_by(job, "scheduled_sessions", size, sentence, remedy)


async def _images(evidence: Evidence) -> Finding | None:
    survey = evidence.space.survey
    images = Counter({session_id: text.images for session_id, text in survey.text.items() if text.images})
    images -= Counter({session_id: text.images for session_id, text in survey.copied_text.items()})
    size = images.total() + evidence.space.indexed_base64()
    sentence = f"Images, stored as base64, take {format_bytes(size)} with their share of the index."
    return await _held_by_sessions(evidence, "images", size, sentence, images)


async def _reasoning(evidence: Evidence) -> Finding | None:
    survey = evidence.space.survey
    reasoning = sum((survey.by_column[column] for column in _REASONING), Counter[str]())
    for session_id, text in survey.copied_text.items():  # what a copy holds besides its text is mostly reasoning
        reasoning[session_id] -= survey.usage(session_id).redundant.bytes - text.total
    reasoning = +reasoning
    column = max(_REASONING, key=lambda column: survey.by_column[column].total())
    sentence = f"The model's reasoning takes {format_bytes(reasoning.total())}, most of it in the column {column}."
    advice = " A lower reasoning effort stores less."
    return await _held_by_sessions(evidence, "reasoning", reasoning.total(), sentence, reasoning, advice)


async def _held_by_sessions(
    evidence: Evidence, cause: str, size: int, sentence: str, held: Counter[str], advice: str = ""
) -> Finding | None:
    """No job removes these without loss; the remedy is to let the sessions go that hold most of them."""
    if not evidence.is_notable(size, _CONTENT_FROM):
        return None
    top, left = {}, 0.9 * held.total()
    for session_id, part in held.most_common():
        if left > 0:
            top[session_id], left = part, left - part
    remedy = f"Export and delete those you can spare of the {counted(len(top), 'session')} with most of it.{advice}"
    return Finding(cause, size, sentence, remedy, (await evidence.space.estimate(deleted=top)).gain, sessions=top)


async def _wal(evidence: Evidence) -> Finding | None:
    size = evidence.beside["wal"]
    if size <= _NORMAL_WAL or size < _CONTENT_FROM * (evidence.space.file_bytes - size):
        return None
    sentence = f"The WAL beside the store has grown to {format_bytes(size)}."
    remedy = "Stop Hermes, then run `hermes-tui sessions optimize`."
    return await evidence.cured_by(Optimize(), "wal", size, sentence, remedy)


async def _files(evidence: Evidence, kinds: tuple[str, ...], what: str, remedy: str) -> Finding | None:
    size = sum(evidence.beside[kind] for kind in kinds)
    if not evidence.is_notable(size, _CONTENT_FROM):
        return None
    return Finding(kinds[0], size, f"{what} beside the store take {format_bytes(size)}.", remedy, size)


CAUSES: tuple[Callable[[Evidence], Awaitable[Finding | None]], ...] = (
    _copies,
    _legacy_index,
    _free_pages,
    _scheduled_runs,
    _images,
    _reasoning,
    _wal,
    partial(
        _files,
        kinds=("backups", "snapshots"),
        what="Backups and snapshots",
        remedy="Remove those you no longer need: state.db.* files, backups/ and state-snapshots/ in the home.",
    ),
    partial(
        _files, kinds=("transcripts",), what="Transcripts and request dumps", remedy="Remove old files from sessions/."
    ),
    partial(
        _files,
        kinds=("undo_files",),
        what="Undo files",
        remedy="Discard those you no longer need: `hermes-tui undo --list`.",
    ),
)


async def find(evidence: Evidence) -> list[Finding]:
    findings = [finding for cause in CAUSES if (finding := await cause(evidence))]
    return sorted(findings, key=lambda finding: -finding.bytes)
