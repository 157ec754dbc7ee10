"""The parts of the file, and the largest tools, columns, sources, jobs and rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from hermes_tui.store.features import TRIGRAM_INDEX, WORD_INDEX
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.lineage import job_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line

SHOWN = 10
FILE_PARTS = ("live", "history", "withdrawn", "redundant", "word_index", "trigram_index", "other", "free")
PART_NAMES = {
    "live": "Live rows",
    "history": "Unique history",
    "withdrawn": "Withdrawn rows",
    "redundant": "Redundant rows",
    "word_index": "Word index",
    "trigram_index": "Trigram index",
    "other": "Other tables and indexes",
    "free": "Free pages",
    "wal": "WAL",
    "backups": "Backups",
    "snapshots": "Snapshots",
    "transcripts": "Transcripts",
    "undo_files": "Undo files",
}


@dataclass(frozen=True)
class Share:
    """Something that holds bytes, and where they are."""

    name: str  # safe for a bug report
    label: str
    bytes: int
    sessions: Mapping[str, int] = field(default_factory=dict)
    row_id: int | None = None


def parts(space: Space, file_bytes: int) -> dict[str, int]:
    """They sum to `file_bytes`. "other" is the rest: small columns, slack in pages, other tables, row indexes."""
    found = {name: tally.bytes for name, tally in space.survey.total().parts().items()}
    found |= {"word_index": space.index_bytes(WORD_INDEX), "trigram_index": space.index_bytes(TRIGRAM_INDEX)}
    free = space.calibration.pages.free
    known = sum(found.values()) + free
    if known > file_bytes:  # some of it is still in the WAL, or the estimate overshoots
        found = {name: size * file_bytes // known for name, size in found.items()}
        free = free * file_bytes // known
    return found | {"other": file_bytes - sum(found.values()) - free, "free": free}


def largest(space: Space) -> dict[str, list[Share]]:
    survey = space.survey
    by_source: dict[str, Counter[str]] = defaultdict(Counter)
    by_job: dict[str, Counter[str]] = defaultdict(Counter)
    newest_run: dict[str, Session] = {}
    for session in space.sessions:
        by_source[session.source][session.id] = size = survey.size(session.id)
        if (job := session.job) is not None:
            by_job[job][session.id] = size
            newest_run.setdefault(job, session)
    jobs = [
        Share(share.name, f"{job_name(newest_run[job])} ({len(share.sessions):,} runs)", share.bytes, share.sessions)
        for job, share in _top(by_job).items()
    ]
    return {
        "tools": [*_top(survey.by_tool).values()],
        "columns": [*_top(survey.by_column).values()],
        "sources": [*_top(by_source).values()],
        "jobs": jobs,
        "rows": _largest_rows(space),
    }


def _top(groups: Mapping[str, Counter[str]]) -> dict[str, Share]:
    totals = Counter({name: sessions.total() for name, sessions in groups.items()})
    return {
        name: Share(name, one_line(name[:200]), size, groups[name]) for name, size in totals.most_common(SHOWN) if size
    }


def _largest_rows(space: Space) -> list[Share]:
    # Rows of one size in one session are copies, and listed once.
    distinct = {(size, session_id): row_id for size, row_id, session_id in sorted(space.survey.largest, reverse=True)}
    top = [(size, session_id, row_id) for (size, session_id), row_id in distinct.items() if size][:SHOWN]
    wanted = {session_id for _, session_id, _ in top}
    labels = {session.id: session.label for session in space.sessions if session.id in wanted}
    return [
        Share(str(row_id), f"#{row_id} in {labels.get(session_id, '?')}", size, {session_id: size}, row_id)
        for size, session_id, row_id in top
    ]
