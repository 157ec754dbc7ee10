"""Which rows of a session are the same message. Sizes, views, search and reclaim all ask here.

A session is walked by timestamp. One that shows signs of re-stamped copies is walked a second time,
by id, and its rows are filed under the timestamp that their message had first.
"""

import asyncio
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import mul
from typing import NamedTuple

from hermes_tui.store.copies import walk
from hermes_tui.store.copies.facts import Facts, Kind, sized_columns
from hermes_tui.store.copies.restamps import link_copies
from hermes_tui.store.copies.rule import Row, Variant
from hermes_tui.store.copies.stored_row import Gist, StoredRow
from hermes_tui.store.hermes.features import State, quoted
from hermes_tui.store.sqlite import rows as stored
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables.signature import Signature

_STATE_OF_DIGIT = bytes.maketrans(b"012", bytes(State))
_MARKS = walk.OPENS + walk.DIFFERS + walk.REPEATS
_OPENS_OF_MARK = bytes.maketrans(_MARKS.encode(), bytes([1, 0, 0]))
_CHUNK_ROWS = 4096
_MOMENTS_PER_STEP = 200


class Restamps(NamedTuple):
    """The copies that were stored under a new timestamp, in figures."""

    rows: int = 0
    mended: int = 0  # those that stay, and get their first timestamp back
    doubtful: int = 0  # rows that look like such copies, without proof
    history_before: int = 0  # messages, as Hermes counts them
    history_after: int = 0


class CopyMap:
    """Every row of a session, in flat arrays of about 55 bytes a row.

    The rows are in the order of their message's first timestamp, and then of their ids. Those that
    share a first timestamp are a moment. All versions of a message are in one moment.
    """

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.ids = array("q")
        self.first_copies = array("q")  # the lowest id among the copies of the same message
        self.equals = array("q")  # the kept row that covers this one; 0 if this one must stay
        self.states = bytearray()
        self.opens = bytearray()  # 1 on the first row of each moment
        # The `Facts` of each row.
        self.kinds = bytearray()
        self.model_only = bytearray()
        self.images = bytearray()
        self.authors: list[str] = []
        self.times = array("q")
        self.sizes = array("I")
        self.text_sizes = array("I")

        self.column_bytes = Counter[str]()  # of the whole session
        self.todos: list[int] = []  # the todo results that stay
        self.originals: dict[int, int] = {}  # for each re-stamped row, the first of its message
        self.restamps = Restamps()

    def redundant(self) -> Iterator[int]:
        """The positions of the rows that a reclaim may delete."""
        return compress(range(len(self.ids)), self.equals)

    def of_kind(self, kind: Kind) -> Iterator[int]:
        position = self.kinds.find(kind)
        while position >= 0:
            yield position
            position = self.kinds.find(kind, position + 1)

    def first_copy_of(self, row_id: int) -> int:
        if row_id not in self.ids:
            return row_id
        return self.first_copies[self.ids.index(row_id)]

    def signature(self) -> Signature:
        is_live = [state == State.LIVE for state in self.states]
        return Signature(len(self.ids), sum(self.ids), sum(compress(self.ids, is_live)))

    def moment_around(self, first: int, last: int) -> range:
        """The positions of all moments from that of position `first` to that of `last`."""
        start = self.opens.rfind(1, 0, first + 1)
        end = self.opens.find(1, last + 1)
        if end < 0:
            end = len(self.ids)
        return range(start, end)

    def moments(self) -> Iterator[range]:
        for start in compress(range(len(self.ids)), self.opens):
            yield self.moment_around(start, start)

    def first_rows(self) -> "array[int]":
        """Like `first_copies`, but a stub counts as the result that it replaced."""
        firsts = array("q", self.first_copies)
        for moment in self.moments():
            span = slice(moment.start, moment.stop)
            kinds = set(self.kinds[span])
            # A stub has the same timestamp as its result. Two requests may share one by chance.
            if len(kinds) == 1 and Kind.USER not in kinds:
                firsts[span] = array("q", [self.ids[moment.start]] * len(moment))
        return firsts

    def shown(self, positions: Iterable[int]) -> dict[int, int]:
        """For the first copy of each message, the position of the copy that stands for it.

        That is one with its picture, or else the live one, or else the newest.
        """
        best: dict[int, int] = {}
        for position in positions:
            message = self.first_copies[position]
            rival = best.get(message, position)
            if self._merit(position) >= self._merit(rival):
                best[message] = position
        return best

    def _merit(self, position: int) -> tuple[int, int]:
        return self.images[position], -self.states[position]

    def _facts_at(self, position: int) -> Facts:
        return Facts(
            kind=self.kinds[position],
            model_only=bool(self.model_only[position]),
            image=bool(self.images[position]),
            author=self.authors[position],
            time=self.times[position],
            size=self.sizes[position],
            text_size=self.text_sizes[position],
        )

    def _add_facts(self, facts: list[Facts]) -> None:
        kinds, model_only, images, authors, times, sizes, text_sizes, _ = zip(*facts, strict=True)
        self.kinds.extend(kinds)
        self.model_only.extend(model_only)
        self.images.extend(images)
        self.authors.extend(authors)
        self.times += array("q", times)  # which is quicker than `extend`
        self.sizes += array("I", sizes)
        self.text_sizes += array("I", text_sizes)

    def _add_judged(self, judged: walk.Judged, columns: tuple[str, ...]) -> None:
        rows = judged.walk
        if not rows.ids:
            return
        self.ids.fromlist(rows.ids)
        self.first_copies.fromlist(judged.first_copies)
        self.equals.fromlist(judged.equals)
        self.states += rows.states.encode().translate(_STATE_OF_DIGIT)
        self.opens += rows.marks.encode().translate(_OPENS_OF_MARK)
        self._add_facts(rows.facts)
        distinct, counts = rows.distinct_facts()
        by_column = zip(*[facts.column_sizes for facts in distinct], strict=False)
        for column, sizes in zip(columns, by_column, strict=False):
            self.column_bytes[column] += sum(map(mul, sizes, counts))

    def _judge_and_add(self, conn: Connection, moments: list[list[Row]]) -> None:
        rows = []
        for moment in moments:
            if len(moment) > 1 and any(row.state != State.LIVE for row in moment):
                walk.judge_moment(conn, moment)
            self.opens.append(1)
            self.opens += bytes(len(moment) - 1)  # a 0 for each further row
            rows += moment
        self.ids.extend(row.id for row in rows)
        self.first_copies.extend(row.first_copy for row in rows)
        self.equals.extend(row.equal for row in rows)
        self.states.extend(row.state for row in rows)
        self._add_facts([row.variant.facts for row in rows])

    def _spare_todo_anchors(self, conn: Connection) -> None:
        for position in self.of_kind(Kind.TODO):
            if not self.equals[position] and self.states[position] != State.WITHDRAWN:
                self.todos.append(self.ids[position])
        anchors = set(todo_anchors(conn, self.session_id, self.todos))
        for position, row_id in enumerate(self.ids):
            if row_id in anchors:
                self.equals[position] = 0

    def _may_hold_restamps(self) -> bool:
        """Whether a reply with a timestamp of its own follows a copied request, or a summary."""
        copied_requests = [at for at in self.of_kind(Kind.USER) if not self.opens[at]]
        landmarks = [*copied_requests, *self.of_kind(Kind.SUMMARY)]
        next_ids = {self.ids[position] + 1 for position in landmarks}
        opening_rows = compress(zip(self.ids, self.kinds, strict=True), self.opens)
        return any(row_id in next_ids and kind != Kind.USER for row_id, kind in opening_rows)


