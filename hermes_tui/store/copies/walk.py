"""Walk a session by timestamp, which puts exact copies side by side, and apply the safe rule to each moment.

SQLite compares each row with the one before it. So bodies stay out of Python, except for the rare rows of one size
that must be told apart by digest.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import add, itemgetter
from typing import Any, NamedTuple

from hermes_tui.store.copies.rule import Kind, Row, Variant, judge
from hermes_tui.store.hermes.features import PAYLOAD, PLAIN_KEY, alike, bytes_of, holds_image
from hermes_tui.store.sqlite import rows as stored
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.messages import flushed_form

_KEY_WITHOUT_TIME = tuple(column for column in PLAIN_KEY if column != "timestamp")
OPENS, DIFFERS, REPEATS = (
    "ODR"  # a row opens a moment, or else differs from the row before it or repeats it
)
_SHARED_MOMENT = re.compile(f"{OPENS}[{DIFFERS}{REPEATS}]+")


class Facts(NamedTuple):
    """Of a run of exact copies, in the order of Variant's fields."""

    text_size: int
    other_size: int
    kind: int
    model_only: bool
    image: bool


class Walk(NamedTuple):
    """Rows in columns, so that Python has next to nothing to do for each."""

    ids: list[int]
    slots: list[int | None]
    states: str  # a digit a row
    marks: str  # a letter a row
    facts: list[Facts]  # one for each row that does not repeat

    def facts_by_row(self) -> list[Facts]:
        return [self.facts[count - 1] for count in accumulate(map(REPEATS.__ne__, self.marks))]

    def split_at_last_moment(self) -> tuple["Walk", "Walk"]:
        at = self.marks.rindex(OPENS)
        runs = at - self.marks.count(REPEATS, 0, at)
        head = Walk(
            self.ids[:at], self.slots[:at], self.states[:at], self.marks[:at], self.facts[:runs]
        )
        return head, Walk(
            self.ids[at:], self.slots[at:], self.states[at:], self.marks[at:], self.facts[runs:]
        )


START = Walk([], [], "", "", [])


class Judged(NamedTuple):
    walk: Walk
    facts: list[Facts]  # these three by row
    leaders: list[int]
    equals: list[int]


def next_moments(
    conn: Connection, unfinished: Walk, size: int, session_id: str
) -> tuple[Judged, Walk | None]:
    """For `Database.in_chunks`, from START. The last moment may go on in the next chunk, so it is handed over."""
    found = _read(conn, session_id, unfinished.ids[-1:], size)
    walk = Walk._make(map(add, unfinished, found))
    whole, rest = walk.split_at_last_moment() if len(found.ids) == size else (walk, None)
    return _judge_all(conn, whole), rest


def _read(conn: Connection, session_id: str, after: list[int], size: int) -> Walk:
    features = conn.features
    same = alike((*_KEY_WITHOUT_TIME, *features.compared), "m", "previous")
    kind = f"""CASE WHEN m.role = 'tool' THEN iif(m.tool_name IN ('todo', 'todo_list'), {Kind.TODO}, {Kind.TOOL})
                    WHEN {features.is_summary()} THEN {Kind.SUMMARY}
                    WHEN m.role = 'user' THEN {Kind.USER} ELSE {Kind.OTHER} END"""
    text_size = f"{bytes_of('m.content')} + {bytes_of('m.tool_calls')}"
    # Summed apart, since SQLite loads a body anew wherever it is named.
    rest = " + ".join(
        bytes_of(features.column(c)) for c in PAYLOAD if c not in ("content", "tool_calls")
    )
    facts = f"{text_size}, {rest}, {kind}, {features.model_only()}, {holds_image('m.content')}"
    resume = (
        "AND (m.timestamp, m.id) > (SELECT timestamp, id FROM messages WHERE id = ?)"
        if after
        else ""
    )
    # One row for the whole chunk: SQLite builds it without the GIL, which a row at a time would fight for.
    query = f"""
        SELECT json_group_array(id), json_group_array(slot), group_concat(state, ''),
               group_concat(iif(opens, '{OPENS}', iif(facts IS NULL, '{REPEATS}', '{DIFFERS}')), ''),
               group_concat(facts)
        FROM (
            SELECT m.id, {features.state()} AS state, CAST({features.column("display_order")} AS INTEGER) AS slot,
                   previous.id IS NULL AS opens,
                   CASE WHEN previous.id IS NOT NULL AND {same} THEN NULL ELSE json_array({facts}) END AS facts
            FROM messages m {features.by_time}
            LEFT JOIN messages previous ON previous.id = (
                SELECT max(id) FROM messages {features.by_time}
                WHERE session_id = m.session_id AND timestamp = m.timestamp AND id < m.id)
            WHERE m.session_id = ? {resume}
            ORDER BY m.timestamp, m.id LIMIT ?)"""
    ((ids, slots, states, marks, runs),) = conn.all(query, (session_id, *after, size))
    facts_of_runs = list(map(Facts._make, json.loads(f"[{runs or ''}]")))
    return Walk(json.loads(ids), json.loads(slots), states or "", marks or "", facts_of_runs)


