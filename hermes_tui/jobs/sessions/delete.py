"""Delete sessions, with their delegates, their prompts and their transcript files."""

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from hermes_tui.errors import HermesTuiError, RefusedError
from hermes_tui.home.files import bytes_under, transcripts_by_session
from hermes_tui.jobs.engine import disk_space
from hermes_tui.jobs.engine.job import SHRINKS_LATER, Job
from hermes_tui.jobs.engine.reports import Item, Options, Plan, Skip
from hermes_tui.jobs.sessions import unfinished
from hermes_tui.jobs.sessions.selection import Selection
from hermes_tui.jobs.shrink.optimize import return_space
from hermes_tui.store.deleting import deletion
from hermes_tui.store.sizes.space import Space
from hermes_tui.store.sizes.usage import Tally
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.in_use import InUse
from hermes_tui.store.tables.lineage import Lineage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted, format_bytes
from hermes_tui.workspace import Workspace

FILE = "file"
_UNDO_SHARE = 0.4  # of the bytes, once compressed


def families(
    selection: Selection, among: list[Session], space: Space, in_use: InUse, resumed: frozenset[str] = frozenset()
) -> tuple[list[list[Session]], list[Skip]]:
    """Each session to delete, followed by its delegates; and what is skipped."""
    lineage, size = Lineage(space.sessions), space.survey.size
    chosen = selection.choose(among, lineage, size, in_use)
    chosen |= {s: selection.objection(s, lineage, in_use) for s in map(lineage.sessions.get, resumed) if s}
    for session, reason in chosen.items():
        if not reason and session.archived and not (selection.names or selection.include_archived):
            chosen[session] = "archived session"
        elif not reason and any(d.pinned or in_use.reason(d) for d in lineage.delegates(session)):
            chosen[session] = "one of its delegates is pinned or in use"
    if not selection.names:  # a filter must not take the start of a conversation that goes on
        for survivor in [s for s in space.sessions if s.parent_id and chosen.get(s, "not chosen")]:
            for part in lineage.earlier_parts(survivor):
                if not chosen.get(part, "not chosen"):
                    chosen[part] = "a later part of its conversation stays"
    found = {session: lineage.delegates(session) for session, reason in chosen.items() if not reason}
    grouped, taken = [], set[Session]()
    for session in sorted(found, key=lambda session: -len(found[session])):
        if family := [member for member in (session, *found[session]) if member not in taken]:
            grouped.append(family)
            taken.update(family)
    return grouped, [Skip(s.id, reason, size(s.id)) for s, reason in chosen.items() if reason and s not in taken]


