"""The safe rule: which rows of one moment can go without changing anything that Hermes shows.

The rows of a moment share their first timestamp, so they can be judged on their own.
The one condition that reaches further, the call before a todo result, is applied in copy_map.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from hermes_tui.store.hermes.features import State


class Kind(IntEnum):
    OTHER = 0
    TOOL = 1
    TODO = 2
    USER = 3
    SUMMARY = 4


@dataclass(slots=True)
class Variant:
    """What the rows of a run of exact copies hold."""

    row_id: int  # of one of them
    key: object  # equal for the same plain key
    text_size: int = 0  # of content and tool_calls
    other_size: int = 0
    kind: int = Kind.OTHER
    model_only: bool = False
    image: bool = False
    columns: dict[str, str] = field(
        default_factory=dict
    )  # a digest of each other column that is not NULL

    def covers(self, other: "Variant") -> bool:
        return self is other or other.columns.items() <= self.columns.items()


@dataclass(slots=True)
class Row:
    id: int
    state: int
    slot: object  # display_order
    variant: Variant
    leader: int = 0  # the lowest id among the copies of its message
    equal: int = 0  # if it is redundant, the kept row that covers it


_LIVE, _WITHDRAWN = int(State.LIVE), int(State.WITHDRAWN)


def judge(rows: Sequence[Row], *, one_copy: bool) -> None:
    """Set `leader` and `equal` on rows that share a timestamp, given in id order."""
    groups: dict[object, list[Row]] = {}
    withdrawn = []
    for row in rows:
        variant = row.variant
        if row.state == _WITHDRAWN:
            withdrawn.append(row)
        else:
            groups.setdefault(
                (variant.key, variant.model_only, variant.columns.get("display_kind")), []
            ).append(row)

    kept_by_key: dict[object, list[Row]] = {}
    for group in groups.values():
        kept = _thin(group)
        if one_copy and group[0].variant.kind == Kind.TOOL:
            _drop_representative(group, kept, rows)
        kept_by_key.setdefault(group[0].variant.key, []).extend(kept)

    for row in withdrawn:
        cover = next(
            (k for k in kept_by_key.get(row.variant.key, ()) if k.variant.covers(row.variant)), None
        )
        row.leader, row.equal = (cover.leader, cover.id) if cover else (row.id, 0)


def _thin(group: list[Row]) -> list[Row]:
    """The first copy fixes the message's place and the representative is the one shown, so both stay."""
    first = group[0]
    shown = next((row for row in reversed(group) if row.state == _LIVE), group[-1])
    kept = [first] if shown is first else [first, shown]
    for row in group:
        row.leader = first.id
        if row is first or row is shown:
            continue
        if row.state != _LIVE:
            for cover in kept:
                if cover.variant.covers(row.variant):
                    row.equal = cover.id
                    break
        if not row.equal:
            kept.append(row)
    return kept


def _drop_representative(group: list[Row], kept: list[Row], rows: Sequence[Row]) -> None:
    """One copy is enough for a wholly archived tool result, if the row shown instead is its exact equal."""
    if len(kept) < 2 or any(row.state == _LIVE for row in kept):
        return
    shown = kept[1]
    heir = max((row for row in kept if row is not shown), key=lambda row: row.id)
    if heir.variant.columns != shown.variant.columns or _guards_slot(shown, heir, rows):
        return
    del kept[1]
    shown.equal = heir.id
    for row in group:
        if row.equal == shown.id:
            row.equal = heir.id


def _guards_slot(shown: Row, heir: Row, rows: Sequence[Row]) -> bool:
    """After Hermes's own in-place prune a stub shares its slot with the full result, and could take it over."""
    if shown.slot is None or shown.variant.model_only:
        return False
    rivals = [
        row
        for row in rows
        if row.slot == shown.slot
        and row.variant.key != shown.variant.key
        and row.state != _WITHDRAWN
        and not row.variant.model_only
    ]
    outranked = any(row.state == _LIVE or row.id > shown.id for row in rivals)
    return not outranked and any(row.id > heir.id for row in rivals)
