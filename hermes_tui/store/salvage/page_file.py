"""The pages of a store as of its last commit, read without SQLite and without touching any of its files.

The formats are those of https://sqlite.org/fileformat2.html. Nothing in the files is trusted.
"""

import asyncio
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from hermes_tui.store.salvage.btree import parse_page
from hermes_tui.store.sqlite.database import no_connection_open, to_the_end
from hermes_tui.store.sqlite.failures import side_file

T = TypeVar("T")

_MAGIC = b"SQLite format 3\x00"
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_WAL_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}
_PAGE_SIZES = [4096, *(512 << shift for shift in range(8))]  # the usual one first


class Header(NamedTuple):
    page_size: int
    is_wal: bool
    reserved: int
    page_count: int
    first_trunk: int
    free_count: int
    user_version: int
    is_incremental: bool
    application_id: int
    sqlite_version: int  # of the last writer, such as 3040001


class FreePages(NamedTuple):
    numbers: set[int]
    is_whole: bool  # if not, a page that nothing points to may hold rows that were deleted


class PageFile:
    def __init__(self, path: Path, files: ExitStack, stop: threading.Event) -> None:
        """The caller closes `files`. Once `stop` is set, reading raises InterruptedError."""
        self.path, self.stop, self._files = path, stop, files
        self._main = files.enter_context(path.open("rb", buffering=0)) if path.exists() else None
        self._newer: dict[int, tuple[BinaryIO, int]] = {}  # where the WAL or the journal has a page
        self._length = path.stat().st_size if self._main else 0
        header = _parse_header(_read(self._main, 0, 100))
        self.page_size = header.page_size if header else self._guess_page_size()
        self.page_count = -(-self._length // self.page_size)
        for suffix, apply in (("-journal", self._roll_back), ("-wal", self._replay_wal)):
            with suppress(FileNotFoundError, struct.error):
                apply(files.enter_context(side_file(path, suffix).open("rb", buffering=0)))
        self.header = _parse_header(self._whole_page(1))
        self.usable = self.page_size - (self.header.reserved if self.header else 0)

    def read(self, number: int) -> bytes:
        """Empty for a page that is not there."""
        return self._whole_page(number)[: self.usable]

    def numbers(self) -> Iterator[int]:
        in_main = min(self.page_count, self._length // self.page_size)
        yield from range(1, in_main + 1)
        yield from sorted(number for number in self._newer if in_main < number <= self.page_count)

    def _whole_page(self, number: int) -> bytes:
        if self.stop.is_set():
            raise InterruptedError
        file, offset = self._newer.get(number) or (self._main, (number - 1) * self.page_size)
        page = _read(file, offset, self.page_size) if 1 <= number <= self.page_count else b""
        return page if len(page) == self.page_size else b""

    def _guess_page_size(self) -> int:
        def pages_that_parse(size: int) -> int:
            count = self._length // size
            tried = range(2, count + 1, count // 500 + 1)
            return sum(
                parse_page(_read(self._main, (n - 1) * size, size), n) is not None for n in tried
            )

        return max(_PAGE_SIZES, key=pages_that_parse)

    def _replay_wal(self, wal: BinaryIO) -> None:
        """Up to the last commit whose checksums hold."""
        head = _read(wal, 0, 32)
        magic, _, page_size, _, *_ = struct.unpack(">8I", head)
        order = _WAL_BYTE_ORDERS.get(magic)
        if order is None or page_size not in _PAGE_SIZES:
            return
        sums, offset, uncommitted = _wal_checksum(order, head[:24], (0, 0)), 32, {}
        while (
            len(frame := _read(wal, offset, 24 + page_size)) == 24 + page_size
            and not self.stop.is_set()
        ):
            number, size_at_commit = struct.unpack_from(">II", frame)
            sums = _wal_checksum(order, frame[:8] + frame[24:], sums)
            if frame[8:16] != head[16:24] or sums != struct.unpack_from(">II", frame, 16):
                return
            uncommitted[number] = wal, offset + 24
            offset += len(frame)
            if size_at_commit:
                self._newer |= uncommitted
                self.page_size, self.page_count, uncommitted = page_size, size_at_commit, {}

    def _roll_back(self, journal: BinaryIO) -> None:
        """A hot journal has the pages as they were before a write that never finished."""
        offset = 0
        while (head := _read(journal, offset, 28)).startswith(_JOURNAL_MAGIC):
            records, nonce, page_count, sector, page_size = struct.unpack_from(">5I", head, 8)
            if page_size != self.page_size or not 32 <= sector <= 65536:
                return
            self.page_count = page_count
            offset += sector
            for _ in range(records):
                record = _read(journal, offset, page_size + 8)
                number, page, checksum = struct.unpack(f">I{page_size}sI", record)
                if (nonce + sum(page[page_size - 200 : 0 : -200])) & 0xFFFFFFFF != checksum:
                    return
                self._newer.setdefault(number, (journal, offset + 4))
                offset += len(record)
            offset += -offset % sector

    @cached_property
    def free(self) -> FreePages:
        numbers: set[int] = set()
        trunk = self.header.first_trunk if self.header else 0
        while trunk and trunk not in numbers and (listed := self._trunk(trunk)):
            numbers.update([trunk, *listed[1:]])
            trunk = listed[0]
        if self.header and not trunk and len(numbers) == self.header.free_count:
            return FreePages(numbers, True)
        for number in (
            self.numbers()
        ):  # the list is broken, but its remaining parts can be told by their shape
            numbers.update(self._trunk(number)[1:])
        return FreePages(numbers, False)

    def _trunk(self, number: int) -> tuple[int, ...]:
        """The next trunk of the free list and then the pages that this one lists; empty if it is no trunk."""
        page = self.read(number).ljust(8, b"\xff")
        following, count = struct.unpack_from(">II", page)
        last = max(self.page_count, self.header.page_count if self.header else 0)
        if following > last or 8 + 4 * count > len(page):
            return ()
        listed = struct.unpack_from(f">{count}I", page, 8)
        return (following, *listed) if len({n for n in listed if 2 <= n <= last}) == count else ()


def _read(file: BinaryIO | None, offset: int, size: int) -> bytes:
    with suppress(OSError):  # a bad sector is a lost page like any other
        if file:
            file.seek(offset)
            return file.read(size)
    return b""


def _parse_header(page: bytes) -> Header | None:
    if len(page) < 100 or not page.startswith(_MAGIC):
        return None
    size, write_version, reserved = struct.unpack_from(">HBxB", page, 16)
    size = 65536 if size == 1 else size
    if size not in _PAGE_SIZES or size - reserved < 480:
        return None
    user_version, incremental, application_id = struct.unpack_from(">iIi", page, 60)
    page_count, first_trunk, free_count = struct.unpack_from(">III", page, 28)
    version = int.from_bytes(page[96:100])
    counts = page_count, first_trunk, free_count
    return Header(
        size,
        write_version == 2,
        reserved,
        *counts,
        user_version,
        bool(incremental),
        application_id,
        version,
    )


def _wal_checksum(order: str, data: bytes, sums: tuple[int, ...]) -> tuple[int, ...]:
    first, second = sums
    for even, odd in struct.iter_unpack(f"{order}II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


async def read_pages(path: Path, work: Callable[[PageFile], T]) -> T:
    """Run `work` in a thread. Call it with no connection open: it waits for all to close before it closes the file."""
    stop, files = threading.Event(), ExitStack()
    running = asyncio.get_running_loop().run_in_executor(
        None, lambda: work(PageFile(path, files, stop))
    )

    async def let_go() -> None:
        await asyncio.wait([running])
        running.exception()  # marks it as seen
        await no_connection_open()  # closing a file drops every lock that this process has on it
        files.close()

    try:
        return await asyncio.shield(running)
    finally:
        stop.set()
        await to_the_end(let_go)
