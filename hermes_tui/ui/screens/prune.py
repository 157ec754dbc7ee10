"""The Prune tab: Hermes's three thresholds, and what they would do to the user's own sessions."""

import asyncio
from functools import partial
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import Input, Label, Static, Switch

from hermes_tui.context.replay import Outcome, ReplayedCall
from hermes_tui.context.thresholds import CONFIG_KEYS, Thresholds, cautions
from hermes_tui.errors import ConfigError, HermesTuiError, InputError
from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.tuning import words
from hermes_tui.tuning.sample import Sample
from hermes_tui.tuning.tuner import Tuner
from hermes_tui.ui.dialogs.base import Form, button
from hermes_tui.ui.dialogs.save_config import confirm_and_save, edit_for
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.theme import Cell, Piece
from hermes_tui.ui.widgets.stacked_chart import Layer, Plot, StackedChart
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import format_tokens


class _Field(NamedTuple):
    name: str  # in Thresholds, and the id of its input
    label: str
    meaning: str


_FIELDS = (
    _Field("trigger", "Trigger", "tokens in the context, from which Hermes prunes"),
    _Field("min_result_chars", "Minimum result", "characters; a shorter result stays whole"),
    _Field("min_reclaim_tokens", "Minimum gain", "tokens that a prune must free"),
)
PRESETS = {
    "Gentle": Thresholds(96_000, 16_000, 8192),
    "Balanced": Thresholds(48_000, 8000, 4096),
    "Eager": Thresholds(24_000, 4000, 2048),
}
_TRIGGER, _PRUNES, _TOKENS, _COST, _DISK, _LARGEST = words.HEADINGS
_COLUMNS = (
    Column(_TRIGGER, 7, right=True),
    Column(_PRUNES, 6, right=True),
    Column(_TOKENS, 6, right=True),
    Column(_COST, 5, right=True),
    Column(_DISK, 7, right=True),
    Column(_LARGEST, 12, right=True, needs=70),
    Column("", 4, share=1),
)
_TYPING_PAUSE = 0.1  # seconds