class Delete(Job):
    name = "delete"
    title = "Delete sessions"

    def __init__(self, workspace: Workspace, selection: Selection, options: Options | None = None) -> None:
        super().__init__(workspace, options)
        self._selection = selection
        self._families: deque[list[Session]] = deque()
        self._deleted = 0
        self._begun: str | None = None  # the head of the family that has last lost rows

    async def _plan(self) -> Plan:
        selection = self._selection
        self._earlier = earlier = unfinished.recall(self.home, selection)
        names = [name for name in selection.names if not any(known.startswith(name) for known in earlier.ids)]
        named = await self.store.find(names)
        space = await Space.measure(self.store, self.progress, copies=False)
        untouched = (s for s in space.sessions if s.id in earlier.ids and (s.last_active or 0) < earlier.began)
        resumed = frozenset(s.id for s in untouched if selection.matches_title(s))
        in_use = await self.store.read(self.in_use)
        grouped, skipped = families(selection, named if selection.names else space.sessions, space, in_use, resumed)
        self._families = deque(grouped)
        doomed = [session for family in grouped for session in family]
        ids = [session.id for session in doomed]
        existing = {session.id for session in space.sessions}
        self._gone_earlier = earlier.ids - existing
        files = transcripts_by_session(self.home, existing | earlier.ids)
        self._files = {
            session_id: files[session_id] for session_id in (*ids, *self._gone_earlier) if session_id in files
        }
        if not doomed and not earlier.ids:
            refusals = [
                RefusedError(f"Session {s.session_id!r} cannot be deleted ({s.reason}).", _way_round(s))
                for s in skipped
            ]
            blockers = tuple(refusals[:1]) if selection.names else ()
            return Plan("No session to delete.", skipped=tuple(skipped), blockers=blockers, details={"sessions": 0})

        total = space.survey.total(ids).total
        file_bytes = bytes_under(path for paths in self._files.values() for path in paths)
        self._packed = space.packed(deleted=ids)
        shrinks = self.alone and self.options.vacuum
        undo_bytes = int((total.bytes + file_bytes) * _UNDO_SHARE) + 500 * len(ids) if self.options.undo else 0
        vacuum = disk_space.for_vacuum(self.store.path, self._packed) if shrinks else []
        needs = self.needs([*vacuum, (self.home.folder, undo_bytes)])
        items = (Item(s.id, s.label, *space.survey.usage(s.id).total) for s in doomed)
        target = f"“{doomed[0].label}”" if len(doomed) == 1 else counted(len(doomed), "session")
        return Plan(
            f"{counted(len(doomed), 'session')} with {counted(total.rows, 'row')} ({format_bytes(total.bytes)}) "
            "will be deleted from Hermes.",
            f"Delete {target}?",
            rows=total.rows,
            frees=max(self._bytes_before - self._packed, 0) if shrinks else 0,
            undo_bytes=undo_bytes,
            items=tuple(sorted(items, key=lambda item: -item.bytes)),
            skipped=tuple(skipped),
            notes=tuple(self._notes(len(doomed) - len(grouped), file_bytes, shrinks)),
            warnings=() if self.options.undo else ("Without an undo file, these sessions are gone for good.",),
            needs=needs,
            blockers=await self._guards(ids) + disk_space.blockers(needs, "; or pass --no-vacuum" if shrinks else ""),
            details={"sessions": len(doomed)},
        )

    def _notes(self, delegates: int, file_bytes: int, shrinks: bool) -> Iterator[str]:
        if self._earlier.ids:
            yield "This finishes a delete that was interrupted."
        if delegates:
            yield f"That includes {counted(delegates, 'delegate')}, which go with the session that started them."
        if self._files:
            yield f"Their transcript files ({format_bytes(file_bytes)}) go too."
        if self.options.undo:
            yield "The undo file keeps all of it until you discard that."
        if not shrinks:
            yield SHRINKS_LATER

    async def _guards(self, ids: list[str]) -> tuple[HermesTuiError, ...]:
        try:
            await self.store.read(deletion.check_deletable, ids)
        except RefusedError as refusal:
            return (refusal,)
        return ()

    async def _run(self) -> None:
        async with self.writing() as db:
            ids = [session.id for family in self._families for session in family]
            await db.run(deletion.check_deletable, ids)
            unfinished.remember(self.home, self._selection, [*ids, *self._gone_earlier])
            self._remove_files(list(self._gone_earlier))  # already in the earlier run's undo file
            self._deleter = await db.run(deletion.Deleter, self.undo)
            self.progress.begin("Deleting", self._planned.rows + len(ids))
            await self.repeat(db, self._delete_some)
            await return_space(self, db, self._packed)
            unfinished.forget(self.home)

    def _delete_some(self, conn: Connection) -> bool:
        rows, gone, midway = 0, [], False
        with self.chunk(conn) as deadline:
            in_use = self.in_use(conn)
            # With no holder a session goes whole; beside Hermes a large one takes several transactions.
            while self._families and (time.monotonic() < deadline or (midway and self.alone)):
                family = self._families[0]
                if not midway and (reason := self._recheck(conn, family, in_use)):
                    head = self._families.popleft()[0].id
                    self.skipped.append(Skip(head, self._partly(reason) if head == self._begun else reason))
                    continue
                # Delegates first: run again after a kill, the job finds them only through their parent.
                session, self._begun = family[-1], family[0].id
                removed, is_gone = self._deleter.delete_part(conn, session.id)
                rows, midway = rows + removed, not is_gone
                self.progress.done += removed + is_gone
                if is_gone:
                    self._save_files(family.pop().id)
                    gone.append(session.id)
                    if not family:
                        self._families.popleft()
        self.rows += rows
        self.details["sessions"] = self._deleted = self._deleted + len(gone)
        self._remove_files(gone)
        return bool(self._families)

    def _partly(self, reason: str) -> str:
        return f"left partly deleted ({reason})" + ("; undo puts the rest back" if self.undo.enabled else "")

    def _recheck(self, conn: Connection, family: list[Session], in_use: InUse) -> str | None:
        members = {session.id: session for session in (family[0], family[-1])}
        fresh = sessions.by_id(conn, list(members))
        for session_id, planned in members.items():
            now = fresh.get(session_id)
            if now is None:
                return "it was deleted meanwhile"
            if now.pinned > planned.pinned or now.ended < planned.ended or _written_to(planned, now):
                return "Hermes changed it after the preview"
            if reason := in_use.reason(now):
                return reason
        return None

    def _save_files(self, session_id: str) -> None:
        for path in self._files.get(session_id, []) if self.undo.enabled else []:
            if path.exists():
                self.undo.add_bytes(FILE, f"{session_id}/{path.name}", Tally(), _pieces(path))

    def _remove_files(self, session_ids: list[str]) -> None:
        for path in (path for session_id in session_ids for path in self._files.get(session_id, [])):
            path.unlink(missing_ok=True)

    def _done(self) -> str:
        return f"Deleted {counted(self._deleted, 'session')} and {counted(self.rows, 'row')}."


def _written_to(planned: Session, now: Session) -> bool:
    return (now.last_active or 0) > max(planned.last_active or 0, now.started_at or 0) or (
        now.message_count > planned.message_count
    )


def _way_round(skip: Skip) -> str:
    return (
        "Unpin it, or pass --include-pinned." if skip.reason == "pinned" else "Try again once Hermes is done with it."
    )


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            yield piece
