"""Which rows of a session are the same message. Sizes, views, search, export, tune and reclaim all ask here.

A session is walked by timestamp. One that shows signs of re-stamped copies is walked a second time, by id, and its
rows are filed under their first timestamp.
"""

import asyncio
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import compress
from operator import add
from typing import NamedTuple

from hermes_tui.store.copies import walk
from hermes_tui.store.copies.restamps import Said, StoredRow, link_copies
from hermes_tui.store.copies.rule import Kind, Row, Variant
from hermes_tui.store.hermes.features import State, quoted
from hermes_tui.store.sqlite import rows as stored
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables.messages import call_ids, flushed_form
from hermes_tui.store.tables.signature import Signature

_STATE_OF_DIGIT = bytes.maketrans(b"012", bytes(State))
_OPENS_OF_MARK = bytes.maketrans(
    f"{walk.OPENS}{walk.DIFFERS}{walk.REPEATS}".encode(), b"\x01\x00\x00"
)


class Restamps(NamedTuple):
    """What the re-stamped copies of a session come to."""

    rows: int = 0
    mended: int = 0  # those that stay, and get their first timestamp back
    doubtful: int = 0
    history_before: int = 0  # messages, as Hermes counts them
    history_after: int = 0


class CopyMap:
    """Every row of a session in (first timestamp, id) order, in flat arrays of about 35 bytes a row.

    The rows that share a first timestamp are a moment. All versions of a message are in one moment.
    """

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.ids = array("q")
        self.leaders = array("q")  # the lowest id among the copies of the same message
        self.equals = array(
            "q"
        )  # the kept row that covers a redundant one; 0 for a row that must stay
        self.sizes = array("I")
        self.text_sizes = array("I")
        self.states = bytearray()
        self.kinds = bytearray()
        self.images = bytearray()
        self.hidden = bytearray()  # model_only
        self.opens = bytearray()  # 1 on the first row of each moment
        self.todos: list[int] = []  # the todo results that stay
        self.originals: dict[int, int] = {}  # for each re-stamped row, the first row of its message
        self.restamps = Restamps()

    def redundant(self) -> Iterator[int]:
        """Positions in the arrays."""
        return compress(range(len(self.ids)), self.equals)

    def leader_of(self, row_id: int) -> int:
        return self.leaders[self.ids.index(row_id)] if row_id in self.ids else row_id

    def signature(self) -> Signature:
        live = (
            row_id
            for row_id, state in zip(self.ids, self.states, strict=True)
            if state == State.LIVE
        )
        return Signature(len(self.ids), sum(self.ids), sum(live))

    def moment_around(self, first: int, last: int) -> range:
        """The positions of all moments from that of `first` to that of `last`."""
        end = self.opens.find(1, last + 1)
        return range(self.opens.rfind(1, 0, first + 1), len(self.ids) if end < 0 else end)

    def moments(self) -> Iterator[range]:
        return (self.moment_around(at, at) for at in compress(range(len(self.ids)), self.opens))

    def first_rows(self) -> "array[int]":
        """For each row, the first of its message. A stub shares its moment with the result that it replaced."""
        firsts = array("q", self.leaders)
        for moment in self.moments():
            if (
                len(set(self.kinds[moment.start : moment.stop])) == 1
                and self.kinds[moment.start] != Kind.USER
            ):
                firsts[moment.start : moment.stop] = array("q", [self.ids[moment.start]]) * len(
                    moment
                )
        return firsts

    def shown(self, positions: Iterable[int]) -> dict[int, int]:
        """By leader, the copy that stands for the message: one with its picture, the live one, the newest."""
        best: dict[int, int] = {}
        for at in positions:
            rival = best.setdefault(self.leaders[at], at)
            if (self.images[at], -self.states[at]) >= (self.images[rival], -self.states[rival]):
                best[self.leaders[at]] = at
        return best

    def _add_judged(self, judged: walk.Judged) -> None:
        if not judged.facts:
            return
        text_sizes, other_sizes, kinds, hidden, images = zip(*judged.facts, strict=True)
        self.ids.extend(judged.walk.ids)
        self.leaders.extend(judged.leaders)
        self.equals.extend(judged.equals)
        self.states += judged.walk.states.encode().translate(_STATE_OF_DIGIT)
        self.opens += judged.walk.marks.encode().translate(_OPENS_OF_MARK)
        self.sizes.extend(map(add, text_sizes, other_sizes))
        self.text_sizes.extend(text_sizes)
        self.kinds.extend(kinds)
        self.images.extend(images)
        self.hidden.extend(hidden)

    def _add(self, conn: Connection, moments: list[list[Row]]) -> None:
        for moment in moments:
            if len(moment) > 1 and any(row.state for row in moment):
                walk.judge_moment(conn, moment)
            self.opens += b"\x01".ljust(len(moment), b"\x00")
        rows = [row for moment in moments for row in moment]
        variants = [row.variant for row in rows]
        self.ids.extend([row.id for row in rows])
        self.leaders.extend([row.leader for row in rows])
        self.equals.extend([row.equal for row in rows])
        self.states.extend([row.state for row in rows])
        self.sizes.extend([variant.text_size + variant.other_size for variant in variants])
        self.text_sizes.extend([variant.text_size for variant in variants])
        self.kinds.extend([variant.kind for variant in variants])
        self.images.extend([variant.image for variant in variants])
        self.hidden.extend([variant.model_only for variant in variants])

    def of_kind(self, kind: Kind) -> Iterator[int]:
        at = -1
        while (at := self.kinds.find(kind, at + 1)) >= 0:
            yield at

    def _spare_todo_anchors(self, conn: Connection) -> None:
        stay = (
            at
            for at in self.of_kind(Kind.TODO)
            if not self.equals[at] and self.states[at] != State.WITHDRAWN
        )
        self.todos = [self.ids[at] for at in stay]
        if anchors := set(todo_anchors(conn, self.session_id, self.todos)):
            for at in compress(range(len(self.ids)), map(anchors.__contains__, self.ids)):
                self.equals[at] = 0

    def _may_hold_restamps(self) -> bool:
        """Whether a reply with a timestamp of its own comes right after a copied request, or after a summary."""
        landmarks = [at for at in self.of_kind(Kind.USER) if not self.opens[at]] + list(
            self.of_kind(Kind.SUMMARY)
        )
        next_ids = {self.ids[at] + 1 for at in landmarks}
        openers = compress(zip(self.ids, self.kinds, strict=True), self.opens)
        return any(row_id in next_ids and kind != Kind.USER for row_id, kind in openers)


