"""All table pages of a damaged file, told by their first byte, whatever leads to them."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from hermes_tui.store.salvage import btree
from hermes_tui.store.salvage.btree import Cell
from hermes_tui.store.salvage.page_file import PageFile

_SAMPLES_PER_PAGE = 3


class TablePages:
    """Free pages are left out. It reads the whole file, so it is made only where there is a gap."""

    def __init__(self, pages: PageFile) -> None:
        self._pages = pages
        self.children: dict[int, list[int]] = {}  # of each inner page
        self.leaves: list[int] = []
        for number in pages.numbers():
            if number in pages.free.numbers:
                continue
            data = pages.read(number)
            kind = btree.kind_of(data, number)
            if kind == btree.TABLE_LEAF:
                self.leaves.append(number)
            elif kind == btree.TABLE_INNER:
                page = btree.parse_page(data, number)
                if page is not None:
                    self.children[number] = page.children

    def below(self, root: int) -> set[int]:
        """The root and every page below it, lost or not, as the inner pages have them."""
        reached = {root}
        waiting = [root]
        while waiting:
            new = set(self.children.get(waiting.pop(), ())) - reached
            reached |= new
            waiting += new
        return reached

    def loose_leaves(self, roots: Iterable[int]) -> list[int]:
        """The leaf pages that none of these trees leads to."""
        taken = {number for root in roots for number in self.below(root)}
        return [number for number in self.leaves if number not in taken]

    def cells(self, number: int) -> list[Cell]:
        page = btree.parse_page(self._pages.read(number), number)
        return page.cells if page else []

    def samples(self, number: int) -> list[list[Any]]:
        """The first few records of a leaf."""
        records = (btree.values_of(self._pages.read, cell) for cell in self.cells(number))
        return list(islice(filter(None, records), _SAMPLES_PER_PAGE))
