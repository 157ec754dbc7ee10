"""Scan this machine's processes for those that have the store open.

psutil is slow to import, so each function imports it when it is needed.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hermes_tui.store.sqlite.failures import side_file
from hermes_tui.text import clip, json_object, one_line


class Scan(NamedTuple):
    pids: tuple[int, ...]
    doubt: str = ""  # why there may be others


def scan(store: Path) -> Scan:
    import psutil

    if sys.platform == "win32":
        # Listing the files of a process can block for minutes there, so only the gateway is named.
        gateways = [pid for pid in _recorded_gateways(store.parent) if psutil.pid_exists(pid)]
        return Scan(tuple(gateways), "Windows did not say")

    wanted = _identities([side_file(store, suffix) for suffix in ("", "-wal", "-shm", "-journal")])
    pids, unreadable = [], []
    try:
        owner = (store if store.exists() else store.parent).stat().st_uid
        for pid in sorted(set(psutil.pids()) - {os.getpid()}):
            try:
                if wanted & _open_files(pid):
                    pids.append(pid)
            except (PermissionError, psutil.AccessDenied):
                unreadable.append(pid)
            except (FileNotFoundError, ProcessLookupError, psutil.NoSuchProcess):
                continue
    except (OSError, psutil.Error) as error:
        return Scan((), f"the scan of processes failed ({error})")

    if unreadable and os.geteuid() != owner:
        return Scan(tuple(pids), "it belongs to another user, whose processes cannot be inspected")
    # Every system has processes that we may not look into. Most of them cannot be Hermes.
    for description in map(describe, unreadable):
        if _may_be_hermes(description):
            return Scan(tuple(pids), f"no permission to look into {description}")
    return Scan(tuple(pids))


def is_gateway(pid: int, home: Path) -> bool:
    """Hermes may rename its process, so the gateway's own record counts too."""
    if pid in _recorded_gateways(home):
        return True
    return any(word.startswith("gateway") for word in _command_words(pid))


def with_deleted_wal(store: Path) -> list[str]:
    """The processes that still write to a WAL which has been deleted. Only Linux shows them."""
    deleted = f"{side_file(store, '-wal')} (deleted)"
    pids = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                if descriptor.is_symlink() and str(descriptor.readlink()) == deleted:
                    pids.add(int(process.name))
    return [describe(pid) for pid in sorted(pids)]


def describe(pid: int) -> str:
    words = _command_words(pid)
    if not words:
        return f"pid {pid}"
    return f"pid {pid} ({clip(one_line(' '.join(words[:4])), 60)})"


def _recorded_gateways(home: Path) -> list[int]:
    """A profile can be served by the gateway of the root home, which is two folders up."""
    pids = []
    for folder in (home, home.parent.parent):
        with suppress(OSError):
            pid = json_object((folder / "gateway.pid").read_bytes()).get("pid")
            if isinstance(pid, int):
                pids.append(pid)
    return pids


def _may_be_hermes(description: str) -> bool:
    description = description.lower().replace("hermes-tui", "")
    # Only Linux shows the arguments of every process. Elsewhere Hermes may look like any Python.
    return "hermes" in description or (sys.platform != "linux" and "python" in description)


def _open_files(pid: int) -> set[tuple[int, int]]:
    if sys.platform != "linux":
        import psutil

        return _identities([file.path for file in psutil.Process(pid).open_files()])
    paths = [entry.path for entry in os.scandir(f"/proc/{pid}/fd")]
    # This raises PermissionError where we may list the descriptors, but not follow them.
    with suppress(FileNotFoundError):
        Path(f"/proc/{pid}/cwd").readlink()
    return _identities(paths)


def _identities(paths: list[str] | list[Path]) -> set[tuple[int, int]]:
    """By inode, since a path may reach the file through a link."""
    identities = set()
    for path in paths:
        try:
            info = os.stat(path)  # noqa: PTH116 (thousands of calls)
        except OSError:
            continue  # not there, or closed meanwhile
        identities.add((info.st_dev, info.st_ino))
    return identities


def _command_words(pid: int) -> list[str]:
    import psutil

    words = []
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        words = [process.name()]
        words = process.cmdline() or words
    return [Path(word).name for word in words]
