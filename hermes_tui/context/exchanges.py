"""Messages with the results of their calls, and the copies of them that have new timestamps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from hermes_tui.store.reading.versions import VersionedMessage

_LONGEST_HEAD = 20  # exchanges that a compaction keeps in front of its summary
_ONE_GO = 0.05  # seconds between the rows of one commit, at most
_STRIPPED_BYTES = 4  # Hermes strips the white space around a text as it loads it


@dataclass(slots=True, eq=False)
class Exchange:
    """A message of the user's or the model's, with the results of its calls.

    A reclaim may keep only the first copy of a result, but it keeps the last copy of the message
    that called it. So a result comes and goes with that message.
    """

    message: VersionedMessage
    arrives: float  # into the context, on the clock of row ids
    leaves: float = math.inf
    is_copy: bool = False  # a compaction stored it as if it were new
    results: list[VersionedMessage] = field(default_factory=list)

    @property
    def role(self) -> str:
        return self.message.versions[0].role

    @property
    def time(self) -> float:
        return self.message.versions[0].time or 0.0

    @property
    def is_summary(self) -> bool:
        """Whether it is one by itself. A summary can also be put into a copy of another message."""
        return self.message.versions[0].is_summary

    @property
    def is_answer(self) -> bool:
        """Whether it stands for a call to the model."""
        return self.role == "assistant" and not (self.is_summary or self.is_copy)

    @property
    def message_count(self) -> int:
        return 1 + len(self.results)

    def resembles(self, other: "Exchange") -> bool:
        own, others = self.message.versions[0], other.message.versions[0]
        if own.role != others.role:
            return False
        if own.calls or others.calls:
            return [call.id for call in own.calls] == [call.id for call in others.calls]
        if own.is_structured or others.is_structured:  # one may have a placeholder for a picture
            return True
        return abs(own.text_bytes - others.text_bytes) <= _STRIPPED_BYTES


def exchanges_of(messages: list[VersionedMessage]) -> list[Exchange]:
    exchanges = []
    newest_caller: dict[str, Exchange] = {}  # by call id, which can repeat in a session
    early_results: dict[str, list[VersionedMessage]] = {}
    for message in messages:
        version = message.versions[0]
        if version.role != "tool":
            exchange = Exchange(message, message.first_row)
            exchanges.append(exchange)
            for call in version.calls:
                newest_caller[call.id] = exchange
                # A reclaim can leave a result with a row that is older than all of its call's.
                exchange.results += early_results.pop(call.id, ())
        elif version.call_id in newest_caller:
            newest_caller[version.call_id].results.append(message)
        else:
            early_results.setdefault(version.call_id, []).append(message)
    for uncalled in early_results.values():
        exchanges += [Exchange(message, message.first_row) for message in uncalled]
    return sorted(exchanges, key=lambda exchange: exchange.arrives)


def copied_tail(earlier: Sequence[Exchange], later: Sequence[Exchange]) -> Sequence[Exchange]:
    """The longest start of `later` that repeats the end of `earlier`."""
    for length in range(min(len(earlier), len(later)), 0, -1):
        start = len(earlier) - length
        if all(earlier[start + at].resembles(later[at]) for at in range(length)):
            return later[:length]
    return []


def copied_head(
    sent: Sequence[Exchange], summary_row: int, summary_time: float
) -> Sequence[Exchange]:
    """The end of `sent`, if it repeats the start and was stored in one go with the summary."""
    for length in range(min(_LONGEST_HEAD, len(sent) // 2), 0, -1):
        end = sent[-length:]
        first_row = summary_row - sum(exchange.message_count for exchange in end)
        is_in_one_go = end[0].arrives == first_row and summary_time - end[0].time < _ONE_GO
        if is_in_one_go and all(map(Exchange.resembles, sent, end)):
            return end
    return []


def mark_inherited(parent: Sequence[Exchange], child: Sequence[Exchange]) -> None:
    """A session that continues another opens with a summary, between copies of its messages."""
    after_summary = 0
    for position, exchange in enumerate(child[:_LONGEST_HEAD]):
        if exchange.is_summary:
            after_summary = position + 1
            break
    for exchange in (*child[:after_summary], *copied_tail(parent, child[after_summary:])):
        exchange.is_copy = True
