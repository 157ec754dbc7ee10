"""When each message of a session came into the model's context, and when it left.

Hermes numbers rows as it stores them, so row ids serve as the clock. A message is sent from its
first row on. It leaves when a compaction does not carry it over, or when the user undoes it.
docs/context.md has the rule in words.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

from hermes_tui.context.exchanges import Exchange, copied_head, copied_tail, exchanges_of
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading.versions import VersionedMessage

# How many rows of other sessions have an id between the two.
CountOthers = Callable[[int, int], int]


class Span(NamedTuple):
    start: float
    end: float


class Course(NamedTuple):
    exchanges: list[Exchange]  # in the order in which they were sent
    compactions: list[int]  # the row of each summary
    unproven: list[Span]  # when the rows that are left do not show what was sent


class _Commit(NamedTuple):
    """The rows that one compaction stored."""

    start: int
    summary_row: int
    summary: Exchange


def trace(messages: list[VersionedMessage], count_others: CountOthers) -> Course:
    return _Tracer(messages, count_others).trace()


class _Tracer:
    def __init__(self, messages: list[VersionedMessage], count_others: CountOthers) -> None:
        self._messages = messages
        self._count_others = count_others
        self._order = exchanges_of(messages)
        self._unproven: list[Span] = []
        self._strays: set[Exchange] = set()  # those that left, but not through a compaction
        # Each of these is a row of a commit that stored the whole transcript again.
        self._copies = sorted(
            row
            for exchange in self._order
            for version in exchange.message.versions
            for row in version.rows
            if row != exchange.message.first_row
        )

    def trace(self) -> Course:
        summaries = {}
        for exchange in self._order:
            for version in exchange.message.versions:
                if version.is_summary:
                    summaries[version.rows[0]] = exchange
        for row in sorted(summaries):
            self._compact(row, summaries[row])
        for exchange in self._order:
            if exchange.leaves == math.inf and exchange.message.state != State.LIVE:
                self._strays.add(exchange)
        if self._strays:
            self._remove_strays()
        return Course(self._order, sorted(summaries), self._unproven)

    def _compact(self, row: int, summary: Exchange) -> None:
        """A compaction stores the first few messages again, then its summary, then the last few."""
        sent = [each for each in self._order if each.arrives < row < each.leaves]
        head = _head(sent, row)
        # Hermes 0.19 gives the copies new timestamps, so they seem to be other messages.
        new_head = [] if head else copied_head(sent, row, summary.time)
        last_dropped, tail = self._drop(sent[len(head) : len(sent) - len(new_head)], row)
        dropped = [each for each in sent if each.leaves == row]
        following = [each for each in self._order if each.arrives > row]
        new_tail = []
        has_tail = bool(dropped and tail) and tail[-1].arrives > dropped[-1].arrives
        if not has_tail and following and following[0].time >= summary.time:
            new_tail = list(copied_tail(dropped, following))
        for exchange in (*new_head, *new_tail):
            exchange.is_copy = True

        if last_dropped:
            start = row - sum(exchange.message_count for exchange in (*head, *new_head))
            commit = _Commit(start, row, summary)
            tail_rows = self._lost_tail_rows(commit, last_dropped)
            if tail_rows:
                self._mark_unproven(commit, last_dropped)
            if tail_rows and not new_tail:
                tail = self._put_back(commit, _seemingly_new(commit, following, tail_rows), tail)
        if summary.arrives == row and tail:
            self._order.remove(summary)
            self._order.insert(self._order.index(tail[0]), summary)

    def _drop(self, after_head: list[Exchange], row: int) -> tuple[Exchange | None, list[Exchange]]:
        """Returns the last exchange that the compaction dropped, and those that it carried over."""
        last_dropped = None
        newest_row = 0
        tail = []
        for exchange in after_head:
            message = exchange.message
            if message.state == State.LIVE or message.last_row >= row:
                tail.append(exchange)
                continue
            exchange.leaves = row
            # If an earlier message has a later row, a commit has already left this one out.
            missed_a_commit = message.last_row < newest_row
            if missed_a_commit or message.state == State.WITHDRAWN:
                self._strays.add(exchange)
            else:
                last_dropped = exchange
                newest_row = message.last_row
        return last_dropped, tail

    def _lost_tail_rows(self, commit: _Commit, last_dropped: Exchange) -> int:
        """A reclaim deletes the originals of the messages that a compaction carried over.

        If it may have, this is how many messages were carried at most. Only the gap in the ids
        tells, and other sessions may have lost rows there too.
        """
        before_tail = last_dropped.message.last_row + len(last_dropped.results)
        ids = commit.start - before_tail - 1 - self._count_others(before_tail, commit.start)
        if ids <= self._rows_between(before_tail, commit.start):
            return 0
        return ids

    def _mark_unproven(self, commit: _Commit, last_dropped: Exchange) -> None:
        """The stubs of the last prune may be gone too, so that they seem to be the compaction's."""
        start = max(last_dropped.arrives + 1, self._last_copy_before(commit.start))
        self._unproven.append(Span(min(start, commit.start - 1), commit.summary_row))

    def _put_back(
        self, commit: _Commit, carried: list[Exchange], tail: list[Exchange]
    ) -> list[Exchange]:
        """Moves exchanges whose originals are gone to before the commit. Returns the whole tail."""
        if not carried:
            return tail
        last_commit = self._last_copy_before(commit.start)
        among_them = [
            each for each in tail if each.time > carried[0].time and each.arrives > last_commit
        ]
        moved = sorted(among_them + carried, key=lambda each: each.time)
        for number, exchange in enumerate(moved, 1):
            exchange.arrives = commit.start - 1 + number / (len(moved) + 1)
        is_moved = set(moved)
        others = [each for each in self._order if each not in is_moved]
        earlier = [each for each in others if each.arrives < commit.start]
        later = [each for each in others if each.arrives >= commit.start]
        self._order = earlier + moved + later
        return [each for each in tail if each not in is_moved] + moved

    def _rows_between(self, after: int, before: int) -> int:
        count = 0
        for message in self._messages:
            for version in message.versions:
                count += bisect_left(version.rows, before) - bisect_right(version.rows, after)
        return count

    def _last_copy_before(self, row: int) -> int:
        position = bisect_left(self._copies, row)
        return self._copies[position - 1] if position else 0

    def _next_copy_after(self, row: int) -> float:
        position = bisect_right(self._copies, row)
        return self._copies[position] if position < len(self._copies) else math.inf

    def _remove_strays(self) -> None:
        spoken = [exchange for exchange in self._order if not exchange.is_summary]
        staying = [exchange for exchange in spoken if exchange not in self._strays]
        arrivals = sorted(exchange.arrives for exchange in staying)
        requests = sorted(exchange.arrives for exchange in staying if exchange.role == "user")
        undone_runs: list[list[Exchange]] = []
        run = None
        for exchange in spoken:
            if exchange not in self._strays:
                run = None
            elif run is not None:
                run.append(exchange)
            elif exchange.role == "user":  # an undo begins at a request
                run = [exchange]
                undone_runs.append(run)
            else:
                self._remove_unexplained(exchange, requests)
        for run in undone_runs:
            self._remove_undone(run, arrivals)

    def _remove_undone(self, run: list[Exchange], arrivals: list[float]) -> None:
        last_row = max(exchange.message.last_row for exchange in run)
        next_message = _first_after(arrivals, last_row)
        for exchange in run:
            exchange.leaves = min(exchange.leaves, next_message)
        # Two turns may have been undone at once, or the first before the second began.
        requests = [exchange for exchange in run if exchange.role == "user"]
        if len(requests) > 1:
            self._unproven.append(Span(requests[1].arrives, next_message))
        # A reclaim deletes the undone copies of a message, and with them the proof of the undo.
        if run[0].message.state == State.ARCHIVED:
            self._unproven.append(Span(last_row, self._next_copy_after(last_row)))

    def _remove_unexplained(self, exchange: Exchange, requests: list[float]) -> None:
        """Most likely the next commit stored it again, in a form that we cannot tie to it."""
        exchange.leaves = min(exchange.leaves, self._next_copy_after(exchange.message.last_row))
        self._unproven.append(Span(exchange.arrives, _first_after(requests, exchange.leaves)))


