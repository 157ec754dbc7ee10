"""Put a saved session into a store of its own, with all that a slim had taken from it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_tui.errors import ColdStorageError
from hermes_tui.store.changes.change import Change, Skip
from hermes_tui.store.changes.restoring import restore_records
from hermes_tui.store.deleting import undeletion
from hermes_tui.store.ours.saved_sessions import SavedSession
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.restoring.way_back import find_way_back, put_back
from hermes_tui.store.slimming import putting_back
from hermes_tui.store.sqlite.connection import Connection


def unpack_rows(conn: Connection, saved: SavedSession) -> Iterator[Change]:
    no_undo = UndoWriter(None, "", conn.path)
    way = find_way_back(conn, saved, set())
    if way.records:
        yield from restore_records(conn, no_undo, way.records, undeletion.UNPACKING_HANDLERS)
    else:  # a session that was saved from an earlier store has the same row ids
        yield from put_back(conn, no_undo, way)


def fill_scratch_store(conn: Connection, wanted: Sequence[SavedSession]) -> None:
    """The rows stay slim."""
    conn.execute("PRAGMA foreign_keys = OFF")
    with conn.transaction():
        for saved in wanted:
            for _ in unpack_rows(conn, saved):
                pass
        for saved in wanted:  # a child may have come before its parent
            if saved.main.has_session_row:
                undeletion.relink(conn, undeletion.links_in(saved.records[0].read()))


def unpack(
    conn: Connection, undo: UndoWriter, saved: SavedSession, source: Path
) -> Iterator[Change]:
    """`source` is the store that the session came from."""
    yield from unpack_rows(conn, saved)
    try:
        yield from putting_back.put_all_back(
            conn, undo, saved.id, slimmed_store=source, counts_rows=False
        )
    except ColdStorageError as error:
        yield Change(skipped=[Skip(saved.id, f"without what a slim took: {error.message}")])
