"""The pages that a WAL or a hot journal holds in place of those in the store's own file."""

import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO

PAGE_SIZES = (4096, 512, 1024, 2048, 8192, 16384, 32768, 65536)  # the usual one first
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_JOURNAL_HEADER = 28  # bytes
_WAL_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}  # by its magic number
_WAL_HEADER = 32
_FRAME_HEADER = 24
_WORD = 0xFFFFFFFF


@dataclass
class NewerPages:
    page_size: int
    page_count: int  # of the whole store
    offsets: dict[int, int] = field(default_factory=dict)  # in the side file, by page number


def read_at(file: BinaryIO | None, offset: int, size: int) -> bytes:
    if file is None:
        return b""
    try:
        file.seek(offset)
        return file.read(size)
    except OSError:  # a bad sector is a lost page like any other
        return b""


def committed_pages(wal: BinaryIO, stop: threading.Event) -> NewerPages | None:
    """Up to the last commit whose checksums hold."""
    header = read_at(wal, 0, _WAL_HEADER)
    if len(header) < _WAL_HEADER:
        return None
    magic, _, page_size = struct.unpack_from(">3I", header)
    byte_order = _WAL_BYTE_ORDERS.get(magic)
    if byte_order is None or page_size not in PAGE_SIZES:
        return None

    committed = NewerPages(page_size, 0)
    uncommitted = {}
    salt = header[16:24]
    checksum = _wal_checksum(byte_order, header[:24], (0, 0))
    offset = _WAL_HEADER
    while not stop.is_set():
        frame = read_at(wal, offset, _FRAME_HEADER + page_size)
        if len(frame) < _FRAME_HEADER + page_size:
            break
        checksum = _wal_checksum(byte_order, frame[:8] + frame[_FRAME_HEADER:], checksum)
        if frame[8:16] != salt or checksum != struct.unpack_from(">II", frame, 16):
            break
        number, page_count_at_commit = struct.unpack_from(">II", frame)
        uncommitted[number] = offset + _FRAME_HEADER
        offset += len(frame)
        if page_count_at_commit:
            committed.page_count = page_count_at_commit
            committed.offsets |= uncommitted
            uncommitted = {}
    return committed if committed.offsets else None


def _wal_checksum(byte_order: str, data: bytes, sums: tuple[int, int]) -> tuple[int, int]:
    first, second = sums
    for even, odd in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + even + second) & _WORD
        second = (second + odd + first) & _WORD
    return first, second


def rolled_back_pages(journal: BinaryIO, page_size: int) -> NewerPages | None:
    """A hot journal has the pages as they were before a write that never finished."""
    pages = NewerPages(page_size, -1)
    with suppress(struct.error):  # it ends in the middle of a record
        _read_journal(journal, pages)
    return pages if pages.page_count >= 0 else None


def _read_journal(journal: BinaryIO, pages: NewerPages) -> None:
    offset = 0
    while True:
        header = read_at(journal, offset, _JOURNAL_HEADER)
        if not header.startswith(_JOURNAL_MAGIC):
            return
        records, nonce, page_count, sector_size, page_size = struct.unpack_from(">5I", header, 8)
        if page_size != pages.page_size or not 32 <= sector_size <= 65536:
            return
        pages.page_count = page_count
        offset += sector_size
        for _ in range(records):
            record = read_at(journal, offset, page_size + 8)
            number, page, checksum = struct.unpack(f">I{page_size}sI", record)
            every_200th_byte = page[page_size - 200 : 0 : -200]
            if (nonce + sum(every_200th_byte)) & _WORD != checksum:
                return
            pages.offsets.setdefault(number, offset + 4)
            offset += len(record)
        offset += -offset % sector_size  # the next header starts a sector
