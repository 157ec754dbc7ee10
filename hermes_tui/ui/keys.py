"""What each key means. It means that on every screen, and a screen binds it to nothing else.

A screen declares `Binding(key, action, description)` with the action that is named here. The
description is what the footer, the help and the palette call it, and a tooltip says more in the
help. Keys that only move (the arrows, h j k l, G, Enter, Esc) and the y and n that answer a
question are not listed.
"""

from textual.binding import Binding
from textual.dom import DOMNode

ACTIONS = {
    # Everywhere
    "question_mark": "help",
    "q": "quit",
    "u": "undo",
    "R": "reload",
    "P": "profiles",
    "F": "cure",
    "I": "import",
    # What a view shows
    "slash": "find",
    "n": "find_next",
    "N": "find_next",
    "f": "filter",
    "s": "sort",
    "S": "reverse",
    "g": "group",
    "t": "switch_view",
    "z": "fold",
    "w": "raw",
    "i": "details",
    "left_square_bracket": "jump",
    "right_square_bracket": "jump",
    # Other views of one session
    "o": "outline",
    "v": "rows",
    "x": "context",
    "O": "original",
    # Choosing
    "space": "toggle_mark",
    "asterisk": "mark_all",
    "B": "use_best",
    # Taking text out
    "y": "copy",
    "Y": "copy_id",
    "e": "export",
    # Changing things
    "c": "resume",
    "T": "rename",
    "b": "pin",
    "a": "hide",
    "r": "reclaim",
    "p": "prune",
    "d": "delete",
    "K": "keep",
    "X": "redact",
    "ctrl+s": "save",
    # In the dialog of a job
    "H": "stop_hermes",
    "plus": "take_offer",
}


def bindings_of(node: DOMNode) -> list[Binding]:
    """Those that our own classes declare, without the many that Textual's add."""
    bindings = []
    for declaring_class in type(node).__mro__:
        if declaring_class.__module__.startswith("hermes_tui."):
            bindings += vars(declaring_class).get("BINDINGS", [])
    return bindings
