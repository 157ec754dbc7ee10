"""Remove the second of two live rows that were written a moment apart."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, no_vacuum_flag, session_ids
from hermes_tui.jobs.engine.proposal import Item, Proposal, largest_first
from hermes_tui.jobs.engine.steps import EditMessages, ReturnSpace
from hermes_tui.jobs.engine.writer import Edit
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.copies import doubles
from hermes_tui.store.ours.undo_file import UndoReader, list_undo_files
from hermes_tui.units import counted, format_bytes

_CHANGES_CONTEXT = "This changes what the model is sent when one of these sessions is resumed."
_UNDO_BYTES_PER_ROW = 300  # beside its text, which packs to about half


@dataclass(frozen=True)
class Undouble(Job):
    """Remove live messages that Hermes wrote twice. The model is then sent each once."""

    name = "undouble"
    title = "Undouble"

    names: tuple[str, ...] = session_ids()
    no_vacuum: bool = no_vacuum_flag()

    async def propose(self, inspection: Inspection) -> Proposal:
        space = await inspection.space()
        in_use = await inspection.in_use()
        sessions = await inspection.store.find(self.names) or space.sessions
        live_rows = {session.id: space.survey.usage(session.id).live_rows for session in sessions}
        begun = await asyncio.to_thread(_undoubled_before, inspection.home)
        async with inspection.store.connect() as db:
            doubled = await doubles.find_doubles(db, live_rows, begun)

        items, skipped, edits = [], [], []
        for session in sessions:
            if session.id not in doubled:
                continue
            ids = {double.id for double in doubled[session.id]}
            size = sum(double.bytes for double in doubled[session.id])
            reason = in_use.reason(session)
            if reason:
                skipped.append(Skip(session.id, reason, size))
                continue
            items.append(Item(session.id, session.label, len(ids), size))
            changes = partial(doubles.remove, session_id=session.id, ids=ids)
            edits.append(Edit(changes, Guard.as_previewed([session]), whole=True))
        if not items:
            return Proposal("No doubled messages can be removed.", skipped=tuple(skipped))

        rows = sum(item.rows for item in items)
        size = sum(item.bytes for item in items)
        size_after, gain = await space.estimate(without=space.with_index_entries(size))
        return Proposal(
            f"Removing {counted(rows, 'live row')} that Hermes wrote twice, in "
            f"{counted(len(items), 'session')}, frees about {format_bytes(gain)}.",
            f"Remove {counted(rows, 'doubled row')}?",
            steps=(
                EditMessages("Removing doubles", tuple(edits), rows),
                ReturnSpace(size_after, self.no_vacuum),
            ),
            report=lambda outcome: f"Removed {counted(outcome.rows, 'doubled row')}.",
            rows=rows,
            gain=gain,
            undo_bytes=size // 2 + _UNDO_BYTES_PER_ROW * rows,
            items=largest_first(items),
            skipped=tuple(skipped),
            warnings=(_CHANGES_CONTEXT,),
        )


def _undoubled_before(home: Home) -> set[str]:
    """The sessions that an earlier run took rows from. It may have been stopped partway."""
    sessions: set[str] = set()
    for info in list_undo_files(home.undo_folder, home.store):
        if info.job == Undouble.name and not info.undone:
            with suppress(StoreError):
                sessions.update(UndoReader(info.path).by_session)
    return sessions
