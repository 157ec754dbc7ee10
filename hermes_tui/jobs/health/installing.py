"""Put a rescued store in the place of a damaged one.

Killed at any point, both are whole, and it can be run again.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.failures import side_file

_SIDE_FILES = ("-wal", "-shm", "-journal")


async def stage(rescued: Path, store: Path) -> Path:
    """A copy beside the store, so that one rename installs it."""
    staged = side_file(store, ".rescued")
    staged.unlink(missing_ok=True)
    new_files.create_file(staged)
    await vacuum.copy_store(rescued, staged)
    return staged


def is_unchanged(store: Path, mark: Sequence[int], aside: Path) -> bool:
    """An install that was killed may already have moved the WAL."""
    now = vacuum.change_mark(store)
    has_moved_wal = (aside / f"{store.name}-wal").exists()
    return now == tuple(mark) or (has_moved_wal and now == without_wal(mark))


def without_wal(mark: Sequence[int]) -> tuple[int, ...]:
    """The part of a change mark that is about the store's own file."""
    return tuple(mark[:3])


def swap(staged: Path, store: Path, aside: Path) -> None:
    """The old side files go before the new store comes: SQLite would apply them to it."""
    new_files.make_folder(aside)
    for file in (side_file(store, suffix) for suffix in ("", *_SIDE_FILES)):
        if file.exists() and not (aside / file.name).exists():
            _keep(file, aside / file.name)
    new_files.sync_folder(aside)
    for suffix in _SIDE_FILES:
        side_file(store, suffix).unlink(missing_ok=True)
    staged.replace(store.resolve())
    new_files.sync_folder(staged.parent)


def _keep(file: Path, kept: Path) -> None:
    try:
        os.link(file, kept)
    except OSError:  # another volume, or one with no hard links
        with file.open("rb") as source:
            new_files.write_atomically(kept, iter(lambda: source.read(1 << 20), b""))
        shutil.copystat(file, kept)
