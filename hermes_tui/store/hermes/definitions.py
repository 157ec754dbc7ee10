"""The SQL that makes a store in the shape of Hermes 0.22.2.

Hermes adds its other tables and triggers when it first opens the store.
"""

from collections.abc import Container, Iterator

from hermes_tui.store.hermes.columns import BY_TABLE, PAYLOAD, Column, Release
from hermes_tui.store.hermes.tables import COMPRESSION_LOCKS, TURN_LEASES

CREATED_RELEASE = Release.V22
CREATED_SCHEMA_VERSION = 31

STATE_META = "CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT)"

_LEASE = "holder TEXT NOT NULL, acquired_at REAL NOT NULL, expires_at REAL NOT NULL"
_SMALL_TABLES = {
    "schema_version": "version INTEGER NOT NULL",
    COMPRESSION_LOCKS: f"session_id TEXT PRIMARY KEY, {_LEASE}",
    TURN_LEASES: f"conversation_id TEXT PRIMARY KEY, {_LEASE}",
}

# Under Hermes's names, so that it does not build each a second time.
_UNIQUE_TITLES = "idx_sessions_title_unique"
INDEXES = {
    "idx_messages_session": "messages(session_id, timestamp)",
    "idx_messages_session_id": "messages(session_id, id)",
    "idx_messages_session_active": "messages(session_id, active, timestamp)",
    "idx_messages_display_identity": (
        "messages(session_id, display_identity, display_order) "
        "WHERE display_identity IS NOT NULL AND (active = 1 OR compacted = 1)"
    ),
    "idx_sessions_parent": "sessions(parent_session_id)",
    _UNIQUE_TITLES: "sessions(title) WHERE title IS NOT NULL",
}

# The order in which earlier releases of hermes-tui created the columns. Such stores still exist.
_EARLIER_ORDERS = {
    "messages": """
        id session_id role timestamp active compacted _compressed_summary observed display_order
        token_count display_identity absorbed_message_uids display_kind display_metadata
        effect_disposition finish_reason message_uid platform_message_id tool_call_id
        tool_call_uid tool_call_uids tool_name content api_content tool_calls reasoning
        reasoning_content reasoning_details codex_reasoning_items codex_message_items""",
    "sessions": """
        id source started_at parent_session_id system_prompt_hash ended_at last_activity_at
        last_read_at actual_cost_usd estimated_cost_usd compression_failure_cooldown_until
        compression_recovery_deadline message_count tool_call_count api_call_count
        cache_read_tokens cache_write_tokens input_tokens output_tokens reasoning_tokens
        expiry_finalized archived auto_archived hidden pinned rewind_count
        git_metadata_generation compression_fallback_streak compression_ineffective_count
        compression_overload_streak title title_source end_reason billing_base_url billing_mode
        billing_provider chat_id chat_type compression_failure_error cost_source cost_status
        created_source cwd display_name git_branch git_repo_root handoff_error handoff_platform
        handoff_state last_activity_description last_activity_provenance model model_config
        origin_json pricing_version profile_name session_key thread_id tool_names
        transport_profile user_id system_prompt""",
}


def create_table(table: str, release: Release = CREATED_RELEASE) -> str:
    if table in _SMALL_TABLES:
        return f"CREATE TABLE {table} ({_SMALL_TABLES[table]})"
    columns = _created_columns(table, release)
    declared = ", ".join(f"{column.name} {column.declaration}" for column in columns)
    return f"CREATE TABLE {table} ({declared})"


def _created_columns(table: str, release: Release) -> list[Column]:
    columns = [column for column in BY_TABLE[table] if column.since <= release]
    # Small columns first: SQLite reaches a column only by walking the pages of those before it.
    columns.sort(key=lambda column: column.name in PAYLOAD or column.name == "system_prompt")
    return columns


def created_orders(table: str) -> Iterator[list[str]]:
    """Each order of columns in a store that we created, before and after Hermes upgrades it."""
    orders = [[column.name for column in _created_columns(table, CREATED_RELEASE)]]
    if table in _EARLIER_ORDERS:
        orders.append(_EARLIER_ORDERS[table].split())
    for order in orders:
        yield order
        added = [column.name for column in BY_TABLE[table] if column.name not in order]
        if added:
            yield order + added


def missing_tables(present: Container[str]) -> list[str]:
    """The statements that create the tables which are not among these."""
    return [create_table(table) for table in [*_SMALL_TABLES, *BY_TABLE] if table not in present]


def ordinary_indexes() -> list[str]:
    statements = []
    for name, columns in INDEXES.items():
        kind = "UNIQUE INDEX" if name == _UNIQUE_TITLES else "INDEX"
        statements.append(f"CREATE {kind} IF NOT EXISTS {name} ON {columns}")
    return statements


def new_store() -> list[str]:
    """The statements that make a store, without its search indexes."""
    version = f"INSERT INTO schema_version VALUES ({CREATED_SCHEMA_VERSION})"
    return [*missing_tables(present=()), *ordinary_indexes(), version]
