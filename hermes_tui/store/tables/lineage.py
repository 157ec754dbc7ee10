"""How sessions belong together: compression chains, delegates and scheduled jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line


def job_name(run: Session) -> str:
    if not run.job:
        return "Scheduled runs"
    return one_line((run.title or "").rpartition(" · ")[0] or f"cron {run.job}")


class Lineage:
    def __init__(self, sessions: Iterable[Session]) -> None:
        self.sessions = {session.id: session for session in sessions}
        self._children: dict[str, list[Session]] = defaultdict(list)
        for session in self.sessions.values():
            for parent in {session.parent_id, session.delegate_of}:
                if parent is not None:
                    self._children[parent].append(session)

    def _compressed_parent(self, session: Session) -> list[Session]:
        parent = self.sessions.get(session.parent_id or "")
        return [parent] if parent and parent.end_reason == "compression" else []

    def _compressed_children(self, session: Session) -> list[Session]:
        children = self._children.get(session.id, []) if session.end_reason == "compression" else []
        return [child for child in children if child.parent_id == session.id]

    def _continued(self, session: Session) -> list[Session]:
        return (
            [] if session.forked or session.source == "tool" else self._compressed_parent(session)
        )

    def chain(self, session: Session) -> list[Session]:
        """The session, those that it continues and those that come of it. A delegate does not reach its owner."""
        return [
            *reversed(self.earlier_parts(session)),
            session,
            *_reach(session, self._compressed_children),
        ]

    def earlier_parts(self, session: Session) -> list[Session]:
        """The sessions that this one continues, nearest first."""
        return _reach(session, self._continued)

    def is_pinned(self, session: Session) -> bool:
        return session.pinned or any(part.pinned for part in self.earlier_parts(session))

    def delegates(self, session: Session) -> list[Session]:
        """Its delegates, and theirs, each after the session that started it."""
        return _reach(
            session,
            lambda s: [c for c in self._children.get(s.id, []) if c.delegate_of is not None],
        )

    def with_delegates(self, chosen: Iterable[Session]) -> list[Session]:
        members = (member for session in chosen for member in (session, *self.delegates(session)))
        return list({member.id: member for member in members}.values())

    def above(self, session: Session) -> list[Session]:
        """The sessions that this one continues or works for, nearest first."""

        def next_above(child: Session) -> list[Session]:
            if child.delegate_of is None:
                return self._continued(child)
            owner = self.sessions.get(child.delegate_of) or self.sessions.get(child.parent_id or "")
            return [owner] if owner else []

        return _reach(session, next_above)

    def origin(self, session: Session) -> Session:
        """The first session of its conversation."""
        return [session, *self.above(session)][-1]


def _reach(start: Session, step: Callable[[Session], list[Session]]) -> list[Session]:
    found, seen = [start], {start.id}
    for session in found:
        for neighbour in step(session):
            if neighbour.id not in seen:  # a damaged store can hold a cycle
                seen.add(neighbour.id)
                found.append(neighbour)
    return found[1:]
