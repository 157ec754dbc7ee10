"""Causes whose bytes are the only copy of something."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, MOST, Evidence, Finding
from hermes_tui.jobs.sessions.delete import Delete
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.slim import Slim
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.text import one_line
from hermes_tui.units import DAY, counted, format_bytes

_RUNS_TO_KEEP = (20, 5, 1)
_ABANDONED_DAYS = 90


async def images(evidence: Evidence) -> Finding | None:
    survey = evidence.space.survey
    held = survey.text.images() - survey.copied_text.images()
    size = held.total() + evidence.space.indexed_base64()
    sentence = f"Images, stored as base64, take {format_bytes(size)} with their share of the index."
    return await _slimmed(evidence, "images", "images", size, sentence, held)


async def reasoning(evidence: Evidence) -> Finding | None:
    survey = evidence.space.survey
    if not evidence.is_notable(
        sum(survey.by_column[column].total() for column in REASONING), CONTENT_FROM
    ):
        return None
    held = sum((Counter(survey.by_column[column]) for column in REASONING), Counter[str]())
    copied_text = survey.copied_text.by_session()
    for session_id in held:  # what a copy holds besides its text is mostly reasoning
        held[session_id] -= survey.usage(session_id).redundant.bytes - copied_text[session_id]
    column = max(REASONING, key=lambda column: survey.by_column[column].total())
    sentence = f"The model's reasoning takes {format_bytes((+held).total())}, most of it in the column {column}."
    return await _slimmed(evidence, "reasoning", "reasoning", (+held).total(), sentence, +held)


async def system_prompts(evidence: Evidence) -> Finding | None:
    held = evidence.space.survey.prompts
    size = sum(held.values())
    sentence = f"The system prompts of {counted(len(held), 'session')} take {format_bytes(size)}."
    return await _slimmed(evidence, "system_prompts", "prompts", size, sentence, held)


async def _slimmed(
    evidence: Evidence, cause: str, only: str, size: int, sentence: str, held: Mapping[str, int]
) -> Finding | None:
    """The remedy is the gentlest slim that takes most of it."""
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    for include_live in (True,) if only == "prompts" else (False, True):
        command = f"hermes-tui sessions slim --only {only}" + " --include-live" * include_live
        remedy = f"Run `{command}`. It moves them to cold storage, and the conversations stay."
        finding = await evidence.cured_by(
            Slim(only=only, include_live=include_live), cause, size, sentence, remedy
        )
        if finding.gain >= MOST * size:
            return replace(finding, sessions=held)
    rest = "The rest is in sessions that have not ended, or is something that their provider needs."
    return replace(
        finding, bytes=finding.gain, sentence=f"{finding.sentence} {rest}", sessions=held
    )


async def scheduled_runs(evidence: Evidence) -> Finding | None:
    space = evidence.space
    runs = [session for session in space.sessions if session.job is not None]
    size = await asyncio.to_thread(space.share, deleted=[run.id for run in runs]) if runs else 0
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    for kept in _RUNS_TO_KEEP:
        selection = Selection(filters={"keep-last": str(kept)})
        going = selection.choose(runs, space.survey.size).chosen
        if len(going) >= (1 + MOST) / 2 * len(runs):
            break
    has_open = any(not run.ended for run in going)
    command = f"hermes-tui sessions delete --keep-last {kept}" + " --include-open" * has_open
    remedy = f"Run `{command}`. It keeps the newest runs of each job, and `sessions restore` brings any other back."
    sentence = (
        f"Scheduled jobs have left {counted(len(runs), 'run')}, which take {format_bytes(size)}."
    )
    finding = await evidence.cured_by(
        Delete(selection, include_open=has_open), "scheduled_sessions", size, sentence, remedy
    )
    return finding if finding.gain >= MOST * size else replace(finding, bytes=finding.gain)


async def idle_sessions(evidence: Evidence) -> Finding | None:
    space, cutoff = evidence.space, time.time() - _ABANDONED_DAYS * DAY
    idle = [
        s.id
        for s in space.sessions
        if not (s.ended or s.pinned or s.archived) and (s.last_active or cutoff) < cutoff
    ]
    size = await asyncio.to_thread(space.share, deleted=idle) if len(idle) > 20 else 0
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    job = Delete(
        Selection(filters={"older-than": f"{_ABANDONED_DAYS}d", "ended": "no"}), include_open=True
    )
    sentence = f"{counted(len(idle), 'session')} never ended, and have been idle for over {_ABANDONED_DAYS} days."
    remedy = (
        f"Run `hermes-tui sessions delete --older-than {_ABANDONED_DAYS}d --ended no --include-open`. "
        "`sessions restore` brings any of them back."
    )
    return await evidence.cured_by(job, "idle_sessions", size, sentence, remedy)


async def state_meta(evidence: Evidence) -> Finding | None:
    size = evidence.meta.total()
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    ((prefix, most),) = evidence.meta.most_common(1)
    sentence = f"Hermes's own notes in state_meta take {format_bytes(size)}, {format_bytes(most)} under {one_line(prefix)}."
    remedy = "Only Hermes knows which it still needs. Run `hermes update`, and report the key if it goes on growing."
    return Finding("state_meta", size, sentence, remedy, 0)
