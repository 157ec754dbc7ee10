"""Write an import's additions into the store, and take them out again."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hermes_tui.errors import CheckFailedError
from hermes_tui.store.changes.change import Change, Counts, InTheWayError, Restored, Skip
from hermes_tui.store.deleting import deletion
from hermes_tui.store.hermes.columns import DISPLAY, PROMPT_HASHES
from hermes_tui.store.hermes.tables import USAGE
from hermes_tui.store.importing.fingerprints import GUESSED_TIME, TICK
from hermes_tui.store.importing.placing import LABEL, UNKNOWN_SOURCE, Addition
from hermes_tui.store.importing.stores import StoreSource
from hermes_tui.store.ours.undo_file import RECORD_BYTES, RECORD_ROWS, Record, UndoWriter
from hermes_tui.store.slimming import prompts
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw, Tally, text_of
from hermes_tui.store.tables import copying, row_edits, sessions, transcript
from hermes_tui.store.tables.copying import SessionCopy
from hermes_tui.text import json_object

KIND = "imported"
_HANDOFF = ("handoff_state", "handoff_platform", "handoff_error")
_MAY_BE_THE_ONLY_COPY = (
    "the file that they came from has changed or is gone, so the store may have the only copy. "
    "`hermes-tui delete` removes a session and keeps a copy"
)
_DEFAULTS = {"active": 1, "compacted": 0, "_compressed_summary": 0}  # an older store has NULLs


@dataclass
class ImportCounts(Counts):
    sessions: int = 0
    messages: int = 0
    finished: int = 0  # additions; two files can add to one session


def add(conn: Connection, undo: UndoWriter, addition: Addition) -> Iterator[Change]:
    session_id = addition.session_id
    has_session = copying.exists(conn, session_id)
    if has_session == addition.is_new or _row_count(conn, addition) != addition.rows_before:
        yield Change(skipped=[Skip(session_id, "it changed after the preview")], is_last=True)
        return
    if addition.is_new:
        _add_usage_table(conn, addition)
        copying.add_session(conn, _new_session(addition), label=LABEL, session_id=session_id)
        _add_slimmed_prompt(conn, addition)
        _record(conn, undo, addition, range(0))

    slots: dict[int, int] = {}
    added = 0
    for part in copying.in_parts(_fitted_rows(conn, addition), RECORD_ROWS, RECORD_BYTES):
        if added and _row_count(conn, addition) != addition.rows_before + added:
            yield Change(skipped=[Skip(session_id, "Hermes wrote to it meanwhile")], is_last=True)
            return
        _record(conn, undo, addition, copying.append_rows(conn, session_id, part, slots))
        added += len(part)
        yield Change(len(part))

    if _row_count(conn, addition) != addition.rows_before + len(addition.row_ids):
        raise CheckFailedError(f"session {session_id!r} did not get all of its rows")
    counts = ImportCounts(sessions=int(addition.is_first), messages=addition.messages, finished=1)
    yield Change(counts=counts, is_last=True)


def _row_count(conn: Connection, addition: Addition) -> int:
    return sessions.row_count(conn, addition.session_id)


def _record(conn: Connection, undo: UndoWriter, addition: Addition, ids: range) -> None:
    """With no ids, it stands for the session's own row."""
    times = list(_times_from(conn, addition.session_id, ids.start).values()) if ids else []
    header = {
        "first": ids.start,
        "times": times,
        "source": str(addition.source.path),
        "source_mark": _without_inode(addition.source.mark),
    }
    undo.add(KIND, addition.session_id, Tally(len(ids), 0), header, [])


def _times_from(conn: Connection, session_id: str, first_id: int) -> dict[int, str]:
    """By row id. They tell our rows from any that Hermes gave the same ids after a stop."""
    query = """SELECT id, CAST(timestamp AS TEXT) FROM messages
               WHERE session_id = ? AND id >= ? ORDER BY id"""
    return dict(conn.all(query, (session_id, first_id)))


def _add_slimmed_prompt(conn: Connection, addition: Addition) -> None:
    source = addition.source
    if not isinstance(source, StoreSource) or not conn.features.has_prompt_table:
        return
    if addition.may_have_redacted_text:
        return
    values = source.slimmed_prompt(addition.source_id)
    if values and prompts.lacks_prompt(conn, addition.session_id):
        prompts.set_prompt(conn, addition.session_id, values)


