"""What the prune needs to know of a message.

An entry does not hold the text of a result, so the entries of whole sessions fit in memory.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from hermes_tui.context import stubs
from hermes_tui.context.tokens import calls_of, message_tokens, utf8_length
from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.text import json_object

_COMPARED_FROM = 200  # characters; Hermes neither shortens nor compares a smaller result
_LONGEST_ARGUMENT = 400  # a stub quotes only the start of one, and it can be a whole file
_TODO_TOOLS = ("todo", "todo_list")
_SUMMARY_OPENINGS = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:")


@dataclass(frozen=True, slots=True)
class ShortForm:
    """What a prune would put in the place of a result."""

    values: dict[str, Any]  # the keys that change; None removes one
    tokens: int
    bytes: int

    @classmethod
    def of(cls, message: Mapping[str, Any], **values: object) -> "ShortForm":
        shortened = {**message, **values}
        return cls(values, message_tokens(shortened), stored_bytes(shortened))

    def applied_to(self, message: Mapping[str, Any]) -> dict[str, Any]:
        shortened = {**message, **self.values}
        for key, value in self.values.items():
            if value is None:
                del shortened[key]
        return shortened

    def as_entry(self) -> "Entry":
        return Entry("tool", self.tokens, self.bytes)


class CallEntry(NamedTuple):
    id: str
    skill: str  # the one that it loads, in lower case; "" for any other call


@dataclass(frozen=True, slots=True)
class Entry:
    role: str
    tokens: int  # by Hermes's estimate
    bytes: int  # as stored
    is_summary: bool = False
    is_steer: bool = False  # the user said it in the middle of a turn
    request: str = ""  # a user's text, in lower case
    calls: tuple[CallEntry, ...] = ()
    # The rest is of tool results.
    call_id: str = ""
    chars: int = 0
    digest: str | None = None
    has_images: bool = False
    stub: ShortForm | None = None
    duplicate: ShortForm | None = None
    imageless: ShortForm | None = None


class Describer:
    """Turns the messages of one transcript into entries. It must be given them in order."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[str, dict[str, Any]]] = {}  # tool and arguments, by call id

    def __call__(self, message: Mapping[str, Any]) -> Entry:
        role = str(message.get("role"))
        if role == "tool":
            return self._describe_result(message)
        content = message.get("content")
        text = content if isinstance(content, str) else ""
        opens_as_summary = text.lstrip().startswith(_SUMMARY_OPENINGS)
        calls = calls_of(message) if role == "assistant" else []
        return Entry(
            role,
            message_tokens(message),
            stored_bytes(message),
            is_summary=opens_as_summary or bool(message.get("_compressed_summary")),
            is_steer=message.get("display_kind") == "steer",
            request=text.lower() if role == "user" else "",
            calls=tuple(map(self._remember, calls)),
        )

    def _remember(self, call: dict[str, Any]) -> CallEntry:
        function = call.get("function")
        if not isinstance(function, dict):
            function = {}
        call_id = str(call.get("id") or "")
        tool = str(function.get("name", "unknown"))
        arguments = json_object(function.get("arguments"))
        skill = arguments.get("name")
        for name, value in arguments.items():
            if isinstance(value, str):
                arguments[name] = value[:_LONGEST_ARGUMENT]
        self._calls[call_id] = (tool, arguments)
        if tool == "skill_view" and isinstance(skill, str):
            return CallEntry(call_id, skill.lower())
        return CallEntry(call_id, "")

    def _describe_result(self, message: Mapping[str, Any]) -> Entry:
        content = message.get("content")
        call_id = str(message.get("tool_call_id") or "")
        tool, arguments = self._calls.get(call_id, ("unknown", {}))
        # Hermes restores a todo list from the result beside its call, so that row must stay whole.
        may_shorten = tool not in _TODO_TOOLS and message.get("tool_name") not in _TODO_TOOLS

        facts: dict[str, Any] = {"call_id": call_id}
        if isinstance(content, str) and len(content) >= _COMPARED_FROM:
            facts["chars"] = len(content)
            facts["digest"] = hashlib.sha256(content.encode("utf-8", "replace")).hexdigest()
            if may_shorten:
                facts["duplicate"] = ShortForm.of(message, content=stubs.DUPLICATE)
            if may_shorten and not stubs.is_stub(content):
                stub = stubs.stub_for(tool, arguments, content)
                facts["stub"] = ShortForm.of(message, content=stub)
        elif stubs.has_images(content) or stubs.is_envelope(content):
            facts["has_images"] = stubs.has_images(content)
            if may_shorten:
                imageless = stubs.imageless(content)
                facts["imageless"] = ShortForm.of(message, content=imageless, api_content=None)
        return Entry("tool", message_tokens(message), stored_bytes(message), **facts)


def stored_bytes(message: Mapping[str, Any]) -> int:
    size = 0
    for column in PAYLOAD:
        value = message.get(column)
        if isinstance(value, str):
            size += utf8_length(value)
        elif value:
            size += len(json.dumps(value, default=str))
    return size
