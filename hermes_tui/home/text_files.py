"""Read every file of a home, also inside archives, and rewrite those that record conversations."""

import gzip
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from hermes_tui import new_files
from hermes_tui.home.locate import Home

# What was said is copied to these. Settings, memories, skills and backups are the user's own.
_RECORDS = (
    "sessions",
    "logs",
    "cron/output",
    "cache/spillover",
    "pastes",
    "moa-traces",
    "spawn-trees",
    ".hermes_history",
)
# Programs, which can be far larger than the rest, and other homes.
_SKIPPED_ANYWHERE = frozenset({"node_modules", "site-packages", "__pycache__"})
_SKIPPED_AT_THE_TOP = frozenset({"hermes-agent", "profiles"})
_GZIPPED = (".gz", ".tgz")
PACKED = (".zip", *_GZIPPED, ".xz", ".txz", ".bz2", ".tbz2", ".zst", ".lz4", ".7z", ".rar")
_CHUNK = 1 << 20

UNREADABLE = (OSError, EOFError, RuntimeError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def records_of(home: Home) -> list[Path]:
    """The files that may be rewritten. A store of another name has none but our log."""
    paths = [home.our_folder / f"{home.store.name}.upkeep.log"]
    if home == Home.at(home.folder):
        paths += [home.folder / name for name in _RECORDS]
    files = [file for path in paths for file in _files_under(path)]
    return [file for file in files if file.suffix.lower() not in PACKED]


def all_files_of(home: Home) -> Iterator[Path]:
    """But for the store, since closing it would drop SQLite's locks."""
    if home != Home.at(home.folder):
        return
    store = home.store.resolve()
    own = {store.with_name(store.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")}
    for path in sorted(home.folder.iterdir()):
        if path.name in _SKIPPED_AT_THE_TOP or (path.is_symlink() and path.name not in _RECORDS):
            continue
        for file in _files_under(path):
            if file.resolve() not in own:
                yield file


def _files_under(path: Path) -> Iterator[Path]:
    """Regular files, and the folders that cannot be listed, which then count as unreadable files.

    It follows no link but `path` itself, if that is a folder.
    """
    if not path.is_dir():
        yield from filter(_is_regular, [path])
        return
    errors: list[OSError] = []
    for folder, subfolders, names in os.walk(path, onerror=errors.append):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_ANYWHERE)
        yield from filter(_is_regular, (Path(folder, name) for name in sorted(names)))
    yield from (Path(error.filename) for error in errors)


def _is_regular(path: Path) -> bool:
    try:
        return stat.S_ISREG(path.lstat().st_mode)
    except OSError:
        return False


def contents_of(path: Path) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The name and the chunks of the file, or of each file in it. Raises one of UNREADABLE."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as packed:
                    yield member.filename, _chunks(packed)
    elif path.suffix.lower() in _GZIPPED:
        with gzip.open(path) as unpacked:
            yield path.stem, iter(lambda: unpacked.read(_CHUNK), b"")
    else:
        with path.open("rb") as file:
            yield path.name, _chunks(file)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def rewrite(path: Path, change: Callable[[Iterable[bytes]], Iterable[bytes]]) -> None:
    """It keeps its mode and its time, by which Hermes and `files clean` tell its age."""

    def old_chunks() -> Iterator[bytes]:  # it closes the file before that is replaced
        with path.open("rb") as file:
            yield from _chunks(file)

    before = path.stat()
    new_files.write_atomically(path, change(old_chunks()))
    path.chmod(stat.S_IMODE(before.st_mode))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
