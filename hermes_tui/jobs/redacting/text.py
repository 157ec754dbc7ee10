"""Take a text out of the whole home, for good."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from hermes_tui.errors import InputError, StoreError
from hermes_tui.home import text_files
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal
from hermes_tui.jobs.engine.steps import Step, Vacuum
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.redacting.home_search import FilesWithSecret, search_files
from hermes_tui.store.changes.change import Counts
from hermes_tui.store.indexes import fts
from hermes_tui.store.ours.markers import MESSAGE_MARKER, TEXT_MARKER
from hermes_tui.store.redacting import in_store
from hermes_tui.store.redacting.in_our_files import redact_our_file
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.store.sqlite import vacuum
from hermes_tui.text import SLIMMED_IMAGE, one_line
from hermes_tui.units import counted

_REVOKE = "If it is a key or a password, revoke it: the model's provider has been sent it."
_NAMES_SHOWN = 10


@dataclass
class RedactCounts(Counts):
    files: int = 0
    left_in: list[str] = field(default_factory=list)
    not_searched: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TakeOut(Step):
    """It looks again, since Hermes may have copied the text after the preview."""

    secret: Secret
    largest_file: int
    needs_store_alone = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.folder, self.largest_file)]

    async def run(self, writer: Writer) -> None:
        secret = self.secret
        writer.progress.begin("Looking for the text")
        places = await writer.scan(partial(in_store.find_places, secret=secret))
        writer.progress.begin("Redacting the store", places.rows)
        messages = partial(in_store.redact_messages, secret=secret, ids=places.message_ids)
        other_tables = partial(in_store.redact_other_tables, secret=secret)
        indexes = partial(in_store.rebuild_indexes, secret=secret, progress=writer.progress)
        await writer.run_alone(vacuum.skip_zeroing)
        await writer.run_alone(vacuum.enlarge_cache)
        await writer.apply([Edit(messages, whole=True), Edit(other_tables), Edit(indexes)])

        files = await search_files(writer.home, secret, everywhere=False)
        counts = writer.outcome.counts(RedactCounts)
        writer.progress.begin("Redacting files", len(files.changeable))
        for path in files.ours:
            with suppress(StoreError):  # the last search names a file that is damaged
                await writer.edit_our_files([partial(redact_our_file, path=path, secret=secret)])
                counts.files += 1
        for path in files.records:
            with suppress(FileNotFoundError, PermissionError):  # and one that we may not change
                await asyncio.to_thread(text_files.rewrite, path, secret.removed_from_stream)
                counts.files += 1
            writer.progress.done += 1


@dataclass(frozen=True)
class SearchAgain(Step):
    """After the VACUUM, the store's file has nothing but its rows and their index entries."""

    secret: Secret

    async def run(self, writer: Writer) -> None:
        home, outcome, secret = writer.home, writer.outcome, self.secret
        writer.progress.begin("Searching the home again")
        places = await writer.scan(partial(in_store.find_places, secret=secret))
        files = await search_files(home, secret, everywhere=True)
        failed = files.changeable
        if places.rows or await writer.read(in_store.is_in_an_index, secret):
            failed.insert(0, home.store)
        counts = outcome.counts(RedactCounts)
        counts.left_in = _names([*failed, *files.others], home, secret)
        counts.not_searched = _names(files.not_searched, home, secret)
        outcome.notes += [*_notes_on_other_files(files, home, secret), _REVOKE]
        if failed:
            outcome.leave_unfinished(
                f"The text is still in {_listing(failed, home, secret)}.",
                "Make sure that you may change those files, and redact a shorter part of the text.",
            )


