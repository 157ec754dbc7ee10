"""Predict the size of the file after a job.

Rows cost more than their bytes: they leave slack in pages, and they have a share of every index. Both are
learned by storing a sample of this store's rows in memory. docs/performance.md has the method and its errors.
"""

import asyncio
import random
import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hermes_tui.progress import Progress
from hermes_tui.store.hermes import layouts
from hermes_tui.store.hermes.features import PAYLOAD, TRIGRAM_INDEX, WORD_INDEX, Layout, quoted
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes import pages
from hermes_tui.store.sizes.indexed_text import TextBySession
from hermes_tui.store.sizes.pages import Pages
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import FileShares
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import IN_LIST, listed
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together

_COPY_SHARE = 0.9  # a second copy adds no vocabulary
_EMPTY_STORE = 200_000
_SAMPLE_ROWS = 1500
_SAMPLE_TEXT = {WORD_INDEX: 500_000, TRIGRAM_INDEX: 120_000}
_BASE64_COST = {
    WORD_INDEX: 1.15,
    TRIGRAM_INDEX: 3.2,
}  # index bytes per byte of base64, whose tokens are nearly all new
_VOCABULARY_GROWTH = 0.55  # Heaps' law
_SURELY_BLOATED = 0.8  # a prediction within this share of an index's real size is taken for noise


class _Sampled(NamedTuple):
    payload: int
    small: int
    is_tool: bool
    content: str
    calls: str


class _Curve(NamedTuple):
    """An index's size as its text grows: postings in proportion, vocabulary more slowly."""

    text: int
    postings: int
    vocabulary: int

    def at(self, text: float, unique_text: float) -> float:
        if not self.text:
            return 0
        vocabulary = self.vocabulary * (max(unique_text, 0) / self.text) ** _VOCABULARY_GROWTH
        return float(self.postings * max(text, 0) / self.text + vocabulary)


@dataclass(frozen=True)
class Calibration:
    """What is read from the store besides the survey."""

    pages: Pages
    layout: Layout
    row_overhead: float
    curves: dict[tuple[str, Layout], _Curve]  # by index, for the present layout and the compact one
    base64_in_trigrams: bool


async def calibrate(db: Database) -> Calibration:
    measured = await pages.measure(db)
    ids = await db.run(_sample_ids)
    sample = [row async for page in db.in_chunks(partial(_sample, ids=ids), 0) for row in page]
    return await db.run(_fit, measured, sample)


def _sample_ids(conn: Connection) -> list[int]:
    first, last = (conn.one(f"SELECT {end}(id) FROM messages") or 0 for end in ("min", "max"))
    span = range(first, last + 1)
    tried = random.Random(0).sample(
        span, min(len(span), _SAMPLE_ROWS * 10)
    )  # most ids may have been deleted
    found = {
        row_id
        for (row_id,) in conn.all(f"SELECT id FROM messages WHERE id {IN_LIST}", (listed(tried),))
    }
    newest = conn.all(
        "SELECT id FROM messages ORDER BY id DESC LIMIT ?", (max(100 - len(found), 0),)
    )
    return [row_id for row_id in tried if row_id in found][:_SAMPLE_ROWS] + [
        i for (i,) in newest if i not in found
    ]


def _sample(
    conn: Connection, start: int, size: int, ids: list[int]
) -> tuple[list[_Sampled], int | None]:
    columns = conn.features.message_columns
    small = " + ".join(
        pages.stored_size(f"m.{quoted(column)}") for column in columns if column not in PAYLOAD
    )
    content, calls = (
        f"ifnull(substr(CAST(m.{c} AS TEXT), 1, 8192), '')" for c in ("content", "tool_calls")
    )
    found = conn.all(
        f"""SELECT {conn.features.size()}, {small} + {len(columns) + 4}, m.role = 'tool', {content}, {calls}
            FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value""",
        (listed(ids[start : start + size]),),
    )
    return [_Sampled(*row) for row in found], start + size if start + size < len(ids) else None