class _Shape(NamedTuple):
    """All that the rule looks at in a moment whose runs differ in size, and so need no digest."""

    states: str
    marks: str
    runs: tuple[tuple[int, bool], ...]  # the kind of each, and whether it is model_only
    slots: tuple[int | None, ...]  # numbered from 0
    one_copy: bool


Picker = Callable[[Sequence[int]], Any]


def _judge_all(conn: Connection, walk: Walk) -> Judged:
    judged = Judged(walk, walk.facts_by_row(), list(walk.ids), [0] * len(walk.ids))
    one_copy = conn.features.has_display_index
    for match in _SHARED_MOMENT.finditer(walk.marks):
        span = slice(*match.span())
        if not walk.states[span].strip("0"):  # all live
            continue
        ids = walk.ids[span]
        if shape := _shape(judged, span, one_copy):
            pick_leaders, pick_equals = _judge_shape(shape)
            judged.leaders[span], judged.equals[span] = pick_leaders(ids), pick_equals([*ids, 0])
        else:
            moment = _rows(ids, walk.states[span], match[0], walk.slots[span], judged.facts[span])
            judge_moment(conn, moment)
            judged.leaders[span], judged.equals[span] = (
                [row.leader for row in moment],
                [row.equal for row in moment],
            )
    return judged


def _shape(judged: Judged, span: slice, one_copy: bool) -> _Shape | None:
    walk, first = judged.walk, judged.facts[span.start]
    marks = walk.marks[span]
    if DIFFERS not in marks:
        return _Shape(walk.states[span], marks, ((first.kind, first.model_only),), (), one_copy)
    runs = [facts for facts, mark in zip(judged.facts[span], marks, strict=True) if mark != REPEATS]
    if any(run.image for run in runs) or len({run.text_size for run in runs}) < len(runs):
        return None
    numbers: dict[int | None, int | None] = {None: None}
    slots = tuple(numbers.setdefault(slot, len(numbers)) for slot in walk.slots[span])
    return _Shape(
        walk.states[span], marks, tuple((run.kind, run.model_only) for run in runs), slots, one_copy
    )


@lru_cache(maxsize=1024)
def _judge_shape(shape: _Shape) -> tuple[Picker, Picker]:
    """Most moments share a few shapes, so each is judged once. The first picker takes ids, the second ids and a 0."""
    count, runs = len(shape.marks), [Facts(0, 0, *run, image=False) for run in shape.runs]
    facts = Walk([], [], "", shape.marks, runs).facts_by_row()
    moment = _rows(
        range(1, count + 1), shape.states, shape.marks, shape.slots or [None] * count, facts
    )
    judge(moment, one_copy=shape.one_copy)
    return itemgetter(*(row.leader - 1 for row in moment)), itemgetter(
        *(row.equal - 1 for row in moment)
    )


def _rows(
    ids: Sequence[int], states: str, marks: str, slots: Sequence[int | None], facts: list[Facts]
) -> list[Row]:
    moment: list[Row] = []
    for row_id, state, mark, slot, its_facts in zip(ids, states, marks, slots, facts, strict=True):
        variant = moment[-1].variant if mark == REPEATS else Variant(row_id, row_id, *its_facts)
        moment.append(Row(row_id, int(state), slot, variant, row_id))
    return moment


def judge_moment(conn: Connection, moment: list[Row]) -> None:
    if all(row.variant is moment[0].variant for row in reversed(moment)):
        judge(moment, one_copy=conn.features.has_display_index)
        return
    variants = list({row.variant.row_id: row.variant for row in moment}.values())
    # Only variants of one size can hold the same message, so only those need their real keys.
    alike_in_size = Counter((variant.text_size, variant.kind) for variant in variants)
    for variant in variants:
        if alike_in_size[variant.text_size, variant.kind] > 1 and (
            raw := stored.fetch(conn, variant.row_id)
        ):
            variant.key = stored.digest(raw, _KEY_WITHOUT_TIME)
            variant.columns = {
                c: stored.digest(raw, [c]) for c in conn.features.compared if raw[c] is not None
            }
    judge(moment, one_copy=conn.features.has_display_index)
    if any(variant.image and variant.kind == Kind.USER for variant in variants):
        _join_picture_forms(conn, [row for row in moment if row.variant.kind == Kind.USER])


def _join_picture_forms(conn: Connection, requests: list[Row]) -> None:
    """Hermes first stores a pasted picture as a placeholder, and a commit stores it in full. Both forms stay."""
    query = "SELECT CAST(content AS BLOB) FROM messages WHERE id = ?"
    forms = {
        leader: flushed_form(conn.one(query, (leader,)) or b"")
        for leader in {row.leader for row in requests}
    }
    with_picture = {row.leader for row in requests if row.variant.image}
    for leader in with_picture:
        placeholders = {
            other for other in forms.keys() - with_picture if forms[other] == forms[leader]
        }
        for row in (row for row in requests if row.leader == leader or row.leader in placeholders):
            row.leader = min({leader, *placeholders})