async def map_copies(db: Database, session_id: str, *, exact: bool = False) -> CopyMap:
    """With `exact`, only rows with the same timestamp can be the same message, which is how Hermes sees it."""
    copy_map = CopyMap(session_id)
    async for judged in db.in_chunks(
        partial(walk.next_moments, session_id=session_id), walk.START, most=4096
    ):
        copy_map._add_judged(judged)
    if not exact and copy_map._may_hold_restamps():
        copy_map = await _with_restamps(db, copy_map)
    if Kind.TODO in copy_map.kinds:
        await db.run(copy_map._spare_todo_anchors)
    return copy_map


async def _with_restamps(db: Database, by_time: CopyMap) -> CopyMap:
    positions = {row_id: at for at, row_id in enumerate(by_time.ids)}
    read = partial(
        _read_by_id, ids=sorted(positions), positions=positions, by_time=by_time, known={}
    )
    pairs = [pair async for page in db.in_chunks(read, 0, most=4096) for pair in page]
    await asyncio.to_thread(link_copies, [found for found, _ in pairs])
    doubtful = sum(found.doubtful and not found.copy_of for found, _ in pairs)
    originals = {
        found.id: found.first.id for found, _ in pairs if found.timestamp != found.first.timestamp
    }
    if not originals:
        by_time.restamps = Restamps(doubtful=doubtful)
        return by_time

    moments: dict[int, list[Row]] = defaultdict(
        list
    )  # by where the first row's moment began in the first walk
    for found, row in pairs:
        moments[by_time.opens.rfind(1, 0, positions[originals.get(found.id, found.id)] + 1)].append(
            row
        )
    ordered = [moments[start] for start in sorted(moments)]
    copy_map = CopyMap(by_time.session_id)
    for start in range(0, len(ordered), 200):
        await db.run(copy_map._add, ordered[start : start + 200])
    keys_calls_by_id = await db.run(lambda conn: conn.features.keys_calls_by_id)

    def display_key(found: StoredRow, row: Row) -> object:
        by_ids = keys_calls_by_id and found.said.role == "assistant" and found.said.call_ids
        return by_ids or row.variant.key

    history = [
        (found, row)
        for found, row in pairs
        if row.state != State.WITHDRAWN and not row.variant.model_only
    ]
    copy_map.originals = originals
    copy_map.restamps = Restamps(
        rows=len(originals),
        mended=sum(row.id in originals and not row.equal for _, row in pairs),
        doubtful=doubtful,
        history_before=len({(found.timestamp, display_key(found, row)) for found, row in history}),
        history_after=len(
            {(found.first.timestamp, display_key(found, row)) for found, row in history}
        ),
    )
    return copy_map


