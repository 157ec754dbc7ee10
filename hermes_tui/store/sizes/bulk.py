"""Find what a slim can move."""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import REASONING, ROUTE
from hermes_tui.store.hermes.features import bytes_of, holds_image
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import LOWEST_ID
from hermes_tui.text import SLIMMED_IMAGE

# These providers refuse a request whose earlier replies lack their reasoning.
_REQUIRES_REASONING = re.compile("deepseek|kimi|moonshot|mimo|xiaomi", re.IGNORECASE)


class ImageRow(NamedTuple):
    id: int
    session_id: str
    is_live: bool
    bytes: int
    sample: tuple[int, str]  # its length and a few of its bytes, which are equal for copies


class ReasoningRows:
    """One session's rows with reasoning, in one array: a large store has a million."""

    __slots__ = ("_numbers",)

    def __init__(self) -> None:
        self._numbers = array("q")

    def add(self, row_id: int, size: int) -> None:
        self._numbers.extend((row_id, size))

    def bytes_by_id(self) -> dict[int, int]:
        return dict(zip(self._numbers[::2], self._numbers[1::2], strict=True))


class Bulk:
    def __init__(self) -> None:
        self.images: list[ImageRow] = []
        # By session.
        self.old_reasoning: dict[str, ReasoningRows] = defaultdict(ReasoningRows)
        self.live_reasoning: dict[str, ReasoningRows] = defaultdict(ReasoningRows)

    def session_ids(self) -> set[str]:
        with_images = {row.session_id for row in self.images}
        return with_images.union(self.old_reasoning, self.live_reasoning)

    async def movable_reasoning(
        self, db: Database, session_id: str, *, live: bool
    ) -> dict[int, int]:
        """Bytes by row id. With `live`, also of the live rows that the provider can do without."""
        sizes = self.old_reasoning.get(session_id, ReasoningRows()).bytes_by_id()
        if live and session_id in self.live_reasoning:
            sent = self.live_reasoning[session_id].bytes_by_id()
            required = await db.run(_required_by_provider, session_id, sent)
            sizes |= {row_id: size for row_id, size in sent.items() if row_id not in required}
        return sizes


async def find_bulk(db: Database, *, live_reasoning: bool) -> Bulk:
    bulk = Bulk()
    async for page in db.in_chunks(_next_ids, LOWEST_ID):
        for row_id, session_id, is_live, reasoning_bytes, image_bytes, sample in page:
            if reasoning_bytes and not is_live:
                bulk.old_reasoning[session_id].add(row_id, reasoning_bytes)
            elif reasoning_bytes and live_reasoning:
                bulk.live_reasoning[session_id].add(row_id, reasoning_bytes)
            if image_bytes:
                row = ImageRow(row_id, session_id, is_live, image_bytes, (image_bytes, sample))
                bulk.images.append(row)
    return bulk


def _next_ids(conn: Connection, start: int, size: int) -> tuple[list[Any], int | None]:
    """A step for `Database.in_chunks`, which skips the gaps between ids."""
    first = conn.one("SELECT min(id) FROM messages WHERE id >= ?", (start,))
    if first is None:
        return [], None
    return _bulky_rows(conn, first, first + size - 1), first + size


def _bulky_rows(conn: Connection, first: int, last: int) -> list[Any]:
    features = conn.features
    content = "CAST(m.content AS BLOB)"
    size = " + ".join(bytes_of(f"m.{column}") for column in features.present(REASONING)) or "0"
    # Where a reply has neither text nor a call, its reasoning is what Hermes shows.
    has_text = "trim(m.content, ' ' || char(9, 10, 13)) <> ''"
    may_go = f"m.role = 'assistant' AND ({has_text} OR m.tool_calls NOT IN ('', '[]'))"
    is_image = f"{holds_image('m.content')} AND NOT instr({content}, CAST(?3 AS BLOB))"
    sample = f"hex(substr({content}, length({content}) * 2 / 3, 48))"
    # The LIMIT keeps SQLite from working out each size twice.
    query = f"""
        SELECT id, session, is_live, reasoning, image, sample FROM (
            SELECT m.id, CAST(m.session_id AS TEXT) AS session, {features.live()} AS is_live,
                   CASE WHEN {may_go} THEN {size} END AS reasoning,
                   CASE WHEN {is_image} THEN length({content}) END AS image,
                   CASE WHEN m.content < char(1) THEN {sample} END AS sample
            FROM messages m WHERE m.id BETWEEN ?1 AND ?2 LIMIT -1)
        WHERE reasoning OR image"""
    return conn.all(query, (first, last, SLIMMED_IMAGE))


def _required_by_provider(conn: Connection, session_id: str, live_ids: Collection[int]) -> set[int]:
    """The live rows whose reasoning a provider wants back on a resume."""
    features = conn.features
    route_columns = ", ".join(map(features.session_column, ROUTE))
    route = conn.all(f"SELECT {route_columns} FROM sessions s WHERE s.id = ?", (session_id,))
    if _REQUIRES_REASONING.search(str(route)):
        return set(live_ids)
    query = f"""
        SELECT m.id, m.role = 'assistant' AND m.tool_calls IS NULL,
               {features.column("codex_message_items")} IS NOT NULL
        FROM messages m
        WHERE m.session_id = ? AND {features.live()} AND m.role IN ('user', 'assistant', 'tool')"""
    live_rows = conn.all(query, (session_id,))
    last_answer = max((row_id for row_id, is_answer, _ in live_rows if is_answer), default=0)
    # Codex's reasoning must come back with its message, and signed reasoning with the calls of a
    # turn that is not over.
    return {row_id for row_id, _, is_codex in live_rows if is_codex or row_id > last_answer}
