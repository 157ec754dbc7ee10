"""The Sessions tab: every session, with a preview of the one under the cursor."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from hermes_tui.errors import HermesTuiError, StoreError
from hermes_tui.home.locate import Home
from hermes_tui.home.settings import MAX_RESUME
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables.sessions import Session, last_exchange
from hermes_tui.text import clip, one_line
from hermes_tui.ui.catalog import read_sessions_and_sizes
from hermes_tui.ui.screens.listing import GROUPINGS, Line, Listing, Profile, View, arrange
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.screens.session_columns import (
    BY_TITLE,
    COLUMNS,
    CYCLED_ORDERS,
    LineState,
    ListColumn,
    columns_for,
    order_of,
)
from hermes_tui.ui.theme import Cell, Piece, content
from hermes_tui.ui.widgets import preview
from hermes_tui.ui.widgets.overview import Overview
from hermes_tui.ui.widgets.table import Table
from hermes_tui.units import counted, format_bytes

if TYPE_CHECKING:
    from textual.widgets import Input

    from hermes_tui.jobs.sessions.selection import Selection

_PREVIEW_FROM = 120  # columns; with fewer, it would leave too little for the titles


class SessionsScreen(SessionActions):
    AUTO_FOCUS = "Table"
    BINDINGS = [
        Binding("slash", "find", "Find", tooltip="Find by title, id, source, model or project"),
        Binding("f", "filter", "Filter", tooltip="Filter by age, size, source, project and more"),
        Binding("s", "sort", "Sort", tooltip="Sort by the next column"),
        Binding("S", "reverse", "Reverse the order", show=False),
        Binding("g", "group", "Group", tooltip="Group by conversation, by project, or not at all"),
        Binding("t", "switch_view", "Profiles", tooltip="List all profiles, or only this one"),
        Binding("space", "toggle_mark", "Mark, to act on several at once", show=False),
        Binding("asterisk", "mark_all", "Mark all that are shown", show=False),
        Binding("y", "copy", show=False),
        *session_keys(shown="xrc"),
        Binding("escape,left,h", "back", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.view = self._remembered_view()
        self.listing = Listing()
        self.marks: set[str] = set()  # of sessions in the open profile
        self.table = Table([column.heading for column in COLUMNS])
        self._columns = list(COLUMNS)
        self._home = self.app.workspace.home
        self._homes = self._home.profiles()
        self._profiles: dict[Home, Profile] = {}  # as each was last read
        self._unreadable: list[Home] = []
        self._is_stale = asyncio.Event()
        self._next_partial_sort = 0.0  # while measuring, the list is not sorted before this time
        self._previewed: Session | None = None
        self._exchange: preview.Exchange = ()  # of the previewed session
        # Until the user moves it, the cursor stays on top while the sizes come in.
        self._cursor_keeps_its_line = False

    def _remembered_view(self) -> View:
        saved = self.app.preferences
        if saved.order in BY_TITLE and saved.grouping in GROUPINGS:
            return View(saved.order, saved.descending, saved.grouping)
        return View()

    def compose_body(self) -> ComposeResult:
        yield Overview()
        yield Static(id="headline", classes="line")
        with Horizontal(id="list"):
            yield self.table
            yield Static(id="preview")
        yield Static(id="status", classes="line")

    def on_mount(self) -> None:
        self._present(*_arranged(self._shown_profiles(), self.view))

    # Keeping the list up to date

    async def load(self) -> None:
        """Sorts off the event loop, and only for the newest of the requests that came meanwhile."""
        if self.view.all_profiles:
            self.fetch(self._read_other_profiles, "profiles")
        while True:
            self._is_stale.clear()
            began = time.monotonic()
            listing, columns = await asyncio.to_thread(_arranged, self._shown_profiles(), self.view)
            self._next_partial_sort = began + 8 * (time.monotonic() - began)
            self._present(listing, columns)
            if self.catalog.measured and not self._is_stale.is_set():
                self._cursor_keeps_its_line = True
            await self._is_stale.wait()

    def catalog_changed(self) -> None:
        if self._home != self.app.workspace.home:
            self._home = self.app.workspace.home
            self.marks = set()
        super().catalog_changed()
        is_complete = self.catalog.measured or self.catalog.problem
        if is_complete or time.monotonic() > self._next_partial_sort:
            self._is_stale.set()
        else:  # sorting a huge list at every report of progress would starve the measuring
            self._show_headline()

    def _shown_profiles(self) -> list[Profile]:
        catalog = self.catalog
        own = Profile(catalog.workspace.home, catalog.sessions, catalog.sizes)
        if not self.view.all_profiles:
            return [own]
        if catalog.measured or own.home not in self._profiles:
            self._profiles[own.home] = own
        return list(self._profiles.values())

    async def _read_other_profiles(self) -> None:
        self._unreadable = []
        for home in self._homes:
            if home == self._home:
                continue
            try:
                sessions, sizes = await read_sessions_and_sizes(self._store_of(home))
                self._profiles[home] = Profile(home, sessions, sizes)
            except (HermesTuiError, OSError):
                self._unreadable.append(home)
            self._is_stale.set()

    def _store_of(self, home: Home) -> Store:
        if home == self._home:
            return self.catalog.store
        return replace(self.app.workspace, home=home).store

    def _change_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self._cursor_keeps_its_line = False
        self.table.move_to(0)
        self._is_stale.set()

    def _change_and_remember(self, **changes: Any) -> None:
        self._change_view(**changes)
        view = self.view
        self.app.remember(order=view.order, descending=view.descending, grouping=view.grouping)

    def show_only(self, subject: str, shares: Mapping[str, int]) -> None:
        """Only the sessions that hold some of `subject`, by how many bytes of it they hold."""
        self._change_view(
            subject=subject,
            shares=shares,
            order="Size",
            descending=True,
            text="",
            all_profiles=False,
        )

    # Drawing

    @property
    def current(self) -> Line | None:
        if not self.listing.lines:
            return None
        return self.listing.lines[self.table.cursor]

    def _present(self, listing: Listing, columns: list[ListColumn]) -> None:
        position = None
        if self.current and (self._cursor_keeps_its_line or self.table.cursor):
            position = listing.position(self.current)
        self.listing = listing
        self._columns = columns
        self.table.columns = [column.heading for column in columns]
        if listing.sessions_in_all:
            self.table.empty_text = "No session matches. Esc clears the filter."
        elif self.catalog.measured:
            self.table.empty_text = "No sessions yet. They appear as Hermes writes them."
        else:
            self.table.empty_text = "Reading the store…"
        self.table.show(len(listing.lines), self._cells, position)
        self._show_headline()
        self._show_status()

    def _cells(self, index: int) -> list[Cell]:
        line = self.listing.lines[index]
        state = LineState(
            is_marked=self._is_marked(line),
            is_expanded=line.id in self.view.expanded,
            is_unlisted=bool(self._why_unlisted(line)),
            is_too_long=bool(self._resume_warning(line)),
            is_measured=self.catalog.measured,
            largest=self.listing.largest,
            bar_width=self.table.widths()[-1],
        )
        return [column.cell(line, state) for column in self._columns]

    def _is_marked(self, line: Line) -> bool:
        if not self.marks or line.profile.home != self._home:
            return False
        return all(session.id in self.marks for session in line.members)

    def _why_unlisted(self, line: Line) -> str:
        if not self.catalog.measured:  # until then, a session's parent may only seem to be gone
            return ""
        reason = self.listing.hidden_because(line)
        return f"Hermes does not list it: {reason}." if reason else ""

    def _resume_warning(self, line: Line) -> str:
        if line.group or not self.catalog.config or line.profile.home != self._home:
            return ""
        return line.usage.resume_warning(self.catalog.config.number(MAX_RESUME))

    def _show_headline(self) -> None:
        self.query_one(Overview).show(self.catalog.shares)
        self.write("#headline", *self._headline())

    def _headline(self) -> list[Piece]:
        catalog = self.catalog
        if catalog.problem or (catalog.health and not catalog.health.sound):
            return []  # the banner above says what is wrong
        if not catalog.measured:
            return [(f"{str(catalog.progress) or 'Measuring'}…", "muted")]
        if not catalog.is_settled:
            return [("Looking at the store…", "muted")]
        if catalog.need:
            return [(catalog.need.statement, catalog.need.tone), (catalog.need.advice, "")]
        return [("Press 2 to see where the space went.", "muted")]

    def _show_status(self) -> None:
        line = self.current
        if line and self._resume_warning(line):
            self.write("#status", (f"! {self._resume_warning(line)}", "error"))
        else:
            count = counted(self.listing.sessions_in_all, "session")
            if self.listing.sessions_shown != self.listing.sessions_in_all:
                count = f"{self.listing.sessions_shown:,} of {count}"
            notes: list[Piece] = [(f"  {note}", "accent") for note in self._view_notes()]
            if line and not line.group:
                notes.append((f"  {self._byline(line)}", "muted"))
            self.write("#status", (count, "bold"), *notes)
        self._show_preview()

    def _view_notes(self) -> list[str]:
        view = self.view
        notes = []
        if self.marks:
            size = format_bytes(sum(map(self.catalog.sizes.size, self.marks)))
            notes.append(f"{len(self.marks):,} marked ({size}): r p d a e act on them")
        if view.all_profiles:
            notes.append("in all profiles")
            notes += [f"({home.profile} cannot be read)" for home in self._unreadable]
        if view.grouping:
            notes.append(f"by {view.grouping}")
        if view.subject:
            share = view.share_of(self.current) if self.current else 0
            notes.append(f"with {view.subject} ({format_bytes(share)} here); Esc leaves")
        if view.selection:
            filters = view.selection.filters.items()
            typed = ", ".join(f"{name.replace('-', ' ')} {value}" for name, value in filters)
            notes.append(f"{typed}; Esc clears")
        return notes

    def _byline(self, line: Line) -> str:
        if not self._has_preview:
            return self._why_unlisted(line) or line.session.byline
        return self._why_unlisted(line) or one_line(line.id)  # the preview has the rest

    @property
    def _has_preview(self) -> bool:
        return self.app.size.width >= _PREVIEW_FROM

    def _show_preview(self) -> None:
        line = self.current
        pane = self.query_one("#preview", Static)
        pane.display = self._has_preview
        if line is None or not self._has_preview:
            pane.update("")
            return
        is_read = line.session == self._previewed
        pane.update(
            content(
                (f"{clip(line.label, 120)}\n", "bold"),
                *preview.describe(line.session, line.members),
                "\n",
                *preview.sizes_by_state(line.usage, line.size - line.usage.bytes),
                *preview.last_words(self._exchange if is_read else ()),
            ),
            layout=False,
        )

        async def read_exchange() -> None:
            await asyncio.sleep(0.04)  # a key that is held down cancels this
            store = self._store_of(line.profile.home)
            self._exchange = ()
            self._previewed = None
            with suppress(StoreError):  # the list says what is wrong with the store
                self._exchange = await store.read(last_exchange, line.session.id)
                self._previewed = line.session
                self._show_preview()

        if not is_read:
            self.fetch(read_exchange, "preview")

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_status)

    def on_table_highlighted(self) -> None:
        self._show_status()

    # Keys

    def on_table_selected(self) -> None:
        from hermes_tui.ui.screens.reader import ReaderScreen

        line = self.current
        if line is None:
            return
        if line.group:
            self.view = replace(self.view, expanded=self.view.expanded ^ {line.id})
            self._is_stale.set()
        else:
            self._open_profile_of(line)
            self.app.push_screen(ReaderScreen(line.id, line.session))

    def _open_profile_of(self, line: Line) -> None:
        """Screens and jobs work on the open profile."""
        if line.profile.home != self._home:
            self.app.open_profile(line.profile.home)

    def on_table_header_clicked(self, event: Table.HeaderClicked) -> None:
        title = self.table.columns[event.index].title.rstrip(" ▼▲")
        self._sort_by(title or "Size")

    def _sort_by(self, title: str) -> None:
        if title == self.view.order:
            self._change_and_remember(descending=not self.view.descending)
        else:
            self._change_and_remember(order=title, descending=not BY_TITLE[title].is_text)

    def action_sort(self) -> None:
        lines = self.listing.lines
        useful = [title for title in CYCLED_ORDERS if any(map(BY_TITLE[title].order, lines))]
        if useful:
            self._sort_by(_following(self.view.order, useful))

    def action_reverse(self) -> None:
        self._sort_by(self.view.order)

    def action_group(self) -> None:
        groupings = list(GROUPINGS)
        profiles = self._shown_profiles()
        if not any(session.project for profile in profiles for session in profile.sessions):
            groupings.remove("project")
        self._change_and_remember(grouping=_following(self.view.grouping, groupings))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "switch_view" or len(self._homes) > 1

    def action_switch_view(self) -> None:
        self._profiles = {}
        self._change_view(all_profiles=not self.view.all_profiles, subject="", shares={})
        self.load_again()

    async def action_find(self) -> None:
        from textual.widgets import Input

        if not self.query(Input):
            hint = "Words of a title, an id, a source, a model or a project"
            await self.mount(Input(placeholder=hint, compact=True, max_length=200), after="#list")
        self.query_one(Input).focus()

    def on_input_changed(self, event: "Input.Changed") -> None:
        self._change_view(text=event.value)

    def on_input_submitted(self) -> None:
        self.table.focus()

    def action_filter(self) -> None:
        from hermes_tui.ui.dialogs.filters import FilterDialog

        def apply(selection: "Selection | None") -> None:
            self._change_view(selection=selection)

        filled = self.view.selection.filters if self.view.selection else {}
        self.app.push_screen(FilterDialog(None, filled, apply))

    async def action_back(self) -> None:
        if self.query("Input"):
            self.table.focus()
            await self.query("Input").remove()
            self._change_view(text="")
        elif self.marks:
            self._set_marks(set())
        elif self.view.selection:
            self._change_view(selection=None)
        elif self.view.subject:
            self._change_view(subject="", shares={})
            await self.app.action_tab("growth")

    def action_copy(self) -> None:
        self.action_copy_id()

    # Marks

    def _set_marks(self, marks: set[str]) -> None:
        self.marks = marks
        self.table.refresh()
        self._show_status()

    def _toggle_marks(self, lines: list[Line]) -> None:
        ids = {session.id for line in lines for session in line.members}
        if ids <= self.marks:
            self._set_marks(self.marks - ids)
        else:
            self._set_marks(self.marks | ids)

    def action_toggle_mark(self) -> None:
        line = self.current
        if line is None:
            return
        if self.marks and line.profile.home != self._home:
            self.app.say("Sessions can be marked in one profile at a time.")
            return
        self._open_profile_of(line)
        self._toggle_marks([line])
        self.table.action_move(1)

    def action_mark_all(self) -> None:
        self._toggle_marks([line for line in self.listing.lines if line.profile.home == self._home])

    def targets(self) -> list[Session]:
        if self.marks:
            sessions = self.catalog.sessions
            return [session for session in sessions if session.id in self.marks]
        line = self.current
        if line is None:
            return []
        self._open_profile_of(line)
        return list(line.members)

    def after_job(self) -> None:
        self._set_marks(set())

    def action_reclaim(self) -> None:
        """With nothing marked, the whole store, as the headline says."""
        self.reclaim(sorted(self.marks))


def _arranged(profiles: list[Profile], view: View) -> tuple[Listing, list[ListColumn]]:
    listing = arrange(profiles, view, order_of(view))
    return listing, columns_for(listing.lines, view)


def _following(current: str, choices: list[str]) -> str:
    """The next of the choices, round to the first."""
    if current not in choices:
        return choices[0]
    return choices[(choices.index(current) + 1) % len(choices)]
