"""New files and folders belong to the owner of the home, also when root made them."""

import os
from collections.abc import Iterable
from pathlib import Path


def hand_over(path: Path, like: Path | None = None) -> None:
    """Give `path` the owner of `like`, or else of its folder. Only root can, or needs to."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        owner = (like or path.parent).stat()
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        hand_over(folder)


def create_file(path: Path) -> None:
    """Empty and private. Raises FileExistsError rather than touch a file that is there."""
    path.touch(mode=0o600, exist_ok=False)
    hand_over(path)


def write_atomically(path: Path, pieces: Iterable[bytes]) -> None:
    """Stopped anywhere, `path` is either as it was or whole."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    create_file(draft)
    with draft.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """So that the names of its new files survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
