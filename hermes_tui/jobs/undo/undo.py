"""Undo: put back what a reclaim, delete or prune took away, but never over what Hermes has done since."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import replace

from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Skip
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.sessions.delete import FILE
from hermes_tui.jobs.undo.undo_files import find_undo_file, open_undo_file, restore_file, undo_files, way_out
from hermes_tui.store.copies import removal
from hermes_tui.store.deleting import deletion, undeletion
from hermes_tui.store.features import Layout
from hermes_tui.store.indexes import fts
from hermes_tui.store.pruning import stubbing
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.undo_file import PROMPT, Entry, UndoInfo
from hermes_tui.units import counted, format_time
from hermes_tui.workspace import Workspace

_RESTORERS = {
    removal.KIND: (removal.restore, "the row that they copied has changed or is gone"),
    stubbing.STUB: (stubbing.restore_stub, "Hermes has since compacted or changed them"),
    stubbing.REARM: (stubbing.restore_rearm, ""),
}


class Undo(Job):
    name = "undo"
    title = "Undo"

    def __init__(self, workspace: Workspace, name: str | None = None, options: Options | None = None) -> None:
        super().__init__(workspace, replace(options or Options(), undo=False))
        self._name = name
        self._waiting: deque[Entry] = deque()
        self._passed_over: Counter[tuple[str, str]] = Counter()
        self._postponed: set[str] = set()
        self._in_the_way: dict[str, str] = {}

    async def _plan(self) -> Plan:
        self._files = await asyncio.to_thread(undo_files, self.workspace)
        if self._name is None:
            info = next((info for info in self._files if (info.records or info.problem) and not info.undone), None)
        else:
            info = await asyncio.to_thread(find_undo_file, self.workspace, self._name)
        if info is None or not (info.records or info.problem):
            self.notes = [_try_again(file) for file in self._files if file.is_last_copy and file.undone]
            return Plan("Nothing to undo.", notes=tuple(self.notes))
        self._info, self._reader = info, await asyncio.to_thread(open_undo_file, info)
        self._undeleter = undeletion.Undeleter(self._reader.prompt)
        index = self._reader.index
        rows, sizes = Counter[str](), Counter[str]()
        for entry in (entry for entry in index if entry.kind not in (PROMPT, FILE)):
            rows[entry.key] += entry.rows
            sizes[entry.key] += entry.bytes
        present = await self.store.read(sessions.by_id, list(rows))
        in_use = await self.store.read(self.in_use)
        skipped = [Skip(s.id, why) for s in present.values() if (why := self._busy(in_use, s.id, s))]
        self._postponed = {skip.session_id for skip in skipped}
        # Backwards, except that files come last: they return only with their session.
        self._waiting = deque(sorted(index, key=lambda entry: (entry.kind == FILE, -entry.id)))
        items = [
            Item(key, present[key].label if key in present else key, count, sizes[key])
            for key, count in rows.most_common()
            if key not in self._postponed
        ]
        total = sum(item.rows for item in items)
        indexed = 5 if (await self.store.features()).layout is Layout.INLINE else 2  # file bytes per byte of a row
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
            blockers=disk_space.blockers(needs),
            details={"undo_name": info.name},
        )

    def _busy(self, in_use: InUse, session_id: str, session: sessions.Session | None) -> str | None:
        # A session that this job is bringing back may well be an open one; Hermes cannot be holding it.
        return in_use.reason(session) if session and self._info.job != "delete" else in_use.busy.get(session_id)

    async def _run(self) -> None:
        async with self.writing() as db:
            self.progress.begin("Checking the undo file", len(self._waiting))
            for entry in list(self._waiting):  # damage must show before the first row is written
                await asyncio.to_thread(self._reader.verify, entry)
                self.progress.done += 1
            if self._info.job == "delete":
                unfinished.forget(self.home)
                await db.run(undeletion.allow_dangling)
            if self._info.job != "prune":  # its undo inserts no row
                await db.run(self._seal_deletions)
            self.progress.begin("Restoring", len(self._waiting))
            await self.repeat(db, self._restore_some)
            await db.run(self._finish)

    def _seal_deletions(self, conn: Connection) -> None:
        with self.chunk(conn):  # the job that deleted the rows may have been stopped before its own merge
            fts.seal_deletions(conn)

    def _finish(self, conn: Connection) -> None:
        self.skipped += [
            Skip(key, f"{counted(n, 'row')} not restored: {why}") for (key, why), n in self._passed_over.items()
        ]
        self.skipped += [
            Skip(key, f"restored without its row in {table}, whose place another has taken")
            for key, table in self._undeleter.displaced
        ]
        if self._in_the_way:
            self.notes.append(f"The undo file keeps what was not restored. {way_out(self._info)}")
        if waiting := [pair for info in self._files for pair in info.loose] if self._info.job == "delete" else []:
            with self.chunk(conn):
                undeletion.relink(conn, waiting)
        if self._postponed:
            self.notes.append("Run undo again when the skipped sessions are no longer in use.")
        else:
            was_whole = self._info.undone and not self._info.unrestored
            self._reader.mark_undone(0 if was_whole else self._passed_over.total(), self._undeleter.loose)

    def _restore_some(self, conn: Connection) -> bool:
        restored = 0
        with self.chunk(conn) as deadline:
            in_use = self.in_use(conn)
            while self._waiting and time.monotonic() < deadline:
                entry = self._waiting.popleft()
                self.progress.done += 1
                if entry.kind == FILE:
                    owner = entry.key.rpartition("/")[0]
                    if owner not in self._in_the_way and sessions.by_id(conn, [owner]):
                        restore_file(self.home, self._reader, entry)
                elif entry.kind != PROMPT and entry.key not in self._postponed:
                    restored += self._restore(conn, entry, in_use)
        self.rows += restored
        return bool(self._waiting)

    def _restore(self, conn: Connection, entry: Entry, in_use: InUse) -> int:
        if reason := self._busy(in_use, entry.key, sessions.by_id(conn, [entry.key]).get(entry.key)):
            self._postponed.add(entry.key)
            self.skipped.append(Skip(entry.key, reason))
            return 0
        if entry.kind not in _RESTORERS:
            return self._undelete(conn, entry)
        restore, why = _RESTORERS[entry.kind]
        restored, passed_over = restore(conn, self._reader.record(entry))
        if passed_over:
            self._passed_over[entry.key, why] += passed_over
        return restored

    def _undelete(self, conn: Connection, entry: Entry) -> int:
        """Each record of a session builds on the one before, so the first obstacle holds for the rest."""
        if entry.key not in self._in_the_way:
            restore = self._undeleter.session if entry.kind == deletion.SESSION else self._undeleter.part
            try:
                return restore(conn, self._reader.record(entry))
            except undeletion.InTheWayError as obstacle:
                self._in_the_way[entry.key] = str(obstacle)
        self._passed_over[entry.key, self._in_the_way[entry.key]] += entry.rows
        return 0

    def _done(self) -> str:
        return f"Restored {counted(self.rows, 'row')}."


def _try_again(info: UndoInfo) -> str:
    return f"{info.name} still holds {counted(info.unrestored, 'row')}: `hermes-tui undo {info.name}` tries again."
