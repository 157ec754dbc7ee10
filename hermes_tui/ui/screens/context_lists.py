"""The lists that the Context screen can show under its chart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from hermes_tui.context import words
from hermes_tui.context.history import Item
from hermes_tui.context.measuring import MeasuredContext, Receipt
from hermes_tui.ui.theme import Cell
from hermes_tui.ui.widgets.table import Column
from hermes_tui.units import format_bytes, format_tokens

_MOST_ROWS = 100


class Row(NamedTuple):
    cells: Callable[[], Sequence[Cell]]  # made only for the rows that are on screen
    item: Item  # the reader opens on it
    call: int  # one that was sent the item


class ContextList(NamedTuple):
    title: str
    columns: Sequence[Column]
    rows: Callable[[MeasuredContext, int], list[Row]]  # given the call under the cursor
    empty_text: str
    follows_cursor: bool = False  # if not, choosing a row moves the cursor


def _largest(context: MeasuredContext, call: int) -> list[Row]:
    def cells(item: Item) -> list[Cell]:
        tokens = context.tokens_in(item, call)
        share = tokens / max(context.calls[call].tokens, 1)
        return [words.item_label(item), f"{tokens:,}", f"{share:.0%}", _calls(context, item)]

    items = context.largest_items(call, _MOST_ROWS)
    return [Row(partial(cells, item), item, call) for item in items]


def _costliest(context: MeasuredContext, _call: int) -> list[Row]:
    items = [expense.item for expense in context.costliest_results(_MOST_ROWS)]
    return [Row(partial(_expense_cells, context, item), item, item.first_call) for item in items]


def _expense_cells(context: MeasuredContext, item: Item) -> list[Cell]:
    expense = context.expense_of(item)
    total = format_tokens(expense.total_tokens)
    return [words.item_label(item), f"{expense.tokens:,}", _calls(context, item), total]


def _calls(context: MeasuredContext, item: Item) -> str:
    times = context.times_sent(item)
    return "once" if times == 1 else f"{times:,} times"


def _prunes(context: MeasuredContext, _call: int) -> list[Row]:
    def cells(receipt: Receipt) -> list[Cell]:
        shortened = (words.item_label(stub.replaces or stub) for stub in receipt.stubs[:20])
        return [
            f"{receipt.number:,}",
            f"{receipt.tokens_freed:,}",
            f"{receipt.cache_lost:,}",
            format_bytes(receipt.bytes_stored),
            words.payoff(context, receipt).removeprefix("paid off "),
            f"{len(receipt.stubs):,}: {', '.join(shortened)}",
        ]

    return [Row(partial(cells, each), each.stubs[0], each.call) for each in context.prunes]


def _fetched_again(context: MeasuredContext, _call: int) -> list[Row]:
    def cells(shortened: Item, again: Item) -> list[Cell]:
        return [
            words.item_label(again),
            f"{context.expense_of(again).tokens:,}",
            f"call {shortened.end_call + 1:,}",
            f"call {again.first_call:,}",
        ]

    return [
        Row(partial(cells, shortened, again), again, again.first_call)
        for shortened, again in context.refetches()
    ]


_TOKENS = Column("Tokens", 8, right=True)
_SENT = Column("Sent", 11, right=True)

LISTS = (
    ContextList(
        "Largest in this call",
        [Column("Message", 10, share=1), _TOKENS, Column("Share", 5, right=True), _SENT],
        _largest,
        "Only the system prompt and the tools.",
        follows_cursor=True,
    ),
    ContextList(
        "Costliest results",
        [Column("Result", 10, share=1), _TOKENS, _SENT, Column("In all", 7, right=True)],
        _costliest,
        "No tool result was sent.",
    ),
    ContextList(
        "Prunes",
        [
            Column("Prune", 5, right=True),
            Column("Freed", 7, right=True),
            Column("Cache lost", 10, right=True),
            Column("Stored", 8, right=True),
            Column("Paid off", 16),
            Column("Results shortened", 10, share=1),
        ],
        _prunes,
        "This conversation was never pruned.",
    ),
    ContextList(
        "Fetched again",
        [
            Column("Result", 10, share=1),
            _TOKENS,
            Column("A stub from", 11, right=True),
            Column("Asked for in", 12, right=True),
        ],
        _fetched_again,
        "The model never asked again for a result that had been shortened.",
    ),
)
