"""The what-if: the user's own sessions, replayed under candidate settings."""

import asyncio
import heapq
from dataclasses import dataclass, replace

from hermes_tui.context.entries import Describer, Entry
from hermes_tui.context.replay import Outcome, replay
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.progress import Progress
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.marks import read_marks
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.units import counted, format_bytes, format_tokens

SESSIONS_REPLAYED = 8
MESSAGES_REPLAYED = 2000  # of each
TRIGGERS = (12_000, 24_000, 48_000, 96_000, 160_000)
HEADINGS = ("Trigger", "Prunes", "Largest context", "Tokens sent", "Disk today", "Disk once fixed")
LEGEND = (
    "Each prune makes the provider read the context afresh, without its cache. Hermes up to 0.22.2 also stores the "
    "whole conversation again each time, which is the disk today. Its next releases store only the shortened results."
)
NO_PRUNE = "The Hermes that uses this store has no such prune, so there is nothing to recommend. It came with 0.20."
_WORTHWHILE = 0.05  # of the cost with the prune off
_AS_GOOD = 0.03


@dataclass(frozen=True)
class Sample:
    sessions: list[Session]
    conversations: list[list[Entry]]
    has_prune: bool = True  # whether the Hermes of this store does

    @classmethod
    async def load(cls, store: Store, progress: Progress, names: tuple[str, ...] = ()) -> "Sample":
        """The named sessions, or else the longest, which are the ones that a prune acts on."""
        chosen = await store.find(names)
        conversations = []
        async with store.connect() as db, store.cold() as cold:
            if not chosen:
                rows = {marked.session_id: marked.rows async for marked in read_marks(db)}
                longest = heapq.nlargest(SESSIONS_REPLAYED, rows, key=rows.__getitem__)
                found = await db.run(sessions.by_id, longest)
                chosen = [found[session_id] for session_id in longest if session_id in found]
            progress.begin("Reading sessions", len(chosen))
            for session in chosen:
                describe, entries = Describer(), list[Entry]()
                ids = await conversation.conversation_ids(db, session.id)
                async for page in conversation.pages(db, ids[:MESSAGES_REPLAYED], cold):
                    await asyncio.to_thread(entries.extend, map(describe, page))
                conversations.append(entries)
                progress.done += 1
        return cls(chosen, conversations, (await store.features()).has_proactive_prune)

    def __str__(self) -> str:
        messages = counted(sum(map(len, self.conversations)), "message")
        return f"Estimates, from replaying {counted(len(self.sessions), 'session')} ({messages})"


@dataclass(frozen=True)
class WhatIf:
    outcomes: list[Outcome]  # by trigger, starting with off
    recommended: Outcome
    reason: str

    def mark(self, outcome: Outcome, current: int) -> str:
        is_best = outcome is self.recommended and self.reason != NO_PRUNE
        marks = {"now": outcome.settings.trigger == current, "best": is_best}
        return ", ".join(word for word, applies in marks.items() if applies)


def what_if(sample: Sample, settings: Thresholds, also: int = 0) -> WhatIf:
    triggers = sorted({0, also, settings.trigger, *TRIGGERS})
    outcomes = [
        replay(sample.conversations, replace(settings, trigger=trigger)) for trigger in triggers
    ]
    off = outcomes[0]
    if not sample.has_prune:
        return WhatIf(outcomes, off, NO_PRUNE)
    cheapest = min(outcome.cost for outcome in outcomes)
    if not any(outcome.prunes for outcome in outcomes):
        return WhatIf(outcomes, off, "Leave it off: it would never fire on these sessions.")
    if cheapest > off.cost * (1 - _WORTHWHILE):
        return WhatIf(
            outcomes,
            off,
            "Leave it off: breaking the prompt cache would cost about what it saves, or more.",
        )
    # Each prune breaks the cache and may store a copy. So of those about as cheap, take the calmest.
    good = (
        outcome for outcome in reversed(outcomes) if outcome.cost <= cheapest + off.cost * _AS_GOOD
    )
    best = min(good, key=lambda outcome: outcome.prunes)
    saving = 1 - best.cost / off.cost
    reason = (
        f"input costs about {saving:.0%} less than with no prune, even counting the cache misses."
    )
    return WhatIf(
        outcomes,
        best,
        f"Use {best.settings.trigger:,}: {reason} No trigger as cheap prunes less often.",
    )


def effect(outcome: Outcome, off: Outcome) -> list[tuple[str, str]]:
    """What a setting saves and costs, against no prune."""
    if not outcome.prunes:
        return [
            (
                "Effect",
                "None: it would never prune these sessions."
                if outcome is not off
                else "None: it is off.",
            )
        ]
    saved, missed = (
        off.tokens_sent - outcome.tokens_sent,
        max(outcome.tokens_uncached - off.tokens_uncached, 0),
    )
    change = outcome.cost / max(off.cost, 1) - 1
    return [
        ("Saves", f"{format_tokens(saved)} of the {format_tokens(off.tokens_sent)} tokens sent"),
        (
            "Costs",
            f"{counted(outcome.prunes, 'cache miss', 'cache misses')}, "
            f"with {format_tokens(missed)} more tokens at full price",
        ),
        (
            "In all",
            f"input costs about {abs(change):.0%} {'less' if change < 0 else 'more'} than with no prune",
        ),
        (
            "On disk",
            f"{format_bytes(outcome.old_path_bytes)} of copies, which a reclaim removes",
        ),
    ]


def cells(outcome: Outcome) -> tuple[str, ...]:
    """A row under HEADINGS."""
    trigger = outcome.settings.trigger
    return (
        f"{trigger:,}" if trigger else "off",
        f"{outcome.prunes:,}",
        format_tokens(outcome.peak_tokens),
        format_tokens(outcome.tokens_sent),
        format_bytes(outcome.old_path_bytes),
        format_bytes(outcome.in_place_bytes),
    )
