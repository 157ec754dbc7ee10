"""Lay Markdown out as lines. Nothing in it can become markup, a link or an escape."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.theme import Theme
from textual.strip import Strip

from hermes_tui.text import printable
from hermes_tui.ui.widgets.pen import WIDEST, Excerpt, Line, Pen

_CODE_TOKENS = ("fence", "code_block")


def markdown_lines(text: str, pen: Pen) -> list[Line]:
    if not text.strip():
        return []
    document = _Document(text, pen)
    console = Console(width=max(min(pen.width, WIDEST) - 2, 8), theme=_theme(pen))
    lines: list[Line] = []
    is_after_blank = True
    for segments in console.render_lines(document, pad=False):
        line = document.line_of(segments)
        is_blank = not line.strip.text.strip()
        # Rich pads a table with a blank line, beside the one between paragraphs.
        if not (is_blank and is_after_blank):
            lines.append(line)
        is_after_blank = is_blank
    if lines and is_after_blank:
        lines.pop()
    return lines or list(pen.wrapped(text, "  "))


@cache
def _parser() -> MarkdownIt:
    # With HTML off, a tag stays text. Without the image rule, an image is shown as its address.
    parser = MarkdownIt("commonmark", {"html": False})
    return parser.enable(["strikethrough", "table"]).disable(["image", "reference"])


def _theme(pen: Pen) -> Theme:
    looks = {
        ("h3", "h4", "h5", "h6", "table.header"): Style(bold=True),
        ("code", "link_url"): pen.style("accent"),
        ("block_quote", "hr", "item.bullet", "item.number", "table.border"): pen.style("muted"),
        ("link", "list", "code_block"): Style(),
    }
    return Theme({f"markdown.{name}": style for names, style in looks.items() for name in names})


class _Code(CodeBlock):
    """A block on a background of its own, under a line that names its language."""

    pen: Pen
    number: int

    @classmethod
    def create(cls, markdown: Markdown, token: Token) -> "_Code":
        assert isinstance(markdown, _Document)
        block = cls(token.info.partition(" ")[0][:20], markdown.code_theme)
        block.pen = markdown.pen
        block.number = len(markdown.blocks)
        markdown.blocks.append(token.content.rstrip("\n"))
        return block

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        syntax = Syntax(code, self.lexer_name or "text", theme=self.theme, word_wrap=True)
        inner = options.update_width(max(options.max_width - 2, 1))
        muted = self.pen.style("muted")
        label = f"{self.lexer_name or 'code'} · move here, and y copies it"
        heading = Segment.adjust_line_length([Segment(label, muted)], inner.max_width)
        background = self.pen.code_background
        # The number travels in the style, through any list or quote that the block stands in.
        edge = Segment("▎ ", self.pen.style("accent") + Style(meta={"block": self.number}))
        for line in (heading, *console.render_lines(syntax, inner)):
            yield from Segment.apply_style([edge, *line], post_style=background)
            yield Segment.line()


class _Document(Markdown):
    elements = Markdown.elements | dict.fromkeys(_CODE_TOKENS, _Code)

    def __init__(self, text: str, pen: Pen) -> None:
        theme = "ansi_dark" if pen.is_dark else "ansi_light"
        super().__init__("", hyperlinks=False, code_theme=theme)
        self.pen = pen
        self.blocks: list[str] = []
        self.parsed = _parser().parse(printable(text.replace("\r\n", "\n")))
        for token in self.parsed:
            if token.tag in ("h1", "h2"):
                token.tag = "h3"  # Rich would centre them
            for child in token.children or ():
                if child.type == "softbreak":
                    child.type = "hardbreak"  # in a chat, a new line is meant

    def line_of(self, rendered: list[Segment]) -> Line:
        segments = [Segment("  ")]
        excerpt = None
        for text, style, _ in rendered:
            if style is not None and "block" in style.meta:
                excerpt = Excerpt("the code", self.blocks[style.meta["block"]])
                style = style.clear_meta_and_links()
            segments.append(Segment(printable(text), style))
        return Line(Strip(segments), excerpt=excerpt)
