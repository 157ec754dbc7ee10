"""Remove sessions from every file of ours, for good."""

import asyncio
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from hermes_tui.errors import StoreError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.cold.listing import full_id, list_cold_storage
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.changes.change import SessionCounts
from hermes_tui.store.ours.removing import remove_from_undo_file
from hermes_tui.store.ours.saved_sessions import read_saved_sessions
from hermes_tui.store.restoring.discarding import discard_slimmed, look_at_our_files
from hermes_tui.store.restoring.way_back import is_lost_without
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import sessions
from hermes_tui.units import counted

# What a rescue and a repair set aside are whole stores, which we never change.
_FOLDERS_OF_OLD_STORES = ("damaged", "repairs")


@dataclass(frozen=True)
class RemoveFromOurFiles(Step):
    session_ids: frozenset[str]
    opens_store = False

    async def run(self, writer: Writer) -> None:
        store = writer.home.store
        writer.progress.begin("Discarding")
        before = await asyncio.to_thread(look_at_our_files, store)
        if before.cold_file & self.session_ids:
            await writer.edit_our_files([partial(discard_slimmed, session_ids=self.session_ids)])
        # Oldest first, so that a stopped run does not leave an outdated copy as the newest.
        for path in sorted(before.undo_files, key=lambda path: path.name):
            if before.undo_files[path] & self.session_ids:
                await asyncio.to_thread(remove_from_undo_file, path, self.session_ids)

        after = await asyncio.to_thread(look_at_our_files, store)
        still_held = after.session_ids & self.session_ids
        writer.outcome.counts(SessionCounts).sessions = len(self.session_ids - still_held)
        if still_held:
            what = f"Our files still hold {', '.join(sorted(still_held))}."
            writer.outcome.leave_unfinished(what, "Run the job again.")
        for path in after.unreadable:
            what = f"{path} cannot be read, and may hold some of it."
            writer.outcome.leave_unfinished(what, "Delete that file if you can do without it.")
        writer.outcome.notes += _notes_on_old_stores(writer.home)


@dataclass(frozen=True)
class DiscardSessions(Job):
    name = "discard"
    title = "Discard from cold storage"

    names: tuple[str, ...]

    async def propose(self, inspection: Inspection) -> Proposal:
        held = await asyncio.to_thread(look_at_our_files, inspection.home.store)
        known = held.session_ids
        ids = [full_id(name, known, where="No file of ours holds a") for name in self.names]
        ids = list(dict.fromkeys(ids))
        in_store = await inspection.store.read(sessions.by_id, ids)
        entries = {entry.session_id: entry for entry in await list_cold_storage(inspection.store)}
        items = []
        for session_id in ids:
            if session_id in entries:
                entry = entries[session_id]
                items.append(Item(session_id, entry.title, entry.rows, entry.bytes))
            elif session_id in in_store:
                items.append(Item(session_id, in_store[session_id].label, 0, 0))
            else:
                items.append(Item(session_id, session_id, 0, 0))

        states = {entries[session_id].state for session_id in ids if session_id in entries}
        warnings = []
        if "deleted" in states:
            warnings.append("This is the only copy of what was deleted.")
        elif await _has_messages_that_the_store_lost(ids, inspection.store):
            warnings.append("This is the only copy of messages that the store no longer has.")
        if "slimmed" in states:
            warnings.append("The images and reasoning that a slim took can never be read again.")
        notes = _notes_on_old_stores(inspection.home)
        if in_store:
            notes.append("The store does not change, but earlier jobs on these cannot be undone.")
        return Proposal(
            f"This removes {counted(len(ids), 'session')} from cold storage and from every undo "
            "file, with no undo.",
            f"Discard {name_or_count([item.label for item in items])} for good?",
            steps=(RemoveFromOurFiles(frozenset(ids)),),
            report=partial(_report, are_in_store=bool(in_store)),
            rows=sum(item.rows for item in items),
            items=tuple(items),
            notes=tuple(notes),
            warnings=tuple(warnings),
            details=asdict(SessionCounts(len(ids))),
            counts=(SessionCounts(),),
        )


async def _has_messages_that_the_store_lost(ids: list[str], store: Store) -> bool:
    """A session that is still in the store may have been cleared or rewritten since its copy."""
    saved = await asyncio.to_thread(read_saved_sessions, store.path)
    async with store.connect() as db:
        for session_id in saved.keys() & ids:
            session = saved[session_id]
            try:
                if await db.run(is_lost_without, session, session.copies):
                    return True
            except StoreError:  # a damaged record must not keep it from being discarded
                return True
    return False


def _old_stores(home: Home) -> list[Path]:
    folders = [home.our_folder / name for name in _FOLDERS_OF_OLD_STORES]
    return [folder for folder in folders if folder.is_dir() and any(folder.iterdir())]


def _notes_on_old_stores(home: Home) -> list[str]:
    return [
        f"{folder} has older copies of the store, which are not changed and may hold it."
        for folder in _old_stores(home)
    ]


def _report(outcome: Outcome, *, are_in_store: bool) -> str:
    discarded = counted(outcome.counts(SessionCounts).sessions, "session")
    if outcome.unfinished or outcome.notes:
        return f"Discarded {discarded} from cold storage."
    if are_in_store:
        return f"No file of ours holds any of {discarded} now. The store is as it was."
    return (
        f"Discarded {discarded} for good. Snapshots and backups are not changed, and the store "
        "can have traces until `hermes-tui optimize` has rewritten it."
    )
