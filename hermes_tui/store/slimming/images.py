"""What stands in a message once its images are gone."""

import json
from typing import Any

from hermes_tui.store.ours.pieces import digest_of
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables import row_edits
from hermes_tui.store.tables.messages import display_identity
from hermes_tui.text import SLIMMED_IMAGE, STRUCTURED, image_in, parse_json
from hermes_tui.units import format_bytes

_MOST_JSON_LEVELS = 8


def without_images(content: object) -> bytearray | None:
    """The content with a short text part for each image, or None if it has no image."""
    if not isinstance(content, bytearray) or not content.startswith(STRUCTURED.encode()):
        return None
    parts = parse_json(content[len(STRUCTURED) :])
    # The digest keeps two messages apart that differ only in their images.
    slimmed = _replace_images(parts, digest_of(content).hex()[:12], _MOST_JSON_LEVELS)
    if slimmed == parts:
        return None
    return bytearray((STRUCTURED + json.dumps(slimmed)).encode())


def _replace_images(value: Any, digest: str, depth: int) -> Any:
    image = image_in(value)
    if image:
        what = f"{image.media_type}, {format_bytes(len(image.base64))} of base64"
        return {"type": "text", "text": f"[An image ({what}) was here. {SLIMMED_IMAGE} {digest}.]"}
    if depth and isinstance(value, list):
        return [_replace_images(item, digest, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _replace_images(item, digest, depth - 1) for key, item in value.items()}
    return value


def has_slimmed_image(content: object) -> bool:
    if not isinstance(content, bytearray):
        return False
    return content.startswith(STRUCTURED.encode()) and SLIMMED_IMAGE.encode() in content


def rows_with_slimmed_images(conn: Connection, session_id: str) -> list[int]:
    # Structured content opens with a NUL, so it sorts before all other text.
    query = """
        SELECT id FROM messages
        WHERE session_id = ? AND content < char(1) AND instr(CAST(content AS BLOB), ?)"""
    return conn.column(query, (session_id, SLIMMED_IMAGE.encode()))


def set_content(conn: Connection, row: Raw, content: bytearray) -> bool:
    """Replace a row's content, and keep its place in the history. Returns whether it did.

    A row whose place only Hermes can work out is never slimmed, but can get its images back.
    """
    identity = None
    if row.get("display_identity") is not None:
        identity = display_identity(conn.features, row | {"content": content})
        if identity is None and len(content) < len(row["content"]):
            return False
    row_edits.overwrite(conn, row["id"], {"content": content}, identity, row.get("display_order"))
    return True
