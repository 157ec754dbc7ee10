"""Make stored text safe and readable for a terminal."""

import json
import re
from base64 import b64decode
from typing import Any, NamedTuple

from hermes_tui.units import format_bytes

STRUCTURED = "\x00json:"  # how Hermes marks content that is a list or a dict
SLIMMED_IMAGE = "hermes-tui keeps it in cold storage as"  # in the text part that a slim leaves
COMPACTED_HERE = "compacted here: the model sees a summary of everything above"
CJK = "[\u1100-\u11ff\u2e80-\u9fff\ua960-\ua97f\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]"  # slow to compile

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,60});base64,([A-Za-z0-9+/=]{64,})")
_SUMMARY = re.compile(
    r"\A(?:\[PRIOR CONTEXT[^\]]*\](.*?)\[END OF PRIOR CONTEXT[^\]]*\]|\[CONTEXT (?:COMPACTION|SUMMARY))"
    r"(?:.*--- END OF CONTEXT SUMMARY[^\n]*?---(.*)|.*)",
    re.DOTALL,
)
_BASE64_FIELD = re.compile(r'(?<="data": ")()([A-Za-z0-9+/=]{1024,})')


def _stand_in(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 32 else "\ufffd"


def printable(text: str) -> str:
    """Replace whatever could steer a terminal. Tabs and newlines stay."""
    return _UNSAFE.sub(_stand_in, text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def around_summary(text: str) -> str:
    """What was said, of a row that a compaction has put its summary into. Any other text comes back as it is."""
    found = _SUMMARY.match(text)
    return "\n\n".join(filter(None, (part.strip() for part in found.groups("")))) if found else text


def parse_json(text: object) -> Any:
    """The value of a JSON text, or None for anything else."""
    try:
        return json.loads(text) if isinstance(text, str | bytes | bytearray) else None
    except (ValueError, RecursionError):
        return None


def json_object(text: object) -> dict[str, Any]:
    value = parse_json(text)
    return value if isinstance(value, dict) else {}


class Image(NamedTuple):
    media_type: str
    base64: str

    @property
    def suffix(self) -> str:
        """From a fixed list, since the type is stored text."""
        return {
            "image/png": ".png",
            "image/jpeg": ".jpg",
            "image/gif": ".gif",
            "image/webp": ".webp",
        }.get(self.media_type, ".bin")

    def decoded(self) -> bytes:
        digits = self.base64.replace("=", "")
        return b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")


def image_in(part: object) -> Image | None:
    """Of one part of structured content, in OpenAI's form or Anthropic's."""
    match part:
        case {"image_url": str(url) | {"url": str(url)}} if found := _DATA_URL.match(url):
            return Image(found[1], found[2])
        case {
            "type": "image",
            "source": {"type": "base64", "media_type": str(kind), "data": str(data)},
        }:
            found = _DATA_URL.match(f"data:{kind};base64,{data}")
            return Image(found[1], found[2]) if found else None
    return None


def images_in(content: object) -> list[Image]:
    parts = content.get("content") if isinstance(content, dict) else content
    return [image for part in parts if (image := image_in(part))] if isinstance(parts, list) else []


def without_images(text: str, unread: int = 0) -> str:
    """Put a placeholder for each base64 payload. `unread` bytes follow `text` in the store."""

    def placeholder(match: re.Match[str]) -> str:
        stored = match.end(2) - match.start(2) + (unread if match.end() == len(match.string) else 0)
        kind = match[1] if match[1] and not match[1].startswith("image/") else "image"
        return f"[{kind}, {format_bytes(stored)}]"

    return _BASE64_FIELD.sub(placeholder, _DATA_URL.sub(placeholder, text))


def readable(stored: str, unread: int = 0) -> str:
    """Content as a person would read it: the text of its parts, and placeholders for its images."""
    text = without_images(stored, unread)
    if not text.startswith(STRUCTURED):
        return text
    text = text.removeprefix(STRUCTURED)
    parts = parse_json(text)
    return "\n".join(map(_part_text, parts)) if isinstance(parts, list) else text


def _part_text(part: object) -> str:
    match part:
        case str(text) | {"text": str(text)} | {"image_url": str(text) | {"url": str(text)}}:
            return text
    return json.dumps(part, ensure_ascii=False)
