"""The files that Hermes keeps beside its store."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.home.walking import File, list_folder
from hermes_tui.text import parse_json

SESSION_LOG = re.compile(r"session_(.+)\.json")
REQUEST_DUMP = re.compile(r"request_dump_(.+)\.json")
_TRANSCRIPT = re.compile(r"(.+)\.jsonl?")
_LARGEST_PID = 2**31 - 1


def bytes_under(paths: Iterable[Path]) -> int:
    """Sizes come from stat alone: opening a store's file would drop this process's locks on it."""
    total = 0
    for path in paths:
        for file in _files_under(path):
            with suppress(OSError):
                total += file.lstat().st_size
    return total


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for folder, _, names in os.walk(path):
        for name in names:
            yield Path(folder, name)


def owns_its_folder(home: Home) -> bool:
    """False for a copy of the store that lies beside the real one."""
    return home.store == Home.at(home.folder).store


def transcript_files(home: Home) -> list[File]:
    """The files that hold messages. The `.jsonl` files come first: only they have timestamps."""
    files = sorted(list_folder(home.folder, home.transcripts.name).files)
    files = [file for file in files if file.is_plain and file.bytes]
    with_lines = [file for file in files if file.name.endswith(".jsonl")]
    return with_lines + [file for file in files if SESSION_LOG.fullmatch(file.name)]


def transcripts_by_session(home: Home, session_ids: Iterable[str]) -> dict[str, list[Path]]:
    """The folder's names are matched against the ids, so that an id never becomes a path."""
    if not owns_its_folder(home):
        return {}
    by_session = defaultdict(list)
    paths = sorted(home.transcripts.glob("*"))
    named = {owner for path in paths for owner in _possible_owners(path.name)}
    known = named.intersection(session_ids)
    for path in paths:
        owners = [owner for owner in _possible_owners(path.name) if owner in known]
        if owners and path.name.isprintable() and path.is_file() and not path.is_symlink():
            by_session[owners[0]].append(path)
    return by_session


def _possible_owners(name: str) -> Iterator[str]:
    for pattern in (_TRANSCRIPT, SESSION_LOG):
        match = pattern.fullmatch(name)
        if match:
            yield match[1]
    dump = REQUEST_DUMP.fullmatch(name)
    owner = dump[1] if dump else ""
    while "_" in owner:  # longest first: the dumps of "a_next" must not go with "a"
        owner = owner.rpartition("_")[0]
        yield owner


def open_sessions(home: Home) -> set[str]:
    """Sessions that a running Hermes has registered as open."""
    try:
        registry = parse_json((home.folder / "runtime" / "active_sessions.json").read_bytes())
    except FileNotFoundError:
        return set()
    entries = registry.get("entries") if isinstance(registry, dict) else registry
    if not isinstance(entries, list):
        return set()
    return {
        str(entry.get("session_id"))
        for entry in entries
        if isinstance(entry, dict) and not _has_exited(entry.get("pid"))
    }


def _has_exited(pid: object) -> bool:
    import psutil  # slow to load, and the first screen does not need it

    return isinstance(pid, int) and 0 < pid <= _LARGEST_PID and not psutil.pid_exists(pid)
