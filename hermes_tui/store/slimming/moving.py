"""Copy bulk to cold storage, and then take it out of the store. Only what cold storage holds is ever taken out."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from hermes_tui.store.changes.change import Change, Counts
from hermes_tui.store.ours.cold_storage import SESSION_ROW, ColdStorage
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, UndoWriter
from hermes_tui.store.slimming.bulk import REASONING
from hermes_tui.store.slimming.images import without_images
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, Tally, listed
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.messages import display_identity

KIND = "slimmed"
SHARED_PROMPT = "shared_prompt"  # the name of a cell that holds a row of system_prompts


@dataclass
class SlimCounts(Counts):
    moved_bytes: int = 0
    cold_bytes: int = 0
    prompts: int = 0


class Slimming(NamedTuple):
    """What goes from one session."""

    session_id: str
    reasoning: Sequence[int] = ()
    images: Sequence[
        Sequence[int]
    ] = ()  # the copies of each message, in all parts of the conversation
    prompt: bool = False
    may_be_live: bool = False


def _reasoning_of(row: Raw) -> Raw:
    return {
        column: row[column]
        for column in REASONING
        if isinstance(row.get(column), bytes | bytearray) and row[column]
    }


def _prompt_of(conn: Connection, session_id: str) -> Raw:
    is_shared = "system_prompt_hash" in conn.features.session_columns
    shared = f", (SELECT prompt FROM system_prompts WHERE hash = system_prompt_hash) AS {SHARED_PROMPT}, system_prompt_hash"
    found = conn.raw(
        f"SELECT system_prompt{shared * is_shared} FROM sessions WHERE id = ?", (session_id,)
    )
    cells = {
        name: value
        for row in found
        for name, value in row.items()
        if isinstance(value, bytes | bytearray)
    }
    return (
        cells
        if SHARED_PROMPT in cells
        else {name: cells[name] for name in cells.keys() & {"system_prompt"}}
    )


def copy_out(conn: Connection, cold: ColdStorage, slimming: Slimming) -> Iterator[int]:
    """Only reads the store. It yields the number of rows that it has dealt with since it last did."""
    session_id = slimming.session_id
    for row_id in slimming.reasoning:
        for column, value in _reasoning_of(rows.fetch(conn, row_id) or {}).items():
            cold.put_cell(session_id, row_id, column, value)
        yield 1
    for copies in slimming.images:
        stored = None
        for row in filter(None, (rows.fetch(conn, row_id) for row_id in copies)):
            if row["content"] != stored and (slimmed := without_images(row["content"])):
                cold.put_content(slimmed, stored := row["content"])
            yield 1
    for name, value in _prompt_of(conn, session_id).items() if slimming.prompt else ():
        cold.put_cell(session_id, SESSION_ROW, name, value)
    yield slimming.prompt


def take_out(conn: Connection, undo: UndoWriter, slimming: Slimming) -> Iterator[Change]:
    with closing(ColdStorage(conn.path)) as cold:
        yield from _take_reasoning(conn, undo, cold, slimming)
        for copies in slimming.images:
            yield _take_images(conn, undo, cold, slimming, copies)
        if slimming.prompt:
            yield _take_prompt(conn, undo, cold, slimming.session_id)


def _take_reasoning(
    conn: Connection, undo: UndoWriter, cold: ColdStorage, slimming: Slimming
) -> Iterator[Change]:
    taken, size = list[int](), 0
    for row_id in slimming.reasoning:
        row = rows.fetch(conn, row_id) or {}
        cells = _reasoning_of(row) if slimming.may_be_live or row.get("active") == 0 else {}
        if cells and all(
            cold.holds_cell(slimming.session_id, row_id, *cell) for cell in cells.items()
        ):
            rows.update(conn, "messages", row_id, dict.fromkeys(cells))
            taken.append(row_id)
            size += rows.size_of(cells)
        if taken and (
            len(taken) >= RECORD_ROWS or size >= RECORD_BYTES or row_id == slimming.reasoning[-1]
        ):
            undo.add(KIND, slimming.session_id, Tally(len(taken), size), {"reasoning": taken}, [])
            yield Change(len(taken), SlimCounts(moved_bytes=size))
            taken, size = [], 0


def _take_images(
    conn: Connection, undo: UndoWriter, cold: ColdStorage, slimming: Slimming, copies: Sequence[int]
) -> Change:
    """All copies in one transaction. Content is part of what makes them one message, so history would double it."""
    changed, size = dict[str, list[int]](), 0
    original = slimmed = None
    for row in filter(None, (rows.fetch(conn, row_id) for row_id in copies)):
        if row["content"] != original:
            original, slimmed = row["content"], without_images(row["content"])
            slimmed = slimmed if slimmed and cold.holds_content(slimmed, row["content"]) else None
        if slimmed and set_content(conn, row, slimmed):
            changed.setdefault(rows.text_of(row["session_id"]) or "", []).append(row["id"])
            size += len(row["content"]) - len(slimmed)
    if count := sum(map(len, changed.values())):
        header = {"images": [row_id for ids in changed.values() for row_id in ids]}
        undo.add(KIND, slimming.session_id, Tally(count, size), header, [])
    return Change(count, SlimCounts(moved_bytes=size), work=len(copies))


def set_content(conn: Connection, row: Raw, content: bytearray) -> bool:
    """In its own place in history. Returns False where only Hermes can work out what that needs."""
    identity = display_identity(conn.features, row | {"content": content})
    if row.get("display_identity") is None:
        identity = None
    elif identity is None and len(content) < len(row["content"]):
        return False
    row_edits.overwrite(conn, row["id"], {"content": content}, identity, row.get("display_order"))
    return True


def _take_prompt(conn: Connection, undo: UndoWriter, cold: ColdStorage, session_id: str) -> Change:
    cells = _prompt_of(conn, session_id)
    if not cells or not all(
        cold.holds_cell(session_id, SESSION_ROW, *cell) for cell in cells.items()
    ):
        return Change(work=1)
    rows.update(conn, "sessions", session_id, dict.fromkeys(cells.keys() - {SHARED_PROMPT}))
    undo.add(KIND, session_id, Tally(0, rows.size_of(cells)), {"prompt": True}, [])
    return Change(
        counts=SlimCounts(prompts=1, moved_bytes=len(cells.get("system_prompt", b""))), work=1
    )


def unused_prompts(conn: Connection) -> list[str]:
    """Shared prompts that no session refers to. Hermes collects these as well."""
    references = [
        column
        for column in ("system_prompt_hash", "tool_names")
        if column in conn.features.session_columns
    ]
    if "system_prompts" not in conn.features.schema or not references:
        return []
    return conn.column(
        " EXCEPT ".join(
            ["SELECT hash FROM system_prompts", *(f"SELECT {c} FROM sessions" for c in references)]
        )
    )


def drop_unused_prompts(conn: Connection, _undo: UndoWriter) -> Iterator[Change]:
    while batch := unused_prompts(conn)[:200]:
        chosen = (listed(batch),)
        size = conn.one(
            f"SELECT total(length(CAST(prompt AS BLOB))) FROM system_prompts WHERE hash {IN_LIST}",
            chosen,
        )
        if not conn.execute(f"DELETE FROM system_prompts WHERE hash {IN_LIST}", chosen).rowcount:
            return
        yield Change(counts=SlimCounts(moved_bytes=int(size)))
