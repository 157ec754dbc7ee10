"""The parts of the file, and the largest tools, columns, sources, jobs and rows."""

from collections import Counter
from typing import NamedTuple

from hermes_tui.home.inventory import Entry
from hermes_tui.store.hermes.layouts import CJK_INDEX, TRIGRAM_INDEX, WORD_INDEX
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.lineage import job_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line

_SHOWN = 10
_SMALLEST_NOTES = 10_000  # bytes
_MESSAGES = "The messages themselves"

# The keys are those of the JSON. Parts with the same words are shown as one.
PART_NAMES = {
    "live": _MESSAGES,
    "doubled": _MESSAGES,
    "history": _MESSAGES,
    "withdrawn": _MESSAGES,
    "redundant": _MESSAGES,
    "word_index": "Search index of words",
    "trigram_index": "Search index of substrings",
    "system_prompts": "System prompts",
    "session_rows": "Titles, settings and counters",
    "state_meta": "Hermes's own notes",
    "row_indexes": "Indexes for finding rows",
    "unknown_columns": "Columns that we do not know",
    "row_overhead": "Ids, dates and gaps between rows",
    "other": "Other tables",
    "free": "Empty pages",
}
BESIDE_NAMES = {
    "wal": "Write-ahead log",
    "backups": "Backups",
    "snapshots": "Snapshots",
    "transcripts": "Transcripts",
    "undo_files": "Undo files",
    "cold_storage": "Cold storage",
    "home_files": "Logs and other files",
}
_COUNTED_WITH = {
    "store_copies": "backups",
    "retired_wal": "backups",
    "request_dumps": "transcripts",
    "session_logs": "transcripts",
    "stray_history": "transcripts",
}


class Share(NamedTuple):
    """Something that holds bytes."""

    name: str  # safe for a bug report
    label: str
    bytes: int


def parts(space: Space, doubled: int, unknown_columns: tuple[str, ...]) -> dict[str, int]:
    """They sum to all pages of the store, those that are still in the WAL included."""
    rows = space.usage.parts()
    by_column = space.survey.records.bytes_by_column()
    sizes = dict.fromkeys(PART_NAMES, 0) | {
        "live": rows["live"].bytes - doubled,
        "doubled": doubled,
        "history": rows["archived"].bytes,
        "withdrawn": rows["undone"].bytes,
        "redundant": rows["copies"].bytes,
        "unknown_columns": sum(by_column[column] for column in unknown_columns),
        "free": space.calibration.pages.free,
    }
    for name, extent in space.calibration.extents.items():
        sizes[_part_of(name, extent.table)] += extent.now

    # An older Hermes keeps each prompt in its session's row.
    not_in_their_table = max(sum(space.survey.prompts.values()) - sizes["system_prompts"], 0)
    inline_prompts = min(not_in_their_table, sizes["session_rows"])
    sizes["system_prompts"] += inline_prompts
    sizes["session_rows"] -= inline_prompts
    return fit_to(sizes, space.calibration.pages.total)


def fit_to(sizes: dict[str, int], total: int) -> dict[str, int]:
    """Parts that sum to `total`. What they lack is overhead, and what they overshoot is cut."""
    known = sum(sizes.values())
    fitted = dict(sizes)
    if known > total:
        fitted = {name: size * total // known for name, size in sizes.items()}
    fitted["row_overhead"] += total - sum(fitted.values())
    return fitted


def _part_of(name: str, table: str) -> str:
    if table.startswith(TRIGRAM_INDEX):
        return "trigram_index"
    if table.startswith(WORD_INDEX) and not table.startswith(CJK_INDEX):
        return "word_index"
    if table in ("system_prompts", "state_meta"):
        return table
    if name != table:
        return "row_indexes"
    if table == "sessions":
        return "session_rows"
    return "other"


def beside(entries: list[Entry], wal_bytes: int) -> dict[str, int]:
    """The rest of the home, without other profiles."""
    sizes = dict.fromkeys(BESIDE_NAMES, 0)
    sizes["wal"] = wal_bytes
    for entry in entries:
        if entry.kind in sizes:
            sizes[entry.kind] += entry.bytes
        elif entry.kind not in ("store", "profiles"):
            sizes[_COUNTED_WITH.get(entry.kind, "home_files")] += entry.bytes
    return sizes


def largest(space: Space, meta: Counter[str], files: list[Entry]) -> dict[str, list[Share]]:
    records = space.survey.records
    by_source = Counter[str]()
    for session in space.sessions:
        by_source[session.source] += space.survey.size(session.id)
    folders = [
        Share(entry.kind, one_line(f"{entry.path} ({entry.kind})"), entry.bytes)
        for entry in files
        if entry.bytes and entry.kind != "store"
    ]
    return {
        "tools": _top(records.bytes_by_tool()),
        "columns": _top(records.bytes_by_column()),
        "sources": _top(by_source),
        "jobs": _largest_jobs(space),
        "rows": _largest_rows(space),
        "notes": [share for share in _top(meta) if share.bytes > _SMALLEST_NOTES],
        "folders": folders[:_SHOWN],
    }


def _top(sizes: Counter[str]) -> list[Share]:
    top = sizes.most_common(_SHOWN)
    return [Share(name, one_line(name[:200]), size) for name, size in top if size]


def _largest_jobs(space: Space) -> list[Share]:
    sizes = Counter[str]()
    runs = Counter[str]()
    newest_run: dict[str, Session] = {}
    for session in space.sessions:
        if session.job is not None:
            sizes[session.job] += space.survey.size(session.id)
            runs[session.job] += 1
            newest_run.setdefault(session.job, session)
    return [
        Share(job, f"{job_name(newest_run[job])} ({runs[job]:,} runs)", size)
        for job, _, size in _top(sizes)
    ]


def _largest_rows(space: Space) -> list[Share]:
    rows = space.survey.records.largest_rows(_SHOWN)
    wanted = {row.session_id for row in rows}
    labels = {session.id: session.label for session in space.sessions if session.id in wanted}
    return [
        Share(str(row.id), f"#{row.id} in {labels.get(row.session_id, '?')}", row.bytes)
        for row in rows
    ]
