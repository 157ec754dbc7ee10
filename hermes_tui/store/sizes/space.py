"""Everything that is measured about a store at one moment, and the file's size after a job."""

import asyncio
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from hermes_tui.progress import Progress
from hermes_tui.store.hermes import layouts, tables
from hermes_tui.store.hermes.layouts import TRIGRAM_INDEX, WORD_INDEX, Layout, is_search_object
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes.calibration import Calibration, calibrate
from hermes_tui.store.sizes.index_sizes import SearchIndex, correction
from hermes_tui.store.sizes.survey import Survey
from hermes_tui.store.sizes.usage import FileShares
from hermes_tui.store.sqlite.rows import Tally
from hermes_tui.store.sqlite.vacuum import stored_bytes
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together

_COPY_SHARE = 0.9  # of a usual row's cost, since a second copy adds no vocabulary
_EMPTY_STORE = 200_000  # bytes
_TABLE_TRUSTED_FROM = 0.93  # of its real size; a smaller prediction means that it is bloated
_INDEXES = (WORD_INDEX, TRIGRAM_INDEX)


class Estimate(NamedTuple):
    size_after: int
    gain: int


class Space:
    def __init__(self, calibration: Calibration, survey: Survey, sessions: list[Session]) -> None:
        self.calibration = calibration
        self.survey = survey
        self.sessions = sessions
        self.file_bytes = stored_bytes(survey.store.path)
        self.usage = survey.total()

    @classmethod
    async def measure(
        cls,
        store: Store,
        progress: Progress,
        *,
        afresh: bool = False,
        exact: bool = False,
    ) -> "Space":
        return await cls.of(Survey(store, progress, afresh=afresh, exact=exact))

    @classmethod
    async def of(
        cls,
        survey: Survey,
        earlier: Calibration | None = None,
        on_sessions: Callable[[list[Session]], None] = lambda _: None,
    ) -> "Space":
        """Runs `survey`, whose sizes the caller may watch meanwhile."""
        sessions: list[Session] = []
        calibration = earlier

        async def read_the_rest() -> None:
            nonlocal sessions, calibration
            sessions = await survey.store.sessions()
            on_sessions(sessions)
            calibration = await calibrate(survey.store, earlier, afresh=survey.afresh)

        await together(survey.run(), read_the_rest())
        assert calibration
        return await asyncio.to_thread(cls, calibration, survey, sessions)

    async def estimate(
        self,
        *,
        reclaimed: Iterable[str] = (),
        deleted: Iterable[str] = (),
        migrated: bool = False,
        without: int = 0,
    ) -> Estimate:
        """The effect of a job that ends with a VACUUM. `without` are further bytes that go."""
        size = await asyncio.to_thread(
            self.size_after, reclaimed=reclaimed, deleted=deleted, migrated=migrated
        )
        size = max(size - without, min(size, _EMPTY_STORE))
        return Estimate(size, max(self.file_bytes - size, 0))

    def share(
        self, *, reclaimed: Iterable[str] = (), deleted: Iterable[str] = (), migrated: bool = False
    ) -> int:
        """What a change frees beyond what a plain optimize would."""
        after = self.size_after(reclaimed=reclaimed, deleted=deleted, migrated=migrated)
        return max(self._optimized_size - after, 0)

    def by_state(self) -> FileShares:
        return self._shares

    @cached_property
    def _shares(self) -> FileShares:
        packed = min(self._optimized_size, self.file_bytes)
        other_tables = 0
        for extent in self.calibration.extents.values():
            if extent.table != "messages" and not is_search_object(extent.table):
                other_tables += extent.packed
        all_rows = max(packed - other_tables, 0)
        # A reclaim does not reach the rows whose session is gone.
        listed = [session.id for session in self.sessions]
        copies = min(self.share(reclaimed=listed), all_rows)
        undone_copies = (
            copies * self.usage.withdrawn_copy_bytes // max(self.usage.redundant.bytes, 1)
        )

        weights = {name: self._table_bytes(tally) for name, tally in self.usage.parts().items()}
        scale = (all_rows - copies) / max(sum(weights.values()) - weights["copies"], 1)
        live = int(weights["live"] * scale)
        archived = int(weights["archived"] * scale) + copies - undone_copies
        undone = int(weights["undone"] * scale) + undone_copies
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
        return int(row_bytes * _COPY_SHARE * freed_by_all / max(self.usage.bytes, 1))

    def indexed_base64(self) -> int:
        """What images add to the indexes."""
        return int(sum(index.base64_bytes for index in self._present_indexes))

    @cached_property
    def _optimized_size(self) -> int:
        return self._predict(set(), set(), migrated=False)

    def size_after(
        self, *, reclaimed: Iterable[str] = (), deleted: Iterable[str] = (), migrated: bool = False
    ) -> int:
        """The file after a merge and a VACUUM.

        The `deleted` sessions are gone by then, and so are the copies of the `reclaimed` ones.
        With `migrated`, the search indexes have been given the compact layout.
        """
        gone = set(deleted)
        thinned = {name for name in list(reclaimed) if self.survey.usage(name).has_copies} - gone
        if gone or thinned or migrated:
            return self._predict(thinned, gone, migrated=migrated)
        return self._optimized_size

    def _predict(self, reclaimed: set[str], deleted: set[str], *, migrated: bool) -> int:
        before = self.usage.total
        after = before.minus(self.survey.total(deleted).total)
        after = after.minus(self.survey.total(reclaimed).redundant)
        row_share = after.rows / max(before.rows, 1)

        in_use = self.calibration.pages.in_use
        table_now = in_use - sum(extent.now for extent in self.calibration.extents.values())
        scale = correction(self._table_bytes(before), max(table_now, 0), _TABLE_TRUSTED_FROM)
        size = self._table_bytes(after) * scale

        indexes = self._compact_indexes if migrated else self._present_indexes
        for index, present in zip(indexes, self._present_indexes, strict=True):
            if migrated or index.tables:
                size += index.size_after(present, reclaimed, deleted, row_share)
        size += self._other_tables_after(deleted, row_share)
        if migrated:  # which can add an index
            return int(size)
        return int(min(size, in_use))

    def _table_bytes(self, rows: Tally) -> float:
        return rows.bytes + rows.rows * self.calibration.row_overhead

    def _other_tables_after(self, deleted: set[str], row_share: float) -> float:
        """All but the messages table and the two search indexes."""
        extents = dict(self.calibration.extents)
        for index in self._present_indexes:
            for part in index.tables:
                del extents[f"{index.name}_{part}"]

        prompts = self.survey.prompts
        all_prompts = sum(prompts.values())
        lost_prompts = sum(prompts.get(session_id, 0) for session_id in deleted)
        prompt_share = 1 - lost_prompts / max(all_prompts, 1)
        session_share = 1 - len(deleted) / max(len(self.sessions), 1)
        session_bytes = sum(extent.now for extent in extents.values() if extent.table == "sessions")
        if "system_prompts" not in extents and all_prompts > session_bytes / 2:
            session_share = prompt_share  # they are in the sessions table, and are most of it

        share_that_stays = {
            "messages": row_share,
            "system_prompts": prompt_share,
            "sessions": session_share,
            tables.USAGE: session_share,
        }
        size = 0.0
        for extent in extents.values():
            staying = extent.packed * share_that_stays.get(extent.table, 1)
            size += max(staying, self.calibration.pages.page_size)
        return size

    @cached_property
    def _present_indexes(self) -> list[SearchIndex]:
        return self._indexes_in(self.calibration.layout)

    @cached_property
    def _compact_indexes(self) -> list[SearchIndex]:
        return self._indexes_in(Layout.COMPACT)

    def _indexes_in(self, layout: Layout) -> list[SearchIndex]:
        records = self.survey.records
        return [
            SearchIndex(name, layout, self.calibration, records, self._unindexed)
            for name in _INDEXES
        ]

    @cached_property
    def _unindexed(self) -> set[str]:
        return {
            session.id
            for session in self.sessions
            if session.source in layouts.UNINDEXED_SOURCES or session.delegate_of is not None
        }
