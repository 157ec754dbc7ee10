"""What is known of the rows that a damaged table has lost."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Spans:
    """Ranges of rowids that do not overlap."""

    def __init__(self, ranges: Iterable[range] = ()) -> None:
        self.ranges = sorted(filter(None, ranges), key=lambda span: span.start)
        self._starts = [span.start for span in self.ranges]

    @classmethod
    def of(cls, rowids: Iterable[int]) -> "Spans":
        return cls(range(rowid, rowid + 1) for rowid in rowids)

    def __contains__(self, rowid: int) -> bool:
        after = bisect_right(self._starts, rowid)
        return after > 0 and rowid in self.ranges[after - 1]

    def __bool__(self) -> bool:
        return bool(self.ranges)


@dataclass
class Losses:
    """Known once the rows of a table have been read."""

    spans: Spans = field(default_factory=Spans)  # where its tree is broken
    recovered: set[int] = field(default_factory=set)  # rowids in those that were read all the same

    def may_include(self, rowid: int) -> bool:
        return rowid in self.spans and rowid not in self.recovered


class IndexEntry(NamedTuple):
    columns: list[str]
    values: list[Any]


class LostRows(NamedTuple):
    """What the indexes of a table still say of its lost rows."""

    entries: dict[int, IndexEntry]  # by rowid
    is_whole: bool  # if not, further rows may be lost

    def values_of(self, rowid: int) -> dict[str, Any]:
        """Empty for a row that no index lists."""
        if rowid not in self.entries:
            return {}
        entry = self.entries[rowid]
        return dict(zip(entry.columns, entry.values, strict=False))
