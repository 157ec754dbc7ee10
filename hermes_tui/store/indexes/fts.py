"""The two full-text indexes: rebuilding them, and the states in which we leave them alone."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from hermes_tui.errors import RefusedError
from hermes_tui.progress import Progress
from hermes_tui.store.hermes import definitions, layouts
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import SEARCH_INDEXES, Layout
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.sqlite import failures
from hermes_tui.store.sqlite.connection import Connection


def marker(conn: Connection, key: str) -> object:
    if not conn.features.has_meta:
        return None
    return conn.one("SELECT value FROM state_meta WHERE key = ?", (key,))


def is_migrating(conn: Connection) -> bool:
    return conn.features.has_old_index_tables or marker(conn, layouts.HIGH_WATER) is not None


def is_detached(conn: Connection) -> bool:
    """Whether new messages fail to get into an index."""
    features = conn.features
    all_attached = all(features.is_attached(index) for index in features.search_indexes)
    return not all_attached or marker(conn, layouts.STALE) is not None


def unfinished_work(conn: Connection) -> RefusedError | None:
    """Why the indexes are Hermes's to finish, if they are."""
    if is_migrating(conn):
        return RefusedError(
            "Hermes began an index migration and has not finished it.",
            "Finish it with `hermes sessions optimize-storage`, or with `hermes-tui repair`.",
        )
    if is_detached(conn):
        return RefusedError(
            "The search index is out of date, and Hermes means to rebuild it.",
            "Start Hermes once, or run `hermes-tui repair`.",
        )
    return None


def check_writable(conn: Connection) -> None:
    if conn.features.has_cjk_triggers:
        raise failures.cjk_refusal()


def can_rebuild(conn: Connection) -> bool:
    """An inline index would rebuild from its own copy of the text, deleted rows included."""
    features = conn.features
    if features.layout is Layout.NONE or any(map(features.copies_text, features.search_indexes)):
        return False
    return unfinished_work(conn) is None


def command(conn: Connection, index: str, name: str, argument: int | None = None) -> None:
    conn.execute(f"INSERT INTO {index}({index}, rank) VALUES (?, ?)", (name, argument))


def drop_triggers(conn: Connection, *others: str) -> list[str]:
    """Returns the SQL that brings them back word for word. Use it in the same transaction."""
    dropped = conn.features.definitions([*layouts.triggers_of(*SEARCH_INDEXES), *others])
    run_all(conn, [f"DROP TRIGGER {quoted(name)}" for name in dropped])
    return list(dropped.values())


def run_all(conn: Connection, statements: Iterable[str]) -> None:
    for statement in statements:
        conn.execute(statement)
    conn.forget_features()


def rebuild(conn: Connection, index: str, fill: str | None = None) -> None:
    """`fill` is the statement that fills a new inline index, which has no text to rebuild from."""
    # Fewer, larger segments, merged once at the end instead of over and over.
    with (
        _with_option(conn, index, "hashsize", 32 << 20, default=1 << 20),
        _with_option(conn, index, "automerge", 0, default=4),
    ):
        if fill:
            conn.execute(fill)
        else:
            command(conn, index, "rebuild")


def rebuild_all(conn: Connection, forms: dict[int, bool], progress: Progress) -> None:
    """The trigram entries in `forms` end up as they were, so Hermes's SQLite can remove them."""
    indexes = conn.features.search_indexes
    for number, index in enumerate(indexes, 1):
        progress.begin(f"Building search index {number} of {len(indexes)}")
        rebuild(conn, index)
    trigrams.restate(conn, forms)


@contextmanager
def _with_option(
    conn: Connection, index: str, option: str, value: int, default: int
) -> Iterator[None]:
    """FTS5 stores its options in the file, so each is put back. After an error, a rollback does."""
    before = conn.one(f"SELECT v FROM {index}_config WHERE k = ?", (option,))
    command(conn, index, option, value)
    yield
    if before is not None:
        command(conn, index, option, before)
        return
    command(conn, index, option, default)
    try:
        conn.execute(f"DELETE FROM {index}_config WHERE k = ?", (option,))
    except sqlite3.OperationalError as error:
        # A defensive build of SQLite keeps the row, which now has its default.
        if "may not be modified" not in str(error):
            raise


def statements(conn: Connection, layout: Layout) -> layouts.Statements:
    # The upgrade from 0.13 marks old delegates without telling the index, so on such a store the
    # mark must not count.
    return layouts.statements(layout, omit_delegates=conn.features.has_states)


def install_compact(conn: Connection) -> None:
    """Swap in empty indexes of the compact layout. Rebuild them in the same transaction."""
    drop_triggers(conn)
    for index in SEARCH_INDEXES:
        conn.execute(f"DROP TABLE IF EXISTS {index}")
        conn.execute(f"DROP VIEW IF EXISTS {layouts.view_of(index)}")
    conn.execute(definitions.STATE_META)
    conn.execute(
        "DELETE FROM state_meta WHERE key IN ('fts_optimize_available', ?)",
        (layouts.PREFIX_MARKER,),
    )
    conn.execute("REPLACE INTO state_meta (key, value) VALUES ('fts_storage_version', '3')")
    run_all(conn, statements(conn, Layout.COMPACT).values())
