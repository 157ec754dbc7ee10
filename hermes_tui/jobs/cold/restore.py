"""Restore: bring single sessions back, without undoing the rest of the job that took them."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.errors import InputError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.cold.holdings import Holding, whole_sessions
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, session_ids
from hermes_tui.jobs.engine.proposal import Item, Proposal, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.undo.undo_files import restore_files
from hermes_tui.store.changes.change import Skip
from hermes_tui.store.changes.restoring import RestoreCounts, restore_records
from hermes_tui.store.deleting import deletion, undeletion
from hermes_tui.store.indexes import merging
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.ours.undo_file import UndoReader
from hermes_tui.store.slimming import thawing
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.units import counted

_HANDLERS = {deletion.SESSION: undeletion.restore_session, deletion.PART: undeletion.restore_part}
_GROWTH = 2  # bytes of the file for each byte of a row, with its index entries


@dataclass(frozen=True)
class BringBack(Step):
    deleted: tuple[tuple[str, UndoReader], ...]
    slimmed: tuple[str, ...]
    growth: int

    def disk_needed(self, home: Home) -> list[tuple[Path, int]]:
        return [(home.store.resolve().parent, self.growth)]

    async def run(self, writer: Writer) -> None:
        writer.progress.begin("Restoring")
        for session_id, reader in self.deleted:  # damage must show before the first row is written
            for entry in reader.by_session[session_id]:
                await asyncio.to_thread(reader.verify, entry)
        await writer.allow_dangling_references()
        await writer.apply([Edit(merging.seal_deletions)])
        for session_id, reader in self.deleted:
            changes = partial(
                restore_records,
                reader=reader,
                entries=reader.by_session[session_id],
                handlers=_HANDLERS,
            )
            await writer.apply([Edit(changes, Guard((session_id,), WhileOpen.ALWAYS))])
            if session_id not in writer.outcome.counts(RestoreCounts).obstructed:
                await asyncio.to_thread(restore_files, writer.home, reader, {session_id})
        guards = {
            session_id: Guard((session_id,), WhileOpen.BETWEEN_TURNS) for session_id in self.slimmed
        }
        await writer.apply(
            Edit(partial(thawing.put_all_back, session_id=i), guard) for i, guard in guards.items()
        )


@dataclass(frozen=True)
class Restore(Job):
    """Bring sessions back from cold storage, whether they were slimmed or deleted.

    `hermes-tui sessions cold` lists them.
    """

    name = "restore"
    title = "Restore"

    names: tuple[str, ...] = session_ids(required=True)

    async def propose(self, inspection: Inspection) -> Proposal:
        copies = {
            held.session_id: held
            for held in reversed(await asyncio.to_thread(list, whole_sessions(inspection.home)))
        }
        ids = list(dict.fromkeys([await _full_id(name, copies, inspection) for name in self.names]))
        present, in_use = (
            await inspection.store.read(sessions.by_id, ids),
            await inspection.in_use(),
        )
        deleted, slimmed, items, skipped = [], [], [], []
        with closing(ColdStorage(inspection.home.store)) as cold:
            ever_slimmed = (
                {session.id for session in cold.sessions()} if cold.path.exists() else set()
            )
            for session_id in ids:
                session, held = present.get(session_id), copies.get(session_id)
                if session and (reason := in_use.reason(session, WhileOpen.BETWEEN_TURNS)):
                    skipped.append(Skip(session_id, reason))
                    continue
                # With fewer rows than its copy, it may be from a restore that was stopped.
                is_partial = (
                    held
                    and session
                    and await inspection.store.read(sessions.row_count, session_id) < held.rows
                )
                if held and (not session or (is_partial and held.state == "deleted")):
                    reader = UndoReader(held.file)
                    deleted.append((session_id, reader))
                    slimmed += [session_id] * (session_id in ever_slimmed)
                    items.append(
                        Item(
                            session_id,
                            held.title,
                            held.rows,
                            sum(e.bytes for e in reader.by_session[session_id]),
                        )
                    )
                elif session and (
                    away := await inspection.store.read(thawing.find_away, cold, session_id)
                ):
                    slimmed.append(session_id)
                    items.append(
                        Item(
                            session_id,
                            session.label,
                            len({*away.reasoning, *away.images}),
                            away.bytes,
                        )
                    )
        if not items:
            return Proposal("Nothing to restore.", skipped=tuple(skipped))
        rows = sum(item.rows for item in items)
        growth = _GROWTH * sum(item.bytes for item in items)
        return Proposal(
            f"{counted(rows, 'row')} in {counted(len(items), 'session')} come back as they were.",
            f"Restore {name_or_count([item.label for item in items])}?",
            steps=(BringBack(tuple(deleted), tuple(slimmed), growth),),
            report=lambda outcome: (
                f"Restored {counted(len(items), 'session')}, with {counted(outcome.rows, 'row')}."
            ),
            rows=rows,
            gain=-growth,
            items=tuple(items),
            skipped=tuple(skipped),
            notes=("An old session can be due for Hermes's auto-prune again. Pin it to keep it.",)
            * bool(deleted),
        )


async def _full_id(name: str, copies: dict[str, Holding], inspection: Inspection) -> str:
    in_store = [
        session.id for session in await inspection.store.read(sessions.starting_with, name, 3)
    ]
    matches = {known for known in (*in_store, *copies) if name and known.startswith(name)}
    if name in matches or len(matches) == 1:
        return name if name in matches else matches.pop()
    problem = (
        "Several sessions start with"
        if matches
        else "Neither the store nor cold storage has a session"
    )
    raise InputError(f"{problem} {name!r}.", "`hermes-tui sessions cold` shows the ids.")
