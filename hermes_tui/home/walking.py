"""List the files of a home. Symlinks are never followed."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    folder: str  # in the home, with forward slashes
    name: str
    bytes: int
    modified: float
    is_plain: bool  # no symlink, socket or the like

    @property
    def path(self) -> str:
        return _joined(self.folder, self.name)


class Listing(NamedTuple):
    files: list[File]
    folders: list[str]


def list_folder(home: Path, folder: str) -> Listing:
    """What cannot be read is left out."""
    listing = Listing([], [])
    with suppress(OSError), os.scandir(home / folder) as items:
        for item in items:
            try:
                info = item.stat(follow_symlinks=False)
            except OSError:
                continue
            is_junction = getattr(info, "st_reparse_tag", 0)  # a link to a folder, on Windows
            if stat.S_ISDIR(info.st_mode) and not is_junction:
                listing.folders.append(_joined(folder, item.name))
            else:
                is_plain = stat.S_ISREG(info.st_mode)
                listing.files.append(File(folder, item.name, info.st_size, info.st_mtime, is_plain))
    return listing


def walk(home: Path, folder: str) -> Iterator[list[File]]:
    """The files of `folder` and of each folder below it, a folder at a time."""
    waiting = [folder]
    while waiting:
        listing = list_folder(home, waiting.pop())
        waiting += listing.folders
        yield listing.files


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
