"""What the prune needs to know of a message. An entry is small, so that whole sessions of them can be replayed."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hermes_tui.prune import stubs
from hermes_tui.prune.tokens import calls_of, message_tokens
from hermes_tui.text import json_object

COMPARED_FROM = 200  # characters from which results are compared as duplicates
_TODO_TOOLS = ("todo", "todo_list")
_SUMMARY_OPENINGS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")
_STORED = (
    "content", "api_content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details",
    "codex_reasoning_items", "codex_message_items",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Form:
    """A way to shorten a result."""

    reason: str
    values: dict[str, Any]  # the keys that change; None removes one
    tokens: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Entry:
    role: str
    tokens: int
    bytes: int
    is_summary: bool = False
    is_steer: bool = False
    request: str = ""  # a user's text, in lower case
    calls: tuple[tuple[str, str], ...] = ()  # each call's id, and the skill that it loads or ""
    call_id: str = ""
    chars: int = 0
    digest: str | None = None
    has_images: bool = False
    stub: Form | None = None
    duplicate: Form | None = None
    imageless: Form | None = None


class Describer:
    """Turns the messages of one transcript into entries, in order."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[str, dict[str, Any]]] = {}

    def __call__(self, message: Mapping[str, Any]) -> Entry:
        role, content = str(message.get("role")), message.get("content")
        tokens, size = message_tokens(message), stored_bytes(message)
        if role == "tool":
            return self._result(message, tokens, size)
        text = content if isinstance(content, str) else ""
        return Entry(
            role,
            tokens,
            size,
            is_summary=bool(message.get("_compressed_summary"))
            or text.lstrip().startswith(_SUMMARY_OPENINGS),
            is_steer=message.get("display_kind") == "steer",
            request=text.lower() if role == "user" else "",
            calls=tuple(map(self._note, calls_of(message))) if role == "assistant" else (),
        )

    def _note(self, call: dict[str, Any]) -> tuple[str, str]:
        function = call.get("function")
        function = function if isinstance(function, dict) else {}
        call_id, tool = str(call.get("id") or ""), str(function.get("name", "unknown"))
        arguments = json_object(function.get("arguments"))
        # A stub quotes only the start of an argument, and a written file can be one.
        self._calls[call_id] = (
            tool,
            {k: v[:400] if isinstance(v, str) else v for k, v in arguments.items()},
        )
        skill = arguments.get("name") if tool == "skill_view" else None
        return call_id, skill.lower() if isinstance(skill, str) else ""

    def _result(self, message: Mapping[str, Any], tokens: int, size: int) -> Entry:
        content, call_id = message.get("content"), str(message.get("tool_call_id") or "")
        tool, arguments = self._calls.get(call_id, ("unknown", {}))
        # Hermes restores a todo list from the result beside its call, which a twin is not.
        spared = tool in _TODO_TOOLS or message.get("tool_name") in _TODO_TOOLS

        def form(reason: str, **values: object) -> Form | None:
            shortened = {**message, **values}
            return (
                None
                if spared
                else Form(reason, values, message_tokens(shortened), stored_bytes(shortened))
            )

        if isinstance(content, str) and len(content) >= COMPARED_FROM:
            stub = (
                None
                if stubs.is_stub(content)
                else form("large", content=stubs.stub_for(tool, arguments, content))
            )
            digest = hashlib.sha256(content.encode("utf-8", "replace")).hexdigest()
            duplicate = form("duplicate", content=stubs.DUPLICATE)
            return Entry(
                "tool",
                tokens,
                size,
                call_id=call_id,
                chars=len(content),
                digest=digest,
                stub=stub,
                duplicate=duplicate,
            )
        images = stubs.has_images(content)
        if images or stubs.is_envelope(content):
            imageless = form("image", content=stubs.imageless(content), api_content=None)
            return Entry(
                "tool", tokens, size, call_id=call_id, has_images=images, imageless=imageless
            )
        return Entry("tool", tokens, size)


def stored_bytes(message: Mapping[str, Any]) -> int:
    values = (value for key in _STORED if (value := message.get(key)))
    texts = (
        value if isinstance(value, str) else json.dumps(value, default=str) for value in values
    )
    return sum(
        len(text) if text.isascii() else len(text.encode("utf-8", "replace")) for text in texts
    )
