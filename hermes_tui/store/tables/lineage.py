"""How sessions belong together: chains, delegates and scheduled jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from hermes_tui.store.hermes.lineage import COMPRESSED, TOOL_SOURCE, continues
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import one_line


def job_name(run: Session) -> str:
    if not run.job:
        return "Scheduled runs"
    name, _, _date = (run.title or "").rpartition(" · ")
    return one_line(name or f"cron {run.job}")


class Lineage:
    def __init__(self, sessions: Iterable[Session]) -> None:
        self.sessions = {session.id: session for session in sessions}
        self._children: dict[str, list[Session]] = defaultdict(list)
        for session in self.sessions.values():
            for parent in {session.parent_id, session.delegate_of}:
                if parent is not None:
                    self._children[parent].append(session)

    @classmethod
    def around(cls, conn: Connection, session_id: str) -> "Lineage":
        """Only the sessions that compressions link to this one, which is quick on any store."""
        linked = f"""
            WITH RECURSIVE linked(id) AS (
                SELECT ?
                UNION SELECT parent.id FROM linked JOIN sessions child USING (id)
                    JOIN sessions parent ON parent.id = child.parent_session_id
                    WHERE parent.end_reason = '{COMPRESSED}'
                UNION SELECT child.id FROM linked JOIN sessions parent USING (id)
                    JOIN sessions child ON child.parent_session_id = parent.id
                    WHERE parent.end_reason = '{COMPRESSED}')
            SELECT CAST(id AS TEXT) FROM linked WHERE id IS NOT NULL"""
        return cls(sessions.by_id(conn, conn.column(linked, (session_id,))).values())

    def earlier_parts(self, session: Session) -> list[Session]:
        """The sessions that this one continues, nearest first."""
        return _reach(session, self._previous_part)

    def conversation(self, session: Session) -> list[Session]:
        """Its parts in order. A branch or a delegate does not continue its parent."""
        earlier = self.earlier_parts(session)
        later = [part for part in _reach(session, self._next_part) if part not in earlier]
        return [*reversed(earlier), session, *later]

    def chain(self, session: Session) -> list[Session]:
        """What archiving or pinning applies to: its earlier parts, and all that continue it."""
        earlier = self.earlier_parts(session)
        return [*reversed(earlier), session, *_reach(session, self._children_after_compression)]

    def is_pinned(self, session: Session) -> bool:
        return session.pinned or any(part.pinned for part in self.earlier_parts(session))

    def delegates(self, session: Session) -> list[Session]:
        """Its delegates, and theirs, each after the session that started it."""
        return _reach(session, self._own_delegates)

    def with_delegates(self, chosen: Iterable[Session]) -> list[Session]:
        members = {}
        for session in chosen:
            for member in (session, *self.delegates(session)):
                members[member.id] = member
        return list(members.values())

    def family(self, session: Session, linked: Mapping[str, Sequence[str]]) -> list[Session]:
        """All that a current Hermes may delete with the session: its other parts and delegates.

        `linked` names further parts, by session.
        """

        def relatives(member: Session) -> list[Session]:
            children = self._children.get(member.id, [])
            later = [child for child in children if self._previous_part(child) == [member]]
            others = [self.sessions[id] for id in linked.get(member.id, []) if id in self.sessions]
            return [*self._previous_part(member), *later, *self._own_delegates(member), *others]

        return [session, *_reach(session, relatives)]

    def above(self, session: Session) -> list[Session]:
        """The sessions that this one continues or works for, nearest first."""
        return _reach(session, self._next_above)

    def origin(self, session: Session) -> Session:
        """The first session of its conversation, or of the one that it works for."""
        return [session, *self.above(session)][-1]

    def hidden_because(self, session: Session) -> str | None:
        """Why Hermes's list of sessions leaves this conversation out, or None if it is there.

        Hermes lists a conversation by the flags of its first part, under the id of its last.
        """
        parts = [session, *self.earlier_parts(session)]
        if any(self._is_listed_through(part, session) for part in parts):
            return None
        first = parts[-1]
        subject = "it" if first is session else "its first part"
        reason = self._why_unlisted(first)
        if reason is None:
            return "Hermes follows another continuation"
        return f"{subject} {reason}"

    def _is_listed_through(self, part: Session, session: Session) -> bool:
        if self._why_unlisted(part) is not None:
            return False
        return part is session or session in _reach(part, self._next_part)

    def _why_unlisted(self, session: Session) -> str | None:
        if session.delegate_of is not None:
            return "is a delegate"
        if session.parent_id is not None and not session.is_branch_or_reset:
            if session.parent_id in self.sessions:
                return "was started by another session"
            return "has a parent that is gone"
        if session.source == TOOL_SOURCE:
            return f"has the source “{TOOL_SOURCE}”"
        if session.is_bot_chat:
            return "is the Bot Chat"
        if session.archived and session.hidden:
            return "is flagged archived and hidden"
        if session.archived:
            return "is flagged archived"
        if session.hidden:
            return "is flagged hidden"
        return None

    # Single steps, for `_reach`.

    def _previous_part(self, session: Session) -> list[Session]:
        parent = self.sessions.get(session.parent_id or "")
        if parent and continues(parent.end_reason, is_fork=session.forked, source=session.source):
            return [parent]
        return []

    def _next_part(self, session: Session) -> list[Session]:
        children = self._children_after_compression(session)
        continuations = [child for child in children if self._previous_part(child)]
        if not continuations:
            return []
        return [max(continuations, key=_hermes_preference)]

    def _children_after_compression(self, session: Session) -> list[Session]:
        if session.end_reason != COMPRESSED:
            return []
        children = self._children.get(session.id, [])
        return [child for child in children if child.parent_id == session.id]

    def _own_delegates(self, session: Session) -> list[Session]:
        children = self._children.get(session.id, [])
        return [child for child in children if child.delegate_of is not None]

    def _next_above(self, session: Session) -> list[Session]:
        if session.delegate_of is None:
            return self._previous_part(session)
        owner = self.sessions.get(session.delegate_of) or self.sessions.get(session.parent_id or "")
        return [owner] if owner else []


def _hermes_preference(part: Session) -> tuple[bool, bool, float, float, str]:
    """After a race a session can have several continuations. Hermes follows the greatest."""
    goes_on = part.end_reason == COMPRESSED
    return goes_on, not part.ended, part.last_active or 0, part.started_at or 0, part.id


def _reach(start: Session, step: Callable[[Session], list[Session]]) -> list[Session]:
    """All that repeated steps lead to, nearest first."""
    reached = [start]
    seen = {start.id}
    for session in reached:
        for neighbour in step(session):
            if neighbour.id not in seen:  # a damaged store can hold a cycle
                seen.add(neighbour.id)
                reached.append(neighbour)
    return reached[1:]


def conversation_of(conn: Connection, session_id: str) -> list[str]:
    """The ids of the parts of one conversation, in order."""
    lineage = Lineage.around(conn, session_id)
    if session_id not in lineage.sessions:
        return [session_id]
    return [part.id for part in lineage.conversation(lineage.sessions[session_id])]


def earlier_parts_of(conn: Connection, session_id: str) -> list[str]:
    """Nearest first."""
    parts = conversation_of(conn, session_id)
    return parts[: parts.index(session_id)][::-1]
