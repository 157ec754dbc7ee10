"""Every file of a home, by folder and kind, with those that may be removed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hermes_tui.home import spare_files
from hermes_tui.home.file_kinds import FOLDER_KINDS, SAFE_FOR_ANYONE
from hermes_tui.home.files import REQUEST_DUMP, SESSION_LOG
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import StoreCopy, store_copies
from hermes_tui.home.walking import File, list_folder, walk

_SIDE_FILE = re.compile("-(wal|shm|journal)$")
_MIXED_FOLDERS = {path.partition("/")[0] for path in FOLDER_KINDS if "/" in path}


@dataclass(frozen=True)
class Proofs:
    """What reading the files has shown, by their paths in the home.

    A file that can hold messages is removable only on one of these.
    """

    stray: Collection[str] = ()  # they hold messages that the store lacks
    in_store: Collection[str] = ()  # they hold nothing that it lacks
    opening: Collection[str] = ()  # of each kind of restore point, the newest that opens


@dataclass
class Entry:
    path: str
    kind: str
    bytes: int = 0
    files: int = 0
    newest: float = 0
    removable: list[File] = field(default_factory=list)

    @property
    def removable_bytes(self) -> int:
        return sum(file.bytes for file in self.removable)

    @property
    def removed_by_default(self) -> list[File]:
        """The others go only when their kind is named."""
        if self.kind not in SAFE_FOR_ANYONE:
            return []
        return [file for file in self.removable if not spare_files.holds_token_counts(file)]

    def add(self, files: list[File], removable: Collection[File] = ()) -> None:
        self.bytes += sum(file.bytes for file in files)
        self.files += len(files)
        self.newest = max([self.newest, *(file.modified for file in files)])
        self.removable += [file for file in removable if file.is_plain]


def take_inventory(home: Home, proofs: Proofs = Proofs()) -> list[Entry]:
    """Largest first. Whether the store is sound enough to let restore points go is not checked."""
    entries = [entry for entry in _Inventory(home, proofs).take() if entry.files]
    return sorted(entries, key=lambda entry: (-entry.bytes, entry.path))


def unit_of(path: str) -> str:
    """What a file stays or goes with: its snapshot, its retired WAL, or the store it is beside."""
    top, *rest = path.split("/")
    if top == "state-snapshots" and rest:
        return f"{top}/{rest[0]}"
    if ".retired-wal-" in top:
        return top
    return _SIDE_FILE.sub("", path)


class _Inventory:
    def __init__(self, home: Home, proofs: Proofs) -> None:
        self._home = home
        self._proofs = proofs
        self._copies = {unit_of(copy.name): copy for copy in store_copies(home)}
        self._entries: dict[tuple[str, str], Entry] = {}

    def take(self) -> list[Entry]:
        for folder in self._folders(""):
            if folder == "sessions":
                self._add_sessions()
            elif folder in ("state-snapshots", "backups"):
                self._add_restore_points(folder)
            elif folder in self._copies:
                files = [file for files in walk(self._home.folder, folder) for file in files]
                self._add_copy(self._copies[folder], files, listed_as=folder)
            else:
                self._add_folder(folder)
        self._add_loose_files()
        return list(self._entries.values())

    def _entry(self, path: str, kind: str) -> Entry:
        return self._entries.setdefault((path, kind), Entry(path, kind))

    def _folders(self, parent: str) -> Iterator[str]:
        """The folders under `parent` whose files are all of one kind."""
        for folder in list_folder(self._home.folder, parent).folders:
            if folder in _MIXED_FOLDERS:
                self._entry(folder, "other").add(list_folder(self._home.folder, folder).files)
                yield from self._folders(folder)
            else:
                yield folder

    def _add_folder(self, folder: str) -> None:
        kind = FOLDER_KINDS.get(folder, "other")
        rule = spare_files.RULES.get(kind)
        for files in walk(self._home.folder, folder):
            self._entry(folder, kind).add(files, rule(folder, files) if rule else ())

    def _add_sessions(self) -> None:
        by_kind: dict[str, list[File]] = defaultdict(list)
        for files in walk(self._home.folder, "sessions"):
            for file in files:
                by_kind[self._kind_in_sessions(file)].append(file)
        for kind, files in by_kind.items():
            self._entry("sessions", kind).add(files, () if kind == "transcripts" else files)

    def _kind_in_sessions(self, file: File) -> str:
        if file.path in self._proofs.stray:
            return "stray_history"
        if SESSION_LOG.fullmatch(file.name) and file.path in self._proofs.in_store:
            return "session_logs"
        if REQUEST_DUMP.fullmatch(file.name) and file.folder == "sessions":
            return "request_dumps"
        return "transcripts"

    def _add_restore_points(self, folder: str) -> None:
        entry = self._entry(folder, FOLDER_KINDS[folder])
        units: dict[str, list[File]] = defaultdict(list)
        for files in walk(self._home.folder, folder):
            for file in files:
                units[unit_of(file.path)].append(file)
        for unit, files in units.items():
            copy = self._copies.get(unit)
            if copy is None:
                entry.add(files, files if self._is_old_snapshot(unit, files) else ())
            elif copy.kind == entry.kind or copy.name in self._proofs.stray:
                self._add_copy(copy, files, listed_as=folder)
            else:
                entry.add(files)

    def _is_old_snapshot(self, unit: str, files: list[File]) -> bool:
        """One with no store in it: Hermes leaves a large store out."""
        is_snapshot = any(file.path == f"{unit}/manifest.json" for file in files)
        time = max(file.modified for file in files)
        return is_snapshot and self._has_newer_that_opens("snapshots", unit, time)

    def _add_loose_files(self) -> None:
        """Each copy of the store is an entry of its own, so that its age shows."""
        store = self._home.store.name
        units: dict[str, list[File]] = defaultdict(list)
        for file in list_folder(self._home.folder, "").files:
            unit = unit_of(file.name)
            is_of_store = unit.startswith(f"{store}.") and not unit.endswith(".lock")
            units[unit if is_of_store or unit == store else "."].append(file)
        for unit, files in units.items():
            if unit == store:
                self._entry(unit, "store").add(files)
            elif ".retired-wal" in unit:
                self._entry(unit, "retired_wal").add(files)
            elif unit in self._copies:
                self._add_copy(self._copies[unit], files, listed_as=unit)
            else:
                self._entry(unit, "other").add(files)

    def _add_copy(self, copy: StoreCopy, files: list[File], listed_as: str) -> None:
        unit = unit_of(copy.name)
        if copy.name in self._proofs.stray:
            is_the_users_own = copy.kind == "other"
            self._entry(unit, "stray_history").add(files, () if is_the_users_own else files)
            return
        if copy.kind in ("other", "retired_wal"):
            can_go = False
        elif copy.is_set_aside:
            can_go = copy.name in self._proofs.in_store
        else:
            can_go = self._has_newer_that_opens(copy.kind, unit, copy.time)
        self._entry(listed_as, copy.kind).add(files, files if can_go else ())

    def _has_newer_that_opens(self, kind: str, unit: str, time: float) -> bool:
        for other_unit, other in self._copies.items():
            if other.kind == kind and other.name in self._proofs.opening:
                # A snapshot's name starts with its date, which a copy of the home does not change.
                is_named_later = kind != "snapshots" or other_unit > unit
                is_unfinished = "/." in unit
                return other.time > time and is_named_later and not is_unfinished
        return False
