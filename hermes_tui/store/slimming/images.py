"""What stands in a message once its images are gone."""

import json
from typing import Any

from hermes_tui.store.ours.cold_storage import digest_of
from hermes_tui.text import SLIMMED_IMAGE, STRUCTURED, image_in, parse_json
from hermes_tui.units import format_bytes

_DEEPEST = 8


def without_images(content: object) -> bytearray | None:
    """The content with a short text part for each image, or None if it has no image."""
    if not isinstance(content, bytearray) or not content.startswith(STRUCTURED.encode()):
        return None
    parts = parse_json(content[len(STRUCTURED) :])
    # The digest keeps two messages apart that differ only in their images.
    slimmed = _replace(parts, digest_of(content).hex()[:12], _DEEPEST)
    return None if slimmed == parts else bytearray((STRUCTURED + json.dumps(slimmed)).encode())


def _replace(value: Any, digest: str, depth: int) -> Any:
    if image := image_in(value):
        what = f"{image.media_type}, {format_bytes(len(image.base64))} of base64"
        return {"type": "text", "text": f"[An image ({what}) was here. {SLIMMED_IMAGE} {digest}.]"}
    if depth and isinstance(value, list):
        return [_replace(item, digest, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _replace(item, digest, depth - 1) for key, item in value.items()}
    return value
