"""What the library reports of a prune that it has stored."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class PruneCommit:
    """How `commit_prune` stored a prune."""

    path: Literal["in_place", "archive_and_compact"]
    rows: int  # rewritten in place, or live after the fallback

    @property
    def in_place(self) -> bool:
        return self.path == "in_place"