def _add_usage_table(conn: Connection, addition: Addition) -> None:
    """A store that we created lacks it until Hermes has opened it."""
    source = addition.source
    if conn.features.has_usage_by_model or not isinstance(source, StoreSource):
        return
    if conn.features.has_states:
        for statement in source.features.definitions([USAGE]).values():
            conn.execute(statement)
            conn.forget_features()


def _new_session(addition: Addition) -> SessionCopy:
    copy = addition.source.session(addition.source_id)
    row = {column: value for column, value in copy.row.items() if value is not None}
    row["source"] = row.get("source") or UNKNOWN_SOURCE
    row.setdefault("started_at", time.time())
    row |= {"message_count": 0, "tool_call_count": 0}  # they rise as the rows come
    for column in _HANDOFF:  # a gateway would carry out a handoff that was pending
        row.pop(column, None)
    if addition.may_have_redacted_text:  # Hermes builds a prompt again, and can do without a title
        copy = replace(copy, prompts=())
        for column in ("title", "system_prompt", *PROMPT_HASHES):
            row.pop(column, None)
    if not copy.prompts:
        row.pop(PROMPT_HASHES[0], None)

    if addition.parent_id is not None:
        _move_to_parent(row, addition.parent_id)
    elif addition.is_renamed:
        # Hermes lists only one continuation of a session.
        row.pop("parent_session_id", None)
    if addition.is_renamed:
        # The session whose id it had keeps the chat.
        row.pop("session_key", None)
    return replace(copy, row=row)


def _move_to_parent(row: Raw, parent_id: str) -> None:
    """A branch or a delegate also names its parent in its settings."""
    former = text_of(row["parent_session_id"])
    row["parent_session_id"] = parent_id
    settings = json_object(row.get("model_config"))
    markers = [key for key, value in settings.items() if value == former]
    if markers:
        row["model_config"] = json.dumps(settings | dict.fromkeys(markers, parent_id))


def _fitted_rows(conn: Connection, addition: Addition) -> Iterator[Raw]:
    source = addition.source
    # Where they are NULL, Hermes works the display columns out when it next reads the session.
    keeps_display = (
        addition.is_new
        and isinstance(source, StoreSource)
        and source.features.keys_calls_by_id == conn.features.keys_calls_by_id
    )
    query = "SELECT max(timestamp) FROM messages WHERE session_id = ? AND timestamp < ?"
    newest = conn.one(query, (addition.session_id, time.time())) or 0
    for row in source.rows(addition.source_id, addition.row_ids):
        for column, default in _DEFAULTS.items():
            if row.get(column) is None:
                row[column] = default
        if not keeps_display:
            row |= dict.fromkeys(DISPLAY)
        if GUESSED_TIME in row:
            newest = row["timestamp"] = max(row["timestamp"], newest + TICK)
        yield row


def take_out(conn: Connection, record: Record) -> Restored:
    """Undo one record. A session that has gone on since stays as it is."""
    session_id = record.key
    ours = dict(enumerate(record.header["times"], record.header["first"]))
    if not copying.exists(conn, session_id):
        return Restored()
    if not _is_unchanged(Path(record.header["source"]), record.header["source_mark"]):
        raise InTheWayError(_MAY_BE_THE_ONLY_COPY)

    remaining = _times_from(conn, session_id, record.header["first"])
    if not remaining.items() <= ours.items():
        raise InTheWayError("the session has gone on since")
    if not ours:
        for change in deletion.delete_sessions(conn, UndoWriter(None, "", Path()), [session_id]):
            for skip in change.skipped:
                raise InTheWayError(skip.reason)
        return Restored()
    messages, calls = transcript.counters_of(conn, sorted(remaining))
    row_edits.delete(conn, sorted(remaining))
    transcript.shift_counters(conn, session_id, -messages, -calls)
    return Restored(len(remaining))


def _is_unchanged(source: Path, mark_at_import: list[int]) -> bool:
    exists = source.exists() or source.with_name(f"{source.name}-wal").exists()
    return exists and _without_inode(vacuum.change_mark(source)) == mark_at_import


def _without_inode(mark: tuple[int, ...]) -> list[int]:
    """Some disks number their files anew each time that they are mounted."""
    return list(mark[1:])
