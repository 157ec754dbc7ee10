"""How much the store grows when rows are put back, and how much free disk that takes."""

from typing import NamedTuple

from hermes_tui.store.hermes.features import Features
from hermes_tui.store.hermes.layouts import Layout

# Bytes of the file for each byte of text. Tool output is cheap, since the trigram index leaves it
# out. Text that people and the model wrote is in both indexes, and costs the most.
_USUAL = 2
_AT_MOST = 7
# An inline index covers tool output too, and each index has its own copy of the text.
_USUAL_WITH_INLINE_INDEX = 6
_AT_MOST_WITH_INLINE_INDEX = 9
_PER_ROW = 500  # its small columns, and its entries in the ordinary indexes
_LARGEST_TRANSACTION = 32_000_000  # which is in the journal or the WAL as well


class Growth(NamedTuple):
    expected: int
    disk_needed: int


def growth_by(rows: int, size: int, features: Features | None = None) -> Growth:
    """How much a store grows by these rows. Without `features`, it is one that we create."""
    usual, at_most = _USUAL, _AT_MOST
    if features and features.layout is Layout.INLINE:
        usual, at_most = _USUAL_WITH_INLINE_INDEX, _AT_MOST_WITH_INLINE_INDEX
    largest = size * at_most + rows * _PER_ROW
    return Growth(size * usual + rows * _PER_ROW, largest + min(largest, _LARGEST_TRANSACTION))