async def map_copies(db: Database, session_id: str, *, exact: bool = False) -> CopyMap:
    """With `exact`, only rows with one timestamp can be the same message, as Hermes sees it."""

    def next_moments(
        conn: Connection, unfinished: walk.Walk, size: int
    ) -> tuple[None, walk.Walk | None]:
        judged, rest = walk.next_moments(conn, unfinished, size, session_id)
        copy_map._add_judged(judged, sized_columns(conn.features))
        return None, rest

    copy_map = CopyMap(session_id)
    async for _ in db.in_chunks(next_moments, walk.START, most=_CHUNK_ROWS):
        pass
    if not exact and copy_map._may_hold_restamps():
        copy_map = await _with_restamps(db, copy_map)
    if Kind.TODO in copy_map.kinds:
        await db.run(copy_map._spare_todo_anchors)
    return copy_map


class _TwoViews(NamedTuple):
    """One row, as the rule for re-stamped copies sees it, and as the safe rule does."""

    stored: StoredRow
    row: Row


async def _with_restamps(db: Database, by_time: CopyMap) -> CopyMap:
    reader = _ReaderById(by_time)
    rows: list[_TwoViews] = []
    async for page in db.in_chunks(reader.read, 0, most=_CHUNK_ROWS):
        rows += page
    stored_rows = [views.stored for views in rows]
    await asyncio.to_thread(link_copies, stored_rows)

    doubtful = sum(row.doubtful and not row.copy_of for row in stored_rows)
    originals = {
        row.id: row.first.id for row in stored_rows if row.timestamp != row.first.timestamp
    }
    if not originals:
        by_time.restamps = Restamps(doubtful=doubtful)
        return by_time

    # Each row joins the moment that its original had in the first walk.
    moments_by_start: dict[int, list[Row]] = defaultdict(list)
    for _, row in rows:
        position = reader.positions[originals.get(row.id, row.id)]
        moments_by_start[by_time.opens.rfind(1, 0, position + 1)].append(row)
    moments = [moments_by_start[start] for start in sorted(moments_by_start)]

    copy_map = CopyMap(by_time.session_id)
    for start in range(0, len(moments), _MOMENTS_PER_STEP):
        await db.run(copy_map._judge_and_add, moments[start : start + _MOMENTS_PER_STEP])
    history_before, history_after = await db.run(_count_history, rows)
    mended = sum(row.id in originals and not row.equal for _, row in rows)
    copy_map.restamps = Restamps(len(originals), mended, doubtful, history_before, history_after)
    copy_map.originals = originals
    copy_map.column_bytes = by_time.column_bytes
    # Rows that hold the same have shared their facts, but each has its own time.
    copy_map.times = array("q", [by_time.times[reader.positions[i]] for i in copy_map.ids])
    return copy_map


