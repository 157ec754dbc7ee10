"""Hermes's rough token estimate, which all of the prune's gates are measured in."""

import json
import re
from collections.abc import Mapping
from typing import Any

from hermes_tui.text import CJK

PER_MESSAGE = 10
PER_IMAGE = 1500


def text_tokens(text: str) -> int:
    rest, dense = (text, 0) if text.isascii() else re.subn(CJK, "", text)
    return dense + -(-(len(rest) if rest.isascii() else len(rest.encode("utf-8", "replace"))) // 4)


def is_image(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "image_url", "input_image")


def message_tokens(message: Mapping[str, Any]) -> int:
    content = message.get("content") or ""
    sent = message.get("api_content")
    if sent and isinstance(sent, str) and message.get("role") in ("user", "assistant"):
        content = sent
    calls = sum(text_tokens(str(call)) for call in calls_of(message))
    replayed = sum(
        _length(_legible(message.get(key))) // 4
        for key in ("codex_reasoning_items", "codex_message_items")
    )
    return PER_MESSAGE + _content_tokens(content) + calls + replayed + _thinking_tokens(message)


def calls_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _content_tokens(content: object) -> int:
    if isinstance(content, str):
        return text_tokens(content)
    if not isinstance(content, list):
        return len(str(content)) // 4
    texts = (
        part.get("text") or "" if isinstance(part, dict) else part
        for part in content
        if not is_image(part)
    )
    return sum(len(str(text)) for text in texts) // 4 + PER_IMAGE * sum(map(is_image, content))


def _thinking_tokens(message: Mapping[str, Any]) -> int:
    brief, full = message.get("reasoning"), message.get("reasoning_content")
    if isinstance(full, str) and full.strip():
        return len(full) // 4
    if brief or full:
        return _length(brief) // 4 + _length(full) // 4
    details = message.get("reasoning_details")
    texts: list[object] = []
    for part in details if isinstance(details, list) else [details]:
        texts += (
            map(part.get, ("thinking", "text", "summary")) if isinstance(part, dict) else [part]
        )
    return sum(len(text) for text in texts if isinstance(text, str)) // 4


def _legible(items: object) -> object:
    """Encrypted reasoning is not charged by its length."""
    if not isinstance(items, list):
        return items
    blank = {"encrypted_content": ""}
    return [
        item | blank if isinstance(item, dict) and "encrypted_content" in item else item
        for item in items
    ]


def _length(value: object) -> int:
    if isinstance(value, list | dict):
        return len(json.dumps(value, ensure_ascii=False))
    return 0 if value is None else len(str(value))
