"""The copies of a store that Hermes keeps in its home."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hermes_tui.home.locate import Home

_NOT_A_STORE = (".lock", "-wal", "-shm", "-journal", ".json", ".rescued")
_SET_ASIDE = re.compile(r"\.(notadb|zeroed|malformed-backup|retired-wal)-")
_BEFORE_A_CHANGE = re.compile(r"\.pre-update-emergency-.+\.bak$|\.pre-clean-markers-backup-")
_BACKUP = re.compile(r"backups/(pre-update|pre-migration|hermes-backup)-[^/]+\.zip")


class StoreCopy(NamedTuple):
    name: str  # its path in the home
    path: Path  # a store, or a zip file that holds one
    time: float

    @property
    def is_set_aside(self) -> bool:
        """Whether Hermes put it away after trouble. Otherwise it is a restore point."""
        return bool(_SET_ASIDE.search(self.name.partition("/")[0]))

    @property
    def kind(self) -> str:
        """Its kind of file. One with a name that Hermes does not give is the user's own."""
        if self.name.startswith("state-snapshots/"):
            return "snapshots"
        if _BACKUP.fullmatch(self.name):
            return "backups"
        if "/" in self.name:
            return "retired_wal" if self.is_set_aside else "other"
        if self.is_set_aside or _BEFORE_A_CHANGE.search(self.name):
            return "store_copies"
        return "other"


def store_copies(home: Home) -> list[StoreCopy]:
    """Newest first."""
    store = home.store.name
    paths = [*home.folder.glob("backups/*.zip"), *home.folder.glob("backups/*.db")]
    for folder in ("state-snapshots", "backups"):
        paths += [path for path in home.folder.glob(f"{folder}/*/*") if path.name == store]
    for path in home.folder.glob("*"):
        if path.name.startswith(f"{store}.retired-wal-") and path.is_dir():
            paths.append(path / store)
        elif path.name.startswith(f"{store}.") and not path.name.endswith(_NOT_A_STORE):
            paths.append(path)

    copies = []
    for path in paths:
        # Of a large store, Hermes retires only the WAL.
        file = path if path.exists() else path.with_name(f"{path.name}-wal")
        with suppress(OSError):
            if file.is_file():
                name = path.relative_to(home.folder).as_posix()
                copies.append(StoreCopy(name, path, file.stat().st_mtime))
    return sorted(copies, key=lambda copy: (copy.time, copy.name), reverse=True)


def restore_points(home: Home) -> list[StoreCopy]:
    """The copies that a rescue can draw on, newest first."""
    whole = [copy for copy in store_copies(home) if copy.kind != "retired_wal"]
    return [copy for copy in whole if copy.path.is_file() and copy.path.stat().st_size]
