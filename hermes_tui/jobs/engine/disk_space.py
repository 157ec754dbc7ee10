"""Free disk space: what a job needs, where, and whether it is there."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.store.sqlite.temporary import sqlite_temp_folder
from hermes_tui.units import format_bytes

MARGIN = 4_000_000
MARGIN_FOR_HERMES = 32_000_000  # it does not retry a write that found the disk full


@dataclass(frozen=True)
class Need:
    folder: Path
    bytes: int
    free: int

    @property
    def missing(self) -> int:
        return max(self.bytes - self.free, 0)

    def __str__(self) -> str:
        return f"{format_bytes(self.bytes)} in {self.folder} ({format_bytes(self.free)} free)"


def _existing(path: Path) -> Path:
    """The path itself, or else the nearest folder above it."""
    return next(folder for folder in (path, *path.parents) if folder.exists())


def same_volume(one: Path, other: Path) -> bool:
    return _existing(one).stat().st_dev == _existing(other).stat().st_dev


def needs(wanted: Iterable[tuple[Path, int]], *, alone: bool) -> tuple[Need, ...]:
    """One entry per volume."""
    margin = MARGIN if alone else MARGIN_FOR_HERMES
    volumes: dict[int, tuple[Path, int]] = {}
    for path, size in wanted:
        folder = _existing(path)
        device = folder.stat().st_dev
        first, total = volumes.get(device, (folder, margin))
        volumes[device] = first, total + size
    return tuple(
        Need(folder, size, shutil.disk_usage(folder).free) for folder, size in volumes.values()
    )


def vacuum_copy(packed_bytes: int) -> int:
    return int(packed_bytes * 1.1)


def for_vacuum(store: Path, packed_bytes: int, scratch: Path | None) -> list[tuple[Path, int]]:
    """The new file is built in the temp folder, and then goes through the journal or the WAL."""
    size = vacuum_copy(packed_bytes)
    return [(store.resolve().parent, size), (scratch or sqlite_temp_folder(), size)]


def blockers(
    all_needs: Iterable[Need], hint: str = "Free some space there, and try again."
) -> tuple[RefusedError, ...]:
    short = [need for need in all_needs if need.missing]
    if not short:
        return ()
    message = f"Not enough free disk space: this needs {' and '.join(map(str, short))}."
    return (RefusedError(message, hint),)
