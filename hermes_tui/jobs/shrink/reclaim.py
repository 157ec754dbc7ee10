"""Reclaim: delete the redundant rows, and return their space."""

from collections.abc import Sequence
from functools import partial

from hermes_tui.errors import CheckFailedError
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import SHRINKS_LATER, Job
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Skip
from hermes_tui.jobs.shrink.optimize import KEEP_HERMES_STOPPED, return_space
from hermes_tui.jobs.shrink.optimize_storage import rebuild_indexes
from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.copies.removal import Thinning
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.pruning.rewrite import DISPLAY_DELETE_TRIGGER
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection, Database
from hermes_tui.store.tables import sessions
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

_REBUILD_FROM = 0.1  # the share of bytes deleted from which rebuilding the indexes beats updating them
_UNDO_BYTES_PER_ROW = 14


class Reclaim(Job):
    name = "reclaim"
    title = "Reclaim"

    def __init__(self, workspace: Workspace, names: Sequence[str] = (), options: Options | None = None) -> None:
        super().__init__(workspace, options)
        self._names = names
        self._chosen: list[str] = []
        self._failures: list[str] = []
        self._uncommitted = 0

    async def _plan(self) -> Plan:
        named = await self.store.find(self._names)
        self._space = space = await Space.measure(self.store, self.progress)
        in_use = await self.store.read(self.in_use)
        items, skipped = [], []
        for session in named or space.sessions:
            copies = space.survey.usage(session.id).redundant
            if copies.rows and (reason := in_use.reason(session)):
                skipped.append(Skip(session.id, reason, copies.bytes))
            elif copies.rows:
                items.append(Item(session.id, session.label, *copies))
        items.sort(key=lambda item: -item.bytes)
        self._chosen = [item.id for item in items]
        self._copies = copies = space.survey.total(self._chosen).redundant
        self._packed = space.packed(thinned=self._chosen)
        if not items:
            return Plan(f"No redundant rows{' can be deleted now' if skipped else ''}.", skipped=tuple(skipped))

        shrinks = self.alone and self.options.vacuum
        undo_bytes = 4096 + copies.rows * _UNDO_BYTES_PER_ROW if self.options.undo else 0
        vacuum = disk_space.for_vacuum(self.store.path, self._packed) if shrinks else []
        needs = self.needs([*vacuum, (self.home.folder, undo_bytes)])
        frees = max(self._bytes_before - self._packed, 0)
        return Plan(
            f"{counted(copies.rows, 'row')} in {counted(len(items), 'session')} ({format_bytes(copies.bytes)}) are "
            "copies of rows that stay. With their share of the indexes and the file's unused space, "
            f"that is about {format_bytes(frees)}.",
            f"Delete {counted(copies.rows, 'redundant row')}?",
            rows=copies.rows,
            frees=frees if shrinks else 0,
            undo_bytes=undo_bytes,
            items=tuple(items),
            skipped=tuple(skipped),
            notes=(
                "No live row is touched, and Hermes shows the same history afterwards.",
                KEEP_HERMES_STOPPED if shrinks else SHRINKS_LATER,
            ),
            needs=needs,
            blockers=disk_space.blockers(needs, "; or pass --no-vacuum, which needs almost none" if shrinks else ""),
        )

    async def _run(self) -> None:
        async with self.writing() as db:
            await self._delete_copies(db)
            if self.rows:
                await return_space(self, db, self._packed)
            self._report_failures()

    async def _delete_copies(self, db: Database) -> None:
        if await self._rebuild_pays(db):
            try:
                await self._delete_and_rebuild(db)
            except CheckFailedError:  # the careful way below finds the session, and spares only that one
                await db.run(Connection.rollback)
                await db.run(Connection.forget_features)
                self._uncommitted = 0
            else:
                return
        self.progress.begin("Deleting copies", self._copies.rows)
        for session_id in self._chosen:
            try:
                await self._thin(db, session_id)
            except CheckFailedError as error:
                self._failures.append(f"{session_id}: {error}")
                self.skipped.append(Skip(session_id, f"rolled back: {error}"))

    async def _rebuild_pays(self, db: Database) -> bool:
        # One transaction may journal the whole file.
        has_room = not disk_space.blockers(self.needs([(self.store.path.resolve().parent, self._bytes_before)]))
        much = self._copies.bytes > _REBUILD_FROM * self._space.survey.total().total.bytes
        return self.alone and much and has_room and await db.run(fts.can_rebuild)

    async def _delete_and_rebuild(self, db: Database) -> None:
        """Without the triggers, and all in one transaction, so that they are never missing."""
        self.progress.begin("Deleting copies", self._copies.rows)
        await db.run(vacuum.skip_zeroing)
        async with db.long_transaction(on_commit=self._count_committed):
            triggers = await db.run(fts.drop_triggers, DISPLAY_DELETE_TRIGGER)
            for session_id in self._chosen:
                await self._thin(db, session_id)
            await rebuild_indexes(self, db, await db.run(trigrams.entries))
            await db.run(fts.run_all, triggers)
            self.progress.begin("Committing")

    async def _thin(self, db: Database, session_id: str) -> None:
        thinning = await db.run(Thinning, await map_copies(db, session_id))
        await self.repeat(db, partial(self._delete_some, thinning=thinning))

    def _count_committed(self) -> None:
        self.rows, self._uncommitted = self.rows + self._uncommitted, 0

    def _delete_some(self, conn: Connection, thinning: Thinning) -> bool:
        if thinning.finished:
            return False
        with self.chunk(conn) as deadline:
            session = sessions.by_id(conn, [thinning.session_id]).get(thinning.session_id)
            reason = self.in_use(conn).reason(session) if session else None
            if reason or not thinning.is_current(conn):
                self.skipped.append(Skip(thinning.session_id, reason or "Hermes wrote to it meanwhile"))
                return False
            removed = thinning.advance(conn, self.undo, deadline)
        self._uncommitted += removed
        self.progress.done += removed
        if not conn.in_transaction:
            self._count_committed()
        return not thinning.finished

    def _report_failures(self) -> None:
        if self._failures:
            raise CheckFailedError(
                f"The check before a commit failed, so that step was rolled back ({'; '.join(self._failures[:3])}).",
                "Nothing is lost. The store may have a trigger that hermes-tui does not know.",
            )

    def _done(self) -> str:
        return f"Deleted {counted(self.rows, 'redundant row')}."
