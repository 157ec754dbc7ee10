"""Read the files that can hold messages, to learn which of them the home can spare.

That can take long, so the answer is kept in the user's cache folder until one of the files
changes. A remembered answer is only ever shown: nothing is removed or imported on its word.
"""

import asyncio
import json
import os
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from hermes_tui import __version__, new_files
from hermes_tui.errors import StoreError
from hermes_tui.home.file_kinds import RESTORE_POINTS
from hermes_tui.home.files import transcript_files
from hermes_tui.home.inventory import Entry, Proofs, take_inventory
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import store_copies
from hermes_tui.home.walking import list_folder
from hermes_tui.jobs.stray_history.comparing import compare_files
from hermes_tui.progress import Progress
from hermes_tui.store.importing.stores import opens_whole
from hermes_tui.store.restoring.way_back import deleted_sessions
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import vacuum

_QUICK_TO_READ = 500_000  # bytes


@dataclass(frozen=True)
class Compared:
    # By stray file, the number of messages that the store lacks of each session. Those that
    # were deleted with hermes-tui keep the file from being removed, but are not counted.
    stray: dict[str, dict[str, int]] = field(default_factory=dict)
    in_store: list[str] = field(default_factory=list)


async def compare_home(home: Home, progress: Progress, *, afresh: bool = False) -> Compared:
    """Nothing is proved against a store that cannot be read."""
    key = await asyncio.to_thread(_state_of_files, home)
    remembered = None if afresh else _recall(home, "compared", key)
    if remembered is not None:
        return Compared(**remembered)
    store = Store(home.store, read_only=True)
    try:
        files = await compare_files(home, store, progress)
        deleted = await store.read(deleted_sessions) if files else set()
    except StoreError:
        return Compared()
    compared = Compared()
    for file in files:
        if file.is_stray:
            compared.stray[file.name] = {
                addition.source_id: addition.messages
                for addition in file.lacking
                if addition.source_id not in deleted
            }
        elif file.is_in_store:
            compared.in_store.append(file.name)
    _remember(home, "compared", key, asdict(compared))
    return compared


async def proved_inventory(home: Home, progress: Progress, *, afresh: bool = False) -> list[Entry]:
    compared = await compare_home(home, progress, afresh=afresh)
    key = await asyncio.to_thread(_state_of_files, home)
    opening = None if afresh else _recall(home, "opening", key)
    if opening is None:
        opening = await _newest_that_open(home, progress)
        _remember(home, "opening", key, opening)
    proofs = Proofs(compared.stray, set(compared.in_store), list(opening.values()))
    return await asyncio.to_thread(take_inventory, home, proofs)


async def _newest_that_open(home: Home, progress: Progress) -> dict[str, str]:
    """For each kind of restore point, the name of the newest one that opens whole."""
    points = [copy for copy in store_copies(home) if not copy.is_set_aside]
    newest: dict[str, str] = {}
    for point in points:
        if point.kind in RESTORE_POINTS and point.kind not in newest:
            progress.begin(f"Checking {point.name}")
            if await opens_whole(point.path):
                newest[point.kind] = point.name
    return newest


def _state_of_files(home: Home) -> int | None:
    """None where they are too small to be worth remembering.

    Hermes's own writes to the store make no stray history. Ours show in the undo files.
    """
    transcripts = transcript_files(home)
    copies = store_copies(home)
    size = sum(file.bytes for file in transcripts)
    size += sum(vacuum.stored_bytes(copy.path) for copy in copies)
    if size < _QUICK_TO_READ:
        return None
    store_file = vacuum.change_mark(home.store)[0]
    undo_files = sorted(list_folder(home.undo_folder, "").files)
    return zlib.crc32(ascii([__version__, store_file, transcripts, copies, undo_files]).encode())


def _cache_file(home: Home, what: str) -> Path:
    return user_cache_path("hermes-tui") / f"{what}-{zlib.crc32(os.fsencode(home.store)):08x}"


def _recall(home: Home, what: str, key: int | None) -> dict[str, Any] | None:
    if key is None:
        return None
    with suppress(OSError, ValueError, zlib.error):
        saved_key, answer = json.loads(zlib.decompress(_cache_file(home, what).read_bytes()))
        if saved_key == key:
            return dict(answer)
    return None


def _remember(home: Home, what: str, key: int | None, answer: dict[str, Any]) -> None:
    if key is not None:
        with suppress(OSError):  # nothing depends on it
            packed = zlib.compress(json.dumps([key, answer]).encode())
            new_files.write_atomically(_cache_file(home, what), [packed])
