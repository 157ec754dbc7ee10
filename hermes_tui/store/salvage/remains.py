"""The rows that are left in a damaged file.

A row that its table's tree leads to is current. A page that nothing leads to is taken only for rowids below a lost
inner page, and only if the free list or an index shows that it is not a leftover of something deleted.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import BY_TABLE
from hermes_tui.store.salvage import btree
from hermes_tui.store.salvage.btree import EVERY_ROWID, Gap, Page
from hermes_tui.store.salvage.definitions import (
    SCHEMA_TABLE,
    Definition,
    Table,
    stand_ins,
    tables_of,
)
from hermes_tui.store.salvage.page_file import PageFile

Row = tuple[int, list[Any]]  # rowid and values


class Spans:
    """Ranges of rowids that do not overlap."""

    def __init__(self, ranges: list[range]) -> None:
        self.ranges = sorted(filter(None, ranges), key=lambda span: span.start)
        self._starts = [span.start for span in self.ranges]

    def __contains__(self, rowid: int) -> bool:
        at = bisect_right(self._starts, rowid)
        return at > 0 and rowid in self.ranges[at - 1]

    def __bool__(self) -> bool:
        return bool(self.ranges)


@dataclass
class Losses:
    """Known once the rows of a table have been read."""

    spans: Spans = field(default_factory=lambda: Spans([]))  # where its tree is broken
    found: set[int] = field(default_factory=set)  # the rowids in those that were read all the same

    def may_include(self, rowid: int) -> bool:
        return rowid in self.spans and rowid not in self.found


class Listed(NamedTuple):
    """What the indexes of a table say of its lost rows."""

    rows: dict[int, tuple[list[str], list[Any]]]  # columns and their values, by rowid
    is_whole: bool

    def get(self, rowid: int) -> dict[str, Any]:
        return dict(zip(*self.rows.get(rowid, ((), ())), strict=False))


class Remains:
    def __init__(self, pages: PageFile) -> None:
        self.pages = pages
        self.losses: dict[str, Losses] = defaultdict(Losses)
        self.definitions = self._read_schema()
        self.tables = tables_of(list(self.definitions.values()))
        self.inferred = [name for name in BY_TABLE if self._is_lost(name) and self._infer(name)]

    @property
    def has_whole_schema(self) -> bool:
        return not self.losses[SCHEMA_TABLE.name].spans

    def rows(self, table: Table, wanted: Spans | None = None) -> Iterator[Row]:
        """With `wanted`, only those rowids, which is much quicker."""
        if not table.rowid_column:
            entries = list(btree.index_entries(self.pages.read, table.root))
            self.losses[table.name] = Losses(Spans([EVERY_ROWID] * (None in entries)))
            yield from (
                (0, values) for values in entries if values and len(values) <= len(table.columns)
            )
            return
        gaps, torn, leaf_depth = list[Gap](), list[range](), None
        for leaf, depth in btree.table_leaves(self.pages.read, table.root, set()):
            if isinstance(leaf, Gap):
                gaps.append(leaf)
                continue
            leaf_depth = depth
            for cell in (
                leaf.cells
                if wanted is None
                else (cell for cell in leaf.cells if cell.rowid in wanted)
            ):
                values = btree.values_of(self.pages.read, cell)
                if values and len(values) <= len(table.columns):
                    yield cell.rowid, values
                else:
                    torn.append(range(cell.rowid, cell.rowid + 1))
        self.losses[table.name] = losses = Losses(Spans([*(gap.rowids for gap in gaps), *torn]))
        if below_inner := Spans([gap.rowids for gap in gaps if gap.depth != leaf_depth]):
            for rowid, values in self._loose_rows(table, below_inner):
                losses.found.add(rowid)
                if wanted is None or rowid in wanted:
                    yield rowid, values

    def listed(self, table: Table) -> Listed:
        """Of the rows that are lost so far."""
        losses, rows = self.losses[table.name], dict[int, tuple[list[str], list[Any]]]()
        for index in table.indexes if losses.spans else ():
            is_whole = True
            for entry in btree.index_entries(self.pages.read, index.root):
                if entry is None or not isinstance(entry[-1], int):
                    is_whole = False
                elif losses.may_include(entry[-1]):
                    rows.setdefault(entry[-1], (index.columns, entry))
            if is_whole:
                return Listed(rows, True)
        return Listed(rows, not losses.spans)

    def _loose_rows(self, table: Table, spans: Spans) -> Iterator[Row]:
        leaves = [number for number in self._loose_leaves(table) if self._belongs_to(table, number)]

        def candidates() -> Iterator[Row]:
            for page in filter(None, map(self._page, leaves)):
                cells = (cell for cell in page.cells if cell.rowid in spans)
                yield from (
                    (c.rowid, values)
                    for c in cells
                    if (values := btree.values_of(self.pages.read, c))
                )

        is_certain = table is SCHEMA_TABLE or self.pages.free.is_whole
        listed = None if is_certain else self.listed(table)
        names = [column.name for column in table.columns]
        claims = Counter(
            cell.rowid for page in filter(None, map(self._page, leaves)) for cell in page.cells
        )
        versions: dict[int, list[list[Any]]] = defaultdict(list)
        for rowid, values in candidates():
            row = dict(zip(names, values, strict=False)) | {table.rowid_column: rowid}
            if listed and not (
                rowid in listed.rows
                and all(row.get(c, v) == v for c, v in listed.get(rowid).items())
            ):
                continue
            if claims[rowid] == 1 or table is SCHEMA_TABLE:
                yield rowid, values
            else:
                versions[rowid].append(values)
        # Of two versions that differ, nothing says which is the current one.
        yield from (
            (rowid, found[0])
            for rowid, found in versions.items()
            if found.count(found[0]) == len(found)
        )

    def _page(self, number: int) -> Page | None:
        return btree.parse_page(self.pages.read(number), number)

    def _samples(self, number: int) -> list[list[Any]]:
        cells = page.cells if (page := self._page(number)) else []
        return list(
            islice(filter(None, (btree.values_of(self.pages.read, cell) for cell in cells)), 3)
        )

    def _belongs_to(self, table: Table, number: int) -> bool:
        samples = self._samples(number)
        rivals = [] if table is SCHEMA_TABLE or table.name in BY_TABLE else self._broken_tables
        owners = {other.name for other in (table, *rivals) if any(map(other.fits, samples))}
        return owners == {table.name} and all(
            len(values) <= len(table.columns) for values in samples
        )

    @cached_property
    def _table_pages(self) -> tuple[dict[int, list[int]], list[int]]:
        """The inner pages with their children, and the leaves, of all tables. Free pages are left out."""
        inner, leaves = {}, []
        for number in (
            number for number in self.pages.numbers() if number not in self.pages.free.numbers
        ):
            kind = self.pages.read(number)[100 if number == 1 else 0 :][:1]
            if kind == bytes([btree.TABLE_LEAF]):
                leaves.append(number)
            elif kind == bytes([btree.TABLE_INNER]) and (page := self._page(number)):
                inner[number] = page.children
        return inner, leaves

    def _reach(self, root: int) -> list[int]:
        """Every page below `root`, lost or not, read from the inner pages alone."""
        found, seen = [root], {root}
        for number in found:
            for child in self._table_pages[0].get(number, ()):
                if child not in seen:
                    seen.add(child)
                    found.append(child)
        return found

    def _loose_leaves(self, table: Table) -> list[int]:
        if (
            table is SCHEMA_TABLE
        ):  # no root is known yet, but these pages are told by their first record
            taken = set(self._reach(1))
            return [n for n in self._table_pages[1] if n not in taken and self._may_be_schema(n)]
        taken = {
            number
            for known in (SCHEMA_TABLE, *self.tables.values())
            for number in self._reach(known.root)
        }
        return [number for number in self._table_pages[1] if number not in taken]

    def _may_be_schema(self, number: int) -> bool:
        page = self.pages.read(number)
        return b"CREATE " in page or b"sqlite_autoindex" in page

    @cached_property
    def _broken_tables(self) -> list[Table]:
        inner, leaves = self._table_pages
        readable = {*inner, *leaves}
        return [
            t
            for t in self.tables.values()
            if t.rowid_column and not readable.issuperset(self._reach(t.root))
        ]

    def _read_schema(self) -> dict[str, Definition]:
        rows = (values for _, values in self.rows(SCHEMA_TABLE) if SCHEMA_TABLE.fits(values))
        found = [
            Definition(*row)
            for row in rows
            if all(isinstance(text, str) for text in (*row[:3], row[4] or ""))
        ]
        longest = {
            d.name: d for d in sorted(found, key=lambda d: len(d.sql or ""))
        }  # an upgrade only adds to one
        return {d.name: longest[d.name]._replace(root=longest[d.name].root or 0) for d in found}

    def _is_lost(self, name: str) -> bool:
        is_optional = (
            name == "system_prompts" and name not in self.definitions and self.has_whole_schema
        )
        return name not in self.tables and not is_optional

    def _infer(self, name: str) -> bool:
        """Find the table by the shape of its rows. Its root is that of the largest tree that has such rows."""
        inner, _ = self._table_pages
        forms = list(stand_ins(name))
        loose = self._loose_leaves(forms[0])
        fitting = {
            n
            for n in loose
            if any(form.fits(row) for row in self._samples(n)[:1] for form in forms)
        }
        if not fitting:
            return False
        numbers = sorted(fitting)
        samples = [
            row
            for number in {*numbers[:: len(numbers) // 100 + 1], numbers[-1]}
            for row in self._samples(number)
        ]
        widest = max(map(len, samples))
        form = max(
            forms, key=lambda form: (sum(map(form.fits, samples)), len(form.columns) == widest)
        )
        root = max(
            [*numbers[:1], *inner],
            key=lambda number: len(fitting.intersection(self._reach(number))),
        )
        self.tables[name] = replace(form, root=root)
        return True
