"""What Hermes has counted of a session's calls, and the size of what it sends with each."""

from typing import NamedTuple

from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.sqlite.connection import Connection

_COLUMNS = (
    "api_call_count",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
)


class Counters(NamedTuple):
    calls: int = 0
    fresh_tokens: int = 0  # Hermes's input_tokens, which leave out the two that follow
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def sent_tokens(self) -> int:
        return self.fresh_tokens + self.cache_read_tokens + self.cache_write_tokens


def counters_of(conn: Connection, session_ids: list[str]) -> Counters:
    """Added up. A cell that holds no sensible number counts as 0."""
    columns = ", ".join(map(conn.features.session_column, _COLUMNS))
    totals = [0] * len(_COLUMNS)
    for session_id in session_ids:
        for row in conn.all(f"SELECT {columns} FROM sessions s WHERE s.id = ?", (session_id,)):
            for position, value in enumerate(row):
                if isinstance(value, int) and value > 0:
                    totals[position] += value
    return Counters(*totals)


def preamble_bytes(conn: Connection, session_id: str) -> int:
    """Of the system prompt, and of the definitions of the tools where Hermes has stored them."""
    features = conn.features
    sizes = [bytes_of(features.session_column("system_prompt"))]
    for column in features.prompt_references:
        shared = f"SELECT {bytes_of('prompt')} FROM system_prompts WHERE hash = s.{column}"
        sizes.append(f"ifnull(({shared}), 0)")
    query = f"SELECT {' + '.join(sizes)} FROM sessions s WHERE s.id = ?"
    return int(conn.one(query, (session_id,)) or 0)
