"""The sources of an import: those at the given paths, or else the home's stray history."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.home.files import transcript_files
from hermes_tui.home.locate import Home, typed_path
from hermes_tui.jobs.stray_history.comparing import compare_files
from hermes_tui.progress import Progress
from hermes_tui.store.importing.opening import open_source
from hermes_tui.store.importing.source import Source
from hermes_tui.store.restoring.way_back import deleted_sessions
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import vacuum


@dataclass
class Sources:
    readable: list[Source] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # a sentence about each
    deleted: set[str] = field(default_factory=set)  # sessions to leave out


async def stray_sources(home: Home, store: Store, progress: Progress) -> Sources:
    files = await compare_files(home, store, progress)
    stray = [file.source for file in files if file.source and file.is_stray]
    deleted = await store.read(deleted_sessions) if stray else set()
    return Sources(stray, deleted=deleted)


async def sources_at(paths: Sequence[Path], home: Home, progress: Progress) -> Sources:
    sources = Sources()
    for path in dict.fromkeys(typed_path(path) for path in paths):
        progress.begin(f"Reading {path.name}")
        if not path.exists():
            raise InputError(f"{path} does not exist.", "Check the path.")
        if path.is_dir():
            await _add_folder(sources, Home.at(path), home, progress)
        elif path.is_file():
            _check_is_another(path, home)
            sources.readable.append(await open_source(path, progress))
        else:
            raise InputError(f"{path} is not a file.", "Save it as one, and import that.")
    return sources


async def _add_folder(sources: Sources, other: Home, home: Home, progress: Progress) -> None:
    """A home, a snapshot or a retired WAL. One bad transcript does not stop the rest."""
    _check_is_another(other.store, home)
    transcripts = await asyncio.to_thread(transcript_files, other)
    if vacuum.stored_bytes(other.store):
        sources.readable.append(await open_source(other.store, progress))
    elif not transcripts:
        raise InputError(
            f"{other.folder} holds no {other.store.name}.", "Name a home, a snapshot or a file."
        )
    for file in transcripts:
        try:
            source = await open_source(other.folder / file.path, progress)
        except InputError as error:
            sources.unreadable.append(error.message)
        else:
            source.close()
            sources.readable.append(source)


def _check_is_another(path: Path, home: Home) -> None:
    """Opening a file of our own store would also drop this process's locks on it."""
    own_files = [home.store.with_name(home.store.name + end) for end in ("", "-wal", "-shm")]
    if path.exists() and any(file.exists() and path.samefile(file) for file in own_files):
        raise InputError(
            f"{path} is this home's own store.", "With no path, import takes its stray history."
        )
