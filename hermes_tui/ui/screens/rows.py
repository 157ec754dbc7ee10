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
from hermes_tui.store.reading.generations import GENERATION_HEADINGS, Generation, generations_of
from hermes_tui.store.reading.query import MAX_QUERY, spans
from hermes_tui.store.sizes.cells import usage_of
from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip
from hermes_tui.ui.dialogs.base import TableDialog
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import GLYPHS, Cell, Piece, content, state_cell
from hermes_tui.ui.widgets.body import Body
from hermes_tui.ui.widgets.body_layout import Page, page_of
from hermes_tui.ui.widgets.table import Column, Table
from hermes_tui.units import counted, format_bytes, format_time

COPY_LIMIT = 1_000_000
TOO_LARGE_TO_COPY = (
    f"A terminal cannot copy more than {format_bytes(COPY_LIMIT)}. Press e to export instead."
)

_SIZE = Column("Size", 7, right=True)
_COLUMNS = (
    Column("Row", 8, right=True, needs=90),
    Column("State", 11),
    Column("Role", 9),
    Column("Tool", 12),
    _SIZE,
    Column("Stored", 6, right=True),
    Column("Text", 10, share=1),
)
_STATE_FILTERS = (None, *State)
_HEADS_AT_ONCE = 100
_HEADS_KEPT = 2000


