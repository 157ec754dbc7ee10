"""Causes whose bytes are the only copy of something."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

from hermes_tui.diagnosis.evidence import CONTENT_FROM, MOST, WASTE_FROM, Evidence, Finding
from hermes_tui.jobs.sessions.delete import Delete
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.slim import Slim
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.hermes.tables import TURN_RESULT
from hermes_tui.text import one_line
from hermes_tui.units import DAY, counted, format_bytes

# We advise keeping the most runs of each job with which this share of all runs still goes.
_RUNS_TO_KEEP = (20, 5, 1)
_RUNS_THAT_SHOULD_GO = 0.9
_ABANDONED_DAYS = 90
_MANY_SESSIONS = 20
_LARGE_COLUMN = 20_000_000  # bytes; so large a column is named in a store of any size


async def images(evidence: Evidence) -> Finding | None:
    space = evidence.space
    by_session = await asyncio.to_thread(space.survey.records.image_bytes)
    size = by_session.total() + space.indexed_base64()
    sentence = f"Images, stored as base64, take {format_bytes(size)} with their share of the index."
    return await _cured_by_slim(evidence, "images", "images", size, sentence, by_session)


async def reasoning(evidence: Evidence) -> Finding | None:
    records = evidence.space.survey.records
    by_column = await asyncio.to_thread(records.bytes_by_column)
    if not evidence.is_notable(sum(by_column[column] for column in REASONING), CONTENT_FROM):
        return None
    by_session = await asyncio.to_thread(records.bytes_in_columns, REASONING)
    # What a copy holds besides its text is mostly reasoning, and is a reclaim's to remove.
    by_session -= await asyncio.to_thread(records.copied_bytes_besides_text)
    size = by_session.total()
    column = max(REASONING, key=lambda column: by_column[column])
    sentence = (
        f"The model's reasoning takes {format_bytes(size)}, most of it in the column {column}."
    )
    return await _cured_by_slim(evidence, "reasoning", "reasoning", size, sentence, by_session)


async def system_prompts(evidence: Evidence) -> Finding | None:
    by_session = evidence.space.survey.prompts
    size = sum(by_session.values())
    sessions = counted(len(by_session), "session")
    sentence = f"The system prompts of {sessions} take {format_bytes(size)}."
    return await _cured_by_slim(evidence, "system_prompts", "prompts", size, sentence, by_session)


async def _cured_by_slim(
    evidence: Evidence,
    cause: str,
    only: str,
    size: int,
    sentence: str,
    by_session: Mapping[str, int],
) -> Finding | None:
    """The remedy is the gentlest slim that takes most of it. `only` is the value for its --only."""
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    job = Slim(only=only)
    command = f"hermes-tui slim --only {only}"
    gain = await evidence.gain_of(job)
    if gain < MOST * size:
        job = Slim(only=only, include_live=True)
        command += " --include-live"
        gain = await evidence.gain_of(job)

    where = "in sessions that have not ended, or that their provider still needs"
    if not gain:
        remedy = f"None can be moved yet: they are {where}. Ending a session lets its own go."
        return Finding(cause, size, sentence, remedy, 0, sessions=by_session)
    sentence += f" {job.title} frees {format_bytes(gain)}."
    if gain < MOST * size:
        sentence += f" The rest are {where}."
    remedy = f"Run `{command}`. It moves them to cold storage, and the conversations stay."
    return Finding(cause, size, sentence, remedy, gain, job, by_session)


async def scheduled_runs(evidence: Evidence) -> Finding | None:
    space = evidence.space
    runs = [session for session in space.sessions if session.job is not None]
    size = await asyncio.to_thread(space.share, deleted=[run.id for run in runs])
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    for kept in _RUNS_TO_KEEP:
        selection = Selection(filters={"keep-last": str(kept)})
        going = selection.choose(runs, space.survey.size).chosen
        if len(going) >= _RUNS_THAT_SHOULD_GO * len(runs):
            break

    command = f"hermes-tui delete --keep-last {kept}"
    some_are_open = any(not run.ended for run in going)
    if some_are_open:
        command += " --include-open"
    sentence = (
        f"Scheduled jobs have left {counted(len(runs), 'run')}, which take {format_bytes(size)}."
    )
    remedy = f"Run `{command}`. It keeps the newest runs of each job; any other can be restored."
    job = Delete(selection, include_open=some_are_open)
    finding = await evidence.cured_by(job, "scheduled_sessions", size, sentence, remedy)
    if finding.gain < MOST * size:  # then name only what goes, and not the runs that are kept
        return replace(finding, bytes=finding.gain)
    return finding


async def idle_sessions(evidence: Evidence) -> Finding | None:
    cutoff = time.time() - _ABANDONED_DAYS * DAY
    idle = []
    for session in evidence.space.sessions:
        is_put_away = session.ended or session.pinned or session.archived
        if not is_put_away and session.last_active and session.last_active < cutoff:
            idle.append(session.id)
    if len(idle) <= _MANY_SESSIONS:
        return None
    size = await asyncio.to_thread(evidence.space.share, deleted=idle)
    if not evidence.is_notable(size, CONTENT_FROM):
        return None

    age = f"{_ABANDONED_DAYS}d"
    job = Delete(Selection(filters={"older-than": age, "ended": "no"}), include_open=True)
    sessions = counted(len(idle), "session")
    sentence = f"{sessions} never ended, and have been idle for over {_ABANDONED_DAYS} days."
    remedy = (
        f"Run `hermes-tui delete --older-than {age} --ended no --include-open`. "
        "Any of them can be restored."
    )
    return await evidence.cured_by(job, "idle_sessions", size, sentence, remedy)


async def empty_sessions(evidence: Evidence) -> Finding | None:
    """They take little room, but fill every list."""
    space = evidence.space
    empty = [
        session
        for session in space.sessions
        if session.id not in space.survey.usages and not session.pinned
    ]
    if len(empty) <= _MANY_SESSIONS:
        return None
    size = await asyncio.to_thread(space.share, deleted=[session.id for session in empty])
    command = "hermes-tui delete --max-messages 0"
    some_are_open = any(not session.ended for session in empty)
    if some_are_open:
        command += " --include-open"
    job = Delete(Selection(filters={"max-messages": "0"}), include_open=some_are_open)
    sentence = f"{counted(len(empty), 'session')} are empty: nothing was ever said in them."
    remedy = f"Run `{command}`. Any of them can be restored."
    return Finding("empty_sessions", size, sentence, remedy, await evidence.gain_of(job), job)


async def state_meta(evidence: Evidence) -> Finding | None:
    size = evidence.meta.total()
    if not evidence.is_notable(size, CONTENT_FROM):
        return None
    prefix, most = evidence.meta.most_common(1)[0]
    sentence = (
        f"Hermes's own notes in state_meta take {format_bytes(size)}, "
        f"{format_bytes(most)} under {one_line(prefix)}."
    )
    if prefix.startswith(TURN_RESULT):
        sentence += " Those are the results of its past turns."
    remedy = "Only Hermes knows which it still needs. "
    if evidence.features.is_current:
        remedy += "Report that key to its makers if it goes on growing."
    else:
        remedy += "Run `hermes update`, and report that key if it goes on growing."
    return Finding("state_meta", size, sentence, remedy, 0)


async def unknown_columns(evidence: Evidence) -> Finding | None:
    names = evidence.features.unknown_columns
    if not names:
        return None
    records = evidence.space.survey.records
    by_column = await asyncio.to_thread(records.bytes_by_column)
    size = sum(by_column[name] for name in names)
    if size < _LARGE_COLUMN and not evidence.is_notable(size, WASTE_FROM):
        return None
    largest = max(names, key=lambda name: by_column[name])
    sentence = (
        f"The column {one_line(largest)}, which hermes-tui does not know, "
        f"holds {format_bytes(by_column[largest])}."
    )
    remedy = "A newer hermes-tui may know it. Until then, only deleting sessions frees it."
    by_session = await asyncio.to_thread(records.bytes_in_columns, names)
    return Finding("unknown_columns", size, sentence, remedy, 0, sessions=by_session)
