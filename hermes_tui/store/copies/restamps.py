"""Recognise copies that were stored under a new timestamp.

Before each turn Hermes's gateway drops the timestamps of assistant and tool messages, so a prune or a compaction
stores them again as if they were new. What they say proves nothing, because an agent that polls says the same thing
many times. Their place does: a commit writes consecutive ids, in the order of the transcript, and user messages keep
their timestamp. docs/safety.md has the rule in words.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import NamedTuple

from hermes_tui.store.hermes.features import State

_SPOKEN_ROLES = ("user", "assistant", "tool")  # the gateway leaves bookkeeping rows out of a commit


class Said(NamedTuple):
    """What a commit keeps of a message. A prune may shorten a tool's result and a call's arguments."""

    role: str
    call_ids: tuple[object, ...]
    text: int  # a hash; 0 for a tool result
    is_summary: bool

    def repeats(self, earlier: "Said") -> bool:
        """A compaction may put its summary in front of a message that it carries over."""
        same_text = self.text == earlier.text or self.is_summary
        return self.role == earlier.role and self.call_ids == earlier.call_ids and same_text


@dataclass(slots=True, eq=False)
class StoredRow:
    id: int
    state: int
    timestamp: object
    said: Said
    uid: int | None  # a hash of message_uid
    copy_of: "StoredRow | None" = None
    follows: bool = False  # no id is missing between the row before and this one
    doubtful: bool = False  # it looks like a copy, but nothing proves that

    @property
    def first(self) -> "StoredRow":
        """The first row of its message."""
        row = self
        while row.copy_of:
            row = row.copy_of
        return row

    @property
    def time(self) -> float:
        return self.timestamp if isinstance(self.timestamp, int | float) else 0.0

    @property
    def opens_turn(self) -> bool:
        return self.said.role == "user" or self.said.is_summary

    @property
    def is_answer(self) -> bool:
        return self.said.role == "assistant" and not self.said.call_ids


@dataclass(eq=False)
class _Turn:
    """A user message or a summary with the rows after it, as one commit or the conversation itself wrote them."""

    number: int
    rows: list[StoredRow] = field(default_factory=list)
    source: "_Turn | None" = None  # the earlier turn that it may be a copy of

    @property
    def head(self) -> StoredRow:
        return self.rows[0]

    @property
    def key(self) -> tuple[object, Said]:
        return self.head.timestamp if self.head.said.role == "user" else None, self.head.said

    @property
    def is_new_summary(self) -> bool:
        return self.source is None and self.head.said.is_summary

    @property
    def keeps_uid(self) -> bool:
        """Not so where an upgrade to 0.22.2 gave every row a uid of its own."""
        return (
            self.source is not None
            and self.head.uid is not None
            and self.head.uid == self.source.head.uid
        )

    def runs_into(self, following: "_Turn") -> bool:
        return all(row.follows for row in (*self.rows[1:], following.head))


def link_copies(rows: Sequence[StoredRow]) -> None:
    """Set `copy_of` and `doubtful` on the rows of one session, given in id order."""
    spoken = _link_equal_timestamps(rows)
    turns: list[_Turn] = []
    for row in _without_headless_copies(spoken):
        if row.opens_turn or not turns:
            turns.append(_Turn(len(turns)))
        turns[-1].rows.append(row)
    for run in _runs(turns):
        _link_run(run, turns)
    _link_equal_uids(spoken)


def _link_equal_uids(rows: list[StoredRow]) -> None:
    """Where a copy's place no longer proves it, its uid does. Two live rows stay two: the model is sent both."""
    live = {row.first for row in rows if row.state == State.LIVE}
    firsts: dict[int, StoredRow] = {}
    for row in (row for row in rows if not row.copy_of and row.said.role != "user"):
        first = row if row.uid is None else firsts.setdefault(row.uid, row)
        if (
            first is not row
            and row.said == first.said
            and first.state != State.LIVE
            and not {row, first} <= live
        ):
            row.copy_of = first
            live.update([first] if row in live else [])


