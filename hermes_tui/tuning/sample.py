"""The user's own conversations, made ready to be replayed."""

import asyncio
import heapq
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hermes_tui.context import call_log
from hermes_tui.context.calibration import CACHED_PRICE, OUTPUT_PRICE, Basis
from hermes_tui.context.entries import Describer, Entry
from hermes_tui.context.history import History
from hermes_tui.context.loading import measure_conversation
from hermes_tui.context.measuring import MeasuredContext
from hermes_tui.context.replay import Recording, ReplayedCall, record
from hermes_tui.progress import Progress
from hermes_tui.store.reading import conversation
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.marks import read_marks
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.lineage import conversation_of
from hermes_tui.store.tables.sessions import Session

SESSIONS_REPLAYED = 8
MESSAGES_REPLAYED = 2000  # of each conversation


class Conversation(NamedTuple):
    session: Session
    recording: Recording
    real_calls: list[ReplayedCall]  # what happened, over the same calls
    basis: Basis
    has_cache: bool


@dataclass(frozen=True)
class Sample:
    conversations: list[Conversation]
    has_prune: bool  # whether the Hermes of this store has one
    prunes_in_place: bool

    @property
    def is_priced(self) -> bool:
        """Whether Hermes has a cost for every conversation that has a call."""
        called = [each for each in self.conversations if each.real_calls]
        return all(each.recording.dollars_per_token for each in called)

    @classmethod
    async def load(
        cls, home: Path, store: Store, progress: Progress, names: tuple[str, ...] = ()
    ) -> "Sample":
        """The named sessions, or else the longest, which are the ones that a prune acts on."""
        chosen = await store.find(names) or await _longest_sessions(store)
        chains: dict[tuple[str, ...], Session] = {}
        for session in chosen:
            chains.setdefault(tuple(await store.read(conversation_of, session.id)), session)
        progress.begin("Reading sessions", len(chains))
        all_ids = [session_id for chain in chains for session_id in chain]
        log = await asyncio.to_thread(call_log.read_log, home, all_ids)
        conversations = []
        for chain, session in chains.items():
            lines = {session_id: log[session_id] for session_id in chain}
            context = await measure_conversation(store, list(chain), lines)
            parts = await store.read(sessions.by_id, chain)
            dollars = sum(part.cost or 0 for part in parts.values())
            conversations.append(await _conversation(store, session, context, dollars))
            progress.done += 1
        features = await store.features()
        return cls(conversations, features.has_proactive_prune, features.prunes_in_place)


async def _longest_sessions(store: Store) -> list[Session]:
    async with store.connect() as db:
        rows = {marked.session_id: marked.rows async for marked in read_marks(db)}
        longest = heapq.nlargest(SESSIONS_REPLAYED, rows, key=rows.__getitem__)
        by_id = await db.run(sessions.by_id, longest)
    return [by_id[session_id] for session_id in longest if session_id in by_id]


async def _conversation(
    store: Store, session: Session, context: MeasuredContext, dollars: float
) -> Conversation:
    calls = _calls_to_replay(context.history)
    entries = await _read_entries(store, context.history, calls)
    recording = await asyncio.to_thread(
        record, context, entries, calls, _dollars_per_token(context, dollars)
    )
    after_prunes = {receipt.call for receipt in context.prunes}
    real_calls = [
        ReplayedCall(call.tokens, number in after_prunes)
        for number, call in enumerate(context.calls[:calls])
    ]
    has_cache = any(call.cached_tokens for call in context.calls)
    return Conversation(session, recording, real_calls, context.scale.basis, has_cache)


def _calls_to_replay(history: History) -> int:
    first_calls = sorted(item.first_call for item in history.items if item.replaces is None)
    if len(first_calls) <= MESSAGES_REPLAYED:
        return len(history.calls)
    return first_calls[MESSAGES_REPLAYED]


async def _read_entries(store: Store, history: History, calls: int) -> dict[int, Entry]:
    row_ids = [item.row_id for item in history.items if item.first_call < calls]
    describe = Describer()
    entries: dict[int, Entry] = {}
    async with store.connect() as db, store.cold() as cold:
        async for page in conversation.pages(db, row_ids, cold):
            described = ((message["_row_id"], describe(message)) for message in page)
            await asyncio.to_thread(entries.update, described)
    return entries


def _dollars_per_token(context: MeasuredContext, dollars: float) -> float:
    """The price of a fresh input token, worked out from what the conversation cost."""
    counters = context.counters
    tokens = (
        counters.fresh_tokens
        + counters.cache_write_tokens * context.fresh_price
        + counters.cache_read_tokens * CACHED_PRICE
        + counters.output_tokens * OUTPUT_PRICE
    )
    return dollars / tokens if tokens else 0.0
