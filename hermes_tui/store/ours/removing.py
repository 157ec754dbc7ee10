"""Take sessions out of our files, so that not a byte of them is left there."""

import sqlite3
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.store.hermes.columns import PROMPT_HASHES
from hermes_tui.store.ours import pieces, undo_file
from hermes_tui.store.ours.cold_storage import ColdStorage, decode_cells
from hermes_tui.store.ours.undo_file import PROMPT, SESSION, UndoReader
from hermes_tui.store.sqlite.rows import IN_LIST, listed, text_of


def remove_from_undo_file(path: Path, session_ids: Collection[str]) -> None:
    """Remove the sessions, their transcript files, and the prompts that no other session uses."""
    reader = UndoReader(path)
    staying = [
        entry
        for entry in reader.index
        if entry.kind != PROMPT and entry.session_id not in session_ids
    ]
    if not staying:
        undo_file.remove_undo_file(path)
        return
    prompts_in_use: set[str | None] = set()
    for entry in staying:
        if entry.kind == SESSION:
            session = reader.record(entry).rows[0]
            prompts_in_use.update(text_of(session.get(column)) for column in PROMPT_HASHES)
    for entry in reader.index:
        if entry.kind == PROMPT and entry.key in prompts_in_use:
            staying.append(entry)
    with undo_file.writing(path) as conn:
        ids = listed(entry.id for entry in staying)
        conn.execute(f"DELETE FROM records WHERE NOT id {IN_LIST}", (ids,))
    # What was deleted is zeroed already, so a disk without room for this is no failure.
    with suppress(StoreError), undo_file.writing(path) as conn:
        conn.execute("VACUUM")


def contents_used_only_by(cold: ColdStorage, session_ids: Collection[str]) -> set[bytes]:
    """Keys of the cold file's table `contents` that no other session is recorded to use."""
    query = f"""
        SELECT slimmed FROM content_uses WHERE session_id {IN_LIST}
        EXCEPT SELECT slimmed FROM content_uses WHERE NOT session_id {IN_LIST}"""
    ids = listed(session_ids)
    with cold.connection(write=True) as conn:
        return {key for (key,) in conn.execute(query, (ids, ids))}


def contents_of_unknown_sessions(cold: ColdStorage) -> set[bytes]:
    """Format 1 did not record whose they are."""
    query = "SELECT slimmed FROM contents EXCEPT SELECT slimmed FROM content_uses"
    with cold.connection(write=True) as conn:
        return {key for (key,) in conn.execute(query)}


def remove_from_cold_file(
    cold: ColdStorage, session_ids: Collection[str], contents: Collection[bytes]
) -> None:
    """Commits, together with whatever has been written before."""
    chosen = (listed(session_ids),)
    with cold.connection(write=True) as conn:
        conn.execute(f"DELETE FROM sessions WHERE id {IN_LIST}", chosen)
        for table in ("cells", "replies", "content_uses"):
            conn.execute(f"DELETE FROM {table} WHERE session_id {IN_LIST}", chosen)
        conn.executemany("DELETE FROM contents WHERE slimmed = ?", [(key,) for key in contents])
        remove_unused_pieces(conn)
        conn.commit()
        with suppress(sqlite3.OperationalError):  # as for an undo file
            conn.execute("VACUUM")


def values_in_use(conn: sqlite3.Connection) -> set[bytes]:
    """Each value that the cold file still refers to, as the digests of its pieces."""
    query = "SELECT digests FROM cells UNION SELECT digests FROM contents"
    values = {digests for (digests,) in conn.execute(query)}
    if conn.execute("PRAGMA user_version").fetchone()[0] > 1:  # format 1 has no `replies`
        for (reasoning,) in conn.execute("SELECT DISTINCT reasoning FROM replies"):
            values.update(cell.digests for cell in decode_cells(reasoning).values())
    return values


def unused_pieces(conn: sqlite3.Connection, values: set[bytes]) -> list[bytes]:
    in_use = set()
    for digests in values:
        in_use.update(pieces.each_digest(digests))
    return [
        digest for (digest,) in conn.execute("SELECT digest FROM pieces") if digest not in in_use
    ]


def remove_unused_pieces(conn: sqlite3.Connection) -> None:
    unused = [(digest,) for digest in unused_pieces(conn, values_in_use(conn))]
    conn.executemany("DELETE FROM pieces WHERE digest = ?", unused)
