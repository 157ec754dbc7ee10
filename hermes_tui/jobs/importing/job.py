"""Import: add what the store lacks, from the home's stray history or from any other file."""

import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import ConfigError, HermesTuiError, RefusedError
from hermes_tui.home import settings
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, paths_to_read
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first
from hermes_tui.jobs.importing.sources import Sources, sources_at, stray_sources
from hermes_tui.jobs.importing.steps import AddSessions, AddToNewStore
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.importing import adding, placing
from hermes_tui.store.importing.adding import ImportCounts
from hermes_tui.store.importing.placing import Addition, Placer
from hermes_tui.store.importing.stores import StoreSource
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.text import one_line
from hermes_tui.units import DAY, counted

_GROWTH = 2  # bytes of the file for each byte of text, with its entries in both search indexes
_BYTES_PER_ROW = 500  # beside its text
_UNDO_BYTES_PER_ROW = 20
_UNDO_BYTES_PER_SESSION = 400
_MOST_NAMED = 5
_DELETED = "you deleted it, and cold storage has it"


@dataclass(frozen=True)
class Import(Job):
    """Add the sessions and messages that the store lacks.

    With no PATH it takes the home's stray history. A PATH may be another home, a snapshot, a
    backup, a store (a damaged one too), or an export of Hermes's or of ours. The source is never
    changed, no message is overwritten, and a second run adds nothing.
    """

    name = "import"
    title = "Import"
    brief = "Add what only other files of this home hold"
    creates_store = True
    undo_handlers = {adding.KIND: adding.take_out}
    undo_verb = "Took out"
    undo_while_open = WhileOpen.BETWEEN_TURNS

    paths: tuple[Path, ...] = paths_to_read()

    async def propose(self, inspection: Inspection) -> Proposal:
        home, progress = inspection.home, inspection.progress
        is_new_store = vacuum.is_absent(home.store)
        async with _or_an_empty_store(inspection.store) as store:
            if self.paths:
                sources = await sources_at(self.paths, home, progress)
            else:
                sources = await stray_sources(home, store, progress)
            progress.begin("Comparing with the store", len(sources.readable))
            additions = []
            async with store.connect() as db:
                placer = Placer(db)
                for source in sources.readable:
                    additions += await placer.place(source)
                    progress.done += 1
            continued = [each.session_id for each in additions if not each.is_new]
            in_store = await store.read(sessions.by_id, continued)
            features = await store.features()

        deleted = {each.source_id for each in additions} & sources.deleted
        skipped = tuple(Skip(session_id, _DELETED) for session_id in sorted(deleted))
        additions = [each for each in additions if each.source_id not in deleted]
        warnings = list(_about_unread(sources))
        if not additions:
            return Proposal(
                "Nothing to import: the store lacks no message that can be read there."
                if self.paths
                else "This home has no stray history to import.",
                skipped=skipped,
                notes=tuple(warnings),
                details={"sessions": 0},
            )

        items = _items(additions)
        rows = sum(item.rows for item in items)
        messages = sum(addition.messages for addition in additions)
        growth = _GROWTH * sum(item.bytes for item in items) + _BYTES_PER_ROW * rows
        step = AddToNewStore if is_new_store else AddSessions
        warnings += _about_taken_names(additions)
        warnings += _about_redactions(additions)
        warnings += _about_missing_columns(sources, features)
        warnings += await _about_auto_delete(additions, inspection)
        return Proposal(
            f"This adds {counted(messages, 'message')} in {counted(len(items), 'session')} "
            f"from {_origin(additions)}.",
            f"Import {counted(len(items), 'session')}?",
            steps=(step(tuple(additions), set(in_store), growth),),
            report=_report,
            rows=rows,
            gain=-growth,
            undo_bytes=_UNDO_BYTES_PER_ROW * rows + _UNDO_BYTES_PER_SESSION * len(items),
            items=largest_first(items),
            skipped=skipped,
            notes=tuple(_notes(len(in_store))),
            warnings=tuple(warnings),
            blockers=tuple(_blockers(sources, features)),
            details={"sessions": len(items)},
            counts=(ImportCounts(),),
        )


