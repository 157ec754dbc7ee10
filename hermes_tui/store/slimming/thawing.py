"""Put back what a slim took out, but never over a value that Hermes has set since."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from hermes_tui.store.changes.change import Change, Restored
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.ours.cold_storage import SESSION_ROW, ColdStorage, has_slimmed_image
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.slimming.moving import SHARED_PROMPT, set_content
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.text import SLIMMED_IMAGE


class Away(NamedTuple):
    """What cold storage holds of a session that the store lacks."""

    reasoning: list[int]
    images: list[int]
    prompt: bool
    bytes: int  # without the images

    def __bool__(self) -> bool:
        return bool(self.reasoning or self.images or self.prompt)


def find_away(conn: Connection, cold: ColdStorage, session_id: str) -> Away:
    reasoning, prompt, size = dict[int, None](), False, 0
    for row_id, name, cell_bytes in cold.cell_names(session_id) if cold.is_in_use else ():
        if row_id == SESSION_ROW:
            is_away = _lacks_prompt(conn, session_id)
            prompt |= is_away
        elif is_away := conn.one(
            f"SELECT {quoted(name)} IS NULL FROM messages WHERE id = ?", (row_id,)
        ):
            reasoning[row_id] = None
        size += cell_bytes * bool(is_away)
    images = "SELECT id FROM messages WHERE session_id = ? AND content < char(1) AND instr(CAST(content AS BLOB), ?)"
    return Away(
        list(reasoning), conn.column(images, (session_id, SLIMMED_IMAGE.encode())), prompt, size
    )


def restore(conn: Connection, record: Record) -> Restored:
    header = record.header
    with closing(ColdStorage(conn.path)) as cold:
        restored = sum(
            _put_reasoning(conn, cold, record.key, row_id) for row_id in header.get("reasoning", ())
        )
        restored += _put_images(conn, cold, header.get("images", ()))
        if header.get("prompt"):
            _put_prompt(conn, cold, record.key)
    return Restored(restored)


def put_all_back(conn: Connection, _undo: UndoWriter, session_id: str) -> Iterator[Change]:
    with closing(ColdStorage(conn.path)) as cold:
        away = find_away(conn, cold, session_id)
        for row_id in away.reasoning:
            yield Change(_put_reasoning(conn, cold, session_id, row_id))
        for row_id in away.images:
            yield Change(_put_images(conn, cold, [row_id]))
        if away.prompt:
            _put_prompt(conn, cold, session_id)
    yield Change(is_last=True)


def _put_reasoning(conn: Connection, cold: ColdStorage, session_id: str, row_id: int) -> int:
    row = rows.fetch(conn, row_id)
    if row is None or rows.text_of(row["session_id"]) != session_id:
        return 0
    absent = {
        name: value
        for name, value in cold.cells(session_id, row_id).items()
        if row.get(name, 0) is None
    }
    rows.update(conn, "messages", row_id, absent)
    return int(bool(absent))


def _put_images(conn: Connection, cold: ColdStorage, ids: Iterable[int]) -> int:
    """With every copy in the conversation, those that Hermes has made since the slim included."""
    copies = """
        WITH RECURSIVE related(id) AS (
            SELECT session_id FROM messages WHERE id = ?1
            UNION SELECT s.parent_session_id FROM related JOIN sessions s USING (id)
            UNION SELECT s.id FROM related JOIN sessions s ON s.parent_session_id = related.id)
        SELECT m.id FROM related CROSS JOIN messages m ON m.session_id = related.id
        WHERE m.content = (SELECT content FROM messages WHERE id = ?1)"""
    restored = 0
    for row_id in ids:
        if has_slimmed_image(slimmed := (rows.fetch(conn, row_id) or {}).get("content")):
            assert isinstance(slimmed, bytearray)
            original = cold.content(slimmed)
            for copy_id in conn.column(copies, (row_id,)):
                restored += set_content(conn, rows.fetch(conn, copy_id) or {}, original)
    return restored


def _lacks_prompt(conn: Connection, session_id: str) -> bool:
    columns = [
        column
        for column in ("system_prompt", "system_prompt_hash")
        if column in conn.features.session_columns
    ]
    return bool(
        conn.one(
            f"SELECT coalesce({', '.join(columns)}, NULL) IS NULL FROM sessions WHERE id = ?",
            [session_id],
        )
    )


def _put_prompt(conn: Connection, cold: ColdStorage, session_id: str) -> None:
    if not _lacks_prompt(conn, session_id):
        return
    cells: Raw = cold.cells(session_id, SESSION_ROW)
    if (shared := cells.pop(SHARED_PROMPT, None)) is not None:
        digest = cells["system_prompt_hash"]
        if not conn.one("SELECT 1 FROM system_prompts WHERE hash = CAST(? AS TEXT)", (digest,)):
            rows.insert(conn, "system_prompts", {"hash": digest, "prompt": shared})
    rows.update(conn, "sessions", session_id, cells)
