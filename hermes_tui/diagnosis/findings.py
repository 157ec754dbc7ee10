"""The causes of a large store, each with its remedy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hermes_tui.jobs.sessions.delete import families
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.optimize_storage import OUTDATED
from hermes_tui.store.features import Layout
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.units import counted, format_bytes

SCHEDULED = Selection(filters={"source": "cron"})
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items")
_SMALLEST = 100_000
_WASTE_FROM = 0.08  # of the file, for what can go without loss
_CONTENT_FROM = 0.25  # for what the user may well want to keep
_NORMAL_WAL = 8_000_000  # SQLite checkpoints at about half of this


@dataclass(frozen=True)
class Finding:
    cause: str
    bytes: int
    sentence: str
    remedy: str
    gain: int  # what the remedy should free
    sessions: Mapping[str, int] = field(default_factory=dict)


def find(space: Space, file_bytes: int, beside: Mapping[str, int]) -> list[Finding]:
    def notable(finding: Finding, share: float) -> bool:
        return finding.bytes >= max(_SMALLEST, share * file_bytes)

    found = [finding for finding in _waste(space) if notable(finding, _WASTE_FROM)]
    found += _content(space, max(_SMALLEST, _CONTENT_FROM * file_bytes))
    found += [finding for finding in _neighbours(beside) if notable(finding, _CONTENT_FROM)]
    return sorted(found, key=lambda finding: -finding.bytes)


def _waste(space: Space) -> Iterator[Finding]:
    survey, pages = space.survey, space.profile.pages
    total = survey.total()
    if total.redundant.rows:
        gain = space.gain(thinned=survey.copied_text)
        yield Finding(
            "redundant_copies",
            gain,
            f"{total.redundant.rows / total.total.rows:.0%} of rows are copies left by prune or compaction. "
            f"With their share of the indexes they take {format_bytes(gain)}.",
            "Run `hermes-tui sessions reclaim`; it loses nothing. Against new copies, run `hermes update` "
            "or raise the prune threshold.",
            gain,
        )
    if space.profile.layout in OUTDATED:
        gain = space.gain(migrated=True)
        why = "keeps two more copies of all text" if space.profile.layout is Layout.INLINE else "has an older layout"
        yield Finding(
            "legacy_index",
            gain,
            f"The search index {why}, and is {format_bytes(gain)} larger than a compact one.",
            "Run `hermes-tui sessions optimize-storage`.",
            gain,
        )
    gain = pages.total - space.packed()
    yield Finding(
        "free_pages",
        gain,
        f"{format_bytes(gain)} of the file is free pages and index entries left by deleted rows.",
        "Run `hermes-tui sessions optimize`.",
        gain,
    )


def _content(space: Space, least: float) -> Iterator[Finding]:
    survey = space.survey
    runs = {session.id: survey.size(session.id) for session in space.sessions if session.source == "cron"}
    if runs and (size := space.gain(deleted=runs)) >= least:
        ended, _ = families(SCHEDULED, space.sessions, space, InUse({}, store_is_held=False))
        yield Finding(
            "scheduled_sessions",
            size,
            f"{counted(len(runs), 'run')} of scheduled jobs take {format_bytes(size)}.",
            "Run `hermes-tui sessions delete --source cron`; add --older-than 30d to keep the recent ones.",
            space.gain(deleted=[session.id for family in ended for session in family]),
            runs,
        )

    images = Counter({session_id: text.images for session_id, text in survey.text.items() if text.images})
    images -= Counter({session_id: text.images for session_id, text in survey.copied_text.items()})
    if (size := images.total() + space.indexed_base64()) >= least:
        sentence = f"Images, stored as base64, take {format_bytes(size)} with their share of the index."
        yield _held_by_sessions(space, "images", size, sentence, images, "")

    reasoning = sum((survey.by_column[column] for column in _REASONING), Counter[str]())
    for session_id, text in survey.copied_text.items():  # what a copy holds besides its text is mostly reasoning
        reasoning[session_id] -= survey.usage(session_id).redundant.bytes - text.total
    reasoning = +reasoning
    if (size := reasoning.total()) >= least:
        column = max(_REASONING, key=lambda column: survey.by_column[column].total())
        sentence = f"The model's reasoning takes {format_bytes(size)}, most of it in the column {column}."
        yield _held_by_sessions(space, "reasoning", size, sentence, reasoning, " A lower reasoning effort stores less.")


def _held_by_sessions(space: Space, cause: str, size: int, sentence: str, held: Counter[str], more: str) -> Finding:
    """No job removes these without loss; the remedy is to let the sessions go that hold most of them."""
    top, covered = {}, 0
    for session_id, part in held.most_common():
        if covered < 0.9 * held.total():
            top[session_id], covered = part, covered + part
    remedy = f"Export and delete those you can spare of the {counted(len(top), 'session')} with most of it.{more}"
    return Finding(cause, size, sentence, remedy, space.gain(deleted=top), top)


def _neighbours(beside: Mapping[str, int]) -> Iterator[Finding]:
    if (wal := beside["wal"]) > _NORMAL_WAL:
        sentence = f"The WAL beside the store has grown to {format_bytes(wal)}."
        yield Finding("wal", wal, sentence, "Stop Hermes, then run `hermes-tui sessions optimize`.", wal)
    for cause, size, what, remedy in (
        (
            "backups",
            beside["backups"] + beside["snapshots"],
            "Backups and snapshots",
            "Remove those you no longer need: state.db.* files, backups/ and state-snapshots/ in the home.",
        ),
        ("transcripts", beside["transcripts"], "Transcripts and request dumps", "Remove old files from sessions/."),
        (
            "undo_files",
            beside["undo_files"],
            "Undo files",
            "Discard those you no longer need: `hermes-tui undo --list`.",
        ),
    ):
        yield Finding(cause, size, f"{what} beside the store take {format_bytes(size)}.", remedy, size)
