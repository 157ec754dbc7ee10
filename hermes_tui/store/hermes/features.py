"""What one store has, read from its schema.

Code outside this package never tests for a column, a table or a release. It asks a question here.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import TypeVar

from hermes_tui.store.hermes import layouts, tables
from hermes_tui.store.hermes.columns import (
    BOOKKEEPING,
    BY_TABLE,
    FLAGS,
    PAYLOAD,
    PLAIN_KEY,
    PROMPT_HASHES,
    UIDS,
)
from hermes_tui.store.hermes.layouts import (
    CJK_INDEX,
    TRASH_PREFIX,
    Layout,
    is_search_object,
    layout_of,
)

T = TypeVar("T")


class State(IntEnum):
    LIVE = 0
    ARCHIVED = 1
    WITHDRAWN = 2

    @property
    def label(self) -> str:
        """Its name in JSON."""
        return self.name.lower()

    @property
    def word(self) -> str:
        """Its name for people."""
        return "undone" if self is State.WITHDRAWN else self.label


@dataclass(frozen=True)
class Features:
    message_columns: tuple[str, ...]
    session_columns: tuple[str, ...]
    ledger_columns: dict[str, tuple[str, ...]]  # of those ledgers that the store has
    schema: dict[str, str]  # every table, index, view and trigger, with its SQL

    @classmethod
    def read(cls, conn: sqlite3.Connection) -> "Features":
        schema = dict(conn.execute("SELECT name, ifnull(sql, '') FROM sqlite_master").fetchall())
        ledgers = {name: columns_of(conn, name) for name in tables.LEDGERS if name in schema}
        return cls(columns_of(conn, "messages"), columns_of(conn, "sessions"), ledgers, schema)

    @property
    def is_hermes(self) -> bool:
        has_messages = {"id", "session_id", *PLAIN_KEY} <= set(self.message_columns)
        return has_messages and {"id", "source", "started_at"} <= set(self.session_columns)

    @property
    def is_replicated(self) -> bool:
        return "_litestream_seq" in self.schema or "_litestream_lock" in self.schema

    # What came with Hermes 0.19.0.

    @property
    def has_states(self) -> bool:
        return all(flag in self.message_columns for flag in FLAGS)

    @property
    def can_archive(self) -> bool:
        return "archived" in self.session_columns

    @property
    def has_compression_locks(self) -> bool:
        return tables.COMPRESSION_LOCKS in self.schema

    @property
    def has_usage_by_model(self) -> bool:
        return tables.USAGE in self.schema

    @property
    def has_routing(self) -> bool:
        return tables.ROUTING in self.schema

    # With 0.20.6.

    @property
    def has_display_metadata(self) -> bool:
        return "display_metadata" in self.message_columns

    @property
    def shows_archived(self) -> bool:
        """Whether Hermes's history includes archived rows."""
        return self.has_display_metadata

    @property
    def has_proactive_prune(self) -> bool:
        return self.has_display_metadata

    @property
    def can_pin(self) -> bool:
        return "pinned" in self.session_columns

    @property
    def marks_turns(self) -> bool:
        """Whether Hermes takes a lease for each turn."""
        return tables.TURN_LEASES in self.schema

    @property
    def has_prompt_table(self) -> bool:
        return "system_prompts" in self.schema

    @property
    def shares_prompts(self) -> bool:
        """Whether a session can name its system prompt by a hash."""
        return "system_prompt_hash" in self.session_columns

    @property
    def prompt_references(self) -> tuple[str, ...]:
        """The columns of sessions that name a row of system_prompts."""
        if not self.has_prompt_table:
            return ()
        return self.present_in_sessions(PROMPT_HASHES)

    # With 0.21.5.

    @property
    def has_display_index(self) -> bool:
        return "display_order" in self.message_columns

    @property
    def delete_moves_peers(self) -> bool:
        """Whether a trigger rewrites the display columns of a deleted row's peers."""
        return tables.DISPLAY_DELETE_TRIGGER in self.schema

    @property
    def update_clears_peers(self) -> bool:
        """Whether a trigger clears the display columns of a changed row's peers."""
        return tables.DISPLAY_UPDATE_TRIGGER in self.schema

    @property
    def auto_deletes_by_default(self) -> bool:
        """The default of `sessions.auto_prune`. A current Hermes has turned it off again."""
        return self.has_display_index and not self.is_current

    @property
    def clears_index_remains(self) -> bool:
        """Whether Hermes drops the tables of a search index whose definition is lost."""
        return self.has_display_index

    # With 0.22.2.

    @property
    def has_uids(self) -> bool:
        return "message_uid" in self.message_columns

    @property
    def keys_calls_by_id(self) -> bool:
        """Whether Hermes's history knows an assistant turn by its call ids."""
        return self.has_uids

    # With a current Hermes.

    @property
    def is_current(self) -> bool:
        return tables.ADMISSIONS in self.schema

    @property
    def prunes_in_place(self) -> bool:
        """If so, a prune leaves no copies."""
        return self.is_current

    @property
    def has_delete_guard(self) -> bool:
        return tables.DELETE_GUARD in self.schema

    @property
    def ledgers(self) -> dict[str, str]:
        """Each ledger that names sessions, with the column that does."""
        naming: dict[str, str] = {}
        for ledger, columns in self.ledger_columns.items():
            for column in ("session_id", "target_session_id"):
                if column in columns:
                    naming[ledger] = column
        return naming

    def ledger_has(self, ledger: str, column: str) -> bool:
        return ledger in self.ledgers and column in self.ledger_columns[ledger]

    # The search indexes.

    @property
    def search_indexes(self) -> list[str]:
        return [name for name in layouts.SEARCH_INDEXES if name in self.schema]

    @property
    def layout(self) -> Layout:
        return layout_of(self.schema)

    @property
    def search_objects(self) -> dict[str, str]:
        """The tables, views and triggers of all search indexes, with their SQL."""
        return {name: sql for name, sql in self.schema.items() if is_search_object(name)}

    @property
    def has_old_index_tables(self) -> bool:
        """Hermes's migration to the compact layout drops them last."""
        return any(name.startswith(TRASH_PREFIX) for name in self.schema)

    def is_attached(self, index: str) -> bool:
        """Whether its triggers keep it up to date."""
        return all(name in self.schema for name in layouts.triggers_of(index))

    def follows_deletes(self, index: str) -> bool:
        return f"{index}_delete" in self.schema

    @property
    def has_cjk_triggers(self) -> bool:
        return any(name in self.schema for name in layouts.triggers_of(CJK_INDEX))

    def copies_text(self, index: str) -> bool:
        """Whether the index keeps its own copy of the text."""
        return "content_rowid" not in self.schema[index]

    def counts_tokens(self, index: str) -> bool:
        """Whether FTS5's table of token counts, with a row for each indexed message, is there."""
        return f"{index}_docsize" in self.schema

    def source_of(self, index: str) -> str:
        """The view or table that has a row for each message which the index should hold."""
        view = layouts.view_of(index)
        if view in self.schema and not self.copies_text(index):
            return view
        return "messages"

    # Tables and columns.

    @property
    def has_meta(self) -> bool:
        return "state_meta" in self.schema

    @property
    def never_reuses_ids(self) -> bool:
        """Whether sqlite_sequence holds the highest id that a message has ever had."""
        return "AUTOINCREMENT" in self.schema["messages"].upper()

    @property
    def has_unique_titles(self) -> bool:
        return "idx_sessions_title_unique" in self.schema

    @property
    def missing_tables(self) -> list[str]:
        """The tables that the store lacks, and cannot do without."""
        needed = ["sessions", "messages", "schema_version"]
        if self.shares_prompts:
            needed.append("system_prompts")
        return [name for name in needed if name not in self.schema]

    def definitions(self, names: Iterable[str]) -> dict[str, str]:
        """The SQL of those that the store has, in the order in which they were created."""
        wanted = set(names)
        return {name: sql for name, sql in self.schema.items() if name in wanted}

    def present(self, columns: Iterable[str]) -> tuple[str, ...]:
        """Those of `columns` that the messages table has."""
        return tuple(column for column in columns if column in self.message_columns)

    def present_in_sessions(self, columns: Iterable[str]) -> tuple[str, ...]:
        return tuple(column for column in columns if column in self.session_columns)

    def fit_message(self, values: Mapping[str, T]) -> dict[str, T]:
        """`values`, without those that this store has no column for."""
        return {column: values[column] for column in self.present(values)}

    def fit_session(self, values: Mapping[str, T]) -> dict[str, T]:
        return {column: values[column] for column in self.present_in_sessions(values)}

    @cached_property
    def unknown_columns(self) -> tuple[str, ...]:
        """The columns of messages that we do not know."""
        known = {column.name for column in BY_TABLE["messages"]}
        return tuple(column for column in self.message_columns if column not in known)

    @property
    def unknown_session_columns(self) -> tuple[str, ...]:
        known = {column.name for column in BY_TABLE["sessions"]}
        return tuple(column for column in self.session_columns if column not in known)

    @cached_property
    def compared(self) -> tuple[str, ...]:
        """The columns beyond the plain key that a copy must match, unknown ones included."""
        ignored = {*BOOKKEEPING, *PLAIN_KEY, *UIDS}
        return tuple(column for column in self.message_columns if column not in ignored)

    # Pieces of SQL. `row` is the alias of the table. A column that the store lacks reads as NULL.

    def column(self, name: str, row: str = "m") -> str:
        if name not in self.message_columns:
            return "NULL"
        return f"{row}.{quoted(name)}"

    def session_column(self, name: str, row: str = "s") -> str:
        if name not in self.session_columns:
            return "NULL"
        return f"{row}.{quoted(name)}"

    def state(self, row: str = "m") -> str:
        """The value of the row's `State`."""
        active = self.column("active", row)
        compacted = self.column("compacted", row)
        return f"(CASE WHEN {active} IS NOT 0 THEN 0 WHEN {compacted} = 1 THEN 1 ELSE 2 END)"

    def live(self, row: str = "m") -> str:
        return f"({self.column('active', row)} IS NOT 0)"

    def visible(self, row: str = "m") -> str:
        return f"({self.state(row)} < 2)"

    def size(self, row: str = "m") -> str:
        sizes = [bytes_of(f"{row}.{column}") for column in self.present(PAYLOAD)]
        return f"({' + '.join(sizes)})"

    def model_only(self, row: str = "m") -> str:
        metadata = self.column("display_metadata", row)
        flag = f"ifnull(json_extract({metadata}, '$.model_only'), 0) <> 0"
        return f"(CASE WHEN json_valid({metadata}) THEN {flag} ELSE 0 END)"

    def is_summary(self, row: str = "m") -> str:
        flag = self.column("_compressed_summary", row)
        openings = "('[CONTEXT COMPA', '[CONTEXT SUMMA', '[PRIOR CONTEXT')"
        return f"({flag} IS 1 OR substr({row}.content, 1, 14) IN {openings})"

    @property
    def by_time(self) -> str:
        """Pins a query to the (session_id, timestamp) index. The planner's choice can be slow."""
        if "idx_messages_session" not in self.schema:
            return ""
        return "INDEXED BY idx_messages_session"


def columns_of(conn: sqlite3.Connection, table: str) -> tuple[str, ...]:
    rows = conn.execute("SELECT name FROM pragma_table_info(?)", (table,)).fetchall()
    return tuple(name for (name,) in rows)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def bytes_of(column: str) -> str:
    # Plain length() counts characters and stops at the NUL that opens a multimodal body.
    if sqlite3.sqlite_version_info >= (3, 43):
        return f"ifnull(octet_length({column}), 0)"
    return f"ifnull(length(CAST({column} AS BLOB)), 0)"


def holds_image(content: str) -> str:
    """Structured content with base64 in it. It opens with a NUL, so it sorts before other text."""
    has_base64 = f"instr(CAST({content} AS BLOB), CAST('base64' AS BLOB)) > 0"
    return f"(CASE WHEN {content} < char(1) THEN {has_base64} ELSE 0 END)"


def alike(columns: tuple[str, ...], first: str, second: str) -> str:
    names = map(quoted, columns)
    return " AND ".join(f"{first}.{name} IS {second}.{name}" for name in names)
