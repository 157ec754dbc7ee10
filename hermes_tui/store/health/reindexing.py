"""Build indexes anew from the rows, without reading the old ones. All of it belongs in one transaction."""

import sqlite3
from collections.abc import Mapping
from contextlib import suppress

from hermes_tui.progress import Progress
from hermes_tui.store.hermes import layouts
from hermes_tui.store.hermes.features import (
    CJK_INDEX,
    TRASH_PREFIX,
    TRIGRAM_INDEX,
    WORD_INDEX,
    Layout,
    is_search_object,
    layout_of,
    quoted,
)
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed

_MARKERS = "key IN ('fts_stale', 'fts_rebuild_high_water', 'fts_rebuild_progress') OR key GLOB 'fts_teardown_*'"


def replaced_by_a_repair(conn: Connection) -> dict[str, object]:
    """All that a repair removes and that the rows cannot give back."""
    markers = (
        conn.all(f"SELECT key, value FROM state_meta WHERE {_MARKERS}")
        if conn.features.has_meta
        else []
    )
    definitions = {
        name: sql for name, sql in conn.features.schema.items() if _is_ours_to_replace(name)
    }
    return {"state_meta": dict(markers), "definitions": definitions}


def _is_ours_to_replace(name: str) -> bool:
    return is_search_object(name) and not name.startswith(CJK_INDEX)


def replace_search(
    conn: Connection, usual_form: bool, progress: Progress, *, is_damaged: bool
) -> None:
    """The pages of a damaged index cannot be followed, and so not freed. Only a VACUUM gets rid of them."""
    before = dict(conn.features.schema)
    forms: dict[int, bool] = {}
    with suppress(sqlite3.DatabaseError):
        forms = trigrams.forms(conn)
    names = [name for name in before if _is_ours_to_replace(name)]
    if is_damaged:
        _edit_schema(
            conn,
            f"DELETE FROM sqlite_master WHERE name {IN_LIST} OR tbl_name {IN_LIST}",
            [listed(names)] * 2,
        )
    for kind, name in conn.all(
        f"SELECT type, name FROM sqlite_master WHERE name {IN_LIST} AND type <> 'index' ORDER BY rootpage",
        [listed(names)],
    ):
        conn.execute(f"DROP {kind} IF EXISTS {quoted(name)}")
    conn.forget_features()
    if any(map(is_search_object, before)):
        install_search(conn, before, forms, next(iter(forms.values()), usual_form), progress)


def install_search(
    conn: Connection,
    before: Mapping[str, str],
    forms: Mapping[int, bool],
    usual_form: bool,
    progress: Progress,
) -> None:
    """In the layout that the definitions in `before` had, and with their very words if none is missing."""
    conn.execute("CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT)")
    conn.execute(f"DELETE FROM state_meta WHERE {_MARKERS}")
    conn.forget_features()
    layout = layout_of(before)
    if layout is Layout.NONE:
        was_migrating = any(name.startswith(TRASH_PREFIX) for name in before)
        was_inline = f"{WORD_INDEX}_content" in before or not conn.features.shows_archived
        layout = Layout.INLINE if was_inline and not was_migrating else Layout.COMPACT
    elif layout is Layout.OLDER and (
        f"{WORD_INDEX}_src" in before[WORD_INDEX] or fts.marker(conn, layouts.PREFIX_MARKER)
    ):
        layout, before = Layout.COMPACT, {}  # Hermes was on its way there
    ours = fts.statements(conn, layout)
    fts.run_all(
        conn,
        [before[name] for name in ours] if ours.keys() <= before.keys() else list(ours.values()),
    )
    for number, index in enumerate((WORD_INDEX, TRIGRAM_INDEX), 1):
        progress.begin(f"Building search index {number} of 2")
        fts.rebuild(conn, index, layouts.fill_inline(index) if layout is Layout.INLINE else None)
    trigrams.restate(
        conn, {row_id: forms.get(row_id, usual_form) for row_id in trigrams.forms(conn)}
    )


def replace_ordinary(conn: Connection) -> None:
    """Each index is pointed at a new, empty page, and then filled."""
    indexes = conn.all("SELECT name, tbl_name FROM sqlite_master WHERE type = 'index'")
    for name in (name for name, table in indexes if not is_search_object(table)):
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
