"""What is wrong with a store's files, as opposed to what is in them."""

import os
import shlex
import stat
import sys
from contextlib import suppress
from pathlib import Path

from hermes_tui.store.health.problems import RESCUE, Problem
from hermes_tui.store.sqlite import failures, processes, vacuum
from hermes_tui.units import format_bytes


def find(path: Path) -> list[Problem]:
    problems = []
    with suppress(OSError):  # opening the store says what is wrong with the path
        problems += [_foreign_owner(path), _write_protected(path)]
    problems.append(_orphaned_wal(path))
    return [problem for problem in problems if problem is not None]


def _files(path: Path) -> list[Path]:
    possible = [failures.side_file(path, suffix) for suffix in ("", "-wal", "-shm", "-journal")]
    return [file for file in possible if file.exists()]


def _foreign_owner(path: Path) -> Problem | None:
    """Running Hermes once as root leaves files that its usual user cannot write."""
    if not hasattr(os, "geteuid"):
        return None
    folder = path.resolve().parent.stat()
    owner = folder.st_uid or path.stat().st_uid  # root's folder does not say who runs Hermes
    foreign = []
    for file in _files(path):
        status = file.stat()
        group_may_write = status.st_mode & stat.S_IWGRP and status.st_gid == folder.st_gid
        if status.st_uid != owner and not group_may_write:
            foreign.append(file.name)
    if not owner or not foreign:
        return None
    return Problem(
        "foreign_owner",
        f"Another user than the home's owner owns {' and '.join(foreign)}, so Hermes cannot write.",
        f"In the home, run `sudo chown {owner} {' '.join(foreign)}`.",
    )


def _write_protected(path: Path) -> Problem | None:
    """As after a copy from a read-only backup."""
    names = [file.name for file in _files(path) if not file.stat().st_mode & 0o222]
    if not names:
        return None
    if sys.platform == "win32":
        command = f"attrib -R {path.name}*"
    else:
        command = shlex.join(["chmod", "u+w", *names])
    return Problem(
        "unwritable",
        f"Hermes cannot save a message, because nobody may write to {' and '.join(names)}.",
        f"In the home, run `{command}`.",
    )


def _orphaned_wal(path: Path) -> Problem | None:
    writers = processes.with_deleted_wal(path)
    if writers:
        return Problem(
            "orphaned_wal",
            f"The WAL was deleted while {writers[0]} had it open. "
            "What that process has written since is in no file.",
            "Stop Hermes normally, not with kill -9, and then check again.",
            at_risk=True,
        )
    size = vacuum.file_bytes(path, "-wal")
    if size and not vacuum.file_bytes(path):
        what = f"A WAL of {format_bytes(size)} has lost its store. Starting Hermes would delete it."
        return Problem("orphaned_wal", what, RESCUE, at_risk=True)
    return None
