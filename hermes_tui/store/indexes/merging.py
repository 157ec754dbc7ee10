"""Merge the search indexes, which is what makes the entries of deleted rows leave them.

On SQLite 3.40 every full merge adds a level to an index, and one with 2,000 levels cannot be read.
So a full merge begins only when it pays, an index with many levels is rebuilt, and one that cannot
be rebuilt is left unmerged.
"""

from collections.abc import Iterator

from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Change
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.indexes.structure import read_structure
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection

REBUILD_LEVELS = 100
MOST_LEVELS = 1000
_MERGE_PAGES = 100  # in one step
_WORTH_MERGING = 0.03  # the share of an index that is outside its largest segment
_FEWEST_PAGES_TO_MERGE = 8
_REBUILT_IN_A_BLINK = 10_000_000  # bytes of store


def levels(conn: Connection) -> int:
    """The number of levels of the index that has the most."""
    structures = (read_structure(conn, index) for index in conn.features.search_indexes)
    return max((structure.levels for structure in structures if structure), default=0)


def _merge_pays(conn: Connection, index: str) -> bool:
    structure = read_structure(conn, index)
    if structure is None:
        return False
    pages = sorted(len(segment.leaves) for segment in structure.segments)
    outside_the_largest = sum(pages[:-1])
    return outside_the_largest >= max(_WORTH_MERGING * sum(pages), _FEWEST_PAGES_TO_MERGE)


def _needs_rebuild(conn: Connection) -> bool:
    return levels(conn) >= REBUILD_LEVELS and fts.unfinished_work(conn) is None


def _rebuild(conn: Connection) -> None:
    fts.rebuild_all(conn, trigrams.forms(conn), Progress())


def _begin_full_merge(conn: Connection, index: str) -> None:
    if levels(conn) < MOST_LEVELS:
        fts.command(conn, index, "merge", -_MERGE_PAGES)  # the minus sign makes it a full one


def merge_fully(conn: Connection) -> None:
    """Merge each index into one segment. Only for a store with no holder."""
    if _needs_rebuild(conn):
        with conn.transaction():
            _rebuild(conn)
    if levels(conn) >= MOST_LEVELS:
        return
    for index in conn.features.search_indexes:
        with conn.transaction():
            fts.command(conn, index, "optimize")


def merge_gradually(conn: Connection, _undo: UndoWriter, *, alone: bool) -> Iterator[Change]:
    if _needs_rebuild(conn) and (alone or vacuum.used_bytes(conn) <= _REBUILT_IN_A_BLINK):
        _rebuild(conn)
        yield Change()
    for index in conn.features.search_indexes:
        if not _merge_pays(conn, index):
            continue
        _begin_full_merge(conn, index)
        is_working = True
        while is_working:
            yield Change()
            before = conn.total_changes
            fts.command(conn, index, "merge", _MERGE_PAGES)
            is_working = conn.total_changes - before >= 2  # how FTS5 says that it merged


def seal_deletions(conn: Connection, _undo: UndoWriter) -> Iterator[Change]:
    """Begin a full merge, so that a row put back never meets its delete marker in a partial one.

    A newer SQLite forgets the marker in such a merge. An older one then takes the next delete of
    that id to cancel the only insert, and the first entry comes back. Hermes and we may run on one
    of each.
    """
    for index in conn.features.search_indexes:
        _begin_full_merge(conn, index)
        yield Change()
