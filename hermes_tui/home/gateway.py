"""Hermes's gateway: its lock, how it is started, and our note that we have stopped it."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from hermes_tui import new_files
from hermes_tui.errors import HermesTuiError
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.text import json_object

_WINDOWS_LOCK_OFFSET = 2**20  # the byte that Hermes locks
_START_VERBS = ("start", "ensure")


@contextmanager
def kept_out(home: Home) -> Iterator[bool]:
    """Hold gateway.lock, so that no gateway can start. Gives False if a gateway has it."""
    path = home.folder / "gateway.lock"
    is_hermess_store = home == Home.at(home.folder)
    if is_hermess_store:
        with suppress(OSError):  # it is there already, or the disk is full
            new_files.create_file(path)
    # The store's own lock is what keeps it safe, so a lock file of root's does not stop a job.
    if not is_hermess_store or not os.access(path, os.R_OK | os.W_OK):
        yield True
        return
    with path.open("r+b", buffering=0) as file:
        if not _try_to_lock(file):
            yield False
            return
        try:
            # Hermes deletes a lock file that names no living process, even while it is locked.
            # On a full disk, we make do with the lock.
            with suppress(OSError):
                file.truncate(0)
                file.seek(0)
                file.write(json.dumps({"pid": os.getpid()}).encode())
            yield True
        finally:
            file.truncate(0)


def _try_to_lock(file: IO[bytes]) -> bool:
    if sys.platform == "win32":
        import msvcrt

        file.seek(_WINDOWS_LOCK_OFFSET)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError:  # Wine gives no error number
            return False
    else:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
    return True


def start_command(home: Home, pid: int) -> HermesCommand | None:
    """What would bring the gateway `pid` back after a stop, if anything would."""
    # On Linux, `gateway start` only tells a service manager. Elsewhere it can do without one.
    if sys.platform != "linux" or _is_a_service(pid):
        return HermesCommand(home, ("gateway", "start"))
    try:  # only a current Hermes has this verb
        HermesCommand(home, ("gateway", "ensure", "--help")).run()
    except HermesTuiError:
        return None
    return HermesCommand(home, ("gateway", "ensure"))


def _is_a_service(pid: int) -> bool:
    """Whether systemd runs the process, or s6 as in Hermes's Docker image."""
    import psutil

    with suppress(OSError, psutil.Error):
        if any(parent.name() == "s6-supervise" for parent in psutil.Process(pid).parents()):
            return True
        return "/hermes-gateway" in Path(f"/proc/{pid}/cgroup").read_text()
    return False


def _note(home: Home) -> Path:
    return home.our_folder / "gateway-stopped.json"


def note_stop(start: HermesCommand, gateway_pid: int) -> None:
    """Before the stop, so that it is there after a `kill -9`."""
    note = {"job": os.getpid(), "gateway": gateway_pid, "start": start.words[-1]}
    new_files.write_atomically(_note(start.home), [json.dumps(note).encode()])


def forget_stop(home: Home) -> None:
    _note(home).unlink(missing_ok=True)


def left_stopped(home: Home, *, read_only: bool = True) -> HermesCommand | None:
    """If a job of ours stopped the gateway and died before it was back: the command to run."""
    try:
        note = json_object(_note(home).read_bytes())
    except OSError:
        return None
    if note.get("start") not in _START_VERBS or _is_alive(note.get("job")):
        return None
    running = running_pid(home)
    if running is None:
        return HermesCommand(home, ("gateway", note["start"]))
    # The old gateway may still be finishing its turns. A new one settles the matter.
    if running != note.get("gateway") and not read_only:
        with suppress(OSError):
            forget_stop(home)
    return None


def running_pid(home: Home) -> int | None:
    """A profile can be served by the gateway of the root home."""
    for folder in (home.folder, home.root):
        with suppress(OSError):
            pid = json_object((folder / "gateway.pid").read_bytes()).get("pid")
            if _is_alive(pid):
                return int(pid or 0)
    return None


def _is_alive(pid: object) -> bool:
    import psutil

    with suppress(psutil.Error, ValueError, OverflowError):
        if isinstance(pid, int):
            process = psutil.Process(pid)
            # Windows has no zombies, and Wine cannot give a status.
            return sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE
    return False
