"""The pane beside the list, about the session under the cursor."""

import re
from collections.abc import Iterator, Sequence

from hermes_tui.store.sizes.usage import Usage
from hermes_tui.store.tables.sessions import Session
from hermes_tui.text import clip, one_line
from hermes_tui.ui.theme import GLYPHS, PART_WORDS, Piece
from hermes_tui.units import counted, format_bytes, format_cost, format_time, format_tokens

_MARKDOWN_MARKS = re.compile(r"\*\*|`+")
_SPEAKERS = {"user": ("You", "bold accent"), "assistant": ("Hermes", "bold")}


def preview(
    label: str,
    sessions: Sequence[Session],
    usage: Usage,
    prompts: int,
    exchange: Sequence[tuple[str, str]],
) -> Iterator[Piece]:
    newest = max(sessions, key=lambda session: session.last_active or 0)
    tokens, cost = (
        sum(session.tokens for session in sessions),
        sum(session.cost or 0 for session in sessions),
    )
    usage_facts = [f"{format_tokens(tokens)} tokens" * bool(tokens), format_cost(cost) * bool(cost)]
    states = (
        ["pinned"] * newest.pinned
        + ["archived session"] * newest.archived
        + ["still open"] * (not newest.ended)
    )
    yield f"{clip(label, 120)}\n", "bold"
    for facts in (
        [newest.source, newest.model],
        usage_facts,
        [format_time(newest.last_active), *states],
    ):
        if any(facts):
            yield one_line(" · ".join(filter(None, facts))) + "\n", "muted"
    yield "\n", ""
    for name, tally in usage.parts().items():
        if tally.rows:
            yield f"{GLYPHS[name]} ", name
            yield f"{PART_WORDS[name]:<10}{format_bytes(tally.bytes):>8}", ""
            yield f"{counted(tally.rows, 'row'):>14}\n", "muted"
    if prompts:
        yield from (
            (f"{GLYPHS['other']} ", "other"),
            (f"{'prompt':<10}{format_bytes(prompts):>8}\n", ""),
        )
    for role, words in exchange:
        yield from (
            ("\n", ""),
            _SPEAKERS[role],
            (f"\n{clip(_MARKDOWN_MARKS.sub('', words), 330)}\n", ""),
        )
