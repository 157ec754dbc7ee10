"""Turn the failures of files and of SQLite into errors that name the cause and the next step."""

import os
import sqlite3
import stat
from functools import cache
from pathlib import Path

from hermes_tui.errors import (
    DamagedError,
    EmptyStoreError,
    HermesTuiError,
    HotJournalError,
    RefusedError,
    StoreBusyError,
    StoreError,
)

CHECK = "`hermes-tui check` says what is at risk, and what to do."
_OLDEST_SQLITE = (3, 35)


def side_file(path: Path, suffix: str) -> Path:
    real = path.resolve()
    return real.with_name(real.name + suffix)


def check_access(path: Path, *, write: bool) -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}.", "Use one with 3.35 or later."
        )
    try:
        info = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise EmptyStoreError(
            f"{path} does not exist.", "Check the path, or name a store with --db or --home."
        ) from None
    except OSError as error:
        raise StoreError(
            f"Cannot open {path}: {error.strerror}.", "Run as the user who owns it."
        ) from None
    if not stat.S_ISREG(info.st_mode):
        raise StoreError(f"{path} is not a file.", "Use --home for a folder and --db for a file.")
    if not info.st_size:  # SQLite would delete a WAL beside it, which may be all that is left
        raise EmptyStoreError(f"{path} is empty.", CHECK)
    if not os.access(path, os.R_OK | os.W_OK if write else os.R_OK):
        raise StoreError(
            f"No permission to {'write' if write else 'read'} {path}.",
            "Run as the user who owns it.",
        )
    foreign = hasattr(os, "geteuid") and os.geteuid() not in (0, info.st_uid)
    if foreign and (side_file(path, "-wal").exists() or _header_says_wal(path, info.st_ino)):
        raise StoreError(
            f"{path} is in WAL mode and belongs to another user: "
            "reading it would lock its owner out.",
            "Run as the user who owns it.",
        )


@cache
def _header_says_wal(path: Path, _inode: int) -> bool:
    # Cached, so that it runs before our first connection: closing a file drops our locks on it.
    with path.open("rb") as file:
        return file.read(19)[18:] == b"\x02"


def damaged(path: Path, detail: object) -> DamagedError:
    error = DamagedError(f"{path} is damaged ({detail}).", CHECK)
    error.detail = str(detail)
    return error


def explain(error: sqlite3.Error, path: Path) -> HermesTuiError:
    code = getattr(error, "sqlite_errorcode", 0)
    if code == sqlite3.SQLITE_READONLY_ROLLBACK:
        return HotJournalError(
            f"{path} has a hot journal: a program stopped in the middle of a write.",
            "Do not delete the -journal file. "
            "Start Hermes, or run `hermes-tui recover`, to roll it back.",
        )
    if code == sqlite3.SQLITE_READONLY_DBMOVED:
        return StoreError(f"{path} was moved or replaced while it was open.", "Try again.")
    match code & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return StoreBusyError(
                f"{path} is locked by another program.", "Wait for it to finish, then try again."
            )
        case sqlite3.SQLITE_NOTADB:
            return DamagedError(f"{path} is not a SQLite database, or has lost its header.", CHECK)
        case sqlite3.SQLITE_CORRUPT:
            return damaged(path, error)
        case sqlite3.SQLITE_FULL:
            return StoreError(
                f"The disk ran full while writing {path}; the unfinished step was rolled back.",
                "Free some space there and in the temp folder, then run it again.",
            )
        case sqlite3.SQLITE_IOERR:
            return StoreError(
                f"The system could not read or write {path} ({error.sqlite_errorname}).",
                "Check the disk and its free space, then try again.",
            )
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return StoreError(
                f"Cannot open {path} or the side files that SQLite needs beside it ({error}).",
                "Its folder must be writable, even to read a store in WAL mode. "
                "Check the permissions, or use a copy.",
            )
        case sqlite3.SQLITE_CONSTRAINT:
            return RefusedError(f"The store refused the change: {error}.")
    if "vtable constructor failed" in str(error) or "invalid fts5 file format" in str(error):
        return damaged(path, error)
    if "no such tokenizer" in str(error):
        return cjk_refusal()
    return StoreError(f"SQLite failed on {path}: {error}.")


def cjk_refusal() -> RefusedError:
    return RefusedError(
        "This store has Hermes's CJK search index, whose tokenizer only Hermes can load.",
        "Stop Hermes, then run a job such as `hermes-tui reclaim`. "
        "It offers to detach that index, as Hermes itself would.",
    )
