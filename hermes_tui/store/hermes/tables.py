"""Hermes's tables, triggers and foreign keys, and the keys that it keeps in state_meta."""

from typing import NamedTuple

from hermes_tui.store.hermes import layouts

NEWEST_SCHEMA_VERSION = 33

USAGE = "session_model_usage"
ROUTING = "gateway_routing"
TURN_LEASES = "session_turn_leases"
COMPRESSION_LOCKS = "compression_locks"
ADMISSIONS = "session_admissions"
WORKERS = "worker_executions"
# A current Hermes records each turn in these. A part of them is worse than none: Hermes could do
# finished work again.
LEDGERS = (ADMISSIONS, WORKERS, "worker_receipts")
LEASES = (TURN_LEASES, COMPRESSION_LOCKS)

TABLES = frozenset({
    "schema_version", "sessions", "messages", "system_prompts", "state_meta", USAGE, ROUTING,
    "gateway_hygiene_state", "gateway_heartbeats", "conversation_generations", "async_delegations",
    "telegram_dm_topic_mode", "telegram_dm_topic_bindings", "runtime_epoch", *LEASES, *LEDGERS,
    *layouts.SEARCH_INDEXES, layouts.CJK_INDEX,
})  # fmt: skip

# These two rewrite the display columns of a row's peers.
DISPLAY_DELETE_TRIGGER = "messages_display_identity_delete"
DISPLAY_UPDATE_TRIGGER = "messages_display_identity_update"
DISPLAY_TRIGGERS = (DISPLAY_DELETE_TRIGGER, DISPLAY_UPDATE_TRIGGER)
# Aborts the delete of a session that has a row in a ledger.
DELETE_GUARD = "sessions_runtime_ledger_delete_guard"

TRIGGERS = frozenset({
    *DISPLAY_TRIGGERS,
    DELETE_GUARD,
    "messages_display_order_insert",  # gives a new row its place in the history
    "messages_display_visibility_update",  # the same for a row that is undone, or comes back
    "messages_message_uid_insert",  # gives a uid to a row that has none
    "messages_transcript_revision_update",  # these two raise sessions.transcript_revision
    "messages_display_revision_update",
    *layouts.triggers_of(*layouts.SEARCH_INDEXES, layouts.CJK_INDEX),
})  # fmt: skip


class Reference(NamedTuple):
    """A foreign key."""

    table: str
    column: str
    parent: str


REFERENCES = frozenset(
    {
        Reference("messages", "session_id", "sessions"),
        Reference("sessions", "parent_session_id", "sessions"),
        Reference("sessions", "system_prompt_hash", "system_prompts"),
        Reference(USAGE, "session_id", "sessions"),
        Reference("telegram_dm_topic_bindings", "session_id", "sessions"),
        Reference(ADMISSIONS, "target_session_id", "sessions"),
        Reference(WORKERS, "session_id", "sessions"),
        Reference("worker_receipts", "execution_id", WORKERS),
    }
)

# The statuses of a ledger's row whose work is not over.
UNFINISHED = ("queued", "started", "registered", "running", "unknown")

# Prefixes of keys in state_meta.
TOMBSTONE = "gateway.retired_session.v1."  # then an id, under which Hermes refuses every turn
LOCAL_POLICY = "gateway.local_policy.v1:"  # its `lineage` lists the parts of a local conversation
TURN_RESULT = "gateway.admission.result.v1."

BOT_CHAT = "Bot Chat"  # Hermes finds the hidden session of this name by its title