def _count_history(conn: Connection, rows: list[_TwoViews]) -> tuple[int, int]:
    """The messages that Hermes shows now, and once the timestamps are mended."""
    now = set()
    once_mended = set()
    for stored_row, row in rows:
        if row.state == State.WITHDRAWN or row.variant.facts.model_only:
            continue
        gist = stored_row.gist
        key = row.variant.key
        if conn.features.keys_calls_by_id and gist.role == "assistant" and gist.call_ids:
            key = gist.call_ids
        now.add((stored_row.timestamp, key))
        once_mended.add((stored_row.first.timestamp, key))
    return len(now), len(once_mended)


class _ReaderById:
    """Reads the rows of a first walk again, in id order and with their text."""

    def __init__(self, by_time: CopyMap) -> None:
        self.positions = {row_id: position for position, row_id in enumerate(by_time.ids)}
        self._ids = sorted(self.positions)
        self._by_time = by_time
        self._known: dict[int, tuple[Gist, Variant]] = {}  # by the hash of what a row holds

    def read(self, conn: Connection, start: int, size: int) -> tuple[list[_TwoViews], int | None]:
        """A step for `Database.in_chunks`."""
        features = conn.features
        columns = ("role", "content", "tool_calls", "tool_call_id", "tool_name", *features.compared)
        as_bytes = ", ".join(f"CAST(m.{quoted(column)} AS BLOB)" for column in columns)
        query = f"""
            SELECT m.id, m.timestamp, {features.column("message_uid")},
                   CAST({features.column("display_order")} AS INTEGER), {as_bytes}
            FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value"""
        end = start + size
        wanted = stored.listed(self._ids[start:end])
        page = []
        for row_id, timestamp, uid, slot, *values in conn.execute(query, (wanted,)):
            position = self.positions[row_id]
            gist, variant = self._gist_and_variant(row_id, values)
            state = self._by_time.states[position]
            uid_hash = None if uid is None else hash(uid)
            stored_row = StoredRow(row_id, state, timestamp, gist, uid_hash)
            page.append(_TwoViews(stored_row, Row(row_id, state, slot, variant, first_copy=row_id)))
        if end >= len(self._ids):
            return page, None
        return page, end

    def _gist_and_variant(self, row_id: int, values: list[bytes | None]) -> tuple[Gist, Variant]:
        fingerprint = hash(tuple(values))
        if fingerprint not in self._known:
            facts = self._by_time._facts_at(self.positions[row_id])
            role, content, calls, call_id = values[:4]
            gist = Gist.of(role, content, calls, call_id, is_summary=facts.kind == Kind.SUMMARY)
            self._known[fingerprint] = gist, Variant(row_id, key=row_id, facts=facts)
        return self._known[fingerprint]


def todo_anchors(conn: Connection, session_id: str, todos: list[int]) -> list[int]:
    """The rows that Hermes looks back to when it decides whether to restore each todo result."""
    nearest = f"""
        SELECT m.id, m.role FROM messages m
        WHERE m.session_id = ? AND m.id < ? AND m.role <> 'tool' AND {conn.features.visible()}
        ORDER BY m.id DESC LIMIT 1"""
    anchors = []
    for row_id in todos:
        role = None
        while role not in ("assistant", "user", "system"):  # Hermes looks past bookkeeping rows
            earlier = conn.all(nearest, (session_id, row_id))
            if not earlier:
                break
            row_id, role = earlier[0]
            anchors.append(row_id)
    return anchors
