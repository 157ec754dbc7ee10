"""The keys of the screen that is open, those that work everywhere, and the words."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.dom import DOMNode
from textual.widgets import Static

from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.keys import bindings_of
from hermes_tui.ui.theme import GLYPHS, Piece, content

_MOVING = {
    "1 to 5": "Sessions, Growth, Prune, Maintain, Search",
    "↑ ↓ j k": "Move; Tab goes to the next pane",
    "⏎ esc": "Go in and out; also → l and ← h",
    "ctrl+p": "Every command by name, and the themes",
}
_WORDS = {
    "live": "Rows that the model is still sent",
    "archived": "Rows that a prune or a compaction replaced",
    "undone": "Rows that were undone or rewound",
    "copies": "Archived or undone rows that only repeat another",
    "other": "Sessions, system prompts, other tables and unused space",
}


class HelpDialog(Dialog[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("question_mark", "help", show=False),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self, about: DOMNode) -> None:
        super().__init__("Help")
        self._about = about

    def compose_body(self) -> ComposeResult:
        everywhere = _MOVING | self._meanings([self.app])
        here = self._meanings(self._about.walk_children(with_self=True))
        pieces = _section(
            "Here", {key: text for key, text in here.items() if key not in everywhere}
        )
        pieces += _section("Everywhere", everywhere)
        pieces.append(("Words\n", "bold"))
        for word, meaning in _WORDS.items():
            pieces += [(f"{GLYPHS[word]} {word:<10}", word), (f"{meaning}\n", "")]
        with VerticalScroll(classes="text"):
            yield Static(content(*pieces).rstrip())
        with Horizontal(classes="buttons"):
            promise = "Whatever changes messages shows a preview first."
            yield Static(content((promise, "muted")), id="question")
            yield button("esc  Close", "close")

    def _meanings(self, nodes: Iterable[DOMNode]) -> dict[str, str]:
        meanings: dict[str, str] = {}
        for node in nodes:
            for binding in bindings_of(node):
                if binding.description:
                    first_key = binding.with_key(binding.key.split(",")[0], binding.key_display)
                    key = self.app.get_key_display(first_key)
                    meanings.setdefault(key, binding.tooltip or binding.description)
        return meanings

    def action_help(self) -> None:
        self.action_close()

    def action_scroll(self, by: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=by, animate=False)


def _section(title: str, meanings: dict[str, str]) -> list[Piece]:
    pieces = [(f"{title}\n", "bold")]
    for key, meaning in meanings.items():
        pieces += [(f"  {key:<10}", "accent"), (f"{meaning}\n", "")]
    return [*pieces, ("\n", "")]
