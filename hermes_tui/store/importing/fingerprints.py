"""What an import compares of a row."""

from typing import NamedTuple

from hermes_tui.store.ours.markers import MESSAGE_MARKER, TEXT_MARKER, has_text_marker
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.store.tables.messages import call_ids, flushed_form

GUESSED_TIME = "_guessed_time"  # marks a row whose file does not have its stored timestamp
TICK = 0.001  # seconds; Hermes shows equal messages with one timestamp as one
_SPOKEN = ("user", "assistant", "tool")  # the other roles are Hermes's bookkeeping
_OPENING_BYTES = 24


class Fingerprint(NamedTuple):
    row_id: int
    role: str
    digest: str  # of its role, its text and the ids of its calls
    time: float
    is_time_exact: bool
    is_live: bool
    call_ids: tuple[object, ...]  # of its calls, and of the call that it answers
    is_redacted: bool
    opening: bytes  # the start of its text, as far as a redact has left that alone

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
            call_ids=tuple(filter(None, (*calls, answers))),
            is_redacted=has_text_marker(row) or MESSAGE_MARKER in text,
            opening=_opening(text),
        )

    @property
    def has_call_id(self) -> bool:
        return bool(self.call_ids)

    @property
    def is_dated_request(self) -> bool:
        return self.role == "user" and self.is_time_exact

    @property
    def is_spoken(self) -> bool:
        return self.role in _SPOKEN


def _opening(text: bytes) -> bytes:
    opening = text[: _OPENING_BYTES + len(MESSAGE_MARKER)]
    for marker in (TEXT_MARKER, MESSAGE_MARKER):
        opening = opening.partition(marker)[0]
    return opening[:_OPENING_BYTES]


def _text(role: str, row: Raw) -> bytes:
    content = row.get("content")
    if not isinstance(content, bytes | bytearray):
        content = (text_of(content) or "").encode()
    text = flushed_form(bytes(content))
    if role == "assistant" and (b"think>" in text or b"REASONING_SCRATCHPAD>" in text):
        # A session log has these tags renamed, and the blank lines around them removed.
        return b" ".join(text.replace(b"REASONING_SCRATCHPAD>", b"think>").split())
    return text
