"""Lay one message of a conversation out as lines."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hermes_tui.store.reading.outline import Part
from hermes_tui.store.reading.relatives import Relative, delegates_of
from hermes_tui.store.reading.spoken import Spoken
from hermes_tui.store.reading.tool_calls import Call
from hermes_tui.text import COMPACTED_HERE
from hermes_tui.ui.theme import Piece
from hermes_tui.ui.widgets.body_layout import laid_out
from hermes_tui.ui.widgets.markdown_layout import markdown_lines
from hermes_tui.ui.widgets.pen import WIDEST, Excerpt, Line, Pen, Target
from hermes_tui.units import counted, format_bytes, format_time

SHOWN_IN_PLACE = 30_000  # characters of a text; the rest opens among the rows
_RENDERED_UP_TO = 12_000  # characters of Markdown, which is slow to lay out
_INSIDE = "  │ "  # before the lines of a fold that is open
_DIFF_TONES = {"+": "good", "-": "error", "@": "accent"}


@dataclass(frozen=True)
class MessageLayout:
    message: Spoken
    before: Part | None  # the parts that its neighbours play
    after: Part | None
    opened: Collection[Target]
    relatives: Sequence[Relative]
    pen: Pen

    def lines(self) -> list[Line]:
        """A reply that only makes calls may take no line: the results stand for it."""
        part = self.message.entry.part
        if self.message.is_gone:
            return [self.pen.line(("  This row is no longer in the store.", "muted"))]
        if part is Part.COMPACTION:
            return list(self._compaction())
        if part is Part.RESULT:
            return [*self._speaker(), *self._result()]
        lines = [*self._speaker(), *self._reasoning(), *self._text(), *self._notes()]
        if self.after is not Part.RESULT:
            for call in self.message.calls:
                lines += self._call(call, [("no result", "muted")])
            return lines or [self.pen.line()]
        return lines

    def _mark(self, target: Target) -> str:
        return "▾" if target in self.opened else "▸"

    def _compaction(self) -> Iterator[Line]:
        pen = self.pen
        rule = f"── {COMPACTED_HERE} ".ljust(min(pen.width, WIDEST), "─")
        yield pen.line()
        yield pen.line((rule, "muted"), target="detail")
        if "detail" in self.opened:
            yield from pen.wrapped(self.message.text, _INSIDE, "muted", "detail")

    def _speaker(self) -> Iterator[Line]:
        if self.message.entry.part is Part.REQUEST:
            speaker = ("You", "bold accent")
        elif self.before in (Part.REPLY, Part.RESULT):
            return
        else:
            speaker = ("Hermes", "bold")
        if self.before is not None:
            yield self.pen.line()
        yield self.pen.line(speaker, (f"  {format_time(self.message.time)}", "muted"))

    def _reasoning(self) -> Iterator[Line]:
        reasoning = self.message.reasoning
        if not reasoning:
            return
        size = (format_bytes(len(reasoning)), "muted")
        yield self.pen.fold(self._mark("reasoning"), "reasoning", "", [size], "reasoning")
        if "reasoning" in self.opened:
            yield from self.pen.wrapped(reasoning, _INSIDE, "muted", "reasoning")

    def _text(self) -> list[Line]:
        if len(self.message.text) > _RENDERED_UP_TO:
            return list(self.pen.wrapped(self.message.text, "  "))
        return markdown_lines(self.message.text, self.pen)

    def _result(self) -> Iterator[Line]:
        message = self.message
        facts = [*_changed_lines(message.diff), (message.facts(), "muted")]
        if message.failure:
            facts.insert(0, (f"✗ {message.failure}", "error"))
        yield from self._call(message.calls[0], facts)
        if "detail" not in self.opened:
            return
        if message.diff:
            yield from self._diff()
        if message.failure or not message.diff:
            yield from self.pen.wrapped(laid_out(message.text), _INSIDE, "", "detail")
        yield from self._notes()

    def _call(self, call: Call, facts: list[Piece]) -> Iterator[Line]:
        pen = self.pen
        for delegate in delegates_of(call, self.message.time, self.relatives):
            link = pen.fold("→", "delegate", delegate.label, [("Enter opens it", "accent")])
            yield link._replace(target="session", session_id=delegate.id)

        lines = [pen.fold(self._mark("detail"), call.name, call.subject, facts, "detail")]
        if "detail" in self.opened and call.arguments.strip("{} ") and not self.message.diff:
            arguments = laid_out(call.arguments[:SHOWN_IN_PLACE])
            lines += pen.wrapped(arguments, _INSIDE, "muted", "detail")
        excerpt = None
        if call.command:
            excerpt = Excerpt("the command", call.command)
        yield from (line._replace(excerpt=excerpt) for line in lines)

    def _diff(self) -> Iterator[Line]:
        excerpt = Excerpt("the diff", self.message.diff)
        for text in self.message.diff.splitlines():
            tone = "muted" if _is_file_name(text) else _DIFF_TONES.get(text[:1], "")
            for line in self.pen.wrapped(text or " ", _INSIDE, tone, "detail"):
                yield line._replace(excerpt=excerpt)

    def _notes(self) -> Iterator[Line]:
        message = self.message
        if message.images:
            note = f"  ▣ Enter saves {counted(message.images, 'image')} to this folder"
            yield self.pen.line((note, "muted"), target="images")
        if message.is_cut:
            note = f"  … {format_bytes(message.bytes)} in all. Enter opens the rest"
            yield self.pen.line((note, "accent"), target="rest")


def _is_file_name(diff_line: str) -> bool:
    return diff_line.startswith(("+++ ", "--- ", "*** "))


def _changed_lines(diff: str) -> list[Piece]:
    signs = [line[:1] for line in diff.splitlines() if not _is_file_name(line)]
    return [(f"{sign}{signs.count(sign)}", _DIFF_TONES[sign]) for sign in "+-" if sign in signs]
