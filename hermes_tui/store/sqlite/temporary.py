"""SQLite's temporary files."""

import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

_CACHE_KB = 3000
_ROOM_TO_SPILL = 1_000_000_000  # bytes


def sqlite_temp_folder() -> Path:
    """Also where VACUUM builds its copy. SQLite's order differs from Python's."""
    if os.name == "posix":
        variables = os.environ.get("SQLITE_TMPDIR"), os.environ.get("TMPDIR")
        for name in (*variables, "/var/tmp", "/usr/tmp", "/tmp"):
            if name and Path(name).is_dir() and os.access(name, os.W_OK | os.X_OK):
                return Path(name)
    return Path(tempfile.gettempdir())


def temporary_database() -> sqlite3.Connection:
    """For any thread. What outgrows its cache goes to a nameless file, unless the disk is full."""
    has_room = shutil.disk_usage(sqlite_temp_folder()).free > _ROOM_TO_SPILL
    name = "" if has_room else ":memory:"
    conn = sqlite3.connect(name, check_same_thread=False, isolation_level=None)
    conn.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
    if not has_room:
        conn.execute("PRAGMA temp_store = MEMORY")
    return conn
