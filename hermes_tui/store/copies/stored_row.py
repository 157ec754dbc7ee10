"""A row as the rule for re-stamped copies sees it.

A *commit* is how Hermes stores a prune or a compaction: it archives the live rows, and writes the
whole conversation again under consecutive ids.
"""

from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.store.hermes.features import State
from hermes_tui.store.sqlite.rows import text_of
from hermes_tui.store.tables import messages


class Gist(NamedTuple):
    """What a commit keeps of a message. It may shorten a tool's result and a call's arguments."""

    role: str
    call_ids: tuple[object, ...]
    text: int  # a hash; 0 for a tool result
    is_summary: bool

    @classmethod
    def of(
        cls,
        role: bytes | None,
        content: bytes | None,
        calls: bytes | None,
        call_id: bytes | None,
        *,
        is_summary: bool,
    ) -> "Gist":
        if role == b"tool":
            return cls("tool", (call_id,), 0, False)
        text = hash(messages.flushed_form(content or b""))
        return cls(text_of(role) or "", messages.call_ids(calls), text, is_summary)

    def repeats(self, earlier: "Gist") -> bool:
        # A compaction may put its summary in front of a message that it carries over.
        same_text = self.text == earlier.text or self.is_summary
        return same_text and self.role == earlier.role and self.call_ids == earlier.call_ids


@dataclass(slots=True, eq=False)
class StoredRow:
    id: int
    state: int
    timestamp: object
    gist: Gist
    uid: int | None  # a hash of message_uid
    copy_of: "StoredRow | None" = None
    follows: bool = False  # no id is missing between the row before and this one
    doubtful: bool = False  # it looks like a copy, but nothing proves that

    @property
    def first(self) -> "StoredRow":
        """The first row of its message."""
        row = self
        while row.copy_of:
            row = row.copy_of
        return row

    @property
    def time(self) -> float:
        if isinstance(self.timestamp, int | float):
            return self.timestamp
        return 0.0

    @property
    def is_request(self) -> bool:
        return self.gist.role == "user"

    @property
    def opens_turn(self) -> bool:
        return self.is_request or self.gist.is_summary

    @property
    def is_answer(self) -> bool:
        return self.gist.role == "assistant" and not self.gist.call_ids


def link(row: StoredRow, earlier: StoredRow, in_commit: set[StoredRow], first_id: int) -> None:
    """Mark `row` as a copy of `earlier`, unless something speaks against that.

    The commit that wrote `row` began at `first_id`. A commit holds each message once, and
    `in_commit` has the first rows of those that it is known to hold.
    """
    if row.is_request or earlier.state == State.LIVE:
        return
    kept_its_timestamp = row.copy_of is not None and row.copy_of.id < first_id
    if row.timestamp == earlier.timestamp:
        row.copy_of = earlier.first
    elif not kept_its_timestamp and earlier.first not in in_commit:
        row.copy_of = earlier.first
        in_commit.add(earlier.first)
