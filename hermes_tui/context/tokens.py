"""Hermes's rough estimate of tokens, in which the prune measures its gain."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from hermes_tui.text import CJK

PER_MESSAGE = 10
PER_IMAGE = 1500
BYTES_PER_TOKEN = 4

_REPLAYED_ITEMS = ("codex_reasoning_items", "codex_message_items")


def utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode("utf-8", "replace"))


def text_tokens(text: str) -> int:
    """A Chinese, Japanese or Korean character is a token of its own."""
    cjk_characters = 0
    if not text.isascii():
        text, cjk_characters = re.subn(CJK, "", text)
    return cjk_characters + math.ceil(utf8_length(text) / BYTES_PER_TOKEN)


def is_image(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "image_url", "input_image")


def calls_of(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls")
    if not isinstance(calls, list):
        return []
    return [call for call in calls if isinstance(call, dict)]


def sent_content(message: Mapping[str, Any]) -> Any:
    """What the provider gets, which can say more than what the user is shown."""
    sent = message.get("api_content")
    if sent and isinstance(sent, str) and message.get("role") in ("user", "assistant"):
        return sent
    return message.get("content") or ""


def message_tokens(message: Mapping[str, Any]) -> int:
    tokens = PER_MESSAGE + content_tokens(sent_content(message)) + thinking_tokens(message)
    for call in calls_of(message):
        tokens += text_tokens(str(call))
    for column in _REPLAYED_ITEMS:
        tokens += _rough_tokens(_without_ciphertext(message.get(column)))
    return tokens


def content_tokens(content: object) -> int:
    if isinstance(content, str):
        return text_tokens(content)
    if not isinstance(content, list):
        return len(str(content)) // BYTES_PER_TOKEN
    images = 0
    characters = 0
    for part in content:
        if is_image(part):
            images += 1
        elif isinstance(part, dict):
            characters += len(str(part.get("text") or ""))
        else:
            characters += len(str(part))
    return characters // BYTES_PER_TOKEN + images * PER_IMAGE


def thinking_tokens(message: Mapping[str, Any]) -> int:
    """The columns of reasoning mostly repeat each other, so only one of them counts."""
    brief = message.get("reasoning")
    full = message.get("reasoning_content")
    if isinstance(full, str) and full.strip():
        return _rough_tokens(full)
    if brief or full:
        return _rough_tokens(brief) + _rough_tokens(full)
    details = message.get("reasoning_details")
    if not isinstance(details, list):
        details = [details]
    texts: list[object] = []
    for part in details:
        if isinstance(part, dict):
            texts += [part.get("thinking"), part.get("text"), part.get("summary")]
        else:
            texts.append(part)
    return sum(len(text) for text in texts if isinstance(text, str)) // BYTES_PER_TOKEN


def _without_ciphertext(items: object) -> object:
    """Encrypted reasoning is not charged by its length."""
    if not isinstance(items, list):
        return items
    legible = []
    for item in items:
        if isinstance(item, dict) and "encrypted_content" in item:
            item = item | {"encrypted_content": ""}
        legible.append(item)
    return legible


def _rough_tokens(value: object) -> int:
    if value is None:
        return 0
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    return len(str(value)) // BYTES_PER_TOKEN
