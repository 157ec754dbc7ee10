"""How Hermes records where a session comes from: another session, or a source."""

COMPRESSED = "compression"  # the end_reason of a session that goes on in a child

# Keys in a child's model_config. Each names the session that the child was forked from.
DELEGATE_MARKER = "_delegate_from"
BRANCH_MARKER = "_branched_from"
RESET_MARKER = "_reset_from"
FORK_MARKERS = (DELEGATE_MARKER, BRANCH_MARKER, RESET_MARKER)

# Before there were markers, the parent's end_reason told a branch or a reset.
BRANCHED = "branched"
RESETS = ("session_reset", "session_switch", "idle", "daily", "suspended", "resume_pending_expired")

TOOL_SOURCE = "tool"  # of sessions that another program ran
# A current Hermes sends terminal, desktop and scheduled turns through its gateway under this
# source, and keeps the real one in created_source.
LOCAL_SOURCE = "local"

_BUNDLED_PLATFORMS = frozenset({
    "bluebubbles", "buzz", "dingtalk", "discord", "email", "feishu", "google_chat", "irc", "line",
    "matrix", "mattermost", "ntfy", "photon", "qqbot", "signal", "simplex", "slack", "sms", "teams",
    "telegram", "wecom", "wecom_callback", "weixin", "whatsapp", "whatsapp_cloud", "yuanbao",
})  # fmt: skip
_NO_PLATFORMS = frozenset({
    "acp", "api_server", "cli", "cron", "desktop", "subagent", "tui", LOCAL_SOURCE, TOOL_SOURCE,
})  # fmt: skip


def continues(parent_end_reason: str | None, *, is_fork: bool, source: str) -> bool:
    """Whether a child carries on the conversation of its parent."""
    return parent_end_reason == COMPRESSED and not is_fork and source != TOOL_SOURCE


def is_chat(source: str, *, is_routed: bool) -> bool:
    """Whether the gateway serves the session on a messaging platform.

    Plugins add platforms, so any other source counts too if the gateway routes a chat to it.
    """
    return source in _BUNDLED_PLATFORMS or (is_routed and source not in _NO_PLATFORMS)
