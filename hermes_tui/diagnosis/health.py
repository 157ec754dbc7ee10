"""The health of a home's store."""

import asyncio
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from hermes_tui.diagnosis.setup import warnings_about_the_setup
from hermes_tui.diagnosis.stray_history import stray_history
from hermes_tui.errors import ColdStorageError
from hermes_tui.home import cjk_tokenizer
from hermes_tui.home.locate import Home
from hermes_tui.home.restore_points import restore_points
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.health.repair import Repair
from hermes_tui.jobs.health.rescue import Rescue
from hermes_tui.progress import Progress
from hermes_tui.store.examining.examination import Depth, examine
from hermes_tui.store.health.problems import NEEDS_RESCUE, Problem
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import find_holders
from hermes_tui.units import format_time

_LARGEST_SNAPSHOT = 2**30
_TOO_LARGE_FOR_A_SNAPSHOT = (
    "The store is over 1 GiB, so the snapshot that Hermes takes before an update leaves it out."
)
_LIGHTER_CHECKS = (
    "The store is in use, so any check that would keep Hermes waiting was replaced by a lighter "
    "one."
)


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
        if any(problem.is_for_rescue for problem in self.problems):
            return Rescue()
        if any(problem.is_for_repair for problem in self.problems):
            return Repair()
        return None

    def as_json(self) -> dict[str, object]:
        return {
            "sound": self.sound,
            "problems": [problem.as_json() for problem in self.problems],
            "notes": self.notes,
        }


async def check_health(home: Home, depth: Depth, progress: Progress) -> Health:
    """The gravest problem comes first, and warnings last."""
    holders = await asyncio.to_thread(find_holders, home.store)
    problems = await examine(
        home.store,
        depth,
        progress,
        is_held=bool(holders),
        hermes_loads_cjk=partial(cjk_tokenizer.hermes_loads_it, home),
    )
    if problems and problems[0].name in NEEDS_RESCUE:
        problems[0] = _naming_the_newest_copy(problems[0], home)
    problems += await _warnings_about_the_home(home, depth, progress)

    notes = await asyncio.to_thread(_notes, home)
    if holders and depth is Depth.EVERYTHING:
        notes.append(_LIGHTER_CHECKS)
    return Health(tuple(problems), tuple(notes))


async def _warnings_about_the_home(home: Home, depth: Depth, progress: Progress) -> list[Problem]:
    """The warnings that the store's file does not show. The store may be damaged, or missing."""
    stray = await stray_history(home, progress, afresh=depth is Depth.EVERYTHING)
    return stray + await warnings_about_the_setup(home)


def _naming_the_newest_copy(problem: Problem, home: Home) -> Problem:
    points = restore_points(home)
    if not points:
        return problem
    newest = points[0]
    sentence = f"The newest older copy is {newest.name}, of {format_time(newest.time)}"
    return replace(problem, remedy=f"{problem.remedy} {sentence}; a rescue uses it.")


def _notes(home: Home) -> list[str]:
    notes = []
    if vacuum.file_bytes(home.store) > _LARGEST_SNAPSHOT:
        notes.append(_TOO_LARGE_FOR_A_SNAPSHOT)
    with closing(ColdStorage(home.store)) as cold:
        try:
            cold.sessions()
        except ColdStorageError as error:
            notes.append(
                f"{error.message} Slimmed images and reasoning cannot be shown or restored."
            )
    return notes
