"""Structured content in the trigram index, on which SQLite releases disagree.

Such content opens with a NUL. Older releases stop there; newer ones index the rest, base64 and all. FTS5 takes a row
out by tokenizing it again, so an entry that Hermes's SQLite made can be one that ours cannot remove, and the reverse.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache

from hermes_tui.store.features import TRIGRAM_INDEX, columns_of, holds_image
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed

_SOURCE = f"{TRIGRAM_INDEX}_src"
# The content as each kind of release sees it, in a form on which both agree.
_SEEN = {True: "CAST(substr(CAST(content AS BLOB), 2) AS TEXT)", False: "''"}


@cache
def reads_past_nul() -> bool:
    with closing(sqlite3.connect(":memory:")) as trial:
        trial.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='trigram')")
        trial.execute("INSERT INTO t VALUES (char(0) || 'json:')")
        return bool(trial.execute("SELECT 1 FROM t('json')").fetchone())


def holds_base64(conn: Connection) -> bool:
    query = f"""SELECT 1 FROM {TRIGRAM_INDEX}('";base64,"') hit CROSS JOIN messages m ON m.id = hit.rowid
                WHERE {holds_image("m.content")} LIMIT 1"""
    return TRIGRAM_INDEX in conn.features.schema and conn.one(query) is not None


def entries(conn: Connection, ids: Sequence[int] | None = None) -> dict[int, bool]:
    """The indexed rows with structured content, and whether the index has what follows their NUL."""
    if f"{TRIGRAM_INDEX}_docsize" not in conn.features.schema:
        return {}
    among, arguments = ("1", ()) if ids is None else (f"m.id {IN_LIST}", (listed(ids),))
    query = f"""SELECT m.id, substr(tokens.sz, 1, 1) <> x'00'
                FROM messages m CROSS JOIN {TRIGRAM_INDEX}_docsize tokens ON tokens.id = m.id
                WHERE {among} AND m.role <> 'tool' AND m.content < char(1) AND m.content <> ''"""
    return {row_id: bool(whole) for row_id, whole in conn.all(query, arguments)}


def restate(conn: Connection, wanted: Mapping[int, bool]) -> None:
    """Make these entries what `wanted` says. An inline index takes no such orders."""
    if _SOURCE not in conn.features.schema:
        return
    for row_id, whole in entries(conn, list(wanted)).items():
        if whole != wanted[row_id]:
            names = columns_of(conn, TRIGRAM_INDEX)
            for command, text in (("delete", _SEEN[whole]), (None, _SEEN[not whole])):
                values = ", ".join(text if name == "content" else name for name in names)
                conn.execute(
                    f"INSERT INTO {TRIGRAM_INDEX}({TRIGRAM_INDEX}, rowid, {', '.join(names)}) "
                    f"SELECT ?, id, {values} FROM {_SOURCE} WHERE id = ?",
                    (command, row_id),
                )


def prepare_removal(conn: Connection, ids: Sequence[int]) -> None:
    """Leave the delete trigger entries that our SQLite can take out."""
    if f"{TRIGRAM_INDEX}_delete" in conn.features.schema:
        restate(conn, dict.fromkeys(ids, reads_past_nul()))
