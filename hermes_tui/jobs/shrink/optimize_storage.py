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
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX, Layout
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import format_bytes

OUTDATED = (Layout.INLINE, Layout.OLDER)
NARROWER_SEARCH = (
    "The compact index covers only the first 8,192 characters of a tool result, and has no "
    "substring search in tool output, call arguments or scheduled runs. Hermes 0.20.6 and older "
    "will no longer find that text; newer releases and hermes-tui can still scan for it. There is "
    "no undo."
)
_WHAT_IS_WRONG = {
    Layout.INLINE: "keeps two more copies of all text",
    Layout.OLDER: "covers more than Hermes needs",
}


@dataclass(frozen=True)
class ReplaceIndexes(Step):
    """In one transaction: stopped anywhere, the old indexes are still there and whole."""

    size_after: int
    needs_store_alone = True

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, self.size_after)]  # for the journal

    async def run(self, writer: Writer) -> None:
        unfinished = await writer.read(fts.unfinished_work)
        if unfinished:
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
        unfinished = await inspection.store.read(fts.unfinished_work)
        if unfinished:
            return Proposal("The search index is Hermes's to finish.", blockers=(unfinished,))
        features = await inspection.store.features()
        reason = _why_it_stays(features)
        if reason:
            return await finishing(Proposal(reason), inspection, no_vacuum=self.no_vacuum)

        space = await inspection.space()
        size_after, gain = await space.estimate(migrated=True)
        freed = format_bytes(gain)
        if self.no_vacuum:
            freed += " of pages inside the file"
        return Proposal(
            f"A compact search index frees about {freed}.",
            "Move the index to the compact layout?",
            steps=(ReplaceIndexes(size_after), ReturnSpace(size_after, self.no_vacuum)),
            report=lambda _: (
                "Moved the search index to the compact layout. No message was changed."
            ),
            gain=gain,
            notes=(
                f"The present index {_WHAT_IS_WRONG[features.layout]}.",
                "Optimize only tidies the index; this replaces it. "
                "Neither changes a message or deletes copies.",
            ),
            warnings=(NARROWER_SEARCH,),
        )


def _why_it_stays(features: Features) -> str | None:
    if features.layout is Layout.NONE:
        return "This store has no search index."
    if features.layout is Layout.COMPACT:
        return "The index is already compact."
    if TRIGRAM_INDEX not in features.search_indexes:
        # Its Hermes is very old, or has a SQLite that could not save with such an index.
        return "This store has no substring index, and the compact layout would add one."
    return None
