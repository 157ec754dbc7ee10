"""What is known of a conversation's calls, in the words that `context` and its screen share."""

from hermes_tui.context.calibration import Basis
from hermes_tui.context.history import Item
from hermes_tui.context.measuring import MeasuredCall, MeasuredContext, Receipt
from hermes_tui.text import one_line
from hermes_tui.units import counted, format_bytes

NO_CALLS = "The model has not answered in this conversation, so there is no call to show."
NOT_EXACT = "The store no longer proves what this call was sent, so this is the likeliest list."

_SPEAKERS = {"user": "your message", "assistant": "Hermes's reply"}


def item_label(item: Item) -> str:
    if item.version.is_summary:
        return "summary of a compaction"
    if item.is_result:
        subject = item.asked_by.subject if item.asked_by else ""
        label = one_line(f"{item.tool} {subject}")
        return f"stub of {label}" if item.is_shortened else label
    if len(item.version.calls) == 1:
        (call,) = item.version.calls
        return f"Hermes calls {call.name} {call.subject}".rstrip()
    if item.version.calls:
        return f"Hermes calls {', '.join(call.name for call in item.version.calls[:5])}"
    return _SPEAKERS[item.version.role]


def cached_share(call: MeasuredCall) -> str:
    return f"{call.cached_tokens / max(call.tokens, 1):.0%}"


def source_of_tokens(context: MeasuredContext) -> str:
    measured = sum(call.is_measured for call in context.calls)
    if measured == len(context.calls):
        return "The tokens of every call are from Hermes's log."
    if measured:
        calls = counted(measured, "call")
        return f"The tokens of {calls} are from Hermes's log. The rest are estimates, fitted to it."
    if context.scale.basis is Basis.COUNTERS:
        return "Hermes's log lacks these calls, so tokens are estimates, scaled to its totals."
    return "Hermes has no token counts for this conversation, so all are rough estimates."


def payoff(context: MeasuredContext, receipt: Receipt) -> str:
    if receipt.call >= len(context.calls):
        return "no call since"
    if receipt.paid_off_after is None:
        return "has not paid off"
    if receipt.paid_off_after == 1:
        return "paid off at once"
    return f"paid off after {receipt.paid_off_after:,} calls"


def receipt_sentence(context: MeasuredContext, receipt: Receipt) -> str:
    cache = "lost no cache"
    if receipt.cache_lost:
        cache = f"lost {receipt.cache_lost:,} cached tokens"
    return (
        f"shortened {counted(len(receipt.stubs), 'result')}, "
        f"freed {receipt.tokens_freed:,} tokens, {cache}, "
        f"stored {format_bytes(receipt.bytes_stored)}, {payoff(context, receipt)}."
    )


def compaction_sentence(context: MeasuredContext, call: int) -> str:
    dropped = 0
    for item in context.history.items:
        if item.first_call < item.end_call == call and item.replaced_by is None:
            dropped += 1
    text = f"a summary replaced {counted(dropped, 'message')}"
    if 0 < call < len(context.calls):
        before, after = context.calls[call - 1 : call + 1]
        text += f", and the context went from {before.tokens:,} to {after.tokens:,} tokens"
    return f"{text}."
