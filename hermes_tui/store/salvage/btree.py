"""SQLite's b-tree pages and records, as https://sqlite.org/fileformat2.html describes them.

What does not add up to the byte counts as lost, so that no row is made up.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hermes_tui.store.sqlite.varint import read_varint

# The first byte of a page.
INDEX_INNER = 2
TABLE_INNER = 5
INDEX_LEAF = 10
TABLE_LEAF = 13
_TABLE_KINDS = (TABLE_INNER, TABLE_LEAF)
_INDEX_KINDS = (INDEX_INNER, INDEX_LEAF)

EVERY_ROWID = range(-(2**63), 2**63)
SMALLEST_PAGE = 480  # usable bytes
_FILE_HEADER = 100  # bytes, at the start of page 1
_DEEPEST = 20  # SQLite's own limit

# The type codes of a record's values. Text and blobs have those from 12 on.
_NULL = 0
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)  # by code
_FLOAT = 7
_ZERO = 8
_ONE = 9
_FIRST_STRING = 12

ReadPage = Callable[[int], bytes]


class Cell(NamedTuple):
    rowid: int  # 0 in an index
    size: int  # of the whole record
    local: bytes  # the part of it that is on this page
    overflow: int  # the page with more, or 0


class Page(NamedTuple):
    kind: int
    cells: list[Cell]
    children: list[int]


class Leaf(NamedTuple):
    cells: list[Cell]
    depth: int


class Gap(NamedTuple):
    """The rowids that a lost page may have held."""

    rowids: range
    depth: int


def kind_of(data: bytes, number: int) -> int | None:
    if len(data) < SMALLEST_PAGE:
        return None
    return data[_header_start(number)]


def _header_start(number: int) -> int:
    return _FILE_HEADER if number == 1 else 0


def parse_page(data: bytes, number: int) -> Page | None:
    if kind_of(data, number) not in (*_TABLE_KINDS, *_INDEX_KINDS):
        return None
    try:
        return _parse_page(data, _header_start(number))
    except (IndexError, struct.error):
        return None


def _parse_page(data: bytes, start: int) -> Page | None:
    kind, free_block, count, content_start, fragments = struct.unpack_from(">BHHHB", data, start)
    is_inner = kind in (INDEX_INNER, TABLE_INNER)
    header_end = start + (12 if is_inner else 8)
    page = Page(kind, [], [])

    # The header, the cells and the free blocks must fill the page exactly.
    accounted = (content_start or 65536) + fragments
    for cell_start in struct.unpack_from(f">{count}H", data, header_end):
        position = cell_start
        if is_inner:
            page.children.append(_page_number_at(data, position))
            position += 4
        cell, end = _parse_cell(data, position, kind)
        accounted += max(end - cell_start, 4)
        if cell_start < content_start or end > len(data) or accounted > len(data):
            return None
        page.cells.append(cell)
    while free_block:
        next_block, size = struct.unpack_from(">HH", data, free_block)
        if 0 < next_block <= free_block:
            return None
        accounted += size
        free_block = next_block
    if accounted != len(data):
        return None

    if is_inner:
        page.children.append(_page_number_at(data, start + 8))
    if kind in _TABLE_KINDS:
        rowids = [cell.rowid for cell in page.cells]
        if rowids != sorted(set(rowids)):
            return None
    return page


def _page_number_at(data: bytes, position: int) -> int:
    return int.from_bytes(data[position : position + 4])


def _parse_cell(data: bytes, position: int, kind: int) -> tuple[Cell, int]:
    """The cell, and where it ends."""
    size = rowid = 0
    if kind != TABLE_INNER:
        size, position = read_varint(data, position)
    if kind in _TABLE_KINDS:
        rowid, position = read_varint(data, position)
        if rowid >= 2**63:  # it is signed
            rowid -= 2**64
    end = position + _bytes_on_page(size, len(data), kind)
    local = data[position:end]
    if end - position == size:
        return Cell(rowid, size, local, 0), end
    return Cell(rowid, size, local, _page_number_at(data, end)), end + 4


def _bytes_on_page(size: int, usable: int, kind: int) -> int:
    """How much of a record stays in its cell, by the formulas of the file format."""
    most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    if size <= most:
        return size
    least = (usable - 12) * 32 // 255 - 23
    filling_the_last_page = least + (size - least) % (usable - 4)
    return filling_the_last_page if filling_the_last_page <= most else least


def table_leaves(read: ReadPage, root: int) -> Iterator[Leaf | Gap]:
    """In rowid order, with a gap for each lost page."""
    seen: set[int] = set()

    def visit(number: int, rowids: range, depth: int) -> Iterator[Leaf | Gap]:
        page = None
        if number not in seen and depth <= _DEEPEST:
            page = parse_page(read(number), number)
        if page is None or not _is_table_page_within(page, rowids):
            yield Gap(rowids, depth)
            return
        seen.add(number)
        if page.kind == TABLE_LEAF:
            yield Leaf(page.cells, depth)
            return
        edges = [rowids.start, *(cell.rowid + 1 for cell in page.cells), rowids.stop]
        for child, low, high in zip(page.children, edges, edges[1:], strict=False):
            yield from visit(child, range(low, high), depth + 1)

    return visit(root, EVERY_ROWID, 0)


def _is_table_page_within(page: Page, rowids: range) -> bool:
    outermost = (*page.cells[:1], *page.cells[-1:])
    return page.kind in _TABLE_KINDS and all(cell.rowid in rowids for cell in outermost)


def index_entries(read: ReadPage, root: int) -> Iterator[list[Any] | None]:
    """In no order, with a None for each loss."""
    waiting = [root]
    seen = set()
    while waiting:
        number = waiting.pop()
        page = None if number in seen else parse_page(read(number), number)
        seen.add(number)
        if page is None or page.kind not in _INDEX_KINDS:
            yield None
            continue
        waiting += page.children
        for cell in page.cells:
            yield values_of(read, cell)


def values_of(read: ReadPage, cell: Cell) -> list[Any] | None:
    """None if any byte of the record is lost. Text that is not UTF-8 comes as a bytearray."""
    record = _whole_record(read, cell) if len(cell.local) < cell.size else cell.local
    if not record:
        return None
    try:
        return _decode(record)
    except (IndexError, struct.error):
        return None


def _whole_record(read: ReadPage, cell: Cell) -> bytes | None:
    pieces = [cell.local]
    missing = cell.size - len(cell.local)
    number = cell.overflow
    seen = set()
    while missing > 0:
        page = b"" if number in seen else read(number)
        if not page:
            return None
        seen.add(number)
        pieces.append(page[4 : 4 + missing])
        missing -= len(pieces[-1])
        number = _page_number_at(page, 0)
    # A zeroed page looks like the end of the chain. A real last page is never all zeros.
    if number != 0 or not pieces[-1].strip(b"\x00"):
        return None
    return b"".join(pieces)


def _decode(record: bytes) -> list[Any] | None:
    header_end, in_header = read_varint(record, 0)
    in_body = header_end
    values: list[Any] = []
    while in_header < header_end:
        code = record[in_header]
        if code < 0x80:  # nearly always, and much quicker than a call
            in_header += 1
        else:
            code, in_header = read_varint(record, in_header)

        if code == _NULL:
            values.append(None)
        elif code >= _FIRST_STRING:
            size = (code - _FIRST_STRING) // 2
            data = record[in_body : in_body + size]
            values.append(_text(data) if code % 2 else data)
            in_body += size
        elif code == _FLOAT:
            values.append(struct.unpack_from(">d", record, in_body)[0])
            in_body += 8
        elif code in (_ZERO, _ONE):
            values.append(code - _ZERO)
        else:
            size = _INTEGER_BYTES[code]
            values.append(int.from_bytes(record[in_body : in_body + size], signed=True))
            in_body += size
    if in_header != header_end or in_body != len(record):
        return None
    return values


def _text(data: bytes) -> str | bytearray:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return bytearray(data)
