"""Copy bulk to cold storage, and then take out of the store only what cold storage holds."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.store.changes.change import Change, Counts
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.ours.cold_storage import Cell, ColdReply, ColdStorage, Place, Reply
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, UndoWriter
from hermes_tui.store.slimming import prompts
from hermes_tui.store.slimming.images import set_content, without_images
from hermes_tui.store.slimming.replies import places_in, read_reply
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally
from hermes_tui.store.tables import sessions

KIND = "slimmed"


@dataclass
class SlimCounts(Counts):
    moved_bytes: int = 0
    cold_bytes: int = 0
    prompts: int = 0


class Slimming(NamedTuple):
    """What goes from one session."""

    session_id: str
    reasoning: Sequence[int] = ()  # row ids
    # For each message, the rows that are copies of it, in all parts of the conversation.
    images: Sequence[Sequence[int]] = ()
    prompt: bool = False
    may_be_live: bool = False


def copy_out(conn: Connection, cold: ColdStorage, slimming: Slimming) -> Iterator[int]:
    """Only reads the store. It yields its progress, in rows."""
    if slimming.reasoning:
        places = places_in(conn, slimming.session_id)
        newest_row = sessions.newest_row_id(conn)
        for row_id in slimming.reasoning:
            _copy_reasoning(conn, cold, row_id, places.get(row_id, Place()), newest_row)
            yield 1
    for copies in slimming.images:
        previous = None
        for row in _fetch_all(conn, copies):
            session_id = rows.text_of(row["session_id"]) or ""
            if (session_id, row["content"]) != previous:
                previous = (session_id, row["content"])
                slimmed = without_images(row["content"])
                if slimmed:
                    cold.put_content(session_id, slimmed, row["content"])
            yield 1
    if slimming.prompt:
        prompt = prompts.prompt_of(conn, slimming.session_id)
        if prompt:
            cold.put_prompt(slimming.session_id, prompt)
        yield 1


def _copy_reasoning(
    conn: Connection, cold: ColdStorage, row_id: int, place: Place, newest_row: int
) -> None:
    stored = read_reply(conn, row_id)
    values = _reasoning_of(rows.fetch(conn, row_id) or {})
    if stored is None or not values:
        return
    cells = {column: cold.put_value(value) for column, value in values.items()}
    earlier = _cold_reply(cold, stored.reply)
    if earlier:
        # The copies that Hermes has made since that slim may still depend on it.
        cells = earlier.reasoning | cells
        newest_row = earlier.newest_row
    cold.put_reply(ColdReply(stored.reply, place, newest_row, cells))


def _cold_reply(cold: ColdStorage, reply: Reply) -> ColdReply | None:
    for candidate in cold.replies(
        reply.text_digest, session_id=reply.session_id, row_id=reply.row_id
    ):
        if candidate.reply.timestamp == reply.timestamp:
            return candidate
    return None


def _reasoning_of(row: Raw) -> Raw:
    values = {}
    for column in REASONING:
        value = row.get(column)
        if value and isinstance(value, bytes | bytearray):
            values[column] = value
    return values


def _fetch_all(conn: Connection, ids: Sequence[int]) -> Iterator[Raw]:
    for row_id in ids:
        row = rows.fetch(conn, row_id)
        if row is not None:
            yield row


def take_out(conn: Connection, undo: UndoWriter, slimming: Slimming) -> Iterator[Change]:
    with closing(ColdStorage(conn.path)) as cold:
        yield from _take_reasoning(conn, undo, cold, slimming)
        for copies in slimming.images:
            yield _take_images(conn, undo, cold, slimming.session_id, copies)
        if slimming.prompt:
            yield _take_prompt(conn, undo, cold, slimming.session_id)


def _take_reasoning(
    conn: Connection, undo: UndoWriter, cold: ColdStorage, slimming: Slimming
) -> Iterator[Change]:
    taken: list[int] = []
    size = 0
    for row_id in slimming.reasoning:
        row = rows.fetch(conn, row_id) or {}
        values = _reasoning_of(row)
        may_go = slimming.may_be_live or row.get("active") == 0
        if values and may_go and _holds_reasoning(conn, cold, row_id, values):
            rows.update(conn, "messages", row_id, dict.fromkeys(values))
            taken.append(row_id)
            size += rows.size_of(values)
        is_full = len(taken) >= RECORD_ROWS or size >= RECORD_BYTES
        if taken and (is_full or row_id == slimming.reasoning[-1]):
            undo.add(KIND, slimming.session_id, Tally(len(taken), size), {"reasoning": taken}, [])
            yield Change(len(taken), SlimCounts(moved_bytes=size))
            taken = []
            size = 0


def _holds_reasoning(conn: Connection, cold: ColdStorage, row_id: int, values: Raw) -> bool:
    stored = read_reply(conn, row_id)
    held = stored and _cold_reply(cold, stored.reply)
    if not held:
        return False
    return all(held.reasoning.get(column) == Cell.of(value) for column, value in values.items())


def _take_images(
    conn: Connection, undo: UndoWriter, cold: ColdStorage, session_id: str, copies: Sequence[int]
) -> Change:
    """All copies in one transaction: history would show copies that differ as two messages."""
    changed = []
    size = 0
    original = slimmed = None
    for row in _fetch_all(conn, copies):
        if row["content"] != original:
            original = row["content"]
            slimmed = without_images(original)
            if slimmed and not cold.holds_content(slimmed, original):
                slimmed = None
        if slimmed and set_content(conn, row, slimmed):
            changed.append(row["id"])
            size += len(row["content"]) - len(slimmed)
    if changed:
        undo.add(KIND, session_id, Tally(len(changed), size), {"images": changed}, [])
    return Change(len(changed), SlimCounts(moved_bytes=size), work=len(copies))


def _take_prompt(conn: Connection, undo: UndoWriter, cold: ColdStorage, session_id: str) -> Change:
    values = prompts.prompt_of(conn, session_id)
    cells = {name: Cell.of(value) for name, value in values.items()}
    if not values or cold.prompt(session_id) != cells:
        return Change(work=1)
    freed = prompts.remove_prompt(conn, session_id, values)
    undo.add(KIND, session_id, Tally(0, rows.size_of(values)), {"prompt": True}, [])
    return Change(counts=SlimCounts(prompts=1, moved_bytes=freed), work=1)


def drop_unused_prompts(conn: Connection, _undo: UndoWriter) -> Iterator[Change]:
    for size in prompts.delete_unused_prompts(conn):
        yield Change(counts=SlimCounts(moved_bytes=size))
