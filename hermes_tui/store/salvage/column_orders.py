"""The order of columns in Hermes's main tables, for a store that has lost their definitions.

A new store has its release's columns in the order below. An upgrade adds the missing ones at the end.
"""

from collections.abc import Iterator
from itertools import combinations

_RELEASES = (13, 19, 20, 21, 22)
# A number after a name is the minor release that brought the column.
_ORDERS = {
    "system_prompts": "hash prompt",
    "messages": """id session_id role content tool_call_id tool_calls tool_name effect_disposition:19 timestamp
        token_count finish_reason reasoning reasoning_content reasoning_details codex_reasoning_items
        codex_message_items platform_message_id:19 observed:19 _compressed_summary:20 active:19 compacted:19
        api_content:19 display_kind:20 display_metadata:20 display_identity:21 display_order:21 message_uid:22
        absorbed_message_uids:22 tool_call_uids:22 tool_call_uid:22""",
    "sessions": """id source created_source:22 user_id session_key:19 chat_id:19 chat_type:19 thread_id:19
        display_name:19 origin_json:19 expiry_finalized:19 model model_config system_prompt system_prompt_hash:20
        parent_session_id started_at ended_at end_reason message_count tool_call_count input_tokens output_tokens
        cache_read_tokens cache_write_tokens reasoning_tokens cwd:19 git_branch:19 git_repo_root:19
        git_metadata_generation:20 billing_provider billing_base_url billing_mode estimated_cost_usd actual_cost_usd
        cost_status cost_source pricing_version title title_source:20 last_activity_at:20
        last_activity_description:20 last_activity_provenance:20 api_call_count handoff_state handoff_platform
        handoff_error compression_failure_cooldown_until:19 compression_failure_error:19
        compression_fallback_streak:19 compression_ineffective_count:20 compression_recovery_deadline:21
        compression_overload_streak:22 profile_name:19 transport_profile:21 rewind_count:19 archived:19
        auto_archived:22 pinned:20 hidden:20 last_read_at:20 tool_names:21""",
}
TABLES = tuple(_ORDERS)


def possible_orders(table: str) -> Iterator[list[str]]:
    """One for each way through the releases, those with the fewest upgrades first."""
    since = {
        name: int(release or 0)
        for name, _, release in (word.partition(":") for word in _ORDERS[table].split())
    }
    for steps in range(1, len(_RELEASES) + 1):
        for path in combinations(_RELEASES, steps):
            yield list(
                dict.fromkeys(name for release in path for name in since if since[name] <= release)
            )
