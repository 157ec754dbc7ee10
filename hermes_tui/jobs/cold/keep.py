"""Keep: copy sessions to cold storage before Hermes's auto-prune deletes them for good."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.home.locate import Home
from hermes_tui.jobs.cold.holdings import whole_sessions
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, session_ids
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.sessions.retention import WARNING_DAYS, Retention
from hermes_tui.store.changes.change import Counts
from hermes_tui.store.deleting import deletion
from hermes_tui.store.ours.cold_storage import cold_folder
from hermes_tui.store.ours.undo_file import UndoHolds, UndoWriter
from hermes_tui.store.sqlite import vacuum
from hermes_tui.units import counted, format_bytes


@dataclass
class KeepCounts(Counts):
    cold_bytes: int = 0


@dataclass(frozen=True)
class CopySessions(Step):
    items: tuple[Item, ...]
    opens_store = False

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.our_folder, sum(item.bytes for item in self.items))]

    async def run(self, writer: Writer) -> None:
        home, outcome = writer.home, writer.outcome
        file = UndoWriter(cold_folder(home.store), Keep.name, home.store, UndoHolds.KEPT_SESSIONS)
        writer.progress.begin("Copying to cold storage", sum(item.rows for item in self.items))
        await writer.copy_out(
            partial(deletion.copy_session, file=file, session_id=item.id) for item in self.items
        )
        await asyncio.to_thread(file.commit)
        outcome.rows = writer.progress.done
        outcome.counts(KeepCounts).cold_bytes = vacuum.file_bytes(file.path) if file.path else 0


@dataclass(frozen=True)
class Keep(Job):
    """Copy sessions to cold storage, and leave them in the store.

    Without ids, those that Hermes's auto-prune will delete within a week. `sessions restore` brings them back.
    """

    name = "keep"
    title = "Keep in cold storage"
    for_all_profiles = True

    names: tuple[str, ...] = session_ids()

    async def propose(self, inspection: Inspection) -> Proposal:
        space = await inspection.space()
        named = [
            Item(s.id, s.label, *space.survey.usage(s.id).total)
            for s in await inspection.store.find(self.names)
        ]
        retention = (
            None
            if named
            else Retention.of(await inspection.workspace.config(), space, ahead=WARNING_DAYS)
        )
        wanted = named or (retention.due if retention and retention.enabled else ())
        kept = {
            (held.session_id, held.rows)
            for held in await asyncio.to_thread(list, whole_sessions(inspection.home))
            if held.state == "kept"
        }
        items = largest_first(item for item in wanted if (item.id, item.rows) not in kept)
        if not items:
            return Proposal("No session needs a copy.", details={"cold_bytes": 0})
        size = (
            f"{counted(len(items), 'session')} ({format_bytes(sum(item.bytes for item in items))})"
        )
        danger = f"Within {WARNING_DAYS} days, Hermes's auto-prune will delete {size} for good."
        return Proposal(
            f"{size} will be copied to cold storage." if named else danger,
            f"Copy {name_or_count([item.label for item in items])} to cold storage?",
            steps=(CopySessions(items),),
            report=lambda outcome: (
                f"Copied {size}. Cold storage grew by {format_bytes(outcome.counts(KeepCounts).cold_bytes)}."
            ),
            rows=sum(item.rows for item in items),
            items=items,
            notes=(
                "The store does not change. `hermes-tui sessions restore ID` brings one back once it is gone.",
            ),
            details={"cold_bytes": 0},
            counts=(KeepCounts(),),
        )
