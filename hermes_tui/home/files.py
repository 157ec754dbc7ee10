"""The files that Hermes keeps beside its store."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.text import parse_json

_TRANSCRIPT_NAMES = (re.compile(r"(.+)\.jsonl?"), re.compile(r"session_(.+)\.json"))
_REQUEST_DUMP = re.compile(r"request_dump_(.+)\.json")


def bytes_under(paths: Iterable[Path]) -> int:
    """Sizes come from stat alone: opening a store's file would drop this process's locks on it."""
    total = 0
    for path in paths:
        inner = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in inner if path.is_dir() else [path]:
            with suppress(OSError):
                total += file.lstat().st_size
    return total


def transcripts_by_session(home: Home, session_ids: Collection[str]) -> dict[str, list[Path]]:
    """Match names found in the folder against ids, so that an id never becomes a path or a pattern."""
    if home.store != Home.at(home.folder).store:
        return {}  # a copy beside the real store does not own the files
    found = defaultdict(list)
    for path in sorted(home.transcripts.glob("*")):
        owners = [
            match[1] for pattern in _TRANSCRIPT_NAMES if (match := pattern.fullmatch(path.name))
        ]
        if dump := _REQUEST_DUMP.fullmatch(path.name):
            # Longest first: the dumps of "a_next" must not go with "a".
            owners += [
                dump[1][:end] for end in reversed(range(len(dump[1]))) if dump[1][end] == "_"
            ]
        owner = next((owner for owner in owners if owner in session_ids), None)
        if (
            owner is not None
            and path.name.isprintable()
            and path.is_file()
            and not path.is_symlink()
        ):
            found[owner].append(path)
    return found


def open_sessions(home: Home) -> set[str]:
    """Sessions that a running Hermes has registered as open."""
    import psutil

    try:
        registry = parse_json((home.folder / "runtime" / "active_sessions.json").read_bytes())
    except FileNotFoundError:
        return set()
    entries = registry.get("entries") if isinstance(registry, dict) else registry
    return {
        str(entry.get("session_id"))
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict)
        and not (
            isinstance(pid := entry.get("pid"), int)
            and 0 < pid < 2**31
            and not psutil.pid_exists(pid)
        )
    }
