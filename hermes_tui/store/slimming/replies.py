"""What makes two rows the same assistant message, whatever their ids.

Hermes copies rows, gives them new ids, and uses ids again once a snapshot is put back. What a reply
says proves nothing by itself either, since an agent says "Noted." many times. So a copy must say
the same and also share one of three things: its timestamp, its uid, or its place in its turn. The
last is for a gateway without uids, which stores replies again under new timestamps but keeps the
timestamps of the requests.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.hermes.features import bytes_of
from hermes_tui.store.ours.cold_storage import Place, Reply
from hermes_tui.store.ours.markers import MESSAGE_MARKER, TEXT_MARKER
from hermes_tui.store.ours.pieces import digest_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables.messages import call_ids, flushed_form

_SHORT_DIGEST = 8  # bytes; it only ever confirms a match that something else has found
_NUMERIC_TIME = "CASE WHEN typeof(m.timestamp) IN ('real', 'integer') THEN m.timestamp END"


class StoredReply(NamedTuple):
    reply: Reply
    has_reasoning: bool
    null_columns: frozenset[str]  # the reasoning columns that are NULL
    has_lost_text: bool  # a redact has taken a text out of it
    is_redacted: bool  # a redact has replaced all of it, so its reasoning must stay out too


def read_reply(conn: Connection, row_id: int) -> StoredReply | None:
    """None if there is no assistant row with this id."""
    features = conn.features
    columns = features.present(REASONING)
    sizes = [f"CASE WHEN m.{name} NOTNULL THEN {bytes_of(f'm.{name}')} END" for name in columns]
    selected = [
        "CAST(m.session_id AS TEXT)",
        "CAST(m.content AS BLOB)",
        "CAST(m.tool_calls AS BLOB)",
        _NUMERIC_TIME,
        f"CAST({features.column('message_uid')} AS BLOB)",
        *sizes,
    ]
    query = f"SELECT {', '.join(selected)} FROM messages m WHERE m.id = ? AND m.role = 'assistant'"
    matches = conn.all(query, (row_id,))
    if not matches:
        return None
    session_id, content, calls, timestamp, uid, *reasoning_sizes = matches[0]
    reply = Reply(session_id, row_id, _text_digest(content, calls), timestamp, short_uid(uid))
    size_by_column = dict(zip(columns, reasoning_sizes, strict=True))
    null_columns = frozenset(name for name in columns if size_by_column[name] is None)
    return StoredReply(
        reply,
        has_reasoning=any(reasoning_sizes),
        null_columns=null_columns,
        has_lost_text=TEXT_MARKER in (content or b""),
        is_redacted=(content or b"").startswith(MESSAGE_MARKER),
    )


def reply_ids(conn: Connection, session_id: str) -> list[int]:
    # The + keeps SQLite from walking the whole table in the order of its ids.
    query = "SELECT id FROM messages WHERE session_id = ? AND role = 'assistant' ORDER BY +id"
    return conn.column(query, (session_id,))


def _text_digest(content: bytes | None, calls: bytes | None) -> bytes:
    """A prune may shorten a call's arguments, so a reply with calls is known by their ids."""
    ids = call_ids(calls)
    if any(ids):
        return digest_of(b"calls:" + "\n".join(ids).encode("utf-8", "replace"))[:_SHORT_DIGEST]
    return digest_of(b"text:" + flushed_form(content or b""))[:_SHORT_DIGEST]


def short_uid(uid: bytes | None) -> bytes | None:
    if not uid:
        return None
    return digest_of(uid)[:_SHORT_DIGEST]


def with_ancestors(conn: Connection, session_id: str) -> list[str]:
    """A continuation or a branch begins with copies of its parent's messages."""
    query = """
        WITH RECURSIVE family(id) AS (
            SELECT ? UNION SELECT s.parent_session_id FROM family JOIN sessions s USING (id))
        SELECT CAST(id AS TEXT) FROM family WHERE id NOTNULL"""
    return conn.column(query, (session_id,))


def with_descendants(conn: Connection, session_id: str) -> list[str]:
    query = """
        WITH RECURSIVE family(id) AS (
            SELECT ?
            UNION SELECT s.id FROM family JOIN sessions s ON s.parent_session_id = family.id)
        SELECT CAST(id AS TEXT) FROM family"""
    return conn.column(query, (session_id,))


@dataclass
class _Turn:
    """A request or a compaction's summary, with the replies that follow it."""

    time: float | None
    uid: bytes | None
    is_summary: bool
    reply_ids: list[int] = field(default_factory=list)


def places_in(conn: Connection, session_id: str) -> dict[int, Place]:
    """By row id, for each reply of the session whose request is known."""
    turns = _turns(conn, session_id)
    request_times: list[float] = []
    if any(turn.is_summary for turn in turns):
        request_times = _request_times(conn, session_id)
    places = {}
    for number, turn in enumerate(turns):
        request_time = turn.time
        if turn.is_summary:
            request_time = _request_of_tail(turns[number : number + 2], request_times)
        if request_time is None:
            continue
        for position, row_id in enumerate(turn.reply_ids):
            from_end = len(turn.reply_ids) - 1 - position
            if turn.is_summary:
                places[row_id] = Place(request_time, None, None, from_end)
            else:
                places[row_id] = Place(request_time, turn.uid, position, from_end)
    return places


def _turns(conn: Connection, session_id: str) -> list[_Turn]:
    features = conn.features
    query = f"""
        SELECT m.id, m.role = 'user', {features.is_summary()}, {_NUMERIC_TIME},
               CAST({features.column("message_uid")} AS BLOB)
        FROM messages m WHERE m.session_id = ? AND m.role IN ('user', 'assistant') ORDER BY +m.id"""
    turns: list[_Turn] = []
    for row_id, is_request, is_summary, timestamp, uid in conn.all(query, (session_id,)):
        if is_request or is_summary:
            turns.append(_Turn(timestamp, short_uid(uid), bool(is_summary)))
        elif turns:
            turns[-1].reply_ids.append(row_id)
    return turns


def _request_times(conn: Connection, session_id: str) -> list[float]:
    """The sorted times of the requests that were not undone, in this session and its ancestors."""
    features = conn.features
    query = f"""
        SELECT DISTINCT {_NUMERIC_TIME} FROM messages m
        WHERE m.session_id = ? AND m.role = 'user' AND {features.visible()}
          AND {features.is_summary()} IS NOT 1"""
    times = set()
    for part in with_ancestors(conn, session_id):
        times.update(conn.column(query, (part,)))
    return sorted(times - {None})


def _request_of_tail(summary_and_next: list[_Turn], request_times: list[float]) -> float | None:
    """The replies right after a summary are the end of a turn whose request it replaced.

    Returns that request's time: the last one before both the summary and the turn after it.
    """
    limits = [turn.time for turn in summary_and_next if turn.time is not None]
    if not limits:
        return None
    earlier = bisect_left(request_times, min(limits))
    if not earlier:
        return None
    return request_times[earlier - 1]
