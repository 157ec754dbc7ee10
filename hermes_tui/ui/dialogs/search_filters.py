"""Narrow a search."""

from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Checkbox, Input, Label, Static

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading.query import Query
from hermes_tui.ui.dialogs.base import Dialog, Form, Tick, cancel_or
from hermes_tui.ui.theme import content
from hermes_tui.units import parse_time

_ROLES = {"you": "user", "hermes": "assistant", "tool": "tool"}
_STATES = {state.word: state for state in State}
_FIELDS = {
    "speaker": ("From", "you, hermes or tool"),
    "after": ("After", "2026-01-31, or 30d for the last 30 days"),
    "before": ("Before", "A date or an age, as above"),
    "project": ("Project", "Its name, or its folder"),
    "state": ("State", "live, archived or undone"),
}


@dataclass(frozen=True)
class SearchFilters:
    """As they were typed."""

    speaker: str = ""
    after: str = ""
    before: str = ""
    project: str = ""
    state: str = ""
    all_profiles: bool = False

    def query(self, text: str) -> Query:
        for typed, allowed in ((self.speaker, _ROLES), (self.state, _STATES)):
            if typed and typed.lower() not in allowed:
                raise InputError(f"{typed!r} is not one of {', '.join(allowed)}.")
        return Query(
            text,
            role=_ROLES.get(self.speaker.lower()),
            state=_STATES.get(self.state.lower()),
            since=parse_time(self.after) if self.after else None,
            until=parse_time(self.before) if self.before else None,
            project=self.project or None,
        )

    def __str__(self) -> str:
        parts = []
        for name, (label, _) in _FIELDS.items():
            if getattr(self, name):
                parts.append(f"{label.lower()} {getattr(self, name)}")
        if self.all_profiles:
            parts.append("in every profile")
        return ", ".join(parts)


class SearchFilterDialog(Dialog[SearchFilters]):
    AUTO_FOCUS = "Input"

    def __init__(self, filters: SearchFilters) -> None:
        super().__init__("Filter")
        self._filters = filters

    def compose_body(self) -> ComposeResult:
        yield Static("Hits must match every field that is filled in.", classes="text")
        with Form(classes="form"):
            for name, (label, example) in _FIELDS.items():
                with Horizontal(classes="field"):
                    yield Label(label)
                    typed = getattr(self._filters, name)
                    yield Input(typed, example, name=name, compact=True, max_length=200)
            yield Tick("In every profile", self._filters.all_profiles, compact=True)
        yield cancel_or("Filter", "apply")

    def on_checkbox_changed(self) -> None:
        self.query(Input).first().focus()  # where Enter applies the filters

    def on_input_submitted(self) -> None:
        self.action_apply()

    def action_apply(self) -> None:
        typed = {field.name or "": field.value.strip() for field in self.query(Input)}
        filters = SearchFilters(**typed, all_profiles=self.query_one(Checkbox).value)
        try:
            filters.query("")
        except InputError as error:
            self.query_one("#question", Static).update(content((str(error), "error")))
        else:
            self.close_with(filters)
