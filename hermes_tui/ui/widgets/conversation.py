"""A conversation of any length. Only the messages on screen are read and laid out."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from hermes_tui.store.reading.outline import Entry
from hermes_tui.store.reading.spoken import Spoken
from hermes_tui.ui.widgets.line_view import style_of
from hermes_tui.ui.widgets.message_layout import Line, Pen, Target, lay_out

_MESSAGES_KEPT = 400
_GUTTER = 2


class Place(NamedTuple):
    """Places are counted from a message, since the height of those that were never shown is not known."""

    message: int
    line: int = 0


class Conversation(Widget, can_focus=True):
    DEFAULT_CSS = "Conversation { height: 1fr; background: $background; }"
    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,space,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home,g", "start", show=False),
        Binding("end,G", "end", show=False),
        Binding("enter,right,l", "open", "Open", key_display="⏎"),
    ]

    @dataclass
    class Wanted(Message):
        """The message at `position` is on screen, and has not been read."""

        position: int

    class Moved(Message):
        def can_replace(self, message: Message) -> bool:
            return isinstance(message, Conversation.Moved)

    @dataclass
    class Opened(Message):
        message: Spoken
        target: Target

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.top = self.cursor = Place(0)
        self.empty_text, self.needle = "Reading…", ""
        self.messages: dict[Entry, Spoken] = {}
        self.opened: dict[int, set[Target]] = defaultdict(set)  # by row id
        self._laid_out: dict[Entry, list[Line]] = {}
        self._on_screen: list[Place] = []
        self._asked_for: int | None = None
        self._keeps_to_end = False
        self._style = cache(lambda tone: style_of(self, tone))

    @property
    def current(self) -> Spoken | None:
        return self.messages.get(self.entries[self.cursor.message]) if self.entries else None

    def show(self, entries: list[Entry], position: int | None = None) -> None:
        """With `position`, the message under the cursor is now there."""
        shift = 0 if position is None else position - self.cursor.message
        self.entries, last = entries, max(len(entries) - 1, 0)
        self.top, self.cursor = (
            Place(min(max(p.message + shift, 0), last), p.line) for p in (self.top, self.cursor)
        )
        self._laid_out.clear()
        self._asked_for = None
        self._settle()

    def add(self, messages: list[Spoken]) -> None:
        if len(self.messages) > _MESSAGES_KEPT:
            near = self.entries[max(self.top.message - 100, 0) : self.top.message + 200]
            self.messages = {
                entry: self.messages[entry] for entry in near if entry in self.messages
            }
            self._laid_out.clear()
        self.messages |= {message.entry: message for message in messages}
        self._asked_for = None
        self._settle()

    def lines(self, position: int) -> list[Line]:
        entry = self.entries[position]
        if entry not in self.messages:
            if self._asked_for is None:
                self._asked_for = position
                self.post_message(self.Wanted(position))
            return [Line(Strip([Segment("  …", self._style("muted"))]))]
        if entry not in self._laid_out:
            before, after = (
                self.entries[at].part if 0 <= at < len(self.entries) else None
                for at in (position - 1, position + 1)
            )
            pen = Pen(
                max(self.size.width - _GUTTER - 1, 10), self.app.current_theme.dark, self._style
            )
            self._laid_out[entry] = lay_out(
                self.messages[entry], before, after, self.opened[entry.row_id], pen
            )
        return self._laid_out[entry]

    def _step(self, place: Place, by: int) -> Place:
        """`by` lines on, but not past either end."""
        position, line = place.message, place.line + by
        while line < 0 and position > 0:
            position -= 1
            line += len(self.lines(position))
        while line >= len(self.lines(position)) and position < len(self.entries) - 1:
            line -= len(self.lines(position))
            position += 1
        return Place(position, max(min(line, len(self.lines(position)) - 1), 0))

    def _visible_from(self, top: Place) -> list[Place]:
        places: list[Place] = []
        for position in range(top.message, len(self.entries)):
            lines = range(top.line if position == top.message else 0, len(self.lines(position)))
            places += [Place(position, line) for line in lines[: self.size.height - len(places)]]
            if len(places) >= self.size.height:
                break
        return places

    def _settle(self) -> None:
        """Scroll as little as brings the cursor into view."""
        self._on_screen = []
        if self.entries and self.size.height:
            if self._keeps_to_end:
                self.cursor = self._step(Place(len(self.entries) - 1), 10**9)
            self.cursor = self._step(
                Place(
                    self.cursor.message,
                    min(self.cursor.line, max(len(self.lines(self.cursor.message)) - 1, 0)),
                ),
                0,
            )
            self.top = min(self._step(self.top, 0), self.cursor)
            self._on_screen = self._visible_from(self.top)
            if self.cursor not in self._on_screen or len(self._on_screen) < self.size.height:
                last = self._on_screen[-1] if self.cursor in self._on_screen else self.cursor
                self.top = self._step(last, 1 - self.size.height)
                self._on_screen = self._visible_from(self.top)
            self.post_message(self.Moved())
        self.refresh()

    def go_to(self, position: int, line: int = 0) -> None:
        self._keeps_to_end = False
        if self.entries:
            self.cursor = Place(max(min(position, len(self.entries) - 1), 0), line)
            self.top = Place(self.cursor.message, max(line - self.size.height // 3, 0))
            self._settle()

    def reveal(self, position: int, needle: str) -> None:
        """Go to the line of a message that has `needle`, opening what hides it."""
        entry, self.needle = self.entries[position], needle

        def line_with_it() -> int | None:
            return next(
                (
                    at
                    for at, line in enumerate(self.lines(position))
                    if self._matches(line.strip.text)
                ),
                None,
            )

        if line_with_it() is None:
            self.opened[entry.row_id] |= {"reasoning", "detail"}
            self._laid_out.pop(entry, None)
        found = line_with_it()
        self.go_to(
            position,
            len(self.lines(position)) - 1
            if found is None and self.messages[entry].is_cut
            else found or 0,
        )

    def next_match(self, direction: int) -> bool:
        """Within the message under the cursor."""
        lines = self.lines(self.cursor.message) if self.entries else []
        ahead = (
            range(self.cursor.line + direction, len(lines) if direction > 0 else -1, direction)
            if lines
            else ()
        )
        found = next((at for at in ahead if self._matches(lines[at].strip.text)), None)
        if found is not None:
            self.action_move(found - self.cursor.line)
        return found is not None

    def _matches(self, text: str) -> list[tuple[int, int]]:
        return (
            [match.span() for match in re.finditer(re.escape(self.needle), text, re.IGNORECASE)]
            if self.needle
            else []
        )

    def action_move(self, by: int) -> None:
        self._keeps_to_end = False
        if self.entries:
            self.cursor = self._step(self.cursor, by)
            self._settle()

    def _scroll(self, by: int) -> None:
        if self.entries:
            self.top = self._step(self.top, by)
            self.action_move(by)

    def action_page(self, by: int) -> None:
        self._scroll(by * max(self.size.height - 2, 1))

    def action_start(self) -> None:
        self.go_to(0)

    def action_end(self) -> None:
        self._keeps_to_end = True
        self._settle()

    def action_open(self) -> None:
        if not (message := self.current) or not (lines := self.lines(self.cursor.message)):
            return
        target = lines[self.cursor.line].target or next(
            (line.target for line in lines if line.target), ""
        )
        if target in ("rest", "images"):
            self.post_message(self.Opened(message, target))
        elif target:
            self.opened[message.entry.row_id] ^= {target}
            del self._laid_out[message.entry]
            first = next(
                at
                for at, line in enumerate(self.lines(self.cursor.message))
                if line.target == target
            )
            self.cursor, self._keeps_to_end = Place(self.cursor.message, first), False
            self._settle()

    def on_resize(self) -> None:
        self.show(self.entries)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._style.cache_clear()
        self._laid_out.clear()

    def on_mouse_scroll_down(self) -> None:
        self._scroll(3)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-3)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y < len(self._on_screen):
            self.cursor, self._keeps_to_end = self._on_screen[offset.y], False
            self._settle()
            if self.lines(self.cursor.message)[self.cursor.line].strip.text.startswith(
                ("  ▸", "  ▾")
            ):
                self.action_open()

    def render_line(self, y: int) -> Strip:
        base = self.rich_style
        if y >= len(self._on_screen):
            text = f"  {self.empty_text}" if y == 0 and not self.entries else ""
            return Strip([Segment(text, base + self._style("muted"))]).adjust_cell_length(
                self.size.width, base
            )
        place = self._on_screen[y]
        strip = next(
            (line.strip for line in self.lines(place.message)[place.line :][:1]), Strip([])
        )
        gutter = Segment("▌ " if place == self.cursor else "  ", self._style("accent"))
        return (
            Strip([gutter, *self._highlighted(strip)])
            .apply_style(base)
            .adjust_cell_length(self.size.width, base)
        )

    def _highlighted(self, strip: Strip) -> list[Segment]:
        segments = []
        for text, style, _ in strip.simplify() if self.needle else strip:
            done = 0
            for start, end in self._matches(text):
                segments += [
                    Segment(text[done:start], style),
                    Segment(text[start:end], (style or Style()) + self._style("match")),
                ]
                done = end
            segments.append(Segment(text[done:], style))
        return segments
