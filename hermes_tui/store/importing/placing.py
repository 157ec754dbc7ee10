"""Decide what an import adds, and to which session.

Hermes orders messages by row id, so they can be added only at the end of a session. What does not
belong there becomes a session of its own, and nothing in the store is changed or reordered.
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from hermes_tui.store.importing import matching
from hermes_tui.store.importing.matching import Comparison, Fingerprint
from hermes_tui.store.importing.source import Source
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables import copying, sessions
from hermes_tui.store.tables.lineage import conversation_of

LABEL = "imported"  # in the id or the title of a session whose own is taken
_ROWS_PER_READ = 200  # in DELETE mode, Hermes cannot commit while a statement runs


@dataclass(frozen=True, slots=True)
class Addition:
    """Rows of one session of a source, for the end of one session of the store."""

    source: Source
    source_id: str
    session_id: str
    parent_id: str | None  # set only where the parent comes under a new id
    is_new: bool
    rows_before: int  # that the session has by then
    row_ids: Sequence[int]  # in the source
    bytes: int

    @property
    def is_renamed(self) -> bool:
        return self.is_new and self.session_id != self.source_id


class Placer:
    """It remembers what it has placed, so that a message that two sources hold is added once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._placed: dict[str, list[Addition]] = defaultdict(list)
        self._renamed: dict[str, str] = {}

    async def place(self, source: Source, but: Collection[str] = ()) -> list[Addition]:
        """All that the store lacks of `source`, except of the sessions in `but`."""
        additions = []
        self._renamed = {}
        try:
            await source.leave_out_copies()
            for session_id in await self._db.run(lambda _: source.session_ids()):
                if session_id not in but:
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

        def addition(session_id: str, row_ids: Collection[int]) -> Addition:
            if session_id != source_id:
                self._renamed[source_id] = session_id
            return Addition(
                source,
                source_id,
                session_id,
                parent_id=self._renamed_parent(source, source_id),
                is_new=session_id == free_id,
                rows_before=len(stored.get(session_id, ())),
                row_ids=array("q", row_ids),
                bytes=sum(sizes[row_id] for row_id in row_ids),
            )

        if not taken:
            return addition(free_id, sizes)

        incoming = source.fingerprints(source_id, list(sizes))
        for session_id, present in stored.items():
            if matching.is_beginning(present, incoming):
                return addition(session_id, list(sizes)[len(present) :])

        everywhere = [row for present in stored.values() for row in present]
        missing = matching.compare(incoming, everywhere).missing
        if missing and not source.has_whole_sessions:
            everywhere += self._rest_of_conversation(conn, source_id)
            missing = matching.compare(incoming, everywhere).missing
        if not missing:
            self._note_earlier_import(source_id, incoming, stored)
            return None
        missing_ids = [row.row_id for row in missing]
        for session_id, present in stored.items():
            only_here = matching.compare(incoming, present).only_stored
            is_ours = session_id != source_id
            if _continues(source, incoming, Comparison(missing, only_here), is_ours=is_ours):
                return addition(session_id, missing_ids)
        # Whole where that is possible, so that it can be resumed.
        return addition(free_id, sizes if source.has_whole_sessions else missing_ids)

    def _ids_for(self, conn: Connection, source_id: str) -> tuple[list[str], str]:
        """The sessions that may hold its messages already, and the first id that is free."""
        taken = []
        for session_id in _possible_ids(source_id):
            if session_id in self._placed or copying.exists(conn, session_id):
                taken.append(session_id)
            elif not sessions.is_retired(conn, session_id):
                break
        return taken, session_id

    def _renamed_parent(self, source: Source, source_id: str) -> str | None:
        if not self._renamed:
            return None
        parent = rows.text_of(source.session(source_id).row.get("parent_session_id"))
        return self._renamed.get(parent or "")

    def _note_earlier_import(
        self, source_id: str, incoming: list[Fingerprint], stored: dict[str, list[Fingerprint]]
    ) -> None:
        """A run that was stopped may have added a parent under a new id, but not its children."""
        if len(stored) == 1 and source_id in stored:
            return
        for session_id, present in stored.items():
            if not matching.compare(incoming, present).missing:
                if session_id != source_id:
                    self._renamed[source_id] = session_id
                return

    def _fingerprints(self, conn: Connection, session_id: str) -> list[Fingerprint]:
        """Of the session as it will be by then."""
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
        """A transcript or an export goes on where the store has begun a new session."""
        if not copying.exists(conn, session_id):
            return []
        others = [other for other in conversation_of(conn, session_id) if other != session_id]
        return [row for other in others for row in self._fingerprints(conn, other)]


def _possible_ids(source_id: str) -> Iterator[str]:
    yield source_id
    yield f"{source_id}_{LABEL}"
    for number in count(2):
        yield f"{source_id}_{LABEL}_{number}"


def _continues(
    source: Source, incoming: list[Fingerprint], comparison: Comparison, *, is_ours: bool
) -> bool:
    """Whether the missing messages belong at the end of a session. An import made `is_ours`."""
    missing, only_stored = comparison
    spoken = [row for row in incoming if row.is_spoken]
    are_the_last = spoken[-len(missing) :] == missing
    if source.has_whole_sessions:
        return are_the_last and not only_stored
    has_gone_on = any(row.time > missing[0].time for row in only_stored)
    return (are_the_last or is_ours) and not has_gone_on
