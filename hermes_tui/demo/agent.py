"""A stand-in for Hermes's loop: it stores what is said, prunes, compacts and logs its calls."""

import time
import uuid
from typing import Any, NamedTuple

from hermes_tui.context.calibration import CACHED_PRICE, OUTPUT_PRICE
from hermes_tui.context.entries import Describer
from hermes_tui.context.prune import REARM_KEY, Transcript
from hermes_tui.context.thresholds import Thresholds
from hermes_tui.demo.script import Message
from hermes_tui.store.session_db import Store
from hermes_tui.store.tables import transcript

MODEL = "demo/model"

_PREAMBLE_TOKENS = 3400  # the system prompt and the tools
_TOKENS_PER_ESTIMATE = 1.1
_DOLLARS_PER_TOKEN = 3e-6
_KEPT_BY_COMPACTION = 60  # messages, at least
_SUMMARY = (
    "[CONTEXT SUMMARY]: Totals are now rounded once, at the end. The refund, ledger and tax code "
    "has moved into modules of its own, under the same public names. Proration is still to do."
)


class LogLine(NamedTuple):
    time: float
    text: str


class Commit(NamedTuple):
    """Messages to add, and then a transcript to store again, as released Hermes does."""

    added: list[Message]
    transcript: list[Message]
    rearm: int | None


class Agent:
    def __init__(self, session_id: str, thresholds: Thresholds, *, is_gateway: bool) -> None:
        self.log: list[LogLine] = []
        self._session_id = session_id
        self._thresholds = thresholds
        self._is_gateway = is_gateway
        self._commits: list[Commit] = []
        self._unstored: list[Message] = []
        self._turn_began = 0.0
        self._fresh_tokens = self._cached_tokens = self._output_tokens = 0
        self._start_over([])

    def _start_over(self, messages: list[Message]) -> None:
        self._held = messages
        self._describe = Describer()
        self._live = Transcript(self._thresholds, map(self._describe, messages))
        self._cached_messages: int | None = None  # how many of those held the provider has seen

    def take_turn(self, messages: list[Message]) -> None:
        self._turn_began = messages[0]["timestamp"]
        for message in messages:
            entry = self._describe(message)
            if entry.role == "assistant":
                self._call(message["timestamp"], entry.tokens)
            message = message | {"message_uid": uuid.uuid4().hex}  # its copies keep this
            self._held.append(message)
            self._unstored.append(message)
            self._live.append(entry)
            if entry.role == "tool":
                self._prune_if_due(message["timestamp"] + 1)

    def _prompt_tokens(self, messages: int | None = None) -> int:
        estimate = sum(entry.tokens for entry in self._live.entries[:messages])
        return _PREAMBLE_TOKENS + round(estimate * _TOKENS_PER_ESTIMATE)

    def _call(self, answered: float, output: int) -> None:
        tokens = self._prompt_tokens()
        moment = answered - 0.05
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
        text = (
            f"{stamp},{int(moment % 1 * 1000):03} INFO [{self._session_id}] "
            f"agent.conversation_loop: API call #{len(self.log) + 1}: model={MODEL} provider=demo "
            f"in={tokens} out={output} total={tokens + output} latency=4.2s"
        )
        cached = 0
        if self._cached_messages is not None:
            cached = self._prompt_tokens(self._cached_messages)
            text += f" cache={cached}/{tokens} ({cached / tokens:.0%})"
        self.log.append(LogLine(moment, f"{text}\n"))
        self._cached_messages = len(self._held)
        self._fresh_tokens += tokens - cached
        self._cached_tokens += cached
        self._output_tokens += output

    def _prune_if_due(self, now: float) -> None:
        prune = self._live.due_prune(self._prompt_tokens())
        if prune is None:
            return
        self._live.apply(prune)
        for position, form in prune.forms.items():
            self._held[position] = form.applied_to(self._held[position])
        self._cached_messages = min(self._cached_messages or 0, *prune.forms)
        if self._is_gateway:
            self._stamp_earlier_replies(now)
        self._commit(prune.rearm)

    def _stamp_earlier_replies(self, now: float) -> None:
        """The gateway drops their timestamps, so a commit gives them its own time."""
        for position, message in enumerate(self._held):
            if message["role"] != "user" and message["timestamp"] < self._turn_began:
                self._held[position] = message | {"timestamp": now + position / 1e6}

    def compact(self) -> None:
        """Between two turns."""
        older = self._held[:-_KEPT_BY_COMPACTION]
        start = max(at for at, message in enumerate(older) if message["role"] == "user")
        now = self._held[-1]["timestamp"] + 20
        summary = {"role": "assistant", "content": _SUMMARY, "timestamp": now}
        self._start_over([summary | {"message_uid": uuid.uuid4().hex}, *self._held[start:]])
        self._cached_messages = 0
        self._commit(None)

    def _commit(self, rearm: int | None) -> None:
        self._commits.append(Commit(self._unstored, list(self._held), rearm))
        self._unstored = []

    def counters(self) -> dict[str, Any]:
        """Columns of the session's row."""
        priced_tokens = (
            self._fresh_tokens
            + self._cached_tokens * CACHED_PRICE
            + self._output_tokens * OUTPUT_PRICE
        )
        return {
            "api_call_count": len(self.log),
            "input_tokens": self._fresh_tokens,
            "cache_read_tokens": self._cached_tokens,
            "output_tokens": self._output_tokens,
            "estimated_cost_usd": priced_tokens * _DOLLARS_PER_TOKEN,
        }

    async def save(self, store: Store, *, undo_last_turn: bool) -> None:
        for commit in self._commits:
            await store.write(transcript.append, self._session_id, commit.added)
            patch = {REARM_KEY: commit.rearm}
            await store.archive_and_compact(self._session_id, commit.transcript, patch)
        row_ids = await store.write(transcript.append, self._session_id, self._unstored)
        if undo_last_turn:
            requests = [at for at, each in enumerate(self._unstored) if each["role"] == "user"]
            await store.write(transcript.rewind, self._session_id, row_ids[requests[-1]])
