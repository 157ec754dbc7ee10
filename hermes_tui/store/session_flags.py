"""Set the flags that Hermes keeps on sessions."""

from collections.abc import Iterator, Sequence

from hermes_tui.store.change import Change
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.undo_file import UndoWriter


def set_archived(conn: Connection, _undo: UndoWriter, ids: Sequence[str], archived: bool) -> Iterator[Change]:
    by_hand = ", auto_archived = 0" if "auto_archived" in conn.features.session_columns else ""
    cursor = conn.execute(f"UPDATE sessions SET archived = ?{by_hand} WHERE id {IN_LIST}", (archived, listed(ids)))
    yield Change(counts={"sessions": cursor.rowcount}, work=1, is_last=True)
