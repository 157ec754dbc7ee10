"""The explorer of growth: a chart of days, and a table that goes down from a day to its rows."""

from collections.abc import Callable
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Static

from hermes_tui.diagnosis.exploring import Labels, Measure, cached_share, day_label
from hermes_tui.errors import HermesTuiError
from hermes_tui.store.sizes.grouping import By, Group, GroupedRow, Grouping, Key
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.text import clip
from hermes_tui.ui.theme import GLYPHS, Cell, Piece, bar, content, state_cell, usage_parts
from hermes_tui.ui.widgets.exploration import Place, Span, Step, Views
from hermes_tui.ui.widgets.stacked_chart import Layer, Plot, StackedChart
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.ui.workers import in_background
from hermes_tui.units import counted, format_bytes

_MEASURES_WIDTH = 25
_ROWS_WITH_WORDS = 200  # are read at a time
_ROW_COLUMNS = [
    Column("Row", 8, right=True),
    Column("State", 10),
    Column("Bytes", 7, right=True),
    Column("Written", 15, needs=100),
    Column("Begins", 10, share=1),
]


class _Chart(StackedChart):
    BINDINGS = [
        Binding("enter", "select", "Open", key_display="⏎"),
        Binding("right,l", "move(1)", "Date", key_display="←→", tooltip="Move through the chart"),
        Binding("down,j", "select", show=False),
        Binding("up,k", "leave", show=False),
    ]

    def action_leave(self) -> None:
        self.post_message(Explorer.LeftAtTop())


class _Table(Table):
    @property
    def shows_cursor(self) -> bool:
        return self.can_focus

    def action_move(self, by: int) -> None:
        if self.cursor + by < 0:
            self.post_message(Explorer.LeftAtTop())
        else:
            super().action_move(by)


