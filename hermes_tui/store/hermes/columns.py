"""The columns of Hermes's main tables. Every list of columns that we use is made from these.

To teach us a new column, add its line where a new store of Hermes has it.
"""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from itertools import combinations
from typing import NamedTuple


class Release(IntEnum):
    """The releases of Hermes that changed the store."""

    V13 = auto()  # 0.13.0
    V19 = auto()  # 0.19.0
    V20 = auto()  # 0.20.6
    V21 = auto()  # 0.21.5
    V22 = auto()  # 0.22.2
    CURRENT = auto()  # 0.22.4 and later


class Role(Enum):
    """What a column is for."""

    OTHER = auto()
    IDENTITY = auto()  # says which row this is, and whose
    CONTENT = auto()
    CALLS = auto()
    REASONING = auto()  # a slim may move it to cold storage
    REPLY = auto()  # can be the only visible reply, so a slim leaves it
    STATE = auto()  # live, archived or undone
    DISPLAY = auto()  # the row's place in Hermes's history, which Hermes can work out again
    UID = auto()
    PROMPT_HASH = auto()  # names a row of system_prompts
    TOKENS = auto()  # together, all that was sent and received
    ROUTE = auto()  # says which provider answered


class Column(NamedTuple):
    name: str
    declaration: str
    since: Release
    role: Role = Role.OTHER
    is_json: bool = False

    @property
    def is_number(self) -> bool:
        return self.declaration.startswith(("INTEGER", "REAL"))


_COUNTER = "INTEGER DEFAULT 0"
_REQUIRED_COUNTER = "INTEGER NOT NULL DEFAULT 0"
_PROMPT_KEY = "TEXT REFERENCES system_prompts (hash)"

MESSAGES = (
    Column("id", "INTEGER PRIMARY KEY AUTOINCREMENT", Release.V13, Role.IDENTITY),
    Column("session_id", "TEXT NOT NULL REFERENCES sessions (id)", Release.V13, Role.IDENTITY),
    Column("role", "TEXT NOT NULL", Release.V13),
    Column("content", "TEXT", Release.V13, Role.CONTENT),
    Column("tool_call_id", "TEXT", Release.V13),
    Column("tool_calls", "TEXT", Release.V13, Role.CALLS, is_json=True),
    Column("tool_name", "TEXT", Release.V13),
    Column("effect_disposition", "TEXT", Release.V19),
    Column("timestamp", "REAL NOT NULL", Release.V13),
    Column("token_count", "INTEGER", Release.V13),
    Column("finish_reason", "TEXT", Release.V13),
    Column("reasoning", "TEXT", Release.V13, Role.REASONING),
    Column("reasoning_content", "TEXT", Release.V13, Role.REASONING),
    Column("reasoning_details", "TEXT", Release.V13, Role.REASONING, is_json=True),
    Column("codex_reasoning_items", "TEXT", Release.V13, Role.REASONING, is_json=True),
    Column("codex_message_items", "TEXT", Release.V13, Role.REPLY, is_json=True),
    Column("platform_message_id", "TEXT", Release.V19),
    Column("observed", _COUNTER, Release.V19),
    Column("_compressed_summary", _REQUIRED_COUNTER, Release.V20),
    Column("active", "INTEGER NOT NULL DEFAULT 1", Release.V19, Role.STATE),
    Column("compacted", _REQUIRED_COUNTER, Release.V19, Role.STATE),
    Column("api_content", "TEXT", Release.V19, Role.CONTENT),
    Column("display_kind", "TEXT", Release.V20),
    Column("display_metadata", "TEXT", Release.V20, is_json=True),
    Column("display_identity", "BLOB", Release.V21, Role.DISPLAY),
    Column("display_order", "INTEGER", Release.V21, Role.DISPLAY),
    Column("message_uid", "TEXT", Release.V22, Role.UID),
    Column("absorbed_message_uids", "TEXT", Release.V22, Role.UID, is_json=True),
    Column("tool_call_uids", "TEXT", Release.V22, Role.UID, is_json=True),
    Column("tool_call_uid", "TEXT", Release.V22, Role.UID),
)