def _head(sent: list[Exchange], summary_row: int) -> list[Exchange]:
    """The first messages, as far as the compaction stored them again."""
    remaining = sum(exchange.message_count for exchange in sent)
    head = []
    for exchange in sent:
        message = exchange.message
        # A copy from an earlier commit would have all the remaining messages behind it.
        is_copy_in_commit = (
            message.last_row != message.first_row and summary_row - message.last_row < remaining
        )
        is_kept = is_copy_in_commit or message.state == State.LIVE
        holds_summary = any(version.rows[0] == summary_row for version in message.versions)
        if holds_summary or not is_kept:
            break
        head.append(exchange)
        remaining -= exchange.message_count
    return _as_far_as_adjoining(head, summary_row)


def _as_far_as_adjoining(head: list[Exchange], summary_row: int) -> list[Exchange]:
    """The copies of the head come right before the summary. Any others are a prune's."""
    expected_row = summary_row - sum(exchange.message_count for exchange in head)
    for position, exchange in enumerate(head):
        message = exchange.message
        is_carried_further = message.state == State.LIVE or message.last_row > summary_row
        if not is_carried_further and message.last_row != expected_row:
            return head[:position]
        expected_row += exchange.message_count
    return head


def _seemingly_new(commit: _Commit, following: list[Exchange], tail_rows: int) -> list[Exchange]:
    """The exchanges whose first rows may be the compaction's copies."""
    if commit.summary.arrives != commit.summary_row:  # the summary is in the first of the tail
        return [each for each in following if each.arrives < commit.summary_row + tail_rows]
    within = [each for each in following if each.arrives <= commit.summary_row + tail_rows]
    return [each for each in within if each.time <= commit.summary.time]


def _first_after(moments: list[float], moment: float) -> float:
    position = bisect_right(moments, moment)
    return moments[position] if position < len(moments) else math.inf
