"""FTS5's own list of an index's pages.

Checking it finds lost and overwritten pages, quickly and on any SQLite.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.varint import varints

STRUCTURE_ROW = 10  # of the index's table of pages
MOST_SEGMENTS = 2000
_SEGMENT_SHIFT = 37  # a leaf's row id is its segment's id, shifted by this, plus its page number
_SECOND_FORMAT = b"\xff\x00\x00\x01"
_EXTRA_FIELDS = 5  # of each segment, in the second format
_HIGHEST_ROW_ID = 2**62


class Segment(NamedTuple):
    id: int
    leaves: range  # the row ids of its leaf pages


class Structure(NamedTuple):
    levels: int
    segments: list[Segment]


def read_structure(conn: Connection, index: str) -> Structure | None:
    """None if the record is missing or makes no sense."""
    query = f"SELECT CAST(block AS BLOB) FROM {index}_data WHERE id = {STRUCTURE_ROW}"
    record = conn.one(query) or b""
    body = record[4:]  # after a counter of config changes
    extra_fields = _EXTRA_FIELDS if body.startswith(_SECOND_FORMAT) else 0
    numbers = varints(body.removeprefix(_SECOND_FORMAT))
    segments = []
    try:
        levels, segment_count, _writes = _take(numbers, 3)
        for _ in range(levels):
            _being_merged, in_level = _take(numbers, 2)
            for _ in range(in_level):
                segment_id, first_page, last_page, *_ = _take(numbers, 3 + extra_fields)
                segments.append(_segment(segment_id, first_page, last_page))
    except StopIteration:
        return None
    if len(segments) != segment_count:
        return None
    if any(max(leaves.start, leaves.stop) >= _HIGHEST_ROW_ID for _, leaves in segments):
        return None
    return Structure(levels, segments)


def _take(numbers: Iterator[int], count: int) -> list[int]:
    return [next(numbers) for _ in range(count)]


def _segment(segment_id: int, first_page: int, last_page: int) -> Segment:
    if not first_page:  # a merge has emptied it
        return Segment(segment_id, range(0))
    base = segment_id << _SEGMENT_SHIFT
    return Segment(segment_id, range(base + first_page, base + last_page + 1))


def unused_segment_ids(conn: Connection, index: str) -> list[int]:
    """In the order in which FTS5 would give them out."""
    structure = read_structure(conn, index)
    if structure is None:
        return []
    used = {segment.id for segment in structure.segments}
    return [number for number in range(1, MOST_SEGMENTS + 1) if number not in used]


def find_bad_leaf(conn: Connection, after: int, size: int, index: str) -> tuple[bool, int | None]:
    """For `Database.in_chunks`."""
    with conn.snapshot():  # the list and the pages as of one moment, since Hermes may be merging
        structure = read_structure(conn, index)
        if structure is None:
            return True, None
        ids = _next_leaves(structure, after)[:size]
        if not ids:
            return False, None
        # A leaf's third and fourth bytes say where its footer starts, which must be inside it.
        footer_fits = "hex(substr(block, 3, 2)) BETWEEN '0004' AND printf('%04X', length(block))"
        query = f"SELECT count(*) FROM {index}_data WHERE id BETWEEN ? AND ? AND {footer_fits}"
        return conn.one(query, (ids[0], ids[-1])) != len(ids), ids[-1]


def _next_leaves(structure: Structure, after: int) -> range:
    for _, leaves in sorted(structure.segments, key=lambda segment: segment.id):
        ahead = range(max(leaves.start, after + 1), leaves.stop)
        if ahead:
            return ahead
    return range(0)
