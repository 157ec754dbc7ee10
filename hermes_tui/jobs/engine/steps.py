"""What a plan is made of, and the steps that most jobs need."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.store.changes.change import Change
from hermes_tui.store.indexes import cjk, merging
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection

SHRINKS_LATER = (
    "The file keeps its size for now, and Hermes reuses the freed pages. `hermes-tui optimize` "
    "shrinks it, with Hermes stopped. Run once with --incremental, it lets every later job shrink "
    "the file while Hermes runs."
)
_TOO_MANY_LEVELS = (
    "The search index needs rebuilding. "
    "Run `hermes-tui optimize --restart-gateway`, or stop Hermes first."
)
KEEP_HERMES_STOPPED = "Do not start Hermes while this runs: it could not open the store."


class Step(ABC):
    """One stage of a run. The engine checks its needs for the preview, and again before it runs."""

    opens_store: ClassVar[bool] = True
    needs_store_alone: ClassVar[bool] = False  # if so, no other program may have the store open
    calls_hermes: ClassVar[bool] = False  # if so, it runs with the store closed and no lock held
    changes_messages: ClassVar[bool] = True
    # If so, store/sizes/marks.py notices each session that it changes, and the cache can stay.
    leaves_signs: ClassVar[bool] = False
    deletes_from: ClassVar[tuple[str, ...]] = ()  # so that the preview can audit these tables
    expects_damage: ClassVar[bool] = False
    is_slight: ClassVar[bool] = False  # one short write, for which a large file is not checked

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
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


class DetachCjkIndex(Step):
    needs_store_alone = True
    changes_messages = False

    async def run(self, writer: Writer) -> None:
        await writer.run_alone(cjk.detach)
        writer.outcome.notes.append(cjk.HOW_TO_REBUILD)


class MergeIndexes(Step):
    changes_messages = False

    async def run(self, writer: Writer) -> None:
        writer.progress.begin("Merging the search indexes")
        await writer.apply([Edit(partial(merging.merge_gradually, alone=writer.alone))])


def _return_free_pages(conn: Connection, _undo: UndoWriter) -> Iterator[Change]:
    for pages in vacuum.return_free_pages(conn):
        yield Change(work=pages)


@dataclass(frozen=True)
class ReturnSpace(Step):
    """The last step of a job that frees pages: a VACUUM, or paced work beside Hermes."""

    size_after: int
    no_vacuum: bool = False
    changes_messages = False

    def vacuums(self, *, alone: bool) -> bool:
        return alone and not self.no_vacuum

    async def run(self, writer: Writer) -> None:
        if self.vacuums(alone=writer.alone):
            await self._vacuum(writer)
            return
        await MergeIndexes().run(writer)
        if await writer.read(merging.levels) >= merging.MOST_LEVELS:
            writer.outcome.notes.append(_TOO_MANY_LEVELS)
        if await writer.read(vacuum.is_incremental):
            writer.progress.begin("Returning free pages", await writer.read(vacuum.free_pages))
            await writer.apply([Edit(_return_free_pages)])
        else:
            writer.outcome.notes.append(SHRINKS_LATER)
        if not writer.alone:  # otherwise, closing the store empties the WAL
            await writer.trim_wal()

    async def _vacuum(self, writer: Writer, incremental: bool | None = None) -> None:
        writer.progress.begin("Merging the search indexes")
        writer.require_disk(
            disk_space.for_vacuum(writer.home.store, self.size_after, writer.scratch)
        )
        await writer.run_alone(vacuum.skip_zeroing)
        await writer.run_alone(merging.merge_fully)
        writer.progress.begin("Rewriting the file (VACUUM)")
        await writer.run_alone(vacuum.vacuum, incremental=incremental, scratch=writer.scratch)


@dataclass(frozen=True)
class Vacuum(ReturnSpace):
    """A VACUUM that the job cannot do without. `incremental` switches that mode on or off."""

    incremental: bool | None = None
    needs_store_alone = True

    async def run(self, writer: Writer) -> None:
        await writer.run_alone(vacuum.enlarge_cache)
        if self.no_vacuum:
            await super().run(writer)
        else:
            await self._vacuum(writer, self.incremental)
