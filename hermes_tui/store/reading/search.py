"""Find messages. Whatever is typed is text: nothing in it is search syntax."""

import asyncio
import math
import re
import time
import unicodedata
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

from hermes_tui.errors import ColdStorageError, DamagedError, InputError
from hermes_tui.progress import Progress
from hermes_tui.store.copies.copy_map import map_copies
from hermes_tui.store.health import search_checks
from hermes_tui.store.hermes.features import PAYLOAD, TRIGRAM_INDEX, WORD_INDEX, State
from hermes_tui.store.indexes import fts
from hermes_tui.store.ours.cold_storage import ColdStorage
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.tables.in_use import is_from_gateway
from hermes_tui.store.tables.messages import flushed_form
from hermes_tui.text import CJK, one_line, readable
from hermes_tui.units import usable_time

MAX_QUERY = 1000
_SNIPPET_BEFORE, _SNIPPET_LENGTH = 30, 200
_TERM = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
_ESCAPE = re.compile(r'\\(?:(["\\])|[nrt])')
_INDEXED = ("content", "tool_calls", "tool_name")
# One character for one, so that offsets hold. The word index ignores accents too.
_UNACCENT = {
    code: unicodedata.normalize("NFD", chr(code))[0]
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))
}


@dataclass(frozen=True)
class Query:
    text: str
    session_id: str | None = None
    role: str | None = None
    state: State | None = None  # None for live and archived
    scan: bool = False  # read every row instead of asking the index
    since: float | None = None
    until: float | None = None

    def admits(self, moment: float | None) -> bool:
        if moment is None:
            return self.since is None and self.until is None
        return (self.since or 0) <= moment < (self.until or math.inf)


@dataclass(frozen=True, slots=True)
class Hit:
    session_id: str
    row_id: int
    state: State
    role: str
    snippet: str
    time: float | None


class _Candidate(NamedTuple):
    row_id: int
    session_id: str
    state: int
    role: str | None
    timestamp: object
    said: int  # a hash, equal for copies and for true repeats
    texts: list[bytes]


class _Way(NamedTuple):
    note: str
    indexes: tuple[str | None, ...]  # None reads every row
    joiner: str = "AND"


_SCAN = _Way("Every row was read.", (None,))
_SOME_WORDS = "No message has all the words; these have some."


def terms_of(text: str) -> list[str]:
    """Words, and "quoted phrases"."""
    if len(text) > MAX_QUERY:
        raise InputError(f"The query has {len(text):,} characters.", f"The limit is {MAX_QUERY:,}.")
    text = text.replace("\x00", " ").encode("utf-8", "replace").decode()
    return list(
        dict.fromkeys(term for pair in _TERM.findall(text) if (term := "".join(pair).strip()))
    )


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return text.replace("İ", "i").lower().translate(_UNACCENT)


def spans(text: str, terms: Iterable[str]) -> Iterable[tuple[int, int]]:
    """Where the terms, or failing that their words, stand in `text`."""
    folded, wanted = fold(text), [fold(term) for term in terms]
    wanted = [term for term in wanted if term in folded] or [
        w for term in wanted for w in re.findall(r"[^\W_]+", term)
    ]
    return (
        (match.span() for match in re.finditer("|".join(map(re.escape, wanted)), folded))
        if wanted
        else ()
    )