def _fit(conn: Connection, measured: Pages, sample: list[_Sampled]) -> Calibration:
    layout = conn.features.layout
    curves = {
        (index, kind): _curve(sample, index, kind)
        for index in _SAMPLE_TEXT
        for kind in {layout, Layout.COMPACT}
    }
    return Calibration(
        measured,
        layout,
        _row_overhead(sample, measured.page_size),
        curves,
        trigrams.holds_base64(conn),
    )


def _row_overhead(sample: list[_Sampled], page_size: int) -> float:
    """Bytes per row beyond its payload: its small columns, and the room that it leaves unused in a page."""
    overflow = page_size - 4
    # Whole overflow pages waste nothing, so a huge row is tried at a size that fills its last page the same way.
    sizes = [
        min(n, n % overflow + 2 * overflow) for n in (row.payload + row.small for row in sample)
    ]
    with closing(sqlite3.connect(":memory:")) as trial:
        trial.executescript(f"PRAGMA page_size = {page_size}; CREATE TABLE t (cell)")
        trial.execute("INSERT INTO t SELECT zeroblob(value) FROM json_each(?)", (listed(sizes),))
        stored = (trial.execute("PRAGMA page_count").fetchone()[0] - 2) * page_size
    return float(max(stored - sum(sizes), 0) + sum(row.small for row in sample)) / max(
        len(sample), 1
    )


def _curve(sample: list[_Sampled], index: str, layout: Layout) -> _Curve:
    """Index the sample twice: the second time adds postings only."""
    chosen, size = [], 0
    trigram = index == TRIGRAM_INDEX
    for _, _, is_tool, content, calls in dict.fromkeys(
        row._replace(payload=0, small=0) for row in sample
    ):
        if size < _SAMPLE_TEXT[index] and not (trigram and is_tool and layout is not Layout.INLINE):
            chosen.append(content if trigram and layout is Layout.COMPACT else f"{content} {calls}")
            size += len(content.encode()) + len(calls.encode())
    tokenizer = "trigram" if trigram else "unicode61"
    sizes: list[int] = []
    with closing(sqlite3.connect(":memory:")) as trial:
        trial.execute(
            f"CREATE VIRTUAL TABLE t USING fts5(text, content='', columnsize=0, tokenize='{tokenizer}')"
        )
        for _ in range(2):
            first = len(sizes) * len(chosen) + 1
            trial.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(chosen, first))
            trial.execute("INSERT INTO t (t) VALUES ('optimize')")
            trial.commit()
            sizes.append(trial.execute("SELECT sum(length(block)) FROM t_data").fetchone()[0])
    postings = sizes[1] - sizes[0]
    return _Curve(size, postings, sizes[0] - postings)


class _Load(NamedTuple):
    """The text that one index holds."""

    text: float
    unique_text: float
    base64: float


class Estimate(NamedTuple):
    size_after: int
    gain: int


