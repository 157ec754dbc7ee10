"""What a scan notes of a row. SQLite works it out, so that no body reaches Python."""

from collections.abc import Sequence
from enum import IntEnum
from sys import intern
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.store.hermes.features import Features, bytes_of, holds_image
from hermes_tui.units import LATEST_TIME

TEXT_COLUMNS = ("content", "tool_calls")  # the search indexes hold these
ASSISTANT = "(assistant)"

# The name of a tool, or else the role in brackets, which no tool has as its name.
AUTHOR = """
    CASE WHEN m.role = 'tool' AND m.tool_name <> '' THEN substr(CAST(m.tool_name AS TEXT), 1, 200)
         ELSE '(' || substr(ifnull(m.role, '?'), 1, 200) || ')' END"""
# In whole seconds, and 0 where the timestamp is no time.
TIME = f"iif(m.timestamp BETWEEN 0 AND {LATEST_TIME}, CAST(m.timestamp AS INTEGER), 0)"


class Kind(IntEnum):
    OTHER = 0
    TOOL = 1
    TODO = 2
    USER = 3
    SUMMARY = 4


class Facts(NamedTuple):
    """Exact copies share them."""

    kind: int = Kind.OTHER
    model_only: bool = False
    image: bool = False
    author: str = ""
    time: int = 0
    size: int = 0
    text_size: int = 0  # the part of `size` that is in TEXT_COLUMNS
    column_sizes: Sequence[int] = ()  # in the order of `sized_columns`


def payload_columns(features: Features) -> tuple[str, ...]:
    """Those that make up the size of a row, with TEXT_COLUMNS first."""
    others = [column for column in features.present(PAYLOAD) if column not in TEXT_COLUMNS]
    return (*TEXT_COLUMNS, *others)


def sized_columns(features: Features) -> tuple[str, ...]:
    """Columns that we do not know are measured too, but are no part of a row's size."""
    return (*payload_columns(features), *features.unknown_columns)


def facts_as_json(features: Features) -> str:
    """The SQL for what `decode_facts` reads. It adds nothing up, as each mention loads a body."""
    kind = f"""
        CASE WHEN m.role = 'tool'
             THEN iif(m.tool_name IN ('todo', 'todo_list'), {Kind.TODO}, {Kind.TOOL})
             WHEN {features.is_summary()} THEN {Kind.SUMMARY}
             WHEN m.role = 'user' THEN {Kind.USER}
             ELSE {Kind.OTHER} END"""
    sizes = ", ".join(bytes_of(features.column(column)) for column in sized_columns(features))
    image = holds_image("m.content")
    return f"json_array({kind}, {features.model_only()}, {image}, {AUTHOR}, {TIME}, {sizes})"


def decode_facts(features: Features, arrays: list[list[Any]]) -> list[Facts]:
    payload_count = len(payload_columns(features))
    decoded = []
    for kind, model_only, image, author, time, *sizes in arrays:
        size = sum(sizes[:payload_count])
        text_size = sizes[0] + sizes[1]
        decoded.append(Facts(kind, model_only, image, intern(author), time, size, text_size, sizes))
    return decoded