class Search:
    def __init__(self, query: Query, progress: Progress | None = None) -> None:
        self.query = query
        self.terms = terms_of(query.text)
        self.note = ""  # how the hits were found, where that is not plain
        self.progress = progress or Progress()
        self._found = False
        self._originals: dict[int, int] = {}  # the first row of each re-stamped one
        self._from_gateway: dict[str, bool] = {}
        self._rows_seen: set[int] = set()
        self._first_seen: dict[
            int, tuple[int, object]
        ] = {}  # row id and timestamp, by what was said
        self._messages: set[tuple[int, object]] = set()  # what was said, and its moment
        self._moments: dict[
            str, dict[int, int]
        ] = {}  # by session and row; empty where timestamps tell them apart

    async def hits(self, db: Database) -> AsyncGenerator[list[Hit], None]:
        """Newest first, one per message. Each way of looking is tried only if the stricter one before found nothing."""
        if not self.terms:
            return
        given: set[int] = set()
        try:
            trusted = self.query.scan or await db.run(_is_trusted)
            indexes = await db.run(lambda conn: conn.features.search_indexes if trusted else [])
            async for page in self._look(db, indexes):
                given.update(hit.row_id for hit in page)
                yield page
            was_misled = not self._found and trusted and await search_checks.has_bad_leaf(db)
        except DamagedError:
            trusted = was_misled = True
        if was_misled:
            # Afresh, since the damage may have come between seeing a row and giving it out.
            self._rows_seen, self._first_seen, self._messages = set(), {}, set()
            async for page in self._look(db, []):
                if new := [hit for hit in page if hit.row_id not in given]:
                    yield new
        if was_misled or not trusted:
            self.note = "The search index is not in order, so every row was read. `hermes-tui check` says more."

    async def _look(self, db: Database, indexes: list[str]) -> AsyncIterator[list[Hit]]:
        for way in self._ways(indexes):
            self.note = way.note
            for index in way.indexes:
                async for page in self._run(db, index, way.joiner):
                    yield page
            if self._found:
                return
        self.note = ""

    def _ways(self, indexes: list[str]) -> Iterator[_Way]:
        parts = (
            (TRIGRAM_INDEX,)
            if TRIGRAM_INDEX in indexes and all(len(term) >= 3 for term in self.terms)
            else ()
        )
        wordless = not all(re.search(r"[^\W_]", term) for term in self.terms)
        cjk = re.search(CJK, self.query.text)
        if self.query.scan or WORD_INDEX not in indexes or wordless or (cjk and not parts):
            yield _SCAN
            if cjk and len(self.terms) > 1:
                yield _Way(_SOME_WORDS, (None,), "OR")
        elif cjk:  # written without spaces, so the word index sees whole sentences
            yield from (_Way("", (*parts, WORD_INDEX)), _SCAN)
        else:
            yield from (
                _Way("", (WORD_INDEX,)),
                _Way("No whole word matches; these have it inside a word.", parts),
            )
            if len(self.terms) > 1:
                yield _Way(_SOME_WORDS, (WORD_INDEX,), "OR")

    async def _run(self, db: Database, index: str | None, joiner: str) -> AsyncIterator[list[Hit]]:
        top = await db.run(Connection.one, "SELECT ifnull(max(id), 0) FROM messages")
        self.progress.begin("Searching" if index else "Reading every row", top)
        before: int | None = top + 1
        enough = 20  # the first hits go out at once
        while before is not None:
            rows, before = await db.run(self._rows, index, joiner, before, enough)
            self.progress.done, enough = top - (before or 0), 2000
            if not index:
                rows = await asyncio.to_thread(
                    self._matching, rows, all if joiner == "AND" else any
                )
            # The newest copy is the one that Hermes shows, so its state is the message's.
            rows = [row for row in rows if row.row_id not in self._rows_seen]
            self._rows_seen.update(row.row_id for row in rows)
            new = [
                row
                for row in rows
                if await self._is_new(db, row) and self.query.state in (None, row.state)
            ]
            self._found |= bool(rows)
            dated = [(row, await self._time_of(db, row)) for row in new]
            if wanted := [(row, moment) for row, moment in dated if self.query.admits(moment)]:
                yield await asyncio.to_thread(list, starmap(self._hit, wanted))

    def _rows(
        self, conn: Connection, index: str | None, joiner: str, before: int, enough: int
    ) -> tuple[list[_Candidate], int | None]:
        """Filters are selected, not applied, so that the clock is read between any two rows."""
        features, query = conn.features, self.query
        state = f"{features.state()} = 2" if query.state is State.WITHDRAWN else features.visible()
        wanted = f"m.session_id = ifnull(:session, m.session_id) AND m.role = ifnull(:role, m.role) AND {state}"
        columns = _INDEXED if index else (*features.present(PAYLOAD), "tool_name")
        texts = ", ".join(
            f"CASE WHEN {wanted} THEN CAST(m.{column} AS BLOB) END" for column in columns
        )
        if index:
            source = f"{index} CROSS JOIN messages m ON m.id = {index}.rowid WHERE {index} MATCH :match AND"
            key = f"{index}.rowid"
        else:
            source, key = (
                "messages m WHERE" + (" m.session_id = :session AND" if query.session_id else ""),
                "m.id",
            )
        match = f" {joiner} ".join('"' + term.replace('"', '""') + '"' for term in self.terms)
        cursor = conn.execute(
            f"""SELECT m.id, CAST(m.session_id AS TEXT), {features.state()}, CAST(m.role AS TEXT), m.timestamp,
                       m.tool_call_id, {texts}
                FROM {source} {key} < :before ORDER BY {key} DESC""",
            {"session": query.session_id, "role": query.role, "match": match, "before": before},
        )
        rows: list[_Candidate] = []
        size, deadline = 0, time.monotonic() + 0.1
        with closing(cursor), closing(ColdStorage(conn.path)) as cold:
            for row_id, session_id, state, role, timestamp, call_id, *cells in cursor:
                if found := [text for text in cells if text]:
                    if not index and role == "assistant" and cold.is_in_use:
                        with suppress(ColdStorageError):
                            found += map(bytes, cold.cells(session_id, row_id).values())
                    words = [flushed_form(found[0])] if role == "user" else sorted(set(found))
                    said = hash((session_id, role, call_id, *words))
                    rows.append(_Candidate(row_id, session_id, state, role, timestamp, said, found))
                    size += sum(map(len, found))
                    if session_id not in self._from_gateway:
                        self._from_gateway[session_id] = is_from_gateway(conn, session_id)
                if len(rows) >= enough or size > 8_000_000 or time.monotonic() > deadline:
                    return rows, row_id
        return rows, None

    def _matching(
        self, rows: list[_Candidate], combine: Callable[[Iterable[bool]], bool]
    ) -> list[_Candidate]:
        wanted = [fold(term) for term in self.terms]
        folded = ((row, fold(_text(row))) for row in rows)
        return [row for row, text in folded if combine(term in text for term in wanted)]

    async def _is_new(self, db: Database, row: _Candidate) -> bool:
        """The same words under another timestamp are a true repeat or a re-stamped copy. The copy map knows which."""
        if row.said not in self._first_seen:
            self._first_seen[row.said] = row.row_id, row.timestamp
            return True
        first_id, first_time = self._first_seen[row.said]
        if first_time == row.timestamp:
            return False
        await self._map(db, row.session_id)
        moment_of = self._moments[row.session_id].get
        self._messages.add((row.said, moment_of(first_id, first_time)))
        message = row.said, moment_of(row.row_id, row.timestamp)
        is_new = message not in self._messages
        self._messages.add(message)
        return is_new

    async def _map(self, db: Database, session_id: str) -> None:
        if session_id not in self._moments:
            copy_map = await map_copies(db, session_id)
            moments = copy_map.moments() if copy_map.originals else ()
            self._moments[session_id] = {
                copy_map.ids[at]: moment.start for moment in moments for at in moment
            }
            self._originals |= copy_map.originals

    async def _time_of(self, db: Database, row: _Candidate) -> float | None:
        """When it was said. Only a gateway's replies can have been stored under a later time."""
        if row.role != "user" and self._from_gateway[row.session_id]:
            await self._map(db, row.session_id)
        if (first := self._originals.get(row.row_id)) is None:
            return usable_time(row.timestamp)
        return usable_time(
            await db.run(Connection.one, "SELECT timestamp FROM messages WHERE id = ?", (first,))
        )

    def _hit(self, row: _Candidate, moment: float | None) -> Hit:
        role, snippet = one_line(row.role or "?"), self._snippet(_text(row))
        return Hit(row.session_id, row.row_id, State(row.state), role, snippet, moment)

    def _snippet(self, text: str) -> str:
        start = max(next(iter(spans(text, self.terms)), (0, 0))[0] - _SNIPPET_BEFORE, 0)
        end = start + _SNIPPET_LENGTH
        shown = text[start:end]
        if text.startswith(('{"', '[{"')):  # JSON, whose escapes would clutter the line
            shown = _ESCAPE.sub(lambda escape: escape[1] or " ", shown)
        return ("…" if start else "") + one_line(shown) + ("…" if end < len(text) else "")


def _is_trusted(conn: Connection) -> bool:
    checks = (
        fts.is_migrating,
        search_checks.has_lost_its_structure,
        search_checks.why_stale,
    )
    return not any(check(conn) for check in checks)


def _text(row: _Candidate) -> str:
    return "\n".join(readable(raw.decode("utf-8", "replace")) for raw in row.texts)
