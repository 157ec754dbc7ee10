"""A session as it was spoken: each message once, in order, with pruned results in full."""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.copies.facts import Kind
from hermes_tui.store.hermes.features import State, bytes_of
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables import lineage
from hermes_tui.store.tables.messages import Message, call_ids, decode

_PAGE_BYTES = 2_000_000
_PAGE_SECONDS = 0.05
LONGEST_STUB = 400  # bytes
_TEXT_SIZE = f"{bytes_of('m.content')} + {bytes_of('m.tool_calls')}"


async def pages(
    db: Database, ids: Sequence[int], cold: SlimmedValues | None = None
) -> AsyncIterator[list[Message]]:
    """Messages, a few MB at a time. A row that has been deleted meanwhile is left out.

    With `cold`, they are as they were before any slim.
    """
    position = 0
    while position < len(ids):
        page, position = await db.run(_page, ids, position, cold)
        yield page


def _page(
    conn: Connection, ids: Sequence[int], position: int, cold: SlimmedValues | None
) -> tuple[list[Message], int]:
    page = []
    size = 0
    deadline = time.monotonic() + _PAGE_SECONDS
    while position < len(ids) and size < _PAGE_BYTES and time.monotonic() < deadline:
        raw = rows.fetch(conn, ids[position])
        position += 1
        if raw is None:
            continue
        if cold is not None:
            raw = cold.whole(conn, raw)
        size += rows.size_of(raw)
        page.append(decode(raw))
    return page, position


class _Purpose(NamedTuple):
    """What a prune leaves as it is."""

    role: str
    answers: str | None  # the id of a call
    calls: tuple[str, ...]


class _Version(NamedTuple):
    """One form of a message: in full, or as a prune has shortened it."""

    id: int
    purpose: _Purpose
    size: int
    opens_with_bracket: bool  # as Hermes's stubs do
    model_only: bool

    def is_stub_of(self, full: "_Version") -> bool:
        """Whether this is what a prune made of `full`, given that the two share a timestamp."""
        if self.purpose != full.purpose or self.purpose.role == "user" or self.size >= full.size:
            return False
        if full.model_only or self.purpose.calls:
            return True
        if self.purpose.answers is None:
            return False
        return self.opens_with_bracket or self.size < min(LONGEST_STUB, full.size / 2)

    def is_twin_of(self, other: "_Version") -> bool:
        """Whether an in-place prune stored this beside an older copy of the same text."""
        return self.size == other.size and self.model_only and not other.model_only


def _version(conn: Connection, row_id: int) -> _Version | None:
    query = f"""
        SELECT m.role, m.tool_call_id, m.tool_calls, {_TEXT_SIZE},
               substr(CAST(m.content AS BLOB), 1, 1) IN (x'5b', x'00'), {conn.features.model_only()}
        FROM messages m WHERE m.id = ?"""
    for role, call_id, calls, size, bracket, model_only in conn.all(query, (row_id,)):
        purpose = _Purpose(role, call_id, call_ids(calls))
        return _Version(row_id, purpose, size, bool(bracket), bool(model_only))
    return None


def original_of(conn: Connection, row_id: int, copy_map: CopyMap | None) -> int | None:
    """The row with the full text that this stub replaced. It may be earlier in the chain."""
    stub = _version(conn, row_id)
    if stub is None:
        return None
    session_id = conn.one("SELECT session_id FROM messages WHERE id = ?", (row_id,))
    first_id = copy_map.originals.get(row_id, row_id) if copy_map else row_id
    largest = f"""
        SELECT m.id FROM messages own CROSS JOIN messages m {conn.features.by_time}
        WHERE own.id = ? AND m.session_id = ? AND m.timestamp = own.timestamp
          AND m.role = own.role AND m.tool_call_id IS own.tool_call_id
        ORDER BY {_TEXT_SIZE} DESC, {conn.features.model_only()} DESC, m.id
        LIMIT 1"""
    for part in (session_id, *lineage.earlier_parts_of(conn, session_id)):
        full = _version(conn, conn.one(largest, (first_id, part)))
        if full and stub.is_stub_of(full):
            return full.id
    return None


