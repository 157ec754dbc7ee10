"""Find the copies in one session.

Rows are walked by timestamp, which puts copies side by side, and SQLite compares each with the one before it.
So bodies stay out of Python, except for the rare rows of one size that must be told apart by digest.
"""

import json
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from hermes_tui.store.copies.rule import Kind, Row, Variant, judge
from hermes_tui.store.features import PAYLOAD, PLAIN_KEY, State, alike, bytes_of, holds_image
from hermes_tui.store.sqlite import rows as stored
from hermes_tui.store.sqlite.connection import Connection, Database


class Signature(NamedTuple):
    """Changes whenever a session gains or loses a row, or a row stops being live. Read from an index alone."""

    rows: int = 0
    id_sum: int = 0
    live_sum: int = 0

    def without(self, ids: list[int]) -> "Signature":
        """After rows that were not live are gone."""
        return Signature(self.rows - len(ids), self.id_sum - sum(ids), self.live_sum)


def signature_columns(conn: Connection) -> str:
    return f"count(*), ifnull(sum(m.id), 0), ifnull(sum(m.id * {conn.features.live()}), 0)"


def signature(conn: Connection, session_id: str, up_to: int = 2**63 - 1) -> Signature:
    query = f"SELECT {signature_columns(conn)} FROM messages m WHERE m.session_id = ? AND +m.id <= ?"
    return Signature(*conn.all(query, (session_id, up_to))[0])


class CopyMap:
    """Every row of a session in (timestamp, id) order, in flat arrays of about 35 bytes a row."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.ids = array("q")
        self.leaders = array("q")
        self.equals = array("q")  # 0 for a row that must stay
        self.sizes = array("I")
        self.text_sizes = array("I")
        self.states = bytearray()
        self.kinds = bytearray()
        self.images = bytearray()
        self.opens = bytearray()  # 1 on the first row of each timestamp
        self.todos: list[int] = []  # the todo results that stay
        self._moment: list[Row] = []

    def redundant(self) -> Iterator[int]:
        """Positions in the arrays."""
        return compress(range(len(self.ids)), self.equals)

    def leader_of(self, row_id: int) -> int:
        return self.leaders[self.ids.index(row_id)] if row_id in self.ids else row_id

    def signature(self) -> Signature:
        live = (row_id for row_id, state in zip(self.ids, self.states, strict=True) if state == State.LIVE)
        return Signature(len(self.ids), sum(self.ids), sum(live))

    def moment_around(self, first: int, last: int) -> range:
        """The positions of all rows that share a timestamp with those from `first` to `last`."""
        end = self.opens.find(1, last + 1)
        return range(self.opens.rfind(1, 0, first + 1), len(self.ids) if end < 0 else end)

    def _absorb(self, conn: Connection, walked: list[Any]) -> None:
        moment, judged = self._moment, []
        for row_id, state, slot, opens, facts in walked:
            if opens and moment:
                judged += self._close(conn, moment)
                moment = []
            variant = moment[-1].variant if facts is None and moment else Variant(row_id, *(facts or ()))
            moment.append(Row(row_id, state, slot, variant, row_id))
        self._moment = moment
        self._record(judged)

    def _close(self, conn: Connection, moment: list[Row]) -> list[Row]:
        if len(moment) > 1 and any(row.state for row in moment):
            if moment[0].variant is not moment[-1].variant:
                _tell_apart(conn, [row for row in moment if row.variant.key == row.id])
            judge(moment, one_copy=conn.features.has_display_index)
        self.opens += b"\x01".ljust(len(moment), b"\x00")
        return moment

    def _record(self, rows: list[Row]) -> None:
        variants = [row.variant for row in rows]
        self.ids.extend([row.id for row in rows])
        self.leaders.extend([row.leader for row in rows])
        self.equals.extend([row.equal for row in rows])
        self.states.extend([row.state for row in rows])
        self.sizes.extend([variant.text_size + variant.other_size for variant in variants])
        self.text_sizes.extend([variant.text_size for variant in variants])
        self.kinds.extend([variant.kind for variant in variants])
        self.images.extend([variant.image for variant in variants])

    def _finish(self, conn: Connection) -> None:
        if self._moment:
            self._record(self._close(conn, self._moment))
            self._moment = []
        at = -1
        while (at := self.kinds.find(Kind.TODO, at + 1)) >= 0:
            if not self.equals[at] and self.states[at] != State.WITHDRAWN:
                self.todos.append(self.ids[at])
        if anchors := set(todo_anchors(conn, self.session_id, self.todos)):
            for at in compress(range(len(self.ids)), map(anchors.__contains__, self.ids)):
                self.equals[at] = 0


async def map_copies(db: Database, session_id: str) -> CopyMap:
    copy_map = CopyMap(session_id)
    async for walked in db.in_chunks(partial(_walk, session_id=session_id), list[int](), most=4096):
        await db.run(copy_map._absorb, walked)
    await db.run(copy_map._finish)
    return copy_map


def _walk(conn: Connection, after: list[int], size: int, session_id: str) -> tuple[list[Any], list[int] | None]:
    features = conn.features
    same = alike((*(column for column in PLAIN_KEY if column != "timestamp"), *features.compared), "m", "previous")
    kind = "CASE WHEN m.role <> 'tool' THEN 0 WHEN m.tool_name IN ('todo', 'todo_list') THEN 2 ELSE 1 END"
    text_size = f"{bytes_of('m.content')} + {bytes_of('m.tool_calls')}"
    # Summed apart, since SQLite loads a body anew wherever it is named.
    rest = " + ".join(
        bytes_of(features.column(column)) for column in PAYLOAD if column not in ("content", "tool_calls")
    )
    facts = f"{text_size}, {rest}, {kind}, {features.model_only()}, {holds_image('m.content')}"
    resume = "AND (m.timestamp, m.id) > (SELECT timestamp, id FROM messages WHERE id = ?)" if after else ""
    # One JSON value for the whole chunk: SQLite builds it without the GIL, which a row at a time would fight for.
    query = f"""
        SELECT json_group_array(json_array(id, state, slot, opens, json(facts))) FROM (
            SELECT m.id, {features.state()} AS state, CAST({features.column("display_order")} AS INTEGER) AS slot,
                   previous.id IS NULL AS opens,
                   CASE WHEN {same} THEN NULL ELSE json_array({facts}) END AS facts
            FROM messages m {features.by_time}
            LEFT JOIN messages previous ON previous.id = (
                SELECT max(id) FROM messages {features.by_time}
                WHERE session_id = m.session_id AND timestamp = m.timestamp AND id < m.id)
            WHERE m.session_id = ? {resume}
            ORDER BY m.timestamp, m.id LIMIT ?)"""
    walked = json.loads(conn.one(query, (session_id, *after, size)))
    return walked, [walked[-1][0]] if len(walked) == size else None


def _tell_apart(conn: Connection, starts: list[Row]) -> None:
    """Give real keys to the runs that might hold one message; a run with a size of its own cannot."""
    alike_in_size = Counter((row.variant.text_size, row.variant.kind) for row in starts)
    for row in starts:
        variant = row.variant
        if alike_in_size[variant.text_size, variant.kind] > 1 and (raw := stored.fetch(conn, row.id)):
            variant.key = stored.digest(raw, PLAIN_KEY)
            variant.columns = {c: stored.digest(raw, [c]) for c in conn.features.compared if raw[c] is not None}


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
