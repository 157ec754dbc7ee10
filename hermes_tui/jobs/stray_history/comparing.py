"""Find the home's stray history: messages that only some other file in it holds."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.errors import InputError, StoreError
from hermes_tui.home.files import owns_its_folder, transcript_files
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import StoreCopy, store_copies
from hermes_tui.home.walking import File
from hermes_tui.progress import Progress
from hermes_tui.store.importing.placing import Addition, Placer
from hermes_tui.store.importing.reasoning import has_more_reasoning
from hermes_tui.store.importing.source import Source
from hermes_tui.store.importing.stores import StoreSource, oldest_row_time, open_store_source
from hermes_tui.store.importing.transcripts import Transcript
from hermes_tui.store.session_db import Store

_UNREADABLE = (InputError, StoreError, OSError)


@dataclass
class ComparedFile:
    name: str  # its path in the home
    source: Source | None  # None for a file of nothing but zeros
    lacking: list[Addition] = field(default_factory=list)
    has_more_reasoning: bool = False

    @property
    def is_stray(self) -> bool:
        return any(addition.row_ids for addition in self.lacking)

    @property
    def is_in_store(self) -> bool:
        if isinstance(self.source, Transcript) and (self.source.unread or self.source.has_images):
            return False  # the store has only a placeholder for each image
        return not (self.is_stray or self.has_more_reasoning)


async def compare_files(home: Home, store: Store, progress: Progress) -> list[ComparedFile]:
    """Each file that may hold stray history, against the store. An unreadable one is left out."""
    copies = await asyncio.to_thread(store_copies, home)
    transcripts = await asyncio.to_thread(transcript_files, home)
    if not owns_its_folder(home) or not (copies or transcripts):
        return []
    compared = []
    async for name, source in _stores(copies, store, progress):
        compared.append(ComparedFile(name, source))

    progress.begin("Looking for stray history", len(compared) + len(transcripts))
    async with store.connect() as db:
        for file in compared:
            if file.source is not None:
                file.lacking = await Placer(db).place(file.source)
            progress.done += 1
    return compared + await compare_transcripts(home, store, transcripts, progress)


async def compare_transcripts(
    home: Home, store: Store, files: Sequence[File], progress: Progress
) -> list[ComparedFile]:
    """An unreadable one is left out."""
    compared = []
    async with store.connect() as db:
        for file in files:
            with suppress(InputError, OSError):
                transcript = await asyncio.to_thread(Transcript, home.folder / file.path)
                has_more = await db.run(has_more_reasoning, transcript)
                lacking = await Placer(db).place(transcript)
                compared.append(ComparedFile(file.path, transcript, lacking, has_more))
            progress.done += 1
    return compared


async def sessions_with_stray_transcripts(
    home: Home, store: Store, paths_by_session: Mapping[str, list[Path]], progress: Progress
) -> set[str]:
    """Those of which one of these files has messages that the store lacks."""
    owners = {path: owner for owner, paths in paths_by_session.items() for path in paths}
    if not owners:
        return set()
    listed = await asyncio.to_thread(transcript_files, home)
    files = [file for file in listed if home.folder / file.path in owners]
    progress.begin("Comparing transcript files with the store", len(files))
    compared = await compare_transcripts(home, store, files, progress)
    return {owners[home.folder / file.name] for file in compared if file.is_stray}


async def _stores(
    copies: Sequence[StoreCopy], store: Store, progress: Progress
) -> AsyncIterator[tuple[str, StoreSource | None]]:
    """Those that Hermes set aside, and the newest restore point of a store that it replaced."""
    covered_until = 0.0  # a store set aside whole has all that was not deleted before this time
    set_aside = [copy for copy in copies if copy.is_set_aside]
    for copy in set_aside:
        try:
            source = await open_store_source(copy.path, progress)
        except _UNREADABLE:
            if await asyncio.to_thread(_is_all_zeros, copy.path):
                yield copy.name, None
            continue
        if not source.unread:
            covered_until = max(covered_until, copy.time)
        yield copy.name, source

    points = [copy for copy in copies if not copy.is_set_aside and copy.time >= covered_until]
    last_trouble = max((copy.time for copy in set_aside), default=0)
    may_be_replaced_until = max(last_trouble, await store.read(oldest_row_time))
    later: StoreSource | None = None  # the next newer point, once one has led to today's store
    for point in points:
        try:
            source = await _open_point(point, progress, point.time <= may_be_replaced_until)
            with closing(source):
                if later is None:
                    leads_on = await store.read(source.is_earlier_state_of)
                else:
                    with closing(later), later.reading() as conn:
                        leads_on = source.is_earlier_state_of(conn)
            if not leads_on:
                if source.file == source.path:  # it has not been checked for damage yet
                    source = await open_store_source(point.path, progress)
                yield point.name, source
                return  # what only an older one has was deleted
        except _UNREADABLE:
            continue
        later = source


async def _open_point(point: StoreCopy, progress: Progress, is_worth_it: bool) -> StoreSource:
    """One that is packed or damaged is slow to open, so it raises unless that `is_worth_it`."""
    with closing(StoreSource(point.path)) as unchecked:
        try:
            if unchecked.features.is_hermes:
                return unchecked
        except StoreError:
            if not is_worth_it:
                raise
    return await open_store_source(point.path, progress)


def _is_all_zeros(path: Path) -> bool:
    """With its WAL."""
    try:
        for file in (path, path.with_name(f"{path.name}-wal")):
            with suppress(FileNotFoundError), file.open("rb") as opened:
                for chunk in iter(lambda: opened.read(1 << 20), b""):
                    if chunk.count(0) < len(chunk):
                        return False
    except OSError:
        return False
    return True
