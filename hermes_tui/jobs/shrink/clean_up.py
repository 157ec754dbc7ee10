"""Clean up: the lossless jobs that are worth running, with one preview and one VACUUM."""

from dataclasses import replace

from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.reports import Options, Plan
from hermes_tui.jobs.shrink.optimize import KEEP_HERMES_STOPPED, return_space
from hermes_tui.jobs.shrink.optimize_storage import NARROWER_SEARCH, OUTDATED, migrate, migration_blockers
from hermes_tui.jobs.shrink.reclaim import Reclaim
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

_WORTH_A_VACUUM = 0.03  # of the file
_SMALLEST_GAIN = 1_000_000


class CleanUp(Reclaim):
    name = "clean-up"
    title = "Clean up"

    def __init__(self, workspace: Workspace, options: Options | None = None, *, with_index: bool = False) -> None:
        """Replacing the index narrows Hermes's search, so it is done only `with_index`."""
        super().__init__(workspace, (), options)
        self.with_index = with_index
        self.index_gain = 0
        self._migrates = False

    async def _plan(self) -> Plan:
        reclaim = await super()._plan()
        outdated = self._space.profile.layout in OUTDATED and not await migration_blockers(self)
        if not self.alone:
            left = ("Optimize and optimize storage are left out: they need Hermes stopped.",)
            return replace(reclaim, notes=reclaim.notes + left)
        migrated = self._space.packed(thinned=self._chosen, migrated=True) if outdated else self._packed
        self.index_gain = max(self._packed - migrated, 0)
        self._migrates = outdated and self.with_index
        self._packed = migrated if self._migrates else self._packed
        frees = max(self._bytes_before - self._packed, 0)
        notes = []
        if outdated and not self._migrates:
            gain = format_bytes(self.index_gain)
            notes.append(f"Left out: optimize storage would free {gain} more, but it narrows Hermes's search.")
        if not (reclaim.rows or self._migrates or frees > max(_WORTH_A_VACUUM * self._bytes_before, _SMALLEST_GAIN)):
            return Plan("No lossless job is worth running now.", skipped=reclaim.skipped, notes=tuple(notes))

        steps = [f"delete {counted(reclaim.rows, 'redundant row')}"] if reclaim.rows else []
        steps += ["move the index to the compact layout" if self._migrates else "merge the indexes"]
        needs = self.needs(
            [*disk_space.for_vacuum(self.store.path, self._packed), (self.home.folder, reclaim.undo_bytes)]
        )
        return replace(
            reclaim,
            summary=f"This will {', '.join(steps)} and VACUUM once, which frees about {format_bytes(frees)}.",
            question="Clean up the store?",
            frees=frees,
            notes=("No message is lost.", *notes, KEEP_HERMES_STOPPED),
            warnings=(NARROWER_SEARCH,) if self._migrates else (),
            needs=needs,
            blockers=disk_space.blockers(needs),
        )

    async def _run(self) -> None:
        async with self.writing() as db:
            if self._migrates:
                if self.holders:
                    raise self.holders.refusal("Replacing the index needs it to itself.")
                await migrate(self, db)  # first, because deleting through an inline index is slow
            await self._delete_copies(db)
            await return_space(self, db, self._packed)
            self._report_failures()

    def _done(self) -> str:
        index = "replaced the search index" if self._migrates else "merged the search indexes"
        return f"Deleted {counted(self.rows, 'redundant row')} and {index}." if self.rows else f"{index.capitalize()}."
