"""Turn the sessions and messages of a JSON file into rows, as the store would hold them."""

from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from hermes_tui.errors import InputError
from hermes_tui.store.hermes.columns import BOOKKEEPING, BY_TABLE, PROMPT_HASHES
from hermes_tui.store.sqlite.rows import Raw
from hermes_tui.store.tables.messages import encode_cell
from hermes_tui.text import parse_json
from hermes_tui.units import format_bytes

_MESSAGE_COLUMNS = {column.name for column in BY_TABLE["messages"]} - set(BOOKKEEPING)
# A file has the text of a prompt, and not the row that its hash names.
_SESSION_COLUMNS = {column.name for column in BY_TABLE["sessions"]} - set(PROMPT_HASHES)
LARGEST_FILE = 200_000_000  # bytes
_BLANKS = b"\xef\xbb\xbf \t\r\n"  # with the byte order mark
_LARGEST_INTEGER = 2**63 - 1


def json_lines(path: Path) -> Generator[tuple[int, Any], None, None]:
    """Each line that is not blank: its number, and its value or None."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield number, parse_json(line)


def json_records(path: Path) -> Generator[tuple[int, Any], None, None]:
    """Like `json_lines`, but the file may also be one array or one indented object."""
    if not opening_of(path).startswith((b"[", b"{\n", b"{\r\n")):
        yield from json_lines(path)
        return
    records = parse_json(read_whole(path))
    if isinstance(records, dict):
        records = [records]
    if not isinstance(records, list):
        raise InputError(f"{path} is not whole JSON.", "Export it again.")
    yield from enumerate(records, 1)


def opening_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100).lstrip(_BLANKS)


def check_size(path: Path) -> None:
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(
            f"{path} is over {format_bytes(LARGEST_FILE)}, which is too large to read whole.",
            "A JSONL export or a store can be of any size.",
        )


def read_whole(path: Path) -> bytes:
    check_size(path)
    return path.read_bytes()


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
