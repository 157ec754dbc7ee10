"""The rows of one session as they are stored, and the body of the one under the cursor."""

import asyncio
from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.widgets import Input, Static

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.hermes.features import State
from hermes_tui.store.reading import browse, conversation
from hermes_tui.store.reading.browse import Head, Lines
from hermes_tui.store.reading.generations import GENERATION_HEADINGS, generations_of
from hermes_tui.store.reading.query import MAX_QUERY, spans
from hermes_tui.store.sizes.scan import usage_of
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.dialogs.base import TableDialog
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import GLYPHS, PART_WORDS, Cell, Piece, content, state_cell, state_word
from hermes_tui.ui.widgets.body import Body
from hermes_tui.ui.widgets.body_layout import Page, page_of
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_bytes, format_time

_COLUMNS = (
    Column("Row", 8, right=True, needs=90),
    Column("State", 11),
    Column("Role", 9),
    Column("Tool", 12),
    Column("Size", 7, right=True),
    Column("", 6, right=True),
    Column("Text", 10, share=1),
)
_VIEWS = (None, *State)
_PAGE, _HEADS_KEPT = 100, 2000
COPY_LIMIT = 1_000_000


class RowsScreen(SessionActions):
    CSS_PATH = "rows.tcss"
    AUTO_FOCUS = "Table"
    BINDINGS = [
        Binding("escape,left,h", "back", "Back", key_display="esc"),
        Binding("v", "conversation", "Reader"),
        Binding("s", "view", "State", tooltip="All, live, history or undone rows"),
        Binding("x", "fold", "Copies", tooltip="Fold or unfold copies"),
        Binding("f", "full", "Full text", tooltip="The text that a prune shortened"),
        Binding("slash", "find", "Find in the body", show=False),
        Binding("n", "find_next(False)", show=False),
        Binding("N", "find_next(True)", show=False),
        Binding("w", "raw", "Raw", show=False, tooltip="The body as it is stored"),
        Binding("y", "copy", "Copy the body", show=False),
        Binding("g", "generations", "Prunes so far", tooltip="What each prune stored", show=False),
        *session_keys(shown=""),
    ]

    def __init__(
        self,
        session_id: str,
        session: Session | None = None,
        row_id: int | None = None,
        terms: Sequence[str] = (),
    ) -> None:
        """Opens on `row_id`, with the first of `terms` in its body highlighted."""
        super().__init__()
        self.session_id, self.session = session_id, session
        self.table, self.body = Table(_COLUMNS), Body()
        self.lines = Lines()
        self.copy_map: CopyMap | None = None
        self.state: State | None = None
        self.folded, self.raw = True, False
        self.shown_id: int | None = (
            None  # the row in the body pane: the selected one, or the full text behind it
        )
        self._selected, self._wanted, self._terms = 0, row_id, terms
        self._workspace = self.app.workspace
        self._usage, self._resume_limit = Usage(), 0
        self._heads: dict[int, Head] = {}
        self._asked_for = range(0)
        self._cells: list[browse.Cell] = []
        self._needle = terms[0] if terms else ""

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="line")
        yield Static(id="summary", classes="line")
        yield Static(id="warning", classes="note")
        with Container(id="panes"):
            yield self.table
            yield self.body
        yield Input(
            placeholder="Find in this body; n and N go on",
            compact=True,
            max_length=MAX_QUERY,
            id="find",
        )

    def on_mount(self) -> None:
        self._show_summary()

    async def load(self) -> None:
        store = self.catalog.store
        async with store.connect() as db:
            self.session = (await db.run(sessions.by_id, [self.session_id])).get(self.session_id)
            if self.session is None or self._workspace != self.app.workspace:
                self.call_later(self.leave)
                return
            self._heads, self._asked_for, self._selected = {}, range(0), 0
            if self.copy_map is None:  # the rows first, plain; finding the copies can take a second
                self._present(Lines(await browse.row_ids(db, self.session_id)))
            self.copy_map = await map_copies(db, self.session_id)
            self._selected = (
                0  # so that the body is read again, now that a stub's original can be found
            )
        self._usage = await asyncio.to_thread(usage_of, self.copy_map)
        self._resume_limit = await self._workspace.resume_limit()
        await self._arrange()

    async def _arrange(self) -> None:
        if self.copy_map is not None:
            self._present(
                await asyncio.to_thread(browse.lines, self.copy_map, self.state, folded=self.folded)
            )

    def _present(self, lines: Lines) -> None:
        """The cursor stays on its message, or on the one nearest to it."""
        row_id = self._wanted or (self.lines.ids[self.table.cursor] if self.table.cursor else None)
        leader = (
            self.copy_map.leader_of(row_id) if self.copy_map and row_id and self.folded else row_id
        )
        self.lines, self._asked_for = lines, range(0)
        self.table.empty_text = (
            f"No {state_word(self.state) + ' ' if self.state is not None else ''}rows."
        )
        self.table.show(len(lines.ids), self._row, lines.nearest_to(leader or 0))
        if self.copy_map is not None:
            self._wanted = None
        if not lines.ids:
            self._selected, self.shown_id, self._cells = 0, None, []
            self.body.show(Page())
            self.body.border_title = ""
        self._show_summary()

    def _show_summary(self) -> None:
        session, usage = self.session, self._usage
        self.write(
            "#title",
            (session.label if session else "", "bold"),
            (f"  {session.byline if session else ''}", "muted"),
        )
        view = f"{'All' if self.state is None else state_word(self.state).capitalize()} rows"
        pieces: list[Piece] = [(f"{view}, {'folded' if self.folded else 'unfolded'}  ", "accent")]
        for name, tally in usage.parts().items():
            if tally.rows:
                size = f" ({format_bytes(tally.bytes)})" if self.size.width >= 110 else ""
                pieces += [
                    (GLYPHS[name], name),
                    (f" {tally.rows:,} {PART_WORDS[name]}{size}  ", ""),
                ]
        self.write("#summary", *(pieces if self.copy_map else [("Looking for copies…", "muted")]))
        self.write("#warning", (usage.resume_warning(self._resume_limit), "error"))

    def _row(self, index: int) -> list[Cell]:
        row_id = self.lines.ids[index]
        head = self._heads.get(row_id)
        if head is None:
            if index not in self._asked_for:
                self._asked_for = range(
                    max(index - _PAGE // 2, 0), index + _PAGE + self.table.size.height
                )
                self.call_later(self.fetch, self._read_heads, "heads")
            return [[(str(row_id), "muted")], [("…", "muted")]]
        copies = self.lines.copies[index] if self.lines.copies else 1
        return [
            [(str(row_id), "muted")],
            state_cell(
                head.state, redundant=bool(self.lines.redundant and self.lines.redundant[index])
            ),
            [(head.role, "bold" if head.role == "user" else "")],
            [(head.tool, "" if head.role == "tool" else "muted")],
            format_bytes(head.size),
            [(f"×{copies:,}" if copies > 1 else "", "redundant")],
            [(head.preview, "" if head.role == "user" else "muted")],
        ]

    async def _read_heads(self) -> None:
        ids = self.lines.ids[self._asked_for.start : self._asked_for.stop]
        async with self.catalog.store.connect() as db:
            found = await browse.heads(db, [row_id for row_id in ids if row_id not in self._heads])
        kept = (
            self._heads
            if len(self._heads) < _HEADS_KEPT
            else {i: self._heads[i] for i in ids if i in self._heads}
        )
        self._heads = kept | found
        self.table.refresh()

    def on_table_highlighted(self) -> None:
        if self.lines.ids and (row_id := self.lines.ids[self.table.cursor]) != self._selected:
            self._selected = row_id
            self.fetch(partial(self._show_body, row_id), "body")

    async def _show_body(self, row_id: int) -> None:
        async with self.catalog.store.connect() as db:
            self._cells = await db.run(browse.body, row_id)
            head = (await browse.heads(db, [row_id])).get(row_id)
            original = await db.run(conversation.original_of, row_id, self.copy_map)
        page = await asyncio.to_thread(page_of, self._cells, raw=self.raw)
        match = (
            await asyncio.to_thread(lambda: next(iter(spans(page.text, self._terms)), None))
            if self._terms
            else None
        )
        self.shown_id = row_id
        self.body.show(page, match)
        about = (
            f"{head.role} · {format_time(head.timestamp)} · {format_bytes(head.size)}"
            if head
            else "gone"
        )
        if row_id != self._selected:
            about += " · the full text; f goes back"
        hint = " · shortened by a prune; f shows the full text" if original else ""
        self.body.border_title = content(
            f"Row {row_id} · {about}{' · raw' * self.raw}", (hint, "accent")
        )

    def on_table_selected(self) -> None:
        self.add_class("-reading")
        self.body.focus()

    def action_back(self) -> None:
        if self.query_one(Input).has_focus:
            self._close_find()
        elif self.has_class("-reading"):
            self.remove_class("-reading")
            self.table.focus()
        else:
            self.action_conversation()

    def action_conversation(self) -> None:
        if self.is_active:
            self.dismiss(self.lines.ids[self.table.cursor] if self.lines.ids else None)

    def action_view(self) -> None:
        self.state = _VIEWS[(_VIEWS.index(self.state) + 1) % len(_VIEWS)]
        self.fetch(self._arrange, "arrange")

    def action_fold(self) -> None:
        self.folded = not self.folded
        self.fetch(self._arrange, "arrange")

    def action_raw(self) -> None:
        self.raw = not self.raw
        if self.shown_id:
            self.fetch(partial(self._show_body, self.shown_id), "body")

    def action_full(self) -> None:
        async def toggle() -> None:
            if self.shown_id not in (None, self._selected):
                await self._show_body(self._selected)
                return
            original = await self.catalog.store.read(
                conversation.original_of, self._selected, self.copy_map
            )
            await self._show_body(original or self._selected)
            if not original:
                self.app.say("No prune has shortened this row.")

        if self._selected:
            self.fetch(toggle, "body")

    def action_copy(self) -> None:
        if not self._cells:
            return
        if (cell := self._cells[0]).size > COPY_LIMIT:
            self.app.say(
                f"A terminal cannot copy more than {format_bytes(COPY_LIMIT)}. Press e to export instead."
            )
        else:
            self.app.copy_to_clipboard(cell.text(raw=self.raw))
            self.app.say(f"Sent {format_bytes(cell.size)} of {cell.column} to the clipboard.")

    def action_find(self) -> None:
        self.add_class("-finding")
        self.query_one(Input).focus()

    def _close_find(self) -> None:
        (self.body if self.has_class("-reading") else self.table).focus()
        self.remove_class("-finding")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._needle, self._terms, self.body.match = event.value, (), None
        self._close_find()
        self.action_find_next(backwards=False)

    def action_find_next(self, backwards: bool) -> None:
        if self._needle and not self.body.find(self._needle, backwards=backwards):
            self.app.say(f"“{self._needle}” is not in this body.")

    def action_generations(self) -> None:
        async def show(copy_map: CopyMap) -> None:
            commits = await self.catalog.store.read(generations_of, copy_map)
            changed, rows = sum(c.changed for c in commits), sum(c.rows for c in commits)
            summary = (
                f"{counted(len(commits), 'commit')} changed {counted(changed, 'message')} and stored "
                f"{counted(rows, 'row')} ({format_bytes(sum(c.bytes for c in commits))}) that are still there."
            )
            columns = [
                Column(title, 16) if at < 2 else Column(title, len(title), right=True)
                for at, title in enumerate(GENERATION_HEADINGS)
            ]
            if self.is_active:
                self.app.push_screen(
                    TableDialog(
                        "Prunes and compactions so far",
                        summary,
                        columns,
                        [commit.cells() for commit in commits],
                    )
                )

        if self.copy_map:
            self.fetch(partial(show, self.copy_map), "generations")

    def targets(self) -> list[Session]:
        return [self.session] if self.session else []
