"""Which messages of a source a session of the store lacks.

Row ids say nothing across files, and Hermes gives a reply a new timestamp when it stores it again.
So messages are matched by what they say, and each stored message answers for only one of the
source's: ten replies of "Noted." are ten messages.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hermes_tui.store.ours.markers import MESSAGE_MARKER, TEXT_MARKER
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.store.tables.messages import call_ids, flushed_form

GUESSED_TIME = "_guessed_time"  # marks a row whose file does not have its stored timestamp
_SPOKEN = ("user", "assistant", "tool")  # the other roles are Hermes's bookkeeping


class Fingerprint(NamedTuple):
    """What is compared of a row."""

    row_id: int
    role: str
    digest: str  # of its role, its text and the ids of its calls
    time: float
    is_time_exact: bool
    is_live: bool
    has_call_id: bool
    is_redacted: bool

    @classmethod
    def of(cls, row: Raw) -> "Fingerprint":
        role = text_of(row.get("role")) or ""
        calls = call_ids(row.get("tool_calls"))
        answers = text_of(row.get("tool_call_id")) or None
        text = _text(role, row)
        said = {"role": role, "text": text, "calls": calls, "answers": answers}
        timestamp = row.get("timestamp")
        is_number = isinstance(timestamp, int | float)
        return cls(
            row_id=row["id"],
            role=role,
            digest=rows.digest(said, said),
            time=row["timestamp"] if is_number else 0,
            is_time_exact=is_number and GUESSED_TIME not in row,
            is_live=row.get("active") != 0,
            has_call_id=bool(answers or any(calls)),
            is_redacted=TEXT_MARKER in text or MESSAGE_MARKER in text,
        )

    @property
    def is_spoken(self) -> bool:
        return self.role in _SPOKEN


def _text(role: str, row: Raw) -> bytes:
    content = row.get("content")
    if not isinstance(content, bytes | bytearray):
        content = (text_of(content) or "").encode()
    text = flushed_form(bytes(content))
    if role == "assistant" and (b"think>" in text or b"REASONING_SCRATCHPAD>" in text):
        # A session log has these tags renamed, and the blank lines around them removed.
        return b" ".join(text.replace(b"REASONING_SCRATCHPAD>", b"think>").split())
    return text


class Comparison(NamedTuple):
    missing: list[Fingerprint]  # rows of the source, in its order
    only_stored: list[Fingerprint]  # messages that the source does not have


def compare(incoming: Sequence[Fingerprint], stored: Sequence[Fingerprint]) -> Comparison:
    incoming = _as_redacted(incoming, stored)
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
        if row.role == "user" and row.is_time_exact:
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


def _as_redacted(
    incoming: Sequence[Fingerprint], stored: Sequence[Fingerprint]
) -> Sequence[Fingerprint]:
    """An older copy still has what a redact took out. It is the same message, and must stay out."""
    redacted = {(row.role, row.time): row.digest for row in stored if row.is_redacted}
    if not redacted:
        return incoming
    return [row._replace(digest=redacted.get((row.role, row.time), row.digest)) for row in incoming]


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
