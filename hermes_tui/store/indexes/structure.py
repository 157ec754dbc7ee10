"""FTS5's own list of an index's pages. Checking it finds lost and overwritten pages, on any SQLite and quickly."""

from collections.abc import Iterator
from typing import NamedTuple

from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.varint import varints

_STRUCTURE_ROW = 10
_SEGMENT_SHIFT = 37  # a leaf's row id is its segment's id, shifted by this, plus its page number
_SECOND_FORMAT = b"\xff\x00\x00\x01"
_EXTRA_FIELDS = 5  # of each segment, in the second format


class Structure(NamedTuple):
    levels: int
    leaves: list[range]  # for each segment, the row ids of its leaf pages


def read_structure(conn: Connection, index: str) -> Structure | None:
    """None if the record is missing or makes no sense."""
    record = (
        conn.one(f"SELECT CAST(block AS BLOB) FROM {index}_data WHERE id = ?", (_STRUCTURE_ROW,))
        or b""
    )
    body = record[4:]  # after a counter of config changes
    numbers = varints(body.removeprefix(_SECOND_FORMAT))
    try:
        levels, segments, _writes = next(numbers), next(numbers), next(numbers)
        extra = _EXTRA_FIELDS if body.startswith(_SECOND_FORMAT) else 0
        leaves = [found for _ in range(levels) for found in _read_level(numbers, extra)]
    except StopIteration:
        return None
    sensible = len(leaves) == segments and all(
        ids.start < 2**62 and ids.stop < 2**62 for ids in leaves
    )
    return Structure(levels, leaves) if sensible else None


def _read_level(numbers: Iterator[int], extra: int) -> list[range]:
    _merging, segments = next(numbers), next(numbers)
    leaves = []
    for _ in range(segments):
        segment, first, last, *_ = [next(numbers) for _ in range(3 + extra)]
        base = segment << _SEGMENT_SHIFT
        leaves.append(
            range(base + first, base + last + 1) if first else range(0)
        )  # a merge has emptied it
    return leaves


def find_bad_leaf(conn: Connection, after: int, size: int, index: str) -> tuple[bool, int | None]:
    """For `Database.in_chunks`. The list and the pages are read as of one moment, since Hermes may be merging."""
    with conn.snapshot():
        structure = read_structure(conn, index)
        if structure is None:
            return True, None
        ahead = [range(max(ids.start, after + 1), ids.stop) for ids in structure.leaves]
        ids = min(filter(None, ahead), key=lambda ids: ids.start, default=range(0))[:size]
        if not ids:
            return False, None
        # A leaf's third and fourth bytes say where its footer starts, which must be inside it.
        footer_fits = "hex(substr(block, 3, 2)) BETWEEN '0004' AND printf('%04X', length(block))"
        query = f"SELECT count(*) FROM {index}_data WHERE id BETWEEN ? AND ? AND {footer_fits}"
        return conn.one(query, (ids[0], ids[-1])) != len(ids), ids[-1]
