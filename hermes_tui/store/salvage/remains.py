"""The rows that are left in a damaged file.

A row that its table's tree leads to is current. A page that nothing leads to is loose. Its rows
are taken only for rowids below a lost inner page, and only if the free list or an index shows that
they are not a leftover of something deleted.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import BY_TABLE
from hermes_tui.store.salvage import btree
from hermes_tui.store.salvage.btree import EVERY_ROWID, Gap
from hermes_tui.store.salvage.definitions import (
    SCHEMA_TABLE,
    Definition,
    Table,
    stand_ins,
    tables_of,
)
from hermes_tui.store.salvage.losses import IndexEntry, Losses, LostRows, Spans
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.table_pages import TablePages

_PAGES_SAMPLED = 100  # to tell the order of a table's columns


class Row(NamedTuple):
    rowid: int
    values: list[Any]


class Remains:
    def __init__(self, pages: PageFile) -> None:
        self.pages = pages
        self.losses: dict[str, Losses] = defaultdict(Losses)
        self.definitions = self._read_schema()
        self.tables = tables_of(list(self.definitions.values()))
        self.inferred: list[str] = []  # the tables whose definition is lost, but not their rows
        for name in BY_TABLE:
            table = self._infer(name) if self._is_definition_lost(name) else None
            if table is not None:
                self.tables[name] = table
                self.inferred.append(name)

    @property
    def has_whole_schema(self) -> bool:
        return not self.losses[SCHEMA_TABLE.name].spans

    def rows(self, table: Table, wanted: Spans | None = None) -> Iterator[Row]:
        """With `wanted`, only those rowids, which is much quicker. It sets the table's `losses`."""
        if not table.rowid_column:
            yield from self._rows_without_rowid(table)
            return
        gaps: list[Gap] = []
        torn: list[int] = []
        leaf_depth = None
        for leaf in btree.table_leaves(self.pages.read, table.root):
            if isinstance(leaf, Gap):
                gaps.append(leaf)
                continue
            leaf_depth = leaf.depth
            for cell in leaf.cells:
                if wanted is not None and cell.rowid not in wanted:
                    continue
                values = btree.values_of(self.pages.read, cell)
                if values and len(values) <= len(table.columns):
                    yield Row(cell.rowid, values)
                else:
                    torn.append(cell.rowid)

        losses = Losses(Spans([*(gap.rowids for gap in gaps), *Spans.of(torn).ranges]))
        self.losses[table.name] = losses
        below_inner_pages = Spans(gap.rowids for gap in gaps if gap.depth != leaf_depth)
        if below_inner_pages:
            for row in self._loose_rows(table, below_inner_pages):
                losses.recovered.add(row.rowid)
                if wanted is None or row.rowid in wanted:
                    yield row

    def _rows_without_rowid(self, table: Table) -> Iterator[Row]:
        entries = list(btree.index_entries(self.pages.read, table.root))
        self.losses[table.name] = Losses(Spans([EVERY_ROWID] if None in entries else []))
        for values in entries:
            if values and len(values) <= len(table.columns):
                yield Row(0, values)

    def lost_rows(self, table: Table) -> LostRows:
        """As far as the table has been read."""
        losses = self.losses[table.name]
        entries: dict[int, IndexEntry] = {}
        if not losses.spans:
            return LostRows(entries, is_whole=True)
        for index in table.indexes:
            is_whole = True
            for values in btree.index_entries(self.pages.read, index.root):
                if values is None or not isinstance(values[-1], int):  # the last is the rowid
                    is_whole = False
                elif losses.may_include(values[-1]):
                    entries.setdefault(values[-1], IndexEntry(index.columns, values))
            if is_whole:
                return LostRows(entries, is_whole=True)
        return LostRows(entries, is_whole=False)

    def has_unclaimed_rows(self, name: str) -> bool:
        """Whether loose pages look like those of a table whose root had to be guessed."""
        if name not in self.inferred:
            return False
        table = self.tables[name]
        return any(self._belongs_to(table, leaf) for leaf in self._loose_leaves(table))

    @cached_property
    def _table_pages(self) -> TablePages:
        return TablePages(self.pages)

    def _loose_rows(self, table: Table, spans: Spans) -> Iterator[Row]:
        cells_of = self._table_pages.cells
        leaves = [leaf for leaf in self._loose_leaves(table) if self._belongs_to(table, leaf)]
        may_be_leftovers = table is not SCHEMA_TABLE and not self.pages.free.is_whole
        lost = self.lost_rows(table) if may_be_leftovers else None
        claims = Counter(cell.rowid for leaf in leaves for cell in cells_of(leaf))

        versions: dict[int, list[list[Any]]] = defaultdict(list)
        for cell in (cell for leaf in leaves for cell in cells_of(leaf) if cell.rowid in spans):
            values = btree.values_of(self.pages.read, cell)
            if not values:
                continue
            if lost is not None and not _is_listed(table, Row(cell.rowid, values), lost):
                continue
            if claims[cell.rowid] == 1 or table is SCHEMA_TABLE:
                yield Row(cell.rowid, values)
            else:
                versions[cell.rowid].append(values)
        # Of two versions that differ, nothing says which is the current one.
        for rowid, (first, *others) in versions.items():
            if all(other == first for other in others):
                yield Row(rowid, first)

    def _loose_leaves(self, table: Table) -> list[int]:
        if table is SCHEMA_TABLE:  # no other root is known yet
            loose = self._table_pages.loose_leaves([SCHEMA_TABLE.root])
            return [leaf for leaf in loose if _may_be_schema(self.pages.read(leaf))]
        roots = [known.root for known in (SCHEMA_TABLE, *self.tables.values())]
        return self._table_pages.loose_leaves(roots)

    def _belongs_to(self, table: Table, leaf: int) -> bool:
        samples = self._table_pages.samples(leaf)
        if not any(map(table.fits, samples)):
            return False
        if any(len(values) > len(table.columns) for values in samples):
            return False
        if table is SCHEMA_TABLE or table.name in BY_TABLE:  # no other table looks like these
            return True
        rivals = [other for other in self._broken_tables if other.name != table.name]
        return not any(rival.fits(values) for rival in rivals for values in samples)

    @cached_property
    def _broken_tables(self) -> list[Table]:
        pages = self._table_pages
        readable = {*pages.children, *pages.leaves}
        with_rowids = [table for table in self.tables.values() if table.rowid_column]
        return [table for table in with_rowids if not pages.below(table.root) <= readable]

    def _read_schema(self) -> dict[str, Definition]:
        definitions: dict[str, Definition] = {}
        for row in self.rows(SCHEMA_TABLE):
            if not SCHEMA_TABLE.fits(row.values):
                continue
            kind, name, table, root, sql = row.values
            if not all(isinstance(text, str) for text in (kind, name, table, sql or "")):
                continue
            # A leftover page can have an older version. An upgrade only ever adds to one.
            if name not in definitions or len(sql or "") >= len(definitions[name].sql or ""):
                definitions[name] = Definition(kind, name, table, root or 0, sql)
        return definitions

    def _is_definition_lost(self, name: str) -> bool:
        if name in self.tables:
            return False
        if name == "system_prompts":  # an older store never had it
            return name in self.definitions or not self.has_whole_schema
        return True

    def _infer(self, name: str) -> Table | None:
        """Find a table by the shape of its rows. Its root is that of the largest tree of them."""
        pages = self._table_pages
        forms = list(stand_ins(name))
        leaves = []
        for leaf in self._loose_leaves(forms[0]):
            first_row = pages.samples(leaf)[:1]
            if any(form.fits(values) for values in first_row for form in forms):
                leaves.append(leaf)
        if not leaves:
            return None

        sampled = {*leaves[:: len(leaves) // _PAGES_SAMPLED + 1], leaves[-1]}
        samples = [values for leaf in sampled for values in pages.samples(leaf)]
        widest = max(map(len, samples))

        def how_well_it_fits(form: Table) -> tuple[int, bool]:
            return sum(map(form.fits, samples)), len(form.columns) == widest

        fitting = set(leaves)
        root = max([leaves[0], *pages.children], key=lambda page: len(fitting & pages.below(page)))
        return replace(max(forms, key=how_well_it_fits), root=root)


def _is_listed(table: Table, row: Row, lost: LostRows) -> bool:
    """Whether an index has this very version of the row."""
    if row.rowid not in lost.entries:
        return False
    named = table.named(*row)
    listed = lost.values_of(row.rowid)
    return all(named.get(column, value) == value for column, value in listed.items())


def _may_be_schema(page: bytes) -> bool:
    return b"CREATE " in page or b"sqlite_autoindex" in page
