"""The pane beside the list, about the session under the cursor."""

import re
from collections.abc import Sequence

from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables.projects import project_name
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip, one_line
from hermes_tui.ui.theme import GLYPHS, Piece
from hermes_tui.units import counted, format_bytes, format_cost, format_time, format_tokens

Exchange = Sequence[tuple[str, str]]  # roles and their words

_MARKDOWN_MARKS = re.compile(r"\*\*|`+")
_SPEAKERS = {"user": ("You", "bold accent"), "assistant": ("Hermes", "bold")}


def describe(newest: Session, sessions: Sequence[Session]) -> list[Piece]:
    tokens = sum(session.tokens for session in sessions)
    cost = sum(session.cost or 0 for session in sessions)
    spent = []
    if tokens:
        spent.append(f"{format_tokens(tokens)} tokens")
    if cost:
        spent.append(format_cost(cost))
    elif tokens and any(session.cost is None for session in sessions):
        spent.append("cost ?")

    state = [format_time(newest.last_active)]
    if newest.pinned:
        state.append("pinned")
    if not newest.ended:
        state.append("still open")

    pieces = []
    for facts in ([newest.source, newest.model, project_name(newest.project)], spent, state):
        if any(facts):
            pieces.append((one_line(" · ".join(filter(None, facts))) + "\n", "muted"))
    return pieces


def sizes_by_state(usage: Usage, prompt_bytes: int) -> list[Piece]:
    pieces = _state("live", usage.live_bytes, usage.live_rows)
    pieces += _state("archived", usage.archived_bytes, usage.archived_rows)
    pieces += _copies(usage.archived_copy_bytes, usage.archived_bytes, usage.archived_copy_rows)
    pieces += _state("undone", usage.withdrawn_bytes, usage.withdrawn_rows)
    pieces += _copies(usage.withdrawn_copy_bytes, usage.withdrawn_bytes, usage.withdrawn_copy_rows)
    if prompt_bytes:
        pieces.append((f"{GLYPHS['other']} ", "other"))
        pieces.append((f"{'prompt':<10}{format_bytes(prompt_bytes):>8}\n", ""))
    return pieces


def _state(word: str, size: int, rows: int) -> list[Piece]:
    if not rows:
        return []
    return [
        (f"{GLYPHS[word]} ", word),
        (f"{word:<10}{format_bytes(size):>8}", ""),
        (f"{counted(rows, 'row'):>13}\n", "muted"),
    ]


def _copies(size: int, size_of_state: int, rows: int) -> list[Piece]:
    """As a share of their state. What removing them frees is the only figure for their bytes."""
    if not rows:
        return []
    return [
        (f"  {GLYPHS['copies']} ", "copies"),
        (f"{'copies':<8}{size / max(size_of_state, 1):>8.0%}", ""),
        (f"{counted(rows, 'row'):>13}\n", "muted"),
    ]


def last_words(exchange: Exchange) -> list[Piece]:
    pieces = []
    for role, words in exchange:
        plain_words = clip(_MARKDOWN_MARKS.sub("", words), 330)
        pieces += [("\n", ""), _SPEAKERS[role], (f"\n{plain_words}\n", "")]
    return pieces
