"""Every file of a home, by folder and kind, with those that may be removed. Symlinks are never followed."""

import os
import re
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.home.file_kinds import FOLDER_KINDS
from hermes_tui.home.locate import Home
from hermes_tui.units import DAY

_ROTATED_LOG = re.compile(r".+\.log\.\d+(\.gz)?")
_REQUEST_DUMP, _SESSION_LOG = re.compile(r"request_dump_.+\.json"), re.compile(r"session_.+\.json")
_BACKUP = re.compile(r"(pre-update|pre-migration|hermes-backup)-.+\.zip")
_SIDE_FILE = re.compile("-(wal|shm|journal)$")
_RECENT_OUTPUTS, _OLD_OUTPUT_DAYS = 10, 7
_SPLIT = {
    path.partition("/")[0] for path in FOLDER_KINDS if "/" in path
}  # folders that hold several kinds


class File(NamedTuple):
    folder: str  # in the home, with forward slashes
    name: str
    bytes: int
    modified: float

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}" if self.folder else self.name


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

    def add(self, files: list[File]) -> "Entry":
        self.bytes += sum([file.bytes for file in files])
        self.files += len(files)
        self.newest = max([self.newest, *[file.modified for file in files]])
        return self


def take_inventory(home: Home) -> list[Entry]:
    """Largest first. Whether the store is sound enough to let restore points go is for the caller to check."""
    walker = _Walker(home)
    entries = [*walker.entries_of(""), *walker.loose_files()]
    return sorted(
        (entry for entry in entries if entry.files), key=lambda entry: (-entry.bytes, entry.path)
    )


class _Walker:
    def __init__(self, home: Home) -> None:
        self._home, self._now = home, time.time()
        self._links: set[tuple[str, str]] = set()

    def _list(self, folder: str) -> tuple[list[File], list[str]]:
        """Its files and its folders. What cannot be read is left out."""
        files, folders = [], []
        with suppress(OSError), os.scandir(os.path.join(self._home.folder, folder)) as found:  # noqa: PTH118 (many calls)
            for item in found:
                try:
                    info = item.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(info.st_mode) and not getattr(info, "st_reparse_tag", 0):
                    folders.append(f"{folder}/{item.name}" if folder else item.name)
                    continue
                files.append(File(folder, item.name, info.st_size, info.st_mtime))
                if not stat.S_ISREG(info.st_mode):
                    self._links.add((folder, item.name))
        return files, folders

    def _walk(self, folder: str) -> Iterator[list[File]]:
        waiting = [folder]
        while waiting:
            files, folders = self._list(waiting.pop())
            waiting += folders
            yield files

    def _plain(self, files: list[File]) -> list[File]:
        return [file for file in files if file[:2] not in self._links] if self._links else files

    def entries_of(self, parent: str) -> Iterator[Entry]:
        for folder in self._list(parent)[1]:
            if folder == "sessions":
                yield from self._sessions()
            elif folder in _SPLIT:
                yield Entry(folder, "other").add(self._list(folder)[0])
                yield from self.entries_of(folder)
            else:
                yield self._folder(folder, FOLDER_KINDS.get(folder, "other"))

    def _folder(self, folder: str, kind: str) -> Entry:
        entry = Entry(folder, kind)
        for files in self._walk(folder):
            entry.add(files)
            entry.removable += self._removable(kind, self._plain(files))
        if kind == "snapshots":
            entry.removable = self._old_snapshots(entry.removable)
        return entry

    def _removable(self, kind: str, files: list[File]) -> list[File]:
        """Among the files of one folder."""
        match kind:
            case "logs":
                return [file for file in files if _ROTATED_LOG.fullmatch(file.name)]
            case "media_cache":
                return [file for file in files if file.modified < self._now - DAY]
            case "job_output":
                return self._old_output(files)
            case "backups":
                return _newest_first(
                    [f for f in files if f.folder == "backups" and _BACKUP.fullmatch(f.name)]
                )[1:]
        return files if kind == "snapshots" else []

    def _old_output(self, files: list[File]) -> list[File]:
        """Of one job. Its next run may be given the newest."""
        ordered = _newest_first(
            [file for file in files if file.name.endswith((".md", ".txt", ".log"))]
        )
        recent = ordered[1:_RECENT_OUTPUTS]
        stale = [file for file in recent if file.modified < self._now - _OLD_OUTPUT_DAYS * DAY]
        return stale + ordered[_RECENT_OUTPUTS:]

    def _old_snapshots(self, files: list[File]) -> list[File]:
        """The newest stays, and so does the newest that holds a store: a large one is left out of a snapshot."""
        snapshots: dict[str, list[File]] = defaultdict(list)
        for file in (file for file in files if "/" in file.folder):
            snapshots[file.folder.split("/")[1]].append(file)
        names = {name: {file.name for file in held} for name, held in snapshots.items()}
        known = [
            name
            for name in snapshots
            if names[name] & {"manifest.json", "state.db"} and name[0] != "."
        ]
        by_time = sorted(known, key=lambda name: max(file.modified for file in snapshots[name]))
        spared = {
            *by_time[-1:],
            *sorted(known)[-1:],
            *[name for name in by_time if "state.db" in names[name]][-1:],
        }
        return [file for name in known if name not in spared for file in snapshots[name]]

    def _sessions(self) -> Iterator[Entry]:
        entries = {
            kind: Entry("sessions", kind)
            for kind in ("request_dumps", "session_logs", "transcripts")
        }
        for files in self._walk("sessions"):
            by_kind: dict[str, list[File]] = defaultdict(list)
            for file in files:
                is_dump, is_log = (
                    _REQUEST_DUMP.fullmatch(file.name),
                    _SESSION_LOG.fullmatch(file.name),
                )
                is_known = file.folder == "sessions" and (is_dump or is_log)
                by_kind[
                    ("request_dumps" if is_dump else "session_logs") if is_known else "transcripts"
                ].append(file)
            for kind, found in by_kind.items():
                entries[kind].add(found).removable += (
                    self._plain(found) if kind != "transcripts" else []
                )
        yield from entries.values()

    def loose_files(self) -> Iterator[Entry]:
        """Each copy of the store is an entry of its own, so that its age shows."""
        store = self._home.store.name
        groups: dict[str, list[File]] = defaultdict(list)
        for file in self._list("")[0]:
            name = _SIDE_FILE.sub("", file.name)
            is_of_store = name == store or (
                name.startswith(f"{store}.") and not name.endswith(".lock")
            )
            groups[name if is_of_store else "."].append(file)
        restore_points = []
        for name, files in groups.items():
            entry = Entry(
                name,
                "store" if name == store else "retired_wal" if ".retired-wal" in name else "other",
            ).add(files)
            is_of_a_repair = name.startswith(f"{store}.malformed-backup-")
            if entry.kind == "other" and (
                is_of_a_repair or name.endswith(".bak") or ".pre-clean-markers-backup-" in name
            ):
                entry.kind, entry.removable = "store_copies", self._plain(files)
                restore_points += [entry] * (not is_of_a_repair)
            yield entry
        if restore_points:
            max(restore_points, key=lambda entry: entry.newest).removable = []


def _newest_first(files: list[File]) -> list[File]:
    return sorted(files, key=lambda file: (file.modified, file.name), reverse=True)
