"""The Sessions tab: every session, largest first."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from hermes_tui.home.settings import MAX_RESUME
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.screens.listing import ALPHABETICAL, ORDERS, Group, Line, Listing, View, arrange, members
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import Cell, Piece, bar, legend, usage_parts
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_age, format_bytes

if TYPE_CHECKING:
    from textual.widgets import Input

_COLUMNS = (
    Column("Session", 20, share=3),
    Column("Source", 8, needs=96),
    Column("Active", 10),
    Column("Live", 6, right=True),
    Column("Archived", 10, right=True),
    Column("Redundant", 11, right=True, needs=110),
    Column("Size", 7, right=True),
    Column("", 8, share=2, graphic=True),
)


class SessionsScreen(SessionActions):
    CSS_PATH = "../app.tcss"
    AUTO_FOCUS = "Table"
    BINDINGS = [
        Binding("slash", "filter", "Filter"),
        Binding("s", "sort", "Sort"),
        Binding("S", "reverse", "Reverse the order", show=False),
        Binding("g", "group", "Group"),
        Binding("space", "mark", "Mark", key_display="space"),
        Binding("asterisk", "mark_all", "Mark all shown", show=False),
        *session_keys(shown="r"),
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
        self._sums: dict[str, Usage] = {}
        self._follows_cursor = False  # until the user moves it, the cursor stays on top while sizes fill in

    def compose_body(self) -> ComposeResult:
        yield Static(id="overview", classes="line")
        yield Static(id="headline", classes="line")
        yield self.table
        yield Static(id="status", classes="line")

    def on_mount(self) -> None:
        self._present(arrange(self.catalog.sessions, self.catalog.scan, self.view))

    async def load(self) -> None:
        """Sorting tens of thousands of sessions happens off the event loop, and only the newest request counts."""
        while True:
            self._stale.clear()
            catalog, began = self.catalog, time.monotonic()
            listing = await asyncio.to_thread(arrange, catalog.sessions, catalog.scan, self.view)
            self._total = await asyncio.to_thread(catalog.scan.total)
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
        position = listing.position(current.id) if current and (self._follows_cursor or self.table.cursor) else None
        self.listing, self._sums = listing, {}
        arrow = " ▼" if self.view.descending else " ▲"
        self.table.columns = [
            replace(c, title=c.title + arrow, needs=0) if c.title == self.view.order else c for c in _COLUMNS
        ]
        self.table.empty_text = (
            "No session matches." if self.catalog.sessions else "No sessions." * self.catalog.measured
        )
        self.table.show(len(listing.lines), self._cells, position)
        self._show_headline()
        self._show_status()

    def _usage(self, line: Line) -> Usage:
        if line.id not in self._sums:
            self._sums[line.id] = self.catalog.scan.total(session.id for session in members(line))
        return self._sums[line.id]

    def _warning(self, line: Line) -> str:
        config = self.catalog.config
        return (
            self._usage(line).resume_warning(config.number(MAX_RESUME)) if config and isinstance(line, Session) else ""
        )

    def _cells(self, index: int) -> list[Cell]:
        line = self.listing.lines[index]
        usage, sessions = self._usage(line), members(line)
        marked = bool(self.marks) and all(session.id in self.marks for session in sessions)
        name: list[Piece] = [("● ", "accent")] if marked else []
        if isinstance(line, Group):
            name += [("▾ " if line.id in self.view.expanded else "▸ ", "muted"), (line.label, "")]
        else:
            name += [("  " * (line.id in self.listing.nested), ""), ("! " * bool(self._warning(line)), "error")]
            name.append((line.label, "muted" if line.archived else ""))
        active = format_age(max((s.last_active for s in sessions if s.last_active is not None), default=None))
        cells: list[Cell] = [name, [(sessions[0].source, "muted")], [(active, "muted")]]
        if not usage.total.rows and not self.catalog.measured:
            return [*cells, "", "", "", [("…", "muted")]]
        return [
            *cells,
            f"{usage.live_rows:,}",
            [(f"{usage.archived_rows:,}", "" if usage.archived_rows else "muted")],
            [(format_bytes(usage.redundant.bytes), "redundant") if usage.redundant.rows else ("0", "muted")],
            format_bytes(usage.total.bytes),
            bar(usage_parts(usage), self.listing.largest, self.table.widths()[-1]),
        ]

    def _show_headline(self) -> None:
        catalog, total = self.catalog, self._total
        parts = usage_parts(total) | {"other": max(catalog.file_bytes - total.total.bytes, 0)}
        keys = legend(name for name in parts if name != "withdrawn" or parts[name])
        width = max(self.size.width - 2 - sum(len(text) for text, _ in keys), 10)
        self.write(
            "#overview", *bar(parts, sum(parts.values()), width), " ", *keys[:-1], (keys[-1][0].rstrip(), "muted")
        )
        if not catalog.measured:
            self.write(
                "#headline", ("" if catalog.problem else f"{str(catalog.scan.progress) or 'Measuring'}…", "muted")
            )
        elif total.redundant.rows:
            share = total.redundant.rows / max(total.total.rows, 1)
            gain = f"free about {format_bytes(catalog.reclaim_gain)}" if catalog.reclaim_gain else "remove them"
            self.write(
                "#headline",
                (f"{share:.0%} of rows are copies." if share >= 0.01 else "A few rows are copies.", "bold"),
                f" Press r to {gain} and lose nothing.",
            )
        else:
            self.write("#headline", "No row is redundant. ", ("Press 2 to see where the space went.", "muted"))

    def _show_status(self) -> None:
        view, line = self.view, self.current
        shown, every = self.listing.sessions, len(self.catalog.sessions)
        pieces: list[Piece] = [(("" if shown == every else f"{shown:,} of ") + counted(every, "session"), "bold")]
        if view.subject:
            share = (
                sum(view.shares[session.id] for session in members(line) if session.id in view.shares) if line else 0
            )
            pieces.append((f"  by {view.subject} ({format_bytes(share)} here), Esc to leave", "accent"))
        if self.marks:
            size = format_bytes(sum(map(self.catalog.scan.size, self.marks)))
            pieces.append((f"  {len(self.marks):,} marked ({size}): r p d a e act on them", "accent"))
        if line and (warning := self._warning(line)):
            pieces = [(f"! {warning}", "error")]
        elif isinstance(line, Session):
            pieces.append((f"  {line.byline}", "muted"))
        self.write("#status", *pieces)

    def on_resize(self) -> None:
        self._show_headline()

    def on_table_highlighted(self) -> None:
        self._show_status()

    def on_table_selected(self) -> None:
        from hermes_tui.ui.screens.session import SessionScreen

        if isinstance(line := self.current, Group):
            self._change(expanded=self.view.expanded ^ {line.id})
        elif line:
            self.app.push_screen(SessionScreen(line.id, line))

    def on_table_header_clicked(self, event: Table.HeaderClicked) -> None:
        self._sort_by(_COLUMNS[event.index].title or "Size")

    def _sort_by(self, order: str) -> None:
        self._change(
            order=order, descending=not self.view.descending if order == self.view.order else order not in ALPHABETICAL
        )

    def action_sort(self) -> None:
        names = list(ORDERS)
        self._sort_by(names[(names.index(self.view.order) + 1) % len(names)])

    def action_reverse(self) -> None:
        self._sort_by(self.view.order)

    def action_group(self) -> None:
        self._change(grouped=not self.view.grouped)

    async def action_filter(self) -> None:
        from textual.widgets import Input

        if not self.query(Input):
            await self.mount(
                Input(placeholder="Filter by title, id or source", compact=True, max_length=200), after=self.table
            )
        self.query_one(Input).focus()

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