@asynccontextmanager
async def _or_an_empty_store(store: Store) -> AsyncIterator[Store]:
    """A preview must not create the store, so it compares with a stand-in."""
    if not vacuum.is_absent(store.path):
        yield store
        return
    with tempfile.TemporaryDirectory(prefix="hermes-tui-") as folder:
        yield await Store.create(Path(folder, store.path.name))


def _items(additions: Sequence[Addition]) -> list[Item]:
    labels: dict[str, str] = {}
    rows: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for addition in additions:
        labels.setdefault(addition.session_id, one_line(addition.title or addition.session_id))
        rows[addition.session_id] += len(addition.row_ids)
        sizes[addition.session_id] += addition.bytes
    return [Item(key, label, rows[key], sizes[key]) for key, label in labels.items()]


def _origin(additions: Sequence[Addition]) -> str:
    paths = list({addition.source.path for addition in additions})
    if len(paths) > 1:
        return counted(len(paths), "file")
    if paths[0].name == "state.db":  # which one it is shows only in its folder's name
        return one_line(f"{paths[0].parent.name}/{paths[0].name}")
    return one_line(paths[0].name)


def _notes(continued: int) -> Iterator[str]:
    if continued:
        yield f"Of those, the store has the start of {continued:,}, and gains what came after."
    yield "The source is not changed, and no message in the store is overwritten."


def _about_unread(sources: Sources) -> Iterator[str]:
    sentences = [f"{each.path.name}: {each.unread}" for each in sources.readable if each.unread]
    sentences += sources.unreadable
    yield from sentences[:_MOST_NAMED]
    if len(sentences) > _MOST_NAMED:
        yield f"And so for {counted(len(sentences) - _MOST_NAMED, 'more file')}."


def _about_taken_names(additions: Sequence[Addition]) -> Iterator[str]:
    renamed = [addition for addition in additions if addition.is_renamed]
    if renamed:
        yield (
            f"Both survive where an id is taken and the messages differ "
            f"({counted(len(renamed), 'session')}): "
            f"{one_line(renamed[0].source_id)} comes in as {one_line(renamed[0].session_id)}."
        )
    retitled = sum(addition.is_title_taken for addition in additions)
    if retitled:
        yield (
            f"A title that is taken ({counted(retitled, 'session')}) "
            f"gains “({placing.LABEL} 2)”, or the next free number."
        )


def _about_redactions(additions: Sequence[Addition]) -> Iterator[str]:
    redacted = {each.source_id for each in additions if each.may_have_redacted_text}
    if redacted:
        yield (
            f"The store has redacted messages in {counted(len(redacted), 'session')} of these. "
            "They stay redacted, but what comes in may have the same text: redact it again."
        )


def _stores_among(sources: Sources) -> list[StoreSource]:
    return [source for source in sources.readable if isinstance(source, StoreSource)]


def _about_missing_columns(sources: Sources, features: Features) -> Iterator[str]:
    columns = {column for source in _stores_among(sources) for column in source.compared_columns}
    missing = sorted(columns - set(features.present(columns)))
    if missing:
        yield (
            f"This store has no place for {one_line(', '.join(missing))}, so that is left out. "
            "To keep it, update Hermes and start it once first."
        )


def _blockers(sources: Sources, features: Features) -> Iterator[HermesTuiError]:
    if not features.has_states and any(source.has_history for source in _stores_among(sources)):
        yield RefusedError(
            "This store is from Hermes 0.13, which would send archived messages to the model.",
            "Run `hermes update` and start Hermes once.",
        )


async def _about_auto_delete(additions: Sequence[Addition], inspection: Inspection) -> list[str]:
    try:
        config = await inspection.workspace.config()
        days = config.number(settings.RETENTION_DAYS)
        is_on = bool(config.get(settings.AUTO_PRUNE).value) and days >= 0
    except ConfigError:
        return []
    cutoff = time.time() - days * DAY
    old = [each for each in additions if each.ended_at is not None and each.ended_at < cutoff]
    if not is_on or not old:
        return []
    return [
        f"Hermes's auto-delete takes what ended over {counted(days, 'day')} ago, as did "
        f"{counted(len(old), 'session')} here: pin them afterwards, or switch it off."
    ]


def _report(outcome: Outcome) -> str:
    counts = outcome.counts(ImportCounts)
    messages = counted(counts.messages, "message")
    return f"Imported {messages} in {counted(counts.sessions, 'session')}."
