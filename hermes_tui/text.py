"""Make stored text safe and readable for a terminal."""

import json
import re
from base64 import b64decode
from typing import Any, NamedTuple

from hermes_tui.units import format_bytes

STRUCTURED = "\x00json:"  # how Hermes marks content that is a list or a dict
SLIMMED_IMAGE = "hermes-tui keeps it in cold storage as"  # in the text part that a slim leaves
COMPACTED_HERE = "compacted here: the model sees a summary of everything above"
# Chinese, Japanese and Korean. It is slow to compile, so that is left until it is needed.
CJK = "[\u1100-\u11ff\u2e80-\u9fff\ua960-\ua97f\uac00-\ud7af\uf900-\ufaff\uff00-\uffef]"

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DATA_URL = re.compile(r"data:([\w.+/-]{1,60});base64,([A-Za-z0-9+/=]{64,})")
_SUMMARY = re.compile(
    r"\A(?:\[PRIOR CONTEXT[^\]]*\](?P<before>.*?)\[END OF PRIOR CONTEXT[^\]]*\]"
    r"|\[CONTEXT (?:COMPACTION|SUMMARY))"
    r"(?:.*--- END OF CONTEXT SUMMARY[^\n]*?---(?P<after>.*)|.*)",
    re.DOTALL,
)
# Anthropic's form of an image. The empty group stands where a data URL has its media type.
_BASE64_FIELD = re.compile(r'(?<="data": ")()([A-Za-z0-9+/=]{1024,})')
_IMAGE_SUFFIXES = {
    "image/png": ".png",
    "image/jpeg": ".jpg",
    "image/gif": ".gif",
    "image/webp": ".webp",
}
_CONTROL_PICTURES = 0x2400  # where Unicode has a visible sign for each control character


def _stand_in(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 32:
        return chr(_CONTROL_PICTURES + code)
    return "\ufffd"


def printable(text: str) -> str:
    """Replace whatever could steer a terminal. Tabs and newlines stay."""
    return _UNSAFE.sub(_stand_in, text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"


def around_summary(text: str) -> str:
    """The text without the summary that a compaction may have put into it."""
    match = _SUMMARY.match(text)
    if match is None:
        return text
    parts = [part.strip() for part in match.groups("")]
    return "\n\n".join(part for part in parts if part)


def parse_json(text: object) -> Any:
    """The value of a JSON text, or None for anything else."""
    if not isinstance(text, str | bytes | bytearray):
        return None
    try:
        return json.loads(text)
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
        return _IMAGE_SUFFIXES.get(self.media_type, ".bin")

    def decoded(self) -> bytes:
        digits = self.base64.replace("=", "")
        if len(digits) % 4 == 1:  # it was cut short, and one digit is less than a byte
            digits = digits[:-1]
        return b64decode(digits + "==")


def image_in(part: object) -> Image | None:
    """The image in one part of structured content, in OpenAI's form or Anthropic's."""
    match part:
        case {"image_url": str(url) | {"url": str(url)}}:
            return _image_at(url)
        case {
            "type": "image",
            "source": {"type": "base64", "media_type": str(media_type), "data": str(data)},
        }:
            return _image_at(f"data:{media_type};base64,{data}")
    return None


def _image_at(url: str) -> Image | None:
    match = _DATA_URL.match(url)
    if match is None:
        return None
    return Image(media_type=match[1], base64=match[2])


def images_in(content: object) -> list[Image]:
    parts = content
    if isinstance(content, dict):
        parts = content.get("content")
    if not isinstance(parts, list):
        return []
    return [image for image in map(image_in, parts) if image is not None]


def without_images(text: str, unread: int = 0) -> str:
    """Put a placeholder for each base64 payload. `unread` bytes follow `text` in the store."""

    def placeholder(match: re.Match[str]) -> str:
        size = match.end(2) - match.start(2)
        if match.end() == len(match.string):
            size += unread
        kind = match[1]
        if not kind or kind.startswith("image/"):
            kind = "image"
        return f"[{kind}, {format_bytes(size)}]"

    return _BASE64_FIELD.sub(placeholder, _DATA_URL.sub(placeholder, text))


def readable(stored: str, unread: int = 0) -> str:
    """Content as a person would read it: the text of its parts, and placeholders for its images."""
    text = without_images(stored, unread)
    if not text.startswith(STRUCTURED):
        return text
    text = text.removeprefix(STRUCTURED)
    parts = parse_json(text)
    if not isinstance(parts, list):
        return text
    return "\n".join(_part_text(part) for part in parts)


def _part_text(part: object) -> str:
    match part:
        case str(text) | {"text": str(text)} | {"image_url": str(text) | {"url": str(text)}}:
            return text
    return json.dumps(part, ensure_ascii=False)