def _read_by_id(
    conn: Connection,
    start: int,
    size: int,
    ids: list[int],
    positions: dict[int, int],
    by_time: CopyMap,
    known: dict[int, tuple[Said, Variant]],
) -> tuple[list[tuple[StoredRow, Row]], int | None]:
    """Each row as the rule for re-stamps sees it, and as the safe rule does. Equal rows share what is `known`."""
    features = conn.features
    columns = ("role", "content", "tool_calls", "tool_call_id", "tool_name", *features.compared)
    query = f"""
        SELECT m.id, m.timestamp, {features.column("message_uid")}, CAST({features.column("display_order")} AS INTEGER),
               {", ".join(f"CAST(m.{quoted(column)} AS BLOB)" for column in columns)}
        FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value"""
    page = []
    for row_id, timestamp, uid, slot, *values in conn.execute(
        query, (stored.listed(ids[start : start + size]),)
    ):
        at, fingerprint = positions[row_id], hash(tuple(values))
        if fingerprint not in known:
            text_size, kind = by_time.text_sizes[at], by_time.kinds[at]
            facts = (
                text_size,
                by_time.sizes[at] - text_size,
                kind,
                bool(by_time.hidden[at]),
                bool(by_time.images[at]),
            )
            known[fingerprint] = _said(kind, *values[:4]), Variant(row_id, row_id, *facts)
        said, variant = known[fingerprint]
        state = by_time.states[at]
        found = StoredRow(row_id, state, timestamp, said, None if uid is None else hash(uid))
        page.append((found, Row(row_id, state, slot, variant, row_id)))
    return page, start + size if start + size < len(ids) else None


def _said(
    kind: int, role: bytes | None, content: bytes | None, calls: bytes | None, call_id: bytes | None
) -> Said:
    name = stored.text_of(role) or ""
    if name == "tool":
        return Said(name, (call_id,), 0, False)
    return Said(name, call_ids(calls), hash(flushed_form(content or b"")), kind == Kind.SUMMARY)


def todo_anchors(conn: Connection, session_id: str, todos: list[int]) -> list[int]:
    """The rows that Hermes looks back to when it decides whether to restore each todo result."""
    nearest = f"""
        SELECT m.id, m.role FROM messages m
        WHERE m.session_id = ? AND m.id < ? AND m.role <> 'tool' AND {conn.features.visible()}
        ORDER BY m.id DESC LIMIT 1"""
    anchors = []
    for before in todos:
        while found := conn.all(nearest, (session_id, before)):
            before, role = found[0]
            anchors.append(before)
            if role in ("assistant", "user", "system"):  # Hermes looks past bookkeeping rows
                break
    return anchors
