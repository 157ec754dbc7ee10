"""Find what a slim took from a row, or from any copy of its message."""

from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import ColdStorageError
from hermes_tui.store.ours.cold_storage import Cell, ColdReply, ColdStorage, Place, Reply
from hermes_tui.store.slimming import upgrading
from hermes_tui.store.slimming.images import has_slimmed_image
from hermes_tui.store.slimming.replies import places_in, read_reply, with_ancestors
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import sessions


class MissingReasoning(NamedTuple):
    source: ColdReply
    cells: dict[str, Cell]  # those of the source that the row lacks

    @property
    def size(self) -> int:
        return sum(cell.size for cell in self.cells.values())


class SlimmedValues:
    """For one operation, since it remembers what it has read. Close it afterwards.

    `store` is the one that was slimmed. The rows that it is asked about may be in another.
    """

    def __init__(self, store: Path) -> None:
        self.file = ColdStorage(store)
        self.problem = ""  # why `whole` could not give something back
        self._families: dict[str, list[str]] = {}
        self._identified: set[str] = set()
        self._places: dict[int, Place] = {}  # of one session at a time
        self._session_of_places: str | None = None
        self._newest_placed_row = 0

    def close(self) -> None:
        self.file.close()

    @property
    def is_in_use(self) -> bool:
        return self.file.is_in_use

    def whole(self, conn: Connection, row: Raw) -> Raw:
        """A row as it was before any slim, as far as that can be read. It needs its `id`."""
        try:
            if has_slimmed_image(row.get("content")):
                row = row | {"content": self._content(row["content"])}
            if row.get("role") == b"assistant":
                row = row | self.reasoning(conn, row["id"])
        except ColdStorageError as error:
            self.problem = f"{error.message} What was moved there cannot be shown."
        return row

    def _content(self, slimmed: bytearray) -> bytearray:
        original = self.file.content(slimmed)
        if original is None:
            message = f"Cold storage, {self.file.path}, lacks an image that was moved there."
            raise ColdStorageError(message)
        return original

    def reasoning(self, conn: Connection, row_id: int) -> Raw:
        """The reasoning columns that the row lacks because of a slim."""
        missing = self.missing_reasoning(conn, row_id)
        if missing is None:
            return {}
        return {name: self.file.value(cell) for name, cell in missing.cells.items()}

    def missing_reasoning(self, conn: Connection, row_id: int) -> MissingReasoning | None:
        if not self.is_in_use:
            return None
        stored = read_reply(conn, row_id)
        if stored is None or stored.is_redacted:
            return None
        reply = stored.reply
        text_digest = None if stored.has_lost_text else reply.text_digest
        family = self._slimmed_family(conn, reply.session_id)
        under_its_id = self.file.replies(text_digest, session_id=reply.session_id, row_id=row_id)
        source = _with_timestamp(under_its_id, reply.timestamp)
        if source is None and not stored.has_reasoning:
            copies = self._copies(conn, reply, text_digest, family)
            if not under_its_id:  # if there is one, a reclaim has mended its timestamp
                copies = [copy for copy in copies if not _was_passed_over(conn, reply, copy)]
            source = next(iter(copies), None)
        if source is None:
            return None
        names = stored.null_columns.intersection(source.reasoning)
        if not names:
            return None
        return MissingReasoning(source, {name: source.reasoning[name] for name in sorted(names)})

    def _place(self, conn: Connection, reply: Reply) -> Place:
        if self._session_of_places != reply.session_id or reply.row_id > self._newest_placed_row:
            self._newest_placed_row = sessions.newest_row_id(conn)
            self._places = places_in(conn, reply.session_id)
            self._session_of_places = reply.session_id
        return self._places.get(reply.row_id, Place())

    def _slimmed_family(self, conn: Connection, session_id: str) -> list[str]:
        """Those among the session and its ancestors that have been slimmed."""
        if session_id not in self._families:
            family = list(filter(self.file.has_session, with_ancestors(conn, session_id)))
            for member in set(family) - self._identified:
                self.file.remember_replies(upgrading.identify(conn, self.file, member))
                self._identified.add(member)
            self._families[session_id] = family
        return self._families[session_id]

    def _copies(
        self, conn: Connection, reply: Reply, text_digest: bytes | None, family: list[str]
    ) -> list[ColdReply]:
        """The slimmed rows that are the same message, the surest first.

        `text_digest` is None once a redact has changed the text.
        """
        copies = self.file.replies(text_digest, uid=reply.uid)
        if not copies:
            at_that_time = self.file.replies(text_digest, timestamp=reply.timestamp)
            for copy in at_that_time:
                # In a family, uids can differ because an upgrade gave every row one of its own.
                lacks_uid = reply.uid is None or copy.reply.uid is None
                if copy.reply.session_id in family or (text_digest and lacks_uid):
                    copies.append(copy)
        place = Place()
        if family and not (copies and _agree(copies)):
            place = self._place(conn, reply)
            copies = copies or self._at_place(text_digest, place, family)

        def sureness(copy: ColdReply) -> tuple[bool, bool, bool, int]:
            return (
                copy.reply.session_id == reply.session_id,
                copy.reply.timestamp == reply.timestamp,
                _is_same_place(place, copy.place),
                copy.reply.row_id,  # Hermes copies the newest row of a message
            )

        return sorted(copies, key=sureness, reverse=True)

    def _at_place(
        self, text_digest: bytes | None, place: Place, family: list[str]
    ) -> list[ColdReply]:
        copies = []
        for copy in self.file.replies(text_digest, request_time=place.request_time):
            # A Hermes that kept the request's uid would have kept the reply's as well.
            keeps_uids = place.request_uid and place.request_uid == copy.place.request_uid
            if keeps_uids or copy.reply.session_id not in family:
                continue
            if _is_same_place(place, copy.place):
                copies.append(copy)
        # Two requests can have one timestamp. No reasoning is better than another's.
        return copies if _agree(copies) else []


def _with_timestamp(candidates: list[ColdReply], timestamp: float | None) -> ColdReply | None:
    for candidate in candidates:
        if candidate.reply.timestamp == timestamp:
            return candidate
    return None


def _is_same_place(place: Place, other: Place) -> bool:
    if place.request_time is None or place.request_time != other.request_time:
        return False
    if place.from_start is not None and other.from_start is not None:
        return place.from_start == other.from_start
    return place.from_end == other.from_end


def _agree(copies: list[ColdReply]) -> bool:
    """Whether no column has two values among them. Hermes may drop a column from a copy."""
    seen: dict[str, Cell] = {}
    for copy in copies:
        for name, cell in copy.reasoning.items():
            if seen.setdefault(name, cell) != cell:
                return False
    return True


def _was_passed_over(conn: Connection, reply: Reply, copy: ColdReply) -> bool:
    """Whether the row was there, without reasoning, when `copy` was slimmed. If so, it lost none.

    Row ids show that only as long as the slimmed row still has the id that it had.
    """
    if reply.row_id > copy.newest_row:
        return False
    now = read_reply(conn, copy.reply.row_id)
    return now is not None and now.reply == copy.reply
