"""Reasoning that only a source has. Older stores kept a message, but not its reasoning."""

from hermes_tui.store.importing.source import Source
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, text_of
from hermes_tui.store.tables.lineage import conversation_of

# The other columns hold the same again, in a form that only the provider reads.
_READABLE = ("reasoning", "reasoning_content")


def has_more_reasoning(conn: Connection, source: Source) -> bool:
    """What a slim has moved counts as lacking, since the user can discard that."""
    for session_id in source.session_ids():
        lacking = set()
        for row in source.rows(session_id, list(source.sizes(session_id))):
            lacking |= _texts(row)
        columns = ", ".join(conn.features.present(_READABLE))
        if lacking and columns:
            query = f"SELECT {columns} FROM messages WHERE session_id = ? AND role = 'assistant'"
            for part in conversation_of(conn, session_id):
                for texts in conn.map_raw(_texts, query, (part,)):
                    lacking -= texts
        if lacking:
            return True
    return False


def _texts(row: Raw) -> set[int]:
    texts = [text_of(row.get(column)) for column in _READABLE]
    return {hash(text.strip()) for text in texts if text and text.strip()}
