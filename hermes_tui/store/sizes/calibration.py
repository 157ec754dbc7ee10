"""What rows cost beyond their bytes: the slack that they leave in pages, and their index entries.

Both are learned by storing a sample of the store's rows in memory. docs/performance.md has the
method and its errors.
"""

import asyncio
import random
import sqlite3
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from hermes_tui.store.hermes.columns import PAYLOAD
from hermes_tui.store.hermes.features import quoted
from hermes_tui.store.hermes.layouts import TOOL_TEXT_INDEXED, TRIGRAM_INDEX, WORD_INDEX, Layout
from hermes_tui.store.indexes import trigrams
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes import cache, pages
from hermes_tui.store.sizes.pages import Extent, Totals
from hermes_tui.store.sqlite.connection import Connection
from hermes_tui.store.sqlite.database import Database
from hermes_tui.store.sqlite.rows import existing, listed

_SAMPLE_ROWS = 1500
_FEWEST_ROWS = 100
_SAMPLE_TEXT = {WORD_INDEX: 500_000, TRIGRAM_INDEX: 120_000}  # bytes
_VOCABULARY_GROWTH = 0.55  # distinct words grow with this power of the text (Heaps' law)
_LARGEST_DRIFT = 0.01  # of the file, before its pages are measured again
_RECORD_OVERHEAD = 4  # bytes of a row's header, beside the one for each column's type
_OVERFLOW_POINTER = 4  # bytes of each overflow page, which name the next one
_EMPTY_TRIAL_PAGES = 2  # the schema's page, and the root of the table


class _Sampled(NamedTuple):
    payload_bytes: int
    other_bytes: int  # its other columns and its header
    is_tool: bool
    content: str
    calls: str


class Curve(NamedTuple):
    """An index's size as its text grows: postings in proportion, and vocabulary more slowly.

    The fields are bytes, as they were measured on the sample.
    """

    text: int
    postings: int  # the index's lists of where each word occurs
    vocabulary: int  # the words themselves

    def size_for(self, text: float, unique_text: float) -> float:
        if not self.text:
            return 0
        postings = self.postings * max(text, 0) / self.text
        vocabulary = self.vocabulary * (max(unique_text, 0) / self.text) ** _VOCABULARY_GROWTH
        return float(postings + vocabulary)


@dataclass(frozen=True)
class Calibration:
    key: str  # from `cache.key_of`
    pages: Totals  # as they are now
    pages_when_measured: Totals
    extents: dict[str, Extent]  # by table or index
    is_exact: bool  # whether the extents were counted, and not estimated
    layout: Layout
    row_overhead: float  # bytes
    curves: dict[str, Curve]  # by index
    compact_curves: dict[str, Curve]  # the same, in the compact layout
    base64_in_trigrams: bool  # whether the substring index takes in images

    def curve(self, index: str, layout: Layout) -> Curve:
        if layout is Layout.COMPACT:
            return self.compact_curves[index]
        return self.curves[index]

    def still_holds(self, key: str, now: Totals) -> bool:
        then = self.pages_when_measured
        drift = abs(now.in_use - then.in_use) + abs(now.free - then.free)
        return key == self.key and drift <= _LARGEST_DRIFT * now.total

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"layout": self.layout.value}

    @classmethod
    def from_json(cls, saved: Any) -> "Calibration | None":
        try:
            saved["pages"] = Totals(*saved["pages"])
            saved["pages_when_measured"] = Totals(*saved["pages_when_measured"])
            saved["layout"] = Layout(saved["layout"])
            saved["extents"] = {name: Extent(*row) for name, row in saved["extents"].items()}
            for field in ("curves", "compact_curves"):
                saved[field] = {index: Curve(*row) for index, row in saved[field].items()}
            return cls(**saved)
        except (KeyError, TypeError, ValueError):
            return None


async def calibrate(store: Store, earlier: Calibration | None, *, afresh: bool) -> Calibration:
    """Reuses the `earlier` calibration, or the cache's, until the file has changed by 1%."""
    async with store.connect() as db:
        key = await db.run(cache.key_of)
        totals = await db.run(Totals.read)
        known = earlier or Calibration.from_json(cache.load_json(store.path, cache.PAGES))
        if known and not afresh and known.still_holds(key, totals):
            return replace(known, pages=totals)
        calibration = await _measure(db, key, totals)
    if not store.read_only:
        await asyncio.to_thread(cache.save_json, store.path, cache.PAGES, calibration.as_json())
    return calibration


async def _measure(db: Database, key: str, totals: Totals) -> Calibration:
    extents = await pages.measure_extents(db, totals.page_size)
    ids = await db.run(_sample_ids)
    sample: list[_Sampled] = []
    async for page in db.in_chunks(partial(_read_sample, ids=ids), 0):
        sample += page
    layout = await db.run(lambda conn: conn.features.layout)
    curves = await asyncio.to_thread(_fit_curves, sample, layout)
    compact_curves = curves
    if layout is not Layout.COMPACT:
        compact_curves = await asyncio.to_thread(_fit_curves, sample, Layout.COMPACT)
    return Calibration(
        key=key,
        pages=totals,
        pages_when_measured=totals,
        extents=extents,
        is_exact=await db.run(pages.has_dbstat),
        layout=layout,
        row_overhead=await asyncio.to_thread(_row_overhead, sample, totals.page_size),
        curves=curves,
        compact_curves=compact_curves,
        base64_in_trigrams=await db.run(trigrams.holds_base64),
    )


