"""Clean up: the steps of the lossless jobs that are worth running, with one preview and one VACUUM."""

from dataclasses import dataclass, replace

from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, flag, no_undo_flag, no_vacuum_flag
from hermes_tui.jobs.engine.proposal import Offer, Proposal
from hermes_tui.jobs.engine.steps import ReturnSpace, Step
from hermes_tui.jobs.shrink.optimize_storage import NARROWER_SEARCH, OUTDATED, ReplaceIndexes
from hermes_tui.jobs.shrink.reclaim import Reclaim, RemoveCopies
from hermes_tui.store.indexes import fts
from hermes_tui.store.ours.undo_file import UndoHolds
from hermes_tui.units import format_bytes

_WORTH_A_VACUUM = 0.03  # of the file
_SMALLEST_GAIN = 1_000_000


@dataclass(frozen=True)
class CleanUp(Job):
    """Run the lossless jobs that are worth running, with one VACUUM."""

    name = "clean-up"
    title = "Clean up"
    brief = "Reclaim and optimize in one step; loses nothing"
    for_all_profiles = True
    undo_holds = UndoHolds.SPARE_ROWS
    undo_while_open = Reclaim.undo_while_open

    with_index: bool = flag("Include optimize-storage, which narrows Hermes's search.")
    no_undo: bool = no_undo_flag()
    no_vacuum: bool = no_vacuum_flag()

    async def propose(self, inspection: Inspection) -> Proposal:
        proposal = await Reclaim(no_undo=self.no_undo, no_vacuum=self.no_vacuum).propose(inspection)
        if not inspection.can_be_alone:
            left_out = "Optimize and optimize storage are left out: they need Hermes stopped."
            return replace(proposal, notes=(*proposal.notes, left_out))

        space, reclaimed = await inspection.space(copies=True), [item.id for item in proposal.items]
        steps: list[Step] = [step for step in proposal.steps if isinstance(step, RemoveCopies)]
        sentences, index_report = [proposal.summary] if steps else [], "Merged the search indexes."
        report_copies = proposal.report if steps else lambda _: ""
        size_after, gain = await space.estimate(reclaimed=reclaimed)
        if space.calibration.layout in OUTDATED and not await inspection.store.read(
            fts.unfinished_work
        ):
            migrated = await space.estimate(reclaimed=reclaimed, migrated=True)
            if self.with_index:
                size_after, gain = migrated
                steps.insert(
                    0, ReplaceIndexes(size_after)
                )  # first, because deleting through an inline index is slow
                sentences.append("The search index moves to the compact layout.")
                proposal, index_report = (
                    replace(proposal, warnings=(NARROWER_SEARCH,)),
                    "Replaced the search index.",
                )
            else:
                more = format_bytes(max(migrated.gain - gain, 0))
                note = f"Left out: optimize storage would free {more} more, but it narrows Hermes's search."
                proposal = replace(
                    proposal,
                    notes=(*proposal.notes, note),
                    offer=Offer("i", "Index too", {"with_index": True}),
                )
        if not (
            steps
            or proposal.steps
            or gain > max(_WORTH_A_VACUUM * space.file_bytes, _SMALLEST_GAIN)
        ):
            return replace(proposal, summary="No lossless job is worth running now.")
        return replace(
            proposal,
            summary=" ".join([*sentences, f"In all, this frees about {format_bytes(gain)}."]),
            question="Clean up the store?",
            steps=(*steps, ReturnSpace(size_after, self.no_vacuum)),
            report=lambda outcome: f"{report_copies(outcome)} {index_report}".strip(),
            gain=gain,
            notes=tuple(dict.fromkeys(["No message is lost.", *proposal.notes])),
        )
