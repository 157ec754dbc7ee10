"""Replace the text of one message in every copy and version of it, and take that back."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hermes_tui.errors import InputError
from hermes_tui.store.changes.change import Change, Restored
from hermes_tui.store.copies.copy_map import CopyMap, map_copies
from hermes_tui.store.hermes.columns import JSON_COLUMNS, PAYLOAD, REASONING
from hermes_tui.store.ours.markers import MESSAGE_MARKER
from hermes_tui.store.ours.undo_file import Record, UndoWriter
from hermes_tui.store.slimming.replies import with_ancestors, with_descendants
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import IN_LIST, Raw, Tally, listed
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.messages import call_ids, display_identity, flushed_form
from hermes_tui.text import parse_json
from hermes_tui.units import usable_time

KIND = "redacted"


class Copy(NamedTuple):
    row_id: int
    session_id: str
    bytes: int
    is_in_summary: bool  # a compaction has put its summary in front of the message


class StoredMessage(NamedTuple):
    row_id: int  # the one that was asked for
    session_id: str
    role: str
    time: float | None
    copies: list[Copy]  # empty if it has been redacted already


async def find_message(db: Database, row_id: int) -> StoredMessage:
    """The message of a row, with its copies in every session that has the same first ancestor."""
    row = await db.run(rows.fetch, row_id)
    if row is None:
        hint = "`hermes-tui search` and `hermes-tui show ID` show row ids."
        raise InputError(f"There is no row {row_id}.", hint)
    session_id = rows.text_of(row["session_id"]) or ""
    role = rows.text_of(row["role"]) or ""
    message = StoredMessage(row_id, session_id, role, usable_time(row["timestamp"]), [])
    if MESSAGE_MARKER in _content(row):
        return message

    # A gateway gives copies new timestamps, and only the map of a session knows them all.
    timestamps = {row["timestamp"]}
    copies: dict[int, Copy] = {}
    family = await db.run(_family, session_id)
    # Twice over, since a later part can show timestamps that an earlier one has too.
    for member in [*family, *family]:
        known = await db.run(_candidates, member, row, timestamps)
        if copies.keys() >= known:
            continue
        candidates = _with_their_moments(known, await map_copies(db, member))
        for candidate in candidates - copies.keys():
            other = await db.run(rows.fetch, candidate)
            is_summary = await db.run(_is_summary, candidate)
            if other and _is_copy(other, row, is_summary=is_summary):
                timestamps.add(other["timestamp"])
                is_in_summary = is_summary and _key(other) != _key(row)
                copies[candidate] = Copy(candidate, member, rows.size_of(other), is_in_summary)
    return message._replace(copies=sorted(copies.values()))


def _with_their_moments(ids: set[int], copy_map: CopyMap) -> set[int]:
    """`ids`, and all rows that have the same first timestamp as one of them."""
    wider = set(ids)
    for moment in copy_map.moments():
        of_moment = copy_map.ids[moment.start : moment.stop]
        if not ids.isdisjoint(of_moment):
            wider.update(of_moment)
    return wider


def _family(conn: Connection, session_id: str) -> list[str]:
    """The session itself comes first."""
    root = with_ancestors(conn, session_id)[-1]
    return list(dict.fromkeys([session_id, *with_descendants(conn, root)]))


def _candidates(conn: Connection, session_id: str, row: Raw, timestamps: set[float]) -> set[int]:
    query = f"""
        SELECT m.id FROM messages m
        WHERE m.session_id = ? AND m.role = CAST(? AS TEXT)
          AND (m.timestamp IN ({", ".join("?" * len(timestamps))})
               OR {conn.features.column("message_uid")} = CAST(? AS TEXT))"""
    return set(conn.column(query, (session_id, row["role"], *timestamps, row.get("message_uid"))))


def _is_summary(conn: Connection, row_id: int) -> bool:
    query = f"SELECT {conn.features.is_summary()} FROM messages m WHERE m.id = ?"
    return bool(conn.one(query, (row_id,)))


def _content(row: Raw) -> bytes:
    content = row.get("content")
    return bytes(content) if isinstance(content, bytes | bytearray) else b""


def _key(row: Raw) -> tuple[object, ...]:
    """A prune shortens a result or a call's arguments, so those are known by the call's id."""
    calls = call_ids(row["tool_calls"])
    if any(calls) or row["tool_call_id"]:
        return row["role"], row["tool_call_id"], calls
    return row["role"], flushed_form(_content(row))


def _is_copy(other: Raw, row: Raw, *, is_summary: bool) -> bool:
    """Whether two rows that share a timestamp or a uid are the same message."""
    if _key(other) == _key(row):
        return True
    if is_summary:
        text = _content(row).strip()
        return other["role"] == row["role"] and bool(text) and text in _content(other)
    return row.get("message_uid") is not None and other.get("message_uid") == row["message_uid"]


def redact_message(conn: Connection, undo: UndoWriter, message: StoredMessage) -> Iterator[Change]:
    """All copies in one transaction: history would show copies that differ as two messages."""
    text = _content(rows.fetch(conn, message.row_id) or {}).strip()
    markers = _markers(conn, message)
    # The ids of the rows that had the same values, by session and by a digest of those.
    alike: dict[tuple[str, str], list[Copy]] = defaultdict(list)
    for copy in message.copies:
        row = rows.fetch(conn, copy.row_id)
        if row is not None:
            alike[copy.session_id, rows.digest(row, PAYLOAD)].append(copy)
    all_ids = [copy.row_id for copy in message.copies]
    for (session_id, _), copies in sorted(alike.items(), key=lambda item: item[1]):
        row = rows.fetch(conn, copies[0].row_id) or {}
        marker = markers[_version(row)]
        if copies[0].is_in_summary:
            changes = _within_summary(row, text, marker)
        else:
            changes = _without_text(row, marker)
        before = {column: row[column] for column in changes}
        ids = [copy.row_id for copy in copies]
        held = Tally(len(ids), rows.size_of(before) * len(ids))
        header = {"ids": ids, "all_ids": all_ids}
        undo.add(KIND, session_id, held, header, [{"content": changes["content"]}, before])
        for row_id in ids:
            _overwrite(conn, row_id, changes)
    yield Change(sum(map(len, alike.values())), is_last=True)


def _version(row: Raw) -> str:
    return rows.digest(row, ("content", "tool_calls"))


def _markers(conn: Connection, message: StoredMessage) -> dict[str, bytes]:
    """One for each version, such as a result and its stub, so that history keeps its length.

    A longer version gets a longer marker, which keeps it the one that the reader shows.
    """
    sizes = {}
    for copy in message.copies:
        row = rows.fetch(conn, copy.row_id) or {}
        sizes[_version(row)] = len(_content(row)) + len(row.get("tool_calls") or b"")
    name = MESSAGE_MARKER + b"message %d" % message.copies[0].row_id
    is_taken = "SELECT 1 FROM messages WHERE session_id = ? AND content = CAST(? AS TEXT)"
    while conn.one(is_taken, (message.session_id, name + b"]")):  # its id was used before
        name += b"+"
    markers = {}
    for number, version in enumerate(sorted(sizes, key=sizes.__getitem__), 1):
        ending = b", version %d]" % number if number > 1 else b"]"
        markers[version] = name + ending
    return markers


def _without_text(row: Raw, marker: bytes) -> Raw:
    """Its calls keep their ids and names, since the results that follow refer to them."""
    changes: Raw = {column: None for column in PAYLOAD if row.get(column)}
    for column in changes.keys() & set(REASONING) - JSON_COLUMNS:
        changes[column] = bytearray(marker)  # some providers refuse a reply that has none
    changes["content"] = bytearray(marker)
    calls = parse_json(row["tool_calls"])
    if isinstance(calls, list):
        for call in calls:
            if isinstance(call, dict) and isinstance(call.get("function"), dict):
                call["function"]["arguments"] = "{}"
        changes["tool_calls"] = bytearray(json.dumps(calls).encode())
    return changes


def _within_summary(row: Raw, text: bytes, marker: bytes) -> Raw:
    before, _, after = _content(row).rpartition(text)
    changes: Raw = {"content": bytearray(before + marker + after)}
    if row.get("api_content"):
        changes["api_content"] = None
    return changes


def _overwrite(conn: Connection, row_id: int, changes: Raw) -> None:
    row = rows.fetch(conn, row_id) or {}
    identity = None
    if row.get("display_identity") is not None:
        identity = display_identity(conn.features, row | changes)
    row_edits.overwrite(conn, row_id, changes, identity, row.get("display_order"))


def restore(conn: Connection, record: Record) -> Restored:
    """On the rows that still have the marker, with the copies that Hermes has made since."""
    marked, before = record.rows
    others = [i for i in record.header["all_ids"] if i not in record.header["ids"]]
    query = f"""
        SELECT id FROM messages
        WHERE session_id = ? AND content = CAST(? AS TEXT) AND NOT id {IN_LIST}"""
    ids = conn.column(query, (record.key, marked["content"], listed(others)))
    for row_id in ids:
        _overwrite(conn, row_id, conn.features.fit_message(before))
    return Restored(len(ids))
