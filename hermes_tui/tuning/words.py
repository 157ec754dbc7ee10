"""What the tuner has found, in the words that `tune` and the Prune tab share."""

from hermes_tui.context.replay import Outcome
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.tuning.tuner import Tuner
from hermes_tui.units import counted, format_bytes, format_cost, format_tokens

HEADINGS = ("Trigger", "Prunes", "Tokens", "Cost", "Disk", "Largest call")
NO_PRUNE = (
    "The Hermes that uses this store has no such prune, so there is nothing to recommend. "
    "It came with 0.20."
)


def cells(tuner: Tuner, outcome: Outcome) -> tuple[str, ...]:
    """A row under HEADINGS. Its cost is a change from the saved setting."""
    trigger = outcome.thresholds.trigger
    change = round(100 * _cost_change(tuner, outcome))
    return (
        f"{trigger:,}" if trigger else "off",
        f"{outcome.prunes:,}",
        format_tokens(outcome.tokens_sent),
        f"{change:+}%" if change else "same",
        format_bytes(disk_bytes(tuner, outcome)),
        format_tokens(outcome.peak_tokens),
    )


def mark(tuner: Tuner, outcome: Outcome, tried: Thresholds) -> str:
    words = []
    if outcome is tuner.now:
        words.append("now")
    if outcome is tuner.best and tuner.sample.has_prune:
        words.append("best*" if footnote(tuner, tried) else "best")
    return ", ".join(words)


def footnote(tuner: Tuner, tried: Thresholds) -> str:
    """For a recommendation whose minimums are not those of the other rows."""
    if tuner.best in tuner.by_trigger(tried):
        return ""
    best = tuner.best.thresholds
    return f"* With the minimums at {best.min_result_chars:,} and {best.min_reclaim_tokens:,}."


def disk_bytes(tuner: Tuner, outcome: Outcome) -> int:
    """What its prunes add to the store, on the Hermes that uses it."""
    if tuner.sample.prunes_in_place:
        return outcome.in_place_bytes
    return outcome.old_path_bytes


def recommendation(tuner: Tuner) -> str:
    best = tuner.best
    if not tuner.sample.has_prune:
        return NO_PRUNE
    if best is tuner.now and best is not tuner.off:
        return "Keep it as it is: no other setting is clearly cheaper."
    if best is tuner.now:
        if any(outcome.prunes for outcome in tuner.by_trigger(tuner.saved)):
            return "Leave it off: its cache misses would cost about what it saves, or more."
        return "Leave it off: these conversations are too short to gain from it."
    if best is tuner.off:
        return f"Turn it off: {changes(tuner, best)}"
    thresholds = best.thresholds
    return (
        f"Use trigger {thresholds.trigger:,}, minimum result {thresholds.min_result_chars:,} and "
        f"minimum gain {thresholds.min_reclaim_tokens:,}: {changes(tuner, best)}"
    )


def changes(tuner: Tuner, outcome: Outcome) -> str:
    """The end of a sentence, on what would have been different from the saved setting."""
    now = tuner.now
    tokens = outcome.tokens_sent / max(now.tokens_sent, 1) - 1
    cost = _more_or_less(_cost_change(tuner, outcome), "more cost", "less cost", "the same cost")
    dollars = outcome.dollars - now.dollars
    # Dollars that leave conversations out, or that point the other way, would belie the share.
    if tuner.sample.is_priced and dollars * _cost_change(tuner, outcome) > 0:
        cost += f" ({format_cost(abs(dollars))})"
    differences = [
        _more_or_less(tokens, "more tokens", "fewer tokens", "the same tokens"),
        cost,
        _compared(counted(outcome.prunes, "prune"), outcome.prunes, now.prunes),
    ]
    disk = disk_bytes(tuner, outcome) - disk_bytes(tuner, now)
    if disk:
        differences.append(f"{format_bytes(abs(disk))} {'more' if disk > 0 else 'less'} on disk")
    if outcome.refetches or now.refetches:
        results = f"{counted(outcome.refetches, 'result')} to fetch again"
        differences.append(_compared(results, outcome.refetches, now.refetches))
    return f"{', '.join(differences[:-1])} and {differences[-1]}."


def _compared(text: str, count: int, now: int) -> str:
    if count == now:
        return f"still {text}"
    return f"{text} instead of {now:,}"


def _cost_change(tuner: Tuner, outcome: Outcome) -> float:
    if not tuner.now.cost:
        return 0.0
    return outcome.cost / tuner.now.cost - 1


def _more_or_less(change: float, more: str, less: str, same: str) -> str:
    if round(100 * change) == 0:
        return same
    return f"{abs(change):.0%} {more if change > 0 else less}"


def sample_sentence(tuner: Tuner) -> str:
    conversations = tuner.sample.conversations
    cache = "no cache"
    if any(each.has_cache for each in conversations):
        cache = "a cache" if tuner.error_of(tuner.now) is None else "your cache"
    return f"From {counted(len(conversations), 'conversation')}, with {cache}."


def accuracy(tuner: Tuner) -> str:
    error = tuner.error_of(tuner.now)
    if error is None:
        return "Rough estimates: Hermes has no token counts to check the replay by."
    likelier = tuner.likelier_than_saved()
    if likelier:
        trigger = likelier.thresholds.trigger
        setting = f"trigger {trigger:,}" if trigger else "the prune off"
        return (
            f"Replayed as saved, the tokens are {_distance(error)} the real ones. "
            f"With {setting} it fits better: {_distance(tuner.error_of(likelier) or 0)} them."
        )
    conversations = tuner.sample.conversations
    real_prunes = sum(call.follows_prune for each in conversations for call in each.real_calls)
    text = f"Replayed as saved: {_distance(error)} the real tokens"
    return f"{text}, {counted(tuner.now.prunes, 'prune')} for the real {real_prunes:,}."


def _distance(error: float) -> str:
    if abs(error) < 0.001:
        return "within 0.1% of"
    return f"{abs(error):.1%} {'over' if error > 0 else 'under'}"
