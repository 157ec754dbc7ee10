"""Find a secret in our undo files and in the cold file, and take it out so that they still work."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import StoreError
from hermes_tui.store.ours import frames, pieces, removing, undo_file
from hermes_tui.store.ours.cold_storage import Cell, ColdStorage, decode_cells, encode_cells
from hermes_tui.store.ours.folders import cold_folder, undo_folder
from hermes_tui.store.ours.undo_file import FILE, Entry, UndoReader, list_undo_files
from hermes_tui.store.redacting.redactor import Redactor
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.store.sqlite.connection import Connection


class Search(NamedTuple):
    holding: list[Path]
    unreadable: list[Path]
    searched: list[Path]


def search_our_files(store: Path, secret: Secret) -> Search:
    search = Search([], [], [])
    cold_file = ColdStorage(store).path
    files = list_undo_files(undo_folder(store), store) + list_undo_files(cold_folder(store), store)
    search.searched.extend(info.path for info in files)
    search.unreadable.extend(info.path for info in files if info.problem)
    paths = [info.path for info in files if info.records]
    if cold_file.exists():
        search.searched.append(cold_file)
        paths.append(cold_file)
    for path in paths:
        try:
            if path == cold_file:
                answers = set(_search_cold_file(store, secret))
            else:
                reader = UndoReader(path)
                answers = {_is_in_record(reader, entry, secret) for entry in reader.index}
        except StoreError:
            answers = {None}
        if True in answers:
            search.holding.append(path)
        if None in answers:
            search.unreadable.append(path)
    return search


def redact_our_file(conn: Connection, path: Path, secret: Secret) -> Iterator[int]:
    """Yields wherever it can be stopped. `conn` is the store's, and is only read."""
    with closing(ColdStorage(conn.path)) as cold:
        if path == cold.path:
            yield from _redact_cold_file(cold, secret)
        else:
            yield from _redact_undo_file(path, Redactor(secret, conn.features, cold))
    yield 1


def _is_in_record(reader: UndoReader, entry: Entry, secret: Secret) -> bool | None:
    """None for a damaged record, which must not keep the secret in all the others."""
    try:
        is_held = secret.is_in_stream(reader.pieces(entry))
        if is_held:
            reader.verify(entry)
    except StoreError:
        return None
    return is_held


def _redact_undo_file(path: Path, redactor: Redactor) -> Iterator[int]:
    reader = UndoReader(path)
    for entry in reader.index:
        if not _is_in_record(reader, entry, redactor.secret):
            continue
        if entry.kind == FILE:
            payload = undo_file.compress(redactor.secret.removed_from_stream(reader.pieces(entry)))
        else:
            rows = [row | redactor.changes_to(row) for row in frames.decode(reader.pieces(entry))]
            payload = undo_file.compress(frames.encode(rows))
        with undo_file.writing(path) as conn:  # which zeroes the old payload
            conn.execute("UPDATE records SET payload = ? WHERE id = ?", (payload, entry.id))
        yield 0


def _search_cold_file(store: Path, secret: Secret) -> Iterator[bool | None]:
    """For each thing in it, whether that has the secret. None if it is damaged."""
    with closing(ColdStorage(store)) as cold, cold.connection() as conn:
        for session in cold.sessions():
            yield secret.is_in(session.title.encode())
        # Whole values, since a secret can span two pieces, and the pieces that none of them uses.
        values = removing.values_in_use(conn)
        for digests in (*values, *removing.unused_pieces(conn, values)):
            value = pieces.join(conn, digests)
            yield None if value is None else secret.is_in(value)


def _redact_cold_file(cold: ColdStorage, secret: Secret) -> Iterator[int]:
    """In one transaction."""
    with cold.connection(write=True) as conn:
        redacted: dict[bytes, Cell] = {}  # by the digests of the old value
        for digests in removing.values_in_use(conn):
            value = pieces.join(conn, digests)
            if value and secret.is_in(value):
                redacted[digests] = cold.put_value(secret.removed_from(value))
            yield 0

        for table in ("contents", "cells"):
            for (old,) in conn.execute(f"SELECT DISTINCT digests FROM {table}").fetchall():
                if old in redacted:
                    change = f"UPDATE {table} SET digests = ? WHERE digests = ?"
                    conn.execute(change, (redacted[old].digests, old))
        for number, text in conn.execute("SELECT rowid, reasoning FROM replies").fetchall():
            cells = decode_cells(text)
            for name, cell in cells.items():
                if cell.digests in redacted:
                    cells[name] = redacted[cell.digests]._replace(is_text=cell.is_text)
            if encode_cells(cells) != text:
                change = "UPDATE replies SET reasoning = ? WHERE rowid = ?"
                conn.execute(change, (encode_cells(cells), number))
        for session in cold.sessions():
            title = secret.hidden_in(session.title)
            conn.execute("UPDATE sessions SET title = ? WHERE id = ?", (title, session.id))
        removing.remove_unused_pieces(conn)
        conn.commit()