class RowsScreen(SessionActions):
    CSS_PATH = "rows.tcss"
    AUTO_FOCUS = "Table"
    BINDINGS = [
        Binding("escape,left,h", "back", "Back", key_display="esc"),
        Binding("s", "sort", "Sort", tooltip="Largest first, or in order"),
        Binding("f", "filter", "State", tooltip="All, live, archived or undone rows"),
        Binding("z", "fold", "Copies", tooltip="One line for all copies, or one for each"),
        Binding("i", "details", "Prunes", tooltip="What each prune and compaction stored"),
        Binding("v", "rows", "Reader", show=False, tooltip="Leave the rows for the conversation"),
        Binding("O", "original", "Original", show=False, tooltip="The text that a prune shortened"),
        Binding("slash", "find", "Find in the body", show=False),
        Binding("n", "find_next(1)", show=False),
        Binding("N", "find_next(-1)", show=False),
        Binding("w", "raw", "Raw", show=False, tooltip="The body as it is stored"),
        Binding("y", "copy", "Copy the body", show=False),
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
        self.session_id = session_id
        self.session = session
        self.table = Table(_COLUMNS)
        self.body = Body()
        self.lines = Lines()
        self.copy_map: CopyMap | None = None
        self.state: State | None = None
        self.folded = True
        self.largest_first = False
        self.raw = False
        self.shown_id: int | None = None  # in the body: the selected row, or its original
        self._selected_id: int | None = None
        self._wanted_row = row_id
        self._terms = terms
        self._needle = terms[0] if terms else ""
        self._workspace = self.app.workspace
        self._usage = Usage()
        self._resume_limit = 0
        self._heads: dict[int, Head] = {}
        self._asked_for = range(0)  # the lines whose heads are being read
        self._cells: list[browse.Cell] = []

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

    def targets(self) -> list[Session]:
        return [self.session] if self.session else []

    @property
    def current_row(self) -> int | None:
        return self.lines.ids[self.table.cursor] if self.lines.ids else None

    # The table

    async def load(self) -> None:
        async with self.catalog.store.connect() as db:
            self.session = (await db.run(sessions.by_id, [self.session_id])).get(self.session_id)
            if self.session is None or self._workspace != self.app.workspace:
                self.call_later(self.leave)
                return
            self._heads = {}
            if self.copy_map is None:  # the plain rows first; finding the copies can take a second
                self._present(Lines(await browse.row_ids(db, self.session_id)))
            self.copy_map = await map_copies(db, self.session_id)
        self._selected_id = None  # the body is read again, now that an original can be found
        self._usage = await asyncio.to_thread(usage_of, self.copy_map)
        self._resume_limit = await self._workspace.resume_limit()
        await self._arrange()

    async def _arrange(self) -> None:
        if self.copy_map is None:
            return
        arrange = partial(browse.lines, folded=self.folded, largest_first=self.largest_first)
        self._present(await asyncio.to_thread(arrange, self.copy_map, self.state))

    def _present(self, lines: Lines) -> None:
        """The cursor stays on its message, or on the one nearest to it. The top is kept too."""
        row_id = self._wanted_row
        if row_id is None and self.table.cursor:
            row_id = self.current_row
        cursor = 0
        if row_id is not None and self.copy_map is not None and self.folded:
            cursor = lines.nearest_to(self.copy_map.first_copy_of(row_id))
        elif row_id is not None:
            cursor = lines.nearest_to(row_id)
        if self.copy_map is not None:
            self._wanted_row = None

        self.lines = lines
        self._asked_for = range(0)
        self.table.empty_text = "No rows." if self.state is None else f"No {self.state.word} rows."
        self.table.show(len(lines.ids), self._cells_of, cursor)
        if not lines.ids:
            self._selected_id = self.shown_id = None
            self._cells = []
            self.body.show(Page())
            self.body.border_title = ""
        self._show_summary()

    def _show_summary(self) -> None:
        heading = "Rows" if self.state is None else f"{self.state.word.capitalize()} rows"
        label = clip(self.session.label, 48) if self.session else ""
        self.write("#title", self.trail_start, (label, "muted"), (f" › {heading}", "bold"))
        if self.copy_map is None:
            self.write("#summary", ("Looking for copies…", "muted"))
        else:
            self.write("#summary", *_sizes_by_state(self._usage, with_rows=self.size.width >= 110))
        self.write("#warning", (self._usage.resume_warning(self._resume_limit), "error"))

    def _cells_of(self, index: int) -> list[Cell]:
        row_id = self.lines.ids[index]
        head = self._heads.get(row_id)
        if head is None:
            self._ask_for_heads(index)
            return [[(str(row_id), "muted")], [("…", "muted")]]
        is_copy = bool(self.lines.redundant) and self.lines.redundant[index]
        copies = self.lines.copies[index] if self.lines.copies else 1
        is_request = head.role == "user"
        return [
            [(str(row_id), "muted")],
            state_cell(head.state, redundant=is_copy),
            [(head.role, "bold" if is_request else "")],
            [(head.tool, "" if head.role == "tool" else "muted")],
            format_bytes(head.size),
            [(f"×{copies:,}" if copies > 1 else "", "copies")],
            [(head.preview, "" if is_request else "muted")],
        ]

    def _ask_for_heads(self, index: int) -> None:
        if index not in self._asked_for:
            first = max(index - _HEADS_AT_ONCE // 2, 0)
            self._asked_for = range(first, index + _HEADS_AT_ONCE + self.table.size.height)
            self.call_later(self.fetch, self._read_heads, "heads")

    async def _read_heads(self) -> None:
        ids = self.lines.ids[self._asked_for.start : self._asked_for.stop]
        async with self.catalog.store.connect() as db:
            new = await browse.heads(db, [row_id for row_id in ids if row_id not in self._heads])
        if len(self._heads) >= _HEADS_KEPT:
            self._heads = {row_id: self._heads[row_id] for row_id in ids if row_id in self._heads}
        self._heads |= new
        self.table.refresh()

    def action_filter(self) -> None:
        following = _STATE_FILTERS.index(self.state) + 1
        self.state = _STATE_FILTERS[following % len(_STATE_FILTERS)]
        self.fetch(self._arrange, "arrange")

    def action_fold(self) -> None:
        self.folded = not self.folded
        self.fetch(self._arrange, "arrange")

    def action_sort(self) -> None:
        self.largest_first = not self.largest_first
        title = "Size ▼" if self.largest_first else _SIZE.title
        self.table.columns[_COLUMNS.index(_SIZE)] = _SIZE._replace(title=title)
        if self.largest_first:
            self.table.move_to(0)
        self.fetch(self._arrange, "arrange")

    def on_table_header_clicked(self, event: Table.HeaderClicked) -> None:
        if self.largest_first != (_COLUMNS[event.index] is _SIZE):
            self.action_sort()

    def action_details(self) -> None:
        async def show(copy_map: CopyMap) -> None:
            generations = await self.catalog.store.read(generations_of, copy_map)
            if self.is_active:
                self.app.push_screen(_generations_dialog(generations))

        if self.copy_map is not None:
            self.fetch(partial(show, self.copy_map), "generations")

    # The body

    def on_table_highlighted(self) -> None:
        row_id = self.current_row
        if row_id is not None and row_id != self._selected_id:
            self._selected_id = row_id
            self.fetch(partial(self._show_body, row_id), "body")

    async def _show_body(self, row_id: int) -> None:
        async with self.catalog.store.connect() as db:
            self._cells = await db.run(browse.body, row_id)
            head = (await browse.heads(db, [row_id])).get(row_id)
            original = await db.run(conversation.original_of, row_id, self.copy_map)
        page = await asyncio.to_thread(page_of, self._cells, raw=self.raw)
        match = None
        if self._terms:
            match = await asyncio.to_thread(next, spans(page.text, self._terms), None)
        self.shown_id = row_id
        self.body.show(page, match)

        facts = [f"Row {row_id}", "gone"]
        if head is not None:
            facts[1:] = [head.role, format_time(head.timestamp), format_bytes(head.size)]
        if self.raw:
            facts.append("raw")
        hint = ""
        if row_id != self._selected_id:
            hint = " · the original; O goes back"
        elif original is not None:
            hint = " · pruned; O shows the original"
        self.body.border_title = content(" · ".join(facts), (hint, "accent"))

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
            self.action_rows()

    def action_rows(self) -> None:
        if self.is_active:
            self.dismiss(self.current_row)

    def action_raw(self) -> None:
        self.raw = not self.raw
        if self.shown_id is not None:
            self.fetch(partial(self._show_body, self.shown_id), "body")

    def action_original(self) -> None:
        async def toggle(selected_id: int) -> None:
            if self.shown_id not in (None, selected_id):
                await self._show_body(selected_id)
                return
            store = self.catalog.store
            original = await store.read(conversation.original_of, selected_id, self.copy_map)
            await self._show_body(original or selected_id)
            if original is None:
                self.app.say("No prune has shortened this row.")

        if self._selected_id is not None:
            self.fetch(partial(toggle, self._selected_id), "body")

    def action_copy(self) -> None:
        if not self._cells:
            return
        cell = self._cells[0]
        if cell.size > COPY_LIMIT:
            self.app.say(TOO_LARGE_TO_COPY)
            return
        self.app.copy_to_clipboard(cell.text(raw=self.raw))
        self.app.say(f"Copied {format_bytes(cell.size)} of {cell.column}.")

    def action_find(self) -> None:
        self.add_class("-finding")
        self.query_one(Input).focus()

    def _close_find(self) -> None:
        if self.has_class("-reading"):
            self.body.focus()
        else:
            self.table.focus()
        self.remove_class("-finding")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._needle = event.value
        self._terms = ()
        self.body.match = None
        self._close_find()
        self.action_find_next(1)

    def action_find_next(self, direction: int) -> None:
        if self._needle and not self.body.find(self._needle, backwards=direction < 0):
            self.app.say(f"“{self._needle}” is not in this body.")


def _sizes_by_state(usage: Usage, *, with_rows: bool) -> list[Piece]:
    """Copies are given as a share: what removing them frees is the only figure for their bytes."""
    figures = [
        ("live", f"live {format_bytes(usage.live_bytes)}", usage.live_rows),
        ("archived", f"archived {format_bytes(usage.archived_bytes)}", usage.archived_rows),
        ("undone", f"undone {format_bytes(usage.withdrawn_bytes)}", usage.withdrawn_rows),
    ]
    copies = usage.redundant
    share = copies.bytes / max(usage.archived_bytes + usage.withdrawn_bytes, 1)
    figures.append(("copies", f"of which copies {share:.0%}", copies.rows))
    pieces = []
    for tone, figure, rows in figures:
        if not rows:
            continue
        pieces += [(GLYPHS[tone], tone), (f" {figure}", "")]
        if with_rows:
            pieces.append((f" in {counted(rows, 'row')}", "muted"))
        pieces.append(("  ", ""))
    return pieces


def _generations_dialog(generations: list[Generation]) -> TableDialog:
    changed = counted(sum(generation.changed for generation in generations), "message")
    rows = counted(sum(generation.rows for generation in generations), "row")
    size = format_bytes(sum(generation.bytes for generation in generations))
    summary = f"They changed {changed}, and stored {rows} ({size}) that are still there."
    columns = [Column(title, 16) for title in GENERATION_HEADINGS[:2]]
    columns += [Column(title, len(title), right=True) for title in GENERATION_HEADINGS[2:]]
    cells = [generation.cells() for generation in generations]
    return TableDialog("Prunes and compactions so far", summary, columns, cells)
