"""Build indexes anew from the rows, without reading the old ones. Use it in one transaction."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hermes_tui.progress import Progress
from hermes_tui.store.hermes import definitions, layouts
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import SEARCH_INDEXES, WORD_INDEX, Layout, is_search_object
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed

# The keys in state_meta by which Hermes knows of unfinished work on the indexes.
_IS_MARKER = (
    f"key IN {(layouts.STALE, layouts.HIGH_WATER, layouts.PROGRESS)} OR key GLOB 'fts_teardown_*'"
)


def replaced_by_a_repair(conn: Connection, dropped: Sequence[str]) -> dict[str, object]:
    """All that a repair removes and that the rows cannot give back."""
    markers = []
    if conn.features.has_meta:
        markers = conn.all(f"SELECT key, value FROM state_meta WHERE {_IS_MARKER}")
    replaced = conn.features.definitions([*_ours_to_replace(conn), *dropped])
    return {"state_meta": dict(markers), "definitions": replaced}


def _ours_to_replace(conn: Connection) -> list[str]:
    """Only Hermes can build the CJK index."""
    names = conn.features.search_objects
    return [name for name in names if not name.startswith(layouts.CJK_INDEX)]


def replace_search(
    conn: Connection,
    usual_form: bool,
    progress: Progress,
    *,
    is_damaged: bool,
    afresh: bool = False,
) -> None:
    """`afresh` is for indexes whose very definitions may be at fault."""
    before = conn.features.search_objects
    forms: dict[int, bool] = {}
    with suppress(sqlite3.DatabaseError):
        forms = trigrams.forms(conn)
    names = listed(_ours_to_replace(conn))
    if is_damaged:
        # Its pages cannot be followed, and so not freed. Only a VACUUM gets rid of them.
        forget = f"DELETE FROM sqlite_master WHERE name {IN_LIST} OR tbl_name {IN_LIST}"
        _edit_schema(conn, forget, [names, names])
    # A virtual table has no root page, so it goes before the tables that it owns.
    left = f"SELECT type, name FROM sqlite_master WHERE name {IN_LIST} AND type <> 'index'"
    for kind, name in conn.all(f"{left} ORDER BY rootpage", [names]):
        conn.execute(f"DROP {kind} IF EXISTS {quoted(name)}")
    conn.forget_features()
    if before:
        usual_form = next(iter(forms.values()), usual_form)
        install_search(conn, before, forms, usual_form, progress, afresh=afresh)


def layout_to_rebuild(conn: Connection, before: Mapping[str, str]) -> Layout:
    """The one that the definitions in `before` had, or that Hermes was moving them to."""
    layout = layouts.layout_of(before)
    if layout is Layout.NONE:
        was_migrating = any(name.startswith(layouts.TRASH_PREFIX) for name in before)
        was_inline = f"{WORD_INDEX}_content" in before or not conn.features.shows_archived
        return Layout.INLINE if was_inline and not was_migrating else Layout.COMPACT
    if layout is Layout.OLDER:
        has_view = layouts.view_of(WORD_INDEX) in before[WORD_INDEX]
        if has_view or fts.marker(conn, layouts.PREFIX_MARKER):
            return Layout.COMPACT
    return layout


def install_search(
    conn: Connection,
    before: Mapping[str, str],
    forms: Mapping[int, bool],
    usual_form: bool,
    progress: Progress,
    *,
    afresh: bool = False,
) -> None:
    """With the very words of the definitions in `before`, if none is missing or outdated."""
    conn.execute(definitions.STATE_META)
    conn.execute(f"DELETE FROM state_meta WHERE {_IS_MARKER}")
    conn.forget_features()
    layout = layout_to_rebuild(conn, before)
    statements = fts.statements(conn, layout)
    is_complete = statements.keys() <= before.keys() and layout is layouts.layout_of(before)
    if is_complete and not afresh:
        statements = {name: before[name] for name in statements}
    fts.run_all(conn, statements.values())

    for number, index in enumerate(SEARCH_INDEXES, 1):
        progress.begin(f"Building search index {number} of {len(SEARCH_INDEXES)}")
        fts.rebuild(conn, index, layouts.fill_inline(index) if layout is Layout.INLINE else None)
    wanted = {row_id: forms.get(row_id, usual_form) for row_id in trigrams.forms(conn)}
    trigrams.restate(conn, wanted)


def replace_ordinary(conn: Connection) -> None:
    """Each index is pointed at a new, empty page, and then filled."""
    for name, table in conn.all("SELECT name, tbl_name FROM sqlite_master WHERE type = 'index'"):
        if is_search_object(table):
            continue
        conn.execute("CREATE TABLE hermes_tui_spare (key PRIMARY KEY) WITHOUT ROWID")
        spare = conn.one("SELECT rootpage FROM sqlite_master WHERE name = 'hermes_tui_spare'")
        conn.execute("PRAGMA writable_schema = ON")
        conn.execute("DELETE FROM sqlite_master WHERE name = 'hermes_tui_spare'")
        _edit_schema(conn, "UPDATE sqlite_master SET rootpage = ? WHERE name = ?", [spare, name])
        conn.execute(f"REINDEX {quoted(name)}")


def _edit_schema(conn: Connection, statement: str, parameters: list[object]) -> None:
    conn.execute("PRAGMA writable_schema = ON")
    conn.execute(statement, parameters)
    conn.execute("PRAGMA writable_schema = RESET")
