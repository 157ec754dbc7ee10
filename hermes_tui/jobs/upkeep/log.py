"""The short log of upkeep's runs, one JSON object a line. It is safe to delete."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.text import json_object
from hermes_tui.units import DAY

_KEPT = 50
_CHECK_TRUSTED_FOR = 7 * DAY  # a disk can spoil pages that nobody writes to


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
    lines = []
    with suppress(FileNotFoundError):
        lines = _path(home).read_bytes().splitlines()
    parsed = [_parse(line) for line in reversed(lines)]
    return [entry for entry in parsed if entry is not None]


def _parse(line: bytes) -> Entry | None:
    match json_object(line):
        case {
            "time": float(when) | int(when),
            "summary": str(summary),
            "freed": int(freed),
            "failed": bool(failed),
            "settled": str(settled),
            "checked": float(checked) | int(checked),
        }:
            return Entry(when, summary, freed, failed, settled, checked)
    return None


def add(home: Home, entry: Entry) -> None:
    kept = [entry, *entries(home)][:_KEPT]
    lines = [json.dumps(one._asdict()).encode() + b"\n" for one in reversed(kept)]
    new_files.write_atomically(_path(home), lines)


def last_run_if_checked_lately(home: Home) -> Entry | None:
    """None if the pages are due to be checked, as they are after a failure."""
    runs = entries(home)
    if runs and 0 <= time.time() - runs[0].checked < _CHECK_TRUSTED_FOR:
        return runs[0]
    return None
