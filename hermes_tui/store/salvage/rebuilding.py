"""Write a new store from the remains of a damaged one."""

import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from hermes_tui import new_files
from hermes_tui.errors import EmptyStoreError
from hermes_tui.progress import Progress
from hermes_tui.store.deleting import deletion
from hermes_tui.store.health import orphans, reindexing
from hermes_tui.store.hermes.features import is_search_object, quoted
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.ours.undo_file import SUFFIX, UndoInfo, UndoWriter
from hermes_tui.store.salvage.definitions import Table
from hermes_tui.store.salvage.gap_filling import GapFiller, OurChanges, Source, open_copy
from hermes_tui.store.salvage.page_file import PageFile
from hermes_tui.store.salvage.remains import Remains
from hermes_tui.store.sqlite import failures, rows
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.tables import schema

_BATCH_ROWS, _BATCH_CHARACTERS = 500, 4_000_000
_LEASES = (
    "compression_locks",
    "session_turn_leases",
)  # whoever held them does not hold the new store


@dataclass
class SessionSaved:
    id: str
    title: str | None
    saved: int
    sources: dict[str, int]  # rows, by where they came from
    missing: int | None  # None where nothing says how many rows there were


@dataclass
class Rescued:
    sessions: list[SessionSaved] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(session.saved for session in self.sessions)


def rebuild(
    pages: PageFile,
    target: Path,
    progress: Progress,
    sources: Sequence[Source] = (),
    undo_files: Sequence[UndoInfo] = (),
    *,
    searchable: bool = True,
) -> Rescued:
    """`sources` come newest first. `target` is not safe against a crash until this returns."""
    scratch, ours = (
        target.with_name(f"{target.name}.unzipped"),
        cache(partial(OurChanges.read, undo_files)),
    )
    progress.begin("Reading the schema")
    base, base_name, older = Remains(pages), pages.path.name, list(sources)
    with ExitStack() as files:
        while not _has_rows(base):
            copies = [source for source in older if source.path.suffix != SUFFIX]
            if not copies:
                raise EmptyStoreError(
                    f"Nothing can be read from {pages.path}, and the home has no older copy of it."
                )
            older.remove(copies[0])
            base = files.enter_context(
                open_copy(copies[0], pages, target.with_name(f"{target.name}.base"))
            )
            base_name = copies[0].name
        target.unlink(missing_ok=True)
        new_files.create_file(target)
        try:
            with closing(Connection.to(target, write=True)) as conn:
                conn.set_progress_handler(pages.stop.is_set, 10_000)
                _copy_tables(conn, base, progress)
                filler = GapFiller(conn, base, ours)
                for source in (source for source in older if filler.has_gaps):
                    progress.begin(f"Filling gaps from {source.name}")
                    filler.fill_from(source, scratch)
                if base.pages is not pages:
                    _delete_again(conn, ours().deleted_sessions)
                rescued = _account(conn, base, base_name, filler)
                if base.pages is not pages:
                    rescued.notes.append(
                        f"Nothing was left in the store, so all that came after {base_name} is lost."
                    )
                    for session in rescued.sessions:
                        session.missing = session.missing or None
                _finish(conn, base, progress, searchable=searchable)
        except sqlite3.Error as error:
            raise failures.explain(error, target) from error
    with target.open("r+b") as file:
        os.fsync(file.fileno())
    return rescued


def _has_rows(remains: Remains) -> bool:
    tables = (remains.tables[name] for name in ("messages", "sessions") if name in remains.tables)
    return any(next(remains.rows(table), None) for table in tables)


