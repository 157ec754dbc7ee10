"""Write a new store from the remains of a damaged one."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import EmptyStoreError
from hermes_tui.progress import Progress
from hermes_tui.store.deleting import deletion
from hermes_tui.store.health import trial
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.ours.undo_file import UndoInfo, UndoWriter
from hermes_tui.store.salvage import new_store
from hermes_tui.store.salvage.accounting import Rescued, account
from hermes_tui.store.salvage.gap_filling import GapFiller
from hermes_tui.store.salvage.older_copies import OlderCopy, OurChanges, open_copy
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection

_STEPS_BETWEEN_STOPS = 10_000  # of SQLite's virtual machine


def rebuild(
    pages: PageFile,
    target: Path,
    progress: Progress,
    copies: Sequence[OlderCopy] = (),
    undo_files: Sequence[UndoInfo] = (),
    *,
    searchable: bool = True,
) -> Rescued:
    """`copies` come newest first. `target` is not safe against a crash until this returns."""
    ours = cache(partial(OurChanges.read, undo_files))
    unused = list(copies)
    progress.begin("Reading the schema")
    with ExitStack() as files:
        remains, name = Remains(pages), pages.path.name
        while not _has_rows(remains):  # then the newest older copy takes the store's place
            copy = _take_newest_store(unused, pages)
            remains = files.enter_context(open_copy(copy, pages, _beside(target, "base")))
            name = copy.name
        is_from_a_copy = remains.pages is not pages

        target.unlink(missing_ok=True)
        new_files.create_file(target)
        try:
            conn = files.enter_context(closing(Connection.to(target, write=True)))
            conn.set_progress_handler(pages.stop.is_set, _STEPS_BETWEEN_STOPS)
            refused = new_store.copy_tables(conn, remains, progress)
            filler = GapFiller(conn, remains, ours)
            for copy in unused:
                if filler.has_gaps():
                    progress.begin(f"Filling gaps from {copy.name}")
                    filler.fill_from(copy, _beside(target, "unzipped"))
            if is_from_a_copy:
                _delete_again(conn, ours().deleted_sessions)
            rescued = account(conn, remains, name, filler, refused)
            new_store.finish(conn, remains, progress, searchable=searchable)
            if searchable:
                rescued.notes += trial.mend_rescued(conn, progress)
        except sqlite3.Error as error:
            raise failures.explain(error, target) from error

    with target.open("r+b") as file:
        os.fsync(file.fileno())
    if is_from_a_copy:
        rescued.doubt_every_count()
        rescued.notes.append(f"Nothing was left in the store, so all after {name} is lost.")
    return rescued


def _beside(target: Path, ending: str) -> Path:
    return target.with_name(f"{target.name}.{ending}")


def _has_rows(remains: Remains) -> bool:
    tables = [remains.tables[name] for name in ("messages", "sessions") if name in remains.tables]
    return any(next(remains.rows(table), None) for table in tables)


def _take_newest_store(copies: list[OlderCopy], pages: PageFile) -> OlderCopy:
    for copy in copies:
        if not copy.saved_sessions:
            copies.remove(copy)
            return copy
    raise EmptyStoreError(
        f"Nothing can be read from {pages.path}, and the home has no older copy of it."
    )


def _delete_again(conn: Connection, session_ids: set[str]) -> None:
    no_undo = UndoWriter(None, "", Path())
    for session_id in session_ids:
        # Foreign keys are off in the new store, so nothing cascades by itself.
        for table, column, action in conn.session_references:
            if action == "CASCADE":
                query = f"DELETE FROM {quoted(table)} WHERE {quoted(column)} = ?"
                conn.execute(query, (session_id,))
        for _ in deletion.delete_sessions(conn, no_undo, [session_id]):
            pass
