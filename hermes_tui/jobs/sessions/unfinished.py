"""A note of the delete that is under way, so that running it again after a kill finishes the same work.

Without it, a half-deleted session could slip out of a size filter, and an id that is already gone would be an error.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.text import json_object


@dataclass(frozen=True)
class UnfinishedDelete:
    began: float = 0
    ids: frozenset[str] = frozenset()


def _path(home: Home) -> Path:
    return home.undo_folder.parent / f"{home.store.name}.deleting.json"


def _key(selection: Selection) -> list[object]:
    return [list(selection.names), dict(selection.filters), selection.include_pinned, selection.include_archived]


def recall(home: Home, selection: Selection) -> UnfinishedDelete:
    note = json_object(_path(home).read_bytes()) if _path(home).exists() else {}
    match note:
        case {"selection": key, "began": float(began), "ids": list(ids)} if key == _key(selection):
            return UnfinishedDelete(began, frozenset(map(str, ids)))
    return UnfinishedDelete()


def remember(home: Home, selection: Selection, ids: list[str]) -> None:
    path = _path(home)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"selection": _key(selection), "began": time.time(), "ids": ids}))
    draft.replace(path)


def forget(home: Home) -> None:
    _path(home).unlink(missing_ok=True)
