"""Search the files of a home for a secret."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hermes_tui.home import text_files
from hermes_tui.home.locate import Home
from hermes_tui.store.redacting.in_our_files import search_our_files
from hermes_tui.store.redacting.secret import Secret

_COMPRESSED = (".undo", ".cold", *text_files.PACKED)


@dataclass
class FilesWithSecret:
    ours: list[Path]  # undo files and cold storage
    records: list[Path] = field(default_factory=list)  # transcripts, request dumps and logs
    others: list[Path] = field(default_factory=list)  # those that we do not change
    not_searched: list[Path] = field(default_factory=list)

    @property
    def changeable(self) -> list[Path]:
        return [*self.ours, *self.records]


async def search_files(home: Home, secret: Secret, *, everywhere: bool) -> FilesWithSecret:
    """Search the files that a redact changes, and with `everywhere` all others too."""
    our_files = await asyncio.to_thread(search_our_files, home.store, secret)
    result = FilesWithSecret(our_files.holding, not_searched=our_files.unreadable)
    records = await asyncio.to_thread(text_files.records_of, home)
    result.records = await _holding(records, secret, result.not_searched)
    if everywhere:
        files = await asyncio.to_thread(list, text_files.all_files_of(home))
        done = {*records, *our_files.searched}
        rest = [path for path in files if path not in done]
        result.others = await _holding(rest, secret, result.not_searched)
    return result


async def _holding(paths: Iterable[Path], secret: Secret, not_searched: list[Path]) -> list[Path]:
    holding = []
    for path in paths:
        answer = await asyncio.to_thread(_holds, path, secret)
        if answer is None:
            not_searched.append(path)
        elif answer:
            holding.append(path)
    return holding


def _holds(path: Path, secret: Secret) -> bool | None:
    """None if it cannot be told, as for an archive in an archive or a copy of a file of ours."""
    has_compressed_part = False
    try:
        for name, chunks in text_files.contents_of(path):
            search = secret.is_in_database if ".db" in name else secret.is_in_stream
            if search(chunks):
                return True
            has_compressed_part = has_compressed_part or name.lower().endswith(_COMPRESSED)
    except FileNotFoundError:  # such as a log that Hermes has just rotated
        return False
    except text_files.UNREADABLE:
        return None
    return None if has_compressed_part else False
