"""What a cause is judged from, and the finding that it gives."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.diagnosis.health import Health
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.steps import ReturnSpace
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.sizes.space import Space
from hermes_tui.units import format_bytes

# From what share of the file a cause is worth naming:
WASTE_FROM = 0.08  # if it can go without loss
CONTENT_FROM = 0.25  # if the user may well want to keep it
_SMALLEST = 100_000  # bytes

MOST = 0.8  # the share of the named bytes that a remedy should free


@dataclass(frozen=True)
class Finding:
    cause: str
    bytes: int  # what this cause takes, by which findings are ranked
    sentence: str
    remedy: str
    gain: int  # what the remedy should free
    job: Job | None = None
    sessions: Mapping[str, int] = field(default_factory=dict)  # the bytes that each holds of it


class Evidence(NamedTuple):
    inspection: Inspection
    space: Space
    features: Features
    wal_bytes: int
    health: Health
    meta: Counter[str]  # bytes of state_meta, by the start of the key
    doubled: Mapping[str, int]  # bytes of doubled live rows, by session

    @property
    def has_sick_index(self) -> bool:
        """Its size then says nothing about unused pages or its layout."""
        names = {problem.name for problem in self.health.problems}
        return bool(names & {"damaged_index", "stale_index", "unfinished_migration"})

    def is_notable(self, size: int, share: float) -> bool:
        return size >= max(_SMALLEST, share * (self.space.file_bytes - self.wal_bytes))

    async def gain_of(self, job: Job) -> int:
        """By its own preview, less the unused pages, which any job returns along the way."""
        proposal = await job.propose(self.inspection)
        returns_space = [isinstance(step, ReturnSpace) for step in proposal.steps]
        if all(returns_space):
            return 0
        if any(returns_space):
            return max(proposal.gain - self.space.by_state().unused, 0)
        return proposal.gain

    async def cured_by(
        self, job: Job, cause: str, size: int, sentence: str, remedy: str
    ) -> Finding:
        gain = await self.gain_of(job)
        if gain:
            sentence += f" {job.title} frees {format_bytes(gain)}."
        else:
            sentence += f" {job.title} has to wait until Hermes is done with them."
        return Finding(cause, size, sentence, remedy, gain, job)