def _copy_tables(conn: Connection, remains: Remains, progress: Progress) -> None:
    header = remains.pages.header
    conn.executescript(f"""
        PRAGMA page_size = {remains.pages.page_size};
        PRAGMA auto_vacuum = {2 if header and header.is_incremental else 0};
        PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA cache_size = -32000;
        PRAGMA application_id = {header.application_id if header else 0};
        PRAGMA user_version = {header.user_version if header else 0}; BEGIN""")
    progress.begin("Reading the pages", remains.pages.page_count * remains.pages.page_size * 2 // 3)
    tables = [table for name, table in remains.tables.items() if not is_search_object(name)]
    for table in sorted(tables, key=lambda table: table.name == "sqlite_sequence"):
        if table.name == "sqlite_sequence":
            _keep_ids_unused(conn, {values[0]: values[-1] for _, values in remains.rows(table)})
            continue
        conn.execute(table.sql)
        if table.name not in _LEASES:
            _copy_rows(conn, remains, table, progress)
    conn.forget_features()
    needed = ["sessions", "messages", "schema_version"]
    for name in (name for name in needed if name not in conn.features.schema):
        conn.execute(schema.create_table(name))
    conn.forget_features()
    if (
        "system_prompt_hash" in conn.features.session_columns
        and "system_prompts" not in conn.features.schema
    ):
        conn.execute(schema.create_table("system_prompts"))
    progress.begin("Building the indexes")
    _create(conn, remains, "index")
    conn.execute(
        "CREATE INDEX IF NOT EXISTS idx_messages_session ON messages (session_id, timestamp)"
    )
    conn.forget_features()


def _copy_rows(conn: Connection, remains: Remains, table: Table, progress: Progress) -> None:
    names = [column.name for column in table.columns]
    rowid_at = names.index(table.rowid_column) if table.rowid_column in names else None
    batch: list[list[Any]] = []
    size = 0

    def flush() -> None:
        if batch:
            columns = ", ".join(map(quoted, names[: len(batch[0])]))
            slots = ", ".join("?" * len(batch[0]))
            conn.executemany(
                f"INSERT OR IGNORE INTO {quoted(table.name)} ({columns}) VALUES ({slots})", batch
            )
            batch.clear()

    for rowid, values in remains.rows(table):
        if rowid_at is not None and rowid_at < len(values):
            values[rowid_at] = rowid
        if batch and (
            len(values) != len(batch[0]) or len(batch) >= _BATCH_ROWS or size >= _BATCH_CHARACTERS
        ):
            flush()
            progress.done, size = progress.done + size, 0
        if bytearray in map(type, values):  # text that Python cannot bind as text
            flush()
            with suppress(sqlite3.IntegrityError):
                rows.insert(conn, table.name, dict(zip(names, values, strict=False)))
        else:
            batch.append(values)
            size += sum([len(value) for value in values if value.__class__ is str])
    flush()


def _keep_ids_unused(conn: Connection, highest: dict[Any, Any]) -> None:
    """Undo files name rows by id, so the ids of lost and deleted rows must not be given out again."""
    for name, number in highest.items():
        if isinstance(name, str) and isinstance(number, int):
            conn.execute(
                "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (number, name)
            )


def _create(conn: Connection, remains: Remains, kind: str) -> None:
    """What SQLite rejects is left out. Hermes creates it again when it opens the store."""
    for definition in remains.definitions.values():
        sql = definition.sql or ""
        if (
            definition.kind == kind
            and sql.startswith("CREATE ")
            and not is_search_object(definition.name)
        ):
            try:
                conn.execute(sql)
            except (sqlite3.Error, ValueError):
                if not conn.in_transaction:  # SQLite has rolled back, as on a full disk or a cancel
                    raise


def _delete_again(conn: Connection, session_ids: set[str]) -> None:
    no_undo = UndoWriter(None, "", Path())
    for session_id in session_ids:
        for table, column, action in conn.session_references:
            if action == "CASCADE":
                conn.execute(
                    f"DELETE FROM {quoted(table)} WHERE {quoted(column)} = ?", (session_id,)
                )
        for _ in deletion.delete_sessions(conn, no_undo, [session_id]):
            pass


def _account(conn: Connection, remains: Remains, base_name: str, filler: GapFiller) -> Rescued:
    lost, notes = filler.lost_messages, []
    missing = Counter(
        lost.get(row_id).get("session_id") for row_id in lost.rows if row_id not in filler.filled
    )
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for row_id, session_id in conn.all(
        f"SELECT id, session_id FROM messages WHERE id {rows.IN_LIST}", [rows.listed(filler.filled)]
    ):
        sources[session_id][filler.filled[row_id]] += 1
    if adopted := orphans.adopt(conn):
        notes.append(
            f"Sessions whose own row is lost got a new one, with the source “{orphans.SOURCE}”: {len(adopted):,}."
        )
    if doubtful := len(filler.doubtful_sessions):
        notes.append(
            f"Left out, since they may have been deleted: sessions that only an older copy has ({doubtful:,})."
        )
    if remains.inferred:
        notes.append(
            f"The definition of {' and '.join(remains.inferred)} is lost. Its columns were told by their order."
        )
    damaged = [
        name for name, losses in remains.losses.items() if losses.spans and name in remains.tables
    ]
    if others := [
        name for name in damaged if name not in ("messages", "sessions", "sqlite_sequence")
    ]:
        notes.append(f"Rows may also be missing from {', '.join(others)}.")
    sessions = []
    for session_id, title, saved in conn.all(
        f"""SELECT CAST(id AS TEXT), CAST({"title" if "title" in conn.features.session_columns else "NULL"} AS TEXT),
                   (SELECT count(*) FROM messages WHERE session_id = s.id) FROM sessions s ORDER BY started_at"""
    ):
        own = Counter({base_name: saved - sources[session_id].total()})
        count = missing.pop(session_id, 0) or (0 if lost.is_whole else None)
        sessions.append(
            SessionSaved(session_id, title, saved, dict(own + sources[session_id]), count)
        )
    sessions += [
        SessionSaved(str(session_id), None, 0, {}, count) for session_id, count in missing.items()
    ]
    return Rescued(sessions, notes)


def _finish(conn: Connection, remains: Remains, progress: Progress, *, searchable: bool) -> None:
    header, definitions = (
        remains.pages.header,
        {name: d.sql or "" for name, d in remains.definitions.items()},
    )
    if (
        "system_prompt_hash" in conn.features.session_columns
    ):  # without its prompt, Hermes builds a new one
        lost_prompt = "system_prompt_hash NOT IN (SELECT hash FROM system_prompts)"
        conn.execute(f"UPDATE sessions SET system_prompt_hash = NULL WHERE {lost_prompt}")
    if searchable and (not remains.has_whole_schema or any(map(is_search_object, definitions))):
        form = trigrams.form_of_release(header.sqlite_version if header else 0)
        reindexing.install_search(conn, definitions, {}, form, progress)
    for kind in ("view", "trigger"):
        _create(conn, remains, kind)
    progress.begin("Saving")
    conn.execute("COMMIT")
    conn.all(
        f"PRAGMA journal_mode = {'WAL' if searchable and header and header.is_wal else 'DELETE'}"
    )
