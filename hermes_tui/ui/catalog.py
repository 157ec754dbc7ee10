"""What the browser knows of the open store, and keeps up to date while Hermes writes."""

import asyncio
import heapq
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from hermes_tui.errors import (
    ConfigError,
    DamagedError,
    EmptyStoreError,
    HermesTuiError,
    StoreBusyError,
    os_failure,
)
from hermes_tui.progress import Progress
from hermes_tui.store.session_db import Store
from hermes_tui.store.sizes import cache
from hermes_tui.store.sizes.usage import FileShares, Sizes
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders, find_holders, scan_for_holders
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.diagnosis.health import Health
    from hermes_tui.home.config import Config
    from hermes_tui.jobs.engine.inspection import Inspection
    from hermes_tui.store.salvage.readable_copy import ReadableCopy
    from hermes_tui.store.sizes.space import Space
    from hermes_tui.ui.needs import Need

POLL_SECONDS = 1.5
NEWCOMER_SECONDS = 10.0  # for so long, a process that has just opened the store is left alone
_FIRST_PAGE = 100
_REDRAW_SECONDS = 0.4  # while the store is being measured


async def read_sessions_and_sizes(store: Store) -> tuple[list[Session], Sizes]:
    """Read them once, for a store that no catalog follows."""
    from hermes_tui.store.sizes.survey import Survey

    survey = Survey(store, totals_only=True)
    return await survey.run_and_list(), survey


