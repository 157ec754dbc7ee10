"""Every version of every message of a session, with the rows that hold it but without its text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Any, NamedTuple

from hermes_tui.store.copies.copy_map import CopyMap
from hermes_tui.store.hermes.columns import REASONING
from hermes_tui.store.hermes.features import Features, State, bytes_of
from hermes_tui.store.reading.conversation import LONGEST_STUB
from hermes_tui.store.reading.tool_calls import Call, calls_in
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import listed, text_of
from hermes_tui.units import usable_time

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


async def read_versions(db: Database, copy_map: CopyMap) -> dict[int, Version]:
    """By the id of its first copy. Bookkeeping rows are left out, as the model never gets them."""
    rows: dict[int, int] = {}  # the one to read, by first copy
    for row_id, first_copy in sorted(zip(copy_map.ids, copy_map.first_copies, strict=True)):
        rows.setdefault(first_copy, row_id)
    # Hermes stores a placeholder for a picture, so only a later copy may have it.
    for position in compress(range(len(copy_map.ids)), copy_map.images):
        rows[copy_map.first_copies[position]] = copy_map.ids[position]
    wanted = list(rows.items())

    def read_page(conn: Connection, start: int, size: int) -> tuple[dict[int, Version], int | None]:
        end = start + size
        return _read_page(conn, wanted[start:end]), end if end < len(wanted) else None

    versions: dict[int, Version] = {}
    async for page in db.in_chunks(read_page, 0):
        versions |= page
    return versions


def _read_page(conn: Connection, wanted: Sequence[tuple[int, int]]) -> dict[int, Version]:
    first_copies = {row_id: first_copy for first_copy, row_id in wanted}
    versions = {}
    for row in conn.execute(_query(conn.features), (listed(first_copies),)):
        version = _version(*row)
        versions[first_copies[version.row_id]] = version
    return versions


def _query(features: Features) -> str:
    api_content = features.column("api_content")
    sent = f"iif(m.role <> 'tool' AND {api_content} > '', {api_content}, m.content)"
    # The columns of reasoning repeat each other, so the first that says anything counts.
    reasoning = [f"nullif(max({bytes_of(features.column(column))}, 1), 1)" for column in REASONING]
    return f"""
        SELECT m.id, CAST(m.role AS TEXT), m.timestamp, CAST(m.tool_call_id AS BLOB),
               CAST(m.tool_name AS BLOB), CAST(m.tool_calls AS BLOB),
               {bytes_of(sent)}, coalesce({", ".join(reasoning)}, 0),
               m.role <> 'tool' AND {features.is_summary()},
               m.content > '' AND m.content < char(1),
               CASE WHEN m.role = 'tool' AND {bytes_of("m.content")} < {LONGEST_STUB}
                    THEN CAST(m.content AS BLOB) END
        FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value
        WHERE m.role IN ('user', 'assistant', 'tool')"""


def _version(*row: Any) -> Version:
    row_id, role, timestamp, call_id, tool_name, calls, *sizes, is_summary, structured, short = row
    content_bytes, reasoning_bytes = sizes
    return Version(
        row_id=row_id,
        role=role,
        time=usable_time(timestamp),
        call_id=text_of(call_id) or "",
        tool_name=text_of(tool_name) or "",
        calls=tuple(map(_without_bulk, calls_in(calls))) if calls else (),
        text_bytes=content_bytes + len(calls or b""),
        reasoning_bytes=reasoning_bytes,
        is_summary=bool(is_summary),
        is_structured=bool(structured),
        short_text=text_of(short) or "",
    )


def _without_bulk(call: Call) -> Call:
    """The arguments can be a whole file. A digest of them still tells two calls apart."""
    if len(call.arguments) <= _LONGEST_ARGUMENTS:
        return call
    return call._replace(arguments=json.dumps({"about": call.subject, "": hash(call.arguments)}))


def group_versions(copy_map: CopyMap, versions: dict[int, Version]) -> SessionVersions:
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
