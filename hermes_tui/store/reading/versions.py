"""Every version of every message of a session, with the rows that hold it but without its text."""

import asyncio
import json
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Any, NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.hermes.features import Features, State, bytes_of
from hermes_tui.store.reading.conversation import LONGEST_STUB
from hermes_tui.store.reading.tool_calls import Call, calls_in
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import listed
from hermes_tui.store.tables.messages import live_ids
from hermes_tui.units import LATEST_TIME

_LONGEST_ARGUMENTS = 500


@dataclass(slots=True, eq=False)
class Version:
    """One form of a message: as it was first said, as a stub, or with a summary put into it."""

    row_id: int  # of a row to read it from
    role: str
    time: float | None
    call_id: str  # of the call that it answers
    tool_name: str
    calls: tuple[Call, ...]
    text_bytes: int  # of what is sent, but for the reasoning
    reasoning_bytes: int
    is_summary: bool
    is_structured: bool  # its text may hold pictures
    short_text: str  # the whole text of a result that is small enough to be a stub
    rows: list[int] = field(default_factory=list)  # the ids of all its copies, in order


@dataclass(slots=True, eq=False)
class VersionedMessage:
    versions: list[Version]
    first_row: int
    last_row: int
    state: int  # live if any of its rows is, and else the state of the last


class SessionVersions(NamedTuple):
    messages: list[VersionedMessage]  # by first row
    repeat_sizes: dict[int, int]  # the bytes of each row that is not the first of its message


async def versions_of(db: Database, session_id: str) -> SessionVersions:
    """Bookkeeping rows are left out, as the model never gets them."""
    if await db.run(_has_only_live_rows, session_id):
        return await _each_row_by_itself(db, session_id)
    copy_map = await map_copies(db, session_id)
    rows: dict[int, int] = {}  # the one to read, by first copy
    for row_id, first_copy in sorted(zip(copy_map.ids, copy_map.first_copies, strict=True)):
        rows.setdefault(first_copy, row_id)
    # Hermes stores a placeholder for a picture, so only a later copy may have it.
    for position in compress(range(len(copy_map.ids)), copy_map.images):
        rows[copy_map.first_copies[position]] = copy_map.ids[position]
    first_copies = {row_id: first_copy for first_copy, row_id in rows.items()}
    versions = await _read(db, list(first_copies))
    by_first_copy = {first_copies[version.row_id]: version for version in versions}
    return await asyncio.to_thread(_group, copy_map, by_first_copy)


def _has_only_live_rows(conn: Connection, session_id: str) -> bool:
    query = f"SELECT 1 FROM messages m WHERE m.session_id = ? AND NOT {conn.features.live()}"
    return conn.one(f"{query} LIMIT 1", (session_id,)) is None


async def _each_row_by_itself(db: Database, session_id: str) -> SessionVersions:
    """Where nothing was ever replaced there are no copies, and looking for them takes time."""
    messages = []
    for version in await _read(db, await db.run(live_ids, session_id)):
        version.rows.append(version.row_id)
        messages.append(VersionedMessage([version], version.row_id, version.row_id, State.LIVE))
    return SessionVersions(messages, {})


async def _read(db: Database, row_ids: list[int]) -> list[Version]:
    def read_page(conn: Connection, start: int, size: int) -> tuple[list[Version], int | None]:
        end = start + size
        page = conn.one(_query(conn.features), (listed(row_ids[start:end]),))
        return list(map(_version, json.loads(page))), end if end < len(row_ids) else None

    return [version async for page in db.in_chunks(read_page, 0) for version in page]


