"""The sessions table, as frozen values."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.errors import InputError
from hermes_tui.store.hermes import lineage
from hermes_tui.store.hermes.columns import TOKEN_COUNTS
from hermes_tui.store.hermes.features import Features
from hermes_tui.store.hermes.tables import ADMISSIONS, BOT_CHAT, TOMBSTONE
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed, text_of
from hermes_tui.store.tables.costs import known_cost
from hermes_tui.store.tables.projects import project_of
from hermes_tui.text import STRUCTURED, clip, json_object, one_line, parse_json, readable
from hermes_tui.units import LATEST_TIME, format_time, usable_time

NEWEST = 2**63 - 1
_LONGEST_LABEL = 200
_FIRST_TEXT = re.compile(r'"text": "((?:[^"\\]|\\u[0-9a-f]{4}|\\[^u])*)')
_SCHEDULED_ID = re.compile(r"cron_(.+?)_\d{8}_\d{6}")
_SCHEDULED_REQUEST = re.compile("cron:([^:]+)")


class Session(NamedTuple):
    id: str
    title: str | None
    source: str  # where the user met it, such as cli or telegram
    is_local: bool  # a current Hermes stores it under the source "local"
    is_chat: bool  # the gateway serves it on a messaging platform
    preview: str  # the first request, for a session with no title
    started_at: float | None
    last_active: float | None
    ended: bool
    ended_at: float | None
    end_reason: str | None
    message_count: int
    archived: bool  # Hermes has two flags that keep a session out of its lists: this one,
    hidden: bool  # and this one
    pinned: bool
    parent_id: str | None
    delegate_of: str | None
    forked: bool  # a branch, reset or delegate of its parent, not a continuation
    is_branch_or_reset: bool  # which Hermes lists, although it has a parent
    # The scheduled job that ran it: "" where that is not recorded, None for other sources.
    job: str | None
    model: str
    tokens: int  # input, output and cached
    cost: float | None  # in dollars: the actual cost, or else the estimate; None if unknown
    project: str  # the folder of its git repository, else its working folder, else ""

    @property
    def label(self) -> str:
        title = one_line((self.title or "")[:400])
        if title == self.title:
            title = self.title  # the same string, and not a second one for each of 100,000 items
        return clip(title or self.preview or one_line(self.id), _LONGEST_LABEL)

    @property
    def byline(self) -> str:
        words = [self.id, self.source, format_time(self.last_active)]
        if self.pinned:
            words.append("pinned")
        if self.is_flagged_hidden:
            words.append("hidden")
        if not self.ended:
            words.append("open")
        return one_line(" · ".join(words))

    @property
    def is_flagged_hidden(self) -> bool:
        return self.archived or self.hidden

    @property
    def is_bot_chat(self) -> bool:
        """Hermes finds its Bot Chat as the hidden session with that title."""
        return self.hidden and self.title == BOT_CHAT

    def is_from(self, source: str) -> bool:
        return source == self.source or (source == lineage.LOCAL_SOURCE and self.is_local)


class _Row(NamedTuple):
    """What `_expressions` selects. The cells of a damaged store can hold anything."""

    rowid: int
    id: str | None
    title: str | None
    source: str | None
    created_source: str | None
    end_reason: str | None
    parent_session_id: str | None
    model: str | None
    started_at: object
    last_activity_at: object
    ended_at: object
    message_count: object
    archived: object
    hidden: object
    pinned: object
    tokens: object
    actual_cost_usd: object
    estimated_cost_usd: object
    cost_status: object
    project: str | None
    is_routed: int | None
    fork_config: object  # model_config, if it may have a fork's marker
    is_unmarked_fork: int | None
    scheduled_request: str | None
    newest_message: float | None
    first_request: bytes | None


def _expressions(features: Features, *, previews: bool) -> list[str]:
    """The SQL for each field of `_Row`."""
    column = features.session_column
    sql = {"rowid": "s.rowid"}
    texts = ("id", "title", "source", "created_source", "end_reason", "parent_session_id", "model")
    for name in texts:
        sql[name] = f"CAST({column(name)} AS TEXT)"
    sql["tokens"] = " + ".join(f"ifnull({column(name)}, 0)" for name in TOKEN_COUNTS)
    sql["project"] = project_of(features)
    sql["is_routed"] = f"{column('session_key')} GLOB 'agent:*' OR {column('chat_id')} <> ''"
    config = column("model_config")
    sql["fork_config"] = f"CASE WHEN instr({config}, '_from') THEN {config} END"
    sql["is_unmarked_fork"] = _is_unmarked_fork(features)
    sql["scheduled_request"] = _scheduled_request(features)

    own_messages = f"FROM messages m {features.by_time} WHERE m.session_id = s.id"
    sql["newest_message"] = (
        f"(SELECT max(m.timestamp) {own_messages} AND m.timestamp BETWEEN 0 AND {LATEST_TIME})"
    )
    if previews:
        sql["first_request"] = f"""CASE WHEN {column("title")} IS NULL THEN (
            SELECT substr(CAST(m.content AS BLOB), 1, 240) {own_messages} AND m.role = 'user'
            ORDER BY m.timestamp, m.id LIMIT 1) END"""
    return [sql.get(name) or column(name) for name in _Row._fields]


def _is_unmarked_fork(features: Features) -> str:
    """A branch or a reset from before Hermes marked them."""
    column = features.session_column
    parent_id = column("parent_session_id")
    reason = column("end_reason", "parent")
    chat = column("session_key")
    return f"""CASE WHEN {parent_id} IS NOT NULL THEN (
        SELECT ({reason} = '{lineage.BRANCHED}' AND s.started_at >= {column("ended_at", "parent")})
            OR ({reason} IN {lineage.RESETS} AND {chat} <> ''
                AND {chat} = {column("session_key", "parent")})
        FROM sessions parent WHERE parent.id = {parent_id}) END"""


def _scheduled_request(features: Features) -> str:
    if not features.ledger_has(ADMISSIONS, "request_id"):
        return "NULL"
    return f"""(SELECT CAST(request_id AS TEXT) FROM {ADMISSIONS}
        WHERE {features.ledgers[ADMISSIONS]} = s.id AND request_id GLOB 'cron:*' LIMIT 1)"""


def _select(
    conn: Connection, where: str, parameters: Sequence[object], *, previews: bool = True
) -> list[_Row]:
    expressions = ", ".join(_expressions(conn.features, previews=previews))
    rows = conn.all(f"SELECT {expressions} FROM sessions s WHERE {where}", parameters)
    return list(map(_Row._make, rows))


def _session(row: _Row) -> Session:
    # Strings that many sessions share, or that every scan keeps as keys, are interned.
    source = row.source or ""
    is_local = source == lineage.LOCAL_SOURCE
    if is_local and row.created_source:
        source = row.created_source

    delegate_of = None
    forked = False
    is_branch_or_reset = bool(row.is_unmarked_fork)
    if row.fork_config:
        config = json_object(row.fork_config)
        markers = {key: config[key] for key in lineage.FORK_MARKERS if config.get(key) is not None}
        if lineage.DELEGATE_MARKER in markers:
            delegate_of = str(markers[lineage.DELEGATE_MARKER])
        # A continuation inherits its parent's markers, which then name some other session.
        forked = row.parent_session_id in markers.values()
        is_branch_or_reset |= lineage.BRANCH_MARKER in markers or lineage.RESET_MARKER in markers

    started_at = usable_time(row.started_at)
    return Session(
        id=intern(row.id or ""),
        title=row.title,
        source=intern(source),
        is_local=is_local,
        is_chat=lineage.is_chat(row.source or "", is_routed=bool(row.is_routed)),
        preview=_preview(row.first_request or b""),
        started_at=started_at,
        last_active=_last_active(row, started_at),
        ended=row.ended_at is not None,
        ended_at=usable_time(row.ended_at),
        end_reason=row.end_reason and intern(row.end_reason),
        message_count=_count(row.message_count),
        archived=bool(row.archived),
        hidden=bool(row.hidden),
        pinned=bool(row.pinned),
        parent_id=row.parent_session_id,
        delegate_of=delegate_of,
        forked=forked,
        is_branch_or_reset=is_branch_or_reset,
        job=_scheduled_job(row, source),
        model=intern(row.model or ""),
        tokens=_count(row.tokens),
        cost=known_cost(row.actual_cost_usd, row.estimated_cost_usd, row.cost_status),
        project=intern(row.project or ""),
    )


def _last_active(row: _Row, started_at: float | None) -> float | None:
    touched = usable_time(row.last_activity_at)
    if touched is not None:
        return max(touched, row.newest_message or 0)
    if row.newest_message is not None:
        return row.newest_message
    return started_at


def _scheduled_job(row: _Row, source: str) -> str | None:
    named = None
    if row.scheduled_request:
        named = _SCHEDULED_REQUEST.match(row.scheduled_request)
    elif source == "cron":
        named = _SCHEDULED_ID.match(row.id or "")
    if named:
        return intern(named[1])
    return "" if source == "cron" else None


def _count(cell: object) -> int:
    return cell if isinstance(cell, int) else 0


@lru_cache(maxsize=1024)
def _preview(head: bytes) -> str:
    """The runs of a scheduled job begin alike, and so share one string."""
    return clip(opening_words(head), _LONGEST_LABEL)


def opening_words(head: bytes) -> str:
    """One line from the first bytes of a body, which may end inside a character or a JSON value."""
    text = head.decode("utf-8", "replace").rstrip("\ufffd")
    if not text.startswith(STRUCTURED):
        return one_line(readable(text))
    words = ""
    first_text = _FIRST_TEXT.search(text)
    if first_text:
        words = parse_json(f'"{first_text[1]}"') or ""
    if "image" in text:
        words += " [image]"
    return one_line(readable(words))


def last_exchange(conn: Connection, session_id: str) -> list[tuple[str, str]]:
    """The role and the first words of the newest live request, and of the reply to it."""
    features = conn.features
    newest_first = conn.all(
        f"""SELECT m.role, iif(m.role = 'tool', NULL, substr(CAST(m.content AS BLOB), 1, 1200))
            FROM (SELECT id FROM messages WHERE session_id = ? ORDER BY id DESC LIMIT 300)
            CROSS JOIN messages m USING (id)
            WHERE {features.live()} AND NOT {features.is_summary()} ORDER BY m.id DESC""",
        (session_id,),
    )
    exchange: dict[str, bytes] = {}
    for role, head in newest_first:
        if head and role in ("user", "assistant") and "user" not in exchange:
            exchange.setdefault(role, head)
    return [(role, opening_words(head)) for role, head in reversed(exchange.items())]


def page(
    conn: Connection, before: int, size: int, *, previews: bool = True
) -> tuple[list[Session], int | None]:
    """Newest first, for `Database.in_chunks`."""
    where = "s.rowid < ? ORDER BY s.rowid DESC LIMIT ?"
    rows = _select(conn, where, (before, size), previews=previews)
    next_position = None
    if len(rows) == size:
        next_position = rows[-1].rowid
    return list(map(_session, rows)), next_position


def by_id(conn: Connection, ids: Sequence[str]) -> dict[str, Session]:
    rows = _select(conn, f"s.id {IN_LIST}", (listed(ids),))
    return {session.id: session for session in map(_session, rows)}


def children_of(conn: Connection, ids: Sequence[str]) -> list[Session]:
    return list(map(_session, _select(conn, f"s.parent_session_id {IN_LIST}", (listed(ids),))))


def newest_row_id(conn: Connection) -> int:
    return int(conn.one("SELECT ifnull(max(id), 0) FROM messages"))


def row_count(conn: Connection, session_id: str) -> int:
    return int(conn.one("SELECT count(*) FROM messages WHERE session_id = ?", (session_id,)))


def all_ids(conn: Connection) -> set[str]:
    return set(conn.column("SELECT id FROM sessions"))


def is_retired(conn: Connection, session_id: str) -> bool:
    """Whether a current Hermes has deleted a session with this id. It refuses turns under it."""
    if not conn.features.has_meta:
        return False
    return bool(conn.one("SELECT 1 FROM state_meta WHERE key = ?", (TOMBSTONE + session_id,)))


def written_after(conn: Connection, row_id: int) -> set[str]:
    return set(conn.column("SELECT DISTINCT +session_id FROM messages WHERE id > ?", (row_id,)))


def starting_with(conn: Connection, prefix: str, limit: int) -> list[Session]:
    prefix = prefix.encode("utf-8", "replace").decode()
    where = "s.id >= ?1 AND s.id < ?1 || char(1114111) ORDER BY s.id LIMIT ?2"
    return list(map(_session, _select(conn, where, (prefix, limit))))


def find(conn: Connection, name: str) -> Session:
    """By id, else by unique prefix."""
    matches = starting_with(conn, name, 3)
    if not name or not matches:
        raise missing(name)
    if len(matches) > 1 and matches[0].id != name:
        examples = ", ".join(session.id for session in matches)
        raise InputError(
            f"Several sessions start with {name!r}, such as {examples}.", "Give more of the id."
        )
    return matches[0]


def missing(name: str) -> InputError:
    return InputError(f"There is no session {name!r}.", "`hermes-tui list` shows the ids.")


def model_config(conn: Connection, session_id: str) -> str | None:
    rows = conn.all("SELECT model_config FROM sessions WHERE id = ?", (session_id,))
    if not rows:
        raise missing(session_id)
    return text_of(rows[0][0])


def patch_model_config(conn: Connection, session_id: str, patch: dict[str, Any] | None) -> None:
    """A shallow merge in which None removes a key."""
    before = json_object(model_config(conn, session_id))
    if not patch:
        return
    after = before | patch
    for key, value in patch.items():
        if value is None:
            del after[key]
    marker = lineage.DELEGATE_MARKER
    if (before.get(marker) is None) != (after.get(marker) is None):
        raise InputError(f"A patch cannot add or remove {marker}: the search index depends on it.")
    stored = json.dumps(after) if after else None
    conn.execute("UPDATE sessions SET model_config = ? WHERE id = ?", (stored, session_id))
