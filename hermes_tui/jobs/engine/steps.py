"""What a plan is made of, and the two steps that most jobs need."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite import vacuum

SHRINKS_LATER = "The freed pages are reused, and the file shrinks at the next optimize, with Hermes stopped."
KEEP_HERMES_STOPPED = "Do not start Hermes while this runs: it could not open the store."


class Step(ABC):
    """It says what it needs. The engine checks that for the preview, and again before the first write."""

    opens_store: ClassVar[bool] = True
    needs_solitude: ClassVar[bool] = False
    changes_messages: ClassVar[bool] = True
    expects_damage: ClassVar[bool] = False
    is_slight: ClassVar[bool] = False  # if so, a quick check of the whole file would cost far more than the step

    def disk_needed(self, home: Home, *, alone: bool) -> list[tuple[Path, int]]:
        return []

    @abstractmethod
    async def run(self, writer: Writer) -> None: ...


@dataclass(frozen=True)
class EditMessages(Step):
    phase: str
    edits: tuple[Edit, ...]
    work: int  # the end of the progress bar

    async def run(self, writer: Writer) -> None:
        writer.progress.begin(self.phase, self.work)
        await writer.apply(self.edits)


class EditSessions(EditMessages):
    changes_messages = False


class EditLabels(EditSessions):
    """One short write, like those that Hermes makes itself."""

    is_slight = True


@dataclass(frozen=True)
class ReturnSpace(Step):
    """The last step of every job that frees pages. Beside a running Hermes, only a paced merge is safe."""

    size_after: int
    no_vacuum: bool = False
    changes_messages = False

    def vacuums(self, *, alone: bool) -> bool:
        return alone and not self.no_vacuum

    def notes(self, found: Inspection) -> list[str]:
        return [KEEP_HERMES_STOPPED if self.vacuums(alone=found.alone) else SHRINKS_LATER]

    def disk_needed(self, home: Home, *, alone: bool) -> list[tuple[Path, int]]:
        return disk_space.for_vacuum(home.store, self.size_after) if self.vacuums(alone=alone) else []

    async def run(self, writer: Writer) -> None:
        writer.progress.begin("Merging the search indexes")
        if not self.vacuums(alone=writer.alone):
            if writer.outcome.rows or writer.alone:
                await writer.apply([Edit(fts.merge_gradually)])
            writer.outcome.notes.append(SHRINKS_LATER)
            return
        writer.require_disk(self.disk_needed(writer.home, alone=True))
        await writer.run_alone(vacuum.skip_zeroing)
        await writer.run_alone(fts.merge_fully)
        writer.progress.begin("Rewriting the file (VACUUM)")
        await writer.run_alone(vacuum.vacuum)
