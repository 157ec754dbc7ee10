"""Recognise re-stamped copies that have lost their requests.

Requests keep their timestamp, so `reclaim --exact` deletes their copies and leaves the replies.
Such a copy is the whole reply of an earlier turn, and one id is missing between it and the copy of
a neighbouring turn's reply. One of those two replies must have a message that was said only once.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hermes_tui.store.copies.stored_row import Gist, StoredRow, link
from hermes_tui.store.hermes.features import State

Piece = list[StoredRow]  # rows of one turn, under consecutive ids


class _Reply(NamedTuple):
    """All that followed a request."""

    turn: int  # counting each request once
    rows: list[StoredRow]


def _gists(rows: list[StoredRow]) -> tuple[Gist, ...]:
    return tuple(row.gist for row in rows)


class _Replies:
    """The replies seen so far."""

    def __init__(self) -> None:
        self._finished: dict[int, _Reply] = {}  # by turn
        self._current = _Reply(0, [])
        self.turns_saying: dict[Gist, set[int]] = defaultdict(set)

    def begin_turn(self) -> None:
        # A turn that was undone is in no later commit.
        if all(row.state != State.WITHDRAWN for row in self._current.rows):
            self._finished[self._current.turn] = self._current
        self._current = _Reply(self._current.turn + 1, [])

    def add(self, row: StoredRow) -> None:
        self.turns_saying[row.gist].add(self._current.turn)
        if not row.doubtful:
            self._current.rows.append(row)

    def repeated_from(self, turn: int, piece: Piece) -> _Reply | None:
        """The reply of that turn, if the piece repeats it."""
        reply = self._finished.get(turn)
        if reply and _gists(reply.rows) == _gists(piece):
            return reply
        return None

    def surely_repeated(self, piece: Piece) -> _Reply | None:
        """The reply that the piece repeats, if it has a message that was said in no other turn."""
        for row in piece:
            turns = self.turns_saying.get(row.gist, set())
            if len(turns) == 1:
                return self.repeated_from(min(turns), piece)
        return None


class _Pieces:
    """A session, cut before each turn and at each missing id."""

    def __init__(self, rows: list[StoredRow]) -> None:
        self.all: list[Piece] = []
        for row in rows:
            if not self.all or row.opens_turn or not row.follows:
                self.all.append([])
            self.all[-1].append(row)

    def is_headless(self, number: int) -> bool:
        if not 0 < number < len(self.all):
            return False
        first = self.all[number][0]
        return not first.opens_turn and not first.copy_of

    def is_one_id_after_the_last(self, number: int) -> bool:
        return self.all[number][0].id == self.all[number - 1][-1].id + 2

    def adjoins_next(self, number: int) -> bool:
        """Whether nothing but a request is missing between this piece and the next."""
        return (
            self.all[number][-1].is_answer
            and self.is_headless(number + 1)
            and self.is_one_id_after_the_last(number + 1)
        )


def without_headless_copies(rows: list[StoredRow]) -> Iterator[StoredRow]:
    """Link those copies to their originals, and yield all other rows."""
    pieces = _Pieces(rows)
    replies = _Replies()
    source = None  # of the piece before, if that was a copy
    request = None
    for number, piece in enumerate(pieces.all):
        source = _find_source(pieces, number, replies, source)
        if source:
            in_commit: set[StoredRow] = set()
            for row, earlier in zip(piece, source.rows, strict=True):
                link(row, earlier, in_commit, first_id=piece[0].id)
            continue

        head = piece[0]
        if head.is_request and not head.copy_of and not head.gist.is_summary:
            replies.begin_turn()
            request = head
        if not head.opens_turn or head.first is request:
            _add_to_current_reply(pieces, number, replies)
        yield from piece


def _find_source(
    pieces: _Pieces, number: int, replies: _Replies, source_before: _Reply | None
) -> _Reply | None:
    piece = pieces.all[number]
    if not pieces.is_headless(number) or not piece[-1].is_answer:
        return None
    if source_before and pieces.adjoins_next(number - 1):
        source = replies.repeated_from(source_before.turn + 1, piece)
        if source:
            return source
    if not pieces.adjoins_next(number):
        return None

    next_piece = pieces.all[number + 1]
    source = replies.surely_repeated(piece)
    if source:
        if replies.repeated_from(source.turn + 1, next_piece):
            return source
        return None
    next_source = replies.surely_repeated(next_piece)
    if next_source:
        return replies.repeated_from(next_source.turn - 1, piece)
    return None


def _add_to_current_reply(pieces: _Pieces, number: int, replies: _Replies) -> None:
    piece = pieces.all[number]
    new_rows = [row for row in piece if not row.copy_of and not row.opens_turn]
    looks_like_a_copy = (
        pieces.is_headless(number)
        and pieces.is_one_id_after_the_last(number)
        and piece[-1].is_answer
        and all(row.gist in replies.turns_saying for row in new_rows)
    )
    for row in new_rows:
        row.doubtful = looks_like_a_copy
        replies.add(row)