SESSIONS = (
    Column("id", "TEXT PRIMARY KEY", Release.V13, Role.IDENTITY),
    Column("runtime_revision", _REQUIRED_COUNTER, Release.CURRENT),
    Column("runtime_generation", _REQUIRED_COUNTER, Release.CURRENT),
    Column("source", "TEXT NOT NULL", Release.V13),
    Column("created_source", "TEXT", Release.V22),
    Column("user_id", "TEXT", Release.V13),
    Column("session_key", "TEXT", Release.V19),
    Column("chat_id", "TEXT", Release.V19),
    Column("chat_type", "TEXT", Release.V19),
    Column("thread_id", "TEXT", Release.V19),
    Column("display_name", "TEXT", Release.V19),
    Column("origin_json", "TEXT", Release.V19),
    Column("expiry_finalized", _COUNTER, Release.V19),
    Column("model", "TEXT", Release.V13, Role.ROUTE),
    Column("model_config", "TEXT", Release.V13),
    Column("system_prompt", "TEXT", Release.V13),
    Column("system_prompt_hash", _PROMPT_KEY, Release.V20, Role.PROMPT_HASH),
    Column("parent_session_id", "TEXT REFERENCES sessions (id)", Release.V13),
    Column("started_at", "REAL NOT NULL", Release.V13),
    Column("ended_at", "REAL", Release.V13),
    Column("end_reason", "TEXT", Release.V13),
    Column("message_count", _COUNTER, Release.V13),
    Column("tool_call_count", _COUNTER, Release.V13),
    Column("input_tokens", _COUNTER, Release.V13, Role.TOKENS),
    Column("output_tokens", _COUNTER, Release.V13, Role.TOKENS),
    Column("cache_read_tokens", _COUNTER, Release.V13, Role.TOKENS),
    Column("cache_write_tokens", _COUNTER, Release.V13, Role.TOKENS),
    Column("reasoning_tokens", _COUNTER, Release.V13),
    Column("cwd", "TEXT", Release.V19),
    Column("git_branch", "TEXT", Release.V19),
    Column("git_repo_root", "TEXT", Release.V19),
    Column("git_metadata_generation", _REQUIRED_COUNTER, Release.V20),
    Column("billing_provider", "TEXT", Release.V13, Role.ROUTE),
    Column("billing_base_url", "TEXT", Release.V13, Role.ROUTE),
    Column("billing_mode", "TEXT", Release.V13),
    Column("estimated_cost_usd", "REAL", Release.V13),
    Column("actual_cost_usd", "REAL", Release.V13),
    Column("cost_status", "TEXT", Release.V13),
    Column("cost_source", "TEXT", Release.V13),
    Column("pricing_version", "TEXT", Release.V13),
    Column("title", "TEXT", Release.V13),
    Column("title_source", "TEXT", Release.V20),
    Column("last_activity_at", "REAL", Release.V20),
    Column("last_activity_description", "TEXT", Release.V20),
    Column("last_activity_provenance", "TEXT", Release.V20),
    Column("api_call_count", _COUNTER, Release.V13),
    Column("handoff_state", "TEXT", Release.V13),
    Column("handoff_platform", "TEXT", Release.V13),
    Column("handoff_error", "TEXT", Release.V13),
    Column("compression_failure_cooldown_until", "REAL", Release.V19),
    Column("compression_failure_error", "TEXT", Release.V19),
    Column("compression_fallback_streak", _REQUIRED_COUNTER, Release.V19),
    Column("compression_ineffective_count", _REQUIRED_COUNTER, Release.V20),
    Column("compression_recovery_deadline", "REAL", Release.V21),
    Column("compression_overload_streak", _REQUIRED_COUNTER, Release.V22),
    Column("profile_name", "TEXT", Release.V19),
    Column("transport_profile", "TEXT", Release.V21),
    Column("rewind_count", _REQUIRED_COUNTER, Release.V19),
    Column("archived", _REQUIRED_COUNTER, Release.V19),
    Column("auto_archived", _REQUIRED_COUNTER, Release.V22),
    Column("pinned", _REQUIRED_COUNTER, Release.V20),
    Column("hidden", _REQUIRED_COUNTER, Release.V20),
    Column("last_read_at", "REAL", Release.V20),
    Column("tool_names", "TEXT", Release.V21, Role.PROMPT_HASH),
    Column("transcript_revision", _REQUIRED_COUNTER, Release.CURRENT),
)

SYSTEM_PROMPTS = (
    Column("hash", "TEXT PRIMARY KEY", Release.V20, Role.IDENTITY),
    Column("prompt", "TEXT NOT NULL", Release.V20),
)

BY_TABLE = {"system_prompts": SYSTEM_PROMPTS, "messages": MESSAGES, "sessions": SESSIONS}


def _names(table: tuple[Column, ...], *roles: Role) -> tuple[str, ...]:
    return tuple(column.name for role in roles for column in table if column.role is role)


# Of messages. The bytes of a row are those of its PAYLOAD.
PAYLOAD = _names(MESSAGES, Role.CONTENT, Role.CALLS, Role.REASONING, Role.REPLY)
REASONING = _names(MESSAGES, Role.REASONING)
FLAGS = _names(MESSAGES, Role.STATE)
DISPLAY = _names(MESSAGES, Role.DISPLAY)
UIDS = _names(MESSAGES, Role.UID)
BOOKKEEPING = frozenset(_names(MESSAGES, Role.IDENTITY, Role.STATE, Role.DISPLAY))
JSON_COLUMNS = frozenset(column.name for column in MESSAGES if column.is_json)
ZERO_WHEN_ABSENT = tuple(
    column.name
    for column in MESSAGES
    if column.declaration.endswith("DEFAULT 0") and column.name not in BOOKKEEPING
)
# Rows that agree in these are one message in Hermes's history. It hashes them in this order.
PLAIN_KEY = ("role", "content", "timestamp", "tool_call_id", "tool_calls", "tool_name")

# Of sessions.
PROMPT_HASHES = _names(SESSIONS, Role.PROMPT_HASH)
TOKEN_COUNTS = _names(SESSIONS, Role.TOKENS)
ROUTE = _names(SESSIONS, Role.ROUTE)


def possible_orders(table: str) -> Iterator[list[str]]:
    """Each order that the table's columns can have, those that take the fewest upgrades first.

    A new store has its release's columns in the order above. An upgrade appends the missing ones.
    """
    seen: list[list[str]] = []
    for length in range(1, len(Release) + 1):
        for upgrades in combinations(Release, length):
            order = _order_after(BY_TABLE[table], upgrades)
            if order and order not in seen:
                seen.append(order)
                yield order


def _order_after(table: tuple[Column, ...], releases: tuple[Release, ...]) -> list[str]:
    order: list[str] = []
    for release in releases:
        added = [column.name for column in table if column.since <= release]
        order += [name for name in added if name not in order]
    return order
