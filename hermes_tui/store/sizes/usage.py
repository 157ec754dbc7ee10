"""Rows and bytes by state."""

from collections.abc import Iterable
from operator import add, itemgetter
from typing import NamedTuple

from hermes_tui.store.sqlite.rows import Tally


class Usage(NamedTuple):
    """A copy is counted twice: in its state, and among the copies of that state."""

    live_rows: int = 0
    live_bytes: int = 0
    archived_rows: int = 0
    archived_bytes: int = 0
    withdrawn_rows: int = 0
    withdrawn_bytes: int = 0
    archived_copy_rows: int = 0
    archived_copy_bytes: int = 0
    withdrawn_copy_rows: int = 0
    withdrawn_copy_bytes: int = 0

    @classmethod
    def summed(cls, usages: Iterable["Usage"]) -> "Usage":
        listed = list(usages)  # in one step, as a survey may be adding to them
        return cls(*(sum(map(field, listed)) for field in _FIELDS))

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*map(add, self, other))

    @property
    def bytes(self) -> int:
        return self.live_bytes + self.archived_bytes + self.withdrawn_bytes

    @property
    def total(self) -> Tally:
        return Tally(self.visible_rows + self.withdrawn_rows, self.bytes)

    @property
    def redundant(self) -> Tally:
        rows = self.archived_copy_rows + self.withdrawn_copy_rows
        return Tally(rows, self.archived_copy_bytes + self.withdrawn_copy_bytes)

    @property
    def has_copies(self) -> bool:
        return bool(self.archived_copy_rows or self.withdrawn_copy_rows)

    @property
    def visible_rows(self) -> int:
        return self.live_rows + self.archived_rows

    @property
    def visible_after_reclaim(self) -> int:
        return self.visible_rows - self.archived_copy_rows

    def resume_warning(self, limit: int) -> str:
        """`limit` is Hermes's sessions.max_resume_messages, where 0 means none."""
        if not 0 < limit < self.visible_rows:
            return ""
        return (
            f"{self.visible_rows:,} live and archived rows are more than Hermes will resume "
            f"({limit:,}); a reclaim would leave {self.visible_after_reclaim:,}."
        )

    def parts(self) -> dict[str, Tally]:
        """Four parts that do not overlap."""
        archived = Tally(self.archived_rows, self.archived_bytes)
        withdrawn = Tally(self.withdrawn_rows, self.withdrawn_bytes)
        return {
            "live": Tally(self.live_rows, self.live_bytes),
            "archived": archived.minus(Tally(self.archived_copy_rows, self.archived_copy_bytes)),
            "undone": withdrawn.minus(Tally(self.withdrawn_copy_rows, self.withdrawn_copy_bytes)),
            "copies": self.redundant,
        }

    def as_json(self) -> dict[str, dict[str, int]]:
        return {
            "live": {"rows": self.live_rows, "bytes": self.live_bytes},
            "archived": {"rows": self.archived_rows, "bytes": self.archived_bytes},
            "withdrawn": {"rows": self.withdrawn_rows, "bytes": self.withdrawn_bytes},
            "redundant": self.redundant._asdict(),
        }


class FileShares(NamedTuple):
    """The bytes of the store by state, each with its share of the indexes."""

    live: int = 0
    archived: int = 0  # with its copies
    undone: int = 0  # with its copies
    copies: int = 0  # a part of the two above, and what removing the copies frees
    unused: int = 0  # what an optimize frees: free pages, dead index entries and the WAL
    other: int = 0  # sessions, system prompts and Hermes's other tables
    undone_copies: int = 0  # the part of `copies` that is in `undone`

    @property
    def total(self) -> int:
        return self.live + self.archived + self.undone + self.unused + self.other

    def parts(self) -> dict[str, int]:
        """For a bar: parts that do not overlap."""
        return {
            "live": self.live,
            "archived": self.archived - (self.copies - self.undone_copies),
            "undone": self.undone - self.undone_copies,
            "copies": self.copies,
            "other": self.unused + self.other,
        }


_NO_ROWS = Usage()
_FIELDS = [itemgetter(position) for position in range(len(Usage._fields))]


class Sizes:
    """The sizes of every session of a store."""

    def __init__(self) -> None:
        self.usages: dict[str, Usage] = {}
        self.prompts: dict[str, int] = {}  # bytes, by session

    def usage(self, session_id: str) -> Usage:
        return self.usages.get(session_id, _NO_ROWS)

    def size(self, session_id: str) -> int:
        """The bytes of a session's rows and its system prompt."""
        return self.usage(session_id).bytes + self.prompts.get(session_id, 0)

    def over(self, limit: int) -> list[str]:
        """The sessions with more visible rows than `limit`, where 0 means no limit."""
        usages = list(self.usages.items())
        return [session_id for session_id, usage in usages if 0 < limit < usage.visible_rows]

    def total(self, session_ids: Iterable[str] | None = None) -> Usage:
        if session_ids is None:
            return Usage.summed(self.usages.values())
        return Usage.summed(map(self.usage, session_ids))
