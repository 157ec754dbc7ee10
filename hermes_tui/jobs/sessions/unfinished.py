"""A note of the delete that is under way, so that running it again finishes the same work.

Without it, a half-deleted session could slip out of a size filter, and an id that is already gone
would be an error.
"""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import json_object


@dataclass(frozen=True)
class Note:
    began: float = 0
    ids: frozenset[str] = frozenset()

    def has_id_starting_with(self, name: str) -> bool:
        return any(session_id.startswith(name) for session_id in self.ids)

    def was_meant(self, session: Session) -> bool:
        """Whether that delete was to take the session, and nobody has used it since."""
        return session.id in self.ids and (session.last_active or 0) < self.began

    def predates(self, files: Iterable[Path]) -> bool:
        """Whether one of them has been written since that delete began."""
        for file in files:
            with suppress(FileNotFoundError):
                if file.stat().st_mtime > self.began:
                    return True
        return False


def _path(home: Home) -> Path:
    return home.our_folder / f"{home.store.name}.deleting.json"


def recall(home: Home, key: list[object]) -> Note:
    if not _path(home).exists():
        return Note()
    match json_object(_path(home).read_bytes()):
        case {"selection": noted, "began": float(began), "ids": list(ids)} if noted == key:
            return Note(began, frozenset(map(str, ids)))
    return Note()


def remember(home: Home, key: list[object], ids: list[str]) -> None:
    note = {"selection": key, "began": time.time(), "ids": ids}
    new_files.write_atomically(_path(home), [json.dumps(note).encode()])


def forget(home: Home) -> None:
    _path(home).unlink(missing_ok=True)
