"""Find and open a home's undo files."""

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.sessions.delete import FILE
from hermes_tui.store.copies import removal
from hermes_tui.store.deleting import deletion
from hermes_tui.store.pruning import stubbing
from hermes_tui.store.undo_file import PROMPT, Entry, UndoInfo, UndoReader, list_undo_files
from hermes_tui.workspace import Workspace

_KINDS = {removal.KIND, stubbing.STUB, stubbing.REARM, deletion.PART, deletion.SESSION, PROMPT, FILE}


def undo_files(workspace: Workspace) -> list[UndoInfo]:
    return list_undo_files(workspace.home.undo_folder, workspace.home.store)


def find_undo_file(workspace: Workspace, name: str) -> UndoInfo:
    """By name, file name or unique prefix; looked up in the list, so that a name is never used as a path."""
    found = [info for info in undo_files(workspace) if name and info.path.name.startswith(name)]
    found = [info for info in found if name in (info.name, info.path.name)] or found
    if len(found) != 1:
        problem = "Several undo files start with" if found else "There is no undo file"
        raise InputError(f"{problem} {name!r}.", "`hermes-tui undo --list` shows their names.")
    return found[0]


def open_undo_file(info: UndoInfo) -> UndoReader:
    if info.problem or not info.records:
        raise RefusedError(info.problem or f"{info.name} is empty: its job stopped before it changed anything.")
    reader = UndoReader(info.path)
    for entry in (entry for entry in reader.index if entry.kind not in _KINDS):
        raise RefusedError(f"{info.path} is damaged: record {entry.id} is of no known kind.")
    return reader


def restore_file(home: Home, reader: UndoReader, entry: Entry) -> None:
    name = entry.key.rpartition("/")[2]
    path = home.transcripts / name
    if path.name == name and not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{name}.restoring")
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.writelines(reader.pieces(entry))
        draft.replace(path)


def way_out(info: UndoInfo) -> str:
    return f"`hermes-tui undo {info.name} --into NEW_FOLDER` unpacks all of it into a home of its own."