class PruneScreen(Tab):
    AUTO_FOCUS = "Switch"
    CSS_PATH = "prune.tcss"
    BINDINGS = [
        Binding("ctrl+s", "save", "Save", key_display="ctrl+s",
                tooltip="Show the change to config.yaml, and save it"),
        Binding("B", "use_best", "Use the best", tooltip="Fill in the recommended values"),
        Binding("right_square_bracket", "jump(1)", "Chart another", key_display="[ ]",
                tooltip="Chart the previous or the next of the replayed conversations"),
        Binding("left_square_bracket", "jump(-1)", show=False),
        Binding("j", "app.focus_next", show=False),
        Binding("k", "app.focus_previous", show=False),
        Binding("escape", "leave_field", show=False),
    ]  # fmt: skip

    def __init__(self) -> None:
        super().__init__()
        self.config: Config | None = None
        self.tuner: Tuner | None = None
        self.outcomes: list[Outcome] = []  # the rows of the table
        self.table = Table(_COLUMNS)
        self.switch = Switch(animate=False)
        self._charted = 0  # the number of a conversation in the sample

    def compose_body(self) -> ComposeResult:
        with Form(id="page"):
            with Vertical(id="form"):
                with Horizontal(classes="field"):
                    yield Label("Prune")
                    yield self.switch
                    yield Static(id="state")
                for field in _FIELDS:
                    with Horizontal(classes="field"):
                        yield Label(field.label)
                        yield Input(id=field.name, compact=True, max_length=20)
                        yield Static(field.meaning, classes="meaning")
                with Horizontal(classes="field"):
                    yield Label("Presets")
                    for name in PRESETS:
                        yield button(name, f"preset('{name}')")
            yield Static(id="change", classes="note")
            yield Static(id="advice", classes="note")
            with Container(id="results"):
                with Vertical(id="triggers"):
                    yield self.table
                    yield Static(id="footnote", classes="line")
                with Horizontal(id="charts"):
                    for chart in ("real", "edited"):
                        with Vertical(id=chart, classes="chart"):
                            yield Static(id=f"{chart}-title", classes="line")
                            yield StackedChart(has_cursor=False)
            yield Static(id="accuracy", classes="note")

    def on_screen_resume(self) -> None:
        self.action_leave_field()  # so that the digits switch tabs, and do not go into a field

    async def load(self) -> None:
        self.tuner = None
        self.outcomes = []
        self.table.show_rows([])
        self.write("#advice")  # it compared with what was saved before
        self.write("#footnote")
        form = self.query_one("#form")
        try:
            self.config = config = await self.app.workspace.config()
        except ConfigError:
            self.config = None
            form.disabled = True
            raise
        if form.disabled:
            form.disabled = False
            self.action_leave_field()
        saved = Thresholds.from_config(config)
        self._input("trigger").value = ""
        self._fill(saved)
        home = self.app.workspace.home.folder
        with self.showing_progress("#accuracy") as progress:
            sample = await Sample.load(home, self.catalog.store, progress)
        self.tuner = Tuner(sample, saved)
        self._changed()

    # The form

    def _input(self, name: str) -> Input:
        return self.query_one(f"#{name}", Input)

    def _fill(self, thresholds: Thresholds) -> None:
        """With the prune off, the trigger's field keeps a value for when it is switched on."""
        with self.prevent(Input.Changed, Switch.Changed):
            self.switch.value = thresholds.trigger > 0
            for field in _FIELDS:
                value = getattr(thresholds, field.name)
                if field.name == "trigger" and not value:
                    value = self._input("trigger").value or PRESETS["Balanced"].trigger
                self._input(field.name).value = str(value)
        self._changed()

    def _typed(self, config: Config) -> dict[str, int]:
        values = {}
        for field in _FIELDS:
            typed = self._input(field.name).value
            if field.name == "trigger" and not self.switch.value:
                typed = "0"
            try:
                values[field.name] = int(config.parse(CONFIG_KEYS[field.name], typed))
            except InputError as error:
                raise InputError(f"{field.label}: {error.message}", error.hint) from None
        return values

    def on_switch_changed(self) -> None:
        self._changed()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input.id == "trigger" and event.input.has_focus:
            self.switch.value = True  # whoever types a trigger wants it used
        self._changed()

    def _changed(self) -> None:
        state = ("on ", "good") if self.switch.value else ("off", "muted")
        self.write("#state", state, ("   replaces old tool results with one-line stubs", "muted"))
        if self.config is None:
            return
        try:
            typed = self._typed(self.config)
            edit = edit_for(self.config, _by_key(typed))
        except HermesTuiError as error:
            self.write("#change", (str(error), "error"))
            return
        status = ("As in config.yaml. To change a value, go to it with ↓ and type.", "muted")
        if edit.diff():
            status = ("Not saved yet: press ctrl+s.", "bold accent")
        warnings = [(f"\n{warning}", "warning") for warning in _warnings(self.config, typed)]
        self.write("#change", status, *warnings)
        self.fetch(partial(self._replay, Thresholds.from_config(self.config, **typed)), "replay")

    # The replay

    async def _replay(self, edited: Thresholds) -> None:
        tuner = self.tuner
        if tuner is None:
            return
        if not tuner.sample.conversations:
            self.write("#accuracy", ("There is no session to replay yet.", "muted"))
            return
        await asyncio.sleep(_TYPING_PAUSE)  # a further key cancels this, so typing is not held up
        self.outcomes = await asyncio.to_thread(tuner.table, edited)
        outcome = tuner.outcome(edited)
        rows: list[list[Cell]] = [
            [*words.cells(tuner, each), [(words.mark(tuner, each, edited), "good")]]
            for each in self.outcomes
        ]
        self.table.show(len(rows), rows.__getitem__, self.outcomes.index(outcome))
        self.write("#footnote", (words.footnote(tuner, edited), "muted"))
        self.write("#advice", *_advice(tuner, outcome))
        accuracy = words.accuracy(tuner)
        if not self.has_class("-narrow"):
            accuracy += f" {words.sample_sentence(tuner)}"
        self.write("#accuracy", (accuracy, "muted"))
        self._show_charts(tuner, outcome)

    def _show_charts(self, tuner: Tuner, outcome: Outcome) -> None:
        number = self._charted % len(tuner.sample.conversations)
        conversation = tuner.sample.conversations[number]
        real, replayed = conversation.real_calls, outcome.calls[number]
        top = max((call.tokens for call in (*real, *replayed)), default=0)
        label = conversation.session.label
        title = "As saved" if outcome is tuner.now else "As edited"
        self.write("#real-title", ("What really happened", "bold"), (f" in {label}", "muted"))
        about = label if self.has_class("-short") else "tokens per call, ▲ a prune"
        self.write("#edited-title", (f"{title}: ", "bold"), (about, "muted"))
        self.query_one("#real StackedChart", StackedChart).show(_plot(real, "other", top))
        self.query_one("#edited StackedChart", StackedChart).show(_plot(replayed, "accent", top))

    # Keys

    def action_jump(self, by: int) -> None:
        self._charted += by
        self._changed()

    def on_table_selected(self, event: Table.Selected) -> None:
        self._fill(self.outcomes[event.index].thresholds)

    def action_use_best(self) -> None:
        if self.tuner and self.outcomes and self.tuner.sample.has_prune:
            self._fill(self.tuner.best.thresholds)

    def action_preset(self, name: str) -> None:
        self._fill(PRESETS[name])

    def action_leave_field(self) -> None:
        self.switch.focus()

    async def on_input_submitted(self) -> None:
        await self.action_save()

    async def action_save(self) -> None:
        if self.config is None:
            return
        try:
            typed = self._typed(self.config)
        except InputError as error:
            self.app.complain(error)
            return
        warnings = _warnings(self.config, typed, of_saved=False)
        if typed["trigger"]:
            warnings += await cautions(self.app.workspace, self.config)
        confirm_and_save(self.app, self.config, _by_key(typed), "\n".join(warnings))


def _by_key(typed: dict[str, int]) -> dict[str, int]:
    return {CONFIG_KEYS[name]: value for name, value in typed.items()}


def _warnings(config: Config, typed: dict[str, int], *, of_saved: bool = True) -> list[str]:
    """Where Hermes would read a value otherwise than it is written, or it looks like a slip."""
    read = []
    for key, value in _by_key(typed).items():
        read.append(settings.as_hermes_reads(key, value))
        if of_saved and config.get(key).value == value:
            read.append(config.get(key))
    return list(dict.fromkeys(setting.warning for setting in read if setting.warning))


def _advice(tuner: Tuner, edited: Outcome) -> list[str | Piece]:
    if not tuner.sample.has_prune:
        return [words.NO_PRUNE]
    if edited is not tuner.now:
        return [("As edited: ", "bold"), words.changes(tuner, edited)]
    if tuner.best is tuner.now:
        return [words.recommendation(tuner)]
    return [words.recommendation(tuner), (" Press B to fill it in.", "accent")]


def _plot(calls: list[ReplayedCall], tone: str, top: int) -> Plot:
    bars = [{"tokens": call.tokens} for call in calls]
    marks = {number: ("▲", "warning") for number, call in enumerate(calls) if call.follows_prune}
    return Plot(bars, [Layer("tokens", tone)], format_tokens, marks, top=top)
