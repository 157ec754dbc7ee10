"""The keys and the words, on one page."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import GLYPHS, Piece, content

KEYS = {
    "Everywhere": {
        "1 to 5": "Sessions, Growth, Prune, Maintain, Search",
        "↑↓ j k": "move; Tab goes to the next pane",
        "Enter Esc": "in and out; also → l and ← h",
        "u": "undo the last job",
        "R  P": "refresh; switch profile",
        "Ctrl+P": "command palette, with the themes",
        "?  q": "this help; quit",
    },
    "Sessions": {
        "/": "filter by title, id or source",
        "s  S": "next order; reverse it",
        "g": "group runs, chains and delegates",
        "Space  *": "mark one; mark all that are shown",
        "r": "reclaim the marked sessions, or else the whole store",
        "p  e": "prune; export",
        "d  a": "delete; archive or unarchive",
    },
    "One session (r p e d a work here too)": {
        "v": "all, live, archived or withdrawn rows",
        "c": "fold or unfold copies",
        "f": "from a stub, the full text that it replaced",
        "/  n  N": "find in the body; next; previous",
        "w  y": "raw text; copy",
        "g": "generations: what each prune changed and stored",
    },
    "Growth": {"Enter": "start a remedy, or go to the sessions behind a line", "t": "next list of the largest"},
    "Prune": {"p  b": "next preset; the recommended trigger", "s": "see the diff and save; Ctrl+S while typing"},
    "Maintain": {"Enter": "preview a job, or an undo", "d": "discard an undo file"},
    "Search": {"/": "type a query", "o  v  i": "filter by role, state, session", "f": "full scan; Esc stops it"},
}
_WORDS = {
    "live": "rows that the model is sent",
    "history": "archived rows, replaced by a prune or a compaction",
    "withdrawn": "rows that were undone or rewound",
    "redundant": "copies that can go without changing what Hermes shows",
    "other": "indexes, other tables and free pages",
}


class HelpDialog(Dialog[None]):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("question_mark", "close", show=False),
        Binding("j", "scroll(1)", show=False),
        Binding("k", "scroll(-1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("Help")

    def compose_body(self) -> ComposeResult:
        pieces: list[Piece] = []
        for word, meaning in _WORDS.items():
            pieces += [(f"{GLYPHS[word]} {word:<11}", word), (f"{meaning}\n", "")]
        for place, keys in KEYS.items():
            pieces.append((f"\n{place}\n", "bold"))
            for key, meaning in keys.items():
                pieces += [(f"  {key:<11}", "accent"), (f"{meaning}\n", "")]
        with VerticalScroll(classes="text"):
            yield Static(content(*pieces).rstrip())
        with Horizontal(classes="buttons"):
            yield Static(content(("Every job shows a preview and asks first.", "muted")), id="question")
            yield button("esc  Close", "close")

    def action_scroll(self, by: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=by, animate=False)
