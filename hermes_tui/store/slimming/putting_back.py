"""Put back what a slim took out, but never over a value that Hermes has set since."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from hermes_tui.store.changes.change import Change, Restored
from hermes_tui.store.ours.saved_sessions import SavedRecord
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.slimming import prompts
from hermes_tui.store.slimming.images import (
    has_slimmed_image,
    rows_with_slimmed_images,
    set_content,
)
from hermes_tui.store.slimming.replies import reply_ids
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection


class Missing(NamedTuple):
    """What a slim took from a session, and the store still lacks."""

    reasoning: list[int]  # row ids
    images: list[int]
    prompt: bool
    bytes: int  # without the images

    def __bool__(self) -> bool:
        return bool(self.reasoning or self.images or self.prompt)

    @property
    def rows(self) -> int:
        return len({*self.reasoning, *self.images})


def find_missing(conn: Connection, slimmed: SlimmedValues, session_id: str) -> Missing:
    reasoning = []
    prompt = {}
    size = 0
    if slimmed.is_in_use:
        for row_id in reply_ids(conn, session_id):
            missing = slimmed.missing_reasoning(conn, row_id)
            if missing:
                reasoning.append(row_id)
                size += missing.size
        if prompts.lacks_prompt(conn, session_id):
            prompt = slimmed.file.prompt(session_id)
            size += sum(cell.size for cell in prompt.values())
    images = []
    for row_id in rows_with_slimmed_images(conn, session_id):
        content = _slimmed_content(conn, row_id)
        if content and slimmed.file.has_content(content):
            images.append(row_id)
    return Missing(reasoning, images, bool(prompt), size)


def put_all_back(
    conn: Connection,
    _undo: UndoWriter,
    session_id: str,
    *,
    slimmed_store: Path | None = None,
    former_id: str | None = None,
    counts_rows: bool = True,
) -> Iterator[Change]:
    """The keywords are for a session that has just come back, whose rows were counted then.

    It may have been slimmed in another store, or under another id.
    """

    def change(changed_rows: int) -> Change:
        return Change(changed_rows) if counts_rows else Change(work=0)

    with closing(SlimmedValues(slimmed_store or conn.path)) as slimmed:
        if slimmed.is_in_use:
            for row_id in reply_ids(conn, session_id):
                yield change(_put_reasoning(conn, slimmed, row_id))
            _put_prompt(conn, slimmed, session_id, former_id)
        for row_id in rows_with_slimmed_images(conn, session_id):
            yield change(_put_images(conn, slimmed, row_id))
    yield Change(is_last=True)


def restore(conn: Connection, record: Record) -> Restored:
    """Takes back one record of a slim, on the rows that it names."""
    restored = 0
    image_rows = record.header.get("images", ())
    with closing(SlimmedValues(conn.path)) as slimmed:
        slimmed.file.sessions()  # raises if the file is gone, whatever has become of the rows
        for row_id in record.header.get("reasoning", ()):
            if _session_of(conn, row_id) == record.key:
                restored += _put_reasoning(conn, slimmed, row_id)
        for row_id in image_rows:
            restored += _put_images(conn, slimmed, row_id)
        if record.header.get("prompt"):
            _put_prompt(conn, slimmed, record.key)
        still_slim = [row_id for row_id in image_rows if _slimmed_content(conn, row_id)]
    return Restored(restored, len(still_slim), "cold storage lacks their images")


def restore_copies(
    conn: Connection, _undo: UndoWriter, records: Sequence[SavedRecord]
) -> Iterator[Change]:
    """After `restore`: the same for the copies that Hermes has made since, under other ids."""
    session_id = records[0].entry.key
    reasoning_rows: set[int] = set()
    has_lost_image_rows = False
    for record in records:
        header = record.read().header
        reasoning_rows.update(header.get("reasoning", ()))
        if "images" in header and not rows.existing(conn, header["images"]):
            has_lost_image_rows = True
    with closing(SlimmedValues(conn.path)) as slimmed:
        for row_id in reply_ids(conn, session_id):
            missing = slimmed.missing_reasoning(conn, row_id)
            if missing and missing.source.reply.row_id in reasoning_rows:
                yield Change(_put_reasoning(conn, slimmed, row_id), work=0)
            else:
                yield Change()
        if has_lost_image_rows:
            for row_id in rows_with_slimmed_images(conn, session_id):
                yield Change(_put_images(conn, slimmed, row_id), work=0)
    yield Change(is_last=True)


def _session_of(conn: Connection, row_id: int) -> str | None:
    query = "SELECT CAST(session_id AS TEXT) FROM messages WHERE id = ?"
    session_id: str | None = conn.one(query, (row_id,))
    return session_id


def _put_reasoning(conn: Connection, slimmed: SlimmedValues, row_id: int) -> int:
    """Returns the number of rows that it changed."""
    values = slimmed.reasoning(conn, row_id)
    if not values:
        return 0
    rows.update(conn, "messages", row_id, values)
    return 1


def _slimmed_content(conn: Connection, row_id: int) -> bytearray | None:
    content: bytearray | None = (rows.fetch(conn, row_id) or {}).get("content")
    return content if has_slimmed_image(content) else None


def _put_images(conn: Connection, slimmed: SlimmedValues, row_id: int) -> int:
    """On every copy in the conversation, with those that Hermes has made since the slim."""
    content = _slimmed_content(conn, row_id)
    if content is None:
        return 0
    original = slimmed.file.content(content)
    if original is None:  # it has been discarded, or Hermes has rewritten the message
        return 0
    copies = """
        WITH RECURSIVE related(id) AS (
            SELECT session_id FROM messages WHERE id = ?1
            UNION SELECT s.parent_session_id FROM related JOIN sessions s USING (id)
            UNION SELECT s.id FROM related JOIN sessions s ON s.parent_session_id = related.id)
        SELECT m.id FROM related CROSS JOIN messages m ON m.session_id = related.id
        WHERE m.content = (SELECT content FROM messages WHERE id = ?1)"""
    restored = 0
    for copy_id in conn.column(copies, (row_id,)):
        restored += set_content(conn, rows.fetch(conn, copy_id) or {}, original)
    return restored


def _put_prompt(
    conn: Connection, slimmed: SlimmedValues, session_id: str, former_id: str | None = None
) -> None:
    if prompts.lacks_prompt(conn, session_id):
        cells = slimmed.file.prompt(former_id or session_id)
        values = {name: slimmed.file.value(cell) for name, cell in cells.items()}
        prompts.set_prompt(conn, session_id, values)