class Catalog:
    def __init__(self, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self.workspace = workspace
        self.version = 0  # goes up when the store, or who has it open, has changed
        self.sessions: list[Session] = []
        self.sizes = Sizes()  # until `measured`, those of the cache, or as far as they are known
        self.shares: FileShares | None = None
        self.file_bytes = 0
        self.progress = Progress()  # of measuring
        self.measured = False
        self.is_settled = False  # whether all below is known too
        self.problem: HermesTuiError | None = None
        self.health: Health | None = None
        self.readable_copy: ReadableCopy | None = None  # of a damaged store
        self.config: Config | None = None
        self.config_problem: ConfigError | None = None
        self.has_prune = False  # whether the Hermes of this store has a proactive prune
        self.is_incremental = False
        self.holders = Holders()
        self.need: Need | None = None

        self._path = workspace.home.store
        self._on_change = on_change
        self._space: Space | None = None  # the last measurement, which the next one builds on
        self._measures_afresh = False
        self._measuring = asyncio.Lock()
        # The marks of the files as they were when each of these was last read.
        self._mark: tuple[int, ...] = ()
        self._space_mark: tuple[int, ...] = ()
        self._config_mark: tuple[int, ...] = ()
        self._processes: tuple[str, ...] = ()  # that had the store open at the last catching up

    @property
    def store(self) -> Store:
        """For reading. Jobs use the workspace's."""
        return self.readable_copy.store if self.readable_copy else self.workspace.store

    async def read_first_page(self, *, by_size: bool = True) -> None:
        """Enough for the first screen, however large the store is."""
        store = self.workspace.store
        with suppress(HermesTuiError, OSError):  # `follow` reports it
            self.file_bytes = vacuum.stored_bytes(self._path)
            last_shown = cache.load_first_page(self._path)
            if last_shown and by_size:
                by_id = await store.read(sessions.by_id, last_shown.largest)
                self.sessions = list(by_id.values())
            else:
                self.sessions, _ = await store.read(sessions.page, sessions.NEWEST, _FIRST_PAGE)
            if last_shown:
                self.sizes = last_shown.sizes
                self.shares = last_shown.shares

    async def follow(self, *, afresh: bool) -> None:
        """Runs until cancelled. It notices a change by the files' dates, without opening them."""
        if afresh:
            self._measures_afresh = True
            self.measured = False
        self.is_settled = False
        self._forget_health()
        self._mark = self._mark[:1]  # the inode alone: read again, but as the same file
        self.holders = await asyncio.to_thread(find_holders, self._path)
        self._processes = self.holders.processes
        await together(self._update(vacuum.change_mark(self._path)), self.read_config())
        await self._find_need(may_be_due=True)
        self.is_settled = True
        self._on_change()

        arrivals = dict.fromkeys(self._processes, -math.inf)  # when each was first seen
        pause = POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            # The mark comes first, so that the scan finds a process whose write the mark shows.
            mark = vacuum.change_mark(self._path)
            processes = (await asyncio.to_thread(scan_for_holders, self._path)).processes
            arrivals = {process: arrivals.get(process, began) for process in processes}
            if not any(_may_need_it_alone(*arrival) for arrival in arrivals.items()):
                await self._catch_up(mark, processes)
            # A store that is slow to read is read less often.
            pause = min(max(POLL_SECONDS, 3 * (time.monotonic() - began)), 10)

    async def _catch_up(self, mark: tuple[int, ...], processes: tuple[str, ...]) -> None:
        is_store_changed = mark != self._mark or isinstance(self.problem, StoreBusyError)
        is_config_changed = vacuum.change_mark(self.workspace.home.config) != self._config_mark
        if not (is_store_changed or is_config_changed or processes != self._processes):
            return
        self._processes = processes
        # Unless something urgent came first, auto-delete has been looked into and found harmless.
        was_urgent = self.problem is not None or (self.need is not None and self.need.is_urgent)
        self.holders = await asyncio.to_thread(find_holders, self._path)
        if is_store_changed:
            await self._update(mark)
        if is_config_changed:
            await self.read_config()
        await self._find_need(may_be_due=was_urgent or is_config_changed)
        self.version += 1
        self._on_change()

    async def _update(self, mark: tuple[int, ...]) -> None:
        inode = mark[0]  # 0 once the file is gone
        is_replaced = bool(self._mark) and self._mark[0] != inode
        self._mark = mark
        try:
            self.file_bytes = vacuum.stored_bytes(self._path)
            if is_replaced or self.problem:
                self._forget_health()
            try:
                await together(self._measure(self.progress), self._check_health())
            except DamagedError as damage:
                await self.read_despite(damage)
            self.problem = None
            self.has_prune = (await self.store.features()).has_proactive_prune
            self.is_incremental = await self.store.read(vacuum.is_incremental)
        except (HermesTuiError, OSError) as error:
            self.problem = error if isinstance(error, HermesTuiError) else os_failure(error)
            if is_replaced or not inode:
                self.sessions = []
                self.sizes = Sizes()
                self.shares = None
                self.measured = False
            if isinstance(error, EmptyStoreError):
                await self._check_health(pages=True)
        self._on_change()

    def _forget_health(self) -> None:
        if self.readable_copy:
            self.measured = False  # the sizes were those of the copy
        self.readable_copy = None
        self.health = None

    async def _check_health(self, *, pages: bool = False) -> None:
        from hermes_tui.diagnosis.health import check_health
        from hermes_tui.store.examining.examination import Depth

        if pages:
            self.health = await check_health(self.workspace.home, Depth.PAGES, Progress())
        elif self.health is None:  # at the start, and after a job or R
            self.health = await check_health(self.workspace.home, Depth.GLANCE, Progress())
        self._on_change()

    async def read_despite(self, damage: DamagedError) -> None:
        """From now on, screens read a copy of all that can still be read."""
        from hermes_tui.store.salvage.readable_copy import ReadableCopy

        self.measured = False
        await self._check_health(pages=True)
        self.readable_copy = await ReadableCopy.of(self._path, damage, self.progress)
        await self._measure(self.progress)

    async def _measure(self, progress: Progress) -> None:
        from hermes_tui.store.sizes.space import Space
        from hermes_tui.store.sizes.survey import Survey

        async with self._measuring:
            mark = vacuum.change_mark(self._path)
            earlier = self._space
            survey = Survey(
                self.store,
                progress,
                earlier=earlier.survey if earlier else None,
                afresh=self._measures_afresh,
            )
            calibration = earlier.calibration if earlier else None
            self.forget_measurement()

            def show_sessions(listed: list[Session]) -> None:
                self.sessions = listed

            work = asyncio.ensure_future(Space.of(survey, calibration, show_sessions))
            try:
                await asyncio.wait([work], timeout=_REDRAW_SECONDS)
                while not work.done():
                    if survey.starts_from_nothing:
                        self.measured = False
                    if survey.usages and not self.measured:
                        self.sizes = survey
                    self._on_change()
                    await asyncio.wait([work], timeout=_REDRAW_SECONDS)
            finally:
                work.cancel()
                await asyncio.wait([work])
            await self._adopt(work.result(), mark)

    async def _adopt(self, space: "Space", mark: tuple[int, ...]) -> None:
        self._measures_afresh = False
        self.sizes = space.survey
        if self.readable_copy:  # no job must plan with the sizes of the copy
            self._space = None
            self.shares = None
        else:
            self.shares = await asyncio.to_thread(space.by_state)
            self._space = space
            self._space_mark = mark
            await asyncio.to_thread(self._save_first_page, space)
        self.measured = True

    def _save_first_page(self, space: "Space") -> None:
        if not self.store.read_only:
            ids = [session.id for session in space.sessions]
            largest = heapq.nlargest(_FIRST_PAGE, ids, key=space.survey.size)
            page = cache.FirstPage(largest, space.survey, space.by_state())
            cache.save_first_page(self._path, page, also=ids[:_FIRST_PAGE])

    def forget_measurement(self) -> None:
        self._space_mark = ()

    def current_measurement(self) -> "Space | None":
        return self._space if vacuum.change_mark(self._path) == self._space_mark else None

    async def inspect(self, progress: Progress) -> "Inspection":
        """With the store measured. Screens share that measurement, so their figures agree."""
        from hermes_tui.jobs.engine.inspection import Inspection

        while self._measuring.locked():
            vars(progress).update(vars(self.progress))  # show how far that measuring is
            await asyncio.sleep(0.05)
        measured = self.current_measurement()
        is_damaged = self.readable_copy or (self.health and self.health.needs_rescue)
        if measured is None and not is_damaged:
            await self._measure(progress)
            measured = self._space
        inspection = await Inspection.begin(self.workspace, progress)
        inspection.measured = measured
        return inspection

    async def _find_need(self, *, may_be_due: bool) -> None:
        from hermes_tui.jobs.engine.inspection import Inspection
        from hermes_tui.ui.needs import Needs

        if self._space and self.shares and self.health and self.health.sound:
            inspection = Inspection(self.workspace, Progress(), self.holders, measured=self._space)
            self.need = await Needs(inspection, self.health, self.shares, may_be_due).most_urgent()
        else:
            self.need = None

    async def read_config(self) -> None:
        self._config_mark = vacuum.change_mark(self.workspace.home.config)
        try:
            self.config = await self.workspace.config()
            self.config_problem = None
        except ConfigError as error:
            self.config = None
            self.config_problem = error
        self._on_change()


def _may_need_it_alone(process: str, first_seen: float) -> bool:
    """`hermes sessions optimize` opens the store, and then refuses if anyone else has it open.

    Its command line cannot always be seen, so any process is given a moment after it arrives.
    """
    is_newcomer = time.monotonic() - first_seen < NEWCOMER_SECONDS
    return is_newcomer or " sessions optimize" in process