class Explorer(Vertical):
    """Where days are listed, the chart has the cursor, and the table shows that day's sessions."""

    class LeftAtTop(Message):
        pass

    @dataclass
    class RowChosen(Message):
        session_id: str
        row_id: int

    def __init__(self, on_error: Callable[[HermesTuiError], None]) -> None:
        super().__init__()
        self.place = Place()
        self.chart = _Chart()
        self.table = _Table([Column("", share=1)])
        self._on_error = on_error
        self._views: Views | None = None
        self._labels = Labels([])
        self.shown: Place | None = None  # `place`, once that has been drawn
        self._spans: list[Span] = []
        self._groups: list[Group] = []
        self._rows: list[GroupedRow] = []
        self._words: dict[int, str] = {}

    def compose(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Static(id="trail", classes="line")
            yield Static(id="measures", classes="line")
        yield self.chart
        yield Static(id="summary", classes="line")
        yield self.table

    # Moving about

    async def explore(self, grouping: Grouping, labels: Labels) -> None:
        """With new measurements, from the same place."""
        self._views = Views(grouping)
        self._labels = labels
        day = None
        if self._spans and self.place.by is By.DAY:
            day = self._spans[self.chart.cursor].days.start
        await self._draw(self._views, self.place, cursor_on=day)

    @property
    def is_below_top(self) -> bool:
        return bool(self.place.steps)

    def take_focus(self) -> None:
        if self.place.by is By.DAY:
            self.chart.focus()
        else:
            self.table.focus()

    def next_measure(self) -> None:
        self._go(self.place.with_next_measure())

    def next_grouping(self) -> None:
        self._go(self.place.with_next_start())

    def next_period(self) -> None:
        self._go(self.place.with_next_period())

    def go_up(self) -> None:
        self._go(self.place.up(), cursor_on=self.place.steps[-1].key)

    def move_sideways(self, by: int) -> None:
        if self.place.by is By.DAY:
            self.chart.focus()
            self.chart.action_move(by)
        elif by < 0 and self.is_below_top:
            self.go_up()

    def on_stacked_chart_highlighted(self) -> None:
        views, place = self._views, self.place
        if views and place == self.shown and place.by is By.DAY:
            in_background(self, lambda: self._preview(views, place), "preview", self._on_error)

    def on_stacked_chart_selected(self, event: StackedChart.Selected) -> None:
        if self.place == self.shown and self.place.by is By.DAY:
            self._go(self.place.down(self._spans[event.index].as_step()))

    def on_table_selected(self, event: Table.Selected) -> None:
        place = self.place
        if place != self.shown:
            return
        if place.by is None:
            session_id = str(place.scope.keys[By.SESSION])
            self.post_message(self.RowChosen(session_id, self._rows[event.index].id))
            return
        by = place.by
        if by is By.DAY:  # a click on a session of the day under the cursor
            place = place.down(self._spans[self.chart.cursor].as_step())
            by = By.SESSION
        key = self._groups[event.index].key
        below = place.down(Step(by, key, self._labels.of(by, key)))
        if below.by or place.measure is Measure.BYTES:  # tokens do not go down to rows
            self._go(below)

    def on_table_highlighted(self) -> None:
        views = self._views
        if views and self.shown and self.shown.by is None:
            in_background(self, lambda: self._read_words(views), "words", self._on_error)

    def _go(self, place: Place, cursor_on: Key = None) -> None:
        views = self._views
        if views is None:
            return
        self.place = place
        self.refresh_bindings()

        async def draw() -> None:
            await self._draw(views, place, cursor_on)
            self.take_focus()

        in_background(self, draw, "draw", self._on_error)

    # Drawing

    async def _draw(self, views: Views, place: Place, cursor_on: Key) -> None:
        spans = await views.spans(place.charted)
        if place.by is None:
            rows = await views.rows(place)
            self._words = await views.first_words([row.id for row in rows[:_ROWS_WITH_WORDS]])
            self._show_rows(rows)
        elif place.by is not By.DAY:
            groups = await views.groups(place, place.by)
            self._show_groups(place, place.by, groups, cursor_on)
            self._show_summary("In all", Group.summed(None, groups), place.measure)
        self._show_chart(place, spans, cursor_on)
        self._show_heading(place)
        self.shown = place
        if place.by is By.DAY:
            await self._preview(views, place)

    async def _preview(self, views: Views, place: Place) -> None:
        """The sessions of the day or week under the cursor."""
        if not self._spans:
            self._show_groups(place, By.SESSION, [], None)
            self.query_one("#summary", Static).update("")
            return
        span = self._spans[self.chart.cursor]
        groups = await views.groups(place.down(span.as_step()), By.SESSION)
        if place == self.place:
            self._show_groups(place, By.SESSION, groups, None)
            self._show_summary(span.label, span.group, place.measure)

    async def _read_words(self, views: Views) -> None:
        first = max(self.table.cursor - _ROWS_WITH_WORDS // 2, 0)
        nearby = self._rows[first : first + _ROWS_WITH_WORDS]
        missing = [row.id for row in nearby if row.id not in self._words]
        if missing:
            self._words |= await views.first_words(missing)
            self.table.refresh()

    def _starts_with_weeks(self, place: Place) -> bool:
        if place.start is not By.DAY:
            return False
        if place.steps:
            return len(place.steps[0].days or ()) > 1
        return any(len(span.days) > 1 for span in self._spans)

    def _show_heading(self, place: Place) -> None:
        trail = [f"By {place.start}"]
        if self._starts_with_weeks(place):
            trail = ["By week"]
        if place.period:
            trail[0] += f", {place.period}"
        trail += [step.label for step in place.steps]
        # The longest label gives way, which is usually a session's title.
        excess = len(" › ".join(trail)) - (self.app.size.width - _MEASURES_WIDTH)
        if excess > 0:
            longest = max(trail, key=len)
            trail[trail.index(longest)] = clip(longest, max(len(longest) - excess, 10))
        pieces: list[Piece] = [(" › ".join(trail), "bold")]
        if place.by is By.DAY and not place.steps:
            total = Group.summed(None, (span.group for span in self._spans))
            pieces += _total(total._replace(is_estimate=False), place.measure)
        self.query_one("#trail", Static).update(content(*pieces))

        measures: list[Piece] = []
        for measure in Measure:
            tone = "reverse accent" if measure is place.measure else "muted"
            measures.append((f" {measure} ", tone))
        self.query_one("#measures", Static).update(content(*measures))

    def _show_chart(self, place: Place, spans: list[Span], cursor_on: Key) -> None:
        self._spans = spans
        measure = place.measure
        starts: list[Key] = [span.days.start for span in spans]
        marks = {}
        if place.day in starts:
            marks[starts.index(place.day)] = ("▲", "bold")
        end_labels = None
        if spans:
            end_labels = (day_label(spans[0].days.start), day_label(spans[-1].days.start))
        layers = [
            Layer(tone, tone, GLYPHS[tone] if self.app.no_color else "█")
            for tone in _amounts(measure, Group(None))
        ]
        plot = Plot(
            bars=[_amounts(measure, span.group) for span in spans],
            layers=layers,
            format_amount=measure.show,
            marks=marks,
            end_labels=end_labels,
        )
        cursor = 0
        if cursor_on in starts:
            cursor = starts.index(cursor_on)
        elif spans:  # the heaviest day is the likeliest to be looked for
            cursor = max(range(len(spans)), key=lambda index: measure.rank(spans[index].group))
        self.chart.can_focus = place.by is By.DAY
        self.table.can_focus = place.by is not By.DAY
        self.chart.show(plot, cursor)

    def _show_summary(self, label: str, group: Group, measure: Measure) -> None:
        pieces: list[Piece] = [(f"{label}: {measure.figure(group)}", "bold")]
        if measure is Measure.BYTES:
            pieces += _states(group.usage)
        elif measure is Measure.TOKENS and group.spent.tokens:
            pieces += [(" tokens", ""), (f"  {GLYPHS['archived']} ", "archived")]
            pieces.append((f"cached {cached_share(group.spent)}", "muted"))
        elif group.spent.unpriced_tokens:
            unpriced = Measure.TOKENS.show(group.spent.unpriced_tokens)
            pieces.append((f"  ? no price for {unpriced} tokens", "muted"))
        if measure is not Measure.BYTES and group.is_estimate:
            pieces.append(("  ~ estimated from its calls", "muted"))
        self.query_one("#summary", Static).update(content(*pieces))

    def _show_groups(self, place: Place, by: By, groups: list[Group], cursor_on: Key) -> None:
        self._groups = groups
        measure = place.measure
        of_bytes = measure is Measure.BYTES

        def cells(index: int) -> list[Cell]:
            group = groups[index]
            if of_bytes:
                beside = f"{group.usage.total.rows:,}"
            elif measure is Measure.TOKENS:
                beside = cached_share(group.spent)
            else:
                beside = Measure.TOKENS.figure(group)
            graph = bar(_amounts(measure, group), measure.of(groups[0]), self.table.widths()[-1])
            return [self._labels.of(by, group.key), beside, measure.figure(group), graph]

        heading = {Measure.BYTES: "Rows", Measure.TOKENS: "Cached", Measure.COST: "Tokens"}[measure]
        self.table.columns = [
            Column(by.title(), 20, share=3),
            Column(heading, 8, right=True),
            Column(measure.title(), 8 if of_bytes else 11, right=True),
            Column("", 10, share=1, graphic=True),
        ]
        self.table.empty_text = "No rows." if of_bytes else "Hermes has recorded no usage here."
        self.table.show(len(groups), cells)
        keys = [group.key for group in groups]
        self.table.move_to(keys.index(cursor_on) if cursor_on and cursor_on in keys else 0)

    def _show_rows(self, rows: list[GroupedRow]) -> None:
        self._rows = rows

        def cells(index: int) -> list[Cell]:
            row = rows[index]
            return [
                [(str(row.id), "muted")],
                state_cell(row.state, redundant=row.is_copy),
                format_bytes(row.bytes),
                day_label(row.day),
                self._words.get(row.id, ""),
            ]

        self.table.columns = list(_ROW_COLUMNS)
        self.table.show(len(rows), cells)
        self.table.move_to(0)
        size = format_bytes(sum(row.bytes for row in rows))
        summary = content((f"In all: {size}", "bold"), f" in {counted(len(rows), 'row')}")
        self.query_one("#summary", Static).update(summary)


def _total(total: Group, measure: Measure) -> list[Piece]:
    remark = " in all"
    if measure is Measure.BYTES:
        remark = " of rows in all, without indexes"
    elif measure is Measure.TOKENS and total.spent.tokens:
        remark = f" in all, {cached_share(total.spent)} cached"
    return [(f"  {measure.figure(total)}", ""), (remark, "muted")]


def _states(usage: Usage) -> list[Piece]:
    """The share of each, as the legend of the bars."""
    sizes = {
        "live": usage.live_bytes,
        "archived": usage.archived_bytes,
        "undone": usage.withdrawn_bytes,
        "copies": usage.redundant.bytes,
    }
    pieces: list[Piece] = []
    for state, size in sizes.items():
        if size:
            before = ", of which " if state == "copies" else "  "
            share = f" {state} {size / usage.bytes:.0%}"
            pieces += [(before, "muted"), (GLYPHS[state], state), (share, "muted")]
    return pieces


def _amounts(measure: Measure, group: Group) -> dict[str, int]:
    """The layers of its bar, from the bottom. Tokens and cost borrow the tones of the states."""
    if measure is Measure.BYTES:
        return usage_parts(group.usage)
    if measure is Measure.TOKENS:
        cached = group.spent.cached_tokens
        return {"live": group.spent.tokens - cached, "archived": cached}
    return {"live": group.spent.cost}
