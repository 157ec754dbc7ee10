"""The safe rule: which rows of one moment can go without changing anything that Hermes shows.

A moment is the rows of a session that have the same timestamp. All copies of a message are in one
moment, so each moment can be judged on its own. The one condition that reaches further, the call
before a todo result, is applied in copy_map.py.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from hermes_tui.store.copies.facts import Facts, Kind
from hermes_tui.store.hermes.features import State

# Plain numbers compare faster than members of an enum.
_LIVE = int(State.LIVE)
_UNDONE = int(State.WITHDRAWN)


@dataclass(slots=True)
class Variant:
    """What a row holds. Its exact copies share this object."""

    row_id: int  # of one of those rows
    key: object  # equal for variants that Hermes takes for the same message
    facts: Facts
    # A digest of each further column that is not NULL.
    columns: dict[str, str] = field(default_factory=dict)

    def covers(self, other: "Variant") -> bool:
        """Whether it holds all that the other holds."""
        return self is other or other.columns.items() <= self.columns.items()


@dataclass(slots=True)
class Row:
    id: int
    state: int
    slot: object  # its display_order
    variant: Variant
    first_copy: int = 0  # the lowest id among the copies of its message
    equal: int = 0  # if the row can go, the id of the kept row that covers it


def judge(rows: Sequence[Row], *, one_copy: bool) -> None:
    """Set `first_copy` and `equal` on the rows of one moment, given in id order.

    With `one_copy`, Hermes records each message's place in a column, so a single row can be enough.
    """
    messages: dict[object, list[Row]] = defaultdict(list)
    undone = []
    for row in rows:
        variant = row.variant
        if row.state == _UNDONE:
            undone.append(row)
        else:
            shown_as = (variant.key, variant.facts.model_only, variant.columns.get("display_kind"))
            messages[shown_as].append(row)

    kept_by_key: dict[object, list[Row]] = defaultdict(list)
    for copies in messages.values():
        variant = copies[0].variant
        kept = _choose_kept(copies)
        if one_copy and variant.facts.kind == Kind.TOOL:
            _drop_shown_copy(copies, kept, rows)
        kept_by_key[variant.key].extend(kept)

    for row in undone:
        cover = _find_cover(row, kept_by_key[row.variant.key])
        if cover:
            row.first_copy = cover.first_copy
            row.equal = cover.id
        else:
            row.first_copy = row.id
            row.equal = 0


def _find_cover(row: Row, kept: list[Row]) -> Row | None:
    for candidate in kept:
        if candidate.variant.covers(row.variant):
            return candidate
    return None


def _choose_kept(copies: list[Row]) -> list[Row]:
    """The first copy fixes the message's place, and Hermes shows the last, so both stay.

    They come first in the result. So does any row stay that is live, or that none of those covers.
    """
    first = copies[0]
    live = [row for row in copies if row.state == _LIVE]
    shown = (live or copies)[-1]
    kept = [first]
    if shown is not first:
        kept.append(shown)

    for row in copies:
        row.first_copy = first.id
        if row is first or row is shown:
            continue
        if row.state != _LIVE:
            cover = _find_cover(row, kept)
            if cover:
                row.equal = cover.id
        if not row.equal:
            kept.append(row)
    return kept


def _drop_shown_copy(copies: list[Row], kept: list[Row], moment: Sequence[Row]) -> None:
    """An archived tool result needs one row only, if the row shown instead is exactly the same."""
    if len(kept) < 2 or any(row.state == _LIVE for row in kept):
        return
    shown = kept[1]
    others = [row for row in kept if row is not shown]
    shown_instead = max(others, key=lambda row: row.id)
    if shown_instead.variant.columns != shown.variant.columns:
        return
    if _would_lose_its_slot(shown, shown_instead, moment):
        return

    del kept[1]
    shown.equal = shown_instead.id
    for row in copies:
        if row.equal == shown.id:
            row.equal = shown_instead.id


def _would_lose_its_slot(shown: Row, shown_instead: Row, moment: Sequence[Row]) -> bool:
    """After Hermes's in-place prune, a stub has the same slot as the full result.

    Of the rows in one slot, Hermes shows the live one, or else the newest.
    """
    if shown.slot is None or shown.variant.facts.model_only:
        return False
    rivals = [
        row
        for row in moment
        if row.slot == shown.slot
        and row.variant.key != shown.variant.key
        and row.state != _UNDONE
        and not row.variant.facts.model_only
    ]
    if any(rival.state == _LIVE or rival.id > shown.id for rival in rivals):
        return False  # it has lost the slot already
    return any(rival.id > shown_instead.id for rival in rivals)
