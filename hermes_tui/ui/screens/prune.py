"""The Prune tab: the switch and the three thresholds, beside what they would do to the user's own sessions."""

import asyncio
from functools import partial
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical
from textual.widgets import Input, Label, Static, Switch

from hermes_tui import tuning
from hermes_tui.context.replay import Outcome, Request, replay
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.errors import ConfigError, HermesTuiError, InputError
from hermes_tui.home import settings
from hermes_tui.home.config import Config
from hermes_tui.text import clip
from hermes_tui.ui.dialogs.base import Form, button
from hermes_tui.ui.dialogs.save_config import confirm_and_save, diff_pieces, edit_for
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.theme import Cell, Piece
from hermes_tui.ui.widgets.context_chart import ContextChart
from hermes_tui.ui.widgets.table import Column, Table


class _Field(NamedTuple):
    id: str  # also its name in Thresholds
    key: str
    label: str
    meaning: str


_FIELDS = (
    _Field("trigger", settings.TRIGGER, "Trigger", "tokens in the context before a prune"),
    _Field(
        "min_result_chars",
        settings.MIN_RESULT_CHARS,
        "Minimum result",
        "characters; shorter results stay",
    ),
    _Field(
        "min_reclaim_tokens",
        settings.MIN_RECLAIM_TOKENS,
        "Minimum gain",
        "tokens that a prune must save",
    ),
)
PRESETS = {
    "Gentle": (96_000, 16_000, 8192),
    "Balanced": (48_000, 8000, 4096),
    "Eager": (24_000, 4000, 2048),
}
_SHORT_HEADINGS = ("Trigger", "Prunes", "Sent", "On disk")


