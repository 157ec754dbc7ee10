"""Archive and unarchive: hide sessions from Hermes's lists, or show them again."""

import time
from collections import deque

from hermes_tui.errors import RefusedError
from hermes_tui.jobs.engine.job import Job
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Skip
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.store.sizes.scan import Scan
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted
from hermes_tui.workspace import Workspace


class Archive(Job):
    name = "archive"
    title = "Archive sessions"
    changes_messages = False
    hides = True

    def __init__(self, workspace: Workspace, selection: Selection, options: Options | None = None) -> None:
        super().__init__(workspace, options)
        self._selection = selection
        self._chains: deque[list[Session]] = deque()
        self._changed = 0

    async def _plan(self) -> Plan:
        if "archived" not in (await self.store.features()).session_columns:
            raise RefusedError("This store is from a Hermes that cannot archive sessions.", "Run `hermes update`.")
        named = await self.store.find(self._selection.names)
        scan = Scan(self.store.path, self.progress)
        await scan.run(copies=False)
        lineage = Lineage(await self.store.sessions())
        in_use = await self.store.read(self.in_use)
        tips = (s for s in lineage.sessions.values() if s.end_reason != "compression" and s.archived != self.hides)
        items: dict[str, Item] = {}
        skipped = []
        self._chains.clear()
        for session, reason in self._selection.choose(named or tips, lineage, scan.size, in_use).items():
            chain = [part for part in lineage.chain(session) if part.archived != self.hides and part.id not in items]
            if not self.hides and reason != "no usable date":
                reason = None  # being pinned or open is no reason to stay hidden
            elif self.hides and not self._selection.include_pinned and any(part.pinned for part in chain):
                reason = "pinned"
            if reason := reason or next(filter(None, map(in_use.reason, chain)), None):
                skipped.append(Skip(session.id, reason, scan.size(session.id)))
            elif chain:
                self._chains.append(chain)
                items |= {part.id: Item(part.id, part.label, *scan.usage(part.id).total) for part in chain}
        if not items:
            return Plan(f"No session to {self.name}.", skipped=tuple(skipped), details={"sessions": 0})
        target = f"“{next(iter(items.values())).label}”" if len(items) == 1 else counted(len(items), "session")
        effect = "hidden from" if self.hides else "shown again in"
        return Plan(
            f"{counted(len(items), 'session')} will be {effect} Hermes's lists. This frees 0 bytes.",
            f"{self.name.capitalize()} {target}?",
            items=tuple(sorted(items.values(), key=lambda item: -item.bytes)),
            skipped=tuple(skipped),
            notes=("Nothing is deleted. The flag applies to whole compression chains.",),
            details={"sessions": len(items)},
        )

    async def _run(self) -> None:
        async with self.writing() as db:
            self.progress.begin(self.title, len(self._chains))
            await self.repeat(db, self._flag_some)

    def _flag_some(self, conn: Connection) -> bool:
        changed = 0
        with self.chunk(conn) as deadline:
            in_use = self.in_use(conn)
            while self._chains and time.monotonic() < deadline:
                ids = [part.id for part in self._chains.popleft()]
                if reason := next(filter(None, map(in_use.reason, sessions.by_id(conn, ids).values())), None):
                    self.skipped.append(Skip(ids[-1], reason))
                else:
                    sessions.set_archived(conn, ids, self.hides)
                    changed += len(ids)
                self.progress.done += 1
        self._changed += changed
        self.details["sessions"] = self._changed
        return bool(self._chains)

    def _done(self) -> str:
        return f"{self.name.capitalize()}d {counted(self._changed, 'session')}."


class Unarchive(Archive):
    name = "unarchive"
    title = "Unarchive sessions"
    hides = False
