"""The sizes of a store's sessions, kept in the user's cache folder for as long as the store does not change.

It holds session ids and numbers, and is safe to delete. The largest sessions come first, in a part of their own, so
that a first screen reads only those.
"""

import heapq
import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from sys import intern
from typing import NamedTuple

from platformdirs import user_cache_path

from hermes_tui import __version__, new_files
from hermes_tui.store.sizes.usage import Sizes, Usage
from hermes_tui.store.sqlite import failures, vacuum

_FORMAT = 1  # goes up whenever a size, or the rule for copies, changes
SMALLEST_STORE = 20_000_000  # bytes; a smaller one is measured at once
SETTLED_AFTER = (
    2.0  # seconds; a file's date is too coarse to tell two writes apart that come closer
)
_LARGEST = 100
_THE_REST = "\x00the rest"


class Stamp(NamedTuple):
    """The state of a store's files. Take it before measuring."""

    key: str
    is_settled: bool

    @classmethod
    def of(cls, store: Path) -> "Stamp":
        with suppress(OSError):
            info, wal = store.stat(), failures.side_file(store, "-wal")
            changed = max(
                info.st_ctime,
                info.st_mtime,
                wal.stat().st_mtime if vacuum.file_bytes(store, "-wal") else 0,
            )
            key = f"{_FORMAT} {__version__} {store.resolve()} {info.st_ctime_ns} {vacuum.change_mark(store)}"
            return cls(
                key,
                time.time() - changed >= SETTLED_AFTER and not vacuum.file_bytes(store, "-journal"),
            )
        return cls("", False)


def _path(store: Path) -> Path:
    return user_cache_path("hermes-tui") / f"sizes-{zlib.crc32(os.fsencode(store.resolve())):08x}"


def save(store: Path, sizes: Sizes, measured_at: Stamp) -> None:
    if (
        not measured_at.is_settled
        or Stamp.of(store) != measured_at
        or vacuum.stored_bytes(store) < SMALLEST_STORE
    ):
        return
    ids = sizes.usages.keys() | sizes.prompts.keys()
    largest = heapq.nlargest(_LARGEST, ids, key=sizes.size)
    head = {i: [sizes.prompts.get(i, 0), *sizes.usage(i)] for i in largest}
    rest = ids.difference(largest)
    head[_THE_REST] = [0, *sizes.total(rest)]
    tail = "\n".join(json.dumps([i, sizes.prompts.get(i, 0), *sizes.usage(i)]) for i in rest)
    parts = (json.dumps([measured_at.key, head]), tail)
    with suppress(OSError):  # nothing depends on it
        new_files.write_atomically(
            _path(store), [zlib.compress(part.encode(), 1) for part in parts]
        )


def load(store: Path, *, only_largest: bool = False) -> Sizes | None:
    """With `only_largest`, one further entry stands for all the others, so that the total is right."""
    with suppress(OSError, ValueError, zlib.error):
        unpacker = zlib.decompressobj()
        key, head = json.loads(unpacker.decompress(_path(store).read_bytes()))
        if key != Stamp.of(store).key or not unpacker.eof:
            return None
        sizes = Sizes()
        for session_id, numbers in head.items():
            if only_largest or session_id != _THE_REST:
                _add(sizes, session_id, *numbers)
        for line in () if only_largest else zlib.decompress(unpacker.unused_data).splitlines():
            _add(sizes, *json.loads(line))
        return sizes
    return None


def _add(sizes: Sizes, session_id: str, prompt: int, *usage: int) -> None:
    if any(usage):
        sizes.usages[intern(session_id)] = Usage(*usage)
    if prompt:
        sizes.prompts[intern(session_id)] = prompt
