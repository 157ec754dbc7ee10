"""The first screen's one line: what most needs the user, and the key that deals with it.

Each need is found by asking the job that its key starts, so the line agrees with that job's
preview and with Maintain, and is gone once the job has run.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.diagnosis.health import Health
from hermes_tui.diagnosis.stray_history import StrayHistory
from hermes_tui.errors import HermesTuiError
from hermes_tui.home.gateway import left_stopped
from hermes_tui.jobs.cold.keep import Keep
from hermes_tui.jobs.engine.combining import Part
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.jobs.upkeep.watching import upkeep_trouble
from hermes_tui.store.sizes.usage import FileShares
from hermes_tui.units import counted, format_bytes

_WORTH_FREEING = 0.05  # of the file


class Need(NamedTuple):
    statement: str
    advice: str
    is_urgent: bool = True  # as auto-delete is, and all that ranks above it

    @property
    def tone(self) -> str:
        return "bold warning" if self.is_urgent else "bold"


@dataclass(frozen=True)
class Needs:
    """What a sound store needs. Ill health has a banner of its own, on every screen."""

    inspection: Inspection
    health: Health
    shares: FileShares
    may_be_due: bool  # for auto-delete, which takes too long to look into at every write

    async def most_urgent(self) -> Need | None:
        for find_need in (
            self._stopped_gateway,
            self._stray_history,
            self._failing_upkeep,
            self._auto_delete,
            self._copies,
            self._unused_space,
            self._other_warning,
        ):
            with suppress(HermesTuiError, OSError):  # the job itself says what is wrong
                need = await find_need()
                if need:
                    return need
        return None

    async def _stopped_gateway(self) -> Need | None:
        command = await asyncio.to_thread(left_stopped, self.inspection.home)
        if command is None:
            return None
        return Need("A job left the gateway stopped", f": run {command}")

    async def _stray_history(self) -> Need | None:
        for problem in self.health.problems:
            if isinstance(problem, StrayHistory):
                # The file comes last, so that a narrow screen cuts its name and not the key.
                advice = f": press I to import them from {problem.where}."
                return Need(f"The store lacks {problem.amount}", advice)
        return None

    async def _failing_upkeep(self) -> Need | None:
        trouble = await asyncio.to_thread(upkeep_trouble, self.inspection.home)
        if trouble is None:
            return None
        return Need(trouble.brief.removesuffix("."), ": press 4, and open Upkeep.")

    async def _auto_delete(self) -> Need | None:
        if not self.may_be_due:
            return None
        not_kept = (await Keep().propose(self.inspection)).items
        if not not_kept:
            return None
        statement = f"Hermes is about to delete {counted(len(not_kept), 'session')}"
        return Need(statement, ": press K to keep a copy.")

    async def _copies(self) -> Need | None:
        if not self._is_worth_freeing(self.shares.copies):
            return None
        gain = (await Part.of(Reclaim(), self.inspection)).gain_beyond(self.shares.unused)
        if not self._is_worth_freeing(gain):  # most copies are in sessions that are in use
            return None
        statement = f"Removing copies frees {format_bytes(gain)}"
        return Need(statement, " and loses nothing: press r.", is_urgent=False)

    async def _unused_space(self) -> Need | None:
        if not self._is_worth_freeing(self.shares.unused):
            return None
        statement = f"Returning unused space frees {format_bytes(self.shares.unused)}"
        return Need(statement, " and loses nothing: press 4.", is_urgent=False)

    async def _other_warning(self) -> Need | None:
        # Upkeep has been asked above, and may have run since the health was checked.
        if all(problem.name == "upkeep_failing" for problem in self.health.problems):
            return None
        return Need(
            "The check of the store has a warning", ": press 2 to read it.", is_urgent=False
        )

    def _is_worth_freeing(self, size: int) -> bool:
        return size > _WORTH_FREEING * self.shares.total
