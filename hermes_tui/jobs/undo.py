"""Undo: put back what a reclaim, delete or prune took away, but never over what Hermes has done since."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import replace

from hermes_tui.errors import InputError, RefusedError
from hermes_tui.jobs import room, unfinished
from hermes_tui.jobs.base import Job
from hermes_tui.jobs.delete import FILE
from hermes_tui.jobs.reports import Item, Options, Plan, Skip
from hermes_tui.jobs.workspace import Workspace
from hermes_tui.store import copies, deletion, sessions, stubbing
from hermes_tui.store.activity import Activity
from hermes_tui.store.link import Connection
from hermes_tui.store.rows import Raw
from hermes_tui.store.shape import Layout
from hermes_tui.store.undo_file import Entry, UndoInfo, UndoReader, list_undo_files
from hermes_tui.units import counted, format_time

_RESTORERS = {
    copies.KIND: (copies.restore, "the row that they copied has changed or is gone"),
    stubbing.STUB: (stubbing.restore_stub, "Hermes has since compacted or changed them"),
    stubbing.REARM: (stubbing.restore_rearm, ""),
    deletion.PART: (deletion.restore_part, "the session has been cleared or rewritten since"),
}
_ID_TAKEN = "another session has its id now"


def undo_files(workspace: Workspace) -> list[UndoInfo]:
    return list_undo_files(workspace.home.undo_folder, workspace.home.store)


def find_undo_file(workspace: Workspace, name: str) -> UndoInfo:
    """By name, file name or unique prefix; looked up in the list, so that a name is never used as a path."""
    found = [info for info in undo_files(workspace) if name and info.path.name.startswith(name)]
    found = [info for info in found if name in (info.name, info.path.name)] or found
    if len(found) != 1:
        problem = "Several undo files start with" if found else "There is no undo file"
        raise InputError(f"{problem} {name!r}.", "`hermes-tui undo --list` shows their names.")
    return found[0]


class Undo(Job):
    name = "undo"
    title = "Undo"

    def __init__(self, workspace: Workspace, name: str | None = None, options: Options | None = None) -> None:
        super().__init__(workspace, replace(options or Options(), undo=False))
        self._name = name
        self._waiting: deque[Entry] = deque()
        self._passed_over: Counter[tuple[str, str]] = Counter()
        self._postponed: set[str] = set()
        self._taken: set[str] = set()

    async def _plan(self) -> Plan:
        if self._name is None:
            files = await asyncio.to_thread(undo_files, self.workspace)
            info = next((info for info in files if (info.records or info.problem) and not info.undone), None)
        else:
            info = await asyncio.to_thread(find_undo_file, self.workspace, self._name)
        if info and info.problem:
            raise RefusedError(info.problem)
        if info is None or not info.records:
            return Plan("Nothing to undo.")
        self._info, self._reader = info, await asyncio.to_thread(UndoReader, info.path)
        index = self._reader.index
        rows, sizes = Counter[str](), Counter[str]()
        for entry in (entry for entry in index if entry.kind not in (deletion.PROMPT, FILE)):
            rows[entry.key] += entry.rows
            sizes[entry.key] += entry.bytes
        present = await self.store.read(sessions.by_id, list(rows))
        activity = await self.store.read(self.activity)
        skipped = [Skip(s.id, why) for s in present.values() if (why := self._busy(activity, s.id, s))]
        self._postponed = {skip.session_id for skip in skipped}
        # Backwards, except that files come last: they return only with their session.
        self._waiting = deque(sorted(index, key=lambda entry: (entry.kind == FILE, -entry.id)))
        self._prompts = {entry.key: entry for entry in index if entry.kind == deletion.PROMPT}
        items = [
            Item(key, present[key].label if key in present else key, count, sizes[key])
            for key, count in rows.most_common()
            if key not in self._postponed
        ]
        total = sum(item.rows for item in items)
        indexed = 5 if (await self.store.shape()).layout is Layout.INLINE else 2  # file bytes per byte of a row
        grows = sum(item.bytes for item in items) * indexed
        needs = self.needs([(self.store.path.resolve().parent, grows)])
        return Plan(
            f"The {info.job} of {format_time(info.created)} changed {counted(total, 'row')} in "
            f"{counted(len(items), 'session')}. They come back under their own ids.",
            f"Undo {info.name}?",
            rows=total,
            frees=-grows,
            items=tuple(items),
            skipped=tuple(skipped),
            notes=("A row that Hermes has changed since then is left as it is, and reported.",),
            warnings=("This file has been undone before; rows that are back are passed over.",) if info.undone else (),
            needs=needs,
            blockers=room.blockers(needs),
            details={"undo_name": info.name},
        )

    def _busy(self, activity: Activity, session_id: str, session: sessions.Session | None) -> str | None:
        # A session that this job is bringing back may well be an open one; Hermes cannot be holding it.
        return activity.reason(session) if session and self._info.job != "delete" else activity.busy.get(session_id)

    async def _run(self) -> None:
        async with self.writing() as link:
            self.progress.begin("Checking the undo file", len(self._waiting))
            for entry in list(self._waiting):  # damage must show before the first row is written
                await asyncio.to_thread(self._reader.verify, entry)
                self.progress.done += 1
            if self._info.job == "delete":
                unfinished.forget(self.home)
                await link.run(deletion.allow_dangling)
            self.progress.begin("Restoring", len(self._waiting))
            await self.repeat(link, self._restore_some)
            self.skipped += [
                Skip(key, f"{counted(n, 'row')} not restored: {why}") for (key, why), n in self._passed_over.items()
            ]
            if self._postponed:
                self.notes.append("Run undo again when the skipped sessions are no longer in use.")
            else:
                await asyncio.to_thread(self._reader.mark_undone)

    def _restore_some(self, conn: Connection) -> bool:
        restored = 0
        with self.chunk(conn) as deadline:
            activity = self.activity(conn)
            while self._waiting and time.monotonic() < deadline:
                entry = self._waiting.popleft()
                self.progress.done += 1
                if entry.kind == FILE:
                    self._restore_file(conn, entry)
                elif entry.kind != deletion.PROMPT and entry.key not in self._postponed:
                    restored += self._restore(conn, entry, activity)
        self.rows += restored
        return bool(self._waiting)

    def _restore(self, conn: Connection, entry: Entry, activity: Activity) -> int:
        if reason := self._busy(activity, entry.key, sessions.by_id(conn, [entry.key]).get(entry.key)):
            self._postponed.add(entry.key)
            self.skipped.append(Skip(entry.key, reason))
            return 0
        record = self._reader.record(entry)
        if (
            entry.kind == deletion.SESSION
            and (count := deletion.restore_session(conn, record, self._prompt)) is not None
        ):
            return count
        if entry.kind == deletion.SESSION or entry.key in self._taken:
            self._taken.add(entry.key)
            self._passed_over[entry.key, _ID_TAKEN] += entry.rows
            return 0
        restore, why = _RESTORERS[entry.kind]
        restored, passed_over = restore(conn, record)
        if passed_over:
            self._passed_over[entry.key, why] += passed_over
        return restored

    def _prompt(self, digest: str) -> list[Raw]:
        return self._reader.record(self._prompts[digest]).rows if digest in self._prompts else []

    def _restore_file(self, conn: Connection, entry: Entry) -> None:
        session_id, _, name = entry.key.rpartition("/")
        path = self.home.transcripts / name
        wanted = session_id not in self._taken and sessions.by_id(conn, [session_id])
        if wanted and path.name == name and not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft = path.with_name(f".{name}.restoring")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(self._reader.pieces(entry))
            draft.replace(path)

    def _done(self) -> str:
        return f"Restored {counted(self.rows, 'row')}."
