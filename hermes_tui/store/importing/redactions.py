"""Know a message again that was redacted in the store or in the source, but not in both.

Its text is of no use for that. So it is known by its timestamp or, since a session log has none,
by the messages before and after it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hermes_tui.store.importing.fingerprints import Fingerprint


class _Placed(NamedTuple):
    before: Fingerprint | None
    row: Fingerprint
    after: Fingerprint | None


def is_redacted_only_in_store(
    incoming: Sequence[Fingerprint], stored: Sequence[Fingerprint]
) -> bool:
    """Whether the source may still have a text that was taken out of the stored session."""
    in_source = {row.digest for row in incoming if row.is_redacted}
    return any(row.is_redacted and row.digest not in in_source for row in stored)


def as_stored(
    incoming: Sequence[Fingerprint], stored: Sequence[Fingerprint]
) -> Sequence[Fingerprint]:
    """`incoming`, where each such message has the digest of its row in the store."""
    stored_digests = {row.digest for row in stored}
    on_one_side = stored_digests ^ {row.digest for row in incoming}
    changed = {row.digest for row in (*incoming, *stored) if row.is_redacted} & on_one_side
    if not changed:
        return incoming

    in_both = set(map(_message, incoming)) & set(map(_message, stored))
    unmatched: dict[object, list[_Placed]] = defaultdict(list)
    redacted: dict[object, list[_Placed]] = defaultdict(list)
    for placed in _with_neighbours(stored):
        if _message(placed.row) not in in_both:
            unmatched[_kind(placed.row)].append(placed)
            if placed.row.digest in changed:
                redacted[_kind(placed.row)].append(placed)

    wanting = [each for each in _with_neighbours(incoming) if _message(each.row) not in in_both]
    # A text that the store has anyway gets the last choice.
    wanting.sort(key=lambda each: each.row.digest in stored_digests)
    digests = {}  # by the source's row id
    stands_for: dict[tuple[str, float], str] = {}  # each stored message answers for only one text
    for placed in wanting:
        row = placed.row
        candidates = unmatched if row.digest in changed else redacted
        for other in candidates[_kind(row)]:
            is_free = stands_for.get(_message(other.row), row.digest) == row.digest
            if is_free and _is_same_message(placed, other):
                stands_for[_message(other.row)] = row.digest
                digests[row.row_id] = other.row.digest
                break
    return [row._replace(digest=digests.get(row.row_id, row.digest)) for row in incoming]


def _message(row: Fingerprint) -> tuple[str, float]:
    return row.digest, row.time


def _kind(row: Fingerprint) -> object:
    """What no redact changes."""
    return row.role, row.call_ids


def _with_neighbours(rows: Sequence[Fingerprint]) -> list[_Placed]:
    spoken = [row for row in rows if row.is_spoken]
    return list(map(_Placed, [None, *spoken], spoken, [*spoken[1:], None]))


def _is_same_message(incoming: _Placed, stored: _Placed) -> bool:
    if incoming.row.is_time_exact and incoming.row.time == stored.row.time:
        return True
    if incoming.row.is_dated_request or not _start_alike(incoming.row, stored.row):
        return False
    if incoming.before is None and stored.before is None:
        return _may_be_same(incoming.after, stored.after)
    if not _may_be_same(incoming.before, stored.before):
        return False
    # Either of the two may have gone on since.
    is_last = incoming.after is None or stored.after is None
    return is_last or _may_be_same(incoming.after, stored.after)


def _may_be_same(incoming: Fingerprint | None, stored: Fingerprint | None) -> bool:
    if incoming is None or stored is None:
        return incoming is stored
    if _kind(incoming) != _kind(stored):
        return False
    if incoming.is_dated_request:
        return incoming.time == stored.time
    if incoming.is_redacted or stored.is_redacted:
        return _start_alike(incoming, stored)
    return incoming.has_call_id or incoming.digest == stored.digest  # a prune shortens a result


def _start_alike(one: Fingerprint, other: Fingerprint) -> bool:
    return one.opening.startswith(other.opening) or other.opening.startswith(one.opening)