class Space:
    """Everything measured about a store at one moment, and what follows from it."""

    def __init__(self, calibration: Calibration, survey: Survey, sessions: list[Session]) -> None:
        self.calibration, self.survey, self.sessions = calibration, survey, sessions
        self.file_bytes = stored_bytes(survey.path)
        self._unspoken = {
            s.id
            for s in sessions
            if s.source in layouts.UNINDEXED_SOURCES or s.delegate_of is not None
        }
        self._total = survey.total().total
        self._whole: dict[tuple[str, Layout], _Load] = {}

    @classmethod
    async def measure(
        cls, store: Store, progress: Progress, *, copies: bool = True, exact: bool = False
    ) -> "Space":
        return await cls.of(store, Survey(store.path, progress, exact=exact), copies=copies)

    @classmethod
    async def of(
        cls,
        store: Store,
        survey: Survey,
        *,
        copies: bool = True,
        on_sessions: Callable[[list[Session]], None] = lambda _: None,
    ) -> "Space":
        """Runs `survey`, whose sizes the caller may watch meanwhile."""
        calibrations, sessions = [], []

        async def the_rest() -> None:
            sessions.extend(await store.sessions())
            on_sessions(sessions)
            async with store.connect() as db:
                calibrations.append(await calibrate(db))

        await together(survey.run(copies=copies), the_rest())
        return cls(calibrations[0], survey, sessions)

    async def estimate(
        self,
        *,
        reclaimed: Iterable[str] = (),
        deleted: Iterable[str] = (),
        migrated: bool = False,
        without: int = 0,
    ) -> Estimate:
        """Of a job that ends with a VACUUM. `without` are further bytes of the file that it takes away."""
        size = await asyncio.to_thread(
            self.size_after, reclaimed=reclaimed, deleted=deleted, migrated=migrated
        )
        size = max(size - without, min(size, _EMPTY_STORE))
        return Estimate(size, max(self.file_bytes - size, 0))

    def share(
        self, *, reclaimed: Iterable[str] = (), deleted: Iterable[str] = (), migrated: bool = False
    ) -> int:
        """What a change frees beyond what a plain optimize would."""
        return max(
            self.size_after()
            - self.size_after(reclaimed=reclaimed, deleted=deleted, migrated=migrated),
            0,
        )

    def by_state(self) -> FileShares:
        """The shares sum to `file_bytes`."""
        usage = self.survey.total()
        packed = min(self.size_after(), self.file_bytes)
        other_tables = sum(
            extent.packed
            for extent in self.calibration.pages.extents.values()
            if not extent.table.startswith("messages")
        )
        rows = max(packed - other_tables, 0)
        copies = min(self.share(reclaimed=self.survey.usages), rows)
        weights = {
            name: tally.bytes + tally.rows * self.calibration.row_overhead
            for name, tally in usage.parts().items()
            if name != "redundant"
        }
        scale = (rows - copies) / max(sum(weights.values()), 1)
        undone_copies = copies * usage.withdrawn_copy_bytes // max(usage.redundant.bytes, 1)
        live = int(weights["live"] * scale)
        archived = int(weights["history"] * scale) + copies - undone_copies
        undone = int(weights["withdrawn"] * scale) + undone_copies
        return FileShares(
            live=live,
            archived=archived,
            undone=undone,
            copies=copies,
            unused=self.file_bytes - packed,
            other=packed - live - archived - undone,
            undone_copies=undone_copies,
        )

    def with_index_entries(self, row_bytes: int) -> int:
        """What second copies of rows of the usual kind take in the file."""
        freed_by_all = self.share(deleted=self.survey.usages) - sum(self.survey.prompts.values())
        return int(row_bytes * _COPY_SHARE * freed_by_all / max(self._total.bytes, 1))

    def index_bytes(self, index: str) -> int:
        return sum(extent.now for extent in self._family(index).values())

    def indexed_base64(self) -> int:
        """What images add to the indexes."""
        layout = self.calibration.layout
        return int(
            sum(
                self._load(index, layout, set(), set()).base64 * cost
                for index, cost in _BASE64_COST.items()
            )
        )

    def _family(self, index: str) -> Mapping[str, pages.Extent]:
        shadows = {f"{index}_{part}" for part in ("data", "idx", "content", "docsize", "config")}
        return {
            name: extent
            for name, extent in self.calibration.pages.extents.items()
            if name in shadows
        }

    def size_after(
        self, *, reclaimed: Iterable[str] = (), deleted: Iterable[str] = (), migrated: bool = False
    ) -> int:
        """The file after a merge and a VACUUM, less the `deleted` sessions and the copies of `reclaimed` ones."""
        survey, calibration = self.survey, self.calibration
        gone = set(deleted)
        reclaimed_ids = set(reclaimed) - gone
        before = self._total
        after = before.minus(survey.total(gone).total).minus(survey.total(reclaimed_ids).redundant)
        row_share = after.rows / max(before.rows, 1)
        session_share = 1 - len(gone) / max(len(self.sessions), 1)

        extents = dict(calibration.pages.extents)
        in_use = calibration.pages.total - calibration.pages.free
        table_now = max(in_use - sum(extent.now for extent in extents.values()), 0)
        table, table_before = (
            tally.bytes + tally.rows * calibration.row_overhead for tally in (after, before)
        )
        size = table * self._correction(table_before, table_now, 0.93)

        for index in (WORD_INDEX, TRIGRAM_INDEX):
            family = {name: extents.pop(name) for name in self._family(index)}
            size += self._index_after(index, family, reclaimed_ids, gone, row_share, migrated)
        prompts = sum(survey.prompts.values())
        prompt_share = 1 - sum(survey.prompts.get(session_id, 0) for session_id in gone) / max(
            prompts, 1
        )
        if (
            prompts
            > sum(extent.now for extent in extents.values() if extent.table == "sessions") / 2
            and "system_prompts" not in extents
        ):
            session_share = prompt_share  # they are inline, and most of that table
        share = {"messages": row_share, "system_prompts": prompt_share}
        share |= dict.fromkeys(["sessions", "session_model_usage"], session_share)
        for extent in extents.values():
            size += max(extent.packed * share.get(extent.table, 1), calibration.pages.page_size)
        return int(size if migrated else min(size, in_use))

    @staticmethod
    def _correction(predicted: float, real: float, trusted_below: float) -> float:
        """Scale the model to the real size, unless that is so much larger that it must hold dead weight."""
        return real / predicted if predicted > trusted_below * real else 1

    def _index_after(
        self,
        index: str,
        family: Mapping[str, pages.Extent],
        reclaimed_ids: set[str],
        gone: set[str],
        row_share: float,
        migrated: bool,
    ) -> float:
        if not family and not migrated:
            return 0
        layout = self.calibration.layout
        data = family.get(f"{index}_data")
        load_now = self._load(index, layout, set(), set())
        predicted = self._postings(index, layout, load_now)
        correction = self._correction(predicted, data.packed, _SURELY_BLOATED) if data else 1
        layout = Layout.COMPACT if migrated else layout
        load = self._load(index, layout, reclaimed_ids, gone)
        size = self._postings(index, layout, load) * correction
        text_share = (load.text + load.base64) / max(load_now.text + load_now.base64, 1)
        for name, extent in family.items():
            share = {"data": 0, "docsize": row_share, "content": 0 if migrated else text_share}
            size += extent.packed * share.get(name.rpartition("_")[2], text_share)
        return max(size, 4 * self.calibration.pages.page_size)

    def _postings(self, index: str, layout: Layout, load: _Load) -> float:
        return (
            self.calibration.curves[index, layout].at(load.text, load.unique_text)
            + load.base64 * _BASE64_COST[index]
        )

    def _load(self, index: str, layout: Layout, reclaimed_ids: set[str], gone: set[str]) -> _Load:
        """The whole store is summed once, and each prediction only takes its own sessions away."""
        if (index, layout) not in self._whole:
            self._whole[index, layout] = self._held_by(self.survey.usages, index, layout)
        whole, lost = self._whole[index, layout], self._held_by(gone, index, layout)
        copies = self._held_by(reclaimed_ids, index, layout)
        return _Load(
            whole.text - lost.text - (copies.text - copies.unique_text),
            whole.unique_text - lost.unique_text,
            whole.base64 - lost.base64,
        )

    def _held_by(self, session_ids: Collection[str], index: str, layout: Layout) -> _Load:
        if not session_ids:
            return _Load(0, 0, 0)

        def indexed(texts: TextBySession) -> tuple[int, int]:
            text = texts.of(counted)
            if index == TRIGRAM_INDEX:
                inline = layout is Layout.INLINE
                images = text.images if inline else text.spoken_images
                return (
                    text.spoken + text.tool * inline,
                    images * self.calibration.base64_in_trigrams,
                )
            if layout is Layout.COMPACT:
                return text.spoken + text.tool_heads, text.spoken_images
            return text.spoken + text.tool, text.images

        skipped = self._unspoken if index == TRIGRAM_INDEX and layout is Layout.COMPACT else set()
        counted = set(session_ids) - skipped if skipped else session_ids
        (words, base64), (copied_words, copied_base64) = (
            indexed(self.survey.text),
            indexed(self.survey.copied_text),
        )
        return _Load(words + copied_base64 / 2, words - copied_words, base64 - copied_base64)
