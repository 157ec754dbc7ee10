"""The parts of the file, and the largest tools, columns, sources, jobs and rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from hermes_tui.home.inventory import Entry
from hermes_tui.store.hermes.features import CJK_INDEX, TRIGRAM_INDEX, WORD_INDEX
from hermes_tui.store.sizes.amounts import Amounts
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.lineage import job_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line

SHOWN = 10
PART_NAMES = {
    "live": "Live rows",
    "doubled": "Doubled live rows",
    "history": "History",
    "withdrawn": "Undone rows",
    "redundant": "Copies",
    "word_index": "Word index",
    "trigram_index": "Substring index",
    "system_prompts": "System prompts",
    "session_rows": "Session rows",
    "state_meta": "Hermes's own notes",
    "row_indexes": "Ordinary indexes",
    "row_overhead": "Small columns and slack",
    "other": "Other tables",
    "free": "Unused pages",
}
BESIDE_NAMES = {
    "wal": "WAL",
    "backups": "Backups",
    "snapshots": "Snapshots",
    "transcripts": "Transcripts",
    "undo_files": "Undo files",
    "cold_storage": "Cold storage",
    "home_files": "Logs and other files",
}


@dataclass(frozen=True)
class Share:
    """Something that holds bytes, and where they are."""

    name: str  # safe for a bug report
    label: str
    bytes: int
    sessions: Mapping[str, int] = field(default_factory=dict)
    row_id: int | None = None


def parts(space: Space, file_bytes: int, doubled: int) -> dict[str, int]:
    """They sum to `file_bytes`."""
    found = dict.fromkeys(PART_NAMES, 0) | {
        name: tally.bytes for name, tally in space.survey.total().parts().items()
    }
    found |= {
        "live": found["live"] - doubled,
        "doubled": doubled,
        "free": space.calibration.pages.free,
    }
    for name, extent in space.calibration.pages.extents.items():
        found[_part_of(name, extent.table)] += extent.now
    inline_prompts = min(
        max(sum(space.survey.prompts.values()) - found["system_prompts"], 0), found["session_rows"]
    )
    found["system_prompts"] += inline_prompts
    found["session_rows"] -= inline_prompts
    if (
        known := sum(found.values())
    ) > file_bytes:  # some of it is still in the WAL, or the estimate overshoots
        found = {name: size * file_bytes // known for name, size in found.items()}
    return found | {"row_overhead": file_bytes - sum(found.values())}


def _part_of(name: str, table: str) -> str:
    if table.startswith(TRIGRAM_INDEX):
        return "trigram_index"
    if table.startswith(WORD_INDEX) and not table.startswith(CJK_INDEX):
        return "word_index"
    if table in ("system_prompts", "state_meta"):
        return table
    return "row_indexes" if name != table else "session_rows" if table == "sessions" else "other"


def beside(entries: list[Entry], wal_bytes: int) -> dict[str, int]:
    """The rest of the home, without other profiles."""
    groups = dict.fromkeys(["store_copies", "retired_wal"], "backups")
    groups |= dict.fromkeys(["request_dumps", "session_logs", "stray_history"], "transcripts")
    found = dict.fromkeys(BESIDE_NAMES, 0) | {"wal": wal_bytes}
    for entry in (entry for entry in entries if entry.kind not in ("store", "profiles")):
        found[entry.kind if entry.kind in found else groups.get(entry.kind, "home_files")] += (
            entry.bytes
        )
    return found


def largest(space: Space, meta: Counter[str], files: list[Entry]) -> dict[str, list[Share]]:
    survey = space.survey
    by_source: dict[str, Amounts] = defaultdict(Amounts)
    by_job: dict[str, Amounts] = defaultdict(Amounts)
    newest_run: dict[str, Session] = {}
    for session in space.sessions:
        size = survey.size(session.id)
        by_source[session.source].add(session.id, size)
        if (job := session.job) is not None:
            by_job[job].add(session.id, size)
            newest_run.setdefault(job, session)
    jobs = [
        Share(
            share.name,
            f"{job_name(newest_run[job])} ({len(share.sessions):,} runs)",
            share.bytes,
            share.sessions,
        )
        for job, share in _top(by_job).items()
    ]
    return {
        "tools": [*_top(survey.by_tool).values()],
        "columns": [*_top(survey.by_column).values()],
        "sources": [*_top(by_source).values()],
        "jobs": jobs,
        "rows": _largest_rows(space),
        "notes": [
            Share(prefix, one_line(prefix), size)
            for prefix, size in meta.most_common(SHOWN)
            if size > 10_000
        ],
        "folders": [
            Share(e.kind, one_line(f"{e.path} ({e.kind})"), e.bytes)
            for e in files
            if e.kind != "store"
        ][:SHOWN],
    }


def _top(groups: Mapping[str, Amounts]) -> dict[str, Share]:
    totals = Counter({name: sessions.total() for name, sessions in groups.items()})
    return {
        name: Share(name, one_line(name[:200]), size, groups[name])
        for name, size in totals.most_common(SHOWN)
        if size
    }


def _largest_rows(space: Space) -> list[Share]:
    # Rows of one size in one session are copies, and listed once.
    distinct = {
        (size, session_id): row_id
        for size, row_id, session_id in sorted(space.survey.largest, reverse=True)
    }
    top = [(size, session_id, row_id) for (size, session_id), row_id in distinct.items() if size][
        :SHOWN
    ]
    wanted = {session_id for _, session_id, _ in top}
    labels = {session.id: session.label for session in space.sessions if session.id in wanted}
    return [
        Share(
            str(row_id),
            f"#{row_id} in {labels.get(session_id, '?')}",
            size,
            {session_id: size},
            row_id,
        )
        for size, session_id, row_id in top
    ]
