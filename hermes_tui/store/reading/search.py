"""Find words in titles and messages: by Hermes's indexes, by reading every row, or by both."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, closing, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from hermes_tui.errors import ColdStorageError, DamagedError
from hermes_tui.progress import Progress
from hermes_tui.store.health import search_checks
from hermes_tui.store.hermes.features import State
from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX, WORD_INDEX
from hermes_tui.store.indexes import fts
from hermes_tui.store.reading.query import (
    Matcher,
    Query,
    has_words,
    is_unspaced,
    spans,
    terms_of,
    text_of,
)
from hermes_tui.store.reading.repeats import INDEXED, Match, Repeats
from hermes_tui.store.reading.sieve import Sieve, Stretch, searched_columns
from hermes_tui.store.slimming.slimmed_values import SlimmedValues
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import LOWEST_ID
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.projects import project_of, project_test
from hermes_tui.text import one_line

TITLE = "title"  # in place of the role, for a hit in the title of a session

_SNIPPET_BEFORE = 30
_SNIPPET_LENGTH = 200
_JSON_ESCAPE = re.compile(r'\\(?:(["\\])|[nrt])')
_FIRST_PAGE = 20  # hits; few, so that they show at once
_PAGE = 2000
_PAGE_BYTES = 8_000_000
_PAGE_SECONDS = 0.1

_INSIDE_WORDS = "No whole word matches; these have it inside a word."
_SOME_WORDS = "No message has all the words; these have some."
_BAD_INDEX = "The search index is not in order, so every row was read."


class Reach(Enum):
    """The indexes leave out reasoning, cold storage and the end of long tool output."""

    INDEX = auto()
    INDEX_THEN_ROWS = auto()
    ROWS = auto()


@dataclass(frozen=True, slots=True)
class Hit:
    session_id: str
    row_id: int | None  # for a title, the session's newest row, if it has one
    state: State
    role: str
    snippet: str
    time: float | None
    is_said: bool  # by a person or by Hermes; if not, it is in reasoning, a call or a result


class _Pass(NamedTuple):
    """One walk through the store, newest row first."""

    through: str | None  # an index, or None for every row
    whole_words: bool = False
    needs_all: bool = True  # of the terms


class Search:
    def __init__(
        self, query: Query, reach: Reach = Reach.INDEX, progress: Progress | None = None
    ) -> None:
        self.query = query
        self.terms = terms_of(query.text)
        self.progress = progress or Progress()
        self.note = ""  # how the hits were found, where that is not plain
        self.is_complete = False  # whether every row has been read
        self._reach = reach
        self._has_matched = False
        self._rows_seen: set[int] = set()
        self._repeats = Repeats()
        self._titles: list[Hit] = []  # those not yet given out, newest last
        self._in_project: set[str] | None = None

    async def hits(self, db: Database) -> AsyncGenerator[list[Hit], None]:
        """One for each message and each title. Each pass gives its newest first."""
        if not self.terms:
            self.is_complete = True
            return
        if self.query.project is not None:
            self._in_project = await db.run(_sessions_of_project, self.query.project)
        self._titles = await db.run(self._title_hits)

        given: set[Hit] = set()
        try:
            is_trusted = self._reach is Reach.ROWS or await db.run(_has_sound_index)
            if is_trusted:
                indexes = await db.run(lambda conn: conn.features.search_indexes)
                async with aclosing(self._look(db, indexes)) as pages:
                    async for page in pages:
                        given.update(page)
                        yield page
                if not (self._has_matched or self.is_complete):
                    is_trusted = not await search_checks.has_bad_leaf(db)
        except DamagedError:
            is_trusted = False
        if is_trusted:
            return

        # Afresh, since the damage may have come between seeing a row and giving it out.
        self._rows_seen, self._repeats = set(), Repeats()
        rows_given = {hit.row_id for hit in given if hit.role != TITLE}
        async with aclosing(self._look(db, indexes=[])) as pages:
            async for page in pages:
                yield [hit for hit in page if hit.role == TITLE or hit.row_id not in rows_given]
        self.note = _BAD_INDEX

    async def _look(self, db: Database, indexes: list[str]) -> AsyncGenerator[list[Hit], None]:
        """Each way of looking is tried only if the stricter one before it has found nothing."""
        for note, passes in self._ways(indexes):
            self.note = note
            for walk in passes:
                if walk.through is None and walk.whole_words and not self._has_matched:
                    continue  # the next way reads every row too, and finds more
                self.is_complete = False
                async with aclosing(self._walk(db, walk)) as pages:
                    async for page in pages:
                        yield page
                self.is_complete = walk.through is None
            if self._has_matched:
                return
        self.note = ""

    def _ways(self, indexes: list[str]) -> list[tuple[str, list[_Pass]]]:
        trigrams = []
        if TRIGRAM_INDEX in indexes and min(map(len, self.terms)) >= 3:
            trigrams = [_Pass(TRIGRAM_INDEX)]
        every_row = _Pass(None)
        has_several_terms = len(self.terms) > 1

        if is_unspaced(self.query.text):
            first = [] if self._reach is Reach.ROWS else trigrams
            ways = [("", [*first, every_row])]
            if has_several_terms:
                ways.append((_SOME_WORDS, [_Pass(None, needs_all=False)]))
            return ways
        can_use_index = WORD_INDEX in indexes and all(map(has_words, self.terms))
        if self._reach is Reach.ROWS or not can_use_index:
            return [("", [every_row])]

        whole = [_Pass(WORD_INDEX, whole_words=True)]
        inside = trigrams
        some = [_Pass(WORD_INDEX, whole_words=True, needs_all=False)]
        if self._reach is Reach.INDEX:
            ways = [("", whole), (_INSIDE_WORDS, inside)]
        else:
            ways = [("", [*whole, _Pass(None, whole_words=True)]), ("", [*inside, every_row])]
            some.append(_Pass(None, whole_words=True, needs_all=False))
        if has_several_terms:
            ways.append((_SOME_WORDS, some))
        return ways

    async def _walk(self, db: Database, walk: _Pass) -> AsyncGenerator[list[Hit], None]:
        newest = await db.run(sessions.newest_row_id)
        self.progress.begin("Searching" if walk.through else "Reading every row", newest)
        matcher = Matcher(self.terms, whole_words=walk.whole_words, needs_all=walk.needs_all)
        enough = _FIRST_PAGE
        async with aclosing(self._stretches(db, walk, matcher, newest + 1)) as stretches:
            async for stretch in stretches:
                unread = stretch
                while unread.before > unread.lowest:
                    rows, before = await db.run(self._rows, walk, matcher, unread, enough)
                    unread = unread._replace(before=before)
                    self.progress.done = newest - max(before, 0)
                    hits = await self._hits_among(db, rows, None if walk.through else matcher)
                    hits += self._titles_down_to(before)
                    if rows:
                        enough = _PAGE
                    if hits:
                        yield sorted(hits, key=lambda hit: hit.row_id or 0, reverse=True)

    async def _stretches(
        self, db: Database, walk: _Pass, matcher: Matcher, before: int
    ) -> AsyncGenerator[Stretch, None]:
        if walk.through is not None:
            yield Stretch(LOWEST_ID, before)
            return
        has_cold = await asyncio.to_thread(_has_cold_storage, db.path)
        sieve = Sieve(matcher.like, self.query.session_id, passes_replies=has_cold)
        async with aclosing(sieve.stretches(db.path, before)) as stretches:
            async for stretch in stretches:
                yield stretch

    def _titles_down_to(self, row_id: int) -> list[Hit]:
        titles = []
        while self._titles and (self._titles[-1].row_id or 0) >= row_id:
            titles.append(self._titles.pop())
            self._has_matched = True
        return titles

    async def _hits_among(
        self, db: Database, rows: list[Match], matcher: Matcher | None
    ) -> list[Hit]:
        if rows and matcher is not None:
            rows = await asyncio.to_thread(_matching, rows, matcher)
        if not rows:
            return []
        self._has_matched = True
        self._rows_seen.update(row.row_id for row in rows)
        new = []
        for row in rows:
            # The newest copy comes first. It is the one that Hermes shows, so its state counts.
            if await self._repeats.is_new(db, row) and self.query.state in (None, row.state):
                new.append(row)
        times = await self._repeats.times_of(db, new)
        return await asyncio.to_thread(self._as_hits, new, times)

    def _rows(
        self, conn: Connection, walk: _Pass, matcher: Matcher, stretch: Stretch, enough: int
    ) -> tuple[list[Match], int]:
        """Rows that may match, and the id below which to go on."""
        words = ['"' + term.replace('"', '""') + '"' for term in self.terms]
        rows: list[Match] = []
        size = 0
        deadline = time.monotonic() + _PAGE_SECONDS
        with ExitStack() as stack:
            cold = stack.enter_context(closing(SlimmedValues(conn.path)))
            reads_cold = walk.through is None and cold.is_in_use
            parameters = {
                "match": (" AND " if walk.needs_all else " OR ").join(words),
                "ids": stretch.ids,
                "before": stretch.before,
            }
            statement = self._statement(conn, walk.through)
            cursor = stack.enter_context(closing(conn.execute(statement, parameters)))
            # The filters are applied here and not in SQL, so that the clock is read often.
            for row in cursor:
                row_id, session_id, state, role = row[:4]
                cells = row[6:]
                if reads_cold and role == "assistant":
                    cells += _slimmed_reasoning(conn, cold, row_id)
                joined = b"\n".join(filter(None, cells))
                may_match = walk.through is not None or matcher.may_match(joined)
                if may_match and self._wants(row_id, session_id, state, role):
                    rows.append(Match._make([*row[:6], [cell or b"" for cell in cells]]))
                    size += len(joined)
                if len(rows) >= enough or size > _PAGE_BYTES or time.monotonic() > deadline:
                    return rows, row_id
        return rows, stretch.lowest

    def _statement(self, conn: Connection, index: str | None) -> str:
        columns = list(INDEXED)
        if index is not None:
            source = f"""
                {index} CROSS JOIN messages m ON m.id = {index}.rowid
                WHERE {index} MATCH :match AND {index}.rowid < :before
                ORDER BY {index}.rowid DESC"""
        else:
            columns = searched_columns(conn.features)
            source = """
                messages m WHERE m.id IN (SELECT value FROM json_each(:ids) WHERE value < :before)
                ORDER BY m.id DESC"""
        cells = ", ".join(f"CAST(m.{column} AS BLOB)" for column in columns)
        return f"""
            SELECT m.id, CAST(m.session_id AS TEXT), {conn.features.state()},
                   CAST(ifnull(m.role, '?') AS TEXT), m.timestamp, CAST(m.tool_call_id AS BLOB),
                   {cells}
            FROM {source}"""

    def _wants(self, row_id: int, session_id: str, state: int, role: str) -> bool:
        if (state == State.WITHDRAWN) != (self.query.state is State.WITHDRAWN):
            return False
        if row_id in self._rows_seen or self.query.role not in (None, role):
            return False
        return self._wants_session(session_id)

    def _wants_session(self, session_id: str) -> bool:
        if self._in_project is not None and session_id not in self._in_project:
            return False
        return self.query.session_id in (None, session_id)

    def _title_hits(self, conn: Connection) -> list[Hit]:
        if self.query.role is not None or self.query.state is not None:
            return []
        matcher = Matcher(self.terms, whole_words=False)
        titles = "SELECT CAST(id AS TEXT), CAST(title AS TEXT) FROM sessions WHERE title NOT NULL"
        ids = []
        for session_id, title in conn.all(titles):
            if matcher.matches(title) and self._wants_session(session_id):
                ids.append(session_id)
        hits = []
        for session in sessions.by_id(conn, ids).values():
            if self.query.admits(session.last_active):
                row_id = conn.one("SELECT max(id) FROM messages WHERE session_id = ?", [session.id])
                label, moment = session.label, session.last_active
                hits.append(Hit(session.id, row_id, State.LIVE, TITLE, label, moment, is_said=True))
        return sorted(hits, key=lambda hit: hit.row_id or 0)

    def _as_hits(self, rows: list[Match], times: list[float | None]) -> list[Hit]:
        hits = []
        for row, moment in zip(rows, times, strict=True):
            if self.query.admits(moment):
                hit = Hit(
                    session_id=row.session_id,
                    row_id=row.row_id,
                    state=State(row.state),
                    role=one_line(row.role),
                    snippet=snippet_of(text_of(row.cells), self.terms),
                    time=moment,
                    is_said=row.role != "tool" and any(spans(text_of(row.cells[:1]), self.terms)),
                )
                hits.append(hit)
        return hits


def snippet_of(text: str, terms: list[str]) -> str:
    """One line around the first match."""
    first_match, _ = next(spans(text, terms), (0, 0))
    start = min(first_match - _SNIPPET_BEFORE, len(text) - _SNIPPET_LENGTH)
    start = max(start, 0)
    end = start + _SNIPPET_LENGTH
    snippet = text[start:end]
    if text.startswith(('{"', '[{"')):  # JSON, whose escapes would clutter the line
        snippet = _JSON_ESCAPE.sub(lambda escape: escape[1] or " ", snippet)
    snippet = one_line(snippet)
    if start > 0:
        snippet = f"…{snippet}"
    if end < len(text):
        snippet = f"{snippet}…"
    return snippet


def _has_cold_storage(store: Path) -> bool:
    with closing(SlimmedValues(store)) as cold:
        return cold.is_in_use


def _slimmed_reasoning(conn: Connection, cold: SlimmedValues, row_id: int) -> tuple[bytes, ...]:
    with suppress(ColdStorageError):
        return tuple(map(bytes, cold.reasoning(conn, row_id).values()))
    return ()


def _matching(rows: list[Match], matcher: Matcher) -> list[Match]:
    return [row for row in rows if matcher.matches(text_of(row.cells))]


def _sessions_of_project(conn: Connection, typed: str) -> set[str]:
    is_wanted = project_test(typed)
    query = f"SELECT CAST(s.id AS TEXT), {project_of(conn.features)} FROM sessions s"
    return {session_id for session_id, folder in conn.all(query) if is_wanted(folder)}


def _has_sound_index(conn: Connection) -> bool:
    checks = (fts.is_migrating, search_checks.has_lost_its_structure, search_checks.why_stale)
    return not any(check(conn) for check in checks)
