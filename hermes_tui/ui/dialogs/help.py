"""The keys and the words, on one page."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from hermes_tui.ui.dialogs.base import Dialog, button
from hermes_tui.ui.theme import GLYPHS, PART_WORDS, Piece, content

KEYS = {
    "Everywhere": {
        "1 to 5": "Sessions, Growth, Prune, Maintain, Search",
        "↑↓ j k": "move; Tab goes to the next pane",
        "Enter Esc": "in and out; also → l and ← h",
        "u  F": "undo the last job; repair or rescue a sick store",
        "R  P": "refresh; switch profile",
        "Ctrl+P": "every command by name, and the themes",
        "?  q": "this help; quit",
    },
    "Sessions": {
        "/  f": "find by title or id; filter by source, age, size, model, pin",
        "s  S": "sort by size, recency or cost; reverse the order",
        "g": "group scheduled runs, chains and delegates",
        "Space  *": "mark one; mark all that are shown",
        "c": "resume it in Hermes",
        "t  b  y": "rename; pin or unpin; copy the id",
        "r": "remove the copies of the marked sessions, or else of all",
        "p  e": "shorten old tool results; export",
        "d  a": "delete; archive or unarchive",
    },
    "A conversation (c t b r p e d a work here too)": {
        "[  ]": "previous and next turn",
        "Enter": "open or fold a tool call or reasoning; save an image",
        "/  n  N": "find; next; previous",
        "y  Y": "copy the message; copy the session's id",
        "f": "follow it while Hermes writes",
        "v": "the stored rows, and back",
    },
    "Its rows": {
        "s  x": "all, live, history or undone rows; show or fold copies",
        "f": "from a shortened result, the full text",
        "w  y": "raw text; copy",
        "g": "what each prune changed and stored",
    },
    "Growth": {
        "Enter": "start a remedy, or go to the sessions behind a line",
        "t": "next list of the largest",
    },
    "Prune": {
        "p  b": "next preset; the recommended trigger",
        "s": "see the change and save; Ctrl+S while typing",
    },
    "Maintain": {"Space": "tick or untick a line", "Enter": "preview all that is ticked"},
    "Search": {
        "/": "type a query",
        "o d v i": "limit by speaker, date, state, session",
        "f": "read every row, to find what the index omits; Esc stops it",
    },
}
_WORDS = {
    "live": "messages that the model is still sent",
    "history": "messages that a prune or a compaction has replaced",
    "withdrawn": "messages that were undone or rewound",
    "redundant": "repeats of a message, which can go without losing a word",
    "other": "indexes, system prompts, other tables and unused pages",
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
            pieces += [(f"{GLYPHS[word]} {PART_WORDS[word]:<11}", word), (f"{meaning}\n", "")]
        for place, keys in KEYS.items():
            pieces.append((f"\n{place}\n", "bold"))
            for key, meaning in keys.items():
                pieces += [(f"  {key:<11}", "accent"), (f"{meaning}\n", "")]
        with VerticalScroll(classes="text"):
            yield Static(content(*pieces).rstrip())
        with Horizontal(classes="buttons"):
            yield Static(
                content(("Whatever changes messages shows a preview first.", "muted")),
                id="question",
            )
            yield button("esc  Close", "close")

    def action_scroll(self, by: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=by, animate=False)
