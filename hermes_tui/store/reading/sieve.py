"""Narrow a search of every row down to the rows that Python must look at.

SQLite does that on a connection of its own, while Python looks at the stretch before.
"""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.reading.repeats import INDEXED
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import open_store
from hermes_tui.store.sqlite.rows import LOWEST_ID


class Stretch(NamedTuple):
    """The rows from the id `lowest` up to `before`."""

    lowest: int
    before: int
    ids: str = "[]"  # of those that passed the sieve, as JSON


@dataclass(frozen=True)
class Sieve:
    like: str  # a pattern that any plain text with a match has
    session_id: str | None
    passes_replies: bool  # their reasoning may be in cold storage, where SQLite cannot look

    async def stretches(self, store: Path, before: int) -> AsyncGenerator[Stretch, None]:
        """Newest first. The last one goes down to LOWEST_ID."""
        async with open_store(store, write=False) as db:
            chunks = db.in_chunks(self._next_stretch, before)
            coming = asyncio.ensure_future(anext(chunks, None))
            try:
                while stretch := await coming:
                    coming = asyncio.ensure_future(anext(chunks, None))
                    yield stretch
            finally:
                coming.cancel()
                await asyncio.gather(coming, return_exceptions=True)

    def _next_stretch(self, conn: Connection, before: int, size: int) -> tuple[Stretch, int | None]:
        in_session = "m.session_id = :session AND" if self.session_id else ""
        parameters = {
            "session": self.session_id,
            "before": before,
            "like": self.like,
            "passes_replies": self.passes_replies,
        }
        newest = conn.one(
            f"SELECT max(m.id) FROM messages m WHERE {in_session} m.id < :before", parameters
        )
        if newest is None:
            return Stretch(LOWEST_ID, before), None

        lowest = max(newest - size + 1, LOWEST_ID)
        tests = [may_match_in_sql(f"m.{column}") for column in searched_columns(conn.features)]
        query = f"""
            SELECT json_group_array(m.id) FROM messages m
            WHERE {in_session} m.id >= :lowest AND m.id < :before
              AND ((:passes_replies AND m.role = 'assistant') OR {" OR ".join(tests)})"""
        return Stretch(lowest, before, conn.one(query, parameters | {"lowest": lowest})), lowest


def searched_columns(features: Features) -> list[str]:
    return [*INDEXED, *(name for name in features.present(PAYLOAD) if name not in INDEXED)]


def may_match_in_sql(column: str) -> str:
    """False only for plain ASCII text that is not `:like`."""
    # The length of a text counts characters, and stops at a NUL. LIKE may pass over a BLOB.
    return rf"""({column} NOTNULL AND (
        {column} LIKE :like ESCAPE '!' OR length({column}) <> length(CAST({column} AS BLOB))
        OR {column} GLOB '*\u*' OR typeof({column}) = 'blob'))"""
