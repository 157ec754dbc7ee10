"""The context command."""

from collections.abc import AsyncIterator

import click

from hermes_tui.cli import complete
from hermes_tui.cli.invocation import Count, despite_damage, json_option, workspace
from hermes_tui.cli.output import JsonArray, emit_json, paragraph, say, table, wait_for, warn
from hermes_tui.context import words
from hermes_tui.context.history import Item
from hermes_tui.context.loading import load_context, sent_texts
from hermes_tui.context.measuring import Expense, MeasuredContext, Receipt
from hermes_tui.errors import InputError
from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.units import counted, format_time, format_tokens, iso_time

_RESULTS_LISTED = 10


@click.command()
@click.argument("name", metavar="ID", shell_complete=complete.session_ids)
@click.option("--call", type=Count(), help="Print what this call was sent. The first is 1.")
@json_option
def context(name: str, call: int | None, as_json: bool) -> None:
    """Show what filled the model's context at each call, and what each prune did."""
    home = workspace().home.folder

    async def load(store: Store) -> MeasuredContext:
        (session,) = await store.find([name])
        return await load_context(home, store, session.id)

    def show(store: Store) -> None:
        measured = wait_for(load(store), Progress("Reading"))
        if call is not None:
            wait_for(_print_call(store, measured, call, as_json), Progress())
        elif as_json:
            emit_json(_as_json(measured))
        else:
            _print_overview(measured)

    despite_damage(show)


def _print_overview(measured: MeasuredContext) -> None:
    if not measured.calls:
        say(words.NO_CALLS)
        return
    rows = [("Call", "Time", "Tokens", "Cached", "Largest part, and what came before")]
    rows += [_call_row(measured, call) for call in range(len(measured.calls))]
    table(rows, "><>><")
    say()
    total = format_tokens(sum(call.tokens for call in measured.calls))
    calls = counted(len(measured.calls), "call")
    paragraph(f"{calls}, {total} tokens sent. {words.source_of_tokens(measured)}")
    for receipt in measured.prunes:
        paragraph(f"Prune {receipt.number} {words.receipt_sentence(measured, receipt)}", rest="  ")
    for call in sorted(measured.history.compactions):
        paragraph(f"Before call {call + 1}, {words.compaction_sentence(measured, call)}", rest="  ")

    costliest = measured.costliest_results(_RESULTS_LISTED)
    if costliest:
        say("\nThe results that cost most:")
        headings = ("In all", "Tokens", "Calls", "Result")
        table([headings, *map(_expense_row, costliest)], ">>><", indent="  ")
    refetches = measured.refetches()
    if refetches:
        say("\nShortened, and then fetched again:")
        results = [refetch.again for refetch in refetches]
        lines = [(f"call {result.first_call}", words.item_label(result)) for result in results]
        table(lines, "<<", indent="  ")


def _call_row(measured: MeasuredContext, number: int) -> tuple[str, str, str, str, str]:
    call = measured.calls[number]
    parts = measured.parts_of(number)
    largest = max(parts, key=parts.__getitem__)
    notes = [f"{largest} {parts[largest] / max(call.tokens, 1):.0%}"]
    if number in measured.history.compactions:
        notes.append("compaction")
    if number in measured.prune_before:
        notes.append(f"prune {measured.prune_before[number].number}")
    if not measured.history.calls[number].is_exact:
        notes.append("not exact")
    return (
        f"{number + 1:,}",
        format_time(measured.history.calls[number].time),
        f"{call.tokens:,}" if call.is_measured else f"~{call.tokens:,}",
        words.cached_share(call),
        "; ".join(notes),
    )


def _expense_row(expense: Expense) -> tuple[str, ...]:
    return (
        format_tokens(expense.total_tokens),
        f"{expense.tokens:,}",
        f"{expense.calls:,}",
        words.item_label(expense.item),
    )


def _as_json(measured: MeasuredContext) -> dict[str, object]:
    costliest = [
        _result_json(expense.item) | {"tokens": expense.tokens, "calls": expense.calls}
        for expense in measured.costliest_results(_RESULTS_LISTED)
    ]
    fetched_again = [
        _result_json(refetch.shortened) | {"call": refetch.again.first_call}
        for refetch in measured.refetches()
    ]
    return {
        "calls": [_call_json(measured, call) for call in range(len(measured.calls))],
        "prunes": [_prune_json(receipt) for receipt in measured.prunes],
        "compactions": [{"call": call + 1} for call in sorted(measured.history.compactions)],
        "costliest": costliest,
        "fetched_again": fetched_again,
    }


def _call_json(measured: MeasuredContext, number: int) -> dict[str, object]:
    call = measured.calls[number]
    return {
        "call": number + 1,
        "time": iso_time(measured.history.calls[number].time),
        "tokens": call.tokens,
        "cached_tokens": call.cached_tokens,
        "measured": call.is_measured,
        "exact": measured.history.calls[number].is_exact,
        "parts": measured.parts_of(number),
    }


def _prune_json(receipt: Receipt) -> dict[str, object]:
    return {
        "call": receipt.call + 1,
        "results": [_result_json(stub) for stub in receipt.stubs],
        "tokens_freed": receipt.tokens_freed,
        "cache_lost": receipt.cache_lost,
        "bytes_stored": receipt.bytes_stored,
        "paid_off_after": receipt.paid_off_after,
    }


def _result_json(item: Item) -> dict[str, object]:
    return {
        "row_id": item.row_id,
        "tool_call_id": item.version.call_id or None,
        "label": words.item_label(item.replaces or item),
    }


async def _print_call(store: Store, measured: MeasuredContext, call: int, as_json: bool) -> None:
    if not measured.calls:
        raise InputError(words.NO_CALLS)
    if not 1 <= call <= len(measured.calls):
        raise InputError(f"There is no call {call}.", f"Name one from 1 to {len(measured.calls)}.")
    number = call - 1
    if not measured.history.calls[number].is_exact:
        warn(words.NOT_EXACT)
    sent = sent_texts(store, measured.history.sent_with(number))
    if as_json:
        await _print_sent_json(measured, number, sent)
        return
    async for item, text in sent:
        tokens = measured.tokens_in(item, number)
        say(f"── {words.item_label(item)} · row {item.row_id} · about {tokens:,} tokens")
        say(f"{text}\n" if text else "")


async def _print_sent_json(
    measured: MeasuredContext, number: int, sent: AsyncIterator[tuple[Item, str]]
) -> None:
    array = JsonArray()
    async for item, text in sent:
        entry = {
            "row_id": item.row_id,
            "role": item.version.role,
            "tool_call_id": item.version.call_id or None,
            "text": text,
            "tokens": measured.tokens_in(item, number),
            "pruned": item.is_shortened,
        }
        array.extend([entry])
    array.close()
