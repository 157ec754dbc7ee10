"""What the model was sent at each call of one conversation."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from hermes_tui.context import words
from hermes_tui.context.loading import load_context
from hermes_tui.context.measuring import CONVERSATION, REASONING, SYSTEM, MeasuredContext
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.context_lists import LISTS, Row
from hermes_tui.ui.screens.sent import SentScreen
from hermes_tui.ui.theme import Piece, content
from hermes_tui.ui.widgets.stacked_chart import Layer, Plot, StackedChart, series_layers
from hermes_tui.ui.widgets.table import Table
from hermes_tui.units import format_time, format_tokens

_TOOLS_NAMED = 3
_OTHER_TOOLS = "other results"
_PRUNE_MARK = ("▲", "warning")
_COMPACTION_MARK = ("◆", "accent")
_LEGEND_WIDTH = 22


class _Charted(NamedTuple):
    context: MeasuredContext
    plot: Plot
    events: list[int]  # the calls that follow a prune or a compaction
    largest: int  # the call with the most tokens


class ContextScreen(Tab):
    AUTO_FOCUS = "StackedChart"
    CSS_PATH = "context.tcss"
    BINDINGS = [
        Binding("escape", "back", "Back", key_display="esc"),
        Binding("right,l", "move(1)", "Call", key_display="←→", priority=True,
                tooltip="The previous or the next call; also PgUp, PgDn, Home and End"),
        Binding("enter", "read", "Read as sent", key_display="⏎", priority=True,
                tooltip="Read exactly what this call was sent"),
        Binding("right_square_bracket", "jump(1)", "Next prune", key_display="[ ]",
                tooltip="The previous or the next prune or compaction"),
        Binding("left_square_bracket", "jump(-1)", show=False),
        Binding("t", "switch_view", "Next list", tooltip="Switch the list under the chart"),
        Binding("down,j", "choose(1)", show=False),
        Binding("up,k", "choose(-1)", show=False),
    ]  # fmt: skip

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.chart = StackedChart()
        self.table = Table(LISTS[0].columns)
        self.table.can_focus = False  # the arrows serve both, so the focus need never move
        self.charted: _Charted | None = None
        self._workspace = self.app.workspace
        self._list_number = 0
        self._rows: list[Row] = []

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Static(self._title(), id="title", classes="line")
            yield Static(content(("Reading…", "muted")), id="place", classes="line")
        with Horizontal(id="calls"):
            yield self.chart
            yield Static(id="parts")
        yield Static(id="event")
        yield Static(id="lists", classes="line")
        yield self.table

    def _title(self) -> Content:
        name = clip(self.session.label, max(self.app.size.width - 58, 8))
        return content(self.trail_start, (name, "bold"), (" › Context", "muted"))

    def on_resize(self) -> None:
        for label in self.query("#title").results(Static):
            label.update(self._title(), layout=False)

    async def load(self) -> None:
        if self.app.workspace is not self._workspace:
            self.leave()
            return
        home = self._workspace.home.folder
        context = await load_context(home, self.catalog.store, self.session.id)
        if self.charted and not context.calls:  # the session has been deleted
            self.leave()
            return
        if not context.calls:
            self.write("#place")
            self.write("#event", words.NO_CALLS)
            return
        is_first_look = self.charted is None
        self.charted = await asyncio.to_thread(_chart, context, no_color=self.app.no_color)
        cursor = self.charted.largest if is_first_look else self.chart.cursor
        self.chart.show(self.charted.plot, cursor)
        self._show_call()
        self._show_list()

    def on_stacked_chart_highlighted(self) -> None:
        self._show_call()
        if LISTS[self._list_number].follows_cursor:
            self._show_rows()

    def _show_call(self) -> None:
        if self.charted is None:
            return
        context, number = self.charted.context, self.chart.cursor
        how = "measured" if context.calls[number].is_measured else "estimated"
        self.write(
            "#place", f"call {number + 1:,} of {len(context.calls):,}", (f", {how}", "muted")
        )
        # These two have a fixed size, and a new layout would slow the cursor.
        self.query_one("#parts", Static).update(
            content(*_parts(self.charted, number)), layout=False
        )
        self.query_one("#event", Static).update(
            content(*_event(self.charted, number)), layout=False
        )

    def _show_list(self) -> None:
        current = LISTS[self._list_number]
        titles: list[Piece] = []
        for each in LISTS:
            titles += [(f" {each.title} ", "reverse accent" if each is current else "muted")]
        self.write("#lists", *titles)
        self.table.columns = list(current.columns)
        self.table.empty_text = current.empty_text
        self._show_rows()
        self.table.move_to(0)

    def _show_rows(self) -> None:
        if self.charted:
            self._rows = LISTS[self._list_number].rows(self.charted.context, self.chart.cursor)
            self.table.show(len(self._rows), lambda index: self._rows[index].cells())

    def _go_to_chosen_row(self) -> None:
        if self._rows and not LISTS[self._list_number].follows_cursor:
            self.chart.move_to(self._rows[self.table.cursor].call)

    def action_move(self, by: int) -> None:
        self.chart.action_move(by)

    def action_choose(self, by: int) -> None:
        self.table.action_move(by)
        self._go_to_chosen_row()

    def action_switch_view(self) -> None:
        self._list_number = (self._list_number + 1) % len(LISTS)
        self._show_list()
        self._go_to_chosen_row()

    def action_jump(self, by: int) -> None:
        events = self.charted.events if self.charted else []
        if by > 0:
            position = bisect_right(events, self.chart.cursor)
        else:
            position = bisect_left(events, self.chart.cursor) - 1
        if 0 <= position < len(events):
            self.chart.move_to(events[position])

    def on_stacked_chart_selected(self) -> None:
        self.action_read()

    def on_table_selected(self) -> None:
        self._go_to_chosen_row()
        self.action_read()

    def action_read(self) -> None:
        if self.charted is None:
            return
        history, number = self.charted.context.history, self.chart.cursor
        sent = history.sent_with(number)
        caption = f"Call {number + 1:,}, as it was sent"
        if not history.calls[number].is_exact:
            caption = f"Call {number + 1:,}, as it was probably sent"
        chosen = self._rows[self.table.cursor].item if self._rows else None
        self.app.push_screen(
            SentScreen(
                history.calls[number].session_id,
                caption,
                [item.row_id for item in sent],
                {item.row_id for item in sent if item.is_shortened},
                chosen.row_id if chosen and chosen in sent else None,
            )
        )

    def action_back(self) -> None:
        self.dismiss()


def _chart(context: MeasuredContext, *, no_color: bool) -> _Charted:
    bars = [context.parts_of(number) for number in range(len(context.calls))]
    totals = Counter[str]()
    for bar in bars:
        for part, tokens in bar.items():
            totals[part] += tokens
    tools = [
        part for part, _ in totals.most_common() if part not in (SYSTEM, CONVERSATION, REASONING)
    ]
    named, others = tools[:_TOOLS_NAMED], tools[_TOOLS_NAMED:]
    if len(others) == 1:
        named += others
    elif others:
        named.append(_OTHER_TOOLS)
        for bar in bars:
            bar[_OTHER_TOOLS] = sum(bar.pop(part, 0) for part in others)
    series = series_layers([CONVERSATION, REASONING, *named], no_color=no_color)
    layers = [Layer(SYSTEM, "other", "▒" if no_color else "█")]
    layers += [layer for layer in series if layer.name != REASONING or totals[REASONING]]

    marks = dict.fromkeys(context.prune_before, _PRUNE_MARK)
    marks |= dict.fromkeys(context.history.compactions, _COMPACTION_MARK)
    largest = max(range(len(bars)), key=lambda number: context.calls[number].tokens)
    return _Charted(context, Plot(bars, layers, format_tokens, marks), sorted(marks), largest)


def _parts(charted: _Charted, number: int) -> list[Piece]:
    """The figures of one call. They are the chart's legend too, so they stand in its order."""
    call = charted.context.calls[number]
    about = "" if call.is_measured else "~"
    pieces = [
        (f"{about}{call.tokens:,} tokens", "bold"),
        (f", {words.cached_share(call)} cached\n", ""),
    ]
    for layer in reversed(charted.plot.layers):
        tokens = charted.plot.bars[number].get(layer.name, 0)
        name = clip(layer.name, _LEGEND_WIDTH).ljust(_LEGEND_WIDTH)
        pieces += [(layer.glyph, layer.tone), (f" {name}{tokens:>9,}\n", "" if tokens else "muted")]
    pieces.append((format_time(charted.context.history.calls[number].time), "muted"))
    if number == charted.largest:
        pieces.append(("  the largest call", "accent"))
    return pieces


def _event(charted: _Charted, number: int) -> list[Piece]:
    """The last prune or compaction up to this call, or else where the figures come from."""
    context = charted.context
    if not context.history.calls[number].is_exact:
        return [(words.NOT_EXACT, "warning")]
    is_last = number == len(context.calls) - 1
    position = bisect_right(charted.events, number + 1 if is_last else number)
    if position == 0:
        return [(words.source_of_tokens(context), "muted")]
    call = charted.events[position - 1]
    tone = "" if call >= number else "muted"
    if call in context.history.compactions:
        sentence = words.compaction_sentence(context, call)
        return [_COMPACTION_MARK, (f" Compaction before call {call + 1:,}: {sentence}", tone)]
    receipt = context.prune_before[call]
    sentence = words.receipt_sentence(context, receipt)
    return [_PRUNE_MARK, (f" Prune {receipt.number:,} {sentence}", tone)]
