"""A note of the delete that is under way, so that running it again after a kill finishes the same work.

Without it, a half-deleted session could slip out of a size filter, and an id that is already gone would be an error.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.text import json_object


@dataclass(frozen=True)
class Note:
    began: float = 0
    ids: frozenset[str] = frozenset()


def _path(home: Home) -> Path:
    return home.our_folder / f"{home.store.name}.deleting.json"


def recall(home: Home, key: list[object]) -> Note:
    note = json_object(_path(home).read_bytes()) if _path(home).exists() else {}
    match note:
        case {"selection": noted, "began": float(began), "ids": list(ids)} if noted == key:
            return Note(began, frozenset(map(str, ids)))
    return Note()


def remember(home: Home, key: list[object], ids: list[str]) -> None:
    note = {"selection": key, "began": time.time(), "ids": ids}
    new_files.write_atomically(_path(home), [json.dumps(note).encode()])


def forget(home: Home) -> None:
    _path(home).unlink(missing_ok=True)