async def conversation_ids(db: Database, session_id: str) -> list[int]:
    """For each message that was not undone, the row that has it in full."""
    copy_map = await map_copies(db, session_id)
    return [message.row_id for message in await db.run(messages_in_full, copy_map)]


class InFull(NamedTuple):
    row_id: int
    first_id: int  # the lowest id among its rows that are not undone
    is_result: bool
    is_pruned: bool


def messages_in_full(conn: Connection, copy_map: CopyMap) -> list[InFull]:
    """In the order in which they were said."""
    continues_another = bool(lineage.earlier_parts_of(conn, copy_map.session_id))
    messages: dict[int, InFull] = {}  # by row id, in the order of their timestamps
    for moment in copy_map.moments():
        shown = copy_map.shown(at for at in moment if copy_map.states[at] != State.WITHDRAWN)
        fuller = {}
        if len(shown) > 1:
            fuller = _fuller_versions(conn, [copy_map.ids[at] for at in shown.values()])
        for first_id, at in shown.items():
            own_id = copy_map.ids[at]
            row_id = fuller.get(own_id, own_id)
            if continues_another and copy_map.kinds[at] == Kind.TOOL and len(shown) == 1:
                row_id = original_of(conn, row_id, copy_map) or row_id
            is_pruned = row_id != own_id
            if row_id in messages:
                first_id = min(first_id, messages[row_id].first_id)
                is_pruned = is_pruned or messages[row_id].is_pruned
            is_result = copy_map.kinds[at] in (Kind.TOOL, Kind.TODO)
            messages[row_id] = InFull(row_id, first_id, is_result, is_pruned)
    return _in_spoken_order(conn, list(messages.values()))


def _fuller_versions(conn: Connection, ids: list[int]) -> dict[int, int]:
    """Of rows that share a timestamp, those that another row shows better, with that row."""
    versions = list(filter(None, (_version(conn, row_id) for row_id in ids)))
    fullest = {}
    for version in sorted(versions, key=lambda version: (version.size, -version.id)):
        fullest[version.purpose] = version
    fuller = {}
    for version in versions:
        full = fullest[version.purpose]
        if version.is_stub_of(full) or version.is_twin_of(full):
            fuller[version.id] = full.id
    return fuller


def _in_spoken_order(conn: Connection, by_time: list[InFull]) -> list[InFull]:
    """By first id, except that a pruned result stays under its call.

    An in-place prune keeps the full text in a new row at the end. Once a compaction has carried
    the stub away, that row has the lowest id of its message, though it is far from the call.
    """
    by_id = sorted(by_time, key=lambda message: message.first_id)
    if by_id == by_time:
        return by_id
    speaker_above = _speakers_before(by_id)
    speaker_before = _speakers_before(by_time)
    speaker_after = _speakers_before(reversed(by_time))  # it may share the result's timestamp

    def place(message: InFull) -> tuple[int, int]:
        row_id = message.row_id
        if message.is_result and message.is_pruned:
            for speaker in (speaker_before[row_id], speaker_after[row_id]):
                if speaker is None:
                    continue
                if speaker is speaker_above[row_id]:
                    break
                number = _number_of_call(conn, speaker.row_id, row_id)
                if number is not None:
                    return speaker.first_id, number
        return message.first_id, 0

    return sorted(by_id, key=place)


def _speakers_before(messages: Iterable[InFull]) -> dict[int, InFull | None]:
    """For each result, by its row id, the last message before it that is no result."""
    speakers: dict[int, InFull | None] = {}
    speaker = None
    for message in messages:
        if message.is_result:
            speakers[message.row_id] = speaker
        else:
            speaker = message
    return speakers


def _number_of_call(conn: Connection, caller_id: int, result_id: int) -> int | None:
    """Which of the caller's calls the result answers, counted from 1."""
    calls = call_ids(conn.one("SELECT tool_calls FROM messages WHERE id = ?", (caller_id,)))
    answers = conn.one("SELECT tool_call_id FROM messages WHERE id = ?", (result_id,))
    (call_id,) = call_ids([{"id": answers}])
    if call_id not in calls:
        return None
    return calls.index(call_id) + 1
