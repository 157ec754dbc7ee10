"""The tables, views and triggers of the search indexes, in each of their layouts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from hermes_tui.store.hermes.features import TRIGRAM_INDEX, WORD_INDEX, Layout
from hermes_tui.store.sqlite.connection import Connection

TOOL_TEXT_INDEXED = 8192
UNINDEXED_SOURCES = ("cron", "subagent")  # by the trigram index
HIGH_WATER, _PROGRESS = "fts_rebuild_high_water", "fts_rebuild_progress"
_TEXT_COLUMNS = ("content", "tool_name", "tool_calls")
_TOKENIZERS = {WORD_INDEX: "", TRIGRAM_INDEX: ", tokenize='trigram'"}


def statements(conn: Connection, layout: Layout) -> dict[str, str]:
    """By the name of what each creates, in the order to run them."""
    if layout is Layout.INLINE:
        return dict(pair for index in _TOKENIZERS for pair in _inline(index))
    if layout is Layout.OLDER:
        words = _External(WORD_INDEX, _plain, _every_row, has_view=False)
        trigrams = _External(TRIGRAM_INDEX, _plain, lambda row: f"{row}.role != 'tool'")
    else:
        marked = "CASE WHEN json_valid(owner.model_config) THEN json_extract(owner.model_config, '$._delegate_from') END"
        # The upgrade from 0.13 marks old delegates behind the index's back, so there the mark must not count.
        spoken = partial(_spoken, delegate=marked if conn.features.has_states else "NULL")
        words = _External(WORD_INDEX, _with_tool_text_cut, _every_row)
        trigrams = _External(
            TRIGRAM_INDEX, partial(_plain, columns=("content", "tool_name")), spoken
        )
    return dict([*words.statements(), *trigrams.statements()])


def fill_inline(index: str) -> str:
    return f"INSERT INTO {index} (rowid, content) SELECT m.id, {_joined('m')} FROM messages m"


def _joined(row: str) -> str:
    return " || ' ' || ".join(f"ifnull({row}.{column}, '')" for column in _TEXT_COLUMNS)


def _inline(index: str) -> Iterator[tuple[str, str]]:
    yield index, f"CREATE VIRTUAL TABLE {index} USING fts5(content{_TOKENIZERS[index]})"
    add = f"INSERT INTO {index} (rowid, content) SELECT new.id, {_joined('new')};"
    remove = f"DELETE FROM {index} WHERE rowid = old.id;"
    yield _trigger(index, "INSERT", "1", add)
    yield _trigger(index, "DELETE", "1", remove)
    yield _trigger(index, f"UPDATE OF {', '.join(_TEXT_COLUMNS)}", "1", f"{remove} {add}")


def _trigger(index: str, event: str, when: str, body: str) -> tuple[str, str]:
    name = f"{index}_{event.split()[0].lower()}"
    return name, f"CREATE TRIGGER {name} AFTER {event} ON messages WHEN {when} BEGIN {body} END"


def _plain(row: str, columns: tuple[str, ...] = _TEXT_COLUMNS) -> dict[str, str]:
    return {column: f"{row}.{column}" for column in columns}


def _with_tool_text_cut(row: str) -> dict[str, str]:
    head = f"substr(ifnull({row}.content, ''), 1, {TOOL_TEXT_INDEXED})"
    return _plain(row) | {
        "content": f"CASE {row}.role WHEN 'tool' THEN {head} ELSE {row}.content END"
    }


def _every_row(_row: str) -> str:
    return "1"


def _spoken(row: str, delegate: str) -> str:
    """Rows that a person exchanged with the agent: no tool output, scheduled runs or delegates."""
    return f"""{row}.role != 'tool' AND (
        SELECT owner.source NOT IN {UNINDEXED_SOURCES} AND ({delegate}) IS NULL
        FROM sessions owner WHERE owner.id = {row}.session_id)"""


@dataclass(frozen=True)
class _External:
    """An index with no copy of the text. Its view and its triggers are made from the same two definitions."""

    name: str
    values: Callable[[str], dict[str, str]]
    covers: Callable[[str], str]
    has_view: bool = True

    def statements(self) -> Iterator[tuple[str, str]]:
        name, columns = self.name, ", ".join(self.values("m"))
        source = f"{name}_src" if self.has_view else "messages"
        if self.has_view:
            projected = ", ".join(
                f"{value} AS {column}" for column, value in self.values("m").items()
            )
            query = f"SELECT m.id AS id, m.role AS role, {projected} FROM messages m WHERE {self.covers('m')}"
            yield source, f"CREATE VIEW {source} AS {query}"
        options = f"content='{source}', content_rowid='id'{_TOKENIZERS[name]}"
        yield name, f"CREATE VIRTUAL TABLE {name} USING fts5({columns}, {options})"
        add = f"INSERT INTO {name}(rowid, {columns}) SELECT {self._entry('new')};"
        remove = (
            f"INSERT INTO {name}({name}, rowid, {columns}) SELECT 'delete', {self._entry('old')};"
        )
        watched = [*self.values("m"), "role"]
        changed = " OR ".join(f"new.{column} IS NOT old.{column}" for column in watched)
        yield _trigger(name, "INSERT", _settled("new"), add)
        yield _trigger(name, "DELETE", _settled("old"), remove)
        yield _trigger(
            name,
            f"UPDATE OF {', '.join(watched)}",
            f"({changed}) AND {_settled('old')}",
            f"{remove} {add}",
        )

    def _entry(self, row: str) -> str:
        return f"{row}.id, {', '.join(self.values(row).values())} WHERE {self.covers(row)}"


def _settled(row: str) -> str:
    """While Hermes rebuilds in chunks, it will come to the ids between its two markers by itself."""
    done, goal = (
        f"ifnull((SELECT value + 0 FROM state_meta WHERE key = '{k}'), -1)"
        for k in (_PROGRESS, HIGH_WATER)
    )
    return f"{row}.id NOT BETWEEN {done} + 1 AND {goal}"
