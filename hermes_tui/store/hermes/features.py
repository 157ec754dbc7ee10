"""What this store has, read from its schema. Nothing else looks at what differs between Hermes releases."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

WORD_INDEX = "messages_fts"
TRIGRAM_INDEX = "messages_fts_trigram"
CJK_INDEX = "messages_fts_cjk"
TRASH_PREFIX = "fts_v22_trash_"  # the old indexes, while Hermes migrates

PAYLOAD = (
    "content", "api_content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details",
    "codex_reasoning_items", "codex_message_items",
)  # fmt: skip
PLAIN_KEY = ("role", "content", "timestamp", "tool_call_id", "tool_calls", "tool_name")
FLAGS = ("active", "compacted")
DISPLAY = ("display_identity", "display_order")
UIDS = ("message_uid", "absorbed_message_uids", "tool_call_uids", "tool_call_uid")


class State(IntEnum):
    LIVE = 0
    ARCHIVED = 1
    WITHDRAWN = 2

    @property
    def label(self) -> str:
        return self.name.lower()


class Layout(Enum):
    NONE = "none"
    INLINE = "inline"  # each index holds its own copy of the text
    OLDER = "older"  # external content, but with more text indexed than today
    COMPACT = "compact"


def layout_of(schema: Mapping[str, str]) -> Layout:
    words = schema.get(WORD_INDEX)
    if words is None:
        return Layout.NONE
    if "tool_name" not in words:
        return Layout.INLINE
    older = "messages_fts_src" not in words or "tool_calls" in schema.get(TRIGRAM_INDEX, "")
    return Layout.OLDER if older else Layout.COMPACT


def is_search_object(name: str) -> bool:
    """A table, view or trigger of a search index, all of which can be built again from the messages."""
    return name.startswith((WORD_INDEX, TRASH_PREFIX))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def bytes_of(column: str) -> str:
    # Plain length() counts characters and stops at the NUL that opens a multimodal body.
    if sqlite3.sqlite_version_info >= (3, 43):
        return f"ifnull(octet_length({column}), 0)"
    return f"ifnull(length(CAST({column} AS BLOB)), 0)"


def holds_image(content: str) -> str:
    """Structured content with base64 in it. It opens with a NUL, so it sorts before all other text."""
    return f"(CASE WHEN {content} < char(1) THEN instr(CAST({content} AS BLOB), CAST('base64' AS BLOB)) > 0 ELSE 0 END)"


@dataclass(frozen=True)
class Features:
    message_columns: tuple[str, ...]
    session_columns: tuple[str, ...]
    admission_columns: tuple[str, ...]  # of session_admissions, which only Hermes's main branch has
    schema: dict[str, str]  # every table, index, view and trigger, with its SQL

    @classmethod
    def read(cls, conn: sqlite3.Connection) -> "Features":
        schema = dict(conn.execute("SELECT name, ifnull(sql, '') FROM sqlite_master").fetchall())
        admissions = (
            columns_of(conn, "session_admissions") if "session_admissions" in schema else ()
        )
        return cls(columns_of(conn, "messages"), columns_of(conn, "sessions"), admissions, schema)

    @property
    def is_hermes(self) -> bool:
        has_messages = {"id", "session_id", *PLAIN_KEY} <= set(self.message_columns)
        return has_messages and {"id", "source", "started_at"} <= set(self.session_columns)

    @property
    def has_states(self) -> bool:
        return "active" in self.message_columns and "compacted" in self.message_columns

    @property
    def has_display_index(self) -> bool:
        """True once Hermes 0.21.5 or later has opened the store."""
        return "display_order" in self.message_columns

    @property
    def shows_archived(self) -> bool:
        """From 0.20.6, history includes archived rows."""
        return "display_metadata" in self.message_columns

    @property
    def has_proactive_prune(self) -> bool:
        """It came with 0.20.6."""
        return self.shows_archived

    @property
    def keys_calls_by_id(self) -> bool:
        """From 0.22.2, history knows an assistant turn by its call ids."""
        return "message_uid" in self.message_columns

    @property
    def admitted_session(self) -> str | None:
        """The column of session_admissions that names the session."""
        return next(
            (
                name
                for name in ("target_session_id", "session_id")
                if name in self.admission_columns
            ),
            None,
        )

    @property
    def search_indexes(self) -> list[str]:
        return [name for name in (WORD_INDEX, TRIGRAM_INDEX) if name in self.schema]

    @property
    def layout(self) -> Layout:
        return layout_of(self.schema)

    @property
    def has_meta(self) -> bool:
        return "state_meta" in self.schema

    @property
    def is_replicated(self) -> bool:
        return "_litestream_seq" in self.schema or "_litestream_lock" in self.schema

    def present(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(column for column in columns if column in self.message_columns)

    @cached_property
    def compared(self) -> tuple[str, ...]:
        """The columns beyond the plain key that a copy must match, unknown ones included."""
        ignored = {"id", "session_id", *PLAIN_KEY, *FLAGS, *DISPLAY, *UIDS}
        return tuple(column for column in self.message_columns if column not in ignored)

    # SQL fragments. `row` is the alias of the messages table.

    def column(self, name: str, row: str = "m") -> str:
        return f"{row}.{quoted(name)}" if name in self.message_columns else "NULL"

    def state(self, row: str = "m") -> str:
        active, compacted = (self.column(flag, row) for flag in FLAGS)
        return f"(CASE WHEN {active} IS NOT 0 THEN 0 WHEN {compacted} = 1 THEN 1 ELSE 2 END)"

    def live(self, row: str = "m") -> str:
        return f"({self.column('active', row)} IS NOT 0)"

    def visible(self, row: str = "m") -> str:
        return f"({self.state(row)} < 2)"

    def size(self, row: str = "m") -> str:
        return (
            "(" + " + ".join(bytes_of(f"{row}.{column}") for column in self.present(PAYLOAD)) + ")"
        )

    def model_only(self, row: str = "m") -> str:
        metadata = self.column("display_metadata", row)
        flag = f"ifnull(json_extract({metadata}, '$.model_only'), 0) <> 0"
        return f"(CASE WHEN json_valid({metadata}) THEN {flag} ELSE 0 END)"

    def is_summary(self, row: str = "m") -> str:
        openings = "('[CONTEXT COMPA', '[CONTEXT SUMMA', '[PRIOR CONTEXT')"
        return f"({self.column('_compressed_summary', row)} IS 1 OR substr({row}.content, 1, 14) IN {openings})"

    @property
    def by_time(self) -> str:
        """Pins a query to the (session_id, timestamp) index, where the planner might pick a quadratic plan."""
        return "INDEXED BY idx_messages_session" if "idx_messages_session" in self.schema else ""


def columns_of(conn: sqlite3.Connection, table: str) -> tuple[str, ...]:
    return tuple(
        name
        for (name,) in conn.execute("SELECT name FROM pragma_table_info(?)", (table,)).fetchall()
    )


def alike(columns: tuple[str, ...], first: str, second: str) -> str:
    return " AND ".join(
        f"{first}.{quoted(column)} IS {second}.{quoted(column)}" for column in columns
    )