def _link_equal_timestamps(rows: Sequence[StoredRow]) -> list[StoredRow]:
    """Returns the rows that a commit may have stamped anew, or used as landmarks."""
    firsts: dict[tuple[object, Said], StoredRow] = {}
    spoken = []
    next_id, unbroken = None, False
    for row in rows:
        unbroken &= row.id == next_id
        next_id = row.id + 1
        if row.said.role in _SPOKEN_ROLES and isinstance(row.timestamp, int | float):
            row.follows, unbroken = unbroken, True
            first = firsts.setdefault((row.timestamp, row.said), row)
            row.copy_of = None if first is row else first
            spoken.append(row)
    return spoken


def _runs(turns: list[_Turn]) -> Iterator[list[_Turn]]:
    """Find each turn's source, and group the turns that repeat earlier ones in order, under consecutive ids."""
    by_key: dict[tuple[object, Said], list[int]] = defaultdict(list)
    by_time: dict[object, list[int]] = defaultdict(list)
    run: list[_Turn] = []
    newest_request = 0.0
    for turn in turns:
        head, earlier = turn.head, by_key[turn.key]
        if head.said.role == "user":
            # A commit may store a request in another form: with its picture, a summary or the time in front.
            if not earlier and (head.time < newest_request or head.said.is_summary):
                earlier = by_time[head.timestamp]
            newest_request = max(newest_request, head.time)
        elif earlier and not _is_same_summary(turn, turns[earlier[-1]], turns):
            earlier = []
        if not (run and run[-1].runs_into(turn) and _extend(run, turn, earlier, turns)):
            yield run
            run = [turn]
            turn.source = turns[earlier[-1]] if earlier else None
        by_key[turn.key].append(turn.number)
        by_time[head.timestamp].append(turn.number)
    yield run


def _is_same_summary(turn: _Turn, earlier: _Turn, turns: list[_Turn]) -> bool:
    """Two compactions can write the same words, so the rows after them must agree too."""
    next_keys = {
        later.key
        for start in (turn, earlier)
        for later in turns[start.number + 1 : start.number + 2]
    }
    return [row.said for row in turn.rows] == [row.said for row in earlier.rows] and len(
        next_keys
    ) == 1


def _extend(run: list[_Turn], turn: _Turn, earlier: list[int], turns: list[_Turn]) -> bool:
    """Add the turn to the run if the same commit can have written it."""
    start, last = run[0].number, run[-1]
    if not earlier:
        # A compaction may keep the first turns before its summary. A run that reaches the newest turn is over.
        if not (
            turn.head.said.is_summary
            and last.source
            and last.source is not _turn_before(start, turns)
        ):
            return False
    elif last.is_new_summary:
        if not (before := bisect_right(earlier, start - 1)):
            return False
        turn.source = turns[earlier[before - 1]]
    else:
        later = bisect_right(earlier, last.source.number) if last.source else len(earlier)
        if later == len(earlier) or earlier[later] >= start:
            return False
        turn.source = turns[earlier[later]]
    run.append(turn)
    return True


def _turn_before(number: int, turns: list[_Turn]) -> _Turn | None:
    """Passing over turns that the user rewound."""
    return next(
        (turns[at] for at in reversed(range(number)) if turns[at].head.state != State.WITHDRAWN),
        None,
    )


def _is_commit(run: list[_Turn], turns: list[_Turn]) -> bool:
    """One repeated turn is not enough: a user can send the same words twice in a second, and get the same reply."""
    turn = run[0]
    if len(run) > 1 or turn.head.said.is_summary or turn.keeps_uid:
        return True
    replaced_everything = (
        turn.head.state == State.LIVE and turns[turn.number - 1].rows[-1].state != State.LIVE
    )
    return (
        replaced_everything and turn.source is not None and turn.source.head.state == State.ARCHIVED
    )


