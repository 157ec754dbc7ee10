"""Split a session into turns, and find the runs of turns that repeat earlier ones in order."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hermes_tui.store.copies.stored_row import Gist, StoredRow
from hermes_tui.store.hermes.features import State


@dataclass(eq=False)
class Turn:
    """A request or a summary, with the rows after it."""

    number: int
    rows: list[StoredRow] = field(default_factory=list)
    source: "Turn | None" = None  # the earlier turn that it may be a copy of

    @property
    def head(self) -> StoredRow:
        return self.rows[0]

    @property
    def key(self) -> tuple[object, Gist]:
        """Equal for a turn and its copies. Only a request keeps its timestamp."""
        if self.head.is_request:
            return self.head.timestamp, self.head.gist
        return None, self.head.gist

    @property
    def is_new_summary(self) -> bool:
        return self.source is None and self.head.gist.is_summary

    @property
    def keeps_uid(self) -> bool:
        """Not so where an upgrade to Hermes 0.22.2 gave every row a uid of its own."""
        if self.source is None or self.head.uid is None:
            return False
        return self.head.uid == self.source.head.uid

    def runs_into(self, following: "Turn") -> bool:
        return following.head.follows and all(row.follows for row in self.rows[1:])


def split_into_turns(rows: Iterable[StoredRow]) -> list[Turn]:
    turns: list[Turn] = []
    for row in rows:
        if row.opens_turn or not turns:
            turns.append(Turn(len(turns)))
        turns[-1].rows.append(row)
    return turns


def turn_before(turn: Turn, turns: list[Turn]) -> Turn | None:
    """Passing over the turns that the user has undone."""
    for number in reversed(range(turn.number)):
        if turns[number].head.state != State.WITHDRAWN:
            return turns[number]
    return None


def turn_after(turn: Turn, turns: list[Turn]) -> Turn | None:
    if turn.number + 1 < len(turns):
        return turns[turn.number + 1]
    return None


def find_runs(turns: list[Turn]) -> Iterator[list[Turn]]:
    """Set each turn's source, and group the turns that one commit can have written."""
    numbers_by_key: dict[tuple[object, Gist], list[int]] = defaultdict(list)
    numbers_by_time: dict[object, list[int]] = defaultdict(list)
    run: list[Turn] = []
    newest_request = 0.0
    for turn in turns:
        head = turn.head
        earlier = numbers_by_key[turn.key]
        if head.is_request:
            # A commit may store a request in another form: with its picture, or behind a summary
            # or the time.
            if not earlier and (head.time < newest_request or head.gist.is_summary):
                earlier = numbers_by_time[head.timestamp]
            newest_request = max(newest_request, head.time)
        elif earlier and not _is_same_summary(turn, turns[earlier[-1]], turns):
            earlier = []

        if not _extend(run, turn, earlier, turns):
            if run:
                yield run
            run = [turn]
            if earlier:
                turn.source = turns[earlier[-1]]
        numbers_by_key[turn.key].append(turn.number)
        numbers_by_time[head.timestamp].append(turn.number)
    if run:
        yield run


def _is_same_summary(turn: Turn, earlier: Turn, turns: list[Turn]) -> bool:
    """Two compactions can write the same words, so the rows after them must agree too."""
    if [row.gist for row in turn.rows] != [row.gist for row in earlier.rows]:
        return False
    following = turn_after(turn, turns)
    return following is None or following.key == turns[earlier.number + 1].key


def _extend(run: list[Turn], turn: Turn, earlier: list[int], turns: list[Turn]) -> bool:
    """Add the turn to the run, if the same commit can have written it.

    `earlier` has the numbers of the turns that it looks like, in order.
    """
    if not run or not run[-1].runs_into(turn):
        return False
    last = run[-1]
    before_the_run = earlier[: bisect_right(earlier, run[0].number - 1)]

    if not earlier:
        # A compaction may keep the first turns, and put its summary after them. But a run that has
        # reached the newest turn is over.
        if not turn.head.gist.is_summary or last.source is None:
            return False
        if last.source is turn_before(run[0], turns):
            return False
    elif last.is_new_summary:
        if not before_the_run:
            return False
        turn.source = turns[before_the_run[-1]]
    else:
        if last.source is None:
            return False
        position = bisect_right(before_the_run, last.source.number)
        if position == len(before_the_run):
            return False
        turn.source = turns[before_the_run[position]]
    run.append(turn)
    return True
