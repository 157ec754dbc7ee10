"""Lay one message of a conversation out as lines. Nothing in its text can become markup, a link or an escape."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment
from rich.style import Style
from rich.theme import Theme
from textual.strip import Strip

from hermes_tui.store.reading.outline import Part
from hermes_tui.store.reading.spoken import Spoken
from hermes_tui.store.reading.tool_calls import Call
from hermes_tui.text import COMPACTED_HERE, clip, printable
from hermes_tui.ui.theme import Piece
from hermes_tui.ui.widgets.body_layout import laid_out, line_starts
from hermes_tui.units import counted, format_bytes, format_time

SHOWN_IN_PLACE = 30_000  # bytes of a text; the rest opens in the rows view
_RENDERED_UP_TO = 12_000  # characters of Markdown, which is slow to lay out
_WIDEST = 110  # longer lines are hard to read

Target = Literal["", "reasoning", "detail", "rest", "images"]  # what Enter opens on a line


class Line(NamedTuple):
    strip: Strip
    target: Target = ""


@dataclass(frozen=True)
class Pen:
    """How the view draws."""

    width: int
    is_dark: bool
    style: Callable[[str], Style]  # of a tone

    def line(self, *pieces: Piece, target: Target = "") -> Line:
        return Line(
            Strip([Segment(printable(text), self.style(tone)) for text, tone in pieces]), target
        )

    def wrapped(
        self, text: str, indent: str, tone: str = "", target: Target = ""
    ) -> Iterator[Line]:
        text = printable(text.replace("\r\n", "\n").expandtabs(4))
        for start, end in pairwise([*line_starts(text, self.width - len(indent)), len(text)]):
            yield self.line((indent, "muted"), (text[start:end].rstrip("\n"), tone), target=target)

    def fold(self, name: str, subject: str, facts: str, target: Target, *, is_open: bool) -> Line:
        room = max(self.width - cell_len(name) - len(facts) - 9, 1)
        subject = f"  {clip(subject, room)}" if subject else ""
        mark = "▾" if is_open else "▸"
        return self.line(
            (f"  {mark} ", "muted"),
            (name, "muted"),
            (subject, ""),
            (f"  {facts}", "muted"),
            target=target,
        )


def lay_out(
    message: Spoken, before: Part | None, after: Part | None, opened: set[Target], pen: Pen
) -> list[Line]:
    """`before` and `after` are the parts that its neighbours play. A bare call takes no line: its result does."""
    part, lines = message.entry.part, list[Line]()
    if part is Part.COMPACTION:
        rule = f"── {COMPACTED_HERE} ".ljust(min(pen.width, _WIDEST), "─")
        summary = pen.wrapped(message.text, "  │ ", "muted", "detail") if "detail" in opened else ()
        return [pen.line(), pen.line((rule, "muted"), target="detail"), *summary]
    if part is Part.REQUEST or before in (None, Part.REQUEST, Part.COMPACTION):
        speaker = ("You", "bold accent") if part is Part.REQUEST else ("Hermes", "bold")
        lines += [pen.line()] * (before is not None) + [
            pen.line(speaker, (f"  {format_time(message.time)}", "muted"))
        ]
    if part is Part.RESULT:
        return [*lines, *_result(message, opened, pen)]
    if message.reasoning:
        is_open = "reasoning" in opened
        lines.append(
            pen.fold(
                "reasoning", "", format_bytes(len(message.reasoning)), "reasoning", is_open=is_open
            )
        )
        lines += pen.wrapped(message.reasoning, "  │ ", "muted", "reasoning") if is_open else ()
    is_plain = len(message.text) > _RENDERED_UP_TO
    lines += pen.wrapped(message.text, "  ") if is_plain else _markdown(message.text, pen)
    lines += _notes(message, pen)
    for call in message.calls if after is not Part.RESULT else ():
        lines += _call(call, "no result", opened, pen)
    return lines or [pen.line()] * (after is not Part.RESULT)


def _result(message: Spoken, opened: set[Target], pen: Pen) -> Iterator[Line]:
    yield from _call(
        message.calls[0],
        format_bytes(message.bytes) + ", pruned" * message.entry.is_pruned,
        opened,
        pen,
    )
    if "detail" in opened:
        yield from pen.wrapped(laid_out(message.text), "  │ ", "", "detail")
        yield from _notes(message, pen)


def _call(call: Call, facts: str, opened: set[Target], pen: Pen) -> Iterator[Line]:
    yield pen.fold(call.name, call.subject, facts, "detail", is_open="detail" in opened)
    if "detail" in opened and call.arguments.strip("{} "):
        yield from pen.wrapped(laid_out(call.arguments[:SHOWN_IN_PLACE]), "  │ ", "muted", "detail")


def _notes(message: Spoken, pen: Pen) -> Iterator[Line]:
    if message.images:
        yield pen.line(
            (f"  ▣ Enter saves {counted(message.images, 'image')} to this folder", "muted"),
            target="images",
        )
    if message.is_cut:
        yield pen.line(
            (f"  … {format_bytes(message.bytes)} in all. Enter opens the rest", "accent"),
            target="rest",
        )


@cache
def _parser() -> MarkdownIt:
    # With HTML off, a tag stays text. Without the image rule, an image is a link, whose address is shown.
    return (
        MarkdownIt("commonmark", {"html": False})
        .enable(["strikethrough", "table"])
        .disable(["image", "reference"])
    )


def _markdown(text: str, pen: Pen) -> list[Line]:
    if not text.strip():
        return []
    document = Markdown(
        "", hyperlinks=False, code_theme="ansi_dark" if pen.is_dark else "ansi_light"
    )
    document.parsed = _parser().parse(printable(text.replace("\r\n", "\n")))
    for token in document.parsed:
        token.tag = "h3" if token.tag in ("h1", "h2") else token.tag  # Rich would centre them
        for child in (child for child in token.children or () if child.type == "softbreak"):
            child.type = "hardbreak"  # in a chat, a new line is meant
    bold, accent, muted = Style(bold=True), pen.style("accent"), pen.style("muted")
    styles = dict.fromkeys(["h3", "h4", "h5", "h6", "table.header"], bold) | dict.fromkeys(
        ["code", "link_url"], accent
    )
    styles |= dict.fromkeys(
        ["block_quote", "hr", "item.bullet", "item.number", "table.border"], muted
    )
    styles |= dict.fromkeys(["link", "list", "code_block"], Style())
    console = Console(
        width=max(min(pen.width, _WIDEST) - 2, 8),
        theme=Theme({f"markdown.{n}": s for n, s in styles.items()}),
    )
    rendered = console.render_lines(document, pad=False)
    inert = ([Segment(printable(part.text), part.style) for part in line] for line in rendered)
    lines = [Line(Strip([Segment("  "), *segments])) for segments in inert]
    filled = {at for at, line in enumerate(lines) if line.strip.text.strip()}
    if not filled:
        return list(pen.wrapped(text, "  "))
    # Rich pads a table or a block of code with a blank line, beside the one between paragraphs.
    return [
        lines[at] for at in range(min(filled), max(filled) + 1) if at in filled or at - 1 in filled
    ]
