"""The pages of a store as of its last commit, read without SQLite and without changing a file.

The formats are those of https://sqlite.org/fileformat2.html. Nothing in the files is trusted.
"""

import asyncio
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from hermes_tui.store.salvage import side_files
from hermes_tui.store.salvage.btree import SMALLEST_PAGE, parse_page
from hermes_tui.store.salvage.side_files import PAGE_SIZES, NewerPages, read_at
from hermes_tui.store.sqlite.database import no_connection_open, to_the_end
from hermes_tui.store.sqlite.failures import side_file

T = TypeVar("T")

_MAGIC = b"SQLite format 3\x00"
_HEADER_BYTES = 100
_PAGES_TRIED = 500  # to tell the page size of a file that has lost its header


class Header(NamedTuple):
    page_size: int
    is_wal: bool
    reserved: int  # bytes at the end of each page
    page_count: int
    first_trunk: int  # of the list of free pages
    free_count: int
    user_version: int
    is_incremental: bool
    application_id: int
    sqlite_version: int  # of the last writer, such as 3040001


class FreePages(NamedTuple):
    numbers: set[int]
    is_whole: bool  # if not, a page that nothing points to may hold rows that were deleted


class _Trunk(NamedTuple):
    """A page of the free list."""

    next_trunk: int
    free_pages: tuple[int, ...]


class PageFile:
    def __init__(self, path: Path, files: ExitStack, stop: threading.Event) -> None:
        """The caller closes `files`. Once `stop` is set, reading raises InterruptedError."""
        self.path = path
        self.stop = stop
        self._main = _open_if_there(path, files)
        self._length = path.stat().st_size if self._main else 0
        header = _parse_header(read_at(self._main, 0, _HEADER_BYTES))
        self.page_size = header.page_size if header else self._guess_page_size()
        self.page_count = (self._length + self.page_size - 1) // self.page_size

        self._newer: dict[int, tuple[BinaryIO, int]] = {}  # the side file and offset of a page
        journal = _open_if_there(side_file(path, "-journal"), files)
        if journal:
            self._use(journal, side_files.rolled_back_pages(journal, self.page_size))
        wal = _open_if_there(side_file(path, "-wal"), files)
        if wal:
            self._use(wal, side_files.committed_pages(wal, stop))

        self.header = _parse_header(self._whole_page(1))
        self.usable = self.page_size - (self.header.reserved if self.header else 0)

    def read(self, number: int) -> bytes:
        """Empty for a page that is not there."""
        return self._whole_page(number)[: self.usable]

    def numbers(self) -> Iterator[int]:
        in_main = min(self.page_count, self._length // self.page_size)
        yield from range(1, in_main + 1)
        yield from sorted(number for number in self._newer if in_main < number <= self.page_count)

    def _use(self, file: BinaryIO, pages: NewerPages | None) -> None:
        if pages is not None:
            self.page_size = pages.page_size
            self.page_count = pages.page_count
            self._newer |= {number: (file, offset) for number, offset in pages.offsets.items()}

    def _whole_page(self, number: int) -> bytes:
        if self.stop.is_set():
            raise InterruptedError
        if not 1 <= number <= self.page_count:
            return b""
        file, offset = self._newer.get(number) or (self._main, (number - 1) * self.page_size)
        page = read_at(file, offset, self.page_size)
        return page if len(page) == self.page_size else b""

    def _guess_page_size(self) -> int:
        def pages_that_parse(size: int) -> int:
            count = self._length // size
            tried = range(2, count + 1, count // _PAGES_TRIED + 1)
            pages = (parse_page(read_at(self._main, (n - 1) * size, size), n) for n in tried)
            return sum(page is not None for page in pages)

        return max(PAGE_SIZES, key=pages_that_parse)

    @cached_property
    def free(self) -> FreePages:
        numbers: set[int] = set()
        number = self.header.first_trunk if self.header else 0
        while number and number not in numbers:
            trunk = self._trunk(number)
            if trunk is None:
                break
            numbers.update([number, *trunk.free_pages])
            number = trunk.next_trunk
        if self.header and not number and len(numbers) == self.header.free_count:
            return FreePages(numbers, is_whole=True)

        # The list is broken, but its remaining parts can be told by their shape.
        for trunk in filter(None, map(self._trunk, self.numbers())):
            numbers.update(trunk.free_pages)
        return FreePages(numbers, is_whole=False)

    def _trunk(self, number: int) -> _Trunk | None:
        page = self.read(number)
        if not page:
            return None
        next_trunk, count = struct.unpack_from(">II", page)
        last_page = max(self.page_count, self.header.page_count if self.header else 0)
        if next_trunk > last_page or 8 + 4 * count > len(page):
            return None
        listed = struct.unpack_from(f">{count}I", page, 8)
        if len({free for free in listed if 2 <= free <= last_page}) != count:
            return None
        return _Trunk(next_trunk, listed)


def _open_if_there(path: Path, files: ExitStack) -> BinaryIO | None:
    try:
        return files.enter_context(path.open("rb", buffering=0))
    except FileNotFoundError:
        return None


def _parse_header(page: bytes) -> Header | None:
    if len(page) < _HEADER_BYTES or not page.startswith(_MAGIC):
        return None
    page_size, write_version, reserved = struct.unpack_from(">HBxB", page, 16)
    if page_size == 1:  # the largest size does not fit its two bytes
        page_size = 65536
    if page_size not in PAGE_SIZES or page_size - reserved < SMALLEST_PAGE:
        return None
    page_count, first_trunk, free_count = struct.unpack_from(">III", page, 28)
    user_version, incremental, application_id = struct.unpack_from(">iIi", page, 60)
    return Header(
        page_size=page_size,
        is_wal=write_version == 2,
        reserved=reserved,
        page_count=page_count,
        first_trunk=first_trunk,
        free_count=free_count,
        user_version=user_version,
        is_incremental=bool(incremental),
        application_id=application_id,
        sqlite_version=int.from_bytes(page[96:100]),
    )


async def read_pages(path: Path, work: Callable[[PageFile], T], *, is_foreign: bool = False) -> T:
    """Run `work` in a thread.

    Closing a file drops every lock that this process has on it. So unless `path` is foreign, and
    not the store that we work on, this waits for all connections to close, the caller's too.
    """
    stop = threading.Event()
    files = ExitStack()
    loop = asyncio.get_running_loop()
    running = loop.run_in_executor(None, lambda: work(PageFile(path, files, stop)))

    async def close_files() -> None:
        await asyncio.wait([running])
        running.exception()  # marks it as seen
        if not is_foreign:
            await no_connection_open()
        files.close()

    try:
        return await asyncio.shield(running)
    finally:
        stop.set()
        await to_the_end(close_files)
