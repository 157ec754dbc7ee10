"""Cheap signs that a session has changed. They come from indexes, so no message is read."""

import json
import time
import zlib
from collections.abc import AsyncIterator
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.store.hermes.features import Features
from hermes_tui.store.hermes.layouts import WORD_INDEX
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database

# Hermes edits the rows of a turn that is under way, in columns that leave no sign.
_TURN_SECONDS = 600


class Marked(NamedTuple):
    session_id: str
    rows: int
    is_all_live: bool
    mark: int | None  # differs after a change; None for a session that may be in a turn


async def read_marks(db: Database) -> AsyncIterator[Marked]:
    """The mark of each session that has rows."""
    now = time.time()
    async for page in db.in_chunks(_page, b"", most=4096):
        for session_id, rows, is_all_live, newest, signs in page:
            mark = None
            if abs(now - newest) > _TURN_SECONDS:
                mark = zlib.crc32(signs.encode())
            yield Marked(intern(session_id), rows, is_all_live, mark)


def _page(conn: Connection, start: bytes, size: int) -> tuple[list[Any], bytes | None]:
    features = conn.features
    signs = ["rows", "id_sum", "old_id_sum", "time_sum", *_signs_of_edits(features)]
    placeholders = "%s " * len(signs)
    signs_as_text = f"printf('{placeholders}', {', '.join(signs)})"
    query = f"""
        WITH page AS (
            SELECT m.session_id AS session, count(*) AS rows, sum(m.id) AS id_sum,
                   sum(m.id) FILTER (WHERE NOT {features.live()}) AS old_id_sum,
                   total(m.timestamp) AS time_sum,
                   ifnull(CAST(max(m.timestamp) AS INTEGER), 0) AS newest
            FROM messages m WHERE m.session_id >= CAST(? AS TEXT) AND m.session_id < x''
            GROUP BY 1 ORDER BY 1 LIMIT ?)
        SELECT json_group_array(
                   json_array(session, rows, old_id_sum IS NULL, newest, {signs_as_text})),
               CAST(max(session) AS BLOB)
        FROM page"""
    as_json, last = conn.all(query, (start, size))[0]
    page = json.loads(as_json)
    if len(page) < size:
        return page, None
    return page, last + b"\x00"


def _signs_of_edits(features: Features) -> list[str]:
    """SQL for what an edit in place changes, though it keeps every count."""
    # A current Hermes counts each change to a session's messages.
    revision = features.session_column("transcript_revision")
    activity = features.session_column("last_activity_at")
    signs = [
        f"(SELECT quote({revision}) || quote({activity}) FROM sessions s WHERE s.id = session)"
    ]

    # From 0.21.5, an index holds a digest of each row's text. A trigger clears it on an edit.
    lacks_digest = "1"
    if features.update_clears_peers:
        visible = "(m.active = 1 OR m.compacted = 1)"  # as the partial indexes word it
        signs.append(f"""(
            SELECT hex(group_concat(substr(m.display_identity, 1, 3), '')) FROM messages m
            WHERE m.session_id = session AND m.display_identity IS NOT NULL AND {visible})""")
        lacks_digest = f"(m.display_order IS NULL OR m.display_identity IS NULL) AND {visible}"

    # For a row without that digest, there is the number of its words in the search index.
    if features.counts_tokens(WORD_INDEX):
        signs.append(f"""(
            SELECT hex(group_concat(words.sz, ''))
            FROM messages m CROSS JOIN {WORD_INDEX}_docsize words ON words.id = m.id
            WHERE m.session_id = session AND {lacks_digest})""")
    return signs
