"""The tables, views and triggers of Hermes's search indexes, in each of their layouts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial

from hermes_tui.store.hermes.lineage import DELEGATE_MARKER

WORD_INDEX = "messages_fts"
TRIGRAM_INDEX = "messages_fts_trigram"
SEARCH_INDEXES = (WORD_INDEX, TRIGRAM_INDEX)
CJK_INDEX = "messages_fts_cjk"  # optional; it needs a tokenizer that only Hermes loads
TRASH_PREFIX = "fts_v22_trash_"  # of the old indexes, while Hermes migrates

TOOL_TEXT_INDEXED = 8192  # characters
UNINDEXED_SOURCES = ("cron", "subagent")  # by the trigram index

# Keys in state_meta.
HIGH_WATER = "fts_rebuild_high_water"  # the last id that a rebuild in chunks must reach
PROGRESS = "fts_rebuild_progress"  # the last id that it has reached
STALE = "fts_stale"  # Hermes has dropped the triggers, and means to rebuild
CJK_STALE = "fts_cjk_stale"  # the same for the CJK index
PREFIX_MARKER = "fts_tool_full_content_high_water"  # of a layout between the older and the compact

_TEXT_COLUMNS = ("content", "tool_name", "tool_calls")
_TOKENIZERS = {WORD_INDEX: "", TRIGRAM_INDEX: ", tokenize='trigram'"}

Statements = dict[str, str]  # by the name of what each creates, in the order to run them


class Layout(Enum):
    NONE = "none"
    INLINE = "inline"  # each index holds its own copy of the text
    OLDER = "older"  # external content, but with more text indexed than today
    COMPACT = "compact"


def layout_of(schema: Mapping[str, str]) -> Layout:
    words = schema.get(WORD_INDEX)
    if words is None:
        return Layout.NONE
    if "tool_name" not in words:
        return Layout.INLINE
    if view_of(WORD_INDEX) not in words or "tool_calls" in schema.get(TRIGRAM_INDEX, ""):
        return Layout.OLDER
    return Layout.COMPACT


def is_search_object(name: str) -> bool:
    """A table, view or trigger of a search index. All can be built again from the messages."""
    return name.startswith((WORD_INDEX, TRASH_PREFIX))


def view_of(index: str) -> str:
    """The view that yields the text of an index which keeps no copy of it."""
    return f"{index}_src"


def tables_of(index: str) -> list[str]:
    """The tables in which FTS5 keeps the index."""
    return [f"{index}_{part}" for part in ("data", "idx", "content", "docsize", "config")]


def triggers_of(*indexes: str) -> list[str]:
    return [f"{index}_{event}" for index in indexes for event in ("insert", "delete", "update")]


def statements(layout: Layout, *, omit_delegates: bool) -> Statements:
    """`omit_delegates` leaves delegates out of a compact trigram index."""
    if layout is Layout.INLINE:
        return _inline(WORD_INDEX) | _inline(TRIGRAM_INDEX)
    if layout is Layout.OLDER:
        words = _ExternalIndex(WORD_INDEX, _whole_text, _every_row, has_view=False)
        trigrams = _ExternalIndex(TRIGRAM_INDEX, _whole_text, _no_tool_result)
    else:
        spoken = partial(_spoken, omit_delegates=omit_delegates)
        words = _ExternalIndex(WORD_INDEX, _with_tool_text_cut, _every_row)
        trigrams = _ExternalIndex(TRIGRAM_INDEX, _without_calls, spoken)
    return words.statements() | trigrams.statements()


def fill_inline(index: str) -> str:
    return f"INSERT INTO {index} (rowid, content) SELECT m.id, {_joined_text('m')} FROM messages m"


def _joined_text(row: str) -> str:
    return " || ' ' || ".join(f"ifnull({row}.{column}, '')" for column in _TEXT_COLUMNS)


def _inline(index: str) -> Statements:
    add = f"INSERT INTO {index} (rowid, content) SELECT new.id, {_joined_text('new')};"
    remove = f"DELETE FROM {index} WHERE rowid = old.id;"
    return {
        index: f"CREATE VIRTUAL TABLE {index} USING fts5(content{_TOKENIZERS[index]})",
        **_trigger(index, "INSERT", "1", add),
        **_trigger(index, "DELETE", "1", remove),
        **_trigger(index, f"UPDATE OF {', '.join(_TEXT_COLUMNS)}", "1", f"{remove} {add}"),
    }


def _trigger(index: str, event: str, when: str, body: str) -> Statements:
    name = f"{index}_{event.split()[0].lower()}"
    return {name: f"CREATE TRIGGER {name} AFTER {event} ON messages WHEN {when} BEGIN {body} END"}


# What an index takes from a row: an expression for each of its columns.


def _whole_text(row: str) -> dict[str, str]:
    return {column: f"{row}.{column}" for column in _TEXT_COLUMNS}


def _without_calls(row: str) -> dict[str, str]:
    return {"content": f"{row}.content", "tool_name": f"{row}.tool_name"}


def _with_tool_text_cut(row: str) -> dict[str, str]:
    head = f"substr(ifnull({row}.content, ''), 1, {TOOL_TEXT_INDEXED})"
    content = f"CASE {row}.role WHEN 'tool' THEN {head} ELSE {row}.content END"
    return _whole_text(row) | {"content": content}


# Which rows an index covers: a condition.


def _every_row(_row: str) -> str:
    return "1"


def _no_tool_result(row: str) -> str:
    return f"{row}.role != 'tool'"


def _spoken(row: str, *, omit_delegates: bool) -> str:
    """Rows that a person exchanged with the agent: no tool output, scheduled runs or delegates."""
    delegate = "NULL"
    if omit_delegates:
        marker = f"json_extract(owner.model_config, '$.{DELEGATE_MARKER}')"
        delegate = f"CASE WHEN json_valid(owner.model_config) THEN {marker} END"
    return f"""{_no_tool_result(row)} AND (
        SELECT owner.source NOT IN {UNINDEXED_SOURCES} AND ({delegate}) IS NULL
        FROM sessions owner WHERE owner.id = {row}.session_id)"""


@dataclass(frozen=True)
class _ExternalIndex:
    """An index with no copy of the text.

    Its view and its triggers must agree exactly, so both are made from `values` and `covers`.
    """

    name: str
    values: Callable[[str], dict[str, str]]
    covers: Callable[[str], str]
    has_view: bool = True

    def statements(self) -> Statements:
        made: Statements = {}
        source = "messages"
        if self.has_view:
            source = view_of(self.name)
            made[source] = f"CREATE VIEW {source} AS {self._query()}"
        columns = ", ".join(self.values("m"))
        options = f"content='{source}', content_rowid='id'{_TOKENIZERS[self.name]}"
        made[self.name] = f"CREATE VIRTUAL TABLE {self.name} USING fts5({columns}, {options})"
        return made | self._triggers()

    def _query(self) -> str:
        values = ", ".join(f"{value} AS {column}" for column, value in self.values("m").items())
        return (
            f"SELECT m.id AS id, m.role AS role, {values} FROM messages m WHERE {self.covers('m')}"
        )

    def _triggers(self) -> Statements:
        name = self.name
        columns = ", ".join(self.values("m"))
        add = f"INSERT INTO {name}(rowid, {columns}) SELECT {self._entry('new')};"
        remove = (
            f"INSERT INTO {name}({name}, rowid, {columns}) SELECT 'delete', {self._entry('old')};"
        )
        watched = [*self.values("m"), "role"]
        update = f"UPDATE OF {', '.join(watched)}"
        changed = " OR ".join(f"new.{column} IS NOT old.{column}" for column in watched)
        return {
            **_trigger(name, "INSERT", _settled("new"), add),
            **_trigger(name, "DELETE", _settled("old"), remove),
            **_trigger(name, update, f"({changed}) AND {_settled('old')}", f"{remove} {add}"),
        }

    def _entry(self, row: str) -> str:
        return f"{row}.id, {', '.join(self.values(row).values())} WHERE {self.covers(row)}"


def _settled(row: str) -> str:
    """While Hermes rebuilds in chunks, it indexes the ids between its two markers by itself."""
    return f"{row}.id NOT BETWEEN {_marker_value(PROGRESS)} + 1 AND {_marker_value(HIGH_WATER)}"


def _marker_value(key: str) -> str:
    return f"ifnull((SELECT value + 0 FROM state_meta WHERE key = '{key}'), -1)"
