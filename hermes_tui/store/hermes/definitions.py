"""The SQL that makes a store in the shape of Hermes 0.22.2.

Hermes adds its other tables and triggers when it first opens the store.
"""

from collections.abc import Container

from hermes_tui.store.hermes.columns import BY_TABLE, PAYLOAD, Release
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


def create_table(table: str, release: Release = CREATED_RELEASE) -> str:
    if table in _SMALL_TABLES:
        return f"CREATE TABLE {table} ({_SMALL_TABLES[table]})"
    columns = [column for column in BY_TABLE[table] if column.since <= release]
    # Small columns first: SQLite reaches a column only by walking the pages of those before it.
    columns.sort(key=lambda column: column.name in PAYLOAD or column.name == "system_prompt")
    declared = ", ".join(f"{column.name} {column.declaration}" for column in columns)
    return f"CREATE TABLE {table} ({declared})"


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
    """Without the search indexes."""
    version = f"INSERT INTO schema_version VALUES ({CREATED_SCHEMA_VERSION})"
    return [*missing_tables(present=()), *ordinary_indexes(), version]
