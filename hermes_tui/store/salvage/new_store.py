"""Write the tables, indexes and triggers of a damaged store into a new file."""

import sqlite3
from collections import Counter
from contextlib import suppress
from typing import Any

from hermes_tui.progress import Progress
from hermes_tui.store.health import reindexing
from hermes_tui.store.hermes.definitions import create_table
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import is_search_object
from hermes_tui.store.hermes.tables import LEASES, LEDGERS
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.salvage.definitions import Table
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection

SEQUENCES = "sqlite_sequence"
_BATCH_ROWS = 500
_BATCH_CHARACTERS = 4_000_000
_TEXT_SHARE = 2 / 3  # of a file, roughly; the progress bar counts the text that is copied


def copy_tables(conn: Connection, remains: Remains, progress: Progress) -> Counter[str]:
    """Begins the transaction that `finish` commits.

    Returns how many rows of each table could be read, but were refused by its constraints.
    """
    _begin(conn, remains)
    pages = remains.pages
    progress.begin("Reading the pages", int(pages.page_count * pages.page_size * _TEXT_SHARE))
    refused: Counter[str] = Counter()
    for name, table in remains.tables.items():
        if is_search_object(name) or name == SEQUENCES:
            continue
        conn.execute(table.sql)
        if name not in LEASES:  # whoever held one does not hold the new store
            read = _copy_rows(conn, remains, table, progress)
            written = conn.one(f"SELECT count(*) FROM {quoted(name)}")
            if written < read:
                refused[name] = read - written
    _keep_ids_unused(conn, remains)
    if has_damaged_ledger(remains):
        for name in remains.tables.keys() & set(LEDGERS):
            conn.execute(f"DELETE FROM {name}")

    conn.forget_features()
    while conn.features.missing_tables:  # a new table of sessions needs one of prompts
        conn.execute(create_table(conn.features.missing_tables[0]))
        conn.forget_features()
    progress.begin("Building the indexes")
    _create_all(conn, remains, "index")
    by_time = "idx_messages_session ON messages (session_id, timestamp)"
    conn.execute(f"CREATE INDEX IF NOT EXISTS {by_time}")
    conn.forget_features()
    return refused


def has_damaged_ledger(remains: Remains) -> bool:
    """All are then left empty: from a part of them, Hermes could do finished work again."""
    return any(remains.losses[name].spans for name in LEDGERS if name in remains.tables)


def _begin(conn: Connection, remains: Remains) -> None:
    header = remains.pages.header
    conn.execute(f"PRAGMA page_size = {remains.pages.page_size}")
    if header is not None:
        if header.is_incremental:
            conn.execute("PRAGMA auto_vacuum = INCREMENTAL")
        conn.execute(f"PRAGMA application_id = {header.application_id}")
        conn.execute(f"PRAGMA user_version = {header.user_version}")
    # After a crash the file is thrown away, so nothing needs to protect it.
    conn.executescript("""
        PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;
        PRAGMA cache_size = -32000; BEGIN""")


def _copy_rows(conn: Connection, remains: Remains, table: Table, progress: Progress) -> int:
    """Returns the number of rows that were read."""
    names = [column.name for column in table.columns]
    rowid_position = None  # of an INTEGER PRIMARY KEY, which a page holds as NULL
    if table.rowid_column in names:
        rowid_position = names.index(table.rowid_column)
    batch: list[list[Any]] = []
    characters = 0
    read = 0
    for rowid, values in remains.rows(table):
        read += 1
        if rowid_position is not None and rowid_position < len(values):
            values[rowid_position] = rowid
        is_full = len(batch) >= _BATCH_ROWS or characters >= _BATCH_CHARACTERS
        # Text that is not UTF-8 comes as a bytearray, and only `rows.insert` writes it as text.
        has_invalid_text = bytearray in map(type, values)
        if batch and (is_full or has_invalid_text or len(values) != len(batch[0])):
            _insert_batch(conn, table.name, names, batch)
            progress.done += characters
            batch = []
            characters = 0
        if has_invalid_text:
            with suppress(sqlite3.IntegrityError):
                rows.insert(conn, table.name, dict(zip(names, values, strict=False)))
        else:
            batch.append(values)
            characters += sum([len(value) for value in values if type(value) is str])
    if batch:
        _insert_batch(conn, table.name, names, batch)
    return read


def _insert_batch(conn: Connection, table: str, names: list[str], batch: list[list[Any]]) -> None:
    """Its rows are equally long. Those from before an upgrade lack the last columns."""
    width = len(batch[0])
    columns = ", ".join(map(quoted, names[:width]))
    slots = ", ".join(["?"] * width)
    conn.executemany(f"INSERT OR IGNORE INTO {quoted(table)} ({columns}) VALUES ({slots})", batch)


def _keep_ids_unused(conn: Connection, remains: Remains) -> None:
    """Undo files name rows by id, so those of lost and deleted rows must not be given out again."""
    if SEQUENCES not in remains.tables:
        return
    for row in remains.rows(remains.tables[SEQUENCES]):
        name, highest = row.values[0], row.values[-1]
        if isinstance(name, str) and isinstance(highest, int):
            raising = f"UPDATE {SEQUENCES} SET seq = max(seq, ?) WHERE name = ?"
            conn.execute(raising, (highest, name))


def _create_all(conn: Connection, remains: Remains, kind: str) -> None:
    """What SQLite rejects is left out. Hermes creates it again when it opens the store."""
    for definition in remains.definitions.values():
        sql = definition.sql or ""
        if definition.kind != kind or not sql.startswith("CREATE "):
            continue
        if is_search_object(definition.name):
            continue
        try:
            conn.execute(sql)
        except (sqlite3.Error, ValueError):
            if not conn.in_transaction:  # SQLite has rolled back, as on a full disk or a cancel
                raise


def finish(conn: Connection, remains: Remains, progress: Progress, *, searchable: bool) -> None:
    header = remains.pages.header
    if conn.features.shares_prompts:  # without its prompt, Hermes builds a new one
        is_lost = "system_prompt_hash NOT IN (SELECT hash FROM system_prompts)"
        conn.execute(f"UPDATE sessions SET system_prompt_hash = NULL WHERE {is_lost}")

    statements = {name: definition.sql or "" for name, definition in remains.definitions.items()}
    may_have_had_search = not remains.has_whole_schema or any(map(is_search_object, statements))
    if searchable and may_have_had_search:
        form = trigrams.form_of_release(header.sqlite_version if header else 0)
        reindexing.install_search(conn, statements, {}, form, progress)
    _create_all(conn, remains, "view")
    _create_all(conn, remains, "trigger")

    progress.begin("Saving")
    conn.execute("COMMIT")
    is_wal = searchable and header is not None and header.is_wal
    conn.all(f"PRAGMA journal_mode = {'WAL' if is_wal else 'DELETE'}")
