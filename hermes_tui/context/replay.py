"""Replay a conversation call by call, to see what other thresholds would have done to it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.context.calibration import CACHED_PRICE, Scale
from hermes_tui.context.entries import Entry
from hermes_tui.context.history import FOREVER, Item
from hermes_tui.context.measuring import MeasuredContext
from hermes_tui.context.prune import Prune, Transcript
from hermes_tui.context.thresholds import Thresholds


class Recorded(NamedTuple):
    """One message, as the replay needs it."""

    entry: Entry  # for the prune, which decides by Hermes's estimates
    tokens: float  # as the provider counts them
    row_id: int = 0
    repeats_row: int | None = None  # of the earlier result that it fetches again
    end_call: int = FOREVER


class Step(NamedTuple):
    """What happened before one call, whatever the thresholds."""

    added: list[Recorded]
    hit_rate: float = 1.0  # see `calibration.hit_rates`
    is_compaction: bool = False  # then `added` replaces everything
    is_undo: bool = False  # then the messages that end with this call leave


class Recording(NamedTuple):
    steps: list[Step]
    scale: Scale
    fresh_price: float = 1.0
    dollars_per_token: float = 0.0  # of fresh input; 0 where Hermes recorded no cost


class ReplayedCall(NamedTuple):
    tokens: int
    follows_prune: bool


@dataclass(eq=False)
class Outcome:
    thresholds: Thresholds
    calls: list[list[ReplayedCall]] = field(default_factory=list)  # of each conversation
    prunes: int = 0
    refetches: int = 0  # results that were stubs when the model asked for them again
    peak_tokens: int = 0
    tokens_sent: int = 0
    tokens_uncached: int = 0
    cost: float = 0  # of the input, in fresh tokens
    dollars: float = 0
    old_path_bytes: int = 0  # stored by a Hermes that copies the whole transcript at each prune
    in_place_bytes: int = 0


def record(
    context: MeasuredContext, entries: Mapping[int, Entry], calls: int, dollars_per_token: float
) -> Recording:
    """Of the first `calls` calls. `entries` describes the row of each item that they were sent."""
    history = context.history
    repeats = history.repeated_results()

    def recorded(item: Item) -> Recorded:
        earlier = repeats.get(item)
        return Recorded(
            entries[item.row_id],
            context.scale.of_item(item),
            item.row_id,
            earlier.row_id if earlier else None,
            _last_form(item).end_call,
        )

    added = defaultdict(list)
    departures = set()
    for item in history.items:
        if item.replaces is None and item.row_id in entries:
            message = recorded(item)
            if item.first_call < message.end_call:
                added[item.first_call].append(message)
                departures.add(message.end_call)
    steps = []
    for call in range(calls):
        hit_rate = context.calls[call].hit_rate
        if call in history.compactions:
            # What a summary would have said cannot be known, so the replay takes what Hermes left.
            kept = [recorded(item) for item in history.sent_with(call) if item.row_id in entries]
            steps.append(Step(kept, hit_rate, is_compaction=True))
        else:
            steps.append(Step(added[call], hit_rate, is_undo=call in departures))
    return Recording(steps, context.scale, context.fresh_price, dollars_per_token)


def _last_form(item: Item) -> Item:
    while item.replaced_by:
        item = item.replaced_by
    return item


def replay(recordings: Iterable[Recording], thresholds: Thresholds) -> Outcome:
    outcome = Outcome(thresholds)
    for recording in recordings:
        run = _Run(recording, outcome)
        outcome.calls.append(
            [run.call(number, step) for number, step in enumerate(recording.steps)]
        )
    return outcome


class _Run:
    """The context of one conversation, as it would have been."""

    def __init__(self, recording: Recording, outcome: Outcome) -> None:
        self._recording = recording
        self._outcome = outcome
        self._shortened_rows: set[int] = set()
        self._start_over([], rearm=0)
        self._unchanged = 0.0  # the tokens at the start that the call before was sent too

    def call(self, number: int, step: Step) -> ReplayedCall:
        if step.is_compaction:
            self._start_over([], rearm=0)
            self._unchanged = min(self._unchanged, self._tokens)
        elif step.is_undo:
            staying = [message for message in self._messages if message.end_call > number]
            self._start_over(staying, self._transcript.rearm)
            self._unchanged = min(self._unchanged, self._tokens)
        for message in step.added:
            self._add(message)
            if message.repeats_row in self._shortened_rows and not step.is_compaction:
                self._outcome.refetches += 1

        prune = None
        # Hermes looks at the trigger only after a round of tool calls.
        if step.added and step.added[-1].entry.role == "tool" and not step.is_compaction:
            prune = self._transcript.due_prune(round(self._tokens))
        if prune:
            self._apply(prune)
        self._charge(step.hit_rate)
        return ReplayedCall(round(self._tokens), prune is not None)

    def _start_over(self, messages: list[Recorded], rearm: int) -> None:
        self._transcript = Transcript(self._outcome.thresholds, rearm=rearm)
        self._messages: list[Recorded] = []
        self._tokens = self._recording.scale.fixed
        for message in messages:
            self._add(message)

    def _add(self, message: Recorded) -> None:
        self._transcript.append(message.entry)
        self._messages.append(message)
        self._tokens += message.tokens

    def _apply(self, prune: Prune) -> None:
        scale, outcome = self._recording.scale, self._outcome
        for position, form in prune.forms.items():
            message = self._messages[position]
            stub = message._replace(entry=form.as_entry(), tokens=scale.factor * form.tokens)
            self._messages[position] = stub
            self._tokens += stub.tokens - message.tokens
            self._shortened_rows.add(message.row_id)
            # In place, a twin takes the bytes that the row gives up, so the store gains the stub.
            outcome.in_place_bytes += form.bytes
        self._transcript.apply(prune)
        outcome.prunes += 1
        outcome.old_path_bytes += self._transcript.bytes
        before_first_stub = sum(message.tokens for message in self._messages[: min(prune.forms)])
        self._unchanged = min(self._unchanged, scale.fixed + before_first_stub)

    def _charge(self, hit_rate: float) -> None:
        tokens = round(self._tokens)
        cached = round(self._unchanged * hit_rate)
        cost = (tokens - cached) * self._recording.fresh_price + cached * CACHED_PRICE
        outcome = self._outcome
        outcome.peak_tokens = max(outcome.peak_tokens, tokens)
        outcome.tokens_sent += tokens
        outcome.tokens_uncached += tokens - cached
        outcome.cost += cost
        outcome.dollars += cost * self._recording.dollars_per_token
        self._unchanged = self._tokens
