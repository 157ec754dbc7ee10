"""Cut the rows that a reclaim changes into batches, each the size of one undo record."""

from collections.abc import Iterable, Iterator

from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS


def in_batches(copy_map: CopyMap, positions: Iterable[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    size = 0
    for position in positions:
        batch.append(position)
        size += copy_map.sizes[position]
        if len(batch) >= RECORD_ROWS or size >= RECORD_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
