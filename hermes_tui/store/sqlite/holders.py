"""Which other processes have the store open, and whether we may write beside them."""

import os
import sqlite3
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.errors import RefusedError
from hermes_tui.store.sqlite.failures import side_file
from hermes_tui.text import clip, json_object, one_line


@dataclass(frozen=True)
class Holders:
    processes: tuple[str, ...] = ()
    doubt: str = ""  # why the scan cannot be sure that there are no others
    has_gateway: bool = False

    def __bool__(self) -> bool:
        return bool(self.processes or self.doubt)

    def __str__(self) -> str:
        if self.processes:
            return f"The store is open in {', '.join(self.processes)}."
        if self.doubt:
            return f"Cannot tell whether the store is open: {self.doubt}."
        return "No other process has the store open."

    def refusal(self, why: str, other_way: str = "") -> RefusedError:
        step = (
            "Stop Hermes, then try again"
            if self.processes
            else "If Hermes is stopped, pass --assume-stopped"
        )
        step = "Pass --restart-gateway, or stop Hermes and try again" if self.has_gateway else step
        return RefusedError(f"{self} {why}", f"{step}{other_way}.")


def find_holders(store: Path) -> Holders:
    import psutil

    identities = set(
        _identities([str(side_file(store, suffix)) for suffix in ("", "-wal", "-shm", "-journal")])
    )
    pids, unreadable = [], []
    try:
        owner = (store if store.exists() else store.parent).stat().st_uid
        for pid in set(psutil.pids()) - {os.getpid()}:
            try:
                if sys.platform == "win32" and not _may_be_hermes(_describe(pid)):
                    continue  # there, listing the files of some processes blocks for minutes
                if not identities.isdisjoint(_open_files(pid)):
                    pids.append(pid)
            except (PermissionError, psutil.AccessDenied):
                unreadable.append(pid)
            except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
                continue
    except (OSError, psutil.Error) as error:
        return Holders(doubt=f"the scan of processes failed ({error})")

    # Every system has processes that we may not look into. Only one that might be Hermes is a reason for doubt.
    suspects = [name for name in map(_describe, unreadable) if _may_be_hermes(name)]
    doubt = f"no permission to look into {clip(suspects[0], 90)}" if suspects else ""
    if unreadable and hasattr(os, "geteuid") and os.geteuid() != owner:
        doubt = "it belongs to another user, whose processes cannot be inspected"
    if sys.platform == "win32":
        doubt = "on Windows the list of open files can be incomplete"
    has_gateway = any(_is_gateway(pid, store.parent) for pid in pids)
    return Holders(tuple(clip(_describe(pid), 70) for pid in sorted(pids)), doubt, has_gateway)


def _is_gateway(pid: int, home: Path) -> bool:
    """Hermes may rename its process, so the gateway's own record counts too. Profiles can share the root's."""
    records = (folder / "gateway.pid" for folder in (home, home.parent.parent))
    with suppress(OSError):
        if any(
            json_object(record.read_bytes()).get("pid") == pid
            for record in records
            if record.is_file()
        ):
            return True
    return any(word.startswith("gateway") for word in _command_words(pid))


def with_deleted_wal(store: Path) -> list[str]:
    """The processes that still write to a WAL which has been deleted. Only Linux shows them."""
    deleted, pids = f"{side_file(store, '-wal')} (deleted)", set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(
                str(descriptor.readlink()) == deleted
                for descriptor in (process / "fd").iterdir()
                if descriptor.is_symlink()
            ):
                pids.add(int(process.name))
    return [clip(_describe(pid), 70) for pid in sorted(pids)]


def _may_be_hermes(description: str) -> bool:
    # Only Linux shows the arguments of every process. Elsewhere Hermes may look like any Python.
    names = ("hermes",) if sys.platform == "linux" else ("hermes", "python")
    return any(name in description.lower().replace("hermes-tui", "") for name in names)


def _open_files(pid: int) -> list[tuple[int, int]]:
    """By inode, since a path may reach the file through a link."""
    if sys.platform == "linux":
        paths = [entry.path for entry in os.scandir(f"/proc/{pid}/fd")]
        with suppress(FileNotFoundError):
            Path(
                f"/proc/{pid}/cwd"
            ).readlink()  # raises where the list is readable but its targets are not
    else:
        import psutil

        paths = [file.path for file in psutil.Process(pid).open_files()]
    return _identities(paths)


def _identities(paths: list[str]) -> list[tuple[int, int]]:
    found = []
    for path in paths:
        try:
            info = os.stat(path)  # noqa: PTH116 (thousands of calls)
        except OSError:
            continue  # not there, or closed meanwhile
        found.append((info.st_dev, info.st_ino))
    return found


def _command_words(pid: int) -> list[str]:
    import psutil

    words = []
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        words = [process.name()]
        words = process.cmdline() or words
    return [Path(word).name for word in words]


def _describe(pid: int) -> str:
    words = _command_words(pid)
    return f"pid {pid} ({one_line(' '.join(words[:4]))})" if words else f"pid {pid}"


def has_wal_reset_fix(version: tuple[int, ...] = sqlite3.sqlite_version_info) -> bool:
    return (
        version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45)
    )


def check_shared_write(holders: Holders, journal_mode: str) -> None:
    if holders and journal_mode == "wal" and not has_wal_reset_fix():
        raise holders.refusal(
            f"It is in WAL mode, and this Python's SQLite {sqlite3.sqlite_version} has the WAL-reset bug, "
            "which can corrupt a store with two writers.",
            "; or install hermes-tui on a Python with SQLite 3.51.3 or later",
        )
