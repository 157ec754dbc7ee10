"""The short log of upkeep's runs, one JSON object a line. It is safe to delete."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.text import json_object
from hermes_tui.units import DAY

_KEPT = 50
_TRUSTED_FOR = 7 * DAY  # a disk can spoil a file that nobody writes to


class Entry(NamedTuple):
    time: float
    summary: str
    freed: int = 0
    failed: bool = False
    settled: str = ""  # the state of a sound store in which the run left no copy to remove
    checked: float = 0  # when its pages were last checked


def _path(home: Home) -> Path:
    return home.our_folder / f"{home.store.name}.upkeep.log"


def entries(home: Home) -> list[Entry]:
    """Newest first."""
    return list(_read(home))[::-1]


def _read(home: Home) -> Iterator[Entry]:
    with suppress(FileNotFoundError):
        for line in _path(home).read_bytes().splitlines():
            match [json_object(line).get(name) for name in Entry._fields]:
                case [
                    float(when),
                    str(summary),
                    int(freed),
                    bool(failed),
                    str(settled),
                    float(checked) | int(checked),
                ]:
                    yield Entry(when, summary, freed, failed, settled, checked)


def add(home: Home, entry: Entry) -> None:
    kept = [*_read(home), entry][-_KEPT:]
    new_files.write_atomically(
        _path(home), [json.dumps(one._asdict()).encode() + b"\n" for one in kept]
    )


def last_check(home: Home, state: str) -> float | None:
    """When the store was checked, if the last run left it in this very state, not long ago."""
    last = next(iter(entries(home)), None)
    return (
        last.checked
        if last and last.settled == state and time.time() - last.checked < _TRUSTED_FOR
        else None
    )
