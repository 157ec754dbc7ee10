"""Remove the second of two live rows that were written a moment apart."""

from dataclasses import dataclass
from functools import partial

from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, no_vacuum_flag, session_ids
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first
from hermes_tui.jobs.engine.steps import EditMessages, ReturnSpace
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.copies import doubles
from hermes_tui.units import counted, format_bytes


@dataclass(frozen=True)
class Undouble(Job):
    """Remove live messages that Hermes wrote twice. The model is then sent each once."""

    name = "undouble"
    title = "Undouble"

    names: tuple[str, ...] = session_ids()
    no_vacuum: bool = no_vacuum_flag()

    async def propose(self, inspection: Inspection) -> Proposal:
        space, in_use = await inspection.space(), await inspection.in_use()
        chosen = {
            session.id: session
            for session in await inspection.store.find(self.names) or space.sessions
        }
        async with inspection.store.connect() as db:
            doubled = await doubles.find_doubles(
                db, {i: space.survey.usage(i).live_rows for i in chosen}
            )
        items, skipped, edits = [], [], []
        for session_id, rows in doubled.items():
            session, size = chosen[session_id], sum(size for _, size in rows)
            if reason := in_use.reason(session):
                skipped.append(Skip(session_id, reason, size))
                continue
            items.append(Item(session_id, session.label, len(rows), size))
            changes = partial(
                doubles.remove, session_id=session_id, ids=sorted(row_id for row_id, _ in rows)
            )
            edits.append(Edit(changes, Guard.as_previewed([session]), whole=True))
        if not items:
            return Proposal("No doubled messages can be removed.", skipped=tuple(skipped))
        count, size = sum(item.rows for item in items), sum(item.bytes for item in items)
        size_after, gain = await space.estimate(without=space.with_index_entries(size))
        return Proposal(
            f"{counted(count, 'live row')} in {counted(len(items), 'session')} repeat a row that was written a moment "
            f"before. Removing them frees about {format_bytes(gain)}.",
            f"Remove {counted(count, 'doubled row')}?",
            steps=(
                EditMessages("Removing doubles", tuple(edits), count),
                ReturnSpace(size_after, self.no_vacuum),
            ),
            report=lambda outcome: f"Removed {counted(outcome.rows, 'doubled row')}.",
            rows=count,
            gain=gain,
            undo_bytes=size // 2 + 300 * count,
            items=largest_first(items),
            skipped=tuple(skipped),
            warnings=(
                "This changes what the model is sent when one of these sessions is resumed.",
            ),
        )
