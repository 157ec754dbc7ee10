"""Find out whether Hermes can open a store and save to it, by doing so on a miniature.

What would mend a fault is found the same way: by trying it there.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from hermes_tui.progress import Progress
from hermes_tui.store.health import miniature, reindexing
from hermes_tui.store.health.mends import Mend, possible_mends
from hermes_tui.store.health.problems import REPAIR, RESCUE, Problem
from hermes_tui.store.hermes import audit, definitions, tables
from hermes_tui.store.hermes.columns import BY_TABLE
from hermes_tui.store.hermes.features import columns_of
from hermes_tui.store.hermes.layouts import SEARCH_INDEXES, Layout, tables_of
from hermes_tui.store.indexes import fts, structure, trigrams
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import transcript
from hermes_tui.text import clip, one_line

_SESSION = "20260101_000000_trial"
_CALL = {"id": "call", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
_TURN: tuple[dict[str, object], ...] = (
    {"role": "user", "content": "Is anyone there?"},
    {"role": "assistant", "content": "Let me look.", "tool_calls": [_CALL]},
    {"role": "tool", "content": "Somebody is.", "tool_call_id": "call", "tool_name": "terminal"},
    {"role": "assistant", "content": "Yes, there is."},
)
_MOST_TURNS = 100


@dataclass(frozen=True)
class Fault:
    what: str  # such as "cannot save a message (constraint failed)"
    mends: tuple[Mend, ...]  # the fewest that make it go away; empty if none do

    @property
    def problem(self) -> Problem:
        is_repairable = self.mends and all(mend.in_place for mend in self.mends)
        return Problem("unwritable", f"Hermes {self.what}.", REPAIR if is_repairable else RESCUE)


def find_fault(
    store: Connection, hermes_loads_cjk: Callable[[], bool] = lambda: True
) -> Fault | None:
    """Only reads the store."""
    # We never have the CJK tokenizer, so that index is tried only where Hermes lacks it too. On
    # other layouts than this one, Hermes then detaches the index by itself.
    may_stop_hermes = store.features.has_cjk_triggers and store.features.layout is Layout.INLINE
    with_cjk = may_stop_hermes and not hermes_loads_cjk()
    with closing(miniature.empty()) as small:
        with store.snapshot():
            miniature.fill(small, store, with_cjk=with_cjk)
        failure = _try(small, [])
        if failure is None:
            return None
        return Fault(failure, tuple(_fewest_mends(small)))


def apply(conn: Connection, mends: Sequence[Mend]) -> None:
    """All but the rebuild of the search indexes, which belongs after any other change."""
    for mend in mends:
        fts.run_all(conn, mend.statements)


def mend_rescued(conn: Connection, progress: Progress) -> list[str]:
    """Leave out of a rescued store what kept Hermes from using the old one. Returns notes."""
    fault = find_fault(conn)
    if fault is None:
        return []
    if not fault.mends:
        return [f"Hermes still {fault.what}. `hermes-tui import` can copy it into a new home."]
    # Made anew, because the miniature lacks some of the store's triggers.
    actions = [mend.action for mend in fault.mends]
    mends = [mend for mend in possible_mends(conn) if mend.action in actions]
    conn.execute("BEGIN")
    apply(conn, mends)
    if any(mend.rebuilds_search for mend in mends):
        usual_form = trigrams.reads_past_nul()
        reindexing.replace_search(conn, usual_form, progress, is_damaged=False, afresh=True)
    conn.execute("COMMIT")
    return [f"So that Hermes can use the new store, the rescue had to {' and '.join(actions)}."]


def _fewest_mends(small: Connection) -> list[Mend]:
    possible = list(possible_mends(small))
    for needed in ([mend for mend in possible if mend.in_place], possible):
        if _try(small, needed) is not None:
            continue
        for mend in reversed(needed):  # the most drastic come last, and so are spared first
            others = [other for other in needed if other is not mend]
            if _try(small, others) is None:
                needed = others
        return needed
    return []


def _try(small: Connection, mends: Sequence[Mend]) -> str | None:
    """What Hermes cannot do on a copy of the miniature that has had these mends."""
    with closing(miniature.copy_of(small)) as conn:
        task = "open the store"
        try:
            apply(conn, mends)
            if any(mend.rebuilds_search for mend in mends):
                reindexing.replace_search(conn, False, Progress(), is_damaged=True, afresh=True)
            if not isinstance(audit.schema_version(conn), int | float | None):
                return f"cannot {task} (its schema version is no number)"
            _open(conn)
            task = "save a message"
            _save(conn)
        except sqlite3.Error as error:
            return f"cannot {task} ({clip(one_line(str(error)), 200)})"
    return None


def _open(conn: Connection) -> None:
    """Hermes creates whatever is missing of its indexes, tables and columns."""
    conn.execute(definitions.STATE_META)
    if conn.features.search_objects:
        _open_search_indexes(conn)
    fts.run_all(conn, definitions.missing_tables(conn.features.schema))
    fts.run_all(conn, list(_add_missing_columns(conn)))
    fts.run_all(conn, definitions.ordinary_indexes())
    conn.execute("PRAGMA foreign_keys = ON")


def _open_search_indexes(conn: Connection) -> None:
    features = conn.features
    present = features.search_objects
    wanted = fts.statements(conn, reindexing.layout_to_rebuild(conn, present))
    for index in SEARCH_INDEXES:
        if index not in present and features.clears_index_remains:
            fts.run_all(conn, [f"DROP TABLE IF EXISTS {name}" for name in tables_of(index)])
    fts.run_all(conn, [sql for name, sql in wanted.items() if name not in present])
    for index in SEARCH_INDEXES:
        conn.all(f"SELECT * FROM {index} LIMIT 0")


def _add_missing_columns(conn: Connection) -> Iterator[str]:
    for table, known in BY_TABLE.items():
        present = columns_of(conn, table)
        for column in known:
            if column.name not in present and column.since <= definitions.CREATED_RELEASE:
                yield f"ALTER TABLE {table} ADD COLUMN {column.name} {column.declaration}"


def _save(conn: Connection) -> None:
    """A new session, and some turns of it."""
    turns = _turns_to_try(conn)
    conn.execute("BEGIN")  # not `transaction`, whose audit would refuse what Hermes just does
    conn.execute("INSERT OR IGNORE INTO system_prompts (hash, prompt) VALUES ('hash', 'Be kind.')")
    transcript.create_session(conn, _SESSION, "cli", {"system_prompt_hash": "hash"})
    conn.execute("INSERT INTO state_meta (key, value) VALUES ('', '') ON CONFLICT (key) DO NOTHING")
    for lease in tables.LEASES:
        conn.execute(
            f"INSERT INTO {lease} (holder, acquired_at, expires_at) VALUES ('trial', 0, 0)"
        )
    if conn.features.has_usage_by_model:
        conn.execute(f"INSERT OR IGNORE INTO {tables.USAGE} (session_id) VALUES (?)", (_SESSION,))
    conn.execute("COMMIT")
    for message in _TURN * turns:
        conn.execute("BEGIN")
        transcript.append(conn, _SESSION, [message])
        conn.execute("COMMIT")  # only now does FTS5 write its index


def _turns_to_try(conn: Connection) -> int:
    """Each save takes the lowest unused segment id. Enough are tried to meet any leftover rows."""
    turns = 2
    for index in conn.features.search_indexes:
        leftover = conn.one(f"SELECT min(segid) FROM {index}_idx")
        unused = structure.unused_segment_ids(conn, index)
        if leftover in unused:
            saves = unused.index(leftover) + 1
            turns = max(turns, saves // 2 + 1)  # a tool's result may skip the index
    return min(turns, _MOST_TURNS)
