"""The steps that carry an import out."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from hermes_tui import new_files
from hermes_tui.errors import RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.rebuilding import can_rebuild_afterwards, rebuilding_afterwards
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.importing import adding
from hermes_tui.store.importing.adding import ImportCounts
from hermes_tui.store.importing.placing import Addition
from hermes_tui.store.indexes import merging
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.units import counted

# The growth, over the size of the store, from which a rebuild of the indexes is the quicker way.
_REBUILD_FROM = 1
_SOURCE_CHANGED = "its file changed after the preview"


@dataclass(frozen=True)
class AddSessions(Step):
    additions: tuple[Addition, ...]
    in_store: Collection[str]  # those of their sessions that Hermes may be working on
    growth: int

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        # Text that is mostly conversation takes more room in the search indexes.
        return [(home.store.resolve().parent, 2 * self.growth)]

    async def run(self, writer: Writer) -> None:
        is_large = self.growth > _REBUILD_FROM * vacuum.stored_bytes(writer.home.store)
        if is_large and await can_rebuild_afterwards(writer, self.growth):
            async with rebuilding_afterwards(writer):
                await self._add_all(writer)
        else:
            await writer.apply([Edit(merging.seal_deletions)])
            await self._add_all(writer)

        left = len(self.additions) - writer.outcome.counts(ImportCounts).finished
        if left:
            again = "Run it again." if writer.alone else "Stop Hermes, and then run it again."
            writer.outcome.leave_unfinished(
                f"The import left out {counted(left, 'session')}.", again
            )

    async def _add_all(self, writer: Writer) -> None:
        writer.progress.begin("Importing", sum(len(each.row_ids) for each in self.additions))
        for source, additions in groupby(self.additions, key=lambda addition: addition.source):
            if source.has_changed:
                writer.outcome.skipped += [Skip(a.session_id, _SOURCE_CHANGED) for a in additions]
                continue
            with closing(source):
                await writer.apply(map(self._edit, additions))

    def _edit(self, addition: Addition) -> Edit:
        is_hermess = addition.session_id in self.in_store
        while_open = WhileOpen.BETWEEN_TURNS if is_hermess else WhileOpen.ALWAYS
        changes = partial(adding.add, addition=addition)
        return Edit(changes, Guard((addition.session_id,), while_open), whole=True)


class AddToNewStore(AddSessions):
    opens_store = False  # the engine would find none

    async def run(self, writer: Writer) -> None:
        store = writer.home.store
        draft = store.with_name(f".{store.name}.draft")  # so that a kill leaves no half-made store
        for leftover in (draft, draft.with_name(f"{draft.name}-journal")):
            leftover.unlink(missing_ok=True)
        await Store.create(draft)
        if store.exists():
            draft.unlink()
            raise RefusedError("Hermes has made a store since the preview.", "Run it again.")
        draft.replace(store)
        new_files.sync_folder(store.parent)
        async with writer.store_open():
            await super().run(writer)
