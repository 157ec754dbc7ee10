"""What a cause is judged from, and the finding that it gives."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.diagnosis.health import Health
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.store.sizes.space import Space
from hermes_tui.units import format_bytes

WASTE_FROM = 0.08  # of the file, for what can go without loss
CONTENT_FROM = 0.25  # for what the user may well want to keep
MOST = 0.8  # the share of the named bytes that a remedy should free
_SMALLEST = 100_000


@dataclass(frozen=True)
class Finding:
    cause: str
    bytes: int  # what this cause takes, by which findings are ranked
    sentence: str
    remedy: str
    gain: int  # what the remedy should free
    job: Job | None = None
    sessions: Mapping[str, int] = field(default_factory=dict)


class Evidence(NamedTuple):
    found: Inspection
    space: Space
    wal_bytes: int
    health: Health
    meta: Counter[str]  # bytes of state_meta, by key prefix
    doubled: Mapping[str, int]  # bytes of doubled live rows, by session

    @property
    def has_sick_index(self) -> bool:
        """Its size then says nothing about free pages or its layout."""
        names = {problem.name for problem in self.health.problems}
        return bool(names & {"damaged_index", "stale_index", "unfinished_migration"})

    def is_notable(self, size: int, share: float) -> bool:
        return size >= max(_SMALLEST, share * (self.space.file_bytes - self.wal_bytes))

    async def cured_by(
        self, job: Job, cause: str, size: int, sentence: str, remedy: str
    ) -> Finding:
        """The gain is that of the job's own plan, so it is the same wherever the job is offered."""
        gain = (await job.propose(self.found)).gain
        effect = (
            f"frees about {format_bytes(gain)}"
            if gain
            else "has to wait until Hermes is done with them"
        )
        return Finding(cause, size, f"{sentence} {job.title} {effect}.", remedy, gain, job)
