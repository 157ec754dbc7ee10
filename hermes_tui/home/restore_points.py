"""The older copies of a store that Hermes keeps in its home."""

from pathlib import Path
from typing import NamedTuple

from hermes_tui.home.locate import Home

_NO_STORES = (".lock", "-wal", "-shm", "-journal", ".json", ".rescued")


class RestorePoint(NamedTuple):
    name: str  # its path in the home
    path: Path  # a store, or a zip file that holds one
    time: float


def restore_points(home: Home) -> list[RestorePoint]:
    """Newest first."""
    name = home.store.name
    beside = [
        path
        for path in home.folder.glob("*")
        if path.name.startswith(f"{name}.") and "retired-wal" not in path.name
    ]
    nested = [
        path
        for folder in ("state-snapshots", "backups")
        for path in home.folder.glob(f"{folder}/*/*")
        if path.name == name
    ]
    backups = [path for path in home.folder.glob("backups/*") if path.suffix in (".zip", ".db")]
    files = [
        path
        for path in (*beside, *nested, *backups)
        if path.is_file() and not path.name.endswith(_NO_STORES)
    ]
    points = (
        RestorePoint(path.relative_to(home.folder).as_posix(), path, path.stat().st_mtime)
        for path in files
    )
    return sorted(
        (point for point in points if point.path.stat().st_size), key=lambda point: -point.time
    )
