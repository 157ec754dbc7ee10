"""The Search tab."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.widgets import Input, Static

from hermes_tui.errors import InputError, StoreError
from hermes_tui.home.locate import Home
from hermes_tui.progress import Progress
from hermes_tui.store.reading.query import Query, spans, terms_of
from hermes_tui.store.reading.search import Hit, Reach, Search
from hermes_tui.store.reading.turns import turn_around
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.projects import project_name
from hermes_tui.text import clip, one_line
from hermes_tui.ui.dialogs.search_filters import SearchFilterDialog, SearchFilters
from hermes_tui.ui.screens.base import Tab
from hermes_tui.ui.screens.reader import ReaderScreen
from hermes_tui.ui.screens.search_results import Group, Line, Results
from hermes_tui.ui.theme import Cell, Piece, content
from hermes_tui.ui.widgets.body_layout import laid_out
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_time

MAX_HITS = 5000
_REDRAW_SECONDS = 0.3
_PREVIEW_CHARACTERS = 3000
_SPEAKERS = {"user": "You", "assistant": "Hermes"}
_COLUMNS = (Column("Sessions, best first, and their hits", 20, share=1), Column("Date", 10))


class SearchScreen(Tab):
    AUTO_FOCUS = "Input"
    CSS_PATH = "search.tcss"
    BINDINGS = [
        Binding("down", "leave_field", "To the hits", key_display="↓"),
        Binding("slash", "find", "Search", tooltip="Change the words"),
        Binding("f", "filter", "Filter", tooltip="By speaker, date, project, state or profile"),
        Binding(
            "z", "fold", "All hits", tooltip="Show all the hits of a session, or only its best"
        ),
        Binding("escape", "leave_field", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.filters = SearchFilters()
        self.results = Results()
        self.lines: list[Line] = []
        self.table = Table(_COLUMNS)
        self._terms: list[str] = []
        self._drawn_at = 0.0

    def compose_body(self) -> ComposeResult:
        yield Input(placeholder='Words, or "a phrase", in any title or message', compact=True)
        yield Static(id="status", classes="note")
        with Container(id="hits"):
            yield self.table
            yield Static(id="turn")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """The footer offers the way to the hits only from the field."""
        return action != "leave_field" or not self.table.has_focus

    # Searching

    async def load(self) -> None:
        try:
            query = self.filters.query(self.query_one(Input).value)
            self._terms = terms_of(query.text)
        except InputError as error:
            self.write("#status", (str(error), "error"))
            return
        await asyncio.sleep(0.05)  # a further key cancels this
        self.results = Results()
        self._show_results()
        self.set_class(not self._terms, "-idle")
        if not self._terms:
            self._show_status("Type to search every conversation.")
            return

        homes = [self.app.workspace.home]
        if self.filters.all_profiles:
            homes = await asyncio.to_thread(self.app.workspace.home.profiles)
        progress = Progress("Searching")
        timer = self.set_interval(0.2, lambda: self._show_status(f"{progress}…"))
        notes = []
        try:
            for home in homes:
                notes.append(await self._search(home, query, progress))
        finally:
            timer.stop()
        self._show_results()
        self._show_status(" ".join(dict.fromkeys(filter(None, notes))) or "Every row was read.")

    async def _search(self, home: Home, query: Query, progress: Progress) -> str:
        """Returns what the user should know about the hits."""
        search = Search(query, Reach.INDEX_THEN_ROWS, progress)
        try:
            async with self._store_of(home).connect() as db, aclosing(search.hits(db)) as pages:
                async for hits in pages:
                    owners = await db.run(sessions.by_id, list({hit.session_id for hit in hits}))
                    for hit in hits:
                        if self.results.count == MAX_HITS:
                            return "There are more: add a word, or filter."
                        if hit.session_id in owners:
                            self.results.add(home, owners[hit.session_id], hit)
                    if not self.lines or time.monotonic() > self._drawn_at + _REDRAW_SECONDS:
                        self._show_results()
        except StoreError as error:
            if home == self.app.workspace.home:
                self._show_status("The search could not be finished.")
                raise
            return f"The profile {home.profile} is left out. {error.message}"
        return search.note

    def _store_of(self, home: Home) -> Store:
        if home == self.app.workspace.home:
            return self.catalog.store
        return Store(home.store, read_only=True)

    def _show_status(self, note: str) -> None:
        pieces = []
        if self._terms:
            hits = counted(self.results.count, "hit")
            pieces.append((f"{hits} in {counted(len(self.results.groups), 'session')}  ", "bold"))
        if str(self.filters):
            pieces.append((f"Only {self.filters}.  ", "accent"))
        self.write("#status", *pieces, (note, "muted"))

    # The list

    @property
    def current(self) -> Line | None:
        return self.lines[self.table.cursor] if self.lines else None

    def _show_results(self) -> None:
        """Once the user has moved the cursor, it stays on its line while more hits come in."""
        here = self.current
        has_moved = self.table.has_focus and self.table.cursor > 1
        self.lines = self.results.lines()
        cursor = 0
        if has_moved and here in self.lines:
            cursor = self.lines.index(here)
        elif has_moved and here is not None and Line(here.group) in self.lines:
            cursor = self.lines.index(Line(here.group))
        elif self.lines and self.lines[0].group.hits:
            cursor = 1  # the best hit
        self.table.show(len(self.lines), self._cells, cursor if has_moved else None)
        if not has_moved:
            self.table.move_to(0)
            self.table.move_to(cursor)
        self._drawn_at = time.monotonic()
        if not self.lines:
            self.query_one("#turn", Static).update("")

    def _cells(self, index: int) -> list[Cell]:
        group, hit, folded_away = self.lines[index]
        if folded_away:
            return [[(f"  … {folded_away:,} more", "muted")]]
        if hit is None:
            return [self._heading(group), _date(group.session.last_active)]
        speaker = f"  {_SPEAKERS.get(hit.role, hit.role):<7}"
        width = self.table.widths()[0]
        snippet = hit.snippet
        if cell_len(speaker + snippet) > width:  # the first match must be in view
            snippet = _from_near_match(snippet, self._terms, room=width // 4)
        return [[(speaker, "muted"), *_highlighted(snippet, self._terms)], _date(hit.time)]

    def _heading(self, group: Group) -> list[Piece]:
        session = group.session
        facts = [session.source, project_name(session.project)]
        if self.filters.all_profiles:
            facts.insert(0, group.home.profile)
        title = _highlighted(clip(session.label, 60), self._terms, "bold")
        return [*title, (f"  {' · '.join(filter(None, facts))}", "muted")]

    # The preview

    def on_table_highlighted(self) -> None:
        if self.current is not None:
            self.fetch(partial(self._show_turn, self.current), "turn")

    async def _show_turn(self, line: Line) -> None:
        pane = self.query_one("#turn", Static)
        hit = _hit_of(line)
        if hit is None:
            pane.update(content((line.group.session.byline, "muted")))
            return
        turn = await self._store_of(line.group.home).read(turn_around, hit)
        width, height = pane.content_size
        pieces = []
        if turn.question:
            question = clip(turn.question, width * max(height // 6, 1) - 10)
            pieces += [("You  ", "bold accent"), (f"{question}\n", "")]
        speaker = _SPEAKERS.get(turn.speaker, one_line(turn.speaker))
        pieces.append((f"{speaker}  ", "bold accent" if hit.role == "user" else "bold"))
        room = width * max(height // 4, 1)
        excerpt = await asyncio.to_thread(_excerpt, turn.texts, self._terms, room, height // 4)
        pane.update(content(*pieces, *_highlighted(excerpt, self._terms)))

    # Keys

    def on_input_changed(self) -> None:
        self.fetch(self.load)

    def on_input_submitted(self) -> None:
        self.table.focus()

    def action_leave_field(self) -> None:
        self.table.focus()

    def action_find(self) -> None:
        self.query_one(Input).focus()

    def action_filter(self) -> None:
        def apply(filters: SearchFilters | None) -> None:
            if filters is not None:
                self.filters = filters
                self.fetch(self.load)

        self.app.push_screen(SearchFilterDialog(self.filters), apply)

    def action_fold(self) -> None:
        line = self.current
        if line is None:
            return
        line.group.is_unfolded = not line.group.is_unfolded
        self.lines = self.results.lines()
        cursor = self.table.cursor
        if not line.group.is_unfolded:
            cursor = self.lines.index(Line(line.group))
        self.table.show(len(self.lines), self._cells)
        self.table.move_to(cursor)

    def on_table_selected(self) -> None:
        line = self.current
        if line is None:
            return
        if line.folded_away:
            self.action_fold()
            return
        if line.group.home != self.app.workspace.home:
            self.app.open_profile(line.group.home)
            self._epoch = self.app.epoch  # the hits still hold, so they are not searched again
        hit = _hit_of(line)
        session = line.group.session
        row_id = hit.row_id if hit else None
        self.app.push_screen(ReaderScreen(session.id, session, row_id, self._terms))


def _hit_of(line: Line) -> Hit | None:
    """A heading stands for its best hit."""
    if line.hit is None and line.group.hits:
        return line.group.best_first()[0]
    return line.hit


def _date(moment: float | None) -> Cell:
    return [(format_time(moment)[:10], "muted")]


def _highlighted(text: str, terms: list[str], tone: str = "") -> list[Piece]:
    def pieces() -> Iterator[Piece]:
        done = 0
        for start, end in spans(text, terms):
            yield text[done:start], tone
            yield text[start:end], "match"
            done = end
        yield text[done:], tone

    return list(pieces())


def _from_near_match(text: str, terms: list[str], room: int) -> str:
    """With at most `room` characters before the first match."""
    first_match, _ = next(spans(text, terms), (0, 0))
    if first_match <= room:
        return text
    start = first_match - room
    next_space = text.find(" ", start, first_match)
    return f"…{text[max(start, next_space + 1) :]}"


def _excerpt(texts: list[str], terms: list[str], room: int, lines_before: int) -> str:
    """From shortly before the first match in any of the texts."""
    matching = [text for text in texts if any(spans(text, terms))] or texts or [""]
    text = _from_near_match(laid_out(matching[0]), terms, room)[:_PREVIEW_CHARACTERS]
    lines = [line for line in text.expandtabs(4).splitlines() if line.strip()]
    first_line = next((at for at, line in enumerate(lines) if any(spans(line, terms))), 0)
    if first_line > lines_before:
        return "…" + "\n".join(lines[first_line - lines_before :])
    return "\n".join(lines)
