"""Decide what an import adds, and to which session.

Hermes orders messages by row id, so they can be added only at the end of a session. What does not
belong there becomes a session of its own, and nothing in the store is changed or reordered.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from hermes_tui.store.importing import matching, redactions
from hermes_tui.store.importing.fingerprints import Fingerprint
from hermes_tui.store.importing.matching import Comparison
from hermes_tui.store.importing.source import Source
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables import copying, sessions
from hermes_tui.store.tables.lineage import conversation_of
from hermes_tui.units import usable_time

LABEL = "imported"  # in the id or the title of a session whose own is taken
UNKNOWN_SOURCE = bytearray(b"import")  # as Hermes's own import calls it
_ROWS_PER_READ = 200  # in DELETE mode, Hermes cannot commit while a statement runs


@dataclass(frozen=True, slots=True)
class Addition:
    """Rows of one session of a source, for the end of one session of the store."""

    source: Source
    source_id: str
    session_id: str
    parent_id: str | None  # set only where the parent comes under a new id
    is_new: bool
    is_first: bool  # of this import's additions to that session
    rows_before: int  # that the session has by then
    row_ids: Sequence[int]  # in the source
    bytes: int
    title: str | None
    is_title_taken: bool
    ended_at: float | None  # of a new session
    may_have_redacted_text: bool

    @property
    def messages(self) -> int:
        return self.source.count_messages(self.row_ids)

    @property
    def is_renamed(self) -> bool:
        return self.is_new and self.session_id != self.source_id


class _Place(NamedTuple):
    session_id: str
    row_ids: list[int]


class Placer:
    """It remembers what it has placed, so that a message that two sources hold is added once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._placed: dict[str, list[Addition]] = defaultdict(list)
        self._renamed: dict[str, str] = {}

    async def place(self, source: Source) -> list[Addition]:
        """All that the store lacks of `source`."""
        additions = []
        self._renamed = {}
        try:
            await source.leave_out_copies()
            for session_id in await self._db.run(lambda _: source.session_ids()):
                addition = await self._db.run(self._place_session, source, session_id)
                if addition is not None:
                    additions.append(addition)
                    self._placed[addition.session_id].append(addition)
        finally:
            source.close()
        return additions

    def _place_session(self, conn: Connection, source: Source, source_id: str) -> Addition | None:
        sizes = source.sizes(source_id)
        taken, free_id = self._ids_for(conn, source_id)
        stored = {session_id: self._fingerprints(conn, session_id) for session_id in taken}
        place = _Place(free_id, list(sizes))
        is_redacted = False
        if stored:
            incoming = source.fingerprints(source_id, place.row_ids)
            is_redacted = any(
                redactions.is_redacted_only_in_store(incoming, present)
                for present in stored.values()
            )
            place = self._place_beside(conn, source, source_id, incoming, stored, free_id)
            # Whole, so that it can be resumed, unless that would bring a redacted text back.
            if place.session_id == free_id and source.has_whole_sessions and not is_redacted:
                place = _Place(free_id, list(sizes))
        if place.session_id != source_id:
            self._renamed[source_id] = place.session_id
        is_new = place.session_id == free_id
        if not (is_new or place.row_ids):
            return None

        session = source.session(source_id).row
        title = None if is_redacted else rows.text_of(session.get("title"))
        parent = rows.text_of(session.get("parent_session_id"))
        return Addition(
            source,
            source_id,
            place.session_id,
            parent_id=self._renamed.get(parent or ""),
            is_new=is_new,
            is_first=place.session_id not in self._placed,
            rows_before=len(stored.get(place.session_id, ())),
            row_ids=array("q", place.row_ids),
            bytes=sum(sizes[row_id] for row_id in place.row_ids),
            title=title,
            is_title_taken=is_new and copying.is_title_taken(conn, title),
            ended_at=usable_time(session.get("ended_at")) if is_new else None,
            may_have_redacted_text=is_redacted,
        )

    def _place_beside(
        self,
        conn: Connection,
        source: Source,
        source_id: str,
        incoming: list[Fingerprint],
        stored: dict[str, list[Fingerprint]],
        free_id: str,
    ) -> _Place:
        """Where the store has sessions under its id, or under those that an import gives it."""
        for session_id, present in stored.items():
            is_beginning = source.has_whole_sessions and matching.is_beginning(present, incoming)
            if is_beginning and self._origin(conn, session_id) == _origin_in(source, source_id):
                return _Place(session_id, [row.row_id for row in incoming[len(present) :]])

        comparisons = {key: matching.compare(incoming, stored[key]) for key in stored}
        for session_id, comparison in comparisons.items():
            if not comparison.missing:
                return _Place(session_id, [])
        everywhere = [row for present in stored.values() for row in present]
        if not source.has_whole_sessions:
            everywhere += self._rest_of_conversation(conn, source_id)
        missing = matching.compare(incoming, everywhere).missing
        if not missing:
            return _Place(source_id, [])

        missing_ids = [row.row_id for row in missing]
        for session_id, comparison in comparisons.items():
            lacking = Comparison(missing, comparison.only_stored)
            if _continues(source, incoming, lacking):
                return _Place(session_id, missing_ids)
            # An import made this session for loose turns, and there are further ones.
            is_for_loose_turns = session_id != source_id and not source.has_whole_sessions
            if is_for_loose_turns and all(row.time < missing[0].time for row in stored[session_id]):
                return _Place(session_id, missing_ids)
        return _Place(free_id, missing_ids)

    def _ids_for(self, conn: Connection, source_id: str) -> tuple[list[str], str]:
        """The sessions that may hold its messages already, and the first id that is free."""
        taken = []
        for session_id in _possible_ids(source_id):
            if session_id in self._placed or copying.exists(conn, session_id):
                taken.append(session_id)
            elif not sessions.is_retired(conn, session_id):
                break
        return taken, session_id

    def _origin(self, conn: Connection, session_id: str) -> tuple[object, object]:
        """When and where the session began, which tells it from one that merely starts alike."""
        for row in conn.raw("SELECT started_at, source FROM sessions WHERE id = ?", (session_id,)):
            return row["started_at"], row["source"]
        first = self._placed[session_id][0]
        return _origin_in(first.source, first.source_id)

    def _fingerprints(self, conn: Connection, session_id: str) -> list[Fingerprint]:
        """The fingerprints of the session's rows, with those that are already planned for it."""
        ids = sorted(conn.column("SELECT id FROM messages WHERE session_id = ?", (session_id,)))
        query = f"SELECT * FROM messages WHERE id {rows.IN_LIST} ORDER BY id"
        fingerprints = []
        for start in range(0, len(ids), _ROWS_PER_READ):
            chosen = rows.listed(ids[start : start + _ROWS_PER_READ])
            fingerprints += conn.map_raw(Fingerprint.of, query, (chosen,))
        for earlier in self._placed.get(session_id, ()):
            fingerprints += earlier.source.fingerprints(earlier.source_id, earlier.row_ids)
            earlier.source.close()
        return fingerprints

    def _rest_of_conversation(self, conn: Connection, session_id: str) -> list[Fingerprint]:
        """Hermes may have saved diverted turns after all, in a later part of the conversation."""
        if not copying.exists(conn, session_id):
            return []
        others = [other for other in conversation_of(conn, session_id) if other != session_id]
        return [row for other in others for row in self._fingerprints(conn, other)]


def _origin_in(source: Source, session_id: str) -> tuple[object, object]:
    row = source.session(session_id).row
    return row.get("started_at"), row.get("source") or UNKNOWN_SOURCE


def _possible_ids(source_id: str) -> Iterator[str]:
    yield source_id
    yield f"{source_id}_{LABEL}"
    for number in count(2):
        yield f"{source_id}_{LABEL}_{number}"


def _continues(source: Source, incoming: list[Fingerprint], comparison: Comparison) -> bool:
    """Whether the missing messages belong at the end of a session."""
    missing, only_stored = comparison
    spoken = [row.row_id for row in incoming if row.is_spoken]
    if spoken[-len(missing) :] != [row.row_id for row in missing]:
        return False
    if source.has_whole_sessions:
        return not only_stored
    return all(row.time <= missing[0].time for row in only_stored)
