"""The two full-text indexes: rebuilding them, and the states in which we leave them alone."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from hermes_tui.errors import RefusedError
from hermes_tui.progress import Progress
from hermes_tui.store.hermes.features import (
    CJK_INDEX,
    TRASH_PREFIX,
    TRIGRAM_INDEX,
    WORD_INDEX,
    Layout,
    quoted,
)
from hermes_tui.store.indexes import layouts, trigrams
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection

EVENTS = ("insert", "delete", "update")
PREFIX_MARKER = "fts_tool_full_content_high_water"


def marker(conn: Connection, key: str) -> object:
    return (
        conn.one("SELECT value FROM state_meta WHERE key = ?", (key,))
        if conn.features.has_meta
        else None
    )


def unfinished_work(conn: Connection) -> RefusedError | None:
    """Why the indexes are Hermes's to finish, if they are."""
    schema = conn.features.schema
    if marker(conn, layouts.HIGH_WATER) is not None or any(
        name.startswith(TRASH_PREFIX) for name in schema
    ):
        return RefusedError(
            "Hermes began an index migration and has not finished it.",
            "Finish it with `hermes sessions optimize-storage`, or with `hermes-tui sessions repair`.",
        )
    triggers = [f"{index}_{event}" for index in conn.features.search_indexes for event in EVENTS]
    if marker(conn, "fts_stale") is not None or not all(name in schema for name in triggers):
        return RefusedError(
            "The search index is out of date, and Hermes means to rebuild it.",
            "Start Hermes once, or run `hermes-tui sessions repair`.",
        )
    return None


def check_writable(conn: Connection) -> None:
    if any(f"{CJK_INDEX}_{event}" in conn.features.schema for event in EVENTS):
        raise failures.cjk_refusal()


def can_rebuild(conn: Connection) -> bool:
    """An inline index would rebuild from its own copy of the text, deleted rows included."""
    external = all(
        "content_rowid" in conn.features.schema[index] for index in conn.features.search_indexes
    )
    return external and conn.features.layout is not Layout.NONE and unfinished_work(conn) is None


def command(conn: Connection, index: str, name: str, argument: int | None = None) -> None:
    conn.execute(f"INSERT INTO {index}({index}, rank) VALUES (?, ?)", (name, argument))


def drop_triggers(conn: Connection, *others: str) -> list[str]:
    """Returns the SQL that brings them back word for word. Use it in the same transaction."""
    names = [
        *(f"{index}_{event}" for index in (WORD_INDEX, TRIGRAM_INDEX) for event in EVENTS),
        *others,
    ]
    dropped = {name: sql for name, sql in conn.features.schema.items() if name in names}
    for name in dropped:
        conn.execute(f"DROP TRIGGER {quoted(name)}")
    conn.forget_features()
    return list(dropped.values())


def run_all(conn: Connection, statements: list[str]) -> None:
    for statement in statements:
        conn.execute(statement)
    conn.forget_features()


def rebuild(conn: Connection, index: str, fill: str | None = None) -> None:
    """`fill` is the statement that fills a new inline index, which has no text to rebuild from."""
    # Fewer, larger segments, merged once at the end instead of over and over.
    with (
        _tuned(conn, index, "hashsize", 32 << 20, default=1 << 20),
        _tuned(conn, index, "automerge", 0, default=4),
    ):
        conn.execute(fill) if fill else command(conn, index, "rebuild")


def rebuild_all(conn: Connection, forms: dict[int, bool], progress: Progress) -> None:
    """The trigram entries in `forms` end up as they were, which is how Hermes's SQLite will want to remove them."""
    indexes = conn.features.search_indexes
    for number, index in enumerate(indexes, 1):
        progress.begin(f"Building search index {number} of {len(indexes)}")
        rebuild(conn, index)
    trigrams.restate(conn, forms)


@contextmanager
def _tuned(conn: Connection, index: str, option: str, value: int, default: int) -> Iterator[None]:
    """FTS5 stores its options in the file, so they are put back. After an error, the rollback does that."""
    before = conn.one(f"SELECT v FROM {index}_config WHERE k = ?", (option,))
    command(conn, index, option, value)
    yield
    command(conn, index, option, default if before is None else before)
    if before is None:
        try:
            conn.execute(f"DELETE FROM {index}_config WHERE k = ?", (option,))
        except sqlite3.OperationalError as error:
            if "may not be modified" not in str(
                error
            ):  # a defensive SQLite build keeps the row, at its default
                raise


def install_compact(conn: Connection) -> None:
    """Swap in empty indexes of the compact layout. Rebuild them in the same transaction."""
    drop_triggers(conn)
    for index in (WORD_INDEX, TRIGRAM_INDEX):
        conn.execute(f"DROP TABLE IF EXISTS {index}")
        conn.execute(f"DROP VIEW IF EXISTS {index}_src")
    conn.execute("CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT)")
    conn.execute(
        "DELETE FROM state_meta WHERE key IN ('fts_optimize_available', ?)", (PREFIX_MARKER,)
    )
    conn.execute("REPLACE INTO state_meta (key, value) VALUES ('fts_storage_version', '3')")
    run_all(conn, list(layouts.statements(conn, Layout.COMPACT).values()))
