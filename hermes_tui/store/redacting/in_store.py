"""Find a secret in the store, and take it out of every table and of the search indexes."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from hermes_tui.progress import Progress
from hermes_tui.store.changes.change import Change
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import is_search_object
from hermes_tui.store.indexes import fts, trigrams
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.ours.undo_file import UndoWriter
from hermes_tui.store.redacting.redactor import Redactor
from hermes_tui.store.redacting.secret import Secret
from hermes_tui.store.sqlite import rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import LOWEST_ID, Raw
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.session_flags import LONGEST_TITLE

_INDEXED = ("content", "tool_name", "tool_calls")
# The words of a stored call and of structured content. Without them, Hermes could not read it.
_WORDS_OF_THE_FORMAT = (
    '{"role": "assistant", "tool_calls": [{"call_id": "", "response_item_id": "", '
    '"type": "function", "function": {"name": "", "arguments": ""}}]} session_meta tool_call_id '
    '{"type": "image_url", "image_url": {"url": "data:image/png;base64, data:image/jpeg;base64,'
)


@dataclass
class Places:
    """Where the store holds a secret."""

    message_ids: list[int] = field(default_factory=list)
    by_session: Counter[str] = field(default_factory=Counter)  # how many of those
    bytes_by_session: Counter[str] = field(default_factory=Counter)
    other_rows: Counter[str] = field(default_factory=Counter)  # by table
    is_name_of_a_call: bool = False  # a provider refuses the marker as a tool's name or a call's id

    @property
    def rows(self) -> int:
        return len(self.message_ids) + self.other_rows.total()


class _Hit(NamedTuple):
    row_id: int
    session_id: str
    bytes: int
    is_name_of_a_call: bool


def is_part_of_the_format(conn: Connection, secret: Secret) -> bool:
    """Whether Hermes needs the text, as a word of its format or to tie rows together."""
    names = " ".join([_WORDS_OF_THE_FORMAT, *conn.features.message_columns])
    if secret.text in names:
        return True
    columns = conn.features.present_in_sessions(("id", "source", "end_reason"))
    query = f"SELECT {', '.join(columns)} FROM sessions WHERE {_may_hold(columns, secret)}"
    keys = conn.raw(query, secret.needles)
    return any(_holds(row, secret) for row in keys)


async def find_places(db: Database, secret: Secret) -> Places:
    places = Places()
    async for page in db.in_chunks(partial(_next_messages_with, secret=secret), LOWEST_ID):
        for hit in page:
            places.message_ids.append(hit.row_id)
            places.by_session[hit.session_id] += 1
            places.bytes_by_session[hit.session_id] += hit.bytes
            places.is_name_of_a_call |= hit.is_name_of_a_call
    for table in await db.run(_other_tables):
        places.other_rows[table] = await db.run(_count_rows_with, table, secret)
    return places


def _may_hold(columns: Sequence[str], secret: Secret) -> str:
    """A condition whose parameters are the secret's needles."""
    numbers = range(1, len(secret.needles) + 1)
    tests = [f"instr(CAST({quoted(name)} AS BLOB), ?{n})" for name in columns for n in numbers]
    # SQLite limits how deep an expression is, and a list has no depth.
    return f"1 IN ({', '.join(f'{test} > 0' for test in tests)})"


def _holds(row: Raw, secret: Secret) -> bool:
    strings = (value for value in row.values() if isinstance(value, bytes | bytearray))
    return any(map(secret.is_in, strings))


def _next_messages_with(
    conn: Connection, start: int, size: int, secret: Secret
) -> tuple[list[_Hit], int | None]:
    """A step for `Database.in_chunks`."""

    def place(row: Raw) -> _Hit | None:
        if not _holds(row, secret):
            return None
        session_id = rows.text_of(row["session_id"]) or ""
        names = {column: row.get(column) for column in ("tool_name", "tool_call_id")}
        return _Hit(row["id"], session_id, rows.size_of(row), _holds(names, secret))

    first = conn.one("SELECT min(id) FROM messages WHERE id >= ?", (start,))
    if first is None:
        return [], None
    condition = _may_hold(_text_columns(conn, "messages"), secret)
    query = f"SELECT * FROM messages WHERE id >= {first} AND id < {first + size} AND {condition}"
    return list(filter(None, conn.map_raw(place, query, secret.needles))), first + size


def _text_columns(conn: Connection, table: str) -> list[str]:
    """All but those for numbers, into which Hermes writes no text."""
    query = "SELECT name FROM pragma_table_info(?) WHERE upper(type) NOT IN ('INTEGER', 'REAL')"
    return conn.column(query, (table,))


def _other_tables(conn: Connection) -> list[str]:
    """The tables with text besides messages, known or not. The indexes follow by their triggers."""
    query = """
        SELECT name FROM sqlite_master
        WHERE type = 'table' AND rootpage AND name <> 'messages' AND name NOT GLOB 'sqlite_*'"""
    tables = [name for name in conn.column(query) if not is_search_object(name)]
    return [table for table in tables if _text_columns(conn, table)]


