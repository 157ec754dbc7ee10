"""The calls of a conversation, and which form of each message every call was sent.

The Context view and the replay both work from this one model.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from hermes_tui.context import stubs
from hermes_tui.context.course import Course
from hermes_tui.context.exchanges import Exchange
from hermes_tui.context.tokens import BYTES_PER_TOKEN, PER_MESSAGE
from hermes_tui.store.reading.tool_calls import Call as ToolCall
from hermes_tui.store.reading.versions import Version, VersionedMessage

FOREVER = 2**62  # the end_call of what is still in the context


class Call(NamedTuple):
    """One request to the model. Each message of the model's is the answer to one."""

    session_id: str
    answer_row: int
    time: float | None
    is_exact: bool  # whether the store still proves what it was sent


@dataclass(slots=True, eq=False)
class Item:
    """One form of a message, which went out with the calls from `first_call` up to `end_call`."""

    version: Version
    first_call: int
    end_call: int
    asked_by: ToolCall | None = None  # of a result
    replaces: "Item | None" = None
    replaced_by: "Item | None" = None

    @property
    def row_id(self) -> int:
        return self.version.row_id

    @property
    def is_result(self) -> bool:
        return self.version.role == "tool"

    @property
    def tool(self) -> str:
        if self.asked_by:
            return self.asked_by.name
        return self.version.tool_name[:80] or "tool"

    @property
    def is_shortened(self) -> bool:
        """Whether a prune or a compaction made it out of a longer form."""
        if self.replaces is None:
            return self.is_result and stubs.is_stub(self.version.short_text)
        return self.version.role != "user" and not self.version.is_summary

    @property
    def text_tokens(self) -> float:
        """Before calibration, like `reasoning_tokens`."""
        return PER_MESSAGE + self.version.text_bytes / BYTES_PER_TOKEN

    @property
    def reasoning_tokens(self) -> float:
        return self.version.reasoning_bytes / BYTES_PER_TOKEN


@dataclass
class History:
    """Calls are numbered from 0. What happened after the last one has the next number."""

    calls: list[Call] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)  # in the order in which they were sent
    compactions: set[int] = field(default_factory=set)  # the first call after each
    bytes_stored_again: Counter[int] = field(default_factory=Counter)  # just before each call

    def sent_with(self, call: int) -> list[Item]:
        return [item for item in self.items if item.first_call <= call < item.end_call]

    def repeated_results(self) -> dict[Item, Item]:
        """For a result that the model has asked for before, the earlier one.

        A file that is read again counts whatever comes back. Any other call must give as much as
        it did before, or it may have been made for its news.
        """
        repeats = {}
        newest: dict[tuple[str, str], Item] = {}
        for item in self.items:
            if item.asked_by is None or item.replaces or item.is_shortened:
                continue
            request = (item.asked_by.name, item.asked_by.arguments)
            earlier = newest.get(request)
            newest[request] = item
            if earlier is None or earlier.first_call == item.first_call:
                continue
            if item.tool == "read_file" or item.version.text_bytes == earlier.version.text_bytes:
                repeats[item] = earlier
        return repeats

    def add_session(self, session_id: str, course: Course, repeat_sizes: dict[int, int]) -> None:
        """A later session of the conversation begins with a compaction of the one before."""
        first_call = len(self.calls)
        if self.items:
            self._end_all(first_call)
        asked = [exchange for exchange in course.exchanges if exchange.is_answer]
        asked.sort(key=lambda exchange: exchange.arrives)
        clock = _Clock([exchange.arrives for exchange in asked], first_call)

        unproven = clock.calls_within(course)
        for number, exchange in enumerate(asked, first_call):
            version = exchange.message.versions[0]
            self.calls.append(
                Call(session_id, version.row_id, version.time, number not in unproven)
            )
        for exchange in course.exchanges:
            self._add_exchange(exchange, clock)
        self.compactions.update(map(clock.next_call, course.compactions))
        for row_id, size in repeat_sizes.items():
            self.bytes_stored_again[clock.next_call(row_id)] += size

    def _end_all(self, call: int) -> None:
        self.compactions.add(call)
        for item in self.items:
            item.end_call = min(item.end_call, call)

    def _add_exchange(self, exchange: Exchange, clock: "_Clock") -> None:
        first_call = clock.next_call(exchange.arrives)
        end_call = max(clock.first_call_without(exchange.leaves), first_call)
        version = exchange.message.versions[0]
        self._add_message(exchange.message, Item(version, first_call, end_call), clock)
        if not exchange.results:
            return
        calls = {call.id: call for call in version.calls}
        results = exchange.results
        if len(results) > 1:  # a prune in place, or a reclaim, can leave their rows in any order
            order = list(calls)
            results = sorted(results, key=lambda each: order.index(each.versions[0].call_id))
        for result in results:
            version = result.versions[0]
            item = Item(version, first_call, end_call, asked_by=calls[version.call_id])
            self._add_message(result, item, clock)

    def _add_message(self, message: VersionedMessage, item: Item, clock: "_Clock") -> None:
        """`item` spans all the calls that were sent the message. Each later form takes its end."""
        self.items.append(item)
        if len(message.versions) == 1:
            return
        for change in _changes(message):
            call = min(max(clock.next_call(change.row_id), item.first_call), item.end_call)
            later = Item(change.new, call, item.end_call, item.asked_by, replaces=item)
            item.version = change.old
            item.end_call = call
            item.replaced_by = later
            if change.is_in_place:
                # The row that was added holds what another gave up, so the store gained the stub.
                self.bytes_stored_again[call] -= change.old.text_bytes - change.new.text_bytes
            self.items.append(later)
            item = later


class _Change(NamedTuple):
    old: Version
    new: Version
    row_id: int  # of the row that the change added
    is_in_place: bool


def _changes(message: VersionedMessage) -> Iterator[_Change]:
    """A prune in place overwrites a row, so the ids do not say which form came first: sizes do."""
    versions = message.versions
    if versions[0].role != "user":
        versions = sorted(versions, key=lambda each: (each.is_summary, -each.text_bytes))
    for old, new in pairwise(versions):
        twins = old.rows[bisect_right(old.rows, new.rows[0]) :]
        if twins:
            yield _Change(old, new, twins[0], is_in_place=True)
        else:
            yield _Change(old, new, new.rows[0], is_in_place=False)


class _Clock:
    """Turns the row ids of one session into the numbers of calls."""

    def __init__(self, answer_rows: list[float], first_call: int) -> None:
        self._answer_rows = answer_rows
        self._first_call = first_call

    def next_call(self, row_id: float) -> int:
        return self._first_call + bisect_right(self._answer_rows, row_id)

    def first_call_without(self, leaves: float) -> int:
        if leaves == math.inf:
            return FOREVER
        return self._first_call + bisect_left(self._answer_rows, leaves)

    def calls_within(self, course: Course) -> set[int]:
        calls: set[int] = set()
        for span in course.unproven:
            start = self._first_call + bisect_left(self._answer_rows, span.start)
            calls.update(range(start, self.next_call(span.end)))
        return calls
