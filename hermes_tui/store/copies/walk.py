"""Walk a session by timestamp, which puts exact copies side by side, and judge each moment.

SQLite compares each row with the one before it. So bodies stay out of Python, except for the rare
rows of one size that must be told apart by their digests.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, compress
from operator import add, itemgetter
from typing import Any, NamedTuple

from hermes_tui.store.copies.facts import Facts, Kind, decode_facts, facts_as_json
from hermes_tui.store.copies.rule import Row, Variant, judge
from hermes_tui.store.hermes.columns import PLAIN_KEY
from hermes_tui.store.hermes.features import State, alike
from hermes_tui.store.sqlite import rows as stored
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.messages import flushed_form

KEY_WITHOUT_TIME = tuple(column for column in PLAIN_KEY if column != "timestamp")

# Each row gets one of these marks.
OPENS = "O"  # it is the first of its moment
DIFFERS = "D"  # from the row before it
REPEATS = "R"  # the row before it, exactly

_MOMENT_OF_SEVERAL_ROWS = re.compile(f"{OPENS}[{DIFFERS}{REPEATS}]+")
_ROW_WITH_ITS_REPEATS = re.compile(f"[{OPENS}{DIFFERS}]{REPEATS}*")
_LIVE_DIGIT = str(int(State.LIVE))


class Walk(NamedTuple):
    """Rows as columns, so that Python has next to nothing to do for each."""

    ids: list[int]
    slots: list[int | None]
    states: str  # a digit for each row
    marks: str  # a letter for each row
    facts: list[Facts]

    def joined(self, later: "Walk") -> "Walk":
        return Walk._make(map(add, self, later))

    def part(self, span: slice) -> "Walk":
        return Walk._make(column[span] for column in self)

    def distinct_facts(self) -> tuple[list[Facts], list[int]]:
        """Those of each row that is no repeat, and how many rows have them."""
        runs = list(_ROW_WITH_ITS_REPEATS.finditer(self.marks))
        return [self.facts[run.start()] for run in runs], [len(run[0]) for run in runs]


START = Walk([], [], "", "", [])


class Judged(NamedTuple):
    walk: Walk
    first_copies: list[int]
    equals: list[int]


def next_moments(
    conn: Connection, unfinished: Walk, size: int, session_id: str
) -> tuple[Judged, Walk | None]:
    """A step for `Database.in_chunks`, which begins at START."""
    chunk = _read(conn, session_id, unfinished, size)
    walk = unfinished.joined(chunk)
    if len(chunk.ids) < size:
        return _judge_all(conn, walk), None
    # The last moment may go on in the next chunk, so it is judged with that.
    last_moment = walk.marks.rindex(OPENS)
    return _judge_all(conn, walk.part(slice(last_moment))), walk.part(slice(last_moment, None))


def _read(conn: Connection, session_id: str, before: Walk, size: int) -> Walk:
    """The next `size` rows after those of `before`."""
    features = conn.features
    repeats = alike((*KEY_WITHOUT_TIME, *features.compared), "m", "previous")
    resume = ""
    if before.ids:
        resume = "AND (m.timestamp, m.id) > (SELECT timestamp, id FROM messages WHERE id = ?)"
    # The whole chunk comes as one row, which SQLite builds without holding Python's lock.
    query = f"""
        SELECT json_group_array(id), json_group_array(slot),
               ifnull(group_concat(state, ''), ''),
               ifnull(group_concat(
                   iif(opens, '{OPENS}', iif(facts IS NULL, '{REPEATS}', '{DIFFERS}')), ''), ''),
               ifnull(group_concat(facts), '')
        FROM (
            SELECT m.id, {features.state()} AS state, previous.id IS NULL AS opens,
                   CAST({features.column("display_order")} AS INTEGER) AS slot,
                   CASE WHEN previous.id IS NOT NULL AND {repeats} THEN NULL
                        ELSE {facts_as_json(features)} END AS facts
            FROM messages m {features.by_time}
            LEFT JOIN messages previous ON previous.id = (
                SELECT max(id) FROM messages {features.by_time}
                WHERE session_id = m.session_id AND timestamp = m.timestamp AND id < m.id)
            WHERE m.session_id = ? {resume}
            ORDER BY m.timestamp, m.id LIMIT ?)"""
    ids, slots, states, marks, arrays = conn.all(query, (session_id, *before.ids[-1:], size))[0]

    # A row that repeats has the facts of the row before it, which may be in the chunk before.
    distinct = (before.facts[-1:] or [Facts()]) + decode_facts(features, json.loads(f"[{arrays}]"))
    facts = [distinct[count] for count in accumulate(map(REPEATS.__ne__, marks))]
    return Walk(json.loads(ids), json.loads(slots), states, marks, facts)


def _judge_all(conn: Connection, walk: Walk) -> Judged:
    first_copies = list(walk.ids)
    equals = [0] * len(walk.ids)
    one_copy = conn.features.has_display_index
    for match in _MOMENT_OF_SEVERAL_ROWS.finditer(walk.marks):
        span = slice(match.start(), match.end())
        is_all_live = not walk.states[span].strip(_LIVE_DIGIT)
        if is_all_live:
            continue
        verdict = _verdict_by_pattern(walk, span, one_copy)
        if verdict:
            ids = [0, *walk.ids[span]]
            first_copies[span] = verdict.first_copies(ids)
            equals[span] = verdict.equals(ids)
        else:
            moment = _as_rows(walk.part(span))
            judge_moment(conn, moment)
            first_copies[span] = [row.first_copy for row in moment]
            equals[span] = [row.equal for row in moment]
    return Judged(walk, first_copies, equals)


class _Verdict(NamedTuple):
    """Each function takes a 0 followed by the ids of a moment, and picks a value for each row."""

    first_copies: Callable[[Sequence[int]], Any]
    equals: Callable[[Sequence[int]], Any]


def _verdict_by_pattern(walk: Walk, span: slice, one_copy: bool) -> _Verdict | None:
    """Where the variants of a moment differ in size, the rule need not look at what they say.

    Most such moments follow one of a few patterns, and each pattern is judged only once.
    """
    states = walk.states[span]
    marks = walk.marks[span]
    if DIFFERS not in marks:
        only = walk.facts[span.start]
        return _judge_pattern(states, marks, ((only.kind, only.model_only),), (), one_copy)

    distinct = list(compress(walk.facts[span], map(REPEATS.__ne__, marks)))
    sizes = {facts.text_size for facts in distinct if not facts.image}
    if len(sizes) < len(distinct):
        return None
    numbers: dict[int | None, int | None] = {None: None}
    slots = [numbers.setdefault(slot, len(numbers)) for slot in walk.slots[span]]
    variants = [(facts.kind, facts.model_only) for facts in distinct]
    return _judge_pattern(states, marks, tuple(variants), tuple(slots), one_copy)


@lru_cache(maxsize=1024)
def _judge_pattern(
    states: str,
    marks: str,
    variants: tuple[tuple[int, bool], ...],
    slots: tuple[int | None, ...],
    one_copy: bool,
) -> _Verdict:
    """Judge a made-up moment whose ids count from 1.

    `variants` has the kind of each, and whether it is model_only. The `slots` are numbered in order
    of appearance, and are left out for a single variant.
    """
    next_variants = iter(variants)
    facts: list[Facts] = []
    for mark in marks:
        if mark == REPEATS:
            facts.append(facts[-1])
        else:
            kind, model_only = next(next_variants)
            facts.append(Facts(kind, model_only))
    ids = list(range(1, len(marks) + 1))
    moment = _as_rows(Walk(ids, list(slots) or [None] * len(ids), states, marks, facts))
    judge(moment, one_copy=one_copy)
    return _Verdict(
        first_copies=itemgetter(*[row.first_copy for row in moment]),
        equals=itemgetter(*[row.equal for row in moment]),
    )


def _as_rows(moment: Walk) -> list[Row]:
    rows: list[Row] = []
    for row_id, slot, state, mark, facts in zip(*moment, strict=True):
        if mark != REPEATS:
            variant = Variant(row_id, key=row_id, facts=facts)
        rows.append(Row(row_id, int(state), slot, variant, first_copy=row_id))
    return rows


def judge_moment(conn: Connection, moment: list[Row]) -> None:
    """Apply the safe rule, after reading from the store what it needs to know."""
    variants = list({row.variant.row_id: row.variant for row in moment}.values())
    if len(variants) > 1:
        _read_digests(conn, variants)
    judge(moment, one_copy=conn.features.has_display_index)

    requests = [row for row in moment if row.variant.facts.kind == Kind.USER]
    if len(variants) > 1 and any(row.variant.facts.image for row in requests):
        _join_picture_forms(conn, requests)


def _read_digests(conn: Connection, variants: list[Variant]) -> None:
    """Only variants of one size and kind can be the same message, so only those are read."""
    alike_in_size = Counter((variant.facts.text_size, variant.facts.kind) for variant in variants)
    for variant in variants:
        if alike_in_size[variant.facts.text_size, variant.facts.kind] == 1:
            continue
        raw = stored.fetch(conn, variant.row_id)
        if raw is None:
            continue
        variant.key = stored.digest(raw, KEY_WITHOUT_TIME)
        filled = [column for column in conn.features.compared if raw[column] is not None]
        variant.columns = {column: stored.digest(raw, [column]) for column in filled}


def _join_picture_forms(conn: Connection, requests: list[Row]) -> None:
    """Hermes first stores a pasted picture as a placeholder, and later in full.

    Both forms stay, and count as one message.
    """
    query = "SELECT CAST(content AS BLOB) FROM messages WHERE id = ?"
    messages = {row.first_copy for row in requests}
    forms = {first: flushed_form(conn.one(query, (first,)) or b"") for first in messages}
    with_picture = {row.first_copy for row in requests if row.variant.facts.image}
    for picture in with_picture:
        same_message = {picture}
        for placeholder in messages - with_picture:
            if forms[placeholder] == forms[picture]:
                same_message.add(placeholder)
        for row in requests:
            if row.first_copy in same_message:
                row.first_copy = min(same_message)