def _query(features: Features) -> str:
    """A page comes as one JSON text, which SQLite builds without holding Python's lock."""
    api_content = features.column("api_content")
    sent = f"iif(m.role <> 'tool' AND {api_content} > '', {api_content}, m.content)"
    # The columns of reasoning repeat each other, so the first that says anything counts.
    reasoning = [f"nullif(max({bytes_of(features.column(column))}, 1), 1)" for column in REASONING]
    return f"""
        SELECT json_group_array(json_array(
            m.id, m.role,
            iif(m.timestamp BETWEEN 0 AND {LATEST_TIME}, printf('%.6f', m.timestamp), NULL),
            CAST(m.tool_call_id AS TEXT), CAST(m.tool_name AS TEXT), CAST(m.tool_calls AS TEXT),
            {bytes_of(sent)} + {bytes_of("m.tool_calls")}, coalesce({", ".join(reasoning)}, 0),
            CASE WHEN m.role <> 'tool' THEN {features.is_summary()} END,
            m.content > '' AND m.content < char(1),
            CASE WHEN m.role = 'tool' AND {bytes_of("m.content")} < {LONGEST_STUB}
                 THEN CAST(m.content AS TEXT) END))
        FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value
        WHERE m.role IN ('user', 'assistant', 'tool')"""


def _version(row: list[Any]) -> Version:
    row_id, role, time, call_id, tool, calls, size, reasoning, is_summary, is_structured, text = row
    return Version(
        row_id,
        role,
        float(time) if time else None,
        call_id or "",
        tool or "",
        tuple(map(_without_bulk, calls_in(calls))) if calls else (),
        size,
        reasoning,
        bool(is_summary),
        bool(is_structured),
        text or "",
    )


def _without_bulk(call: Call) -> Call:
    """The arguments can be a whole file. A digest of them still tells two calls apart."""
    if len(call.arguments) <= _LONGEST_ARGUMENTS:
        return call
    return call._replace(arguments=json.dumps({"about": call.subject, "": hash(call.arguments)}))


def _group(copy_map: CopyMap, versions: dict[int, Version]) -> SessionVersions:
    """All versions of a message have the same first timestamp, so they are in one moment."""
    rows = zip(
        copy_map.ids,
        copy_map.first_copies,
        copy_map.states,
        copy_map.sizes,
        accumulate(copy_map.opens),
        strict=True,
    )
    by_purpose: dict[object, VersionedMessage] = {}  # the newest message that has each
    by_first_copy: dict[int, tuple[VersionedMessage, Version]] = {}
    grouped = SessionVersions([], {})
    for row_id, first_copy, state, size, moment in sorted(rows):
        if first_copy not in by_first_copy:
            version = versions.get(first_copy)
            if version is None:
                continue
            purpose = (moment, version.role, version.call_id, *[call.id for call in version.calls])
            message = by_purpose.get(purpose)
            if message is None or not _is_version_of(version, message, state):
                message = VersionedMessage([], row_id, row_id, state)
                by_purpose[purpose] = message
                grouped.messages.append(message)
            by_first_copy[first_copy] = (message, _add_version(message, version))
        message, version = by_first_copy[first_copy]
        version.rows.append(row_id)
        message.last_row = row_id
        if message.state != State.LIVE:
            message.state = state
        if row_id != message.first_row:
            grouped.repeat_sizes[row_id] = size
    return grouped


def _is_version_of(version: Version, message: VersionedMessage, state: int) -> bool:
    """Given that the two have the same timestamp, role and call ids."""
    if version.call_id or version.calls:
        return not (state == State.LIVE and message.state == State.LIVE)
    if message.state == State.LIVE:
        return False
    # Without ids, the timestamp alone proves little. But a commit can only have written a row
    # that does not come right after the other.
    return version.is_summary or (version.role == "user" and version.row_id > message.last_row + 1)


def _add_version(message: VersionedMessage, version: Version) -> Version:
    """An in-place prune flags some rows, which sets them apart from copies with the same text."""
    for known in message.versions:
        if known.text_bytes == version.text_bytes and known.is_summary == version.is_summary:
            return known
    message.versions.append(version)
    return version


def rows_of_others(conn: Connection, session_id: str, after: int, before: int) -> int:
    query = "SELECT count(*) FROM messages WHERE id > ? AND id < ? AND +session_id IS NOT ?"
    return int(conn.one(query, (after, before, session_id)))
