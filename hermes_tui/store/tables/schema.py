"""Create a store in the shape of Hermes 0.22.2, which adds its other tables and triggers when it first opens it."""

from collections.abc import Iterator

from hermes_tui.store.hermes.features import PAYLOAD
from hermes_tui.store.indexes import fts
from hermes_tui.store.sqlite.connection import Connection

SCHEMA_VERSION = 31

_COUNTER, _FLAG = "INTEGER DEFAULT 0", "INTEGER NOT NULL DEFAULT 0"
_LEASE = {"TEXT NOT NULL": "holder", "REAL NOT NULL": "acquired_at expires_at"}

# Table, then declaration, then the columns declared that way.
_TABLES = {
    "schema_version": {"INTEGER NOT NULL": "version"},
    "system_prompts": {"TEXT PRIMARY KEY": "hash", "TEXT NOT NULL": "prompt"},
    "compression_locks": {"TEXT PRIMARY KEY": "session_id", **_LEASE},
    "session_turn_leases": {"TEXT PRIMARY KEY": "conversation_id", **_LEASE},
    "sessions": {
        "TEXT PRIMARY KEY": "id",
        "TEXT NOT NULL": "source",
        "REAL NOT NULL": "started_at",
        "TEXT REFERENCES sessions (id)": "parent_session_id",
        "TEXT REFERENCES system_prompts (hash)": "system_prompt_hash",
        "REAL": """ended_at last_activity_at last_read_at actual_cost_usd estimated_cost_usd
            compression_failure_cooldown_until compression_recovery_deadline""",
        _COUNTER: """message_count tool_call_count api_call_count cache_read_tokens cache_write_tokens input_tokens
            output_tokens reasoning_tokens expiry_finalized""",
        _FLAG: """archived auto_archived hidden pinned rewind_count git_metadata_generation
            compression_fallback_streak compression_ineffective_count compression_overload_streak""",
        "TEXT": """title title_source end_reason billing_base_url billing_mode billing_provider chat_id chat_type
            compression_failure_error cost_source cost_status created_source cwd display_name git_branch git_repo_root
            handoff_error handoff_platform handoff_state last_activity_description last_activity_provenance model
            model_config origin_json pricing_version profile_name session_key thread_id tool_names transport_profile
            user_id system_prompt""",
    },
    # Small columns first: SQLite reaches a column only by walking the pages of those before it.
    "messages": {
        "INTEGER PRIMARY KEY AUTOINCREMENT": "id",
        "TEXT NOT NULL REFERENCES sessions (id)": "session_id",
        "TEXT NOT NULL": "role",
        "REAL NOT NULL": "timestamp",
        "INTEGER NOT NULL DEFAULT 1": "active",
        _FLAG: "compacted _compressed_summary",
        _COUNTER: "observed",
        "INTEGER": "display_order token_count",
        "BLOB": "display_identity",
        "TEXT": f"""absorbed_message_uids display_kind display_metadata effect_disposition finish_reason message_uid
            platform_message_id tool_call_id tool_call_uid tool_call_uids tool_name {" ".join(PAYLOAD)}""",
    },
}

# Hermes's names, so that it does not build each a second time.
_INDEXES = {
    "idx_messages_session": ("messages", "session_id, timestamp", ""),
    "idx_messages_session_id": ("messages", "session_id, id", ""),
    "idx_messages_session_active": ("messages", "session_id, active, timestamp", ""),
    "idx_messages_display_identity": (
        "messages",
        "session_id, display_identity, display_order",
        "display_identity IS NOT NULL AND (active = 1 OR compacted = 1)",
    ),
    "idx_sessions_parent": ("sessions", "parent_session_id", ""),
    "idx_sessions_title_unique": ("sessions", "title", "title IS NOT NULL"),
}


def create_table(table: str) -> str:
    columns = (
        f"{name} {declared}" for declared, names in _TABLES[table].items() for name in names.split()
    )
    return f"CREATE TABLE {table} ({', '.join(columns)})"


def _statements() -> Iterator[str]:
    yield from map(create_table, _TABLES)
    for name, (table, key, only) in _INDEXES.items():
        unique = "UNIQUE " if name.endswith("_unique") else ""
        yield f"CREATE {unique}INDEX {name} ON {table}({key})" + (f" WHERE {only}" if only else "")
    yield f"INSERT INTO schema_version VALUES ({SCHEMA_VERSION})"


def create(conn: Connection) -> None:
    with conn.transaction():
        fts.run_all(conn, list(_statements()))
        fts.install_compact(conn)
