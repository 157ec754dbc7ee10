"""A conversation of any length. Only the messages on screen are read and laid out."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from hermes_tui.store.reading.outline import Entry, Part
from hermes_tui.store.reading.relatives import Relative
from hermes_tui.store.reading.spoken import Spoken
from hermes_tui.ui.widgets.line_view import style_of
from hermes_tui.ui.widgets.message_layout import MessageLayout
from hermes_tui.ui.widgets.pen import Line, Pen, Target

_MESSAGES_KEPT = 400
_GUTTER = 2  # for the mark of the cursor
_LAST_LINE = 10**9


class Place(NamedTuple):
    """A line is counted from its message, since the height of those never shown is not known."""

    message: int
    line: int = 0


class Conversation(Widget, can_focus=True):
    COMPONENT_CLASSES = {"conversation--code"}
    DEFAULT_CSS = """
    Conversation { height: 1fr; background: $background; }
    Conversation > .conversation--code { background: $foreground 7%; }
    """
    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home", "start", show=False),
        Binding(
            "end,G", "end", "End", show=False, tooltip="Go to the end, and follow new messages"
        ),
        Binding("enter,right,l", "open", "Open", key_display="⏎", tooltip="Open or close a ▸ line"),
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
        """Enter, on a line whose target is outside this widget."""

        message: Spoken
        line: Line

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.relatives: list[Relative] = []
        self.messages: dict[Entry, Spoken] = {}
        self.opened: dict[int, set[Target]] = defaultdict(set)  # by row id
        self.top = Place(0)
        self.cursor = Place(0)
        self.keeps_to_end = False
        self.empty_text = "Reading…"
        self.needle = ""  # highlighted wherever it stands
        self._laid_out: dict[Entry, list[Line]] = {}
        self._on_screen: list[Place] = []
        self._has_asked = False  # for a message that it lacks
        self._style = cache(partial(style_of, self))

    @property
    def current(self) -> Entry | None:
        return self.entries[self.cursor.message] if self.entries else None

    @property
    def current_line(self) -> Line | None:
        return self._line_at(self.cursor) if self.entries else None

    def show(self, entries: list[Entry], position: int | None = None) -> None:
        """With `position`, the message under the cursor is now there."""
        shift = 0 if position is None else position - self.cursor.message
        self.entries = entries
        self.top = Place(self._within(self.top.message + shift), self.top.line)
        self.cursor = Place(self._within(self.cursor.message + shift), self.cursor.line)
        self._laid_out.clear()
        self._has_asked = False
        self._settle()

    def has_read(self, entry: Entry) -> bool:
        """A row that was gone does not count, since an undo may have brought it back."""
        return entry in self.messages and not self.messages[entry].is_gone

    def add(self, messages: list[Spoken]) -> None:
        if len(self.messages) > _MESSAGES_KEPT:
            near = set(self.entries[max(self.top.message - 100, 0) : self.top.message + 200])
            self.messages = {entry: self.messages[entry] for entry in near & self.messages.keys()}
            self._laid_out.clear()
        self.messages |= {message.entry: message for message in messages}
        self._has_asked = False
        self._settle()

    # Lines

    def lines(self, position: int) -> list[Line]:
        entry = self.entries[position]
        if entry not in self.messages:
            if not self._has_asked:
                self._has_asked = True
                self.post_message(self.Wanted(position))
            return [Line(Strip([Segment("  …", self._style("muted"))]))]
        if entry not in self._laid_out:
            layout = MessageLayout(
                self.messages[entry],
                before=self._part_at(position - 1),
                after=self._part_at(position + 1),
                opened=self.opened[entry.row_id],
                relatives=self.relatives,
                pen=self._pen(),
            )
            self._laid_out[entry] = layout.lines()
        return self._laid_out[entry]

    def _pen(self) -> Pen:
        return Pen(
            width=max(self.size.width - _GUTTER - 1, 10),
            is_dark=self.app.current_theme.dark,
            style=self._style,
            code_background=self.get_component_rich_style("conversation--code").background_style,
        )

    def _part_at(self, position: int) -> Part | None:
        if 0 <= position < len(self.entries):
            return self.entries[position].part
        return None

    def _line_at(self, place: Place) -> Line | None:
        lines = self.lines(place.message)
        return lines[place.line] if place.line < len(lines) else None

    # Scrolling

    def _within(self, position: int) -> int:
        return max(min(position, len(self.entries) - 1), 0)

    def _step(self, place: Place, by: int) -> Place:
        """`by` lines on, but not past either end."""
        position = place.message
        line = place.line + by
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
            first_line = top.line if position == top.message else 0
            for line in range(first_line, len(self.lines(position))):
                places.append(Place(position, line))
                if len(places) == self.size.height:
                    return places
        return places

    def _settle(self) -> None:
        """Scroll as little as brings the cursor into view, and leave no gap at the bottom."""
        self._on_screen = []
        self.refresh()
        if not (self.entries and self.size.height):
            return
        if self.keeps_to_end:
            self.cursor = Place(len(self.entries) - 1, _LAST_LINE)
        last_line = max(len(self.lines(self.cursor.message)) - 1, 0)
        self.cursor = self._step(Place(self.cursor.message, min(self.cursor.line, last_line)), 0)
        self.top = min(self._step(self.top, 0), self.cursor)
        self._on_screen = self._visible_from(self.top)
        if self.cursor not in self._on_screen:
            self._put_at_bottom(self.cursor)
        elif len(self._on_screen) < self.size.height:
            self._put_at_bottom(self._on_screen[-1])
        self.post_message(self.Moved())

    def _put_at_bottom(self, place: Place) -> None:
        self.top = self._step(place, 1 - self.size.height)
        self._on_screen = self._visible_from(self.top)

    def go_to(self, position: int, line: int = 0, *, lines_above: int = 0) -> None:
        self.keeps_to_end = False
        if self.entries:
            self.cursor = Place(self._within(position), line)
            self.top = self._step(self.cursor, -lines_above)
            self._settle()

    def action_move(self, by: int) -> None:
        self.keeps_to_end = False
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
        self.keeps_to_end = True
        self._settle()

    # Finding

    def reveal(self, position: int, needle: str) -> None:
        """Go to the line of a message that has `needle`, opening what hides it."""
        entry = self.entries[position]
        self.needle = needle
        if not self._matching_lines(position):
            self.opened[entry.row_id] |= {"reasoning", "detail"}
            self._laid_out.pop(entry, None)
        matching = self._matching_lines(position)
        line = 0
        if matching:
            line = matching[0]
        elif self.messages[entry].is_cut:
            line = len(self.lines(position)) - 1  # which leads to the rest
        self.go_to(position, line, lines_above=self.size.height // 2)

    def next_match(self, direction: int) -> bool:
        """Within the message under the cursor."""
        if not self.entries:
            return False
        distances = [line - self.cursor.line for line in self._matching_lines(self.cursor.message)]
        ahead = [distance for distance in distances if distance * direction > 0]
        if ahead:
            self.action_move(min(ahead, key=abs))
        return bool(ahead)

    def _matching_lines(self, position: int) -> list[int]:
        return [at for at, line in enumerate(self.lines(position)) if self._spans(line.strip.text)]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        if not self.needle:
            return []
        return [match.span() for match in re.finditer(re.escape(self.needle), text, re.IGNORECASE)]

    # Opening

    def action_open(self) -> None:
        """On a line without a target, the message's first target."""
        entry, line = self.current, self.current_line
        if entry not in self.messages or entry is None or line is None:
            return
        if not line.target:
            line = next((other for other in self.lines(self.cursor.message) if other.target), line)
        if line.target in ("reasoning", "detail"):
            self._toggle_fold(entry, line.target)
        elif line.target:
            self.post_message(self.Opened(self.messages[entry], line))

    def _toggle_fold(self, entry: Entry, target: Target) -> None:
        self.opened[entry.row_id] ^= {target}
        del self._laid_out[entry]
        targets = [line.target for line in self.lines(self.cursor.message)]
        self.cursor = Place(self.cursor.message, targets.index(target))
        self.keeps_to_end = False
        # Bring what has opened into view, as far as the fold's own line stays on screen.
        room = min(targets.count(target), self.size.height) - 1
        self.top = max(self.top, self._step(self.cursor, room + 1 - self.size.height))
        self._settle()

    # Textual's events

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
        offset = event.get_content_offset(self)
        if offset is None or offset.y >= len(self._on_screen):
            return
        self.cursor = self._on_screen[offset.y]
        self.action_move(0)
        line = self.current_line
        if line is not None and line.strip.text.startswith(("  ▸", "  ▾", "  →")):
            self.action_open()

    def render_line(self, y: int) -> Strip:
        segments = []
        if y < len(self._on_screen):
            place = self._on_screen[y]
            line = self._line_at(place)
            segments.append(Segment("▌ " if place == self.cursor else "  ", self._style("accent")))
            if line is not None:
                segments += self._highlighted(line.strip)
        elif y == 0 and not self.entries:
            segments.append(Segment(f"  {self.empty_text}", self._style("muted")))
        base = self.rich_style
        return Strip(segments).apply_style(base).adjust_cell_length(self.size.width, base)

    def _highlighted(self, strip: Strip) -> list[Segment]:
        spans = self._spans(strip.text)
        if not spans:
            return list(strip)
        segments = []
        offset = 0  # of the segment in its line; a match can run through several
        for text, style, _ in strip:
            done = 0
            for start, end in spans:
                start, end = max(start - offset, done), max(end - offset, done)
                segments.append(Segment(text[done:start], style))
                segments.append(Segment(text[start:end], (style or Style()) + self._style("match")))
                done = end
            segments.append(Segment(text[done:], style))
            offset += len(text)
        return segments
