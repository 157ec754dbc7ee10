"""The Search tab."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, Static

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading.query import Query, spans
from hermes_tui.store.reading.search import Hit, Reach, Search
from hermes_tui.store.tables import sessions
from hermes_tui.text import clip
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.reader import ReaderScreen
from hermes_tui.ui.theme import Cell, Piece, state_word
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import DAY, counted, format_time

MAX_HITS = 5000
_ROLES = (None, "user", "assistant", "tool")
_STATES = (None, *State)
_SPEAKERS = {"user": "You", "assistant": "Hermes"}
_PERIODS = {"": None, "last day": 1, "last week": 7, "last month": 31, "last year": 366}
_COLUMNS = (
    Column("Date", 10),
    Column("Session", 14, share=1),
    Column("From", 6, needs=90),
    Column("Text", 30, share=4),
)


class SearchScreen(Tab):
    CSS_PATH = "search.tcss"
    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("down", "leave_field", "Results", key_display="↓"),
        Binding("slash", "type", "Query"),
        Binding("o", "next_role", "From"),
        Binding("d", "next_period", "Date"),
        Binding("v", "next_state", "Live, history or undone messages", show=False),
        Binding("i", "this_session", "Only this session", show=False),
        Binding("escape", "stop", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.wanted = Query("")
        self.hits: list[Hit] = []
        self.table = Table(_COLUMNS)
        self.searching, self._period = False, ""
        self._terms: list[str] = []
        self._labels: dict[str, str] = {}

    def compose_body(self) -> ComposeResult:
        yield Input(placeholder='Words, or "a phrase", in any message', compact=True)
        yield Static(id="filters", classes="line")
        yield self.table
        yield Static(id="status", classes="note")

    def _change(self, **changes: Any) -> None:
        self.wanted = replace(self.wanted, **changes)
        self.fetch(self.load)

    async def load(self) -> None:
        self._show_filters()
        try:
            search = Search(self.wanted, Reach.INDEX_THEN_ROWS)
        except InputError as error:
            self.write("#status", (str(error), "error"))
            return
        await asyncio.sleep(0.05)  # a further key cancels this
        self.hits, self._terms, self.searching = [], search.terms, True
        self.table.show(0, self._cells)
        with self.showing_progress("#status") as search.progress:
            async with self.catalog.store.connect() as db, aclosing(search.hits(db)) as pages:
                async for page in pages:
                    unknown = list({hit.session_id for hit in page} - self._labels.keys())
                    self._labels |= {
                        i: session.label
                        for i, session in (await db.run(sessions.by_id, unknown)).items()
                    }
                    self.hits += page[: MAX_HITS - len(self.hits)]
                    self.table.show(len(self.hits), self._cells)
                    if len(self.hits) == MAX_HITS:
                        break
        self._finish(
            f"Only the newest {MAX_HITS:,} are listed."
            if len(self.hits) == MAX_HITS
            else search.note
        )

    def _finish(self, note: str) -> None:
        self.searching = False
        if not self._terms:
            self.write(
                "#status",
                (
                    "Type to search every conversation. A message is listed once, however many copies it has.",
                    "muted",
                ),
            )
            return
        note = note or "f also scans reasoning and the end of long tool output."
        self.write("#status", (counted(len(self.hits), "message"), "bold"), (f"  {note}", "muted"))

    def _show_filters(self) -> None:
        query = self.wanted
        session = query.session_id and clip(
            self._labels.get(query.session_id, query.session_id), 24
        )
        chosen = {
            "From": _SPEAKERS.get(query.role or "", query.role),
            "Date": self._period,
            "Session": session,
        }
        chosen |= {} if query.state is None else {"State": state_word(query.state)}
        pieces: list[Piece] = []
        for name, value in chosen.items():
            pieces += [(f"{name} ", "muted"), (f"{value or 'any'}   ", "accent" if value else "")]
        self.write("#filters", *pieces)

    def _cells(self, index: int) -> list[Cell]:
        hit = self.hits[index]
        snippet: list[Piece] = []
        done = 0
        for start, end in spans(hit.snippet, self._terms):
            before = hit.snippet[done:start]
            room = self.table.widths()[-1] // 3  # so that the first match is in view at any width
            snippet += [
                (f"…{before[-room:]}" if not done and len(before) > room else before, ""),
                (hit.snippet[start:end], "match"),
            ]
            done = end
        label = self._labels.get(hit.session_id, hit.session_id)
        return [
            [(format_time(hit.time)[:10], "muted")],
            label,
            [(_SPEAKERS.get(hit.role, hit.role), "muted")],
            [*snippet, (hit.snippet[done:], "")],
        ]

    def on_input_changed(self, event: Input.Changed) -> None:
        self._change(text=event.value)

    def on_input_submitted(self) -> None:
        self.table.focus()

    def on_table_selected(self, event: Table.Selected) -> None:
        hit = self.hits[event.index]
        self.app.push_screen(ReaderScreen(hit.session_id, row_id=hit.row_id, terms=self._terms))

    def action_leave_field(self) -> None:
        self.table.focus()

    def action_type(self) -> None:
        self.query_one(Input).focus()

    def action_stop(self) -> None:
        if self.searching and self.table.has_focus:
            self.workers.cancel_group(self, "load")
            self._finish("Stopped before the end.")
        self.table.focus()

    def action_next_role(self) -> None:
        self._change(role=_ROLES[(_ROLES.index(self.wanted.role) + 1) % len(_ROLES)])

    def action_next_period(self) -> None:
        names = list(_PERIODS)
        self._period = names[(names.index(self._period) + 1) % len(names)]
        days = _PERIODS[self._period]
        self._change(since=days and time.time() - days * DAY)

    def action_next_state(self) -> None:
        self._change(state=_STATES[(_STATES.index(self.wanted.state) + 1) % len(_STATES)])

    def action_this_session(self) -> None:
        here = self.hits[self.table.cursor].session_id if self.hits else None
        self._change(session_id=None if self.wanted.session_id else here)
