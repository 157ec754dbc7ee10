"""The steps in which we delete sessions ourselves, and the note that lets a rerun finish them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hermes_tui.jobs.engine.guard import Guard
from hermes_tui.jobs.engine.steps import Step
from hermes_tui.jobs.engine.writer import Edit, Writer
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.sessions.open_sessions import OpenSessions
from hermes_tui.store.deleting import deletion
from hermes_tui.store.deleting.deletion import DeleteCounts
from hermes_tui.store.sqlite.vacuum import change_mark
from hermes_tui.store.tables.sessions import Session


@dataclass(frozen=True)
class RememberUnfinished(Step):
    key: list[object]  # what tells this delete from others, when it is run again
    ids: Sequence[str]
    deletes_from = ("messages", "sessions")  # whether we do or Hermes does

    async def run(self, writer: Writer) -> None:
        unfinished.remember(writer.home, self.key, list(self.ids))


@dataclass(frozen=True)
class DeleteSessions(Step):
    conversations: Sequence[Sequence[Session]]  # all of one stays if Hermes takes up any part
    open_sessions: OpenSessions
    files: Mapping[str, list[Path]]  # by session
    gone_earlier: frozenset[str]  # deleted by an interrupted run, whose undo file has their files
    work: int

    async def run(self, writer: Writer) -> None:
        as_packed = {path: change_mark(path) for paths in self.files.values() for path in paths}
        ids = [session.id for parts in self.conversations for session in parts]
        writer.progress.begin("Packing transcript files", len(as_packed))
        for session_id in ids:
            for path in self.files.get(session_id, []):
                with suppress(FileNotFoundError):
                    await writer.save_file(f"{session_id}/{path.name}", path)
                writer.progress.done += 1

        writer.progress.begin("Deleting", self.work)
        has_undo = writer.undo_files[-1].enabled
        guards = map(self.open_sessions.guard, self.conversations)
        await writer.apply(_edit(guard, has_undo=has_undo) for guard in guards)

        for session_id in (*self.gone_earlier, *writer.outcome.counts(DeleteCounts).deleted):
            for path in self.files.get(session_id, []):
                # A file that has changed since holds something that the undo file lacks.
                if change_mark(path) == as_packed[path]:
                    path.unlink(missing_ok=True)


def _edit(guard: Guard, *, has_undo: bool) -> Edit:
    # From the bottom up, because a rerun finds delegates only through their parent.
    changes = partial(deletion.delete_sessions, ids=guard.session_ids[::-1])
    if_cut_short = "left partly deleted ({})"
    if has_undo:
        if_cut_short += "; undo puts the rest back"
    return Edit(changes, guard, whole=True, if_cut_short=if_cut_short)


@dataclass(frozen=True)
class ForgetUnfinished(Step):
    notes: Sequence[str] = ()  # for the receipt

    async def run(self, writer: Writer) -> None:
        if not writer.outcome.unfinished:
            unfinished.forget(writer.home)
        writer.outcome.notes += self.notes