class PruneScreen(Tab):
    CSS_PATH = "prune.tcss"
    AUTO_FOCUS = "Switch"
    BINDINGS = [
        Binding("space", "switch", "On/off", key_display="space"),
        Binding("p", "next_preset", "Preset"),
        Binding("b", "use_best", "Use the best"),
        Binding("n", "next_session", "Next session"),
        Binding("s,ctrl+s", "save", "Save"),
        Binding("j,down", "app.focus_next", show=False),
        Binding("k", "app.focus_previous", show=False),
        Binding("escape", "leave_field", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.config: Config | None = None
        self.sample: tuning.Sample | None = None
        self.result: tuning.WhatIf | None = None
        self.table = Table(
            [
                *(Column(title, max(len(title), 6), right=True) for title in _SHORT_HEADINGS),
                Column("", 4, share=1),
            ]
        )
        self._preset, self._charted = -1, 0

    def compose_body(self) -> ComposeResult:
        with Form(id="page"), Container(id="sides"):
            with Vertical(id="form"):
                with Horizontal(classes="field"):
                    yield Label("Prune")
                    yield Switch(animate=False)
                    yield Static(id="state")
                for field in _FIELDS:
                    with Container(classes="threshold"):
                        with Horizontal(classes="field"):
                            yield Label(field.label)
                            yield Input(id=field.id, compact=True, max_length=20)
                        yield Static(field.meaning, classes="meaning")
                with Horizontal(classes="field"):
                    yield Label("Presets")
                    yield from (button(name, f"preset('{name}')") for name in PRESETS)
                yield Static(id="change")
                yield self.table
            with Vertical(id="what-if"):
                yield Static(id="sample")
                yield ContextChart(id="now")
                yield ContextChart(id="edited")
                yield Static(id="effect")
                yield Static(id="advice")

    def on_screen_resume(self) -> None:
        self.action_leave_field()  # so that the digits switch tabs, and do not go into a field

    async def load(self) -> None:
        self.sample = self.result = None
        self.table.show_rows([])
        form = self.query_one("#form")
        try:
            self.config = config = await self.app.workspace.config()
        except ConfigError:
            self.config, form.disabled = None, True
            raise
        if form.disabled:
            form.disabled = False
            self.action_leave_field()
        trigger, *others = (config.number(field.key) for field in _FIELDS)
        self._fill(trigger > 0, (trigger or PRESETS["Balanced"][0], *others))
        with self.showing_progress("#sample") as progress:
            self.sample = sample = await tuning.Sample.load(self.catalog.store, progress)
        self.write(
            "#sample", ("There is no session to replay yet." * (not sample.sessions), "muted")
        )
        self._changed()

    def _fill(self, on: bool, values: tuple[int, ...]) -> None:
        self.query_one(Switch).value = on
        for field, value in zip(_FIELDS, values, strict=False):
            self.query_one(f"#{field.id}", Input).value = str(value)
        self._changed()

    def _typed(self, config: Config) -> dict[_Field, int]:
        on, values = self.query_one(Switch).value, {}
        for field in _FIELDS:
            typed = (
                self.query_one(f"#{field.id}", Input).value
                if on or field.key != settings.TRIGGER
                else "0"
            )
            try:
                values[field] = int(config.parse(field.key, typed))
            except InputError as error:
                raise InputError(f"{field.label}: {error.message}", error.hint) from None
        return values

    def on_switch_changed(self) -> None:
        self._changed()

    def on_input_changed(self) -> None:
        self._changed()

    def _changed(self) -> None:
        on = self.query_one(Switch).value
        self.write(
            "#state", ("on", "good") if on else ("off", "muted"), ("  shortens results", "muted")
        )
        if self.config is None:
            return
        try:
            typed = self._typed(self.config)
            edit = edit_for(self.config, {field.key: value for field, value in typed.items()})
        except HermesTuiError as error:
            self.write("#change", (str(error), "error"))
            return
        read = [settings.as_hermes_reads(field.key, value) for field, value in typed.items()]
        warnings = [
            s.warning
            for s in (*(self.config.get(field.key) for field in _FIELDS), *read)
            if s.warning
        ]
        pieces: list[Piece] = [
            ("Not saved yet: press s.", "accent")
            if edit.diff()
            else ("As in config.yaml.", "muted")
        ]
        roomy = self.has_class("-wide") or self.has_class("-vast")
        self.write(
            "#change",
            *pieces,
            *(diff_pieces(edit) if roomy else ()),
            *((f"\n{w}", "warning") for w in warnings),
        )
        self.fetch(
            partial(self._replay, self.config, {field.id: value for field, value in typed.items()}),
            "replay",
        )

    async def _replay(self, config: Config, tried: dict[str, int]) -> None:
        if self.sample is None:
            return
        await asyncio.sleep(0.1)  # a further key cancels this, so typing is never held up
        saved = config.number(settings.TRIGGER)
        self.result = result = await asyncio.to_thread(
            tuning.what_if, self.sample, Thresholds.from_config(config, **tried), saved
        )
        as_saved = Thresholds.from_config(config) == Thresholds.from_config(
            config, **tried | {"trigger": saved}
        )
        current = saved if as_saved else -1  # with another minimum, no line is the saved setting
        rows: list[list[Cell]] = [
            [*_short_cells(o), [(result.mark(o, current), "good")]] for o in result.outcomes
        ]
        self.table.show(
            len(rows),
            rows.__getitem__,
            [o.settings.trigger for o in result.outcomes].index(tried["trigger"]),
        )
        self.write("#advice", result.reason)
        effect = tuning.effect(
            next(o for o in result.outcomes if o.settings.trigger == tried["trigger"]),
            result.outcomes[0],
        )
        rows_of_effect = (
            piece for name, text in effect for piece in ((f"\n{name:<9}", "muted"), (text, ""))
        )
        self.write(
            "#effect", (f"{self.sample}", "bold"), *rows_of_effect if self.sample.has_prune else ()
        )
        if self.sample.sessions:
            await self._chart(
                self.sample, Thresholds.from_config(config), Thresholds.from_config(config, **tried)
            )

    async def _chart(self, sample: tuning.Sample, saved: Thresholds, edited: Thresholds) -> None:
        number = self._charted % len(sample.sessions)
        traces: dict[Thresholds, list[Request]] = {saved: [], edited: []}
        for tried, trace in traces.items():
            await asyncio.to_thread(replay, [sample.conversations[number]], tried, trace)
        top = max((request.tokens for trace in traces.values() for request in trace), default=0)
        subject = (
            ("The context, turn by turn: ", "muted"),
            (clip(sample.sessions[number].label, 40), ""),
        )
        self.write("#sample", *() if self.has_class("-short") and saved != edited else subject)
        self.query_one("#now", ContextChart).show("Now", "other", traces[saved], saved.trigger, top)
        self.query_one("#edited", ContextChart).show(
            "As edited", "accent", traces[edited], edited.trigger, top
        )
        self.set_class(saved != edited, "-edited")

    def action_next_session(self) -> None:
        self._charted += 1
        self._changed()

    def _use_trigger(self, trigger: int) -> None:
        self._fill(trigger > 0, (trigger,) if trigger else ())

    def on_table_selected(self, event: Table.Selected) -> None:
        if self.result:
            self._use_trigger(self.result.outcomes[event.index].settings.trigger)

    def action_use_best(self) -> None:
        if self.result and self.sample and self.sample.has_prune:
            self._use_trigger(self.result.recommended.settings.trigger)

    def action_switch(self) -> None:
        self.query_one(Switch).toggle()

    def action_preset(self, name: str) -> None:
        self._preset = list(PRESETS).index(name)
        self._fill(True, PRESETS[name])

    def action_next_preset(self) -> None:
        self.action_preset(list(PRESETS)[(self._preset + 1) % len(PRESETS)])

    def on_input_submitted(self) -> None:
        self.action_leave_field()

    def action_leave_field(self) -> None:
        self.query_one(Switch).focus()

    def action_save(self) -> None:
        if self.config is None:
            return
        try:
            values = {field.key: value for field, value in self._typed(self.config).items()}
        except InputError as error:
            self.app.complain(error)
        else:
            confirm_and_save(
                self.app,
                self.config,
                values,
                settings.COPIES_WARNING if values[settings.TRIGGER] else "",
            )


def _short_cells(outcome: Outcome) -> tuple[str, ...]:
    trigger, prunes, _largest, sent, disk, _once_fixed = tuning.cells(outcome)
    return trigger, prunes, sent, disk
