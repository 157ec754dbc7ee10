"""Replay conversations request by request, to see what a setting would have done."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.context.entries import Entry
from hermes_tui.context.prune import Transcript
from hermes_tui.context.thresholds import Thresholds

CACHED_PRICE = 0.1  # of a token read from the provider's prompt cache, against a fresh one


class Request(NamedTuple):
    tokens: int
    pruned: bool  # just before it


@dataclass
class Outcome:
    settings: Thresholds
    prunes: int = 0
    peak_tokens: int = 0
    tokens_sent: int = 0
    tokens_uncached: int = 0
    old_path_bytes: int = 0
    in_place_bytes: int = 0

    @property
    def cost(self) -> float:
        return self.tokens_uncached + CACHED_PRICE * (self.tokens_sent - self.tokens_uncached)


def replay(
    conversations: Iterable[Sequence[Entry]],
    settings: Thresholds,
    trace: list[Request] | None = None,
) -> Outcome:
    """`trace` gains every request."""
    outcome = Outcome(settings)
    for entries in conversations:
        context, cached = Transcript(settings), 0
        for entry in entries:
            if (
                entry.is_summary
            ):  # the session was compressed here: a summary and a tail replaced the rest
                tail = context.entries[max(len(context.entries) - settings.protect_last, 0) :]
                context, cached = Transcript(settings, [entry, *tail]), 0
                continue
            if entry.role == "assistant":
                prunes_before = outcome.prunes
                cached = min(cached, _prune_if_due(context, outcome))
                if trace is not None:
                    trace.append(Request(context.tokens, outcome.prunes > prunes_before))
                outcome.peak_tokens = max(outcome.peak_tokens, context.tokens)
                outcome.tokens_sent += context.tokens
                outcome.tokens_uncached += context.tokens - cached
                cached = context.tokens
            context.append(entry)
    return outcome


def _prune_if_due(context: Transcript, outcome: Outcome) -> int:
    """Hermes checks after each tool round. Returns the tokens at the start of the prompt that are as they were."""
    after_tools = bool(context.entries) and context.entries[-1].role == "tool"
    prune = context.due_prune(context.tokens) if after_tools else None
    if prune is None:
        return context.tokens
    outcome.prunes += 1
    # In place, the twin takes over the bytes that the row gives up, so the store gains only the stub.
    outcome.in_place_bytes += sum(form.bytes for form in prune.forms.values())
    context.apply(prune)
    outcome.old_path_bytes += context.bytes
    return sum(entry.tokens for entry in context.entries[: min(prune.forms)])
