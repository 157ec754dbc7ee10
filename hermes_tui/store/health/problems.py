"""The kinds of ill health."""

from dataclasses import dataclass

REPAIR = "Stop Hermes, then run `hermes-tui repair`."
RESCUE = (
    "Stop Hermes, then run `hermes-tui rescue NEW_FOLDER`, which leaves these files as they are."
)
REPLICATED = (
    "Litestream replicates this store. A VACUUM rewrites every page, so all of it would be "
    "uploaded again, and the replica may need a new snapshot."
)
NEEDS_RESCUE = ("damaged_pages", "empty_file")  # with one of these, the store cannot be read whole
# With one of these the store is still sound.
_WARNINGS = ("replicated", "stray_history", "unknown_schema", "risky_journal", "upkeep_failing")


@dataclass(frozen=True)
class Problem:
    name: str
    what: str
    remedy: str
    at_risk: bool = False  # whether messages may be lost

    @property
    def is_warning(self) -> bool:
        return self.name in _WARNINGS

    @property
    def is_for_repair(self) -> bool:
        return not self.is_warning and REPAIR in self.remedy

    @property
    def is_for_rescue(self) -> bool:
        return not self.is_warning and RESCUE in self.remedy

    @property
    def summary(self) -> str:
        if self.at_risk:
            return f"{self.what} Messages are at risk."
        if self.is_warning:
            return self.what
        return f"{self.what} No message is at risk."

    def as_json(self) -> dict[str, object]:
        return {
            "problem": self.name,
            "summary": self.summary,
            "remedy": self.remedy,
            "at_risk": self.at_risk,
        }