def _count_rows_with(conn: Connection, table: str, secret: Secret) -> int:
    query = f"SELECT * FROM {quoted(table)} WHERE {_may_hold(_text_columns(conn, table), secret)}"
    return sum(conn.map_raw(partial(_holds, secret=secret), query, secret.needles))


def redact_messages(
    conn: Connection, _undo: UndoWriter, secret: Secret, ids: Sequence[int]
) -> Iterator[Change]:
    """For one transaction: history would show copies that differ as two messages."""
    with closing(ColdStorage(conn.path)) as cold:
        redactor = Redactor(secret, conn.features, cold)
        for row_id in ids:
            row = rows.fetch(conn, row_id) or {}
            changes = redactor.changes_to(row)
            if changes:
                identity = changes.pop("display_identity", row.get("display_identity"))
                row_edits.overwrite(conn, row_id, changes, identity, row.get("display_order"))
                yield Change(1)


def redact_other_tables(conn: Connection, _undo: UndoWriter, secret: Secret) -> Iterator[Change]:
    def redacted(value: bytes) -> bytes:
        return secret.removed_from(value, must_stay_json=True)

    conn.create_function("redacted", 1, redacted, deterministic=True)
    holding = {table: _count_rows_with(conn, table, secret) for table in _other_tables(conn)}
    _redact_titles(conn, secret)
    _redact_shared_prompts(conn, secret)
    for table in filter(holding.get, holding):
        for column in map(quoted, _text_columns(conn, table)):
            value = f"redacted(CAST({column} AS BLOB))"
            # A row that would collide with another stays, and the last search reports it.
            conn.execute(
                f"""UPDATE OR IGNORE {quoted(table)}
                    SET {column} = iif(typeof({column}) = 'blob', {value}, CAST({value} AS TEXT))
                    WHERE {column} NOTNULL AND {value} <> CAST({column} AS BLOB)"""
            )
    yield Change(sum(holding.values()))


def _redact_titles(conn: Connection, secret: Secret) -> None:
    """Hermes wants them unique, and not too long."""
    query = f"SELECT id, title FROM sessions WHERE {_may_hold(['title'], secret)}"
    for session_id, title in conn.all(query, secret.needles):
        redacted = secret.hidden_in(str(title))
        if redacted == title:
            continue
        free = redacted[:LONGEST_TITLE]
        number = 1
        while conn.one("SELECT 1 FROM sessions WHERE title = ?", (free,)):
            number += 1
            suffix = f" ({number})"
            free = redacted[: LONGEST_TITLE - len(suffix)] + suffix
        rows.update(conn, "sessions", session_id, {"title": free})


def _redact_shared_prompts(conn: Connection, secret: Secret) -> None:
    """A prompt is stored under the hash of its text."""
    if not conn.features.has_prompt_table:
        return
    query = f"SELECT hash FROM system_prompts WHERE {_may_hold(['prompt'], secret)}"
    for old_hash in conn.column(query, secret.needles):
        old = conn.one("SELECT CAST(prompt AS BLOB) FROM system_prompts WHERE hash = ?", [old_hash])
        new = secret.removed_from(old)
        if new == old:
            continue
        new_hash = hashlib.sha256(new).hexdigest()
        insert = "INSERT OR IGNORE INTO system_prompts (hash, prompt) VALUES (?, CAST(? AS TEXT))"
        conn.execute(insert, (new_hash, new))
        for column in conn.features.prompt_references:
            conn.execute(
                f"UPDATE sessions SET {column} = ? WHERE {column} = ?", (new_hash, old_hash)
            )
        conn.execute("DELETE FROM system_prompts WHERE hash = ?", (old_hash,))


def rebuild_indexes(
    conn: Connection, _undo: UndoWriter, secret: Secret, progress: Progress
) -> Iterator[Change]:
    """A merge is not enough. It can keep a delete marker, which spells out the deleted word."""
    for index in filter(conn.features.copies_text, conn.features.search_indexes):
        # It is rebuilt from its own copy of the text, which can have missed a delete.
        stale = _stale_hits(conn, index, secret)
        gone = set(stale) - rows.existing(conn, stale)
        conn.execute(f"DELETE FROM {index} WHERE rowid {rows.IN_LIST}", [rows.listed(gone)])
    fts.rebuild_all(conn, trigrams.forms(conn), progress)
    yield Change()


def is_in_an_index(conn: Connection, secret: Secret) -> bool:
    return any(_stale_hits(conn, index, secret) for index in conn.features.search_indexes)


def _stale_hits(conn: Connection, index: str, secret: Secret) -> list[int]:
    """The rows for which the index has the secret's words, and whose text no longer has them."""
    phrase = '"' + secret.text.encode("utf-8", "replace").decode().replace('"', '""') + '"'
    words = _letters_and_digits(secret.text)
    stale = []
    for row_id in conn.column(f"SELECT rowid FROM {index}(?)", (phrase.replace("\0", " "),)):
        row = rows.fetch(conn, row_id) or {}
        text = " ".join(rows.text_of(row.get(name)) or "" for name in _INDEXED)
        if words not in _letters_and_digits(text):
            stale.append(row_id)
    return stale


def _letters_and_digits(text: str) -> str:
    """An index ignores case, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text))).casefold()