def _link_run(run: list[_Turn], turns: list[_Turn]) -> None:
    if not run:
        return
    is_commit, uids_count = _is_commit(run, turns), any(turn.keeps_uid for turn in run)
    messages = {row.first for turn in run for row in turn.rows if row.copy_of}
    began = turns[run[0].number - 1].rows[-1].time if run[0].number else 0.0
    for turn, following in zip(run, [*run[1:], None], strict=True):
        if turn.source:
            source: _Turn | None = turn.source
            pairs = _pair_turn(turn, turn.source, is_last=following is None)
        elif turn.is_new_summary:
            after_tail = following.source if following and following.source else run[0]
            source = _turn_before(after_tail.number, turns)
            began = max(began, turn.head.time)
            # An older request after it, with no earlier row left, hides where the tail began.
            has_lost_landmark = not following and any(
                t.head.time < began for t in turns[turn.number + 1 : turn.number + 2]
            )
            pairs = (
                _pair_tail(turn, source, is_last=following is None)
                if source and not has_lost_landmark
                else []
            )
        else:
            continue
        for row, earlier in pairs if is_commit else ():
            has_new_stamp = (
                row.time >= began or row.time == earlier.time
            )  # an older one is the message's own
            if has_new_stamp and (not uids_count or row.uid == earlier.uid or row.said.is_summary):
                _link(row, earlier, messages, since=run[0].head.id)
        if source:
            said_there = {row.said for row in source.rows}
            for row in turn.rows[1 : None if following else len(source.rows) if turn.source else 1]:
                row.doubtful = not row.copy_of and row.said in said_there


def _pair_turn(turn: _Turn, source: _Turn, *, is_last: bool) -> list[tuple[StoredRow, StoredRow]]:
    def is_pair(pair: tuple[StoredRow, StoredRow]) -> bool:
        row, earlier = pair
        return row is turn.head or (row.follows and row.said.repeats(earlier.said))

    pairs = list(takewhile(is_pair, zip(turn.rows, source.rows, strict=False)))
    if not is_last:
        # Past a missing id, the source may go on with rows of another turn, whose request a reclaim has deleted.
        is_whole = len(pairs) == len(source.rows) == len(turn.rows)
        return (
            pairs
            if is_whole
            else pairs[:1] + list(takewhile(lambda pair: pair[1].follows, pairs[1:]))
        )
    # New rows come right after the last turn of a commit, so it counts only if it is whole. And in a turn that is
    # still under way nothing is stamped anew, so a new timestamp after a kept one is a new message.
    kept_timestamp = [row.timestamp == earlier.timestamp for row, earlier in pairs[1:]]
    changes_over = any(before and not after for before, after in pairwise(kept_timestamp))
    return pairs if len(pairs) == len(source.rows) and not changes_over else []


def _pair_tail(turn: _Turn, source: _Turn, *, is_last: bool) -> list[tuple[StoredRow, StoredRow]]:
    """The rows after a summary are the end of the turn in which the compaction's tail began."""
    tail = turn.rows[1:]
    if is_last and not source.rows[-1].is_answer:
        # That turn goes on after the commit. Only the originals that Hermes withdrew show where the tail ends.
        carried = sum(row.state == State.WITHDRAWN for row in source.rows)
        tail = tail[:carried]
    pairs = list(zip(reversed(tail), reversed(source.rows[1:]), strict=False))
    if len(pairs) < len(tail) or not all(
        row.follows and row.said.repeats(earlier.said) for row, earlier in pairs
    ):
        return []
    carrier = source.rows[-len(tail) - 1]
    if turn.head.said.call_ids and turn.head.said.repeats(carrier.said):
        pairs.append((turn.head, carrier))
    return pairs


def _link(row: StoredRow, earlier: StoredRow, messages: set[StoredRow], since: int) -> None:
    """`messages` are those that this commit, which starts at the id `since`, is known to hold. It holds each once."""
    kept_its_timestamp = row.copy_of is not None and row.copy_of.id < since
    if row.said.role == "user" or earlier.state == State.LIVE:
        return
    if row.timestamp == earlier.timestamp:
        row.copy_of = earlier.first
    elif not kept_its_timestamp and earlier.first not in messages:
        row.copy_of = earlier.first
        messages.add(earlier.first)


