"""One conversation, as it was said."""

import asyncio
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
from hermes_tui.store.reading.outline import Outline, Part, nearest_turn
from hermes_tui.store.reading.query import MAX_QUERY, spans
from hermes_tui.store.reading.spoken import images_of, read_spoken
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.ui.screens.rows import COPY_LIMIT, RowsScreen
from hermes_tui.ui.screens.session_actions import SessionActions, session_keys
from hermes_tui.ui.theme import content
from hermes_tui.ui.widgets.conversation import Conversation
from hermes_tui.ui.widgets.message_layout import SHOWN_IN_PLACE
from hermes_tui.units import format_bytes

_READ_AROUND = 30  # messages on either side of one that is wanted


class ReaderScreen(SessionActions):
    CSS_PATH = "reader.tcss"
    AUTO_FOCUS = "Conversation"
    BINDINGS = [
        Binding("escape,left,h", "back", "Back", key_display="esc"),
        Binding(
            "right_square_bracket", "turn(1)", "Turn", key_display="[ ]", tooltip="The next turn"
        ),
        Binding("left_square_bracket", "turn(-1)", show=False),
        Binding("slash", "find", "Find"),
        Binding("n", "find_next(1)", show=False),
        Binding("N", "find_next(-1)", show=False),
        Binding("y", "copy", "Copy the message", show=False),
        Binding("f", "follow", "Follow", show=False, tooltip="Stay at the end while Hermes writes"),
        Binding("v", "rows", "Rows", tooltip="The rows as they are stored"),
        *session_keys(shown="c"),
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
        self.session_id, self.session = session_id, session
        self.view, self.outline = Conversation(), Outline(is_complete=False)
        self.is_following = False
        self._wanted, self._terms = row_id, terms
        self._workspace, self._turns, self._seen = self.app.workspace, list[int](), object()

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="heading"):
            yield Static(id="title", classes="line")
            yield Static(id="place", classes="line")
        yield Static(id="warning", classes="note")
        yield self.view
        yield Input(
            placeholder="Find in this conversation; n and N go on",
            compact=True,
            max_length=MAX_QUERY,
            id="find",
        )

    def on_mount(self) -> None:
        self._show_heading()

    def catalog_changed(self) -> None:
        """New messages come in by themselves. So does the next session of the chain."""
        now = (
            self.catalog.sizes.usage(self.session_id).total.rows,
            len(self.catalog.sessions),
            self.catalog.file_bytes,
        )
        if (
            self.outline.is_complete
            and self.catalog.measured
            and (now != self._seen or self.is_following)
        ):
            self._epoch = -1
        self._seen = now
        super().catalog_changed()

    async def load(self) -> None:
        async with self.catalog.store.connect() as db:
            self.session = (await db.run(sessions.by_id, [self.session_id])).get(self.session_id)
            if self.session is None or self._workspace != self.app.workspace:
                self.call_later(self.leave)
                return
            if not (self.outline.entries or self._wanted):  # finding the copies can take a second
                await self._present(await db.run(outlines.opening, self.session_id))
            await self._present(await outlines.outline_of(db, self.session_id))

    async def _present(self, outline: Outline) -> None:
        view = self.view
        here = view.entries[view.cursor.message] if view.entries else None
        row_id = self._wanted or (here and here.first_id)
        position = await asyncio.to_thread(outline.position_of, row_id) if row_id else 0
        if here in outline.entries[view.cursor.message :][:1]:
            position = view.cursor.message if not self._wanted else position
        await self._read_around(outline, position)
        self.outline, self._turns = outline, outline.turn_starts()
        view.empty_text = "Nothing was said in this session." if outline.is_complete else "Reading…"
        view.show(outline.entries, position)
        if self._wanted and outline.entries:
            message = view.messages[outline.entries[position]]
            text = "\n".join(
                [message.text, message.reasoning, *(call.arguments for call in message.calls)]
            )
            match = next(iter(spans(text, self._terms)), None)
            view.reveal(position, text[slice(*match)]) if match else view.go_to(position)
        self._wanted = None
        if self.is_following:
            view.action_end()
        self._show_heading()

    async def _read_around(self, outline: Outline, position: int) -> None:
        entries, store = outline.entries, self.catalog.store
        wanted = range(max(position - _READ_AROUND, 0), min(position + _READ_AROUND, len(entries)))
        unread = [at for at in wanted if entries[at] not in self.view.messages]
        found = []
        async with store.connect() as db, store.cold() as cold:
            wanted = range(unread[0], unread[-1] + 1) if unread else range(0)
            while wanted:
                found += (page := await db.run(read_spoken, cold, entries, wanted, SHOWN_IN_PLACE))
                wanted = wanted[len(page) :]
        self.view.add(found)
        if cold.problem:
            self.write("#warning", (cold.problem, "warning"))

    def on_conversation_wanted(self, event: Conversation.Wanted) -> None:
        self.fetch(partial(self._read_around, self.outline, event.position), "messages")

    def on_conversation_moved(self) -> None:
        self._show_place()

    def _show_heading(self) -> None:
        self.write(
            "#title", ("Sessions › ", "muted"), (self.session.label if self.session else "", "bold")
        )
        self._show_place()

    def _show_place(self) -> None:
        total = f"{len(self._turns):,}" if self.outline.is_complete else "…"
        turn = max(nearest_turn(self._turns, self.view.cursor.message), bool(self._turns))
        place = content(
            ("following  " * self.is_following, "accent"), (f"turn {turn:,} of {total}", "muted")
        )
        self.query_one("#place", Static).update(place, layout=False)

    def action_turn(self, by: int) -> None:
        position = self.view.cursor.message
        ahead = (
            [at for at in self._turns if at > position]
            if by > 0
            else [at for at in self._turns if at < position][::-1]
        )
        if ahead:
            self.view.go_to(ahead[0], 1 if ahead[0] else 0)
        else:
            self.view.action_end() if by > 0 else self.view.action_start()

    def action_follow(self) -> None:
        self.is_following = not self.is_following
        self.view.action_end() if self.is_following else self.view.action_move(0)
        self._show_place()

    def action_back(self) -> None:
        if self.query_one(Input).has_focus:
            self._close_find()
        else:
            self.app.pop_screen()

    def action_rows(self) -> None:
        entry = self.view.entries[self.view.cursor.message] if self.view.entries else None

        async def open_rows() -> None:
            row_id = entry.row_id if entry else None
            owner = await self.catalog.store.read(browse.session_of, row_id) if row_id else None
            if self.is_active:
                self.app.push_screen(
                    RowsScreen(
                        owner or self.session_id,
                        row_id=row_id,
                        terms=[self.view.needle] * bool(self.view.needle),
                    ),
                    come_back,
                )

        def come_back(row_id: int | None) -> None:
            if (
                row_id
                and self.outline.entries
                and (position := self.outline.position_of(row_id)) != self.view.cursor.message
            ):
                self.view.go_to(position)

        self.fetch(open_rows, "rows")

    def on_conversation_opened(self, event: Conversation.Opened) -> None:
        if event.target == "rest":
            self.action_rows()
        else:
            self.fetch(partial(self._save_images, event.message.entry.row_id), "images")

    async def _save_images(self, row_id: int) -> None:
        async with self.catalog.store.cold() as cold:
            images = await self.catalog.store.read(images_of, cold, row_id)
        stem = Path(file_name(self.session, "png")).stem if self.session else "image"
        for image in images:
            paths = (
                Path(f"{stem}-{row_id}-{number}{image.suffix}").absolute() for number in count(1)
            )
            path = next(path for path in paths if not (path.exists() or path.is_symlink()))
            await asyncio.to_thread(new_files.write_atomically, path, [image.decoded()])
            self.app.say(f"Saved {path}.")

    def action_copy(self) -> None:
        async def copy(position: int) -> None:
            async with self.catalog.store.cold() as cold:
                wanted = range(position, position + 1)
                (message,) = await self.catalog.store.read(
                    read_spoken, cold, self.outline.entries, wanted, COPY_LIMIT
                )
            if message.is_cut:
                self.app.say(
                    f"A terminal cannot copy more than {format_bytes(COPY_LIMIT)}. Press e to export instead."
                )
            else:
                self.app.copy_to_clipboard(message.text or message.reasoning)
                self.app.say("Sent the message to the clipboard.")

        if self.outline.entries:
            self.fetch(partial(copy, self.view.cursor.message), "copy")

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
        """Round to the start again."""
        outline, needle, store = self.outline, self.view.needle, self.catalog.store
        entries = outline.entries
        rounds = (
            (range(start, len(entries)), range(start))
            if direction > 0
            else (range(start, -1, -1), range(len(entries) - 1, start, -1))
        )
        async with store.connect() as db, store.cold() as cold:
            for wanted in rounds if needle else ():
                while wanted:
                    page = await db.run(read_spoken, cold, entries, wanted)
                    for position, message in zip(wanted, page, strict=False):
                        shows_calls = message.entry.part is Part.RESULT
                        texts = (
                            message.text,
                            message.reasoning,
                            *(f"{c.name} {c.arguments}" for c in message.calls * shows_calls),
                        )
                        if message.entry.part is not Part.COMPACTION and any(
                            needle.lower() in text.lower() for text in texts
                        ):
                            await self._read_around(outline, position)
                            if outline is self.outline:
                                self.view.reveal(position, needle)
                            return
                    wanted = wanted[len(page) :]
        if needle:
            self.app.say(f"“{needle}” is not in this conversation.")

    def targets(self) -> list[Session]:
        return [self.session] if self.session else []
