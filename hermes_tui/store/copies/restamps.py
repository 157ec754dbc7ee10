"""Recognise copies that were stored under a new timestamp.

Before each turn, Hermes's gateway drops the timestamps of assistant and tool messages, so a commit
stores them again as if they were new. What they say proves nothing, because an agent that polls
says the same thing many times. Their place does: a commit writes consecutive ids, in the order of
the conversation, and requests keep their timestamp. docs/safety.md has the rule in words.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest
from typing import NamedTuple

from hermes_tui.store.copies.headless import without_headless_copies
from hermes_tui.store.copies.stored_row import Gist, StoredRow, link
from hermes_tui.store.copies.turns import Turn, find_runs, split_into_turns, turn_after, turn_before
from hermes_tui.store.hermes.features import State

_SPOKEN_ROLES = ("user", "assistant", "tool")  # the gateway's commits leave bookkeeping rows out


class _Pair(NamedTuple):
    row: StoredRow
    earlier: StoredRow  # the row that it may be a copy of

    @property
    def fits(self) -> bool:
        return self.row.follows and self.row.gist.repeats(self.earlier.gist)


def link_copies(rows: Sequence[StoredRow]) -> None:
    """Set `copy_of` and `doubtful` on the rows of one session, given in id order."""
    spoken = _spoken_rows(rows)
    _link_equal_timestamps(spoken)
    turns = split_into_turns(without_headless_copies(spoken))
    for run in find_runs(turns):
        _link_run(run, turns)
    _link_equal_uids(spoken)


def _spoken_rows(rows: Sequence[StoredRow]) -> list[StoredRow]:
    """The rows that a commit may have stamped anew or used as landmarks, with `follows` set."""
    spoken = []
    expected_id = None
    has_gap = True
    for row in rows:
        if row.id != expected_id:
            has_gap = True
        expected_id = row.id + 1
        if row.gist.role in _SPOKEN_ROLES and isinstance(row.timestamp, int | float):
            row.follows = not has_gap
            has_gap = False
            spoken.append(row)
    return spoken


def _link_equal_timestamps(rows: list[StoredRow]) -> None:
    firsts: dict[tuple[object, Gist], StoredRow] = {}
    for row in rows:
        first = firsts.setdefault((row.timestamp, row.gist), row)
        if first is not row:
            row.copy_of = first


def _link_equal_uids(rows: list[StoredRow]) -> None:
    """Where a copy's place no longer proves it, its uid does."""
    live_messages = {row.first for row in rows if row.state == State.LIVE}
    firsts: dict[int, StoredRow] = {}
    for row in rows:
        if row.copy_of or row.is_request or row.uid is None:
            continue
        first = firsts.setdefault(row.uid, row)
        if first is row or first.gist != row.gist or first.state == State.LIVE:
            continue
        if row in live_messages and first in live_messages:
            continue  # two live rows stay two, since the model is sent both
        row.copy_of = first
        if row in live_messages:
            live_messages.add(first)


def _is_commit(run: list[Turn], turns: list[Turn]) -> bool:
    """One repeated turn is not enough: a user can send the same words twice in a second."""
    turn = run[0]
    if len(run) > 1 or turn.head.gist.is_summary or turn.keeps_uid:
        return True
    if turn.source is None or turn.source.head.state != State.ARCHIVED:
        return False
    # The turn has replaced all that was live.
    row_before = turns[turn.number - 1].rows[-1]
    return turn.head.state == State.LIVE and row_before.state != State.LIVE


def _link_run(run: list[Turn], turns: list[Turn]) -> None:
    is_commit = _is_commit(run, turns)
    uids_must_match = any(turn.keeps_uid for turn in run)
    in_commit = {row.first for turn in run for row in turn.rows if row.copy_of}
    began = 0.0  # the commit was not written before this time
    if run[0].number:
        began = turns[run[0].number - 1].rows[-1].time

    for turn, following in zip_longest(run, run[1:]):
        is_last = following is None
        source = turn.source
        if source:
            pairs = _pair_turn(turn, source, is_last=is_last)
        elif turn.is_new_summary:
            began = max(began, turn.head.time)
            source = _source_of_tail(run, following, turns)
            if source is None:
                continue
            pairs = _pair_tail(turn, source, is_last=is_last)
            if is_last and _has_lost_its_landmark(turn, began, turns):
                pairs = []
        else:
            continue

        for row, earlier in pairs:
            # A timestamp from before the commit is the message's own.
            could_be_copy = row.time >= began or row.time == earlier.time
            uid_agrees = not uids_must_match or row.uid == earlier.uid or row.gist.is_summary
            if is_commit and could_be_copy and uid_agrees:
                link(row, earlier, in_commit, first_id=run[0].head.id)
        _mark_doubtful(turn, source, is_last=is_last)


def _source_of_tail(run: list[Turn], following: Turn | None, turns: list[Turn]) -> Turn | None:
    """The turn in which the tail begins that a compaction carried over, after its summary."""
    if following and following.source:
        return turn_before(following.source, turns)
    return turn_before(run[0], turns)


def _has_lost_its_landmark(summary: Turn, began: float, turns: list[Turn]) -> bool:
    """An older request after a summary, whose first row is gone, hides where the tail began."""
    following = turn_after(summary, turns)
    return following is not None and following.head.time < began


def _mark_doubtful(turn: Turn, source: Turn, *, is_last: bool) -> None:
    # New rows come right after the last turn of a commit, and there is no doubt about those.
    if not is_last:
        end = len(turn.rows)
    elif turn.source:
        end = len(source.rows)
    else:
        return
    gists = {row.gist for row in source.rows}
    for row in turn.rows[1:end]:
        row.doubtful = not row.copy_of and row.gist in gists


def _pair_turn(turn: Turn, source: Turn, *, is_last: bool) -> list[_Pair]:
    heads = _Pair(turn.head, source.head)
    replies = list(takewhile(lambda pair: pair.fits, map(_Pair, turn.rows[1:], source.rows[1:])))
    covers_source = len(replies) == len(source.rows) - 1

    if not is_last:
        if covers_source and len(turn.rows) == len(source.rows):
            return [heads, *replies]
        # Past a missing id, the source may go on with rows of another turn, whose request a
        # reclaim has deleted.
        return [heads, *takewhile(lambda pair: pair.earlier.follows, replies)]

    # New rows come right after the last turn of a commit, so it counts only if it is whole.
    if not covers_source:
        return []
    # In a turn that is still under way nothing is stamped anew, so a new timestamp after a kept
    # one is a new message.
    kept_timestamps = [row.timestamp == earlier.timestamp for row, earlier in replies]
    if any(before and not after for before, after in pairwise(kept_timestamps)):
        return []
    return [heads, *replies]


def _pair_tail(summary: Turn, source: Turn, *, is_last: bool) -> list[_Pair]:
    """The rows after a summary are the end of the turn in which the compaction's tail began."""
    tail = summary.rows[1:]
    if is_last and not source.rows[-1].is_answer:
        # That turn goes on after the commit. Only the originals that Hermes has withdrawn show
        # where the tail ends.
        carried = sum(row.state == State.WITHDRAWN for row in source.rows)
        tail = tail[:carried]
    pairs = list(map(_Pair, reversed(tail), reversed(source.rows[1:])))
    if len(pairs) < len(tail) or not all(pair.fits for pair in pairs):
        return []
    # The summary may have been merged into the call before the tail.
    before_tail = source.rows[-len(tail) - 1]
    if summary.head.gist.call_ids and summary.head.gist.repeats(before_tail.gist):
        pairs.append(_Pair(summary.head, before_tail))
    return pairs
