"""Turn the sessions and messages of a JSON file into rows, as the store would hold them."""

from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from hermes_tui.store.hermes.columns import BOOKKEEPING, BY_TABLE, PROMPT_HASHES
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.messages import encode_cell
from hermes_tui.text import parse_json

_MESSAGE_COLUMNS = {column.name for column in BY_TABLE["messages"]} - set(BOOKKEEPING)
# A file has the text of a prompt, and not the row that its hash names.
_SESSION_COLUMNS = {column.name for column in BY_TABLE["sessions"]} - set(PROMPT_HASHES)
_LARGEST_INTEGER = 2**63 - 1


def json_lines(path: Path) -> Generator[tuple[int, Any], None, None]:
    """Each line that is not blank: its number, and its value or None."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield number, parse_json(line)


def message_row(message: Mapping[str, Any]) -> Raw:
    row = _row(message, _MESSAGE_COLUMNS)
    if message.get("role") == "tool" and "tool_name" not in row:
        row |= _row({"tool_name": message.get("name")}, _MESSAGE_COLUMNS)
    return row


def session_row(session: Mapping[str, Any]) -> Raw:
    return _row(session, _SESSION_COLUMNS)


def _row(values: Mapping[str, Any], columns: set[str]) -> Raw:
    row = {}
    for column, value in values.items():
        if column in columns and value is not None:
            is_too_large = isinstance(value, int) and abs(value) > _LARGEST_INTEGER
            row[column] = encode_cell(column, str(value) if is_too_large else value)
    return row
