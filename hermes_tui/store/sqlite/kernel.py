"""Ask the kernel whether a file is open anywhere else. Unlike a scan, it sees into containers."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

# On these, the kernel knows only of this machine's programs, and WAL's shared memory is not safe.
_SHARED_FILE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "virtiofs", "fuse.virtiofs", "fuse.sshfs")

# Windows's constants.
_ANSWER_BY_ERROR = {2: False, 32: True}  # no such file; a sharing violation
_GENERIC_READ = 0x80000000
_OPEN_EXISTING = 3


def shared_file_system(path: Path) -> str | None:
    """The type of its file system, if that is shared over a network or with a virtual machine."""
    if sys.platform == "win32":
        return None
    import psutil

    real = path.resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for folder in (real, *real.parents):
        if folder in kinds:
            return kinds[folder] if kinds[folder].startswith(_SHARED_FILE_SYSTEMS) else None
    return None


def is_open_elsewhere(path: Path) -> bool | None:
    """None where the kernel cannot say.

    This process must not have the file open. That would count, and closing the descriptor that is
    used here would drop its SQLite locks.
    """
    if sys.platform == "win32":
        return _refuses_unshared_open(path)
    if sys.platform == "linux" and not shared_file_system(path):
        return _refuses_write_lease(path)
    return None


def _refuses_write_lease(path: Path) -> bool | None:
    if sys.platform != "linux":
        return None
    import fcntl

    with suppress(OSError):  # a lease needs the file's owner, and a file system that has leases
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            # An open during the lease sends us a signal. SIGIO would kill us; SIGURG is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False
    return None


def _refuses_unshared_open(path: Path) -> bool | None:
    if sys.platform != "win32":
        return None
    import ctypes
    from ctypes import wintypes

    windows = ctypes.WinDLL("kernel32", use_last_error=True)
    windows.CreateFileW.restype = wintypes.HANDLE
    share_with_nobody = 0
    handle = windows.CreateFileW(
        str(path), wintypes.DWORD(_GENERIC_READ), share_with_nobody, None, _OPEN_EXISTING, 0, None
    )
    if handle == wintypes.HANDLE(-1).value:
        return _ANSWER_BY_ERROR.get(ctypes.get_last_error())
    windows.CloseHandle(wintypes.HANDLE(handle))
    return False
