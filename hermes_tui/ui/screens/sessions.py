"""The Sessions tab: every session, with a preview of the one under the cursor."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Static

from hermes_tui.errors import StoreError
from hermes_tui.home.settings import MAX_RESUME
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables.sessions import Session, last_exchange
from hermes_tui.text import one_line
from hermes_tui.ui.screens.listing import (
    ALPHABETICAL,
    CYCLED,
    Group,
    Line,
    Listing,
    View,
    arrange,
    members,
)
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import Cell, Piece, bar, content, legend, usage_parts
from hermes_tui.ui.widgets.preview import preview
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_age, format_bytes, format_cost

if TYPE_CHECKING:
    from textual.widgets import Input

    from hermes_tui.jobs.sessions.selection import Selection

_COLUMNS = (
    Column("Session", 24, share=4),
    Column("Source", 8, needs=100),
    Column("Active", 10),
    Column("Cost", 7, right=True, needs=74),
    Column("Live", 6, right=True, needs=112),
    Column("Copies", 8, right=True, needs=90),
    Column("Size", 7, right=True),
    Column("", 7, share=1, graphic=True),
)
_WORTH_SAYING = 0.05  # of the file


class SessionsScreen(SessionActions):
    AUTO_FOCUS = "Table"
    BINDINGS = [
        Binding("slash", "filter", "Find"),
        Binding("f", "more_filters", "Filter", tooltip="By source, age, size, model or pin"),
        Binding("s", "sort", "Sort"),
        Binding("S", "reverse", "Reverse the order", show=False),
        Binding("g", "group", "Group runs and chains", show=False),
        Binding("space", "mark", "Mark", show=False),
        Binding("asterisk", "mark_all", "Mark all shown", show=False),
        Binding("y", "copy_id", show=False),
        *session_keys(shown="c"),
        Binding("escape,left,h", "back", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.view, self.listing = View(), Listing()
        self.marks: set[str] = set()
        self.table = Table(_COLUMNS)
        self._total = Usage()
        self._stale = asyncio.Event()
        self._next_interim = 0.0  # no sorting of partial results before this time
        self._exchanges: dict[
            tuple[str, float | None], list[tuple[str, str]]
        ] = {}  # by session and its time
        self._sums: dict[str, Usage] = {}
        self._follows_cursor = (
            False  # until the user moves it, the cursor stays on top while sizes fill in
        )

    def compose_body(self) -> ComposeResult:
        yield Static(id="overview", classes="line")
        yield Static(id="headline", classes="line")
        with Horizontal(id="list"):
            yield self.table
            yield Static(id="preview")
        yield Static(id="status", classes="line")

    def on_mount(self) -> None:
        self._total = self.catalog.sizes.total()
        self._present(arrange(self.catalog.sessions, self.catalog.sizes, self.view))

    async def load(self) -> None:
        """Sorting tens of thousands of sessions happens off the event loop, and only the newest request counts."""
        while True:
            self._stale.clear()
            catalog, began = self.catalog, time.monotonic()
            listing = await asyncio.to_thread(arrange, catalog.sessions, catalog.sizes, self.view)
            self._total = await asyncio.to_thread(catalog.sizes.total)
            self._next_interim = began + 8 * (time.monotonic() - began)
            self._present(listing)
            self._follows_cursor |= catalog.measured and not self._stale.is_set()
            await self._stale.wait()

    def catalog_changed(self) -> None:
        super().catalog_changed()
        if self.catalog.measured or self.catalog.problem or time.monotonic() > self._next_interim:
            self._stale.set()
        else:  # sorting a huge list at every report would starve the scan
            self._show_headline()

    def _change(self, **changes: Any) -> None:
        if changes.keys() - {"expanded"}:
            self._follows_cursor = False
            self.table.move_to(0)
        self.view = replace(self.view, **changes)
        self._stale.set()

    def show_only(self, subject: str, shares: Mapping[str, int]) -> None:
        self._change(subject=subject, shares=shares, order="Size", descending=True, text="")

    @property
    def current(self) -> Line | None:
        return self.listing.lines[self.table.cursor] if self.listing.lines else None

    def _present(self, listing: Listing) -> None:
        current = self.current
        position = (
            listing.position(current.id)
            if current and (self._follows_cursor or self.table.cursor)
            else None
        )
        self.listing, self._sums = listing, {}
        arrow = " ▼" if self.view.descending else " ▲"
        self.table.columns = [
            c._replace(title=c.title + arrow, needs=0) if c.title == self.view.order else c
            for c in _COLUMNS
        ]
        self.table.empty_text = (
            "No session matches. Esc clears the filter."
            if self.catalog.sessions
            else "No sessions yet. They appear as Hermes writes them."
            if self.catalog.measured
            else "Reading the store…"
        )
        self.table.show(len(listing.lines), self._cells, position)
        self._show_headline()
        self._show_status()

    def _usage(self, line: Line) -> Usage:
        if line.id not in self._sums:
            self._sums[line.id] = self.catalog.sizes.total(session.id for session in members(line))
        return self._sums[line.id]

    def _prompts(self, line: Line) -> int:
        return sum(self.catalog.sizes.prompts.get(session.id, 0) for session in members(line))

    def _warning(self, line: Line) -> str:
        config = self.catalog.config
        return (
            self._usage(line).resume_warning(config.number(MAX_RESUME))
            if config and isinstance(line, Session)
            else ""
        )

    def _cells(self, index: int) -> list[Cell]:
        line = self.listing.lines[index]
        usage, sessions = self._usage(line), members(line)
        marked = bool(self.marks) and all(session.id in self.marks for session in sessions)
        name: list[Piece] = [("● ", "accent")] if marked else []
        if isinstance(line, Group):
            name += [("▾ " if line.id in self.view.expanded else "▸ ", "muted"), (line.label, "")]
        else:
            name += [
                ("  " * (line.id in self.listing.nested), ""),
                ("! " * bool(self._warning(line)), "error"),
            ]
            name += [("★ ", "accent")] * line.pinned
            name.append((line.label, "muted" if line.archived else ""))
        active = format_age(
            max((s.last_active for s in sessions if s.last_active is not None), default=None)
        )
        cost = sum(session.cost or 0 for session in sessions)
        cells: list[Cell] = [
            name,
            [(sessions[0].source, "muted")],
            [(active, "muted")],
            [(format_cost(cost) * bool(cost), "muted")],
        ]
        if not usage.total.rows and not self.catalog.measured:
            return [*cells, "", "", [("…", "muted")]]
        prompts = self._prompts(line)
        return [
            *cells,
            f"{usage.live_rows:,}",
            [(format_bytes(usage.redundant.bytes) * bool(usage.redundant.rows), "redundant")],
            format_bytes(usage.total.bytes + prompts),
            bar(
                usage_parts(usage) | {"other": prompts},
                self.listing.largest,
                self.table.widths()[-1],
            ),
        ]

    def _show_headline(self) -> None:
        catalog, total = self.catalog, self._total
        parts = usage_parts(total) | {"other": max(catalog.file_bytes - total.total.bytes, 0)}
        keys = legend(name for name in parts if name != "withdrawn" or parts[name])
        width = max(self.size.width - 2 - sum(len(text) for text, _ in keys), 10)
        self.write(
            "#overview",
            *bar(parts, sum(parts.values()), width),
            " ",
            *keys[:-1],
            (keys[-1][0].rstrip(), "muted"),
        )
        if not catalog.measured:
            self.write(
                "#headline",
                ("" if catalog.problem else f"{str(catalog.progress) or 'Measuring'}…", "muted"),
            )
        elif (gain := catalog.reclaim_gain) and gain >= _WORTH_SAYING * catalog.file_bytes:
            self.write(
                "#headline",
                (f"Removing copies frees about {format_bytes(gain)}", "bold"),
                " and loses nothing: press r.",
            )
        else:
            self.write("#headline", ("Press 2 to see where the space went.", "muted"))

    def _show_preview(self) -> None:
        line, pane = self.current, self.query_one("#preview", Static)
        if line is None or self.has_class("-narrow"):
            pane.update("")
            return
        newest = max(members(line), key=lambda session: session.last_active or 0)
        key = newest.id, newest.last_active

        async def read_exchange() -> None:
            await asyncio.sleep(0.04)  # a key that is held down cancels this
            with suppress(StoreError):  # the list says what is wrong with the store
                self._exchanges = {key: await self.catalog.store.read(last_exchange, newest.id)}
                self._show_preview()

        pieces = preview(
            line.label,
            members(line),
            self._usage(line),
            self._prompts(line),
            self._exchanges.get(key, ()),
        )
        pane.update(content(*pieces), layout=False)
        if key not in self._exchanges:
            self.fetch(read_exchange, "preview")

    def _show_status(self) -> None:
        view, line = self.view, self.current
        shown, every = self.listing.sessions, len(self.catalog.sessions)
        pieces: list[Piece] = [
            (("" if shown == every else f"{shown:,} of ") + counted(every, "session"), "bold")
        ]
        if view.subject:
            share = (
                sum(
                    view.shares[session.id]
                    for session in members(line)
                    if session.id in view.shares
                )
                if line
                else 0
            )
            pieces.append(
                (f"  by {view.subject} ({format_bytes(share)} here), Esc to leave", "accent")
            )
        if view.selection:
            filters = ", ".join(
                f"{name.replace('-', ' ')} {typed}"
                for name, typed in view.selection.filters.items()
            )
            pieces.append((f"  {filters}; Esc clears", "accent"))
        if self.marks:
            size = format_bytes(sum(map(self.catalog.sizes.size, self.marks)))
            pieces.append(
                (f"  {len(self.marks):,} marked ({size}): r p d a e act on them", "accent")
            )
        if line and (warning := self._warning(line)):
            pieces = [(f"! {warning}", "error")]
        elif isinstance(line, Session):
            pieces.append(
                (f"  {line.byline if self.has_class('-narrow') else one_line(line.id)}", "muted")
            )
        self.write("#status", *pieces)
        self._show_preview()

    def on_resize(self) -> None:
        self._show_headline()
        self.call_after_refresh(self._show_status)

    def on_table_highlighted(self) -> None:
        self._show_status()

    def on_table_selected(self) -> None:
        from hermes_tui.ui.screens.reader import ReaderScreen

        if isinstance(line := self.current, Group):
            self._change(expanded=self.view.expanded ^ {line.id})
        elif line:
            self.app.push_screen(ReaderScreen(line.id, line))

    def on_table_header_clicked(self, event: Table.HeaderClicked) -> None:
        self._sort_by(_COLUMNS[event.index].title or "Size")

    def _sort_by(self, order: str) -> None:
        self._change(
            order=order,
            descending=not self.view.descending
            if order == self.view.order
            else order not in ALPHABETICAL,
        )

    def action_sort(self) -> None:
        following = dict(pairwise((*CYCLED, CYCLED[0])))
        self._sort_by(following.get(self.view.order, CYCLED[0]))

    def action_reverse(self) -> None:
        self._sort_by(self.view.order)

    def action_group(self) -> None:
        self._change(grouped=not self.view.grouped)

    async def action_filter(self) -> None:
        from textual.widgets import Input

        if not self.query(Input):
            await self.mount(
                Input(
                    placeholder="Words of a title, an id, a source or a model",
                    compact=True,
                    max_length=200,
                ),
                after="#list",
            )
        self.query_one(Input).focus()

    def action_more_filters(self) -> None:
        from hermes_tui.ui.dialogs.filters import FilterDialog

        def apply(selection: "Selection | None") -> None:
            self._change(selection=selection)

        self.app.push_screen(
            FilterDialog(None, self.view.selection.filters if self.view.selection else {}, apply)
        )

    def on_input_changed(self, event: "Input.Changed") -> None:
        self._change(text=event.value)

    def on_input_submitted(self) -> None:
        self.table.focus()

    async def action_back(self) -> None:
        if self.query("Input"):
            self.table.focus()
            await self.query("Input").remove()
            self._change(text="")
        elif self.marks:
            self.after_job()
        elif self.view.selection:
            self._change(selection=None)
        elif self.view.subject:
            self._change(subject="", shares={})
            await self.app.action_tab("growth")

    def _toggle_marks(self, ids: set[str]) -> None:
        self.marks = self.marks - ids if ids <= self.marks else self.marks | ids
        self.table.refresh()
        self._show_status()

    def action_mark(self) -> None:
        if line := self.current:
            self._toggle_marks({session.id for session in members(line)})
            self.table.action_move(1)

    def action_mark_all(self) -> None:
        self._toggle_marks({session.id for line in self.listing.lines for session in members(line)})

    def targets(self) -> list[Session]:
        if self.marks:
            return [session for session in self.catalog.sessions if session.id in self.marks]
        return list(members(self.current)) if self.current else []

    def after_job(self) -> None:
        self._toggle_marks(self.marks)

    def action_reclaim(self) -> None:
        """With nothing marked, the whole store, as the headline says."""
        self.reclaim([session.id for session in self.targets()] if self.marks else ())
