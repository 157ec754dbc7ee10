"""The turn around a hit, read without mapping the session's copies."""

from contextlib import closing
from typing import NamedTuple

from hermes_tui.store.reading import browse
from hermes_tui.store.reading.query import text_of
from hermes_tui.store.reading.search import Hit
from hermes_tui.store.reading.tool_calls import calls_in
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.sessions import opening_words
from hermes_tui.text import around_summary


class Turn(NamedTuple):
    question: str  # its first words; none if the hit is the question
    speaker: str  # the role of the hit's row, or the name of its tool
    texts: list[str]  # all that the row says


def turn_around(conn: Connection, hit: Hit) -> Turn:
    if hit.row_id is None:
        return Turn("", hit.role, [])
    texts = []
    for cell in browse.body(conn, hit.row_id):
        if cell.column == "tool_calls":
            for call in calls_in(cell.data):
                texts.append(f"{call.name}: {call.command or text_of([call.arguments.encode()])}")
        else:
            texts.append(text_of([cell.data]))
    tool = conn.one("SELECT CAST(tool_name AS TEXT) FROM messages WHERE id = ?", (hit.row_id,))
    question = "" if hit.role == "user" else _question_before(conn, hit)
    return Turn(question, tool or hit.role, texts)


def _question_before(conn: Connection, hit: Hit) -> str:
    """By time, since a prune stores copies of earlier requests under later ids."""
    query = f"""
        SELECT substr(CAST(m.content AS BLOB), 1, 1200) FROM messages m {conn.features.by_time}
        WHERE m.session_id = ?1 AND m.timestamp <= ?2 AND (m.timestamp < ?2 OR m.id < ?3)
          AND m.role = 'user' AND {conn.features.visible()}
        ORDER BY m.timestamp DESC, m.id DESC"""
    with closing(conn.execute(query, (hit.session_id, hit.time, hit.row_id))) as requests:
        for (head,) in requests:
            words = around_summary(opening_words(head or b""))
            if words:
                return words
    return ""
