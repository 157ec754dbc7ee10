"""Have Hermes's own command delete the sessions that a current Hermes guards.

Its delete also settles its records of their turns, in ways that differ between its versions. So we
save each conversation, call that command, and look at what went.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home.files import open_sessions, transcripts_by_session
from hermes_tui.home.hermes_command import HermesCommand
from hermes_tui.home.locate import Home
from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Writer
from hermes_tui.store.changes.change import Change, Skip
from hermes_tui.store.deleting import deletion, guarded
from hermes_tui.store.deleting.deletion import DeleteCounts
from hermes_tui.store.session_db import Store
from hermes_tui.store.sqlite.vacuum import change_mark
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.tables.signature import Signature, signature
from hermes_tui.units import counted

_MOST_FAILURES_IN_A_ROW = 3


def command_for(home: Home, session_id: str) -> HermesCommand:
    if session_id.startswith("-"):
        return HermesCommand(home, ("sessions", "delete", "--yes", "--", session_id))
    return HermesCommand(home, ("sessions", "delete", session_id, "--yes"))


def why_impossible(home: Home) -> str | None:
    try:
        command_for(home, "ID").check_possible()
    except RefusedError as refusal:
        return refusal.message
    return None


@dataclass(frozen=True)
class LeaveToTheUser(Step):
    """Where we cannot call Hermes's command, the job fails with the command to run."""

    session_ids: tuple[str, ...]
    why: str
    opens_store = False

    @property
    def sentence(self) -> str:
        return f"Only Hermes can delete {counted(len(self.session_ids), 'session')}. {self.why}"

    async def run(self, writer: Writer) -> None:
        first = self.session_ids[0]
        advice = (
            f"Run this again where Hermes is installed, or run `{command_for(writer.home, first)}`"
        )
        if len(self.session_ids) > 1:
            advice += ", and the same for the others"
        no_undo = "That has no undo, but `hermes-tui keep ID` saves a copy first."
        writer.outcome.leave_unfinished(self.sentence, f"{advice}. {no_undo}")


class _Transcript(NamedTuple):
    session_id: str
    path: Path
    mark: tuple[int, ...]


class _State(NamedTuple):
    objection: str | None
    rows: dict[str, Signature]  # of those parts that are in the store
    transcripts: list[_Transcript]


@dataclass(frozen=True)
class HandToHermes(Step):
    conversations: tuple[Guard, ...]  # the sessions of each are from the top down
    opens_store = False
    calls_hermes = True

    async def run(self, writer: Writer) -> None:
        writer.progress.begin("Having Hermes delete", len(self.conversations))
        failures = []
        failures_in_a_row = 0
        for number, guard in enumerate(self.conversations, 1):
            try:
                await self._hand_over(writer, guard)
                failures_in_a_row = 0
            except _NotDeletedError as error:
                failures.append(error.message)
                failures_in_a_row += 1
                writer.outcome.skipped.append(
                    Skip(guard.session_ids[0], "Hermes did not delete it")
                )
            writer.progress.done = number
            if failures_in_a_row == _MOST_FAILURES_IN_A_ROW:
                break
        if failures:
            left = len(failures) + len(self.conversations) - writer.progress.done
            writer.outcome.leave_unfinished(
                f"Hermes has not deleted {counted(left, 'conversation')}: {failures[0]}",
                "Once that command works, run this job again.",
            )

    async def _hand_over(self, writer: Writer, guard: Guard) -> None:
        store = Store(writer.home.store)
        before = await _read_state(store, writer, guard)
        objection = before.objection
        if objection is None:
            await self._save(writer, before)
            if await _read_state(store, writer, guard) != before:
                objection = "Hermes wrote to it meanwhile"
        if objection is not None:
            writer.outcome.skipped.append(Skip(guard.session_ids[0], objection))
            return

        ids_before = await store.read(sessions.all_ids)
        try:
            await _call_hermes(store, writer.home, list(before.rows))
        finally:
            gone = ids_before - await store.read(sessions.all_ids)
            deleted = [session_id for session_id in before.rows if session_id in gone]
            rows = sum(before.rows[session_id].rows for session_id in deleted)
            writer.outcome.add(Change(rows, DeleteCounts(len(deleted), deleted)))
        for transcript in before.transcripts:
            if change_mark(transcript.path) == transcript.mark:
                transcript.path.unlink(missing_ok=True)
        unsaved = sorted(gone - before.rows.keys())
        if unsaved:
            raise HermesTuiError(
                f"While Hermes deleted {guard.session_ids[0]}, {counted(len(unsaved), 'session')} "
                f"that we had not saved went too: {', '.join(unsaved[:5])}. The job was stopped.",
                "If Hermes has a snapshot of them, `hermes-tui import` brings them back from it.",
            )

    async def _save(self, writer: Writer, state: _State) -> None:
        undo = writer.undo_files[-1]
        if not undo.enabled:
            return
        for session_id, path, _ in state.transcripts:
            with suppress(FileNotFoundError):
                await asyncio.to_thread(undo.add_file, f"{session_id}/{path.name}", path)
        ids = reversed(state.rows)
        await writer.edit_our_files(
            partial(deletion.copy_session, file=undo, session_id=session_id) for session_id in ids
        )
        await asyncio.to_thread(undo.commit)


class _NotDeletedError(HermesTuiError):
    pass


async def _read_state(store: Store, writer: Writer, guard: Guard) -> _State:
    registered = open_sessions(writer.home)
    async with store.connect() as db:
        in_use = await db.run(InUse.read, registered, store_is_held=not writer.alone)
        objection = await db.run(guard.objection, in_use, written_to=set())
        if objection is None and await db.run(guarded.would_take_more, guard.session_ids):
            objection = "Hermes changed it after the preview"
        present = await db.run(sessions.by_id, guard.session_ids)
        ids = [session_id for session_id in guard.session_ids if session_id in present]
        rows = {each: await db.run(signature, each) for each in ids}
        all_ids = await db.run(sessions.all_ids)
    transcripts = await asyncio.to_thread(_transcripts_of, writer.home, ids, all_ids)
    return _State(objection, rows, transcripts)


def _transcripts_of(home: Home, ids: Sequence[str], all_ids: set[str]) -> list[_Transcript]:
    """As they are now: Hermes's delete also takes those that are newer than the preview."""
    by_session = transcripts_by_session(home, all_ids)
    return [
        _Transcript(session_id, path, change_mark(path))
        for session_id in ids
        for path in by_session.get(session_id, [])
    ]


async def _call_hermes(store: Store, home: Home, ids: Sequence[str]) -> None:
    """Some versions take a whole conversation at once, and others one part with its delegates."""
    for session_id in ids:
        # Hermes would take an id that is gone for the beginning of another.
        if not await store.read(sessions.by_id, [session_id]):
            continue
        command = command_for(home, session_id)
        try:
            await asyncio.to_thread(command.run)
        except HermesTuiError as error:
            raise _NotDeletedError(error.message) from error
        if await store.read(sessions.by_id, [session_id]):
            raise _NotDeletedError(f"`{command}` ended well, but the session is still there.")
