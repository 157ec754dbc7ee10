"""Which messages of a source a session of the store lacks.

Row ids say nothing across files, and Hermes gives a reply a new timestamp when it stores it again.
So messages are matched by what they say, and each stored message answers for only one of the
source's: ten replies of "Noted." are ten messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hermes_tui.store.importing import redactions
from hermes_tui.store.importing.fingerprints import Fingerprint


class Comparison(NamedTuple):
    missing: list[Fingerprint]  # rows of the source, in its order
    only_stored: list[Fingerprint]  # messages that the source does not have


def compare(incoming: Sequence[Fingerprint], stored: Sequence[Fingerprint]) -> Comparison:
    incoming = redactions.as_stored(incoming, stored)
    stored_messages = {(row.digest, row.time): row for row in stored if row.is_spoken}
    same_time = {(row.digest, row.time) for row in incoming if row.is_time_exact}
    unmatched: dict[str, list[Fingerprint]] = defaultdict(list)
    for message, row in stored_messages.items():
        if message not in same_time:
            unmatched[row.digest].append(row)

    is_stored = dict.fromkeys(stored_messages.keys() & same_time, True)
    missing = []
    is_new_turn = False
    for row in incoming:
        if not row.is_spoken:
            continue
        message = (row.digest, row.time)
        if row.is_dated_request:
            # Hermes keeps the timestamp of a request, so the same words at another time are new.
            is_new_turn = not is_stored.setdefault(message, False)
        elif message not in is_stored:
            may_be_stored = row.has_call_id or not is_new_turn
            is_stored[message] = may_be_stored and _claim(unmatched[row.digest], row)
        if not is_stored[message]:
            missing.append(row)

    # The copies that Hermes stored under a new timestamp are no messages of their own.
    known = {row.digest for row in incoming}
    only_stored = [
        row
        for rest in unmatched.values()
        for row in rest
        if row.role == "user" or row.digest not in known
    ]
    return Comparison(missing, only_stored)


def _claim(unmatched: list[Fingerprint], row: Fingerprint) -> bool:
    """Take out the stored message that is this one under another timestamp, if there is one."""
    for position, candidate in enumerate(unmatched):
        # A message is stored again later than it was said, never earlier.
        if row.has_call_id or not row.is_time_exact or candidate.time >= row.time:
            del unmatched[position]
            return True
    return False


def is_beginning(stored: Sequence[Fingerprint], incoming: Sequence[Fingerprint]) -> bool:
    """Whether the store has the first rows of the source and no others, as after a stop."""
    if len(stored) >= len(incoming):
        return False
    return all(
        (ours.digest, ours.time, ours.is_live) == (theirs.digest, theirs.time, theirs.is_live)
        for ours, theirs in zip(stored, incoming, strict=False)
    )
