"""SQLite's b-tree pages and records. What does not add up to the byte counts as lost, so that no row is made up."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hermes_tui.store.sqlite.varint import read_varint

INDEX_INNER, TABLE_INNER, INDEX_LEAF, TABLE_LEAF = 2, 5, 10, 13
EVERY_ROWID = range(-(2**63), 2**63)
_DEEPEST = 20  # SQLite's own limit
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)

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


class Gap(NamedTuple):
    """The rowids that a lost page may have held."""

    rowids: range
    depth: int


def parse_page(data: bytes, number: int) -> Page | None:
    start = 100 if number == 1 else 0
    if len(data) < 480 or data[start] not in (INDEX_INNER, TABLE_INNER, INDEX_LEAF, TABLE_LEAF):
        return None
    try:
        return _parse_page(data, start)
    except (IndexError, struct.error):
        return None


def _parse_page(data: bytes, start: int) -> Page | None:
    kind, free_block, count, content_start, fragments = struct.unpack_from(">BHHHB", data, start)
    is_inner = kind in (INDEX_INNER, TABLE_INNER)
    page = Page(kind, [], [])
    accounted = (content_start or 65536) + fragments
    for begin in struct.unpack_from(f">{count}H", data, start + (12 if is_inner else 8)):
        if is_inner:
            page.children.append(int.from_bytes(data[begin : begin + 4]))
        cell, end = _parse_cell(data, begin + 4 * is_inner, kind)
        accounted += max(end - begin, 4)
        if begin < content_start or end > len(data) or accounted > len(data):
            return None
        page.cells.append(cell)
    while free_block:
        following, size = struct.unpack_from(">HH", data, free_block)
        if 0 < following <= free_block:
            return None
        accounted, free_block = accounted + size, following
    if is_inner:
        page.children.append(int.from_bytes(data[start + 8 : start + 12]))
    rowids = [cell.rowid for cell in page.cells if kind in (TABLE_INNER, TABLE_LEAF)]
    return page if accounted == len(data) and rowids == sorted(set(rowids)) else None


def _parse_cell(data: bytes, at: int, kind: int) -> tuple[Cell, int]:
    size = rowid = 0
    if kind != TABLE_INNER:
        size, at = read_varint(data, at)
    if kind in (TABLE_INNER, TABLE_LEAF):
        rowid, at = read_varint(data, at)
        rowid -= (rowid >> 63) << 64
    usable = len(data)
    most = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
    if size <= most:
        return Cell(rowid, size, data[at : at + size], 0), at + size
    least = (usable - 12) * 32 // 255 - 23
    local = least + (size - least) % (usable - 4)
    end = at + (local if local <= most else least)
    return Cell(rowid, size, data[at:end], int.from_bytes(data[end : end + 4])), end + 4


def table_leaves(read: ReadPage, root: int, seen: set[int]) -> Iterator[tuple[Page | Gap, int]]:
    """In rowid order, each leaf or lost page with its depth. `seen` gains every page that belongs to the tree."""

    def visit(number: int, rowids: range, depth: int) -> Iterator[tuple[Page | Gap, int]]:
        page = None if number in seen or depth > _DEEPEST else parse_page(read(number), number)
        if page is None or not _is_table_page_within(page, rowids):
            yield Gap(rowids, depth), depth
            return
        seen.add(number)
        if page.kind == TABLE_LEAF:
            yield page, depth
            return
        edges = [rowids.start, *(cell.rowid + 1 for cell in page.cells), rowids.stop]
        for child, low, high in zip(page.children, edges, edges[1:], strict=False):
            yield from visit(child, range(low, high), depth + 1)

    return visit(root, EVERY_ROWID, 0)


def _is_table_page_within(page: Page, rowids: range) -> bool:
    outermost = (*page.cells[:1], *page.cells[-1:])
    return page.kind in (TABLE_INNER, TABLE_LEAF) and all(
        cell.rowid in rowids for cell in outermost
    )


def index_entries(read: ReadPage, root: int) -> Iterator[list[Any] | None]:
    """In no order, with a None for each loss."""
    waiting, seen = [root], set()
    while waiting:
        number = waiting.pop()
        page = None if number in seen else parse_page(read(number), number)
        seen.add(number)
        if page is None or page.kind not in (INDEX_INNER, INDEX_LEAF):
            yield None
        else:
            waiting += page.children
            yield from (values_of(read, cell) for cell in page.cells)


def values_of(read: ReadPage, cell: Cell) -> list[Any] | None:
    """Text that is not UTF-8 comes as a bytearray. None if any byte of the record is lost."""
    record = _whole_record(read, cell) if len(cell.local) < cell.size else cell.local
    try:
        return _decode(record) if record else None
    except (IndexError, struct.error):
        return None


def _whole_record(read: ReadPage, cell: Cell) -> bytes | None:
    pieces, missing, number, seen = [cell.local], cell.size - len(cell.local), cell.overflow, set()
    while missing > 0:
        if number in seen or not (page := read(number)):
            return None
        seen.add(number)
        pieces.append(page[4 : 4 + missing])
        missing -= len(pieces[-1])
        number = int.from_bytes(page[:4])
    # A last page of zeros has a valid end mark. It always holds most of a page of the record, which is never all zeros.
    return b"".join(pieces) if number == 0 and pieces[-1].strip(b"\x00") else None


def _decode(record: bytes) -> list[Any] | None:
    body, at = read_varint(record, 0)
    header_end = body
    values: list[Any] = []
    while at < header_end:
        if (kind := record[at]) < 0x80:
            at += 1
        else:
            kind, at = read_varint(record, at)
        if kind == 0:
            values.append(None)
        elif kind >= 12:
            data = record[body : body + (kind - 12) // 2]
            body += (kind - 12) // 2
            values.append(_text(data) if kind & 1 else data)
        elif kind == 7:
            values.append(struct.unpack_from(">d", record, body)[0])
            body += 8
        elif kind in (8, 9):
            values.append(kind - 8)
        else:
            size = _INTEGER_BYTES[kind]
            values.append(int.from_bytes(record[body : body + size], signed=True))
            body += size
    return values if at == header_end and body == len(record) else None


def _text(data: bytes) -> str | bytearray:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return bytearray(data)
