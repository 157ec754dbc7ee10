"""Turn estimates into the provider's tokens, and learn how its prompt cache behaves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from hermes_tui.context.history import Item
from hermes_tui.store.reading.counters import Counters

# Prices, in fresh input tokens. They are about the same at the large providers.
CACHED_PRICE = 0.1
CACHE_WRITE_PRICE = 1.25  # where the provider charges for filling its cache
OUTPUT_PRICE = 5

IDLE_SECONDS = 300  # most caches forget a prompt after this long

_LEAST_FACTOR = 0.5
_GREATEST_FACTOR = 2.5
_GREATEST_UNFITTED_FACTOR = 1.4  # beyond it, the tokens more likely come from the fixed part
_CALLS_TO_FIT = 6
_REASONING_WEIGHTS = (1, 0, 2)  # a provider is sent it once, never, or under two keys


class Basis(Enum):
    LOG = "log"
    COUNTERS = "counters"
    NONE = "none"


class Size(NamedTuple):
    """The messages of one call, in estimated tokens."""

    text: float
    reasoning: float


@dataclass(frozen=True)
class Scale:
    """A call's tokens are a fixed part, plus a factor times the estimate of its messages."""

    fixed: float  # the system prompt and the definitions of the tools
    factor: float = 1.0
    reasoning_weight: int = 1
    basis: Basis = Basis.NONE

    def of_call(self, size: Size) -> float:
        return self.fixed + self.factor * (size.text + self.reasoning_weight * size.reasoning)

    def of_item(self, item: Item) -> float:
        return self.factor * (item.text_tokens + self.reasoning_weight * item.reasoning_tokens)


def fit_to_log(measured: Sequence[tuple[Size, int]], preamble: float) -> Scale:
    """`measured` pairs the estimate of each call with its real tokens."""
    fits = []
    if len(measured) >= _CALLS_TO_FIT:
        fits = [_least_squares(measured, weight) for weight in _REASONING_WEIGHTS]
    usable = [fit for fit in fits if fit]
    if usable:
        return min(usable, key=lambda fit: round(_error(fit, measured), 9))
    mean_tokens = sum(tokens for _, tokens in measured) / len(measured)
    return _scaled_to([size for size, _ in measured], mean_tokens, preamble, Basis.LOG)


def _least_squares(measured: Sequence[tuple[Size, int]], reasoning_weight: int) -> Scale | None:
    """Of the relative errors, so that the small first calls settle the fixed part."""
    total = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for size, tokens in measured:
        estimate = size.text + reasoning_weight * size.reasoning
        weight = 1 / tokens**2
        total += weight
        sum_x += weight * estimate
        sum_y += weight * tokens
        sum_xx += weight * estimate * estimate
        sum_xy += weight * estimate * tokens
    spread = total * sum_xx - sum_x * sum_x
    if spread <= 0:
        return None
    factor = (total * sum_xy - sum_x * sum_y) / spread
    fixed = (sum_y - factor * sum_x) / total
    if fixed < 0 or not _LEAST_FACTOR <= factor <= _GREATEST_FACTOR:
        return None
    return Scale(fixed, factor, reasoning_weight, Basis.LOG)


def _error(scale: Scale, measured: Sequence[tuple[Size, int]]) -> float:
    return sum((scale.of_call(size) / tokens - 1) ** 2 for size, tokens in measured)


def fit_to_counters(sizes: Sequence[Size], counters: Counters, preamble: float) -> Scale:
    if not (sizes and counters.sent_tokens):
        return Scale(preamble)
    # Hermes also counts calls that left no answer.
    mean_tokens = counters.sent_tokens / (counters.calls or len(sizes))
    return _scaled_to(sizes, mean_tokens, preamble, Basis.COUNTERS)


def _scaled_to(sizes: Sequence[Size], mean_tokens: float, preamble: float, basis: Basis) -> Scale:
    """One figure cannot tell whether reasoning is sent. The fit that scales least decides."""
    mean_text = sum(size.text for size in sizes) / len(sizes)
    mean_reasoning = sum(size.reasoning for size in sizes) / len(sizes)
    fixed = min(preamble, mean_tokens * 0.99)

    def factor_with(reasoning_weight: int) -> float:
        return (mean_tokens - fixed) / max(mean_text + reasoning_weight * mean_reasoning, 1)

    weight = min(_REASONING_WEIGHTS, key=lambda weight: abs(factor_with(weight) - 1))
    factor = min(factor_with(weight), _GREATEST_UNFITTED_FACTOR)
    fixed = mean_tokens - factor * (mean_text + weight * mean_reasoning)
    return Scale(fixed, factor, weight, basis)


class Reuse(NamedTuple):
    """What one call could have had from the cache."""

    tokens: float  # at its start, which the call before it began with too
    is_after_idle: bool
    is_after_change: bool  # such as a prune, which leaves too little to learn from
    cached_tokens: int | None  # what it did get, if the log says


def hit_rates(calls: Sequence[Reuse], counters: Counters) -> list[float]:
    """For each call, the share of an unchanged start that comes from the cache.

    A logged call has its own. Any other gets that of the calls like it: those after an idle gap, or
    those in quick succession.
    """
    telling = [call for call in calls if _tells_rate(call)]
    busy_rate, idle_rate = _rates_by_counters(calls, counters)
    if telling:
        busy_rate = _mean_rate([call for call in telling if not call.is_after_idle], busy_rate)
        idle_rate = _mean_rate([call for call in telling if call.is_after_idle], 0.0)
    rates = []
    for call in calls:
        if _tells_rate(call):
            rates.append(_mean_rate([call], 0.0))
        elif call.is_after_idle:
            rates.append(idle_rate)
        else:
            rates.append(busy_rate)
    return rates


def _tells_rate(call: Reuse) -> bool:
    return call.cached_tokens is not None and call.tokens > 0 and not call.is_after_change


def _mean_rate(calls: list[Reuse], default: float) -> float:
    if not calls:
        return default
    return min(sum(call.cached_tokens or 0 for call in calls) / _tokens_of(calls), 1.0)


def _tokens_of(calls: Iterable[Reuse]) -> float:
    return sum(call.tokens for call in calls)


def _rates_by_counters(calls: Sequence[Reuse], counters: Counters) -> tuple[float, float]:
    """The cached tokens go to the calls in quick succession first, and the rest to the others."""
    if not counters.sent_tokens:
        return 1.0, 0.0  # nothing is known, and most providers have a cache
    cached = counters.cache_read_tokens * len(calls) / (counters.calls or len(calls) or 1)
    busy = max(_tokens_of(call for call in calls if not call.is_after_idle), 1)
    idle = max(_tokens_of(call for call in calls if call.is_after_idle), 1)
    return min(cached / busy, 1.0), min(max(cached - busy, 0) / idle, 1.0)
