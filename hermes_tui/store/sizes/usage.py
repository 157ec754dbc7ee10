"""Rows and bytes by state."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Tally(NamedTuple):
    rows: int = 0
    bytes: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.bytes + other.bytes)

    def minus(self, other: "Tally") -> "Tally":
        # A scan beside a running Hermes takes its two counts a moment apart.
        return Tally(max(self.rows - other.rows, 0), max(self.bytes - other.bytes, 0))


NOTHING = Tally()


@dataclass(frozen=True, slots=True)
class Usage:
    live: Tally = NOTHING
    archived: Tally = NOTHING
    withdrawn: Tally = NOTHING
    redundant_archived: Tally = NOTHING
    redundant_withdrawn: Tally = NOTHING

    @classmethod
    def of(cls, counts: list[int]) -> "Usage":
        """From rows and bytes in turn, in the order of the fields."""
        return cls(*map(Tally, counts[::2], counts[1::2]))

    @classmethod
    def summed(cls, counts: Iterable[list[int]]) -> "Usage":
        return cls.of([sum(column) for column in zip(*counts, strict=True)])

    @property
    def redundant(self) -> Tally:
        return self.redundant_archived.plus(self.redundant_withdrawn)

    @property
    def total(self) -> Tally:
        return self.live.plus(self.archived).plus(self.withdrawn)

    @property
    def visible_rows(self) -> int:
        return self.live.rows + self.archived.rows

    @property
    def visible_after_reclaim(self) -> int:
        return self.visible_rows - self.redundant_archived.rows

    def resume_warning(self, limit: int) -> str:
        """`limit` is Hermes's sessions.max_resume_messages, where 0 means none."""
        if not 0 < limit < self.visible_rows:
            return ""
        return (
            f"{self.visible_rows:,} visible rows are more than Hermes will resume ({limit:,}); "
            f"a reclaim would leave {self.visible_after_reclaim:,}."
        )

    def parts(self) -> dict[str, Tally]:
        """Four parts that do not overlap."""
        return {
            "live": self.live,
            "history": self.archived.minus(self.redundant_archived),
            "withdrawn": self.withdrawn.minus(self.redundant_withdrawn),
            "redundant": self.redundant,
        }

    def as_json(self) -> dict[str, dict[str, int]]:
        return counts_as_json([*self.live, *self.archived, *self.withdrawn, *self.redundant, 0, 0])


def counts_as_json(counts: list[int]) -> dict[str, dict[str, int]]:
    """Straight from the counts, because a list makes one of these for every session."""
    return {
        "live": {"rows": counts[0], "bytes": counts[1]},
        "archived": {"rows": counts[2], "bytes": counts[3]},
        "withdrawn": {"rows": counts[4], "bytes": counts[5]},
        "redundant": {"rows": counts[6] + counts[8], "bytes": counts[7] + counts[9]},
    }