class _Reply(NamedTuple):
    """All that followed a request."""

    turn: int  # counting each request once
    rows: list[StoredRow]


class _Replies:
    """The replies seen so far, to recognise a copy of one that has lost its request."""

    def __init__(self) -> None:
        self._by_words: dict[tuple[Said, ...], dict[int, _Reply]] = defaultdict(dict)
        self._current = _Reply(0, [])
        self.places: dict[Said, set[int]] = defaultdict(set)  # the turns that have said it

    def begin_turn(self) -> None:
        if all(
            row.state != State.WITHDRAWN for row in self._current.rows
        ):  # a rewound turn is in no later commit
            self._by_words[tuple(row.said for row in self._current.rows)][self._current.turn] = (
                self._current
            )
        self._current = _Reply(self._current.turn + 1, [])

    def add(self, row: StoredRow) -> None:
        self.places[row.said].add(self._current.turn)
        if not row.doubtful:
            self._current.rows.append(row)

    def in_turn(self, turn: int, piece: list[StoredRow]) -> _Reply | None:
        return self._by_words.get(tuple(row.said for row in piece), {}).get(turn)

    def only(self, piece: list[StoredRow]) -> _Reply | None:
        """The reply that `piece` repeats, if it has a message that was said nowhere else."""
        places = (self.places.get(row.said, set()) for row in piece)
        turn = next((turn for found in places if len(found) == 1 for turn in found), None)
        return self.in_turn(turn, piece) if turn is not None else None


def _without_headless_copies(rows: list[StoredRow]) -> Iterator[StoredRow]:
    """Link and leave out the copies whose user messages an exact reclaim has deleted.

    Such a copy is the whole reply of an earlier turn, and has one id missing between it and the copy of a neighbouring
    turn's reply. One of those replies must have a message that was said only once.
    """
    pieces: list[list[StoredRow]] = []
    for row in rows:
        if not pieces or row.opens_turn or not row.follows:
            pieces.append([])
        pieces[-1].append(row)
    replies, previous, request = _Replies(), None, None

    def is_headless(at: int) -> bool:
        return 0 < at < len(pieces) and not (pieces[at][0].opens_turn or pieces[at][0].copy_of)

    def adjoins_next(at: int) -> bool:
        return (
            is_headless(at + 1)
            and pieces[at][-1].is_answer
            and pieces[at][-1].id + 2 == pieces[at + 1][0].id
        )

    def source_of(at: int) -> _Reply | None:
        piece = pieces[at]
        if (
            previous
            and adjoins_next(at - 1)
            and (source := replies.in_turn(previous.turn + 1, piece))
        ):
            return source
        if not adjoins_next(at):
            return None
        if source := replies.only(piece):
            return source if replies.in_turn(source.turn + 1, pieces[at + 1]) else None
        following = replies.only(pieces[at + 1])
        return replies.in_turn(following.turn - 1, piece) if following else None

    for at, piece in enumerate(pieces):
        previous = source_of(at) if is_headless(at) and piece[-1].is_answer else None
        if previous:
            messages: set[StoredRow] = set()
            for row, earlier in zip(piece, previous.rows, strict=True):
                _link(row, earlier, messages, since=piece[0].id)
            continue
        head = piece[0]
        if head.said.role == "user" and not head.copy_of and not head.said.is_summary:
            replies.begin_turn()
            request = head
        if not head.opens_turn or head.first is request:
            new = [row for row in piece if not (row.copy_of or row.opens_turn)]
            repeats_only = is_headless(at) and all(row.said in replies.places for row in new)
            for row in new:
                row.doubtful = (
                    repeats_only
                    and pieces[at][0].id - pieces[at - 1][-1].id == 2
                    and piece[-1].is_answer
                )
                replies.add(row)
        yield from piece
