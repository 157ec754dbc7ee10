"""Restore: bring single sessions back, without undoing the rest of the job that took them."""

import asyncio
from dataclasses import dataclass
from functools import partial

from hermes_tui.errors import RefusedError
from hermes_tui.home.locate import Home
from hermes_tui.jobs.cold.listing import full_id
from hermes_tui.jobs.engine.inspection import Inspection
from hermes_tui.jobs.engine.job import Job, session_ids
from hermes_tui.jobs.engine.outcome import Outcome
from hermes_tui.jobs.engine.proposal import Item, Proposal, name_or_count
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.jobs.undo.putting_back import (
    Restoration,
    how_to_unpack,
    missing_files,
    stranded_skip,
)
from hermes_tui.store.changes.change import SessionCounts
from hermes_tui.store.ours.saved_sessions import SavedSession, read_saved_sessions
from hermes_tui.store.restoring.way_back import WayBack, find_ways_back
from hermes_tui.store.session_db import Store
from hermes_tui.store.slimming import putting_back
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import WhileOpen
from hermes_tui.units import counted

_ONCE_FREE = "Stop Hermes, and then restore it again."


@dataclass(frozen=True)
class CompareSlimmed(Step):
    session_ids: tuple[str, ...]
    busy_ids: tuple[str, ...]  # those that the plan had to leave out
    sessions: int  # that are restored, if this last step finds nothing amiss either

    async def run(self, writer: Writer) -> None:
        for session_id in self.busy_ids:
            writer.outcome.leave_unfinished(f"{session_id} is in use.", _ONCE_FREE)
        async with Store(writer.home.store).cold() as slimmed:
            for session_id in self.session_ids:
                if await writer.read(putting_back.find_missing, slimmed, session_id):
                    what = f"{session_id} still lacks some of what a slim took."
                    writer.outcome.leave_unfinished(what, _ONCE_FREE)
        if not writer.outcome.unfinished:
            writer.outcome.counts(SessionCounts).sessions = self.sessions


@dataclass(frozen=True)
class Restore(Job):
    """Bring sessions back from cold storage, whether they were slimmed or deleted.

    `hermes-tui cold` lists them.
    """

    name = "restore"
    title = "Restore"

    names: tuple[str, ...] = session_ids(required=True)

    async def propose(self, inspection: Inspection) -> Proposal:
        saved = await asyncio.to_thread(read_saved_sessions, inspection.home.store)
        ids = await self._ids(inspection, saved)
        restoration = await Restoration.begin(inspection, ids)
        wanted = [saved[session_id] for session_id in ids if session_id in saved]
        ways = await inspection.store.read(find_ways_back, wanted)
        for way in ways:
            _add_session(restoration, way, inspection.home)
        await restoration.add_links(inspection)
        ids_in_store = {session_id: session_id for session_id in ids}
        ids_in_store |= {way.saved.id: way.session_id for way in ways}
        slimmed_ids = await _add_slimmed_values(restoration, inspection, ids_in_store)

        stranded = [way for way in restoration.ways if way.stranded]
        skipped = (*restoration.busy, *map(stranded_skip, stranded))
        notes = [note for way in ways for note in _notes_on(way)]
        if not restoration.items:
            blockers = [RefusedError(_does_not_fit(way), how_to_unpack(way)) for way in stranded]
            for skip in restoration.busy:
                message = f"{skip.session_id} cannot be restored now ({skip.reason})."
                blockers.append(RefusedError(message, _ONCE_FREE))
            return Proposal(
                "Nothing to restore.", skipped=skipped, notes=tuple(notes), blockers=tuple(blockers)
            )

        if any(way.adds_session for way in ways):
            notes.append("Hermes's auto-delete may take an old session again. Pin it to keep it.")
        items = restoration.items
        growth = await restoration.growth(inspection)
        busy_ids = tuple(skip.session_id for skip in restoration.busy)
        session_count = len({item.id for item in items})
        compare = CompareSlimmed(slimmed_ids, busy_ids, session_count)
        return Proposal(
            f"This brings back {counted(restoration.rows, 'row')} "
            f"in {counted(session_count, 'session')}.",
            f"Restore {name_or_count([item.label for item in items])}?",
            steps=(*restoration.steps(growth), compare),
            report=_report,
            rows=restoration.rows,
            gain=-growth.expected,
            items=tuple(items),
            skipped=skipped,
            notes=tuple(notes),
        )

    async def _ids(self, inspection: Inspection, saved: dict[str, SavedSession]) -> list[str]:
        ids = []
        for name in self.names:
            in_store = await inspection.store.read(sessions.starting_with, name, 3)
            if not in_store and name not in saved:
                await _refuse_leftover(inspection.store, name)
            known = {*saved, *(session.id for session in in_store)}
            ids.append(full_id(name, known, where="Neither the store nor cold storage has a"))
        return list(dict.fromkeys(ids))


