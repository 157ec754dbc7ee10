"""Find what a slim can move."""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from hermes_tui.store.hermes.features import bytes_of, holds_image
from hermes_tui.store.sizes.scan import LOWEST_ID, id_range
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.text import SLIMMED_IMAGE

# Not codex_message_items, which can be the only visible reply.
REASONING = ("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items")
_REQUIRES_REASONING = re.compile("deepseek|kimi|moonshot|mimo|xiaomi", re.IGNORECASE)


class ImageRow(NamedTuple):
    id: int
    session_id: str
    is_live: bool
    bytes: int
    sample: tuple[int, str]  # equal for copies


class ReasoningRows:
    """Of one session, in one array: a large store has a million."""

    __slots__ = ("_numbers",)

    def __init__(self) -> None:
        self._numbers = array("q")

    def add(self, row_id: int, size: int) -> None:
        self._numbers.extend((row_id, size))

    def bytes_by_id(self) -> dict[int, int]:
        return dict(zip(self._numbers[::2], self._numbers[1::2], strict=True))


@dataclass
class Bulk:
    images: list[ImageRow] = field(default_factory=list)
    # By session.
    old_reasoning: dict[str, ReasoningRows] = field(
        default_factory=lambda: defaultdict(ReasoningRows)
    )
    live_reasoning: dict[str, ReasoningRows] = field(
        default_factory=lambda: defaultdict(ReasoningRows)
    )

    async def movable_reasoning(
        self, db: Database, session_id: str, *, live: bool
    ) -> dict[int, int]:
        """Bytes by row id. With `live`, also of the live rows that the session's provider can do without."""
        sizes = self.old_reasoning.get(session_id, ReasoningRows()).bytes_by_id()
        if live and session_id in self.live_reasoning:
            sent = self.live_reasoning[session_id].bytes_by_id()
            required = await db.run(required_by_provider, session_id, sent)
            sizes |= {row_id: size for row_id, size in sent.items() if row_id not in required}
        return sizes


async def find_bulk(db: Database, *, live_reasoning: bool) -> Bulk:
    bulk = Bulk()
    async for found in db.in_chunks(partial(id_range, read=_bulky_rows), LOWEST_ID):
        for row_id, session_id, is_live, reasoning, image, sample in found:
            if reasoning and (live_reasoning or not is_live):
                (bulk.live_reasoning if is_live else bulk.old_reasoning)[session_id].add(
                    row_id, reasoning
                )
            if image:
                bulk.images.append(ImageRow(row_id, session_id, is_live, image, (image, sample)))
    return bulk


def _bulky_rows(conn: Connection, first: int, last: int) -> list[Any]:
    features, content = conn.features, "CAST(m.content AS BLOB)"
    size = " + ".join(bytes_of(f"m.{column}") for column in features.present(REASONING)) or "0"
    # Where a reply has neither text nor a call, its reasoning is what Hermes shows.
    says_something = (
        "(trim(m.content, ' ' || char(9, 10, 13)) <> '' OR m.tool_calls NOT IN ('', '[]'))"
    )
    is_image = f"{holds_image('m.content')} AND NOT instr({content}, CAST(?3 AS BLOB))"
    sample = f"hex(substr({content}, length({content}) * 2 / 3, 48))"
    return conn.all(
        f"""SELECT id, session, is_live, reasoning, image, sample FROM (
                SELECT m.id, CAST(m.session_id AS TEXT) AS session, {features.live()} AS is_live,
                       CASE WHEN m.role = 'assistant' AND {says_something} THEN {size} END AS reasoning,
                       CASE WHEN {is_image} THEN length({content}) END AS image,
                       CASE WHEN m.content < char(1) THEN {sample} END AS sample
                FROM messages m WHERE m.id BETWEEN ?1 AND ?2 LIMIT -1)
            WHERE reasoning OR image""",
        (first, last, SLIMMED_IMAGE),
    )


def required_by_provider(conn: Connection, session_id: str, live_ids: Collection[int]) -> set[int]:
    """The live rows whose reasoning a provider wants back on a resume."""
    features = conn.features
    route = [
        column
        for column in ("model", "billing_provider", "billing_base_url")
        if column in features.session_columns
    ]
    if _REQUIRES_REASONING.search(
        str(conn.all(f"SELECT {', '.join(route) or 0} FROM sessions WHERE id = ?", [session_id]))
    ):
        return set(live_ids)
    rows = conn.all(
        f"""SELECT m.id, m.role, m.tool_calls IS NULL, {features.column("codex_message_items")} IS NOT NULL
            FROM messages m WHERE m.session_id = ? AND {features.live()} AND m.role IN ('user', 'assistant', 'tool')
            ORDER BY +m.id""",
        (session_id,),
    )
    # Signed reasoning must come back with the calls of a turn that is not over, and Codex's with its message.
    last_answer = max(
        (row_id for row_id, role, is_plain, _ in rows if role == "assistant" and is_plain),
        default=0,
    )
    return {row_id for row_id, _, _, is_paired in rows if is_paired or row_id > last_answer}
