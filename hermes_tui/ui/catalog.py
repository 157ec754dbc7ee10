"""What the browser knows of the open store, and keeps up to date while Hermes writes."""

import asyncio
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
from hermes_tui.store.sizes.usage import Sizes
from hermes_tui.store.sqlite import vacuum
from hermes_tui.store.sqlite.holders import Holders, find_holders
from hermes_tui.store.tables import sessions
from hermes_tui.store.tables.sessions import Session
from hermes_tui.tasks import together
from hermes_tui.workspace import Workspace

if TYPE_CHECKING:
    from hermes_tui.diagnosis.health import Health
    from hermes_tui.home.config import Config
    from hermes_tui.jobs.engine.inspection import Inspection
    from hermes_tui.store.salvage.readable_copy import ReadableCopy
    from hermes_tui.store.sizes.scan import Scan
    from hermes_tui.store.sizes.space import Space

POLL_SECONDS = 1.5
_FIRST_PAGE = 100


class Catalog:
    def __init__(self, workspace: Workspace, on_change: Callable[[], None]) -> None:
        self.workspace = workspace
        self.sessions: list[Session] = []
        self.sizes = Sizes()  # until `measured`, those of the cache, or as far as they are known
        self.progress = Progress()  # of measuring
        self._scan: Scan | None = None
        self.measured = False
        self.problem: HermesTuiError | None = None
        self.health: Health | None = None
        self.readable_copy: ReadableCopy | None = None  # of a damaged store
        self.config: Config | None = None
        self.config_problem: ConfigError | None = None
        self.has_prune = False  # whether the Hermes of this store has a proactive prune
        self.is_incremental = False
        self.holders = Holders()
        self.file_bytes = 0
        self.reclaim_gain: int | None = None  # from the plan of a reclaim, once there is one
        self._path, self._on_change = workspace.home.store, on_change
        self._space: Space | None = None
        self._space_mark: tuple[int, ...] = ()
        self._measuring = asyncio.Lock()
        self._mark: tuple[int, ...] = ()
        self._config_mark: tuple[int, ...] = ()

    @property
    def store(self) -> Store:
        """For reading. Jobs use the workspace's."""
        return self.readable_copy.store if self.readable_copy else self.workspace.store

    async def read_first_page(self) -> None:
        """Enough for the first screen, however large the store is."""
        with suppress(HermesTuiError, OSError):  # `follow` reports it
            self.file_bytes = vacuum.stored_bytes(self._path)
            if (largest := cache.load(self._path, only_largest=True)) is None:
                self.sessions, _ = await self.workspace.store.read(
                    sessions.page, sessions.NEWEST, _FIRST_PAGE
                )
            else:
                found = await self.workspace.store.read(sessions.by_id, list(largest.usages))
                self.sessions, self.sizes = list(found.values()), largest

    async def follow(self, *, afresh: bool) -> None:
        """Runs until cancelled. Between changes it only looks at the files' dates, and holds nothing open."""
        self.measured &= not afresh and not self.readable_copy
        self.health = self.readable_copy = None
        self._mark = self._mark[:1]  # the inode alone: read again, but as the same file
        while True:
            began = time.monotonic()
            mark = vacuum.change_mark(self._path)
            changed = mark != self._mark or isinstance(self.problem, StoreBusyError)
            await together(self._look_around(), *([self._update(mark)] if changed else []))
            # A store that is slow to read is read less often.
            await asyncio.sleep(min(max(POLL_SECONDS, 3 * (time.monotonic() - began)), 10))

    async def _update(self, mark: tuple[int, ...]) -> None:
        replaced = self._mark[:1] not in ((), mark[:1])
        self._mark = mark
        try:
            self.file_bytes = vacuum.stored_bytes(self._path)
            if replaced or self.problem:
                self.measured &= not self.readable_copy
                self.health = self.readable_copy = None
            try:
                if self.measured and self._scan and not replaced:
                    await together(
                        self._scan.refresh(), self._read_sessions(), self._check_health()
                    )
                else:
                    await together(self._measure(), self._check_health())
            except DamagedError as damage:
                await self.read_despite(damage)
            self.problem, self.has_prune = None, (await self.store.features()).has_proactive_prune
            self.is_incremental = await self.store.read(vacuum.is_incremental)
            self._on_change()
            await self._estimate_reclaim()
        except (HermesTuiError, OSError) as error:
            self.problem = error if isinstance(error, HermesTuiError) else os_failure(error)
            if replaced or not mark[0]:
                self.sessions, self.sizes, self.measured = [], Sizes(), False
            if isinstance(error, EmptyStoreError):
                await self._check_health(pages=True)
        self._on_change()

    async def _check_health(self, *, pages: bool = False) -> None:
        from hermes_tui.diagnosis.health import check_health
        from hermes_tui.store.examining.examination import Depth

        if pages or self.health is None:  # a job, or R, forgets it
            self.health = await check_health(
                self.workspace.home, Depth.PAGES if pages else Depth.GLANCE, Progress()
            )
        self._on_change()

    async def read_despite(self, damage: DamagedError) -> None:
        """From now on, screens read a copy of all that can still be read."""
        from hermes_tui.store.salvage.readable_copy import ReadableCopy

        self.measured = False
        await self._check_health(pages=True)
        self.readable_copy = await ReadableCopy.of(self._path, damage, self.progress)
        await self._measure()
        self.forget_measurement()  # it is the copy's, and no job must plan with it

    async def _measure(self) -> None:
        from hermes_tui.store.sizes.space import Space
        from hermes_tui.store.sizes.survey import Survey

        async with self._measuring:
            self.forget_measurement()
            path, mark = self.store.path, self._mark
            survey, stamp = Survey(path, self.progress), cache.Stamp.of(path)
            cached = await asyncio.to_thread(cache.load, path)
            self.sizes, self.measured = cached or survey, False

            def show_sessions(found: list[Session]) -> None:
                self.sessions = found

            work = asyncio.ensure_future(Space.of(self.store, survey, on_sessions=show_sessions))
            try:
                while not (await asyncio.wait([work], timeout=0.4))[0]:
                    self._on_change()
            finally:
                work.cancel()
                await asyncio.wait([work])
            self._space, self._space_mark = work.result(), mark
            self.sizes = self._scan = survey.sizes_only()
            self.measured = True
            if not (cached or self.store.read_only):
                await asyncio.to_thread(cache.save, path, survey, stamp)

    def forget_measurement(self) -> None:
        self._space = self.reclaim_gain = None

    def current_measurement(self) -> "Space | None":
        return self._space if vacuum.change_mark(self._path) == self._space_mark else None

    async def inspect(self, progress: Progress) -> "Inspection":
        """With the store measured. Screens share one measurement until the store changes, so their figures agree."""
        from hermes_tui.jobs.engine.inspection import Inspection

        while self._measuring.locked():
            vars(progress).update(vars(self.progress))
            await asyncio.sleep(0.05)
        async with self._measuring:
            found = await Inspection.begin(self.workspace, progress)
            mark = vacuum.change_mark(self._path)
            found.measured = self._space = self.current_measurement()
            if not (self.health and self.health.needs_rescue):
                self._space, self._space_mark = await found.space(copies=True), mark
        return found

    async def _estimate_reclaim(self) -> None:
        from hermes_tui.jobs.engine.inspection import Inspection
        from hermes_tui.jobs.shrink.reclaim import Reclaim

        copies = self.sizes.total().redundant
        if not copies.rows or self.readable_copy:
            self.reclaim_gain = None
        elif (
            self._space and self._space.survey.total().redundant == copies
        ):  # new messages do not change the gain
            found = Inspection(self.workspace, Progress(), self.holders, measured=self._space)
            self.reclaim_gain = (await Reclaim().propose(found)).gain
        else:
            self.reclaim_gain = (await Reclaim().propose(await self.inspect(Progress()))).gain

    async def _read_sessions(self) -> None:
        self.sessions = await self.store.sessions()

    async def _look_around(self) -> None:
        holders = await asyncio.to_thread(find_holders, self._path)
        config_mark = vacuum.change_mark(self.workspace.home.config)
        if (holders, config_mark) != (self.holders, self._config_mark):
            self.holders, self._config_mark = holders, config_mark
            await self.read_config()

    async def read_config(self) -> None:
        try:
            self.config, self.config_problem = await self.workspace.config(), None
        except ConfigError as error:
            self.config, self.config_problem = None, error
        self._on_change()