async def _refuse_leftover(store: Store, session_id: str) -> None:
    async with store.cold() as slimmed:
        if slimmed.file.path.exists() and slimmed.file.has_session(session_id):
            raise RefusedError(
                f"Cold storage has only what a slim took from {session_id}, and not its messages.",
                "If a backup has the session, `hermes-tui import PATH` brings it back.",
            )


def _add_session(restoration: Restoration, way: WayBack, home: Home) -> None:
    if way.has_work or _lacks_messages(way):
        if restoration.is_free(way.session_id, WhileOpen.BETWEEN_TURNS):
            restoration.add_session(way)
    elif not way.stranded and missing_files(home, way.saved.transcript_files()):
        # They come back last, so a restore that was stopped may have left only them.
        restoration.add_session(way)
        restoration.items.append(Item(way.saved.id, way.saved.label, 0, 0))


async def _add_slimmed_values(
    restoration: Restoration, inspection: Inspection, ids_in_store: dict[str, str]
) -> tuple[str, ...]:
    """Returns the sessions that get some. `ids_in_store` is by the id under which each was held."""
    coming_back = {way.session_id for way in restoration.ways if way.has_work}
    busy = {skip.session_id for skip in restoration.busy}
    slimmed_ids = []
    async with inspection.store.cold() as slimmed:
        for former_id, session_id in ids_in_store.items():
            if session_id in coming_back:
                # Its rows can be looked at only once they are back.
                if not slimmed.file.path.exists():
                    continue
                while_open = WhileOpen.ALWAYS
            else:
                missing = await inspection.store.read(
                    putting_back.find_missing, slimmed, session_id
                )
                while_open = WhileOpen.BETWEEN_TURNS
                if not missing or session_id in busy:
                    continue
                if not restoration.is_free(session_id, while_open):
                    continue
                session = restoration.present.get(session_id)
                label = session.label if session else session_id
                restoration.items.append(Item(session_id, label, missing.rows, missing.bytes))
            changes = partial(
                putting_back.put_all_back,
                session_id=session_id,
                former_id=former_id,
                counts_rows=session_id not in coming_back,
            )
            restoration.add_edit(session_id, changes, while_open)
            slimmed_ids.append(session_id)
    return tuple(slimmed_ids)


def _lacks_messages(way: WayBack) -> bool:
    """A copy that Hermes has since moved on from is no sign of a loss. What a delete took is."""
    return way.stranded > 0 and (not way.is_outdated or way.saved.main.file.is_last_copy)


def _does_not_fit(way: WayBack) -> str:
    lacking = counted(way.stranded, "saved message")
    return f"{way.saved.id} lacks {lacking}, but it has been rewritten since they were saved."


def _notes_on(way: WayBack) -> list[str]:
    notes = []
    if way.stranded and not _lacks_messages(way):
        notes.append(f"{_does_not_fit(way)} {how_to_unpack(way)}")
    used = {record.reader.path for record in (*way.records, *way.saved.records)}
    for copy in way.saved.copies:
        if copy.file.is_last_copy and not copy.has_session_row and copy.file.path not in used:
            command = f"hermes-tui undo {copy.file.name} --into NEW_FOLDER"
            notes.append(f"A stopped delete took other rows of it. `{command}` unpacks those.")
    return notes


def _report(outcome: Outcome) -> str:
    rows = counted(outcome.rows, "row")
    restored = outcome.counts(SessionCounts).sessions
    if not restored:  # it was stopped before the comparison, or failed that
        return f"Put {rows} back."
    return f"Restored {counted(restored, 'session')}, with {rows}."
