"""Optimize storage: move an inline or older search index to the compact layout."""

from dataclasses import dataclass
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Chore, Job, no_vacuum_flag
from hermes_tui.jobs.engine.proposal import Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.shrink.optimize import finishing
from hermes_tui.store.hermes.features import Layout
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

OUTDATED = (Layout.INLINE, Layout.OLDER)
NARROWER_SEARCH = (
    "The compact index covers only the first 8,192 characters of a tool result, and has no substring search in tool "
    "output, call arguments or scheduled runs. Hermes 0.20.6 and older will no longer find that text; newer releases "
    "and hermes-tui can still scan for it. There is no undo."
)


@dataclass(frozen=True)
class ReplaceIndexes(Step):
    """In one transaction: stopped anywhere, the old indexes are still there and whole."""

    size_after: int
    needs_solitude = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, self.size_after)]  # for the journal

    async def run(self, writer: Writer) -> None:
        if unfinished := await writer.read(fts.unfinished_work):
            raise unfinished
        await writer.run_alone(vacuum.skip_zeroing)
        async with writer.one_transaction():
            writer.progress.begin("Dropping the old index")
            forms = await writer.read(trigrams.forms)
            await writer.run_alone(fts.install_compact)
            await writer.run_alone(fts.rebuild_all, forms, writer.progress)


@dataclass(frozen=True)
class OptimizeStorage(Job):
    """Move an old search index to the compact layout. Deletes no row."""

    name = "optimize-storage"
    title = "Optimize storage"
    brief = "Replace an old search index; deletes no row"
    for_all_profiles = True

    no_vacuum: bool = no_vacuum_flag()

    @classmethod
    def chore(cls) -> Chore:
        return Chore(
            "Replace an old search index", cls(), loses="some search in Hermes", is_rare=True
        )

    async def propose(self, inspection: Inspection) -> Proposal:
        if unfinished := await inspection.store.read(fts.unfinished_work):
            return Proposal("The search index is Hermes's to finish.", blockers=(unfinished,))
        layout = (await inspection.store.features()).layout
        if layout not in OUTDATED:
            idle = Proposal(
                "This store has no search index."
                if layout is Layout.NONE
                else "The index is already compact."
            )
            return await finishing(idle, inspection, no_vacuum=self.no_vacuum)
        size_after, gain = await (await inspection.space()).estimate(migrated=True)
        problem = (
            "keeps two more copies of all text"
            if layout is Layout.INLINE
            else "covers more than Hermes needs"
        )
        where = " of pages inside the file" if self.no_vacuum else ""
        return Proposal(
            f"The search index {problem}. The compact layout frees about {format_bytes(gain)}{where}.",
            "Move the index to the compact layout?",
            steps=(ReplaceIndexes(size_after), ReturnSpace(size_after, self.no_vacuum)),
            report=lambda _: (
                "Moved the search index to the compact layout. No message was changed."
            ),
            gain=gain,
            notes=(
                "Optimize only tidies the index; this replaces it. Neither changes a message or deletes copies.",
            ),
            warnings=(NARROWER_SEARCH,),
        )
