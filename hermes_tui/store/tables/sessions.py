"""The sessions table, as frozen values."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.tables import ADMISSIONS
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import IN_LIST, listed, text_of
from hermes_tui.text import STRUCTURED, clip, json_object, one_line, parse_json, readable
from hermes_tui.units import LATEST_TIME, format_time, usable_time

NEWEST = 2**63 - 1
_LONGEST_LABEL = 200
_FIRST_TEXT = re.compile(r'"text": "((?:[^"\\]|\\u[0-9a-f]{4}|\\[^u])*)')
_SCHEDULED_ID = re.compile(r"cron_(.+?)_\d{8}_\d{6}")
_SCHEDULED_REQUEST = re.compile("cron:([^:]+)")
_TEXT_COLUMNS = ("id", "title", "source", "end_reason", "parent_session_id", "model")
_TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_OTHER_COLUMNS = (
    "started_at",
    "last_activity_at",
    "ended_at",
    "message_count",
    "archived",
    "pinned",
)


class Session(NamedTuple):
    id: str
    title: str | None
    source: str
    preview: str  # the first request, for a session with no title
    started_at: float | None
    last_active: float | None
    ended: bool
    ended_at: float | None
    end_reason: str | None
    message_count: int
    archived: bool
    pinned: bool
    parent_id: str | None
    delegate_of: str | None
    forked: bool  # a branch, reset or delegate of its parent, not a continuation
    job: (
        str | None
    )  # the scheduled job that ran it: "" where that is not recorded, None for other sources
    model: str
    tokens: int  # input, output and cached
    cost: float | None  # in dollars: the actual cost, or else the estimate
    project: str  # the folder of its git repository, else its working folder, else ""

    @property
    def label(self) -> str:
        return clip(
            one_line((self.title or "")[:400]) or self.preview or one_line(self.id), _LONGEST_LABEL
        )

    @property
    def byline(self) -> str:
        flags = (
            ["pinned"] * self.pinned
            + ["archived session"] * self.archived
            + ["open"] * (not self.ended)
        )
        return one_line(" · ".join([self.id, self.source, format_time(self.last_active), *flags]))


def _select(
    conn: Connection, where: str, parameters: Sequence[object], previews: bool
) -> list[Any]:
    features = conn.features

    def column(name: str) -> str:
        return f"s.{name}" if name in features.session_columns else "NULL"

    own = f"FROM messages m {features.by_time} WHERE m.session_id = s.id"
    first_request = f"""
        CASE WHEN {column("title")} IS NULL THEN (
            SELECT substr(CAST(m.content AS BLOB), 1, 240) {own} AND m.role = 'user' ORDER BY m.timestamp, m.id LIMIT 1
        ) END"""
    request = "NULL"
    if features.ledger_has(ADMISSIONS, "request_id"):
        request = f"""(SELECT CAST(request_id AS TEXT) FROM session_admissions
                       WHERE {features.ledgers[ADMISSIONS]} = s.id AND request_id GLOB 'cron:*' LIMIT 1)"""
    return conn.all(
        f"""
        SELECT s.rowid, {request}, {", ".join(f"CAST({column(name)} AS TEXT)" for name in _TEXT_COLUMNS)},
               {", ".join(map(column, _OTHER_COLUMNS))},
               {" + ".join(f"ifnull({column(name)}, 0)" for name in _TOKEN_COLUMNS)},
               coalesce(nullif({column("actual_cost_usd")}, 0), {column("estimated_cost_usd")}),
               CASE WHEN instr({column("model_config")}, '_from') THEN {column("model_config")} END,
               (SELECT max(m.timestamp) {own} AND m.timestamp BETWEEN 0 AND {LATEST_TIME}),
               {first_request if previews else "NULL"},
               CAST(coalesce(nullif({column("git_repo_root")}, ''), {column("cwd")}) AS TEXT)
        FROM sessions s WHERE {where}""",
        parameters,
    )


def _session(row: Sequence[Any]) -> Session:
    _, request, id_, title, source, reason, parent, model, *rest, project = row
    started, touched, ended, count, archived, pinned, tokens, cost, config, newest, ask = rest
    job = (
        _SCHEDULED_REQUEST.match(request)
        if request
        else source == "cron" and _SCHEDULED_ID.match(id_ or "")
    )
    started, touched = usable_time(started), usable_time(touched)
    if touched is not None:
        newest = max(touched, newest or 0)
    markers = json_object(config) if config else {}
    delegate_of = markers.get("_delegate_from")
    return Session(
        id=intern(id_ or ""),  # every scan keeps it as a key
        title=title,
        source=intern(source or ""),
        preview=_preview(ask) if ask else "",
        started_at=started,
        last_active=started if newest is None else newest,
        ended=ended is not None,
        ended_at=usable_time(ended),
        end_reason=reason and intern(reason),
        message_count=count if isinstance(count, int) else 0,
        archived=bool(archived),
        pinned=bool(pinned),
        parent_id=parent,
        delegate_of=None if delegate_of is None else str(delegate_of),
        forked=bool(markers)
        and parent in map(markers.get, ("_delegate_from", "_branched_from", "_reset_from")),
        job=intern(job[1]) if job else "" if source == "cron" else None,
        model=intern(model or ""),
        tokens=tokens if isinstance(tokens, int) else 0,
        cost=cost if isinstance(cost, float) and 0 <= cost < 1e12 else None,
        project=intern(project or ""),
    )


@lru_cache(maxsize=1024)
def _preview(head: bytes) -> str:
    """The runs of a scheduled job begin alike, and so share one string."""
    return clip(opening_words(head), _LONGEST_LABEL)


def opening_words(head: bytes) -> str:
    """One line from the first bytes of a body, which may end inside a character or a JSON value."""
    text = head.decode("utf-8", "replace").rstrip("\ufffd")
    if text.startswith(STRUCTURED):
        part = _FIRST_TEXT.search(text)
        words = parse_json(f'"{part[1]}"') if part else None
        text = f"{words or ''} {'[image]' if 'image' in text else ''}"
    return one_line(readable(text))


def last_exchange(conn: Connection, session_id: str) -> list[tuple[str, str]]:
    """The role and the first words of the newest live request, and of the reply to it."""
    features = conn.features
    recent = conn.all(
        f"""SELECT m.role, iif(m.role = 'tool', NULL, substr(CAST(m.content AS BLOB), 1, 1200))
            FROM (SELECT id FROM messages WHERE session_id = ? ORDER BY id DESC LIMIT 300)
            CROSS JOIN messages m USING (id)
            WHERE {features.live()} AND NOT {features.is_summary()} ORDER BY m.id DESC""",
        (session_id,),
    )
    exchange: dict[str, bytes] = {}
    for role, head in recent:
        if head and role in ("user", "assistant") and "user" not in exchange:
            exchange.setdefault(role, head)
    return [(role, opening_words(head)) for role, head in reversed(exchange.items())]


def page(
    conn: Connection, before: int, size: int, *, previews: bool = True
) -> tuple[list[Session], int | None]:
    """Newest first, for `Database.in_chunks`."""
    rows = _select(conn, "s.rowid < ? ORDER BY s.rowid DESC LIMIT ?", (before, size), previews)
    return [_session(row) for row in rows], rows[-1][0] if len(rows) == size else None


def by_id(conn: Connection, ids: Sequence[str]) -> dict[str, Session]:
    found = map(_session, _select(conn, f"s.id {IN_LIST}", (listed(ids),), previews=True))
    return {session.id: session for session in found}


def newest_row_id(conn: Connection) -> int:
    return int(conn.one("SELECT ifnull(max(id), 0) FROM messages"))


def row_count(conn: Connection, session_id: str) -> int:
    return int(conn.one("SELECT count(*) FROM messages WHERE session_id = ?", (session_id,)))


def all_ids(conn: Connection) -> set[str]:
    return set(conn.column("SELECT id FROM sessions"))


def written_after(conn: Connection, row_id: int) -> set[str]:
    return set(conn.column("SELECT DISTINCT +session_id FROM messages WHERE id > ?", (row_id,)))


def starting_with(conn: Connection, prefix: str, limit: int) -> list[Session]:
    prefix = prefix.encode("utf-8", "replace").decode()
    where = "s.id >= ?1 AND s.id < ?1 || char(1114111) ORDER BY s.id LIMIT ?2"
    return [_session(row) for row in _select(conn, where, (prefix, limit), previews=True)]


def find(conn: Connection, name: str) -> Session:
    """By id, else by unique prefix."""
    found = starting_with(conn, name, 3) if name else []
    if not found:
        raise missing(name)
    if len(found) > 1 and found[0].id != name:
        examples = ", ".join(session.id for session in found)
        raise InputError(
            f"Several sessions start with {name!r}, such as {examples}.", "Give more of the id."
        )
    return found[0]


def missing(name: str) -> InputError:
    return InputError(f"There is no session {name!r}.", "`hermes-tui sessions list` shows the ids.")


def ancestors(conn: Connection, session_id: str) -> list[str]:
    """The sessions that this one was compressed from, nearest first."""
    found = [session_id]
    query = """
        SELECT parent.id FROM sessions child JOIN sessions parent ON parent.id = child.parent_session_id
        WHERE child.id = ? AND parent.end_reason = 'compression'"""
    while (parent := conn.one(query, (found[-1],))) is not None and parent not in found:
        found.append(parent)
    return found[1:]


def chain_of(conn: Connection, session_id: str) -> list[str]:
    """The sessions of one conversation, in order. A branch or a delegate does not continue its parent."""

    def continued(child: str) -> str | None:
        session, parents = by_id(conn, [child]).get(child), ancestors(conn, child)
        return (
            parents[0]
            if session and parents and not session.forked and session.source != "tool"
            else None
        )

    chain = [session_id]
    while (parent := continued(chain[0])) and parent not in chain:
        chain.insert(0, parent)
    children = "SELECT id FROM sessions WHERE parent_session_id = ? ORDER BY started_at DESC"
    while (
        child := next((c for c in conn.column(children, chain[-1:]) if continued(c)), None)
    ) and child not in chain:
        chain.append(child)
    return chain


def model_config(conn: Connection, session_id: str) -> str | None:
    rows = conn.all("SELECT model_config FROM sessions WHERE id = ?", (session_id,))
    if not rows:
        raise missing(session_id)
    return text_of(rows[0][0])


def patch_model_config(conn: Connection, session_id: str, patch: dict[str, Any] | None) -> None:
    """A shallow merge in which None removes a key."""
    stored = model_config(conn, session_id)
    if not patch:
        return
    before = json_object(stored)
    after = {
        key: value
        for key, value in (before | patch).items()
        if value is not None or key not in patch
    }
    if (before.get("_delegate_from") is None) != (after.get("_delegate_from") is None):
        raise InputError(
            "A patch cannot add or remove _delegate_from: the search index depends on it."
        )
    conn.execute(
        "UPDATE sessions SET model_config = ? WHERE id = ?",
        (json.dumps(after) if after else None, session_id),
    )
