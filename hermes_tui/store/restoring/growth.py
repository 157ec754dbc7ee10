"""How much disk it takes to put rows back."""

from hermes_tui.store.hermes.features import Features
from hermes_tui.store.hermes.layouts import Layout

# Bytes of the file for each byte of a row, with its entries in the search indexes.
_GROWTH = 2
_GROWTH_WITH_INLINE_INDEX = 5


def file_growth(features: Features | None, rows: int, size: int) -> int:
    """Without `features`, in a store that we create."""
    if features and features.layout is Layout.INLINE:
        return size * _GROWTH_WITH_INLINE_INDEX
    return size * _GROWTH
