"""rescue.json, which says what a rescue saved, and the sentences that are made from it."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.home.locate import Home
from hermes_tui.store.salvage.accounting import Rescued, RescuedSession
from hermes_tui.text import clip, json_object, one_line
from hermes_tui.units import counted

FILE_NAME = "rescue.json"
_SESSIONS_NAMED = 12
_LONGEST_LABEL = 50


@dataclass
class Report:
    created: float
    mark: tuple[int, ...]  # the change mark of the damaged store
    rescued: Rescued
    installed: int | None = None  # the inode of the copy that takes the store's place

    @classmethod
    def read(cls, target: Home) -> "Report | None":
        """None unless `target` holds a finished rescue."""
        if not (path_in(target).is_file() and target.store.exists()):
            return None
        saved = json_object(path_in(target).read_bytes())
        try:
            rescued = Rescued(
                sessions=[RescuedSession(**session) for session in saved["sessions"]],
                notes=saved["notes"],
                lost_session_rows=saved.get("lost_session_rows", 0),
                damaged_tables=saved.get("damaged_tables", []),
            )
            return cls(saved["created"], tuple(saved["mark"]), rescued, saved.get("installed"))
        except (KeyError, TypeError):
            return None

    def write(self, target: Home) -> None:
        saved = {"created": self.created, "mark": self.mark, "rows": self.rescued.rows}
        saved |= asdict(self.rescued)
        if self.installed is not None:
            saved["installed"] = self.installed
        new_files.write_atomically(path_in(target), [json.dumps(saved, indent=1).encode()])


def path_in(target: Home) -> Path:
    return target.folder / FILE_NAME


def summary(rescued: Rescued) -> str:
    saved = f"Saved {counted(rescued.rows, 'row')} in {counted(len(rescued.sessions), 'session')}."
    return f"{saved} {_what_is_lost(rescued)}"


def _what_is_lost(rescued: Rescued) -> str:
    missing = sum(session.missing or 0 for session in rescued.sessions)
    is_counted = all(session.missing is not None for session in rescued.sessions)
    if missing and is_counted:
        return f"Lost: {counted(missing, 'row')}."
    if missing:
        return f"Lost: at least {counted(missing, 'row')}."
    if not is_counted:
        return "Nothing shows how many rows are missing."
    if rescued.lost_session_rows:
        sessions = counted(rescued.lost_session_rows, "session")
        return f"Lost: the title and usage of {sessions}. No message is missing."
    if rescued.damaged_tables:
        return f"No message is missing, but rows of {', '.join(rescued.damaged_tables)} may be."
    return "No row is missing."


def session_lines(rescued: Rescued, store_name: str) -> Iterator[str]:
    """Of the first few sessions that did not come whole from the store itself."""
    patched = [
        session
        for session in rescued.sessions
        if session.missing or session.sources.keys() - {store_name}
    ]
    for session in patched[:_SESSIONS_NAMED]:
        label = clip(one_line(session.title or session.id), _LONGEST_LABEL)
        sources = [f"{rows:,} from {name}" for name, rows in session.sources.items()]
        line = f"{label}: {', '.join(sources) or 'no row saved'}"
        if session.missing:
            line += f"; {session.missing:,} missing"
        yield f"{line}."
