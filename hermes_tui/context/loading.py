"""Read all that is known of a conversation's calls: its rows, its counters and Hermes's log."""

import asyncio
import math
from collections.abc import AsyncIterator
from functools import partial
from itertools import chain
from pathlib import Path

from hermes_tui.context import call_log
from hermes_tui.context.call_log import LoggedCall
from hermes_tui.context.course import trace
from hermes_tui.context.exchanges import Exchange, mark_inherited
from hermes_tui.context.history import History, Item
from hermes_tui.context.measuring import MeasuredContext
from hermes_tui.context.tokens import BYTES_PER_TOKEN, content_tokens, sent_content, utf8_length
from hermes_tui.errors import ColdStorageError
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.reading import conversation
from hermes_tui.store.reading.counters import counters_of, preamble_bytes
from hermes_tui.store.reading.versions import (
    SessionVersions,
    Version,
    VersionedMessage,
    rows_of_others,
    versions_of,
)
from hermes_tui.store.session_db import Store
from hermes_tui.store.slimming.prompts import lacks_prompt
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import text_of
from hermes_tui.store.tables.lineage import conversation_of
from hermes_tui.store.tables.messages import Message, encode_cell
from hermes_tui.text import readable

_ITEMS_READ_AT_ONCE = 50


async def load_context(home: Path, store: Store, session_id: str) -> MeasuredContext:
    """Measure the whole conversation that the session is a part of."""
    session_ids = await store.read(conversation_of, session_id)
    log = await asyncio.to_thread(call_log.read_log, home, session_ids)
    return await measure_conversation(store, session_ids, log)


async def measure_conversation(
    store: Store, session_ids: list[str], log: dict[str, list[LoggedCall]]
) -> MeasuredContext:
    history = History()
    async with store.connect() as db, store.cold() as cold:
        exchanges: list[Exchange] = []
        for session_id in session_ids:
            stored = await versions_of(db, session_id)
            await _correct_sizes(db, cold, session_id, stored.messages)
            exchanges = await db.run(_add_session, history, session_id, stored, exchanges)
        counters = await db.run(counters_of, session_ids)
        preamble = await db.run(_preamble_bytes, cold, session_ids[-1])

    def measure() -> MeasuredContext:
        logged = call_log.match_calls(history.calls, log)
        return MeasuredContext(history, logged, counters, preamble / BYTES_PER_TOKEN)

    return await asyncio.to_thread(measure)


def _add_session(
    conn: Connection,
    history: History,
    session_id: str,
    stored: SessionVersions,
    parent: list[Exchange],
) -> list[Exchange]:
    """Returns what was in the context at the session's end, to be the `parent` of the next."""
    course = trace(stored.messages, partial(rows_of_others, conn, session_id))
    if parent:
        mark_inherited(parent, course.exchanges)
    history.add_session(session_id, course, stored.repeat_sizes)
    return [exchange for exchange in course.exchanges if exchange.leaves == math.inf]


async def _correct_sizes(
    db: Database, cold: SlimmedValues, session_id: str, messages: list[VersionedMessage]
) -> None:
    """Stored bytes mislead where a row holds a picture, or a slim has taken its reasoning."""
    is_slimmed = await asyncio.to_thread(_is_slimmed, cold, session_id)
    doubtful = {}
    for version in chain.from_iterable(message.versions for message in messages):
        lacks_reasoning = version.role == "assistant" and not version.reasoning_bytes
        if version.is_structured or (is_slimmed and lacks_reasoning):
            doubtful[version.row_id] = version
    async for page in conversation.pages(db, list(doubtful), cold):
        for message in page:
            _take_sizes(doubtful[message["_row_id"]], message)


def _is_slimmed(cold: SlimmedValues, session_id: str) -> bool:
    try:
        return cold.is_in_use and cold.file.has_session(session_id)
    except ColdStorageError:  # the estimates then do without what it holds
        return False


def _preamble_bytes(conn: Connection, cold: SlimmedValues, session_id: str) -> int:
    """Of the system prompt and the tools' definitions, also where a slim has moved the prompt."""
    size = preamble_bytes(conn, session_id)
    if _is_slimmed(cold, session_id) and lacks_prompt(conn, session_id):
        size += sum(cell.size for cell in cold.file.prompt(session_id).values())
    return size


def _take_sizes(version: Version, message: Message) -> None:
    if version.is_structured:
        version.text_bytes = content_tokens(sent_content(message)) * BYTES_PER_TOKEN
    reasoning = [message[column] for column in REASONING if message.get(column)]
    if reasoning and not version.reasoning_bytes:
        version.reasoning_bytes = utf8_length(str(reasoning[0]))


async def sent_texts(store: Store, items: list[Item]) -> AsyncIterator[tuple[Item, str]]:
    """Each item with its text, in which a placeholder stands for a picture."""
    async with store.cold() as cold:
        # A few at a time, so that no connection is held while a pager waits.
        for start in range(0, len(items), _ITEMS_READ_AT_ONCE):
            by_row = {item.row_id: item for item in items[start : start + _ITEMS_READ_AT_ONCE]}
            async with store.connect() as db:
                pages = [page async for page in conversation.pages(db, list(by_row), cold)]
            for message in chain.from_iterable(pages):
                yield by_row[message["_row_id"]], _text_of(sent_content(message))


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return readable(text_of(encode_cell("content", content)) or "")