def _sample_ids(conn: Connection) -> list[int]:
    first = conn.one("SELECT min(id) FROM messages") or 0
    last = conn.one("SELECT max(id) FROM messages") or 0
    span = range(first, last + 1)
    # Most ids may have been deleted, so many more are tried than are needed.
    tried = random.Random(0).sample(span, min(len(span), _SAMPLE_ROWS * 10))
    present = existing(conn, tried)
    ids = [row_id for row_id in tried if row_id in present][:_SAMPLE_ROWS]
    # Where even that finds too few, the newest rows make up the number.
    lacking = max(_FEWEST_ROWS - len(present), 0)
    newest = conn.column("SELECT id FROM messages ORDER BY id DESC LIMIT ?", (lacking,))
    return ids + [row_id for row_id in newest if row_id not in present]


def _read_sample(
    conn: Connection, start: int, size: int, ids: list[int]
) -> tuple[list[_Sampled], int | None]:
    columns = conn.features.message_columns
    header_bytes = len(columns) + _RECORD_OVERHEAD
    others = [pages.stored_size(f"m.{quoted(name)}") for name in columns if name not in PAYLOAD]
    query = f"""
        SELECT {conn.features.size()}, {" + ".join(others)} + {header_bytes}, m.role = 'tool',
               ifnull(substr(CAST(m.content AS TEXT), 1, {TOOL_TEXT_INDEXED}), ''),
               ifnull(substr(CAST(m.tool_calls AS TEXT), 1, {TOOL_TEXT_INDEXED}), '')
        FROM json_each(?) wanted CROSS JOIN messages m ON m.id = wanted.value"""
    end = start + size
    page = [_Sampled(*row) for row in conn.all(query, (listed(ids[start:end]),))]
    if end >= len(ids):
        return page, None
    return page, end


def _row_overhead(sample: list[_Sampled], page_size: int) -> float:
    """Bytes per row beyond its payload: its other columns, and the room that it leaves unused."""
    overflow_page = page_size - _OVERFLOW_POINTER
    sizes = []
    for row in sample:
        # Whole overflow pages waste nothing, so a huge row is tried at a smaller size that fills
        # its last page in the same way.
        size = row.payload_bytes + row.other_bytes
        sizes.append(min(size, size % overflow_page + 2 * overflow_page))
    with closing(sqlite3.connect(":memory:")) as trial:
        trial.executescript(f"PRAGMA page_size = {page_size}; CREATE TABLE t (cell)")
        trial.execute("INSERT INTO t SELECT zeroblob(value) FROM json_each(?)", (listed(sizes),))
        page_count: int = trial.execute("PRAGMA page_count").fetchone()[0]
    stored = (page_count - _EMPTY_TRIAL_PAGES) * page_size
    slack = max(stored - sum(sizes), 0)
    other_bytes = sum(row.other_bytes for row in sample)
    return (slack + other_bytes) / max(len(sample), 1)


def _fit_curves(sample: list[_Sampled], layout: Layout) -> dict[str, Curve]:
    return {index: _fit_curve(sample, index, layout) for index in _SAMPLE_TEXT}


def _fit_curve(sample: list[_Sampled], index: str, layout: Layout) -> Curve:
    """Index the sample twice. The second time adds postings, but no vocabulary."""
    is_trigram = index == TRIGRAM_INDEX
    skips_tools = is_trigram and layout is not Layout.INLINE
    skips_calls = is_trigram and layout is Layout.COMPACT
    distinct = dict.fromkeys((row.is_tool, row.content, row.calls) for row in sample)
    texts = []
    text_bytes = 0
    for is_tool, content, calls in distinct:
        if text_bytes >= _SAMPLE_TEXT[index]:
            break
        if is_tool and skips_tools:
            continue
        texts.append(content if skips_calls else f"{content} {calls}")
        # Calls count even where they are skipped, since the sizes that we scale by include them.
        text_bytes += len(content.encode()) + len(calls.encode())

    tokenizer = "trigram" if is_trigram else "unicode61"
    with closing(sqlite3.connect(":memory:")) as trial:
        options = f"content='', columnsize=0, tokenize='{tokenizer}'"
        trial.execute(f"CREATE VIRTUAL TABLE t USING fts5(text, {options})")
        once = _add_to_index(trial, texts, first_id=1)
        twice = _add_to_index(trial, texts, first_id=len(texts) + 1)
    postings = twice - once
    return Curve(text_bytes, postings, vocabulary=once - postings)


def _add_to_index(trial: sqlite3.Connection, texts: list[str], first_id: int) -> int:
    """Returns the size of the whole index."""
    trial.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts, first_id))
    trial.execute("INSERT INTO t (t) VALUES ('optimize')")
    trial.commit()
    return int(trial.execute("SELECT sum(length(block)) FROM t_data").fetchone()[0])
