"""How Hermes records that one session comes of another."""

COMPRESSED = "compression"  # the end_reason of a session that goes on in a child

# Keys in a child's model_config. Each names the session that the child was forked from.
DELEGATE_MARKER = "_delegate_from"
BRANCH_MARKER = "_branched_from"
RESET_MARKER = "_reset_from"
FORK_MARKERS = (DELEGATE_MARKER, BRANCH_MARKER, RESET_MARKER)


def continues(parent_end_reason: str | None, *, is_fork: bool, source: str) -> bool:
    """Whether a child carries on the conversation of its parent."""
    return parent_end_reason == COMPRESSED and not is_fork and source != "tool"
