"""The health of a home's store."""

import asyncio
from contextlib import closing
from dataclasses import dataclass, replace

from hermes_tui.errors import ColdStorageError
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import restore_points
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.health.repair import Repair
from hermes_tui.jobs.health.rescue import Rescue
from hermes_tui.progress import Progress
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.health.problems import NEEDS_RESCUE, REPAIRABLE, Problem
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import find_holders
from hermes_tui.units import format_time

_LARGEST_SNAPSHOT = 2**30


@dataclass(frozen=True)
class Health:
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def sound(self) -> bool:
        return all(problem.is_warning for problem in self.problems)

    @property
    def needs_rescue(self) -> bool:
        return any(problem.name in NEEDS_RESCUE for problem in self.problems)

    @property
    def cure(self) -> Job | None:
        if self.needs_rescue:
            return Rescue()
        return Repair() if any(problem.name in REPAIRABLE for problem in self.problems) else None

    def as_json(self) -> dict[str, object]:
        return {
            "sound": self.sound,
            "problems": [problem.as_json() for problem in self.problems],
            "notes": self.notes,
        }


async def check_health(home: Home, depth: Depth, progress: Progress) -> Health:
    holders = await asyncio.to_thread(find_holders, home.store)
    problems = await examine(home.store, depth, progress, is_held=bool(holders))
    notes = []
    if problems and problems[0].name in NEEDS_RESCUE and (points := restore_points(home)):
        newest = f"The newest older copy is {points[0].name}, of {format_time(points[0].time)}; a rescue uses it."
        problems[0] = replace(problems[0], remedy=f"{problems[0].remedy} {newest}")
    if vacuum.file_bytes(home.store) > _LARGEST_SNAPSHOT:
        notes.append(
            "The store is over 1 GiB, so the snapshot that Hermes takes before an update leaves it out."
        )
    with closing(ColdStorage(home.store)) as cold:
        try:
            await asyncio.to_thread(cold.sessions)
        except ColdStorageError as error:
            notes.append(
                f"{error.message} Slimmed images and reasoning cannot be shown or restored."
            )
    if holders and depth is Depth.EVERYTHING:
        notes.append(
            "The store is in use, so any check that would keep Hermes waiting was replaced by a lighter one."
        )
    return Health(tuple(problems), tuple(notes))
