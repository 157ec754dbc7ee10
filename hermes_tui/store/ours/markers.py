"""What a redact leaves in place of a text.

An undo record knows a row by a digest, which no longer fits once a text has been taken out of the
row. The marker is how it can tell that from a change by Hermes.
"""

from hermes_tui.store.sqlite.rows import Raw

TEXT_MARKER = b"[redacted by hermes-tui]"
MESSAGE_MARKER = b"[redacted by hermes-tui: "  # how it begins; it goes on to name the message


def has_text_marker(row: Raw) -> bool:
    strings = (value for value in row.values() if isinstance(value, bytes | bytearray))
    return any(TEXT_MARKER in value for value in strings)