async def propose_text(secret: Secret, inspection: Inspection) -> Proposal:
    home = inspection.home
    ours = (TEXT_MARKER + MESSAGE_MARKER).decode() + SLIMMED_IMAGE
    if secret.text in ours or await inspection.store.read(in_store.is_part_of_the_format, secret):
        message = "The text is part of a session's id, or of how sessions are stored."
        raise InputError(message, "Hermes could not read the store without it.")
    inspection.progress.begin("Looking for the text")
    async with inspection.store.connect() as db:
        places = await in_store.find_places(db, secret)
        stale_index = await db.run(fts.unfinished_work)
    if places.is_name_of_a_call:
        message = "The text is part of a tool's name, or of the id of a call."
        raise InputError(message, "Without it, a provider would refuse those sessions.")
    files = await search_files(home, secret, everywhere=inspection.previewed)

    if places.rows or files.changeable:
        where = f"{counted(places.rows, 'row')} and {counted(len(files.changeable), 'file')}"
        summary = f"The text is in {where}, where {TEXT_MARKER.decode()} will replace it."
        question = "Redact it for good?"
    else:
        summary = "No row, transcript or log has the text, but the store's unused space still may."
        question = "Rewrite the store, to clear that space?"
    size = vacuum.stored_bytes(home.store)
    largest_file = max(map(vacuum.file_bytes, files.changeable), default=0)
    expected = RedactCounts(
        len(files.changeable),
        _names(files.others, home, secret),
        _names(files.not_searched, home, secret),
    )
    return Proposal(
        summary,
        question,
        steps=(TakeOut(secret, largest_file), Vacuum(size), SearchAgain(secret)),
        report=_report,
        rows=places.rows,
        items=_items(places, files, home, secret),
        notes=tuple(_notes_on_other_files(files, home, secret)),
        warnings=(f"There is no undo. {_REVOKE}",),
        # The triggers that would take it out of the search indexes are missing.
        blockers=(stale_index,) if stale_index else (),
        details=asdict(expected),
        counts=(RedactCounts(),),
    )


def _items(
    places: in_store.Places, files: FilesWithSecret, home: Home, secret: Secret
) -> tuple[Item, ...]:
    """A title or a preview could show a part of the text, so a session is named by its id."""
    items = []
    for session_id, rows in places.by_session.most_common():
        size = places.bytes_by_session[session_id]
        items.append(Item(session_id, one_line(session_id), rows, size))
    for table, rows in places.other_rows.items():
        if rows:
            items.append(Item(table, f"the table {one_line(table)}", rows, 0))
    for path, name in zip(files.changeable, _names(files.changeable, home, secret), strict=True):
        items.append(Item(name, one_line(name), 0, vacuum.file_bytes(path)))
    return tuple(items)


def _names(paths: Iterable[Path], home: Home, secret: Secret) -> list[str]:
    return [secret.hidden_in(path.relative_to(home.folder).as_posix()) for path in paths]


def _listing(paths: list[Path], home: Home, secret: Secret) -> str:
    listing = ", ".join(_names(paths[:_NAMES_SHOWN], home, secret))
    if len(paths) > _NAMES_SHOWN:
        listing += f" and {len(paths) - _NAMES_SHOWN} more"
    return one_line(listing)


def _notes_on_other_files(files: FilesWithSecret, home: Home, secret: Secret) -> list[str]:
    notes = []
    if files.others:
        others = _listing(files.others, home, secret)
        notes.append(
            f"These have the text too, and are yours to change or delete: {others}. "
            "An import or a rescue can bring it back from an older copy of the store."
        )
    if files.not_searched:
        unread = _listing(files.not_searched, home, secret)
        notes.append(f"These could not be searched in full, and may have it: {unread}.")
    if len(home.profiles()) > 1:
        notes.append("Other profiles are not searched. Redact it in each that may have it.")
    return notes


def _report(outcome: Outcome) -> str:
    counts = outcome.counts(RedactCounts)
    done = f"Redacted {counted(outcome.rows, 'row')} and {counted(counts.files, 'file')}."
    if counts.left_in:
        return f"{done} The text is still in {counted(len(counts.left_in), 'file')}."
    if counts.not_searched:
        return f"{done} {counted(len(counts.not_searched), 'file')} could not be searched."
    if _REVOKE in outcome.notes:  # the last search has been made
        return f"{done} A new search of the home does not find the text."
    return done
