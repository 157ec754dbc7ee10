"""One conversation, as it was said."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, Static

from hermes_tui import new_files
from hermes_tui.export import file_name
from hermes_tui.store.reading import browse
from hermes_tui.store.reading import outline as outlines
from hermes_tui.store.reading.finding import next_with
from hermes_tui.store.reading.outline import Outline, Part, nearest_turn
from hermes_tui.store.reading.query import MAX_QUERY, spans
from hermes_tui.store.reading.relatives import Relation, Relative, relatives_of
from hermes_tui.store.reading.spoken import Spoken, images_of, read_spoken
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables import lineage, sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip, one_line
from hermes_tui.ui.dialogs.outline import OutlineDialog
from hermes_tui.ui.screens.rows import COPY_LIMIT, TOO_LARGE_TO_COPY, RowsScreen
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import content
from hermes_tui.ui.widgets.conversation import Conversation
from hermes_tui.ui.widgets.message_layout import SHOWN_IN_PLACE
from hermes_tui.units import counted

_READ_AROUND = 30  # messages on either side of one that is wanted


class ReaderScreen(SessionActions):
    AUTO_FOCUS = "Conversation"
    CSS_PATH = "reader.tcss"
    BINDINGS = [
        Binding("escape,left,h", "back", "Back", key_display="esc"),
        Binding("o", "outline", "Outline", tooltip="Jump to a prompt, or to a related session"),
        Binding("slash", "find", "Find", tooltip="Find in this conversation; n and N go on"),
        Binding("n", "find_next(1)", show=False),
        Binding("N", "find_next(-1)", show=False),
        Binding("y", "copy", "Copy", tooltip="Copy the code, command or message under the cursor"),
        Binding("v", "rows", "Rows", tooltip="The rows as they are stored"),
        Binding(
            "right_square_bracket",
            "jump(1)",
            "Turn",
            key_display="[ ]",
            tooltip="The previous or the next turn",
            show=False,
        ),
        Binding("left_square_bracket", "jump(-1)", show=False),
        Binding("X", "redact", "Redact", show=False, tooltip="Take out a key, or this message"),
        *session_keys(shown="cx"),
    ]

    def __init__(
        self,
        session_id: str,
        session: Session | None = None,
        row_id: int | None = None,
        terms: Sequence[str] = (),
    ) -> None:
        """Opens on the message of `row_id`, with the first of `terms` that it has highlighted."""
        super().__init__()
        self.session_id = session_id
        self.session = session
        self.view = Conversation()
        self.outline = Outline(is_complete=False)
        self._wanted_row = row_id
        self._terms = terms
        self._workspace = self.app.workspace
        self._turns: list[int] = []  # the position of each request
        self._questions: dict[int, str] = {}  # the first words of requests, by row id
        self._is_open = False  # whether Hermes may add to the conversation
        self._loaded_version = self.catalog.version
        self._loaded_epoch = self.app.epoch

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Static(id="title", classes="line")
            yield Static(id="place", classes="line")
        yield Static(id="relatives", classes="line")
        yield Static(id="warning", classes="note")
        yield Static(id="question-above", classes="line")
        yield self.view
        yield Input(
            placeholder="Find in this conversation; n and N go on",
            compact=True,
            max_length=MAX_QUERY,
            id="find",
        )

    def on_mount(self) -> None:
        self._show_heading()

    def targets(self) -> list[Session]:
        return [self.session] if self.session else []

    # Loading

    def catalog_changed(self) -> None:
        """New messages come in by themselves. So does the next session of the chain."""
        catalog = self.catalog
        is_behind = catalog.version != self._loaded_version
        if is_behind and self.outline.is_complete:
            self._epoch = -1
        super().catalog_changed()

    @property
    def is_following(self) -> bool:
        return self._is_open and self.view.keeps_to_end

    async def load(self) -> None:
        self._loaded_version = self.catalog.version
        if self._loaded_epoch != self.app.epoch:  # a job may have changed what a message says
            self._loaded_epoch = self.app.epoch
            self.view.messages.clear()
            self._questions.clear()
        async with self.catalog.store.connect() as db:
            parts = await db.run(lineage.conversation_of, self.session_id)
            by_id = await db.run(sessions.by_id, parts)
            self.session = by_id.get(self.session_id)
            if self.session is None or self._workspace != self.app.workspace:
                self.call_later(self.leave)
                return
            self._is_open = not by_id.get(parts[-1], self.session).ended
            self.view.relatives = await db.run(relatives_of, parts)
            await self.show_messages(db)

    async def show_messages(self, db: Database) -> None:
        is_first_look = not self.outline.entries and self._wanted_row is None
        if is_first_look and self._is_open:
            self.view.keeps_to_end = True
        elif is_first_look:  # finding the copies can take a second
            await self.present(await db.run(outlines.opening, self.session_id))
        await self.present(await outlines.outline_of(db, self.session_id))

    async def present(self, outline: Outline) -> None:
        position = await self._position_in(outline)
        await self._read_around(outline, position)
        self.outline = outline
        self._turns = outline.turn_starts()
        if outline.is_complete:
            self.view.empty_text = "Nothing was said in this session."
        self.view.show(outline.entries, position)
        if self._wanted_row is not None and outline.entries:
            self._go_to_terms(position)
        self._wanted_row = None
        self._show_heading()

    async def _position_in(self, outline: Outline) -> int:
        """Where the cursor belongs in a new outline."""
        here = self.view.current
        position = self.view.cursor.message
        if self._wanted_row is not None:
            return await asyncio.to_thread(outline.position_of, self._wanted_row)
        if self.view.keeps_to_end:
            return max(len(outline.entries) - 1, 0)
        if here is None or outline.entries[position : position + 1] == [here]:
            return position
        return await asyncio.to_thread(outline.position_of, here.first_id)

    def _go_to_terms(self, position: int) -> None:
        """A call is shown with its result, so the terms may be a few messages on."""
        entries = self.outline.entries
        for at in range(position, min(position + _READ_AROUND, len(entries))):
            message = self.view.messages.get(entries[at])
            if message is None or (at > position and entries[at].part is not Part.RESULT):
                break
            words = message.all_words()
            for start, end in spans(words, self._terms):
                self.view.reveal(at, words[start:end])
                return
        self.view.go_to(position, lines_above=self.view.size.height // 2)

    async def _read_around(self, outline: Outline, position: int) -> None:
        entries = outline.entries
        near = range(max(position - _READ_AROUND, 0), min(position + _READ_AROUND, len(entries)))
        missing = [at for at in near if not self.view.has_read(entries[at])]
        if not missing:
            self.view.add([])
            return
        unread = range(missing[0], missing[-1] + 1)
        messages = []
        async with self.catalog.store.connect() as db, self.catalog.store.cold() as cold:
            while unread:
                page = await db.run(read_spoken, cold, entries, unread, SHOWN_IN_PLACE)
                messages += page
                unread = unread[len(page) :]
        self.view.add(messages)
        if cold.problem:
            self.write("#warning", (cold.problem, "warning"))

    def on_conversation_wanted(self, event: Conversation.Wanted) -> None:
        self.fetch(partial(self._read_around, self.outline, event.position), "messages")

    # The lines above the conversation

    def title_text(self) -> str:
        return self.session.label if self.session else ""

    def _show_heading(self) -> None:
        self.write("#title", self.trail_start, (self.title_text(), "bold"))
        about = _about_relatives(self.view.relatives)
        self.write("#relatives", *([(about, "muted")] if about else []))
        self.on_conversation_moved()

    def on_conversation_moved(self) -> None:
        self._show_place()
        self._show_question()

    def _show_place(self) -> None:
        total = f"{len(self._turns):,}" if self.outline.is_complete else "…"
        turn = nearest_turn(self._turns, self.view.cursor.message)
        if self._turns:
            turn = max(turn, 1)
        pieces = [(f"turn {turn:,} of {total}", "muted")]
        if self.is_following:
            pieces.insert(0, ("following  ", "accent"))
        self.query_one("#place", Static).update(content(*pieces), layout=False)

    def _show_question(self) -> None:
        """The request that the top of the screen answers, once it has scrolled out of sight."""
        top = self.view.top.message
        turn = nearest_turn(self._turns, top)
        text = content()
        if turn and self._turns[turn - 1] < top:
            row_id = self.outline.entries[self._turns[turn - 1]].row_id
            if row_id not in self._questions:
                self.fetch(partial(self._read_question, row_id), "question")
            text = content((" You ↑ ", "bold accent"), (self._questions.get(row_id, ""), "muted"))
        label = self.query_one("#question-above", Static)
        label.update(text, layout=False)
        label.set_class(bool(text), "-shown")

    async def _read_question(self, row_id: int) -> None:
        async with self.catalog.store.connect() as db:
            heads = await browse.heads(db, [row_id])
        self._questions[row_id] = heads[row_id].preview if heads else ""
        self._show_question()

    # Moving

    def action_back(self) -> None:
        if self.query_one(Input).has_focus:
            self._close_find()
        else:
            self.app.pop_screen()

    def action_jump(self, by: int) -> None:
        position = self.view.cursor.message
        ahead = [start for start in self._turns if (start - position) * by > 0]
        if ahead:
            self._go_to_request(min(ahead) if by > 0 else max(ahead))
        elif by > 0:
            self.view.action_end()
        else:
            self.view.action_start()

    def _go_to_request(self, position: int) -> None:
        blank_lines = 1 if position else 0  # above the speaker's name
        self.view.go_to(position, blank_lines)

    def action_outline(self) -> None:
        turns = self._turns
        row_ids = [self.outline.entries[position].row_id for position in turns]

        async def open_outline() -> None:
            async with self.catalog.store.connect() as db:
                heads = await browse.heads(db, row_ids)
            prompts = [heads.get(row_id) for row_id in row_ids]
            turn = max(nearest_turn(turns, self.view.cursor.message) - 1, 0)
            if self.is_active:
                self.app.push_screen(OutlineDialog(prompts, self.view.relatives, turn), go_there)

        def go_there(choice: int | Relative | None) -> None:
            if isinstance(choice, Relative):
                self._open_session(choice.session.id)
            elif choice is not None:
                self._go_to_request(turns[choice])

        self.fetch(open_outline, "outline")

    def _open_session(self, session_id: str) -> None:
        self.app.push_screen(ReaderScreen(session_id))

    def action_redact(self) -> None:
        from hermes_tui.ui.dialogs.redact import RedactDialog

        entry = self.view.current
        self.app.push_screen(RedactDialog(entry.row_id if entry else None))

    def action_rows(self) -> None:
        entry = self.view.current
        terms = [self.view.needle] if self.view.needle else []

        async def open_rows() -> None:
            screen = RowsScreen(self.session_id)
            if entry is not None:  # which may be in another session of the chain
                owner = await self.catalog.store.read(browse.session_of, entry.row_id)
                screen = RowsScreen(owner or self.session_id, row_id=entry.row_id, terms=terms)
            if self.is_active:
                self.app.push_screen(screen, come_back)

        def come_back(row_id: int | None) -> None:
            if row_id is None:
                return
            position = self.outline.position_of(row_id)
            if position != self.view.cursor.message:
                self.view.go_to(position)

        self.fetch(open_rows, "rows")

    def on_conversation_opened(self, event: Conversation.Opened) -> None:
        if event.line.target == "session":
            self._open_session(event.line.session_id)
        elif event.line.target == "images":
            self.fetch(partial(self._save_images, event.message.entry.row_id), "images")
        else:
            self.action_rows()

    # Taking things out

    async def _save_images(self, row_id: int) -> None:
        async with self.catalog.store.cold() as cold:
            images = await self.catalog.store.read(images_of, cold, row_id)
        stem = Path(file_name(self.session, "png")).stem if self.session else "image"
        for image in images:
            path = _unused_path(f"{stem}-{row_id}", image.suffix)
            await asyncio.to_thread(new_files.write_atomically, path, [image.decoded()])
            self.app.say(f"Saved {path}.")

    def action_copy(self) -> None:
        line = self.view.current_line
        if line is not None and line.excerpt is not None:
            self._copy(line.excerpt.name, line.excerpt.text)
        elif line is not None:
            self.fetch(partial(self._copy_message, self.view.cursor.message), "copy")

    async def _copy_message(self, position: int) -> None:
        store = self.catalog.store
        wanted = range(position, position + 1)
        async with store.cold() as cold:
            entries = self.outline.entries
            (message,) = await store.read(read_spoken, cold, entries, wanted, COPY_LIMIT)
        if message.is_cut:
            self.app.say(TOO_LARGE_TO_COPY)
        elif message.text or message.reasoning:
            self._copy("the message", message.text or message.reasoning)
        else:
            self.app.say("There is no text here. Move ▌ to the line that you want to copy.")

    def _copy(self, name: str, text: str) -> None:
        self.app.copy_to_clipboard(text)
        self.app.say(f"Copied {name}: {clip(one_line(text[:200]), 80)}")

    # Finding

    def action_find(self) -> None:
        self.add_class("-finding")
        self.query_one(Input).focus().select_all()

    def _close_find(self) -> None:
        self.view.focus()
        self.remove_class("-finding")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.view.needle = event.value
        self._close_find()
        self.fetch(partial(self._find, self.view.cursor.message, 1), "find")

    def action_find_next(self, direction: int) -> None:
        if not self.view.next_match(direction):
            self.fetch(partial(self._find, self.view.cursor.message + direction, direction), "find")

    async def _find(self, start: int, direction: int) -> None:
        outline, needle = self.outline, self.view.needle
        if not needle:
            return
        store = self.catalog.store
        async with store.connect() as db, store.cold() as cold:

            async def read(wanted: range) -> list[Spoken]:
                return await db.run(read_spoken, cold, outline.entries, wanted)

            position = await next_with(needle, read, len(outline.entries), start, direction)
        if position is None:
            self.app.say(f"“{needle}” is not in this conversation.")
            return
        await self._read_around(outline, position)
        if outline is self.outline:
            self.view.reveal(position, needle)


def _about_relatives(relatives: Sequence[Relative]) -> str:
    if not relatives:
        return ""
    parts = []
    for relative in relatives:
        if not relative.is_child:
            parts.append(f"{relative.relation.value} “{clip(relative.session.label, 36)}”")
    children = Counter(relative.relation for relative in relatives)
    if children[Relation.DELEGATE]:
        parts.append(counted(children[Relation.DELEGATE], "delegate"))
    if children[Relation.BRANCH] == 1:
        parts.append("1 branch")
    elif children[Relation.BRANCH]:
        parts.append(f"{children[Relation.BRANCH]:,} branches")
    return " · ".join([*parts, "press o to choose"])


def _unused_path(stem: str, suffix: str) -> Path:
    paths = (Path(f"{stem}-{number}{suffix}").absolute() for number in count(1))
    return next(path for path in paths if not (path.exists() or path.is_symlink()))
