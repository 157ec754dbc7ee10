"""Find and open a home's undo files."""

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.jobs import registry
from hermes_tui.store.changes.change import UndoHandler
from hermes_tui.store.ours.undo_file import FILE, PROMPT, UndoInfo, UndoReader, list_undo_files
from hermes_tui.workspace import Workspace

_WHERE_NAMES_ARE = "`hermes-tui undo --list` shows their names."


def undo_handlers() -> dict[str, UndoHandler]:
    """For each kind of record, the function that takes it back. A job may use another's kind."""
    handlers: dict[str, UndoHandler] = {}
    for job in registry.all_jobs():
        handlers.update(job.undo_handlers)
    return handlers


def undo_files(workspace: Workspace) -> list[UndoInfo]:
    return list_undo_files(workspace.home.undo_folder, workspace.home.store)


def find_undo_file(files: list[UndoInfo], name: str) -> UndoInfo:
    """By name, file name or unique prefix. The name is looked up, and never used as a path."""
    matches = [info for info in files if name in (info.name, info.path.name)]
    if name and not matches:
        matches = [info for info in files if info.path.name.startswith(name)]
    if not matches:
        raise InputError(f"There is no undo file {name!r}.", _WHERE_NAMES_ARE)
    if len(matches) > 1:
        raise InputError(f"Several undo files start with {name!r}.", _WHERE_NAMES_ARE)
    return matches[0]


def open_undo_file(info: UndoInfo) -> UndoReader:
    if info.problem:
        raise RefusedError(info.problem)
    if not info.records:
        raise RefusedError(f"{info.name} is empty: its job stopped before it changed anything.")
    reader = UndoReader(info.path)
    known_kinds = {PROMPT, FILE, *undo_handlers()}
    for entry in reader.index:
        if entry.kind not in known_kinds:
            raise RefusedError(
                f"{info.path} is damaged, or from a newer hermes-tui: "
                f"record {entry.id} is of no known kind."
            )
    return reader
