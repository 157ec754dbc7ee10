"""Text with a NUL in the trigram index, on which SQLite releases disagree.

Content that is a list opens with a NUL. Older releases stop at one; newer ones index the rest,
base64 and all. FTS5 takes a row out by tokenizing it again, so an entry that Hermes's SQLite made
can be one that ours cannot remove, and the reverse. The form of an entry is True if it has what
follows the NUL.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache

from hermes_tui.store.hermes.features import columns_of, holds_image
from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX, view_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.sqlite.varint import varints

_SOURCE = view_of(TRIGRAM_INDEX)
_INLINE_TEXT = f"{TRIGRAM_INDEX}_content"
_FIRST_PAST_NUL = 3_047_000  # a guess between the releases that were tried, 3.40 and 3.54


@cache
def reads_past_nul() -> bool:
    with closing(sqlite3.connect(":memory:")) as trial:
        trial.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='trigram')")
        trial.execute("INSERT INTO t VALUES (char(0) || 'json:')")
        return bool(trial.execute("SELECT 1 FROM t('json')").fetchone())


def form_of_release(version: int) -> bool:
    """The form that a SQLite release, numbered as in a file's header, gives to new entries."""
    major, minor, patch = sqlite3.sqlite_version_info
    if version == major * 10**6 + minor * 1000 + patch:
        return reads_past_nul()
    return version >= _FIRST_PAST_NUL


def holds_base64(conn: Connection) -> bool:
    if TRIGRAM_INDEX not in conn.features.search_indexes:
        return False
    query = f"""SELECT 1 FROM {TRIGRAM_INDEX}('";base64,"') hit
        CROSS JOIN messages m ON m.id = hit.rowid WHERE {holds_image("m.content")} LIMIT 1"""
    return conn.one(query) is not None


def forms(conn: Connection, ids: Sequence[int] | None = None) -> dict[int, bool]:
    """By row id, the form of the entry of each indexed row whose content has a NUL."""
    if not conn.features.counts_tokens(TRIGRAM_INDEX):
        return {}
    query = f"""SELECT m.id, CAST(tokens.sz AS BLOB), length(CAST(m.content AS TEXT))
        FROM {TRIGRAM_INDEX}_docsize tokens CROSS JOIN messages m ON m.id = tokens.id
        WHERE instr(CAST(m.content AS BLOB), x'00')"""
    parameters = []
    if ids is not None:
        query += f" AND tokens.id {IN_LIST}"
        parameters.append(listed(ids))
    by_id = {}
    for row_id, token_counts, characters_before_nul in conn.all(query, parameters):
        trigrams_in_content = next(varints(token_counts or b""), 0)
        trigrams_before_nul = max(characters_before_nul - 2, 0)
        by_id[row_id] = trigrams_in_content > trigrams_before_nul
    return by_id


def was_written_otherwise(conn: Connection) -> bool:
    """Whether our SQLite would call the index malformed only because another release wrote it."""
    return any(form != reads_past_nul() for form in forms(conn).values())


def restate(conn: Connection, wanted: Mapping[int, bool]) -> None:
    """Give these entries the forms in `wanted`."""
    features = conn.features
    if not wanted or TRIGRAM_INDEX not in features.search_indexes:
        return
    for row_id, form in forms(conn, list(wanted)).items():
        if form == wanted[row_id]:
            continue
        if features.copies_text(TRIGRAM_INDEX):
            _restate_inline(conn, row_id, form)
        elif features.source_of(TRIGRAM_INDEX) == _SOURCE:
            _restate_external(conn, row_id, form)


def copy_form(conn: Connection, source_id: int, target_id: int) -> None:
    """For a row that has just been given the text of another."""
    for form in forms(conn, [source_id]).values():
        restate(conn, {target_id: form})


def _as_indexed(text: bytes, form: bool) -> bytes:
    """What one kind of release sees of the text, written so that both kinds see the same."""
    if form:
        return text.replace(b"\x00", b"")
    return text.partition(b"\x00")[0]


def _restate_external(conn: Connection, row_id: int, form: bool) -> None:
    text = conn.one(f"SELECT CAST(content AS BLOB) FROM {_SOURCE} WHERE id = ?", (row_id,)) or b""
    names = columns_of(conn, TRIGRAM_INDEX)
    values = ", ".join("CAST(?2 AS TEXT)" if name == "content" else name for name in names)
    entry = f"INSERT INTO {TRIGRAM_INDEX}({TRIGRAM_INDEX}, rowid, {', '.join(names)}) "
    entry += f"SELECT ?1, id, {values} FROM {_SOURCE} WHERE id = ?3"
    conn.execute(entry, ("delete", _as_indexed(text, form), row_id))
    conn.execute(entry, (None, _as_indexed(text, not form), row_id))


def _restate_inline(conn: Connection, row_id: int, form: bool) -> None:
    """An inline index removes what its own copy of the text says, so that is swapped meanwhile."""
    text = conn.one(f"SELECT CAST(c0 AS BLOB) FROM {_INLINE_TEXT} WHERE id = ?", (row_id,)) or b""
    set_copy = f"UPDATE {_INLINE_TEXT} SET c0 = CAST(? AS TEXT) WHERE id = ?"
    conn.execute(set_copy, (_as_indexed(text, form), row_id))
    reindex = f"UPDATE {TRIGRAM_INDEX} SET content = CAST(? AS TEXT) WHERE rowid = ?"
    conn.execute(reindex, (_as_indexed(text, not form), row_id))
    conn.execute(set_copy, (text, row_id))


def prepare_removal(conn: Connection, ids: Sequence[int]) -> dict[int, bool]:
    """Leave the triggers entries that our SQLite can take out. Returns the forms that they had."""
    if not conn.features.follows_deletes(TRIGRAM_INDEX):
        return {}
    before = forms(conn, ids)
    restate(conn, dict.fromkeys(before, reads_past_nul()))
    return before
