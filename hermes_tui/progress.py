"""How far long work has come. Workers write it and front ends poll it, so no updates pile up."""

from dataclasses import dataclass


@dataclass
class Progress:
    phase: str = ""
    done: int = 0
    total: int | None = None  # None while SQLite cannot say

    def begin(self, phase: str, total: int | None = None) -> None:
        self.phase, self.done, self.total = phase, 0, total

    def __str__(self) -> str:
        if not self.total:
            return self.phase
        return f"{self.phase} {min(self.done / self.total, 1):.0%}"
