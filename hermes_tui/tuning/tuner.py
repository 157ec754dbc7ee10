"""Compare thresholds on a sample, and recommend the best."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import product

from hermes_tui.context.calibration import Basis
from hermes_tui.context.replay import Outcome, replay
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.tuning.sample import Sample

TRIGGERS = (12_000, 24_000, 48_000, 96_000, 160_000)
# Smaller results would save more still, but the replay cannot see what the model then misses.
_MIN_RESULT_CHARS = (4000, 8000, 16_000)
_MIN_RECLAIM_TOKENS = (4096, 8192, 16_384, 32_768)
_AS_CHEAP = 1.02
_CLOSE_ENOUGH = 0.02


class Tuner:
    def __init__(
        self,
        sample: Sample,
        saved: Thresholds,
        min_result_chars: int | None = None,
        min_reclaim_tokens: int | None = None,
    ) -> None:
        """A minimum that is given is one that the recommendation must keep."""
        self.sample = sample
        self.saved = saved
        self._result_sizes = _choices(min_result_chars, saved.min_result_chars, _MIN_RESULT_CHARS)
        self._gains = _choices(min_reclaim_tokens, saved.min_reclaim_tokens, _MIN_RECLAIM_TOKENS)
        self._outcomes: dict[Thresholds, Outcome] = {}

    def outcome(self, thresholds: Thresholds) -> Outcome:
        if thresholds.trigger == 0:
            thresholds = replace(self.saved, trigger=0)  # the other values then do nothing
        if thresholds not in self._outcomes:
            recordings = [each.recording for each in self.sample.conversations]
            self._outcomes[thresholds] = replay(recordings, thresholds)
        return self._outcomes[thresholds]

    @property
    def now(self) -> Outcome:
        return self.outcome(self.saved)

    @property
    def off(self) -> Outcome:
        return self.outcome(Thresholds(trigger=0))

    def by_trigger(self, tried: Thresholds) -> list[Outcome]:
        """The usual triggers, the saved one and the tried one, all with the tried minimums."""
        triggers = sorted({0, self.saved.trigger, tried.trigger, *TRIGGERS})
        return [self.outcome(replace(tried, trigger=trigger)) for trigger in triggers]

    def table(self, tried: Thresholds) -> list[Outcome]:
        """An outcome for each trigger, and the recommended one if that is not among them."""
        outcomes = self.by_trigger(tried)
        if self.best not in outcomes:
            outcomes.append(self.best)
        return sorted(outcomes, key=lambda outcome: outcome.thresholds.trigger)

    def error_of(self, outcome: Outcome) -> float | None:
        """Of its tokens, against the real ones. None where Hermes has counted none."""
        real = replayed = 0
        for conversation, calls in zip(self.sample.conversations, outcome.calls, strict=True):
            if conversation.basis is not Basis.NONE:
                real += sum(call.tokens for call in conversation.real_calls)
                replayed += sum(call.tokens for call in calls)
        return replayed / real - 1 if real else None

    def likelier_than_saved(self) -> Outcome | None:
        """A trigger that fits what happened far better, as it does after a change of the config."""

        def distance(outcome: Outcome) -> float:
            return abs(self.error_of(outcome) or 0)

        closest = min(self.by_trigger(self.saved), key=distance)
        if distance(self.now) > max(_CLOSE_ENOUGH, 3 * distance(closest)):
            return closest
        return None

    @cached_property
    def best(self) -> Outcome:
        """First the trigger, so that it is good by itself, and then the two minimums for it."""
        if not self.sample.has_prune:
            return self.off
        start = replace(
            self.saved, min_result_chars=self._result_sizes[0], min_reclaim_tokens=self._gains[0]
        )
        by_trigger = self.by_trigger(start)
        pruning = [outcome for outcome in by_trigger if outcome.prunes] or by_trigger[1:2]
        chosen = _calmest(pruning, preferred=[self.now])
        by_minimums = [
            self.outcome(replace(chosen.thresholds, min_result_chars=size, min_reclaim_tokens=gain))
            for size, gain in product(self._result_sizes, self._gains)
        ]
        unchanged = self.outcome(start)
        return _calmest([*by_trigger, *by_minimums], preferred=[unchanged, self.off, chosen])


def _choices(given: int | None, saved: int, usual: Iterable[int]) -> list[int]:
    """The first is the one to start from."""
    if given is not None:
        return [given]
    return [saved, *(value for value in usual if value != saved)]


def _calmest(outcomes: Collection[Outcome], preferred: Iterable[Outcome]) -> Outcome:
    """Of those about as cheap as the cheapest, one that asks least change, or prunes least."""
    cheapest = min(outcome.cost for outcome in outcomes)
    as_cheap = [outcome for outcome in outcomes if outcome.cost <= cheapest * _AS_CHEAP]
    for outcome in preferred:
        if outcome in as_cheap:
            return outcome
    return min(as_cheap, key=lambda outcome: (outcome.prunes, outcome.refetches, outcome.cost))
