"""Find and open a home's undo files."""

from collections.abc import Container
from contextlib import suppress

from hermes_tui import new_files
from hermes_tui.errors import InputError, RefusedError, StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs import registry
from hermes_tui.store.changes.change import UndoHandler
from hermes_tui.store.deleting import deletion
from hermes_tui.store.ours.undo_file import FILE, PROMPT, UndoInfo, UndoReader, list_undo_files
from hermes_tui.store.sqlite.rows import text_of
from hermes_tui.text import one_line
from hermes_tui.workspace import Workspace


def undo_handlers() -> dict[str, UndoHandler]:
    return {
        kind: handler for job in registry.all_jobs() for kind, handler in job.undo_handlers.items()
    }


def undo_files(workspace: Workspace) -> list[UndoInfo]:
    return list_undo_files(workspace.home.undo_folder, workspace.home.store)


def find_undo_file(files: list[UndoInfo], name: str) -> UndoInfo:
    """By name, file name or unique prefix; looked up in the list, so that a name is never used as a path."""
    found = [info for info in files if name and info.path.name.startswith(name)]
    found = [info for info in found if name in (info.name, info.path.name)] or found
    if len(found) != 1:
        problem = "Several undo files start with" if found else "There is no undo file"
        raise InputError(f"{problem} {name!r}.", "`hermes-tui undo --list` shows their names.")
    return found[0]


def open_undo_file(info: UndoInfo) -> UndoReader:
    if info.problem or not info.records:
        raise RefusedError(
            info.problem or f"{info.name} is empty: its job stopped before it changed anything."
        )
    reader, kinds = UndoReader(info.path), {PROMPT, FILE, *undo_handlers()}
    for entry in (entry for entry in reader.index if entry.kind not in kinds):
        raise RefusedError(f"{info.path} is damaged: record {entry.id} is of no known kind.")
    return reader


def title_in(reader: UndoReader, session_id: str) -> str:
    """Of a deleted session, or else its id."""
    records = (
        reader.record(entry)
        for entry in reader.by_session[session_id]
        if entry.kind == deletion.SESSION
    )
    with suppress(StoreError):  # the run names a damaged record
        return one_line(
            next((text_of(record.rows[0].get("title")) for record in records), None) or session_id
        )
    return one_line(session_id)


def restore_files(home: Home, reader: UndoReader, session_ids: Container[str]) -> None:
    """The transcript files of these sessions, but never over a file that is there."""
    for entry in (entry for entry in reader.index if entry.kind == FILE):
        session_id, _, name = entry.key.rpartition("/")
        path = home.transcripts / name
        if session_id in session_ids and path.name == name and not path.exists():
            new_files.write_atomically(path, reader.pieces(entry))
