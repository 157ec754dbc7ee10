"""The tokens of each call of a conversation, what filled it, and what each prune did."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from hermes_tui.context import calibration
from hermes_tui.context.calibration import CACHED_PRICE, Reuse, Scale, Size
from hermes_tui.context.call_log import LoggedCall
from hermes_tui.context.history import History, Item
from hermes_tui.store.reading.counters import Counters

# The parts of a call. The results of each tool are a further one, named by `results_of`.
SYSTEM = "system and tools"
CONVERSATION = "conversation"
REASONING = "reasoning"


def results_of(tool: str) -> str:
    return f"{tool} results"


class MeasuredCall(NamedTuple):
    tokens: int  # the cached ones included
    cached_tokens: int
    is_measured: bool  # both figures are from Hermes's log, and not estimates
    hit_rate: float  # see `calibration.hit_rates`


@dataclass(frozen=True)
class Receipt:
    """What a prune that really happened saved, and what it cost."""

    number: int  # counted from 1
    call: int  # the first that was sent its stubs
    stubs: list[Item]
    tokens_freed: int
    cache_lost: int  # tokens that the provider had cached, and had to read afresh
    bytes_stored: int
    paid_off_after: int | None  # calls; None if the conversation ended or was compacted first


class Expense(NamedTuple):
    """What one result has cost, over all the calls that carried it in full."""

    item: Item
    tokens: int
    calls: int

    @property
    def total_tokens(self) -> int:
        return self.tokens * self.calls


class Refetch(NamedTuple):
    shortened: Item  # in full
    again: Item


class MeasuredContext:
    def __init__(
        self,
        history: History,
        logged: dict[int, LoggedCall],
        counters: Counters,
        preamble_tokens: float,
    ) -> None:
        self.history = history
        self.counters = counters
        self._logged = logged
        self._estimates = _estimated_parts(history)
        self._sizes = [_size_of(parts) for parts in self._estimates]
        self.scale = self._calibrate(preamble_tokens)
        self._changed_at = self._first_changes()
        self._reuse = [self._reuse_of(call) for call in range(len(history.calls))]
        rates = calibration.hit_rates(self._reuse, counters)
        self.calls = [self._measure(call, rate) for call, rate in enumerate(rates)]

    @property
    def fresh_price(self) -> float:
        """The relative price of a token that does not come from the cache."""
        if self.counters.cache_write_tokens:
            return calibration.CACHE_WRITE_PRICE
        return 1.0

    def _calibrate(self, preamble_tokens: float) -> Scale:
        measured = []
        for call, line in self._logged.items():
            if self.history.calls[call].is_exact:
                measured.append((self._sizes[call], line.tokens))
        if measured:
            return calibration.fit_to_log(measured, preamble_tokens)
        return calibration.fit_to_counters(self._sizes, self.counters, preamble_tokens)

    def _tokens_of(self, call: int) -> int:
        if call in self._logged:
            return self._logged[call].tokens
        return round(self.scale.of_call(self._sizes[call]))

    def _first_changes(self) -> dict[int, int]:
        """For a call that lacks something of the call before it, the position of the first such."""
        positions: dict[int, int] = {}
        for position, item in enumerate(self.history.items):
            if item.first_call < item.end_call:
                positions.setdefault(item.end_call, position)
        return positions

    def _reuse_of(self, call: int) -> Reuse:
        line = self._logged.get(call)
        cached_tokens = line.cached_tokens if line else None
        if call == 0:
            return Reuse(0, False, False, cached_tokens)
        previous, current = self.history.calls[call - 1 : call + 1]
        is_after_idle = (current.time or 0) - (previous.time or 0) > calibration.IDLE_SECONDS
        if call not in self._changed_at:
            return Reuse(self._tokens_of(call - 1), is_after_idle, False, cached_tokens)
        unchanged = self.scale.fixed
        for item in self.history.items[: self._changed_at[call]]:
            if item.first_call < call < item.end_call:
                unchanged += self.scale.of_item(item)
        return Reuse(unchanged, is_after_idle, True, cached_tokens)

    def _measure(self, call: int, hit_rate: float) -> MeasuredCall:
        line = self._logged.get(call)
        if line:
            return MeasuredCall(line.tokens, line.cached_tokens, True, hit_rate)
        tokens = self._tokens_of(call)
        cached_tokens = min(round(self._reuse[call].tokens * hit_rate), tokens)
        return MeasuredCall(tokens, cached_tokens, False, hit_rate)

    def parts_of(self, call: int) -> dict[str, int]:
        """They add up to the call's tokens. Hermes logs only the sum, so the split is estimated."""
        correction = self._correction(call)
        parts = {SYSTEM: 0}
        for part, estimate in self._estimates[call].items():
            if part == REASONING:
                estimate *= self.scale.reasoning_weight
            tokens = int(estimate * self.scale.factor * correction)
            if tokens > 0:
                parts[part] = tokens
        parts[SYSTEM] = self.calls[call].tokens - sum(parts.values())
        return parts

    def _correction(self, call: int) -> float:
        """What makes the estimates of a call's messages agree with its measured tokens."""
        tokens = self.calls[call].tokens
        estimate = self.scale.of_call(self._sizes[call])
        if tokens <= self.scale.fixed:
            return tokens / estimate if tokens else 0.0
        return (tokens - self.scale.fixed) / max(estimate - self.scale.fixed, 1)

    def tokens_in(self, item: Item, call: int) -> int:
        return round(self.scale.of_item(item) * self._correction(call))

    def largest_items(self, call: int, most: int) -> list[Item]:
        sent = (item for item in self._by_size if item.first_call <= call < item.end_call)
        return list(islice(sent, most))

    @cached_property
    def _by_size(self) -> list[Item]:
        return sorted(self.history.items, key=self.scale.of_item, reverse=True)

    def times_sent(self, item: Item) -> int:
        return max(min(item.end_call, len(self.calls)) - item.first_call, 0)

    def expense_of(self, item: Item) -> Expense:
        return Expense(item, round(self.scale.of_item(item)), self.times_sent(item))

    def costliest_results(self, most: int) -> list[Expense]:
        results = [item for item in self.history.items if item.is_result and not item.is_shortened]
        expenses = [self.expense_of(item) for item in results if self.times_sent(item)]
        expenses.sort(key=lambda expense: expense.total_tokens, reverse=True)
        return expenses[:most]

    def refetches(self) -> list[Refetch]:
        """The results that the model asked for again while it had only their stubs."""
        refetches = []
        for again, earlier in self.history.repeated_results().items():
            if earlier.replaced_by and earlier.end_call < again.first_call:
                refetches.append(Refetch(earlier, again))
        return refetches

    @cached_property
    def prunes(self) -> list[Receipt]:
        """A compaction shortens results too, but is not counted here."""
        stubs_by_call = defaultdict(list)
        for item in self.history.items:
            if item.replaces and item.is_shortened and item.first_call < item.end_call:
                stubs_by_call[item.first_call].append(item)
        calls = sorted(stubs_by_call.keys() - self.history.compactions)
        return [
            self._receipt(number, call, stubs_by_call[call]) for number, call in enumerate(calls, 1)
        ]

    @cached_property
    def prune_before(self) -> dict[int, Receipt]:
        """By the first call that was sent its stubs."""
        return {receipt.call: receipt for receipt in self.prunes}

    def _receipt(self, number: int, call: int, stubs: list[Item]) -> Receipt:
        freed = 0.0
        for stub in stubs:
            freed += self.scale.of_item(stub.replaces or stub) - self.scale.of_item(stub)
        cache_lost = 0.0
        if 0 < call < len(self.calls):
            after = self.calls[call]
            still_sent = self.calls[call - 1].tokens - freed
            cache_lost = max(still_sent * after.hit_rate - after.cached_tokens, 0)
        return Receipt(
            number,
            call,
            stubs,
            tokens_freed=round(freed),
            cache_lost=round(cache_lost),
            bytes_stored=max(self.history.bytes_stored_again[call], 0),
            paid_off_after=self._paid_off_after(call, freed, cache_lost),
        )

    def _paid_off_after(self, first_call: int, freed: float, cache_lost: float) -> int | None:
        debt = cache_lost * (self.fresh_price - CACHED_PRICE)
        for count, call in enumerate(self._calls_until_compaction(first_call), 1):
            price = call.hit_rate * CACHED_PRICE + (1 - call.hit_rate) * self.fresh_price
            debt -= freed * price
            if debt <= 0:
                return count
        return None

    def _calls_until_compaction(self, first_call: int) -> Iterator[MeasuredCall]:
        for call in range(first_call, len(self.calls)):
            if call in self.history.compactions:
                return
            yield self.calls[call]


def _estimated_parts(history: History) -> list[dict[str, float]]:
    """For each call, before calibration."""
    arriving = defaultdict(list)
    leaving = defaultdict(list)
    for item in history.items:
        arriving[item.first_call].append(item)
        leaving[item.end_call].append(item)
    estimates = []
    parts: dict[str, float] = defaultdict(float)
    for call in range(len(history.calls)):
        for sign, items in ((1, arriving), (-1, leaving)):
            for item in items.get(call, ()):
                part = results_of(item.tool) if item.is_result else CONVERSATION
                parts[part] += sign * item.text_tokens
                parts[REASONING] += sign * item.reasoning_tokens
        estimates.append(dict(parts))
    return estimates


def _size_of(parts: dict[str, float]) -> Size:
    reasoning = parts.get(REASONING, 0.0)
    return Size(sum(parts.values()) - reasoning, reasoning)
